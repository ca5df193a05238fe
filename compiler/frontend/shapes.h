/* Fixes the shapes of flexible inputs, from --shape, -D and the defaults that a model gives. */
#ifndef COMPILER_FRONTEND_SHAPES_H
#define COMPILER_FRONTEND_SHAPES_H

#include "compiler/frontend/frontend.h"

#define FRONTEND_UNKNOWN (-1)

/* An input as its model declares it. */
struct frontend_shape {
    const char *input;
    struct ir_loc loc;
    int rank;                           /* Or FRONTEND_UNKNOWN. */
    int64_t dims[IR_MAX_RANK];          /* Each may be FRONTEND_UNKNOWN, */
    const char *dim_names[IR_MAX_RANK]; /* and may then have a name. */
    const int64_t *default_dims;        /* Or NULL. */
    bool can_be_set;                    /* A -D of its name makes it a constant, */
    const char *value;                  /* whose text is then left here. */
};

/* Takes all of a model's inputs at once, since a size that --shape gives to a named dimension holds
 * wherever that name stands. Leaves nothing unknown, or reports the flags to add. A size may be 0,
 * which the front end must refuse if it has no use for an empty input. */
bool frontend_resolve_shapes(struct frontend_shape *shapes, size_t count,
                             const struct frontend_options *options);

/* The first half of that: applies the flags, and leaves unknown what they do not settle. */
bool frontend_apply_shapes(struct frontend_shape *shapes, size_t count,
                           const struct frontend_options *options);

/* Whether some --shape has this name as one of its sizes. */
bool frontend_shapes_mention(const struct frontend_options *options, const char *name);

#endif

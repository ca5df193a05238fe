/* Values that are made of pieces, and ways to do without `concat`. */
#ifndef PASSES_COMMON_PIECES_H
#define PASSES_COMMON_PIECES_H

#include "passes/common/pass.h"

/* Builds a slice of a value that is no concat. */
typedef struct ir_op *pass_cutter(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                                  int64_t size);

/* A slice that reads the sources of `x` if that is a concat or a join, so that the result may be
 * a smaller concat. All else is left to `cut`. */
struct ir_op *pass_slice_sources(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                                 int64_t size, pass_cutter *cut);

/* Whether `x` is an integer or a bool from outside the kernel at the cursor, which only a cast may
 * read. Cutting or joining it is the runtime's work. */
bool pass_enters_by_cast(const struct pass_context *cx, const struct ir_op *x);

/* The usual cutter: a slice at the cursor, or of the stored weight. */
pass_cutter pass_cut;

/* Pads any one axis, with a `pad` of one of the last two where the target needs that. */
struct ir_op *pass_pad_axis(struct pass_context *cx, struct ir_op *x, int axis, int64_t before,
                            int64_t after, double value);

/* A concat as a sum of pieces that are padded with zeros. */
struct ir_op *pass_concat_by_padding(struct pass_context *cx, struct ir_op *const *pieces,
                                     int count, int axis);

/* Removes the concats of a program that `chosen` picks: readers outside it get a join, which the
 * runtime does, and readers inside it a padded sum. */
void pass_remove_concats(struct pass_context *cx, struct ir_region *program,
                         bool (*chosen)(const struct pass_context *cx, const struct ir_op *concat));

/* The glue region just before `region`, made if there is none. NULL when memory runs out. */
struct ir_region *pass_glue_before(struct pass_context *cx, struct ir_region *region);

#endif

/* What --compress asks for. */
#ifndef PASSES_COMPRESS_RULES_H
#define PASSES_COMPRESS_RULES_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"

/* After a weight's name, this names the second moments of what it multiplies. */
#define COMPRESS_MOMENTS_SUFFIX ".moments"

struct compress_rule {
    enum ir_storage form; /* A compressed row of encoding.def, or IR_STORE_F16 for none. */
    const char *pattern;  /* NULL for every weight. */
};

struct pass_compression {
    const struct compress_rule *rules; /* The later wins. */
    size_t rule_count;
    /* Has the moments, and tells masks from weights. May be NULL. */
    const struct ir_checkpoint *weights;
};

/* The value that `compress` would compress for an operand: the operand itself, but for reshapes,
 * transposes and casts. Sets the axis of its channels. NULL if it is not a weight, or too small. */
struct ir_op *compress_candidate(const struct ir_op *op, int operand, int *out_axis);

/* The last rule that matches a name, or NULL. */
const struct compress_rule *compress_rule_for(const struct pass_compression *compression,
                                              const char *name);

#endif

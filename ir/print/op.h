/* What the GIR and DOT printers share: a name for each value, and the text of each op. */
#ifndef IR_PRINT_OP_H
#define IR_PRINT_OP_H

#include "ir/graph.h"

/* Distinct plain names. A name that is both already is kept, so printing again changes none. */
struct ir_names {
    const char **by_id; /* NULL for an output, and for a constant that is only written inline. */
    struct ir_arena arena;
};

/* False when memory runs out. Either way the caller frees the arena. */
bool ir_names_assign(struct ir_names *names, const struct ir_graph *graph);

/* Whether an operand is a scalar that, written as a number, reads back with its type. */
bool ir_is_written_inline(const struct ir_op *user, int index);

/* Such as `conv(x, w, groups=2)`. Attributes that have their default value are left out. */
void ir_print_call(const struct ir_names *names, const struct ir_op *op, struct ir_text *out);

/* The value of one attribute of an op that is not a source. */
void ir_print_attribute(const union ir_attrs *attrs, const struct ir_attr_info *field,
                        struct ir_text *out);

#endif

/* The state of the lowering. A statement is built by adding its arguments one at a time, each of
 * which may first emit a constant, and then emitting the statement itself. As in the parser, a
 * failure jumps back to the entry point. */
#ifndef IR_MIL_LOWER_LOWERING_H
#define IR_MIL_LOWER_LOWERING_H

#include "ir/mil/lower.h"
#include "ir/support/vec.h"

#include <setjmp.h>

struct mil_lowering {
    const struct mil_lower_options *options;
    struct mil_program *program;
    jmp_buf escape;
    struct mil_var **vars; /* By op id, for values that come at run time. */
    struct ir_map types, function_names;

    struct mil_function *function;
    struct mil_statement **link; /* Where the next statement goes. */
    struct ir_map constants;     /* Those that the function has so far. */
    struct ir_loc loc;
    IR_VEC(struct mil_arg) args;
};

/* emit.c */
_Noreturn void mil_lower_fail(struct mil_lowering *l, const char *format, ...) IR_PRINTF(2, 3);
void *mil_lower_alloc(struct mil_lowering *l, size_t count, size_t item_bytes);
struct ir_map_entry *mil_lower_entry(struct mil_lowering *l, struct ir_map *map, const void *key,
                                     size_t key_bytes);
const struct mil_type *mil_lower_type(struct mil_lowering *l, const struct ir_type *type);

/* A valid identifier made from any text, ending in `_NUMBER` unless that is negative. */
const char *mil_lower_name(struct mil_lowering *l, const char *hint, int64_t number);

/* Emits a statement that takes the last `arg_count` arguments that were added. */
struct mil_var *mil_emit(struct mil_lowering *l, enum mil_opcode opcode, size_t arg_count,
                         const struct mil_type *type, const char *hint);

void mil_add_operand(struct mil_lowering *l, const char *name, struct ir_op *value);
void mil_add_operand_as(struct mil_lowering *l, const char *name, struct ir_op *value,
                        const struct ir_type *type); /* In another shape. */
void mil_add_scalar(struct mil_lowering *l, const char *name, enum ir_dtype dtype, double number);
void mil_add_ints(struct mil_lowering *l, const char *name, const struct ir_ints *ints);
void mil_add_string(struct mil_lowering *l, const char *name, const char *string);
void mil_add_zeros(struct mil_lowering *l, const char *name, enum ir_dtype dtype, int64_t count);

/* ops.c */
struct mil_var *mil_lower_op(struct mil_lowering *l, struct ir_op *op);

#endif

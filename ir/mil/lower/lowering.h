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
/* Makes the empty program. Like all that follows it may fail, so `escape` must be set. */
void mil_lower_begin(struct mil_lowering *l, const struct ir_graph *graph);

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

/* The same for a statement with several results, which lie side by side. */
struct mil_var *mil_emit_results(struct mil_lowering *l, enum mil_opcode opcode, size_t arg_count,
                                 const struct ir_type *types, uint32_t count, const char *hint);

/* A step of an op that takes several statements. */
struct mil_var *mil_emit_binary(struct mil_lowering *l, enum mil_opcode opcode, struct mil_var *x,
                                struct mil_var *y, const struct ir_type *type);
struct mil_var *mil_emit_reshape(struct mil_lowering *l, struct mil_var *x,
                                 const struct ir_type *type);

/* Makes a value, which has its type, a BLOBFILE of a static op's elements. */
void mil_place_blob(struct mil_lowering *l, struct ir_op *op, enum ir_storage storage,
                    struct mil_value *value);

struct mil_var *mil_var_of(struct mil_lowering *l, struct ir_op *value);
struct mil_var *mil_scalar_var(struct mil_lowering *l, enum ir_dtype dtype, double number,
                               const char *hint);
struct mil_var *mil_inline_var(struct mil_lowering *l, const struct ir_type *type, const void *data,
                               const char *hint);

static inline int mil_lower_opset(const struct mil_lowering *l)
{
    return ir_opset_number(l->options->target->opset);
}

void mil_add_var(struct mil_lowering *l, const char *name, struct mil_var *var);
void mil_add_optional(struct mil_lowering *l, const char *name, struct ir_op *value); /* Or NULL. */
void mil_add_operand(struct mil_lowering *l, const char *name, struct ir_op *value);
void mil_add_operand_as(struct mil_lowering *l, const char *name, struct ir_op *value,
                        const struct ir_type *type); /* In another shape. */
void mil_add_scalar(struct mil_lowering *l, const char *name, enum ir_dtype dtype, double number);
void mil_add_ints(struct mil_lowering *l, const char *name, const struct ir_ints *ints);
void mil_add_bools(struct mil_lowering *l, const char *name, const bool *truths, int count);
void mil_add_string(struct mil_lowering *l, const char *name, const char *string);
void mil_add_zeros(struct mil_lowering *l, const char *name, enum ir_dtype dtype, int64_t count);

/* compressed.c. NULL for a static value that is to be stored whole. */
struct mil_var *mil_emit_compressed(struct mil_lowering *l, const struct ir_op *op,
                                    const struct ir_type *type);

/* program.c */
bool mil_is_reserved(const char *name); /* Whether it is a word of MIL itself. */

/* ops.c */
struct mil_var *mil_lower_op(struct mil_lowering *l, struct ir_op *op);

/* Each of these adds the arguments of an op's last statement, and says which op of MIL that is. */
typedef enum mil_opcode mil_lowerer(struct mil_lowering *l, const struct ir_op *op);

/* elementwise.c */
mil_lowerer mil_lower_clip, mil_lower_select, mil_lower_equality, mil_lower_mod, mil_lower_prelu;

/* layout.c */
mil_lowerer mil_lower_reshape, mil_lower_slice, mil_lower_strided_slice, mil_lower_concat,
    mil_lower_pad_border, mil_lower_gather, mil_lower_scatter;

/* products.c */
mil_lowerer mil_lower_conv, mil_lower_linear, mil_lower_sdpa, mil_lower_layer_norm,
    mil_lower_channel_norm;

/* image.c */
mil_lowerer mil_lower_pool, mil_lower_resize, mil_lower_grid_sample;

/* recurrent.c */
mil_lowerer mil_lower_recurrent;

#endif

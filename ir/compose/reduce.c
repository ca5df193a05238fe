/* Reductions and norms. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"

struct ir_op *ir_reduce_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             struct ir_ints axes, bool keep_dims)
{
    return ir_build(b, opcode, &x, 1, &(union ir_attrs){.reduce = {axes, keep_dims}});
}

struct ir_op *ir_reduce_l2_norm(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims)
{
    struct ir_op *squares = ir_binary(b, IR_MUL, x, x);
    return ir_unary(b, IR_SQRT, ir_reduce_over(b, IR_REDUCE_SUM, squares, axes, keep_dims));
}

struct ir_op *ir_reduce_log_sum(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims)
{
    return ir_unary(b, IR_LOG, ir_reduce_over(b, IR_REDUCE_SUM, x, axes, keep_dims));
}

struct ir_op *ir_reduce_log_sum_exp(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                    bool keep_dims)
{
    struct ir_op *most = ir_reduce_over(b, IR_REDUCE_MAX, x, axes, true);
    struct ir_op *powers = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, x, most));
    struct ir_op *sum = ir_reduce_over(b, IR_REDUCE_SUM, powers, axes, keep_dims);
    most = ir_reshape(b, most, ir_shape_of(sum->type));
    return ir_binary(b, IR_ADD, ir_unary(b, IR_LOG, sum), most);
}

struct ir_op *ir_norm_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                           struct ir_op *gain, struct ir_op *bias, int first, int end, double eps)
{
    if (!ir_compose_axis(b, x, &first))
        return b->graph->poison;
    const struct ir_type *type = x->type;
    struct ir_ints merged = {0};
    for (int i = 0; i < type->rank; i++) {
        if (i <= first || i >= end)
            merged.at[merged.count++] = i == first ? ir_type_span(type, first, end) : type->dims[i];
    }
    if (bias && !gain)
        gain = ir_filled(b, type->dtype, ir_shape_of(bias->type), 1);
    struct ir_op *operands[] = {ir_reshape(b, x, merged), gain, bias};
    int count = 1;
    for (; count < 3 && operands[count]; count++)
        operands[count] =
            ir_reshape(b, operands[count], IR_INTS(ir_type_count(operands[count]->type)));
    struct ir_op *normed =
        ir_build(b, opcode, operands, count, &(union ir_attrs){.norm = {first, eps}});
    return ir_reshape(b, normed, ir_shape_of(type));
}

/* Lowers the reductions, softmax and the norms to folds and maps, which fuse. */
#include "runtime/cpu/lower.h"

#include <float.h>

static struct cpu_view mean(struct cpu_builder *b, struct cpu_view x, int axis)
{
    return cpu_with_number(b, CPU_DIV, cpu_fold(b, CPU_ADD, x, axis), (double)x.dims.at[axis]);
}

struct cpu_view cpu_lower_reduce(struct cpu_builder *b, const struct ir_op *op)
{
    bool least = op->opcode == IR_REDUCE_MIN; /* It is the largest of the negated. */
    if (least && op->type->dtype == IR_I32)
        return cpu_lower_whole(b, op);
    const struct ir_ints *axes = &op->attrs->reduce.axes;
    enum cpu_function function = cpu_function_for(
        least || op->opcode == IR_REDUCE_MAX ? IR_MAXIMUM : IR_ADD, op->type->dtype);
    struct cpu_view x = cpu_operand(b, op, 0);
    x = least ? cpu_unary(b, CPU_NEG, x) : x;
    for (int i = axes->count - 1; i >= 0; i--) {
        int axis = cpu_axis_of(ir_operand(op, 0), axes->at[i]);
        x = op->opcode == IR_REDUCE_MEAN ? mean(b, x, axis) : cpu_fold(b, function, x, axis);
    }
    return cpu_reshape(b, least ? cpu_unary(b, CPU_NEG, x) : x, cpu_shape_of(op));
}

struct cpu_view cpu_lower_softmax(struct cpu_builder *b, const struct ir_op *op)
{
    int axis = cpu_axis_of(op, op->attrs->softmax.axis);
    struct cpu_view given = cpu_operand(b, op, 0);
    struct cpu_view x =
        cpu_with_number(b, CPU_MAXIMUM, given, -FLT_MAX); /* Makes a row of -inf uniform. */
    struct cpu_view top = cpu_fold(b, CPU_MAXIMUM, x, axis), below = cpu_binary(b, CPU_SUB, x, top);
    x = cpu_unary(b, CPU_EXP, below);
    struct cpu_view sum = cpu_fold(b, CPU_ADD, x, axis);
    if (op->opcode == IR_SOFTMAX)
        return cpu_binary(b, CPU_DIV, x, sum);

    /* -inf stays -inf, but for a whole row of it. */
    struct cpu_view choices[3] = {cpu_with_number(b, CPU_EQUAL, below, 0), below};
    choices[2] = cpu_binary(b, CPU_SUB, given, top);
    x = cpu_map(b, CPU_SELECT, choices, 3);
    return cpu_binary(b, CPU_SUB, x, cpu_unary(b, CPU_LOG, sum));
}

static struct cpu_view standardize(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x,
                                   int axis)
{
    if (op->opcode != IR_RMS_NORM)
        x = cpu_binary(b, CPU_SUB, x, mean(b, x, axis));
    struct cpu_view power = mean(b, cpu_binary(b, CPU_MUL, x, x), axis);
    power = cpu_with_number(b, CPU_ADD, power, op->attrs->norm.eps);
    return cpu_binary(b, CPU_MUL, x, cpu_unary(b, CPU_RSQRT, power));
}

struct cpu_view cpu_lower_norm(struct cpu_builder *b, const struct ir_op *op)
{
    bool grouped = op->opcode == IR_GROUP_NORM || op->opcode == IR_INSTANCE_NORM;
    int axis = cpu_axis_of(op, grouped ? 1 : op->attrs->norm.axis), gain = 1;
    struct cpu_view x = cpu_operand(b, op, 0);
    struct cpu_shape dims = x.dims, along = CPU_SHAPE(1);
    along.at[axis] = dims.at[axis];
    if (op->opcode == IR_BATCH_NORM) {
        struct cpu_view power =
            cpu_with_number(b, CPU_ADD, cpu_operand(b, op, 2), op->attrs->norm.eps);
        struct cpu_view scale = cpu_reshape(b, cpu_unary(b, CPU_RSQRT, power), along);
        x = cpu_binary(b, CPU_SUB, x, cpu_reshape(b, cpu_operand(b, op, 1), along));
        x = cpu_binary(b, CPU_MUL, x, scale);
        gain = 3;
    } else if (grouped) {
        int64_t rows = op->type->dims[0] *
                       (op->opcode == IR_GROUP_NORM ? op->attrs->norm.groups : dims.at[axis]);
        x = cpu_reshape(b, x, CPU_SHAPE(rows, cpu_shape_count(&dims) / rows));
        x = cpu_reshape(b, standardize(b, op, x, CPU_COLS), dims);
    } else {
        x = standardize(b, op, x, axis);
    }
    for (int i = gain; i < op->operand_count; i++)
        x = cpu_binary(b, i == gain ? CPU_MUL : CPU_ADD, x,
                       cpu_reshape(b, cpu_operand(b, op, i), along));
    return x;
}

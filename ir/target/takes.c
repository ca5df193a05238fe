#include "ir/target/takes.h"

/* The passes can split only the simpler ops along a long axis, or merge their axes. */
static bool has_engine_shapes(const struct ir_target *target, const struct ir_op *op, int max_rank)
{
    for (int i = -1; i < op->operand_count; i++) {
        const struct ir_type *type = i < 0 ? op->type : ir_operand(op, i)->type;
        for (int axis = 0; axis < type->rank; axis++)
            if (type->dims[axis] > ir_target_max_axis(target))
                return false;
        if (type->rank > max_rank)
            return false;
    }
    return true;
}

bool ir_pool_partitions(const struct ir_op *pool)
{
    const struct ir_ints *window = &pool->attrs->pool.window;
    for (int i = 0; i < window->count; i++) {
        const int64_t *pad = &pool->attrs->pool.pad.at[2 * (size_t)i];
        if (pad[0] || pad[1] || pool->attrs->pool.dilations.at[i] > 1 ||
            (pool->type->dims[2 + i] > 1 && pool->attrs->pool.strides.at[i] != window->at[i]) ||
            pool->type->dims[2 + i] * window->at[i] > ir_operand(pool, 0)->type->dims[2 + i])
            return false;
    }
    return true;
}

static bool fits_pool_window(const struct ir_target *target, const struct ir_op *pool)
{
    const struct ir_ints *window = &pool->attrs->pool.window;
    if (!ir_target_obeys(target, IR_RULE_POOL_WINDOW))
        return true;
    for (int i = 0; i < window->count; i++) {
        const int64_t *pad = &pool->attrs->pool.pad.at[2 * (size_t)i];
        int64_t reach = (window->at[i] - 1) * pool->attrs->pool.dilations.at[i] + 1;
        if (reach > ir_target_max_pool_window(target) || pad[0] >= reach || pad[1] >= reach ||
            reach > ir_operand(pool, 0)->type->dims[2 + i] + pad[0] + pad[1])
            return false;
    }
    return window->count <= 2;
}

static bool has_pool(const struct ir_target *target, const struct ir_op *pool)
{
    bool global = ir_type_span(pool->type, 2, pool->type->rank) == 1 && ir_pool_partitions(pool);
    return !global && fits_pool_window(target, pool) &&
           has_engine_shapes(target, pool, IR_MAX_ENGINE_RANK);
}

static bool has_resize(const struct ir_target *target, const struct ir_op *op)
{
    int coordinates = op->attrs->resize.coordinates;
    bool from_corner = coordinates == IR_ALIGN_CORNERS || coordinates == IR_ASYMMETRIC;
    return has_engine_shapes(target, op, IR_MAX_PRODUCT_RANK) &&
           (op->attrs->resize.mode == IR_NEAREST || from_corner ||
            !ir_target_obeys(target, IR_RULE_HALF_PIXEL));
}

static bool has_pad_border(const struct ir_target *target, const struct ir_op *op)
{
    return has_engine_shapes(target, op, IR_MAX_ENGINE_RANK) &&
           (op->attrs->pad_border.mode == IR_BORDER_EDGE || ir_target_reflects(target));
}

static bool has_static_parameters(const struct ir_op *op)
{
    for (int i = 1; i < op->operand_count; i++)
        if (!ir_is_static(ir_operand(op, i)))
            return false;
    return true;
}

static bool has_conv_transpose(const struct ir_target *target, const struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type, *w = ir_operand(op, 1)->type;
    if (w->rank != 4 || !ir_is_static(ir_operand(op, 1)) ||
        !has_engine_shapes(target, op, IR_MAX_PRODUCT_RANK) ||
        x->dims[1] > ir_target_max_channels(target) ||
        op->type->dims[1] > ir_target_max_channels(target))
        return false;
    for (int i = 0; i < 4; i++) /* No report has it dilate, or trim more than its kernel spans. */
        if (op->attrs->conv.dilations.at[i / 2] > 1 || op->attrs->conv.pad.at[i] < 0 ||
            op->attrs->conv.pad.at[i] >= w->dims[2 + i / 2])
            return false;
    return !ir_target_obeys(target, IR_RULE_KERNEL_SIZE) ||
           (w->dims[3] <= ir_target_max_kernel_width(target) &&
            w->dims[2] <= IR_MAX_KERNEL_HEIGHT && w->dims[2] <= x->dims[2]);
}

bool ir_target_has(const struct ir_target *target, const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_MAX_POOL || opcode == IR_AVG_POOL)
        return has_pool(target, op);
    if (opcode == IR_RESIZE)
        return has_resize(target, op);
    if (opcode == IR_PAD_BORDER)
        return has_pad_border(target, op);
    if (opcode == IR_CONV_TRANSPOSE)
        return has_conv_transpose(target, op);
    if (opcode == IR_LAYER_NORM || opcode == IR_BATCH_NORM || opcode == IR_INSTANCE_NORM)
        return !ir_target_obeys(target, IR_RULE_LAYER_NORM) && has_static_parameters(op) &&
               has_engine_shapes(target, op, IR_MAX_ENGINE_RANK);
    if (opcode == IR_LINEAR)
        return !ir_target_obeys(target, IR_RULE_CONV_BIAS) && has_static_parameters(op) &&
               has_engine_shapes(target, op, IR_MAX_PRODUCT_RANK);
    if (opcode == IR_PRELU)
        return op->type->rank >= 3 && has_engine_shapes(target, op, IR_MAX_ENGINE_RANK);
    if (opcode == IR_STRIDED_SLICE)
        return op->type->rank <= IR_MAX_ENGINE_RANK &&
               ir_operand(op, 0)->type->dims[op->attrs->strided_slice.axis] <=
                   ir_target_max_axis(target);
    if (opcode == IR_LOGICAL_AND || opcode == IR_LOGICAL_OR)
        return !ir_target_obeys(target, IR_RULE_DOUBTFUL_OP);
    bool equates = opcode == IR_EQUAL || opcode == IR_NOT_EQUAL; /* For bools, that is an xor. */
    if (opcode == IR_LOGICAL_XOR || (equates && ir_operand(op, 0)->type->dtype == IR_BOOL))
        return !ir_target_obeys(target, IR_RULE_UNSUPPORTED_OP);
    if (opcode == IR_ROUND)
        return !ir_target_obeys(target, IR_RULE_ROUND_SCALE);
    if (opcode == IR_THRESHOLDED_RELU)
        return target->route == IR_ROUTE_COREML || !ir_target_obeys(target, IR_RULE_UNTESTED_OP);
    return opcode != IR_SDPA && opcode != IR_RMS_NORM && opcode != IR_GROUP_NORM &&
           opcode != IR_LOG_SOFTMAX;
}

/* A cast from i32 is no integer arithmetic: it becomes part of a port. */
static bool computes_integers(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count && op->opcode != IR_CAST; i++)
        if (ir_operand(op, i)->type->dtype == IR_I32)
            return true;
    return op->type->dtype == IR_I32;
}

bool ir_target_takes(const struct ir_target *target, const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    if (ir_opcode_is(opcode, IR_OP_PORT))
        return true;
    if (ir_opcode_is(opcode, IR_OP_HOST_ONLY) || computes_integers(op))
        return false;
    if (opcode == IR_MAX_POOL || opcode == IR_AVG_POOL)
        return has_pool(target, op) || ir_pool_partitions(op);
    if (opcode == IR_STRIDED_SLICE) /* Only one that runs forwards can be tiled along its axis. */
        return (op->attrs->strided_slice.size - 1) * -op->attrs->strided_slice.step <
               ir_target_max_axis(target);
    if (opcode == IR_RESIZE) /* Its matrices would be too large. */
        return has_engine_shapes(target, op, IR_MAX_RANK);
    if (opcode == IR_REDUCE_PROD || opcode == IR_MOD || opcode == IR_FMOD)
        return !ir_target_obeys(target, IR_RULE_UNSUPPORTED_OP);
    /* A quotient that is rounded to fp16 first may be rounded down to the wrong whole number. */
    return opcode != IR_FLOOR_DIV && opcode != IR_TRUNC_DIV;
}

/* Writes each op that the target does not have whole (ir/target/takes.h) in terms of ops that it
 * does. Every step of an expansion stays within fp16 wherever the op's own result does. */
#include "ir/eval/engine.h"
#include "ir/target/takes.h"
#include "passes/common/derive.h"
#include "passes/common/expand.h"
#include "passes/common/stable.h"
#include "passes/pass.h"
#include "passes/precision/precision.h"

#include <inttypes.h>

#define SOFTPLUS_LIMIT 10.0 /* softplus-range. From here on softplus(x) is x in fp16. */

static struct ir_op *add_bias(struct pass_context *cx, const struct ir_op *op, struct ir_op *y,
                              int axis)
{
    struct ir_op *bias = ir_operand(op, 2);
    return bias ? ir_binary(cx->b, IR_ADD, y, pass_along_axis(cx, bias, op->type->rank, axis)) : y;
}

static struct ir_op *split_bias(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
    return add_bias(cx, op, ir_build(cx->b, op->opcode, operands, 2, op->attrs), 1);
}

static struct ir_op *expand_conv_transpose(struct pass_context *cx, struct ir_op *op)
{
    return add_bias(cx, op, pass_expand_conv_transpose(cx, op), 1);
}

static struct ir_op *expand_linear(struct pass_context *cx, struct ir_op *op)
{
    return add_bias(cx, op, ir_matmul(cx->b, ir_operand(op, 0), ir_operand(op, 1), false, true),
                    op->type->rank - 1);
}

static struct ir_op *expand_sdpa(struct pass_context *cx, struct ir_op *op)
{
    return pass_expand_sdpa(cx, op);
}

static struct ir_op *expand_norm(struct pass_context *cx, struct ir_op *op)
{
    return pass_lower_norm(cx, op);
}

/* Each window of a pool whose windows lie side by side becomes an axis, which is reduced. */
static struct ir_op *expand_pool(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    enum ir_opcode reduction = op->opcode == IR_MAX_POOL ? IR_REDUCE_MAX : IR_REDUCE_MEAN;
    union ir_attrs whole_axes = {.reduce.keep_dims = true};
    if (!ir_pool_partitions(op))
        return NULL; /* The source put it in a kernel, and the last check will say so. */
    for (int axis = 2; axis < op->type->rank; axis++) {
        int64_t window = op->attrs->pool.window.at[axis - 2], count = op->type->dims[axis];
        x = ir_slice(b, x, axis, 0, window * count);
        if (count == 1) {
            whole_axes.reduce.axes.at[whole_axes.reduce.axes.count++] = axis;
        } else if (window > 1) {
            struct ir_ints shape = ir_shape_of(x->type);
            shape.at[axis] = count;
            x = ir_reshape(b, x, IR_INTS(ir_type_span(x->type, 0, axis), count, window, -1));
            x = ir_reshape(b, ir_reduce(b, reduction, x, 2), shape);
        }
    }
    return whole_axes.reduce.axes.count ? ir_build(b, reduction, &x, 1, &whole_axes) : x;
}

/* Takes the run that the slice spans. Forwards, that is rows of `step`, each of which gives one. */
static struct ir_op *expand_strided_slice(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    int axis = (int)op->attrs->strided_slice.axis;
    int64_t size = op->attrs->strided_slice.size, step = op->attrs->strided_slice.step;
    int64_t start = op->attrs->strided_slice.start, reach = (size - 1) * step;
    int64_t outer = ir_type_span(op->type, 0, axis);
    struct ir_op *x = ir_operand(op, 0);
    if (!ir_target_takes(cx->target, op))
        return NULL;
    if (step < 0) {
        x = ir_reshape(b, ir_slice(b, x, axis, start + reach, 1 - reach),
                       IR_INTS(outer, 1 - reach, -1));
        x = ir_build(b, IR_STRIDED_SLICE, &x, 1,
                     &(union ir_attrs){.strided_slice = {1, -reach, size, step}});
    } else {
        x = ir_pad(b, ir_slice(b, x, axis, start, reach + 1), axis, 0, step - 1, 0);
        x = ir_slice(b, ir_reshape(b, x, IR_INTS(outer, size, step, -1)), 2, 0, 1);
    }
    return ir_reshape(b, x, ir_shape_of(op->type));
}

static struct ir_op *expand_prelu(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *above = ir_unary(b, IR_RELU, x);
    struct ir_op *below =
        ir_binary(b, IR_MUL, ir_with_number(b, IR_MINIMUM, x, 0), ir_operand(op, 1));
    return ir_binary(b, IR_ADD, above, below);
}

static struct ir_op *expand_thresholded_relu(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    struct ir_op *kept = ir_with_number(b, IR_GREATER_EQUAL, x, op->attrs->activation.alpha);
    return ir_select(b, kept, x, ir_scalar(b, x->type->dtype, 0));
}

static struct ir_op *expand_logic(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = pass_derive(cx, ir_cast(b, ir_operand(op, 0), IR_F16));
    struct ir_op *y = pass_derive(cx, ir_cast(b, ir_operand(op, 1), IR_F16));
    if (op->opcode != IR_LOGICAL_AND && op->opcode != IR_LOGICAL_OR)
        return ir_binary(b, op->opcode == IR_EQUAL ? IR_EQUAL : IR_NOT_EQUAL, x, y);
    x = ir_binary(b, op->opcode == IR_LOGICAL_AND ? IR_MINIMUM : IR_MAXIMUM, x, y);
    return ir_with_number(b, IR_GREATER, x, 0.5);
}

/* The engine's own is wrong from 1024 up. The fraction of a magnitude is exact, and a half goes up
 * only from an odd number. */
static struct ir_op *expand_round(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *size = ir_unary(b, IR_ABS, x);
    struct ir_op *down = ir_unary(b, IR_FLOOR, size);
    struct ir_op *half = ir_unary(b, IR_FLOOR, ir_with_number(b, IR_MUL, size, 0.5));
    struct ir_op *is_odd = ir_binary(b, IR_GREATER, down, ir_binary(b, IR_ADD, half, half));
    struct ir_op *below_half = ir_scalar(b, x->type->dtype, 0.5 - 0x1p-12);
    struct ir_op *limit = ir_select(b, is_odd, below_half, ir_scalar(b, x->type->dtype, 0.5));
    struct ir_op *goes_up = ir_binary(b, IR_GREATER, ir_binary(b, IR_SUB, size, down), limit);
    size = ir_select(b, goes_up, ir_with_number(b, IR_ADD, down, 1), down);
    return ir_binary(b, IR_MUL, size, ir_unary(b, IR_SIGN, x));
}

static const struct expansion {
    enum ir_opcode opcode;
    pass_rewriter *expand;
    enum ir_rule rule; /* The usual reason, if that is a rule; the rule numbered 0 never is. */
    bool on_host_too;  /* Some version of MIL lacks the op. */
} expansions[] = {
    {IR_SDPA, expand_sdpa, IR_RULE_SDPA_MASK, true},
    {IR_RMS_NORM, expand_norm, .on_host_too = true},
    {IR_LAYER_NORM, expand_norm, IR_RULE_LAYER_NORM, true},
    {IR_LINEAR, expand_linear, IR_RULE_CONV_BIAS, true},
    {IR_CONV_TRANSPOSE, expand_conv_transpose, .on_host_too = false},
    {IR_MAX_POOL, expand_pool, IR_RULE_POOL_WINDOW, false},
    {IR_AVG_POOL, expand_pool, IR_RULE_POOL_WINDOW, false},
    {IR_STRIDED_SLICE, expand_strided_slice, IR_RULE_AXIS_LIMIT, false},
    {IR_PRELU, expand_prelu, .on_host_too = false},
    {IR_THRESHOLDED_RELU, expand_thresholded_relu, IR_RULE_UNTESTED_OP, false},
    {IR_LOGICAL_AND, expand_logic, IR_RULE_DOUBTFUL_OP, false},
    {IR_LOGICAL_OR, expand_logic, IR_RULE_DOUBTFUL_OP, false},
    {IR_LOGICAL_XOR, expand_logic, IR_RULE_UNSUPPORTED_OP, false},
    {IR_EQUAL, expand_logic, IR_RULE_UNSUPPORTED_OP, false},
    {IR_NOT_EQUAL, expand_logic, IR_RULE_UNSUPPORTED_OP, false},
    {IR_ROUND, expand_round, IR_RULE_ROUND_SCALE, false},
};

static struct ir_op *for_rule(struct pass_context *cx, const struct ir_op *op, enum ir_rule rule,
                              struct ir_op *expanded)
{
    if (expanded && rule && pass_in_kernel(op) && pass_obeys(cx, rule))
        pass_remark(cx, op->loc, "'%s' is written out, for the rule %s",
                    ir_op_table[op->opcode].name, ir_rule_table[rule].name);
    return expanded;
}

/* An op that stays whole needs constant weights, and --weight-input may give them ports later. */
static bool takes_weights_at_run_time(const struct pass_context *cx, const struct ir_op *op)
{
    return cx->options->weight_input_count && op->operand_count > 1 &&
           !ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE);
}

static struct ir_op *expand(struct pass_context *cx, struct ir_op *op)
{
    for (const struct expansion *row = expansions; row < expansions + IR_COUNT_OF(expansions);
         row++) {
        if (row->opcode != op->opcode)
            continue;
        bool whole = pass_in_kernel(op) ? ir_target_has(cx->target, op) : !row->on_host_too;
        if (whole && !(pass_in_kernel(op) && takes_weights_at_run_time(cx, op)))
            return NULL;
        return for_rule(cx, op, row->rule, row->expand(cx, op));
    }
    return NULL;
}

static struct ir_op *limit_softplus(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *held = ir_defined_by(x, IR_MINIMUM);
    double limit;
    if (!pass_obeys(cx, IR_RULE_SOFTPLUS_RANGE) ||
        (held && ir_is_splat(ir_operand(held, 1), &limit) && limit <= SOFTPLUS_LIMIT))
        return NULL;
    held = ir_unary(b, IR_SOFTPLUS, ir_with_number(b, IR_MINIMUM, x, SOFTPLUS_LIMIT));
    return for_rule(cx, op, IR_RULE_SOFTPLUS_RANGE, ir_binary(b, IR_MAXIMUM, held, x));
}

/* A norm that stays whole has its epsilon in fp16, where 0 would make NaN of a constant row. */
static struct ir_op *raise_epsilon(struct pass_context *cx, struct ir_op *op)
{
    union ir_attrs attrs = *op->attrs;
    if (attrs.norm.eps == 0 || attrs.norm.eps >= 0x1p-24)
        return NULL;
    pass_remark(cx, op->loc, "the epsilon of %g becomes the least number of fp16", attrs.norm.eps);
    attrs.norm.eps = 0x1p-24;
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1), ir_operand(op, 2)};
    return ir_build(cx->b, op->opcode, operands, op->operand_count, &attrs);
}

static bool feeds_matmul(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->opcode == IR_MATMUL && pass_in_kernel(use->user))
            return true;
    return false;
}

/* Attention that is spread evenly gives each key a weight of 1 / keys. */
static void warn_of_flush(struct pass_context *cx, const struct ir_op *op)
{
    int64_t keys = op->opcode == IR_SDPA ? ir_operand(op, 1)->type->dims[2]
                   : op->opcode == IR_SOFTMAX && op->id < cx->first_new_id && feeds_matmul(op)
                       ? op->type->dims[op->attrs->softmax.axis]
                       : 0;
    if ((double)keys * IR_F16_MIN_NORMAL > 1 && ir_engine_arithmetic(cx->target).flush_denormals)
        ir_report(cx->options->diags, IR_WARNING, op->loc,
                  "'%s' over %" PRId64 " keys gives 0 on %s where its weights are nearly even, "
                  "since that chip flushes numbers below 1/16384 to 0 in a matmul; use fewer keys, "
                  "or a 'host' block",
                  ir_op_table[op->opcode].name, keys, ir_chip_name(cx->target->chip));
}

/* A small probability would underflow before the log saw it. */
static struct ir_op *log_of_probability(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *p = precision_fused_with_log(op);
    if (!p)
        return NULL;
    if (p->opcode == IR_SOFTMAX)
        return ir_cast(b, pass_lower_log_softmax(cx, p), op->type->dtype);
    return pass_log_sigmoid(b, ir_cast(b, ir_operand(p, 0), op->type->dtype));
}

static struct ir_op *decompose(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region))
        return NULL;
    bool convolves = op->opcode == IR_CONV || op->opcode == IR_CONV_TRANSPOSE;
    if (op->opcode == IR_LOG)
        return log_of_probability(cx, op);
    if (pass_in_kernel(op))
        warn_of_flush(cx, op);
    struct ir_op *expanded = expand(cx, op), *bias = convolves ? ir_operand(op, 2) : NULL;
    if (expanded)
        return expanded;
    if (bias && (!ir_is_static(bias) || cx->options->weight_input_count ||
                 pass_obeys(cx, IR_RULE_CONV_BIAS)))
        return for_rule(cx, op, IR_RULE_CONV_BIAS, split_bias(cx, op));
    if (op->opcode == IR_LAYER_NORM)
        return raise_epsilon(cx, op);
    return op->opcode == IR_SOFTPLUS && pass_in_kernel(op) ? limit_softplus(cx, op) : NULL;
}

const struct pass pass_decompose = {
    "decompose", "Writes sdpa, norms, biases and other ops that the target lacks as plain ops.",
    .required = true, .rewrite = decompose};

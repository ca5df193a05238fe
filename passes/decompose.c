/* Writes the composite ops in terms of ones that the engine runs and gets right. Its own
 * attention op ignores the mask, and reports differ on whether its conv takes a bias. */
#include "ir/support/fp16.h"
#include "passes/common/derive.h"
#include "passes/common/stable.h"

/* Infinities misbehave on the engine, so masks go no lower than this. A score stays above -32768
 * or overflows anyway, and the sum of the two is finite. */
#define MASKED (-32752.0)

/* [queries, keys]: `seen` where the key is at or before the query, else MASKED. */
static struct ir_op *causal_mask(struct pass_context *cx, const struct ir_type *scores, double seen)
{
    struct ir_builder weights = *cx->b, *b = &weights;
    b->region = cx->graph->derived;
    b->before = NULL;
    struct ir_op *query =
        ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {scores->dims[2]}});
    struct ir_op *key =
        ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {scores->dims[3]}});
    struct ir_op *later = ir_binary(b, IR_GREATER, key, ir_reshape(b, query, IR_INTS(1, 1, -1, 1)));
    struct ir_op *masked = ir_scalar(b, scores->dtype, MASKED);
    return ir_select(b, later, masked, ir_scalar(b, scores->dtype, seen));
}

static struct ir_op *mask_for(struct pass_context *cx, const struct ir_op *sdpa,
                              const struct ir_type *scores)
{
    struct ir_op *mask = ir_operand(sdpa, 3);
    if (mask)
        mask = pass_derive(cx, ir_with_number(cx->b, IR_MAXIMUM, mask, MASKED));
    if (!sdpa->attrs->sdpa.causal || scores->dims[3] == 1)
        return mask;
    if (!mask)
        return causal_mask(cx, scores, 0);
    return pass_derive(cx, ir_binary(cx->b, IR_MINIMUM, mask, causal_mask(cx, scores, IR_F16_MAX)));
}

/* Query heads that share a key head become more rows of one product, so k and v are not copied.
 * The scale goes on q, where it keeps the scores further from the product's overflow limit. */
static struct ir_op *decompose_sdpa(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *q = ir_operand(op, 0), *k = ir_operand(op, 1), *v = ir_operand(op, 2);
    struct ir_type scores = *q->type;
    scores.dims[3] = k->type->dims[2];
    int64_t batch = scores.dims[0], groups = k->type->dims[1], head_size = q->type->dims[3];
    int64_t rows = scores.dims[1] / groups * scores.dims[2];

    q = ir_with_number(b, IR_MUL, q, 1 / sqrt((double)head_size));
    q = ir_reshape(b, q, IR_INTS(batch, groups, rows, head_size));
    struct ir_op *x = ir_reshape(b, ir_matmul(b, q, k, false, true), ir_shape_of(&scores));
    struct ir_op *mask = mask_for(cx, op, &scores);
    if (mask)
        x = ir_binary(b, IR_ADD, x, mask);
    x = ir_reshape(b, ir_unary(b, IR_SOFTMAX, x), IR_INTS(batch, groups, rows, scores.dims[3]));
    return ir_reshape(b, ir_matmul(b, x, v, false, false), ir_shape_of(op->type));
}

static struct ir_op *add_bias(struct pass_context *cx, const struct ir_op *op, struct ir_op *y,
                              int axis)
{
    struct ir_op *bias = ir_operand(op, 2);
    return bias ? ir_binary(cx->b, IR_ADD, y, pass_along_axis(cx, bias, op->type->rank, axis)) : y;
}

static struct ir_op *split_conv_bias(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *bias = ir_operand(op, 2);
    if (!bias || (ir_is_static(bias) && !cx->options->weight_input_count &&
                  !pass_obeys(cx, IR_RULE_CONV_BIAS)))
        return NULL;
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
    return add_bias(cx, op, ir_build(cx->b, IR_CONV, operands, 2, op->attrs), 1);
}

static struct ir_op *decompose(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region))
        return NULL;
    switch (op->opcode) {
    case IR_SDPA:
        return decompose_sdpa(cx, op);
    case IR_LAYER_NORM:
        return pass_lower_layer_norm(cx, op);
    case IR_RMS_NORM: /* Left only when rmsnorm-fuse is turned off. */
        return pass_lower_rms_norm(cx, op);
    case IR_CONV:
        return split_conv_bias(cx, op);
    case IR_LINEAR:
        return add_bias(cx, op, ir_matmul(cx->b, ir_operand(op, 0), ir_operand(op, 1), false, true),
                        op->type->rank - 1);
    case IR_LOG: {
        struct ir_op *softmax = ir_defined_by(ir_operand(op, 0), IR_SOFTMAX);
        bool reachable = softmax && (softmax->region == op->region || pass_in_kernel(softmax));
        return reachable ? pass_lower_log_softmax(cx, softmax) : NULL;
    }
    default:
        return NULL;
    }
}

const struct pass pass_decompose = {
    "decompose", "Writes sdpa, layer_norm, linear, conv's bias and log(softmax) as plain ops.",
    .required = true, .rewrite = decompose};

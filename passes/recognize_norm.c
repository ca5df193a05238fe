/* d / sqrt(mean(d * d) + eps) is an RMS norm of d, and a layer norm of x where d is x - mean(x).
 * The gain and the bias that follow are then taken in, one at a time. */
#include "ir/compose/math.h"
#include "passes/recognize_patterns.h"

/* The reduction, if `op` is a mean that keeps its axes, or a sum over their size. */
static const struct ir_op *as_mean(struct ir_op *op)
{
    struct pass_product p = pass_product_of(op);
    const struct ir_op *reduce = p.count == 1 && p.factors[0].power == 1 ? p.factors[0].base : NULL;
    if (!reduce || (reduce->opcode != IR_REDUCE_MEAN && reduce->opcode != IR_REDUCE_SUM) ||
        !reduce->attrs->reduce.keep_dims || reduce->type != op->type)
        return NULL;
    int64_t count = ir_type_count(ir_operand(reduce, 0)->type) / ir_type_count(reduce->type);
    bool fits = reduce->opcode == IR_REDUCE_MEAN ? p.coefficient == 1
                                                 : pass_is_about(p.coefficient * (double)count, 1);
    return fits ? reduce : NULL;
}

static bool is_square_of(struct ir_op *op, const struct ir_op *x)
{
    double power;
    if (op->opcode == IR_MUL)
        return ir_operand(op, 0) == x && ir_operand(op, 1) == x;
    return pass_beside_number(op, IR_POW, &power) == x && power == 2;
}

/* `x`, if `d` is that less its mean over the axes of `like`. */
static struct ir_op *before_centring(const struct ir_op *d, const struct ir_op *like)
{
    const struct ir_op *mean = d->opcode == IR_SUB ? as_mean(ir_operand(d, 1)) : NULL;
    bool fits = mean && ir_operand(mean, 0) == ir_operand(d, 0) && mean->type == like->type;
    return fits ? ir_operand(d, 0) : NULL;
}

static struct ir_op *build_norm(struct pass_context *cx, struct ir_op *d, struct ir_op *under_root)
{
    double eps = 0, more;
    for (int i = 0; i < 2; i++) { /* MIL's rsqrt adds an epsilon of its own. */
        struct ir_op *inner = pass_beside_number(under_root, IR_ADD, &more);
        eps += inner ? more : 0;
        under_root = inner ? inner : under_root;
    }
    const struct ir_op *mean = as_mean(under_root);
    if (!mean || !is_square_of(ir_operand(mean, 0), d) || !(eps >= 0 && isfinite(eps)))
        return NULL;
    const struct ir_ints *axes = &mean->attrs->reduce.axes;
    if (axes->count == 0 || axes->at[axes->count - 1] - axes->at[0] >= axes->count)
        return NULL;
    struct ir_op *x = before_centring(d, mean);
    int first = (int)axes->at[0];
    pass_remark(cx, cx->b->loc, "recognised %s from axis %d with eps %g",
                x ? "a layer norm" : "an RMSNorm", first, eps);
    return ir_norm_over(cx->b, x ? IR_LAYER_NORM : IR_RMS_NORM, x ? x : d, NULL, NULL, first,
                        first + axes->count, eps);
}

/* The product may have a gain as a third factor. */
static struct ir_op *recognize_scaling(struct pass_context *cx, struct ir_op *op)
{
    struct pass_product p = pass_product_of(op);
    if (p.coefficient != 1 || p.count < 2 || p.count > 3)
        return NULL;
    for (int root = 0; root < p.count; root++) {
        for (int i = 0; p.factors[root].power == -0.5 && i < p.count; i++) {
            if (p.factors[i].power != 1 || p.factors[i].base->type != op->type)
                continue;
            const struct pass_factor *gain = p.count == 3 ? &p.factors[3 - root - i] : NULL;
            struct ir_op *norm = gain && gain->power != 1
                                     ? NULL
                                     : build_norm(cx, p.factors[i].base, p.factors[root].base);
            if (norm)
                return gain ? ir_binary(cx->b, IR_MUL, norm, gain->base) : norm;
        }
    }
    return NULL;
}

/* A weight or a constant with one entry for each index of the norm's axis, as a vector; or NULL. */
static struct ir_op *as_vector(struct pass_context *cx, struct ir_op *value,
                               const struct ir_op *norm)
{
    const struct ir_type *own = value->type, *x = norm->type;
    int64_t size = x->dims[norm->attrs->norm.axis];
    int64_t axis = norm->attrs->norm.axis - (x->rank - own->rank);
    if (own->rank > x->rank || axis < 0 || own->dims[axis] != size || ir_type_count(own) != size)
        return NULL;
    for (int depth = 0; depth < IR_MAX_RANK && value->opcode == IR_RESHAPE; depth++)
        value = ir_operand(value, 0);
    return ir_is_static(value) ? ir_reshape(cx->b, value, IR_INTS(size)) : NULL;
}

static struct ir_op *absorb(struct pass_context *cx, struct ir_op *op, int index)
{
    struct ir_op *norm = ir_operand(op, index);
    bool takes_gain = op->opcode == IR_MUL && norm->operand_count == 1 &&
                      (norm->opcode == IR_LAYER_NORM || norm->opcode == IR_RMS_NORM);
    bool takes_bias =
        op->opcode == IR_ADD && norm->operand_count == 2 && norm->opcode == IR_LAYER_NORM;
    if ((!takes_gain && !takes_bias) || !ir_has_one_use(norm) || norm->region != op->region)
        return NULL;
    struct ir_op *operands[3] = {ir_operand(norm, 0), ir_operand(norm, 1)};
    operands[norm->operand_count] = as_vector(cx, ir_operand(op, 1 - index), norm);
    if (!operands[norm->operand_count])
        return NULL;
    return ir_build(cx->b, norm->opcode, operands, norm->operand_count + 1, norm->attrs);
}

struct ir_op *pass_recognize_norm(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *norm = absorb(cx, op, 0);
    norm = norm ? norm : absorb(cx, op, 1);
    return norm ? norm : recognize_scaling(cx, op);
}

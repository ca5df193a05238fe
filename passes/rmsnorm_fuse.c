/* Four steps, each on what the one before has left: recognise a spelled-out RMSNorm; move a norm
 * that stands alone into the kernel that reads it; fold its gain into the convs that follow;
 * lower it to a form that is right in fp16 (common/stable.c). At -O0 only the last runs.
 *
 * Recognition replaces the last op of the pattern alone, so an inner value that something else
 * reads survives. */
#include "passes/common/derive.h"
#include "passes/common/merge.h"
#include "passes/common/stable.h"
#include "passes/pass.h"

#include <math.h>
#include <stdlib.h>

/* What is known of 1 / sqrt(mean(x * x) + eps). */
struct inverse_rms {
    struct ir_op *x;
    int axis;
    double eps;
    const char *flaw; /* Why it is not that, though it looks so. */
};

/* The other operand of `op`, if that is an `opcode` of a value with one number. */
static struct ir_op *beside_number(struct ir_op *op, enum ir_opcode opcode, double *out_number)
{
    if (!ir_defined_by(op, opcode))
        return NULL;
    for (int i = ir_opcode_is(opcode, IR_OP_COMMUTES) ? 0 : 1; i < 2; i++) {
        struct ir_op *other = ir_operand(op, 1 - i);
        if (ir_is_splat(ir_operand(op, i), out_number) && other->type == op->type)
            return other;
    }
    return NULL;
}

static struct ir_op *base_of_power(struct ir_op *op, double wanted)
{
    double exponent = 0;
    struct ir_op *base = beside_number(op, IR_POW, &exponent);
    return exponent == wanted ? base : NULL;
}

static struct ir_op *base_of_square(struct ir_op *op)
{
    if (op->opcode == IR_MUL && ir_operand(op, 0) == ir_operand(op, 1))
        return ir_operand(op, 0);
    return base_of_power(op, 2);
}

static struct ir_op *base_of_root(struct ir_op *op)
{
    return op->opcode == IR_SQRT ? ir_operand(op, 0) : base_of_power(op, 0.5);
}

static struct ir_op *base_of_inverse_root(struct ir_op *op)
{
    double one;
    if (op->opcode == IR_DIV && ir_is_splat(ir_operand(op, 0), &one) && one == 1 &&
        ir_operand(op, 1)->type == op->type)
        return base_of_root(ir_operand(op, 1));
    return op->opcode == IR_RSQRT ? ir_operand(op, 0) : base_of_power(op, -0.5);
}

/* Matches what stands under the root: a mean of squares, or their sum over the size, plus eps. */
static bool match_mean_square(struct ir_op *op, struct inverse_rms *match)
{
    if (!op)
        return false;
    double number, factor = 1;
    struct ir_op *inner = beside_number(op, IR_ADD, &number);
    match->eps = inner ? number : 0;
    op = inner ? inner : op;
    if ((inner = beside_number(op, IR_MUL, &number)))
        factor = number;
    else if ((inner = beside_number(op, IR_DIV, &number)))
        factor = 1 / number;
    op = inner ? inner : op;
    if (op->opcode != IR_REDUCE_MEAN && op->opcode != IR_REDUCE_SUM)
        return false;
    match->x = base_of_square(ir_operand(op, 0));
    if (!match->x || op->attrs->reduce.axes.count == 0)
        return false;

    match->axis = (int)op->attrs->reduce.axes.at[0];
    if (op->opcode == IR_REDUCE_SUM)
        factor *= (double)match->x->type->dims[match->axis];
    match->flaw = NULL;
    if (op->attrs->reduce.axes.count > 1)
        match->flaw = "it averages over several axes";
    else if (!op->attrs->reduce.keep_dims && match->axis != 0)
        match->flaw = "its mean does not keep the axis";
    else if (!(fabs(factor - 1) <= 0x1p-10)) /* 1 / size is rounded to fp16. */
        match->flaw = "the squares are not divided by their number";
    else if (!(match->eps >= 0 && isfinite(match->eps)))
        match->flaw = "its epsilon is negative or infinite";
    return true;
}

static struct ir_op *build_norm(struct pass_context *cx, struct ir_op *x, struct ir_op *gain,
                                int64_t axis, double eps)
{
    return ir_build(cx->b, IR_RMS_NORM, (struct ir_op *[]){x, gain}, gain ? 2 : 1,
                    &(union ir_attrs){.norm = {axis, .eps = eps}});
}

/* The operand of a product that is not `known`; NULL if it is no such product. */
static struct ir_op *cofactor(struct ir_op *product, const struct ir_op *known)
{
    for (int i = 0; i < 2 && product->opcode == IR_MUL; i++)
        if (ir_operand(product, i) == known)
            return ir_operand(product, 1 - i);
    return NULL;
}

/* `scaled` is multiplied by the inverse RMS of match->x. It should be x, or x times a gain. */
static struct ir_op *recognise_scaling(struct pass_context *cx, struct ir_op *op,
                                       struct ir_op *scaled, const struct inverse_rms *match)
{
    struct ir_op *gain = cofactor(scaled, match->x);
    const char *flaw = match->flaw;
    if (!flaw && scaled != match->x && !gain)
        flaw = "it scales another value than the one that it measures";
    if (flaw) {
        pass_remark(cx, op->loc, "this is not fused as an RMSNorm: %s", flaw);
        return NULL;
    }
    pass_remark(cx, op->loc, "recognised an RMSNorm over axis %d with eps %g", match->axis,
                match->eps);
    struct ir_op *norm = build_norm(cx, match->x, NULL, match->axis, match->eps);
    return scaled == match->x ? norm : ir_binary(cx->b, IR_MUL, norm, gain);
}

/* x * (r * gain), where r is the inverse RMS of x. */
static struct ir_op *recognise_scaled_gain(struct pass_context *cx, struct ir_op *op,
                                           struct ir_op *x, struct ir_op *product)
{
    struct inverse_rms match;
    for (int i = 0; i < 2 && product->opcode == IR_MUL; i++) {
        if (match_mean_square(base_of_inverse_root(ir_operand(product, i)), &match) &&
            match.x == x && !match.flaw)
            return ir_binary(cx->b, IR_MUL, recognise_scaling(cx, op, x, &match),
                             ir_operand(product, 1 - i));
    }
    return NULL;
}

static bool lies_along(const struct ir_type *gain, const struct ir_type *x, int axis)
{
    int own_axis = axis - (x->rank - gain->rank);
    return gain->rank <= x->rank && own_axis >= 0 && gain->dims[own_axis] == x->dims[axis] &&
           ir_type_count(gain) == x->dims[axis];
}

static struct ir_op *absorb_gain(struct pass_context *cx, struct ir_op *norm, struct ir_op *gain)
{
    if (!norm || norm->operand_count > 1 || !ir_has_one_use(norm) ||
        !lies_along(gain->type, norm->type, (int)norm->attrs->norm.axis))
        return NULL;
    if (gain->opcode == IR_RESHAPE && ir_operand(gain, 0)->type->rank == 1 && pass_can_hoist(gain))
        gain = ir_operand(gain, 0);
    gain = pass_derive(cx, ir_reshape(cx->b, gain, IR_INTS(ir_type_count(gain->type))));
    return build_norm(cx, ir_operand(norm, 0), gain, norm->attrs->norm.axis, norm->attrs->norm.eps);
}

static struct ir_op *recognise_product(struct pass_context *cx, struct ir_op *op, int index)
{
    struct ir_op *factor = ir_operand(op, index), *other = ir_operand(op, 1 - index);
    struct inverse_rms match;
    if (factor->region != op->region)
        return NULL;
    if (match_mean_square(base_of_inverse_root(factor), &match))
        return recognise_scaling(cx, op, other, &match);
    if (factor->opcode == IR_RMS_NORM)
        return absorb_gain(cx, factor, other);
    return recognise_scaled_gain(cx, op, other, factor);
}

/* PyTorch models widen to f32 around the norm, which the lowered form has no need of. */
static struct ir_op *drop_widening(struct pass_context *cx, struct ir_op *cast)
{
    struct ir_op *norm = pass_inner(cast, 0, IR_RMS_NORM), *widened = pass_inner(norm, 0, IR_CAST);
    if (!widened || norm->operand_count > 1 || !ir_has_one_use(norm) ||
        ir_operand(widened, 0)->type != cast->type || cast->type->dtype != IR_F16)
        return NULL;
    return ir_build_like(cx->b, norm, (struct ir_op *[]){ir_operand(widened, 0)});
}

static struct ir_op *recognise(struct pass_context *cx, struct ir_op *op)
{
    if (!pass_in_kernel(op) || pass_has_ports(op->region))
        return NULL;
    struct inverse_rms match;
    if (op->opcode == IR_DIV && ir_operand(op, 1)->region == op->region &&
        match_mean_square(base_of_root(ir_operand(op, 1)), &match))
        return recognise_scaling(cx, op, ir_operand(op, 0), &match);
    if (op->opcode == IR_MUL) {
        struct ir_op *norm = recognise_product(cx, op, 1);
        return norm ? norm : recognise_product(cx, op, 0);
    }
    return op->opcode == IR_CAST ? drop_widening(cx, op) : NULL;
}

static bool is_norm(const struct ir_op *op)
{
    return op->opcode == IR_RMS_NORM;
}

/* conv(n * gain, w) = conv(n, w * gain), also with padding, since that is zeros. It pays only if
 * every reader can do without the gain. */
static const char *obstacle_to_folding(const struct ir_op *norm)
{
    if (norm->attrs->norm.axis != 1 || norm->type->rank != 4)
        return "the norm is not over a conv's channels";
    if (!pass_can_hoist(ir_operand(norm, 1)))
        return "the gain is known only at run time";
    ir_for_each_use (use, norm) {
        const struct ir_op *conv = use->user;
        if (conv->opcode != IR_CONV || use != &conv->operands[0])
            return conv->opcode == IR_OUTPUT || conv->opcode == IR_JOIN
                       ? "the norm's result is an output"
                       : "an op other than a conv reads the norm's result";
        if (conv->attrs->conv.groups != 1)
            return "a conv that reads it has groups";
        if (!pass_can_hoist(ir_operand(conv, 1)))
            return "a conv's weight is known only at run time";
    }
    return NULL;
}

static void fold_gain(struct pass_context *cx, struct ir_op *norm)
{
    const char *obstacle = obstacle_to_folding(norm);
    if (obstacle) {
        pass_remark(cx, norm->loc, "the gain is not folded into weights: %s", obstacle);
        return;
    }
    pass_remark(cx, norm->loc, "the gain is folded into the weights of the convs that follow");
    struct ir_op *gain = ir_operand(norm, 1);
    pass_hoist(cx, gain);
    ir_for_each_use (use, norm) {
        struct ir_op *conv = use->user, *w = ir_operand(conv, 1);
        pass_hoist(cx, w);
        ir_build_before(cx->b, conv);
        w = ir_binary(cx->b, IR_MUL, w, pass_along_axis(cx, gain, w->type->rank, 1));
        ir_use_set(&conv->operands[1], pass_derive(cx, w));
    }
    ir_build_before(cx->b, norm);
    pass_replace(
        cx, norm,
        build_norm(cx, ir_operand(norm, 0), NULL, norm->attrs->norm.axis, norm->attrs->norm.eps));
}

/* Folding moves ops that come later, so it steps by norms, which it never moves. */
static void fold_gains(struct pass_context *cx)
{
    IR_VEC(struct ir_op *) norms = {0};
    ir_for_each_region (region, cx->graph)
        ir_for_each_op (op, region)
            if (is_norm(op) && op->operand_count == 2 && op->uses && pass_in_kernel(op) &&
                !pass_can_hoist(ir_operand(op, 0)) && !ir_vec_push(&norms, op))
                pass_out_of_memory(cx);
    for (size_t i = 0; i < norms.count; i++)
        fold_gain(cx, norms.items[i]);
    free(norms.items);
}

static struct ir_op *lower(struct pass_context *cx, struct ir_op *op)
{
    return is_norm(op) && ir_region_is_program(op->region) ? pass_lower_norm(cx, op) : NULL;
}

static void run(struct pass_context *cx)
{
    if (cx->options->optimize) {
        pass_rewrite(cx, recognise);
        pass_merge_lone_kernels(cx, is_norm, "the norm");
        fold_gains(cx);
    }
    pass_rewrite(cx, lower);
}

const struct pass pass_rmsnorm_fuse = {
    "rmsnorm-fuse", "Recognises RMSNorm, folds its gain, and lowers it so that fp16 suffices.",
    .required = true, .run = run,
    .triggers = PASS_TRIGGERS(IR_RMS_NORM, IR_REDUCE_MEAN, IR_REDUCE_SUM)};

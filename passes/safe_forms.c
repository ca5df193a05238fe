/* Rewrites forms that have failed on hardware, or that nobody is known to have tried, as forms that
 * are reported to work. Each function serves one rule, and gives the same values. */
#include "passes/common/derive.h"
#include "passes/common/rotation.h"
#include "passes/pass.h"

#include <math.h>

enum { MAX_PATCH_TAPS = 128 };

/* Whether the target has the rule, which the op is then rewritten for. */
static bool serves(struct pass_context *cx, const struct ir_op *op, enum ir_rule rule)
{
    if (!pass_obeys(cx, rule))
        return false;
    pass_remark(cx, op->loc, "this '%s' is written in another form [%s]",
                ir_op_table[op->opcode].name, ir_rule_table[rule].name);
    return true;
}

static struct ir_op *reshaped(struct pass_context *cx, struct ir_op *x, struct ir_ints shape)
{
    return pass_derive(cx, ir_reshape(cx->b, x, shape));
}

static struct ir_op *turned(struct pass_context *cx, struct ir_op *x)
{
    return pass_derive(cx, ir_swap_axes(cx->b, x, -2, -1));
}

/* unit-contraction: a column times a row is their broadcast product. */
static struct ir_op *outer_product(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *factors[2];
    for (int i = 0; i < 2; i++) {
        struct ir_ints shape = ir_shape_of(ir_operand(op, i)->type);
        shape.at[shape.count - 2 + i] = op->type->dims[op->type->rank - 2 + i];
        shape.at[shape.count - 1 - i] = 1;
        factors[i] = reshaped(cx, ir_operand(op, i), shape);
    }
    return ir_binary(cx->b, IR_MUL, factors[0], factors[1]);
}

/* both-flags: the smallest of the three matrices is transposed by an op. */
static struct ir_op *drop_a_flag(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    int64_t x_cost = ir_is_static(x) ? 0 : ir_type_count(x->type);
    int64_t y_cost = ir_is_static(y) ? 0 : ir_type_count(y->type);
    if (ir_type_count(op->type) < x_cost && ir_type_count(op->type) < y_cost)
        return turned(cx, ir_matmul(cx->b, y, x, false, false));
    return x_cost <= y_cost ? ir_matmul(cx->b, turned(cx, x), y, false, true)
                            : ir_matmul(cx->b, x, turned(cx, y), true, false);
}

static struct ir_op *safe_matmul(struct pass_context *cx, struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type;
    bool transpose_x = op->attrs->matmul.transpose_x;
    if (x->rank < 2 || ir_operand(op, 1)->type->rank < 2)
        return NULL;
    if (x->dims[x->rank - 1 - transpose_x] == 1 && serves(cx, op, IR_RULE_UNIT_CONTRACTION))
        return outer_product(cx, op);
    if (transpose_x && op->attrs->matmul.transpose_y && serves(cx, op, IR_RULE_BOTH_FLAGS))
        return drop_a_flag(cx, op);
    return NULL;
}

/* constant-dividend: the divisor, held between c and c, is a tensor whose elements are c. A product
 * with 1 / y would overflow where the quotient does not. Every norm has one, so it gets no remark.
 */
static struct ir_op *safe_div(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *c = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (!ir_is_static(c) || ir_is_static(y) || !pass_obeys(cx, IR_RULE_CONSTANT_DIVIDEND))
        return NULL;
    return ir_binary(b, IR_DIV, ir_binary(b, IR_MINIMUM, ir_binary(b, IR_MAXIMUM, y, c), c), y);
}

static struct ir_op *range(struct pass_context *cx, int64_t size)
{
    return ir_build(cx->b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {size}});
}

/* tile: a product with ones repeats a value along an axis of size 1. */
static struct ir_op *safe_tile(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    if (op->type->rank > IR_MAX_ENGINE_RANK ||
        (op->type->dtype != IR_F16 && op->type->dtype != IR_BOOL) || !serves(cx, op, IR_RULE_TILE))
        return NULL;
    struct ir_op *x = ir_cast(b, ir_operand(op, 0), IR_F16);
    for (int axis = op->type->rank - 1; axis >= 0; axis--) {
        int64_t reps = op->attrs->tile.reps.at[axis];
        if (reps == 1 || x == cx->graph->poison)
            continue;
        struct ir_ints shape = ir_shape_of(x->type), spread = shape;
        if (shape.at[axis] > 1) {
            memmove(spread.at + axis + 1, spread.at + axis,
                    (size_t)(spread.count++ - axis) * sizeof *spread.at);
            spread.at[axis] = 1;
        }
        struct ir_op *ones = pass_derive(cx, ir_clip(b, range(cx, reps), 1, 1));
        ones = pass_along_axis(cx, pass_derive(cx, ir_cast(b, ones, IR_F16)), spread.count, axis);
        shape.at[axis] *= reps;
        x = ir_reshape(b, ir_binary(b, IR_MUL, ir_reshape(b, x, spread), ones), shape);
    }
    return ir_cast(b, x, op->type->dtype);
}

/* [N * C, taps, rows, columns]: what each tap of a conv's kernel sees, by a conv with fixed ones.
 */
static struct ir_op *patches(struct pass_context *cx, const struct ir_op *conv, int64_t taps)
{
    struct ir_builder *b = cx->b;
    const struct ir_type *x = ir_operand(conv, 0)->type, *w = ir_operand(conv, 1)->type;
    struct ir_op *index = range(cx, taps);
    struct ir_op *ones =
        pass_derive(cx, ir_binary(b, IR_EQUAL, index, reshaped(cx, index, IR_INTS(taps, 1))));
    ones = pass_derive(cx, ir_cast(b, ones, IR_F16));
    struct ir_op *operands[] = {
        ir_reshape(b, ir_operand(conv, 0), IR_INTS(-1, 1, x->dims[2], x->dims[3])),
        taps > 1 ? reshaped(cx, ones, IR_INTS(taps, 1, w->dims[2], w->dims[3])) : ones};
    union ir_attrs attrs = *conv->attrs;
    attrs.conv.groups = 1;
    return ir_build(b, IR_CONV, operands, 2, &attrs);
}

/* runtime-conv-weight and runtime-conv-groups: a matmul, whose batch is the groups. */
static struct ir_op *safe_conv(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *w = ir_operand(op, 1), *bias = ir_operand(op, 2);
    if (ir_is_static(w) || op->type->rank != 4)
        return NULL;
    int64_t groups = op->attrs->conv.groups, taps = ir_type_span(w->type, 2, w->type->rank);
    int64_t places = ir_type_span(op->type, 2, 4), terms = w->type->dims[1] * taps;
    int64_t limit = ir_target_max_axis(cx->target);
    bool pointwise = taps == 1;
    for (int i = 0; i < 4; i++)
        pointwise &= op->attrs->conv.pad.at[i] == 0 && op->attrs->conv.strides.at[i / 2] == 1;
    bool fits = places <= limit && terms <= limit &&
                (pointwise || (taps <= MAX_PATCH_TAPS && ir_type_span(x->type, 0, 2) <= limit));
    if (!fits || (groups == 1 && !pointwise) ||
        !serves(cx, op, groups > 1 ? IR_RULE_RUNTIME_CONV_GROUPS : IR_RULE_RUNTIME_CONV_WEIGHT))
        return NULL;

    x = ir_reshape(cx->b, pointwise ? x : patches(cx, op, taps),
                   IR_INTS(-1, groups, terms, places));
    w = ir_reshape(cx->b, w, IR_INTS(1, groups, -1, terms));
    struct ir_op *y =
        ir_reshape(cx->b, ir_matmul(cx->b, w, x, false, false), ir_shape_of(op->type));
    return bias ? ir_binary(cx->b, IR_ADD, y, pass_along_axis(cx, bias, 4, 1)) : y;
}

static struct ir_op *safe_add(struct pass_context *cx, struct ir_op *op)
{
    struct pass_rotation rotation;
    return pass_match_rotation(op, &rotation) && serves(cx, op, IR_RULE_PADDED_JOIN)
               ? pass_broadcast_rotation(cx, op, &rotation)
               : NULL;
}

static bool is_seen_through(const struct ir_op *op)
{
    return ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE | IR_OP_REDUCES);
}

/* Whether elementwise ops and reductions alone lead from a reshape to the op, or from it to one.
 * The search is cut short far beyond the length of a norm. */
static bool follows_reshape(const struct ir_op *op, int *budget)
{
    for (int i = 0; i < op->operand_count && --*budget > 0; i++) {
        const struct ir_op *x = ir_operand(op, i);
        if (x->region == op->region &&
            (x->opcode == IR_RESHAPE || (is_seen_through(x) && follows_reshape(x, budget))))
            return true;
    }
    return false;
}

static bool leads_to_reshape(const struct ir_op *op, int *budget)
{
    for (const struct ir_use *use = op->uses; use && --*budget > 0; use = use->next) {
        const struct ir_op *y = use->user;
        if (y->region == op->region &&
            (y->opcode == IR_RESHAPE || (is_seen_through(y) && leads_to_reshape(y, budget))))
            return true;
    }
    return false;
}

/* reshape-scale: the scale is applied with its channels on the last axis. */
static struct ir_op *safe_mul(struct pass_context *cx, struct ir_op *op)
{
    int side = ir_is_static(ir_operand(op, 0)), before = IR_RESHAPE_SCALE_REACH, after = before;
    struct ir_op *x = ir_operand(op, side), *scale = ir_operand(op, 1 - side);
    const struct ir_type *type = scale->type;
    if (type->rank != 4 || type->dims[1] < IR_FIRST_FAULTY_SCALE || op->type->rank != 4 ||
        type->dims[1] != ir_type_count(type) || !ir_is_static(scale) ||
        !follows_reshape(op, &before) || !leads_to_reshape(op, &after) ||
        !serves(cx, op, IR_RULE_RESHAPE_SCALE))
        return NULL;
    struct ir_ints image = IR_INTS(1, 1, 1, 1);
    memcpy(image.at + 4 - x->type->rank, x->type->dims, (size_t)x->type->rank * sizeof *image.at);
    x = ir_reshape(cx->b, x, image);
    x = ir_binary(cx->b, IR_MUL, ir_swap_axes(cx->b, x, 1, 3), pass_along_axis(cx, scale, 4, 3));
    return ir_swap_axes(cx->b, x, 1, 3);
}

static struct ir_op *safe_form(struct pass_context *cx, struct ir_op *op)
{
    static pass_rewriter *const rewriters[] = {
        [IR_ADD] = safe_add,   [IR_MUL] = safe_mul,       [IR_DIV] = safe_div,
        [IR_CONV] = safe_conv, [IR_MATMUL] = safe_matmul, [IR_TILE] = safe_tile,
    };
    pass_rewriter *rewrite = op->opcode < IR_COUNT_OF(rewriters) ? rewriters[op->opcode] : NULL;
    return rewrite && pass_in_kernel(op) ? rewrite(cx, op) : NULL;
}

const struct pass pass_safe_forms = {
    "safe-forms", "Writes doubtful forms as ones that are reported to work on the engine.",
    .required = true, .rewrite = safe_form,
    .triggers = PASS_TRIGGERS(IR_MATMUL, IR_DIV, IR_CONV, IR_TILE, IR_PAD, IR_RESHAPE)};

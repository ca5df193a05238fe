/* Forms of an op whose every step fp16 can hold. Each gives the same values in exact arithmetic,
 * but for a mask, which becomes infinite. */
#include "ir/compose/layout.h"
#include "ir/support/fp16.h"
#include "passes/precision/facts.h"

enum { MAX_FACTORS = 48, DIGIT = 1024 };

/* A value as the product of some values and the reciprocals of others. */
struct factors {
    int count;
    struct ir_op *at[MAX_FACTORS];
    bool inverted[MAX_FACTORS];
};

static void append(struct factors *list, struct ir_op *factor, bool inverted)
{
    list->at[list->count] = factor;
    list->inverted[list->count++] = inverted;
}

static struct ir_op *number_like(struct ir_builder *b, const struct ir_op *x, double number)
{
    return ir_scalar(b, x->type->dtype, number);
}

/* The guard's op, with another epsilon and another value to guard. */
static struct ir_op *guard_like(struct ir_builder *b, const struct ir_op *guard,
                                const struct ir_op *guarded, struct ir_op *x, double epsilon)
{
    if (guard->opcode != IR_SELECT)
        return ir_with_number(
            b, guard->opcode == IR_SUB || guard->opcode == IR_ADD ? IR_ADD : IR_MAXIMUM, x,
            epsilon);
    bool first = ir_operand(guard, 1) == guarded;
    struct ir_op *number = number_like(b, x, epsilon);
    struct ir_op *condition = ir_admit_bool(b, ir_operand(guard, 0));
    return ir_select(b, condition, first ? x : number, first ? number : x);
}

static struct ir_op *below_clip(struct ir_builder *b, const struct ir_op *guard, struct ir_op *x)
{
    bool bounded = guard->opcode == IR_CLIP && !precision_is_huge(guard->attrs->clip.max);
    return bounded ? ir_with_number(b, IR_MINIMUM, x, guard->attrs->clip.max) : x;
}

/* With c the least normal number, maximum(x, eps) = maximum(x, c) * maximum(u, eps / c), where u is
 * x / c held within 1. A sum and a choice go likewise. The step repeats until eps is normal. */
static void factor_guard(struct ir_builder *b, const struct ir_op *guard, struct ir_op *guarded,
                         double epsilon, bool inverted, struct factors *list)
{
    const double c = PRECISION_NORMAL;
    bool adds = guard->opcode == IR_ADD || guard->opcode == IR_SUB;
    struct ir_op *x = below_clip(b, guard, guarded);
    while (fabs(epsilon) < c) {
        struct ir_op *m = adds ? ir_with_number(b, IR_MAXIMUM, ir_unary(b, IR_ABS, x), c)
                               : guard_like(b, guard, guarded, x, c);
        append(list, m, inverted);
        epsilon /= c;
        x = guard->opcode == IR_SELECT ? number_like(b, x, 1)
                                       : ir_with_number(b, IR_MUL, ir_clip(b, x, -c, c), 1 / c);
        if (adds && fabs(epsilon) > 0x1p-11) { /* Too large to add to a u of 1 unnoticed. */
            struct ir_op *share = ir_binary(b, IR_DIV, number_like(b, x, c), m);
            append(list, ir_binary(b, IR_ADD, x, ir_with_number(b, IR_MUL, share, epsilon)),
                   inverted);
            return;
        }
    }
    append(list, guard_like(b, guard, guarded, x, epsilon), inverted);
}

static void factor(const struct precision *precision, struct ir_builder *b, struct ir_op *value,
                   bool inverted, struct factors *list);

static void factor_power(const struct precision *precision, struct ir_builder *b, struct ir_op *x,
                         double exponent, bool inverted, struct factors *list)
{
    int first = list->count;
    double size = fabs(exponent);
    for (int i = 0; i < (size < 1 ? 1 : (int)size); i++)
        factor(precision, b, x, inverted != (exponent < 0), list);
    for (int i = first; size < 1 && i < list->count; i++) {
        if (size == 0.5) {
            list->at[i] = ir_unary(b, list->inverted[i] ? IR_RSQRT : IR_SQRT, list->at[i]);
            list->inverted[i] = false;
        } else {
            list->at[i] = ir_with_number(b, IR_POW, list->at[i], size);
        }
    }
}

static void factor_op(const struct precision *precision, struct ir_builder *b, struct ir_op *op,
                      bool inverted, struct factors *list)
{
    double epsilon;
    struct ir_op *x = ir_operand(op, 0), *guarded = precision_guarded(precision, op, &epsilon);
    int first = list->count;
    if (guarded) {
        factor_guard(b, op, guarded, epsilon, inverted, list);
    } else if (op->opcode == IR_MUL || op->opcode == IR_DIV) {
        factor(precision, b, x, inverted, list);
        factor(precision, b, ir_operand(op, 1), inverted != (op->opcode == IR_DIV), list);
    } else if (op->opcode == IR_POW) {
        factor_power(precision, b, x, precision_operand(precision, op, 1)->low, inverted, list);
    } else if (op->opcode == IR_SQRT || op->opcode == IR_RSQRT) {
        factor_power(precision, b, x, op->opcode == IR_SQRT ? 0.5 : -0.5, inverted, list);
    } else { /* It rearranges x, and so each factor, once that has x's shape. */
        factor(precision, b, x, inverted, list);
        for (int i = first; i < list->count; i++) {
            if (ir_type_count(list->at[i]->type) == 1 && ir_type_count(x->type) > 1) {
                list->at[i] = ir_reshape(b, list->at[i], (struct ir_ints){0});
                continue;
            }
            struct ir_op *full = ir_broadcast_to(b, list->at[i], ir_shape_of(x->type));
            list->at[i] = ir_build_like(b, op, &full);
        }
    }
}

static void factor(const struct precision *precision, struct ir_builder *b, struct ir_op *value,
                   bool inverted, struct factors *list)
{
    if (precision_of(precision, value)->lost)
        factor_op(precision, b, value, inverted, list);
    else
        append(list, value, inverted);
}

static int next_unused(const struct factors *list, bool inverted, int from)
{
    while (from < list->count && list->inverted[from] != inverted)
        from++;
    return from;
}

/* Multiplies and divides in turn, so that guards above and below the line cancel as they go. */
static struct ir_op *multiply_out(struct ir_builder *b, const struct factors *list)
{
    int above = next_unused(list, false, 0), below = next_unused(list, true, 0);
    struct ir_op *result = above < list->count ? NULL : number_like(b, list->at[0], 1);
    while (above < list->count || below < list->count) {
        if (above < list->count) {
            result = result ? ir_binary(b, IR_MUL, result, list->at[above]) : list->at[above];
            above = next_unused(list, false, above + 1);
        }
        if (below < list->count) {
            result = ir_binary(b, IR_DIV, result, list->at[below]);
            below = next_unused(list, true, below + 1);
        }
    }
    return result;
}

static struct ir_op *log_of_guard(const struct precision *precision, struct ir_builder *b,
                                  struct ir_op *guard)
{
    /* The logarithm of the larger is the larger logarithm. So small an epsilon is either all of a
     * sum or none of it. */
    double epsilon;
    struct ir_op *x = precision_guarded(precision, guard, &epsilon);
    if (x && guard->opcode != IR_SELECT && (guard->opcode != IR_ADD || epsilon < 0x1p-42)) {
        x = guard->opcode == IR_ADD ? x : ir_unary(b, IR_RELU, below_clip(b, guard, x));
        return ir_with_number(b, IR_MAXIMUM, ir_unary(b, IR_LOG, x), log(epsilon));
    }
    struct factors list = {0};
    factor(precision, b, guard, false, &list);
    struct ir_op *sum = NULL;
    for (int i = 0; i < list.count; i++) {
        struct ir_op *term = ir_unary(b, IR_LOG, ir_unary(b, IR_ABS, list.at[i]));
        sum = sum                ? ir_binary(b, list.inverted[i] ? IR_SUB : IR_ADD, sum, term)
              : list.inverted[i] ? ir_unary(b, IR_NEG, term)
                                 : term;
    }
    return sum;
}

static struct ir_op *close_guard(const struct precision *precision, struct ir_builder *b,
                                 struct ir_op *op)
{
    if (op->opcode == IR_LOG)
        return log_of_guard(precision, b, ir_operand(op, 0));
    struct factors list = {0};
    if (op->opcode == IR_MUL && precision_operand(precision, op, 0)->lost) {
        factor(precision, b, ir_operand(op, 1), false, &list); /* Data first: 0 keeps it all 0. */
        factor(precision, b, ir_operand(op, 0), false, &list);
    } else {
        factor_op(precision, b, op, false, &list);
    }
    return multiply_out(b, &list);
}

/* Multiplies by a number in steps that fp16 holds. */
static struct ir_op *scale_by(struct ir_builder *b, struct ir_op *x, double number)
{
    while (fabs(number) < PRECISION_NORMAL || precision_is_huge(number)) {
        double step = precision_is_huge(number) ? 0x1p14 : 0x1p-14;
        x = ir_with_number(b, IR_MUL, x, step);
        number /= step;
    }
    return ir_with_number(b, IR_MUL, x, number);
}

/* m * number, where that is infinite once it passes half of fp16's range on the mask's side. */
static struct ir_op *select_mask(struct ir_builder *b, struct ir_op *m, double number, double peak)
{
    bool upwards = (peak > 0) == (number > 0);
    double limit = (upwards ? 0x1p15 : -0x1p15) / fabs(number);
    limit = ir_f16_to_float(ir_f16_from_double(limit * 0.9));
    struct ir_op *beyond = ir_with_number(b, upwards ? IR_GREATER : IR_LESS, m, limit);
    struct ir_op *rest = ir_with_number(b, upwards ? IR_MINIMUM : IR_MAXIMUM, m, limit);
    rest = scale_by(b, rest, copysign(fmin(fabs(number), 0x1p41), number));
    return ir_select(b, beyond, number_like(b, m, copysign(INFINITY, peak)), rest);
}

/* The fp16 number next to a tiny threshold that divides all fp16 numbers as it does. */
static struct ir_op *move_threshold(struct ir_builder *b, const struct ir_op *op, int index,
                                    double number)
{
    bool up = (op->opcode == IR_LESS || op->opcode == IR_GREATER_EQUAL) == (index == 1);
    struct ir_op *operands[2] = {ir_operand(op, 0), ir_operand(op, 1)};
    operands[index] =
        number_like(b, operands[index], (up ? ceil : floor)(number * 0x1p24) * 0x1p-24);
    return ir_build_like(b, op, operands);
}

/* x - y has the sign of the difference of their thousands, or else of what is left over. */
static struct ir_op *compare_digits(struct ir_builder *b, const struct ir_op *op)
{
    struct ir_op *high[2], *low[2];
    for (int i = 0; i < 2; i++) {
        struct ir_op *x = ir_with_number(b, IR_MUL, ir_operand(op, i), 1.0 / DIGIT);
        high[i] = ir_unary(b, IR_FLOOR, x);
        low[i] = ir_binary(b, IR_SUB, x, high[i]);
    }
    struct ir_op *coarse = ir_binary(b, IR_SUB, high[0], high[1]);
    struct ir_op *fine = ir_binary(b, IR_SUB, low[0], low[1]);
    return ir_with_number(b, op->opcode, ir_binary(b, IR_ADD, coarse, fine), 0);
}

static struct ir_op *rewrite(const struct precision *precision, struct ir_builder *b,
                             struct ir_op *op, const char **out_how)
{
    const struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *last = precision_operand(precision, op, op->operand_count - 1);
    int index =
        precision_is_number(last) && (precision_is_huge(last->low) || precision_is_tiny(last->low));
    double number = (index ? last : precision_operand(precision, op, 0))->low;
    switch (fact->rewrite) {
    case PRECISION_AS_IT_IS:
        break;
    case PRECISION_FACTOR_GUARD:
        *out_how = "its guard against zero is applied in steps that fp16 holds";
        return close_guard(precision, b, op);
    case PRECISION_SPLIT_SCALE:
        *out_how = "its scale is applied in steps that fp16 holds";
        return scale_by(b, ir_operand(op, 1 - index), op->opcode == IR_DIV ? 1 / number : number);
    case PRECISION_SELECT_MASK:
        *out_how = "the mask is chosen and not multiplied, since 0 times infinity is no number";
        return select_mask(b, ir_operand(op, 1 - index), number, fact->low + fact->high);
    case PRECISION_MOVE_THRESHOLD:
        *out_how = "its threshold becomes the fp16 number that gives the same answers";
        return move_threshold(b, op, index, number);
    case PRECISION_COMPARE_DIGITS:
        *out_how = "the integers are compared in two halves, which fp16 holds";
        return compare_digits(b, op);
    }
    return op;
}

struct ir_op *precision_rewrite(const struct precision *precision, struct ir_builder *b,
                                struct ir_op *op, const char **out_how)
{
    return ir_broadcast_to(b, rewrite(precision, b, op, out_how), ir_shape_of(op->type));
}

/* Guards against zero, such as x + 1e-8 and maximum(x, 1e-12), and how far each reaches.
 *
 * A guard that fp16 loses is followed through roots, powers and products, until its value at zero
 * is back in range or it meets the data that it protects. The op where that happens is rewritten.
 */
#include "ir/support/fp16.h"
#include "passes/precision/facts.h"

enum { MAX_FACTORS = 40, MAX_DEPTH = 100 }; /* The rewrite recurses that deep. */

static const double largest_epsilon = 0x1p-7;

static bool is_epsilon(const struct precision_fact *fact)
{
    return precision_is_number(fact) && fabs(fact->low) <= largest_epsilon;
}

struct ir_op *precision_guarded(const struct precision *precision, const struct ir_op *op,
                                double *out_epsilon)
{
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_CLIP) {
        *out_epsilon = op->attrs->clip.min;
        return *out_epsilon > 0 && *out_epsilon <= largest_epsilon ? ir_operand(op, 0) : NULL;
    }
    if (opcode != IR_ADD && opcode != IR_SUB && opcode != IR_MAXIMUM && opcode != IR_SELECT)
        return NULL;
    int last = op->operand_count - 1;
    for (int i = last; i >= last - (opcode != IR_SUB); i--) {
        const struct precision_fact *number = precision_operand(precision, op, i);
        struct ir_op *other = ir_operand(op, i == last ? last - 1 : last);
        *out_epsilon = opcode == IR_SUB ? -number->low : number->low;
        if (is_epsilon(number) && (opcode != IR_MAXIMUM || number->low > 0) &&
            !precision_is_number(&precision->facts[other->id]))
            return other;
    }
    return NULL;
}

static void set_guard(struct precision_fact *fact, double guard, bool lost, int factor_count)
{
    fact->guard = guard;
    fact->lost = lost || precision_is_tiny(guard) || precision_is_huge(guard);
    fact->factor_count = factor_count <= MAX_FACTORS ? factor_count : 0;
}

bool precision_loses_gap(double number)
{
    double gap = fabs(1 - fabs(number));
    return gap < largest_epsilon &&
           fabs(ir_f16_to_float(ir_f16_from_double(number)) - number) > gap / 32;
}

/* clip(p, max=1 - 1e-7) guards the log(1 - p) that follows. */
static bool find_gap(const struct precision *precision, const struct ir_op *op,
                     struct precision_fact *fact)
{
    double gap = 0;
    bool has_one = false;
    if (op->opcode == IR_CLIP &&
        (precision_loses_gap(op->attrs->clip.max) || precision_loses_gap(op->attrs->clip.min)))
        gap = 1 - fabs(precision_loses_gap(op->attrs->clip.max) ? op->attrs->clip.max
                                                                : op->attrs->clip.min);
    for (int i = 0; i < op->operand_count; i++) {
        const struct precision_fact *x = precision_operand(precision, op, i);
        bool near = precision_is_number(x) && precision_loses_gap(x->low);
        gap = near ? 1 - fabs(x->low) : x->near_one ? x->culprit : gap;
        has_one |= near || (precision_is_number(x) && fabs(x->low) == 1);
    }
    if (gap != 0 && has_one && (op->opcode == IR_ADD || op->opcode == IR_SUB)) {
        set_guard(fact, fabs(gap), true, 0);
        return true;
    }
    fact->near_one = gap != 0 && (precision_carries(op) || op->opcode == IR_CLIP);
    fact->culprit = gap;
    return false;
}

static int factors_in(const struct precision_fact *fact)
{
    return fact->lost ? fact->factor_count : 1;
}

/* The op's value at zero is `guard`, and it is the product of `factor_count` values. */
static void follow(struct precision_fact *fact, double guard, bool lost, int factor_count)
{
    bool back_in_range = fabs(guard) >= PRECISION_NORMAL && !precision_is_huge(guard);
    if (lost && precision_shows(guard) && factor_count && factor_count <= MAX_FACTORS)
        fact->rewrite = PRECISION_FACTOR_GUARD;
    set_guard(fact, guard, lost && !back_in_range, factor_count);
}

static bool is_peak(const struct precision_fact *fact)
{
    return fact->lost && fabs(fact->guard) > 1;
}

/* Two guards may cancel where both apply, as in (p + 1e-10) / (q + 1e-10), and yet leave a tiny
 * value where one does. `a` and `b` are what each multiplies the result by. */
static void keep_lesser_guard(struct precision_fact *fact, double a, double b)
{
    double lesser = fabs(a) < fabs(b) ? a : b;
    if (fact->lost || !precision_is_tiny(lesser))
        return;
    set_guard(fact, lesser, true, 0);
    fact->guards_cancel = true;
}

static void through_product(const struct precision *precision, const struct ir_op *op,
                            struct precision_fact *fact)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    double a = precision_is_number(x) ? x->low : x->guard;
    double b = precision_is_number(y) ? y->low : y->guard;
    int count = factors_in(x) && factors_in(y) ? factors_in(x) + factors_in(y) : 0;
    bool divides = op->opcode == IR_DIV;
    if (x->lost && y->lost && (x->has_two_guards || y->has_two_guards))
        count = 0; /* No one order of the factors suits each pair of guards that may cancel. */
    for (int i = 0; i < 2; i++) { /* Such a number is no factor that fp16 can hold. */
        const struct precision_fact *number = i ? y : x;
        if (precision_is_number(number) &&
            (number->low < 0 || precision_is_tiny(number->low) || precision_is_huge(number->low)))
            count = number->low < 0 && number->fits ? count : 0;
    }
    for (int i = 0; i < (divides ? 1 : 2); i++) {
        const struct precision_fact *guarded = i ? y : x, *other = i ? x : y;
        if (guarded->lost && !is_peak(guarded) && !other->lost && !precision_is_number(other) &&
            (divides || other->guard == 0)) {
            /* Data leaves the guard as it is. If negative, it is no factor to take a root of. */
            set_guard(fact, guarded->guard, true, other->low < 0 ? 0 : count);
            return;
        }
    }
    if (divides && x->near_one && y->lost)
        a = 1; /* In p / (1 - p), the two guards are at opposite ends. */
    if (a != 0 && b != 0 && (x->guard != 0 || y->guard != 0))
        follow(fact, divides ? a / b : a * b, x->lost || y->lost, count);
    else if (count && count <= MAX_FACTORS && (is_peak(x) || (divides ? y->lost : is_peak(y))))
        fact->rewrite = PRECISION_FACTOR_GUARD;
    if (x->lost && y->lost && fact->factor_count) /* As it is, it may be 0 / 0. */
        fact->rewrite = PRECISION_FACTOR_GUARD;
    fact->has_two_guards = fact->lost && x->lost && y->lost && x != y;
    if (x->guard != 0 && y->guard != 0 && x != y)
        keep_lesser_guard(fact, a, divides ? 1 / b : b);
}

static void through_power(const struct precision_fact *x, double exponent,
                          struct precision_fact *fact)
{
    double size = fabs(exponent);
    int count = size <= 1                                   ? factors_in(x)
                : size == floor(size) && size < MAX_FACTORS ? factors_in(x) * (int)size
                                                            : 0;
    if (x->guard > 0)
        follow(fact, pow(x->guard, exponent), x->lost, count);
}

/* A constant with an epsilon for each channel, of which only some may be tiny. */
static bool adds_guards(const struct ir_op *op, int index, const struct precision_fact *x)
{
    return (op->opcode == IR_ADD || op->opcode == IR_MAXIMUM) &&
           ir_operand(op, index)->opcode == IR_CONST && x->low > 0 && precision_is_tiny(x->low);
}

/* A sum or a choice keeps a lost guard, or makes one of a tiny operand, but has no factors. */
static void through_mixture(const struct precision *precision, const struct ir_op *op,
                            struct precision_fact *fact)
{
    for (int i = 0; i < op->operand_count; i++) {
        const struct precision_fact *x = precision_operand(precision, op, i);
        if ((op->opcode == IR_ADD || op->opcode == IR_MAXIMUM) && precision_is_known(x) &&
            x->low >= PRECISION_NORMAL) {
            set_guard(fact, 0, false, 0);
            return;
        }
        if (x->lost && !is_peak(x))
            set_guard(fact, x->guard, true, 0);
        else if (op->operand_count > 1 && !x->from_data && precision_is_tiny(precision_size(x)))
            set_guard(fact, precision_size(x), true, 0);
        else if (adds_guards(op, i, x))
            set_guard(fact, x->low, true, 0);
    }
    if (op->opcode == IR_PAD && precision_is_tiny(op->attrs->pad.value))
        set_guard(fact, op->attrs->pad.value, true, 0);
}

static bool only_rearranges(const struct ir_op *op)
{
    return op->opcode == IR_RESHAPE || op->opcode == IR_TRANSPOSE || op->opcode == IR_TILE ||
           op->opcode == IR_SLICE || op->opcode == IR_CAST;
}

static bool mixes(const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    return precision_carries(op) || opcode == IR_ADD || opcode == IR_SUB || opcode == IR_NEG ||
           opcode == IR_ABS || opcode == IR_RELU || opcode == IR_CLIP || opcode == IR_REDUCE_SUM;
}

void precision_find_guard(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    if (op->type->dtype != IR_F32 || !op->operand_count || precision_is_number(fact) ||
        find_gap(precision, op, fact))
        return;
    const struct precision_fact *x = precision_operand(precision, op, 0);
    double epsilon;
    const struct ir_op *guarded = precision_guarded(precision, op, &epsilon);
    if (guarded) {
        const struct precision_fact *inner = &precision->facts[guarded->id];
        bool plain =
            guarded->type == op->type && !inner->lost && !precision_is_tiny(precision_size(inner));
        set_guard(fact, epsilon, false, plain ? 1 + (int)(log2(fabs(epsilon)) / -14) : 0);
    } else if (only_rearranges(op)) {
        set_guard(fact, x->guard, x->lost, x->factor_count);
    } else if (op->opcode == IR_MUL || op->opcode == IR_DIV) {
        through_product(precision, op, fact);
    } else if (op->opcode == IR_SQRT || op->opcode == IR_RSQRT) {
        through_power(x, op->opcode == IR_SQRT ? 0.5 : -0.5, fact);
    } else if (op->opcode == IR_POW && precision_is_number(precision_operand(precision, op, 1))) {
        through_power(x, precision_operand(precision, op, 1)->low, fact);
    } else if (op->opcode == IR_LOG && x->lost && x->factor_count && x->guard > 0) {
        fact->rewrite = PRECISION_FACTOR_GUARD;
    } else if (mixes(op)) {
        through_mixture(precision, op, fact);
    }
    for (int i = 0; i < op->operand_count && fact->lost; i++) {
        const struct precision_fact *from = precision_operand(precision, op, i);
        fact->guard_depth =
            from->guard_depth < fact->guard_depth ? fact->guard_depth : from->guard_depth + 1;
        fact->has_two_guards |= from->has_two_guards;
        if (fact->factor_count && precision_lifts_a_guard(fact, from))
            fact->rewrite = PRECISION_FACTOR_GUARD;
    }
    if (fact->guard_depth > MAX_DEPTH)
        fact->factor_count = 0;
}

/* Which ops fp16 would spoil. That depends on the readers: -1e9 may become -inf ahead of a softmax,
 * and an id may be rounded ahead of a product, but neither ahead of a subtraction. */
#include "passes/precision/facts.h"

enum {
    LOW = PRECISION_LOW_MAY_SATURATE,
    HIGH = PRECISION_HIGH_MAY_SATURATE,
    TINY = PRECISION_TINY_MAY_VANISH,
    ADDED = PRECISION_IS_ADDED,
    SCORE = PRECISION_ENDS_IN_SOFTMAX,
    SMALL_MASK_ELEMENTS = 1 << 16,
};

static unsigned mirrored(unsigned slack)
{
    return (slack & (TINY | ADDED | SCORE)) | (slack & LOW ? HIGH : 0) | (slack & HIGH ? LOW : 0);
}

/* The kinds of slack that a value would need in fp16. */
static unsigned excess(const struct ir_op *value, const struct precision_fact *fact)
{
    if (value->type->dtype != IR_F32)
        return 0;
    bool of_data = !precision_is_number(fact) && !fact->long_sum;
    bool tiny = precision_is_faint(precision_size(fact), of_data) || precision_is_tiny(fact->share);
    return (fact->low <= -PRECISION_HUGE_LIMIT ? LOW : 0) |
           (fact->high >= PRECISION_HUGE_LIMIT ? HIGH : 0) | (tiny ? TINY : 0);
}

/* An ordinary term or alternative hides a tiny one, and inf - inf is no number. */
static unsigned slack_in_pair(const struct precision *precision, const struct ir_op *op, int index)
{
    const struct precision_fact *other = precision_operand(precision, op, 1 - index);
    unsigned slack = precision->facts[op->id].slack;
    unsigned others = excess(ir_operand(op, 1 - index), other);
    if (precision_low_size(other) >= PRECISION_NORMAL * 16)
        slack |= TINY;
    if (op->opcode == IR_MAXIMUM || op->opcode == IR_MINIMUM)
        return slack | ((op->opcode == IR_MAXIMUM ? LOW : HIGH) & ~others);
    if (op->opcode == IR_SUB && index == 1)
        return (mirrored(slack) & ~(others & ~TINY)) | ADDED;
    return (slack & ~((op->opcode == IR_SUB ? others : mirrored(others)) & ~TINY)) | ADDED;
}

static unsigned slack_in_product(const struct precision *precision, const struct ir_op *op,
                                 int index)
{
    const struct precision_fact *other = precision_operand(precision, op, 1 - index);
    unsigned slack = precision->facts[op->id].slack;
    if (op->opcode == IR_DIV && index == 1)
        return 0;
    double gain = op->opcode == IR_DIV ? 1 / precision_size(other) : precision_size(other);
    if (!precision_is_number(other) || gain < 0x1p-6)
        slack &= TINY;
    return (gain > 16 ? slack & ~TINY : slack) & (other->low < 0 ? TINY : ~0U);
}

static unsigned slack_given(const struct precision *precision, const struct ir_op *op, int index)
{
    enum ir_opcode opcode = op->opcode;
    unsigned slack = precision->facts[op->id].slack;
    if (opcode == IR_OUTPUT)
        return 0;
    if (op->type->dtype == IR_F16 && (opcode == IR_CAST || opcode == IR_PORT_IN))
        return LOW | HIGH | TINY | (slack & ADDED); /* The source itself rounds. */
    if (opcode == IR_CAST && op->type->dtype != IR_F32)
        return op->type->dtype == IR_BOOL ? LOW | HIGH : TINY;
    if (opcode == IR_ADD || opcode == IR_SUB || opcode == IR_MAXIMUM || opcode == IR_MINIMUM)
        return slack_in_pair(precision, op, index);
    if (opcode == IR_MUL || opcode == IR_DIV)
        return slack_in_product(precision, op, index);
    if (precision_compares(opcode))
        return (LOW | HIGH) &
               ~excess(ir_operand(op, 1 - index), precision_operand(precision, op, 1 - index));
    if (opcode == IR_NEG)
        return mirrored(slack);
    if (opcode == IR_RELU)
        return slack | LOW;
    if (opcode == IR_CLIP)
        return slack | (precision_is_huge(op->attrs->clip.min) ? 0 : LOW) |
               (precision_is_huge(op->attrs->clip.max) ? 0 : HIGH);
    if (opcode == IR_SOFTMAX || opcode == IR_EXP || opcode == IR_SOFTPLUS)
        return LOW | TINY | (opcode == IR_SOFTMAX ? SCORE : 0);
    if (opcode == IR_LOG_SOFTMAX)
        return (slack & LOW) | TINY;
    if (opcode == IR_SDPA && index == 3)
        return LOW | TINY | ADDED | SCORE;
    if (opcode == IR_SIGMOID || opcode == IR_HARD_SIGMOID)
        return LOW | HIGH | TINY;
    if (opcode == IR_TANH || opcode == IR_ERF)
        return LOW | HIGH | (slack & TINY);
    if (opcode == IR_REDUCE_MEAN || opcode == IR_AVG_POOL || opcode == IR_RESIZE ||
        opcode == IR_REDUCE_SUM || opcode == IR_ABS)
        return slack & TINY;
    if (!precision_carries(op))
        return 0;
    bool hidden = op->operand_count > 1 && precision_size(&precision->facts[op->id]) >= 0x1p-10;
    return slack | (hidden ? TINY : 0);
}

static void require(struct precision_fact *fact, enum precision_need need,
                    enum precision_cause cause, double culprit)
{
    if (need <= fact->need)
        return;
    fact->need = need;
    fact->cause = cause;
    fact->culprit = culprit;
}

static void require_range(struct precision_fact *fact, enum precision_need need, unsigned lacking,
                          const struct precision_fact *of)
{
    if (lacking & (LOW | HIGH))
        require(fact, need, PRECISION_HUGE, lacking & HIGH ? of->high : of->low);
    else if (lacking)
        require(fact, need, PRECISION_TINY, precision_low_size(of));
}

/* The rewrite that does without an operand which is one number beyond fp16, if there is one. */
static enum precision_rewrite way_around(const struct precision *precision, const struct ir_op *op,
                                         int index)
{
    const struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *x = precision_operand(precision, op, index);
    if (!precision_is_number(x) || op->operand_count != 2 ||
        ir_operand(op, 1 - index)->type->rank < ir_operand(op, index)->type->rank ||
        ir_type_count(ir_operand(op, 1 - index)->type) != ir_type_count(op->type))
        return PRECISION_AS_IT_IS;
    if (fact->is_mask && (fact->slack & ADDED))
        return PRECISION_SELECT_MASK;
    if (op->opcode == IR_MUL || (op->opcode == IR_DIV && index == 1))
        return PRECISION_SPLIT_SCALE;
    bool orders = precision_compares(op->opcode) && !ir_opcode_is(op->opcode, IR_OP_COMMUTES);
    return orders && precision_is_tiny(x->low) ? PRECISION_MOVE_THRESHOLD : PRECISION_AS_IT_IS;
}

static void check_range(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *value = ir_operand(op, i);
        const struct precision_fact *x = precision_operand(precision, op, i);
        unsigned beyond = excess(value, x), lacking = beyond & ~slack_given(precision, op, i);
        enum precision_rewrite way = beyond ? way_around(precision, op, i) : PRECISION_AS_IT_IS;
        if (way && !fact->rewrite)
            fact->rewrite = way;
        else
            require_range(fact, PRECISION_EXACT, lacking, x);
        /* Such a scale or threshold suggests that the other operand is out of range too. */
        if (way == PRECISION_SPLIT_SCALE || (precision_compares(op->opcode) && !way))
            require_range(fact, PRECISION_WISH, beyond, x);
        if (op->opcode == IR_DIV && i == 1 && !way && value->type->dtype == IR_F32 &&
            precision_is_tiny(precision_least(precision, value)))
            require(fact, PRECISION_EXACT, PRECISION_TINY, precision_least(precision, value));
    }
    unsigned slack = fact->slack;
    if (fact->is_mask && !(slack & ADDED) && fact->from_data && (~slack & (LOW | HIGH)))
        slack = 0; /* It is no mask after all, so it may have either sign. */
    require_range(fact, PRECISION_EXACT, excess(op, fact) & ~slack, fact);
}

/* Whether an op cannot do with what fp16 makes of a lost guard: 0, or for its reciprocal inf. */
static bool needs_guard(const struct precision *precision, const struct ir_op *op, int index)
{
    const struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *x = precision_operand(precision, op, index);
    enum ir_opcode opcode = op->opcode;
    bool multiplies = opcode == IR_MUL || opcode == IR_DIV;
    if (!x->lost || fact->rewrite == PRECISION_FACTOR_GUARD)
        return false;
    if (fact->lost)
        return fact->guards_cancel ||
               (multiplies && precision_operand(precision, op, 1 - index)->lost) ||
               (precision_shows(fact->guard) && !precision_shows(x->guard)) ||
               precision_lifts_a_guard(fact, x);
    if (fact->guard != 0 && (multiplies || opcode == IR_SQRT))
        return true; /* It is back in range, with no rewrite to take it there. */
    if (fabs(x->guard) > 1)
        return !(slack_given(precision, op, index) & (x->guard > 0 ? HIGH : LOW));
    return opcode == IR_LOG || opcode == IR_RSQRT || opcode == IR_POW || opcode == IR_SIGN ||
           precision_compares(opcode) || op->type->dtype == IR_BOOL ||
           (index == 1 && (opcode == IR_DIV || opcode == IR_FLOOR_DIV || opcode == IR_TRUNC_DIV ||
                           opcode == IR_MOD || opcode == IR_FMOD));
}

static void check_guards(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    for (int i = 0; i < op->operand_count; i++) {
        struct precision_fact *x = precision_operand(precision, op, i);
        /* A rewrite reads what is behind the guard, but the op as it is reads the guard. */
        bool kept = fact->need == PRECISION_EXACT && fact->cause == PRECISION_GUARD;
        /* The caller may well divide by a guard. */
        if (op->opcode == IR_OUTPUT && x->lost && !x->guards_cancel)
            require(fact, PRECISION_WISH, PRECISION_GUARD, x->guard);
        if (needs_guard(precision, op, i))
            require(fact, PRECISION_EXACT, PRECISION_GUARD, x->guard);
        else if (!kept && !(fact->need && x->lost))
            continue;
        if (x->lost || x->near_one || precision_is_tiny(precision_size(x)))
            require(x, fact->need, PRECISION_GUARD, x->lost ? x->guard : fact->culprit);
    }
}

static bool is_small_number(const struct precision_fact *fact)
{
    return precision_is_known(fact) && !fact->index &&
           precision_size(fact) <= PRECISION_WHOLE_LIMIT;
}

/* Rounding keeps the order of an integer and a small number. */
static bool tells_apart(const struct precision_fact *x, const struct precision_fact *other)
{
    if (x->index == PRECISION_OFFSET_INDEX || (x->index && x->whole))
        return !is_small_number(other);
    return x->index != PRECISION_NO_INDEX;
}

static bool has_two_digits(const struct precision_fact *x)
{
    return x->fixed && x->whole && precision_is_known(x) && precision_size(x) < 0x1p20;
}

static enum precision_need need_of_comparison(struct precision *precision, const struct ir_op *op)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    const struct precision_fact *number = precision_is_number(x) ? x : y;
    if (ir_opcode_is(op->opcode, IR_OP_COMMUTES) && precision_is_number(number) && number->whole &&
        fabs(number->low) > PRECISION_WHOLE_LIMIT && !precision_is_huge(number->low))
        return PRECISION_EXACT; /* An id, whatever type it arrived in. */
    if (!tells_apart(x, y) && !tells_apart(y, x))
        return PRECISION_ANY;
    int64_t read = ir_type_count(ir_operand(op, 0)->type) + ir_type_count(ir_operand(op, 1)->type);
    if (!has_two_digits(x) || !has_two_digits(y) ||
        ir_type_count(op->type) <= 4 * read + SMALL_MASK_ELEMENTS)
        return PRECISION_EXACT;
    precision->facts[op->id].rewrite = PRECISION_COMPARE_DIGITS;
    return PRECISION_ANY;
}

static bool is_large(const struct precision_fact *x)
{
    return precision_size(x) > PRECISION_WHOLE_LIMIT;
}

/* An i32 that has only been converted and moved. Unlike a count, it may be of any size. */
static bool is_raw(const struct precision_fact *x)
{
    return x->index == PRECISION_PURE_INDEX && x->from_integers && x->whole && !x->counted &&
           x->low == 0 && x->high == 1;
}

static bool feeds_only_sums(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->opcode != IR_REDUCE_SUM)
            return false;
    return true;
}

static enum precision_need need_of_arithmetic(const struct precision *precision,
                                              const struct ir_op *op)
{
    const struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    bool cancels = op->opcode == IR_SUB || (op->opcode == IR_ADD && !fact->from_data);
    bool one_pure = x->index == PRECISION_PURE_INDEX || y->index == PRECISION_PURE_INDEX;
    bool is_mask = (fact->slack & SCORE) && fact->high <= 1 && fact->low < -1;
    if (cancels && one_pure && !is_mask &&
        ((x->index && y->index) || (!fact->from_data && (is_large(x) || is_large(y)))))
        return PRECISION_EXACT;
    if (op->opcode == IR_SUB && !is_mask && one_pure &&
        (y->high > PRECISION_WHOLE_LIMIT || x->high > PRECISION_WHOLE_LIMIT))
        return PRECISION_EXACT; /* The distance of data from a position. */
    bool pools = op->opcode == IR_MUL && fact->from_data && feeds_only_sums(op);
    return (is_raw(x) || is_raw(y)) && !pools ? PRECISION_WISH : PRECISION_ANY;
}

static bool is_periodic_or_steps(const struct ir_op *op)
{
    static const enum ir_opcode opcodes[] = {IR_SIN,   IR_COS, IR_TAN,  IR_FLOOR,     IR_CEIL,
                                             IR_ROUND, IR_MOD, IR_FMOD, IR_FLOOR_DIV, IR_TRUNC_DIV};
    for (size_t i = 0; i < IR_COUNT_OF(opcodes); i++)
        if (op->opcode == opcodes[i])
            return true;
    return op->type->dtype == IR_I32;
}

static bool rounds(const struct ir_op *op)
{
    return op->opcode == IR_FLOOR || op->opcode == IR_CEIL || op->opcode == IR_ROUND;
}

/* Such an op is on the host in any case. Rounding alone is often part of a network's layers. */
static bool magnifies_rounding(const struct ir_op *op)
{
    return is_periodic_or_steps(op) && ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE) && !rounds(op);
}

static bool is_large_number(const struct precision_fact *x)
{
    return precision_is_number(x) && is_large(x) && !precision_is_huge(x->low);
}

/* The number that an op adds to data, if it is so large that the sum has no fraction; else 0. */
static double large_offset(const struct precision *precision, const struct ir_op *op)
{
    for (int i = 0; i < 2 && (op->opcode == IR_ADD || op->opcode == IR_SUB); i++) {
        const struct precision_fact *number = precision_operand(precision, op, i);
        if (is_large_number(number) && precision_operand(precision, op, 1 - i)->from_data)
            return op->opcode == IR_SUB && i == 1 ? -number->low : number->low;
    }
    return 0;
}

/* A test for NaN or infinity, or against a large number, suggests data that fp16 would change. */
static void check_test(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    for (int i = 0; i < 2; i++) {
        double number = 0;
        bool is_number = ir_is_splat(ir_operand(op, i), &number);
        if (ir_operand(op, 0) == ir_operand(op, 1) || (is_number && number == INFINITY))
            require(fact, PRECISION_WISH, PRECISION_NOT_FINITE, 0);
        else if (is_large_number(precision_operand(precision, op, i)))
            require(fact, PRECISION_WISH, PRECISION_DIGITS,
                    precision_operand(precision, op, i)->low);
    }
}

/* x - 5000 suggests an x near 5000, and (x + 5000) - 5000 is sure to lose x. */
static void check_digits(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *x = precision_operand(precision, op, 0);
    double offset = large_offset(precision, op);
    if (offset != 0)
        require(fact, PRECISION_WISH, PRECISION_DIGITS, offset);
    for (int i = 0; i < 2 && offset != 0; i++) {
        if (large_offset(precision, ir_operand(op, i)) * offset >= 0)
            continue;
        require(fact, PRECISION_EXACT, PRECISION_DIGITS, offset);
        require(precision_operand(precision, op, i), PRECISION_EXACT, PRECISION_DIGITS, -offset);
    }
    if (rounds(op) && x->from_data && precision_size(x) >= PRECISION_WHOLE_LIMIT)
        require(fact, PRECISION_EXACT, PRECISION_DIGITS, precision_size(x));
    if (op->opcode == IR_POW && precision_is_number(x) && precision_loses_gap(x->low))
        require(fact, PRECISION_EXACT, PRECISION_DIGITS, x->low);
}

struct ir_op *precision_fused_with_log(const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    while (x->opcode == IR_CAST && ir_dtype_is_float(ir_operand(x, 0)->type->dtype))
        x = ir_operand(x, 0);
    /* A softmax may be on the host for the sake of its scores. */
    bool reachable = x->region == op->region || x->region->kind == IR_REGION_KERNEL;
    return x->opcode == IR_SIGMOID || (x->opcode == IR_SOFTMAX && reachable) ? x : NULL;
}

/* e^-18 is 0 in fp16, and its log is an ordinary number. */
static void check_underflow(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    const struct precision_fact *first = precision_operand(precision, op, 0);
    if (!fact->feeds_log &&
        (op->opcode != IR_LOG || !first->decays || precision_fused_with_log(op)))
        return;
    require(fact, PRECISION_EXACT, PRECISION_UNDERFLOW, 0);
    for (int i = 0; i < op->operand_count; i++) {
        struct precision_fact *x = precision_operand(precision, op, i);
        x->feeds_log |= x->decays;
    }
}

static enum precision_need need_for_integers(struct precision *precision, const struct ir_op *op)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    enum ir_opcode opcode = op->opcode;
    if (precision_compares(opcode))
        return need_of_comparison(precision, op);
    if (is_periodic_or_steps(op)) {
        for (int i = 0; i < op->operand_count; i++)
            if (precision_operand(precision, op, i)->index)
                return PRECISION_EXACT;
        return x->weighs_index && magnifies_rounding(op) ? PRECISION_EXACT : PRECISION_ANY;
    }
    if (opcode == IR_OUTPUT && x->index == PRECISION_OFFSET_INDEX)
        return PRECISION_WISH;
    if (opcode == IR_OUTPUT)
        return x->index && x->whole ? PRECISION_EXACT : PRECISION_ANY;
    if (opcode == IR_SOFTMAX || opcode == IR_LOG_SOFTMAX)
        return (x->index && x->high > PRECISION_COARSE_LIMIT) ||
                       (x->index == PRECISION_PURE_INDEX && x->from_integers)
                   ? PRECISION_EXACT
                   : PRECISION_ANY;
    if (opcode == IR_LAYER_NORM || opcode == IR_INSTANCE_NORM || opcode == IR_GROUP_NORM)
        return x->index == PRECISION_PURE_INDEX ? PRECISION_EXACT : PRECISION_ANY;
    if (opcode == IR_ADD || opcode == IR_SUB || opcode == IR_MUL || opcode == IR_DIV)
        return need_of_arithmetic(precision, op);
    bool shrinks = opcode == IR_LOG || opcode == IR_SQRT || opcode == IR_RSQRT ||
                   opcode == IR_POW || opcode == IR_REDUCE_MEAN;
    return shrinks && is_raw(x) ? PRECISION_WISH : PRECISION_ANY;
}

/* An op in fp32 gains nothing from an operand that has been through fp16 on the way. */
static void pass_on(struct precision *precision, const struct ir_op *op)
{
    const struct precision_fact *fact = &precision->facts[op->id];
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *value = ir_operand(op, i);
        struct precision_fact *x = precision_operand(precision, op, i);
        if (value->type->dtype != IR_F32)
            continue;
        bool light = ir_opcode_is(value->opcode, IR_OP_ELEMENTWISE | IR_OP_MOVES | IR_OP_REDUCES) ||
                     precision_is_outer_product(value);
        if ((x->index || x->weighs_index) && fact->cause == PRECISION_INTEGERS)
            require(x, fact->need, fact->cause, fact->culprit);
        else if (x->index || (light && op->opcode != IR_OUTPUT && fact->cause != PRECISION_GUARD))
            require(x, PRECISION_WISH, fact->cause, fact->culprit);
    }
}

static bool reads_f32(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ir_operand(op, i)->type->dtype == IR_F32)
            return true;
    return false;
}

void precision_find_need(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    fact->slack = LOW | HIGH | TINY | ADDED | SCORE;
    ir_for_each_use (use, op)
        fact->slack &= slack_given(precision, use->user, (int)(use - use->user->operands));
    if (!op->operand_count || (op->type->dtype != IR_F32 && !reads_f32(op)))
        return;
    check_range(precision, op);
    if (reads_f32(op))
        require(fact, need_for_integers(precision, op), PRECISION_INTEGERS, 0);
    if (reads_f32(op) && magnifies_rounding(op))
        require(fact, PRECISION_WISH, PRECISION_STEPS, 0);
    if (precision_compares(op->opcode))
        check_test(precision, op);
    if (op->type->dtype == IR_F32)
        check_digits(precision, op);
    check_guards(precision, op);
    check_underflow(precision, op);
    if (fact->need)
        pass_on(precision, op);
}

bool precision_blurs_integers(const struct precision *precision, const struct ir_op *op)
{
    if (op->id >= precision->count || op->operand_count != 2 ||
        ir_operand(op, 0)->type->dtype != IR_F16 ||
        (!precision_compares(op->opcode) && op->opcode != IR_SUB))
        return false;
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    bool from_source = (x->index == PRECISION_PURE_INDEX && !precision_is_number(x)) ||
                       (y->index == PRECISION_PURE_INDEX && !precision_is_number(y));
    return from_source && !x->from_data && !y->from_data && !is_small_number(x) &&
           !is_small_number(y) && fmax(x->high, y->high) > PRECISION_WHOLE_LIMIT;
}

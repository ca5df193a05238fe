/* How large each value is, and whether it is made of integers that fp16 would round.
 *
 * Nothing is known of float data, so it counts as 1 in size, and only constants change that: a sum
 * is as large as its larger term, and a product with weights is ordinary again. */
#include "ir/eval/flops.h"
#include "ir/support/fp16.h"
#include "passes/precision/facts.h"

enum { LONG_SUM = 1 << 15 };

struct bounds {
    double low, high;
};

static const struct bounds ordinary = {-1, 1}, fraction = {0, 1};

bool precision_compares(enum ir_opcode opcode)
{
    return opcode == IR_GREATER || opcode == IR_GREATER_EQUAL || opcode == IR_LESS ||
           opcode == IR_LESS_EQUAL || opcode == IR_EQUAL || opcode == IR_NOT_EQUAL;
}

/* Whether each element of the result is one of the operands'. */
static bool picks(const struct ir_op *op)
{
    static const enum ir_opcode opcodes[] = {
        IR_SELECT,     IR_MAXIMUM,   IR_MINIMUM,           IR_REDUCE_MAX,
        IR_REDUCE_MIN, IR_MAX_POOL,  IR_STRIDED_SLICE,     IR_PAD_BORDER,
        IR_GATHER,     IR_GATHER_ND, IR_GATHER_ALONG_AXIS, IR_OUTPUT,
    };
    for (size_t i = 0; i < IR_COUNT_OF(opcodes); i++)
        if (op->opcode == opcodes[i])
            return true;
    return ir_opcode_is(op->opcode, IR_OP_MOVES | IR_OP_PORT);
}

bool precision_carries(const struct ir_op *op)
{
    return picks(op) || op->opcode == IR_CAST || op->opcode == IR_REDUCE_MEAN ||
           op->opcode == IR_AVG_POOL || op->opcode == IR_RESIZE;
}

/* Conditions and ids choose among the elements of a result, and give it none. */
static bool gives_elements(const struct ir_op *op, int index)
{
    if (op->opcode == IR_SELECT)
        return index > 0;
    return index != 1 || ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE | IR_OP_MOVES) ||
           ir_operand(op, index)->type->dtype != IR_I32;
}

static bool fits_f16(double number)
{
    return ir_f16_to_float(ir_f16_from_double(number)) == number;
}

static void include(struct precision_fact *fact, double number)
{
    if (!isfinite(number))
        return;
    fact->low = fmin(fact->low, number);
    fact->high = fmax(fact->high, number);
    fact->whole = fact->whole && number == floor(number);
    fact->fits = fact->fits && fits_f16(number);
}

static void read_constant(struct precision_fact *fact, const struct ir_op *op)
{
    *fact =
        (struct precision_fact){INFINITY, -INFINITY, .fixed = true, .whole = true, .fits = true};
    bool all_finite = true;
    for (int64_t i = 0, count = ir_type_count(op->type); i < count; i++) {
        double number = ir_load_element(op->type->dtype, op->attrs->constant.data, i);
        all_finite &= isfinite(number) != 0;
        include(fact, number);
    }
    if (!all_finite) /* It is not one number, whatever the rest are. */
        include(fact, 0);
}

double precision_least(const struct precision *precision, const struct ir_op *value)
{
    double least = precision_size(&precision->facts[value->id]);
    for (int64_t i = value->opcode == IR_CONST ? ir_type_count(value->type) : 0; i-- > 0;) {
        double size = fabs(ir_load_element(value->type->dtype, value->attrs->constant.data, i));
        least = size > 0 && size < least ? size : least;
    }
    return least;
}

static struct bounds bounds_of(const struct precision_fact *fact)
{
    return (struct bounds){fact->low, fact->high};
}

static struct bounds negated(struct bounds x)
{
    return (struct bounds){-x.high, -x.low};
}

static struct bounds sum(struct bounds x, struct bounds y, bool of_data)
{
    if (of_data)
        return (struct bounds){fmin(x.low, y.low), fmax(x.high, y.high)};
    return (struct bounds){x.low + y.low, x.high + y.high};
}

static struct bounds product(struct bounds x, struct bounds y)
{
    double a = x.low * y.low, b = x.low * y.high, c = x.high * y.low, d = x.high * y.high;
    return (struct bounds){fmin(fmin(a, b), fmin(c, d)), fmax(fmax(a, b), fmax(c, d))};
}

static struct bounds scaled_like(const struct precision_fact *x, double size)
{
    return (struct bounds){x->low < 0 ? -size : 0, x->high > 0 || x->low >= 0 ? size : 0};
}

static struct bounds reciprocal(const struct precision *precision, const struct ir_op *value)
{
    const struct precision_fact *x = &precision->facts[value->id];
    if (precision_is_known(x) && (x->low > 0 || x->high < 0) && !x->guard)
        return (struct bounds){1 / x->high, 1 / x->low};
    double least = precision_least(precision, value);
    return scaled_like(x, least > 0 && (value->opcode == IR_CONST || x->from_data) ? 1 / least : 1);
}

static struct bounds power(const struct precision_fact *x, const struct precision_fact *y)
{
    if (precision_is_known(x) && precision_is_known(y) && x->low > 0 && !x->guard) {
        struct bounds logs = product((struct bounds){log(x->low), log(x->high)}, bounds_of(y));
        return (struct bounds){exp(logs.low), exp(logs.high)};
    }
    if (!precision_is_number(y) || precision_size(x) == 0)
        return ordinary;
    double size = pow(precision_size(x), y->low);
    return (struct bounds){x->low < 0 && fmod(y->low, 2) != 0 ? -size : 0, size};
}

static struct bounds root(const struct precision_fact *x, double exponent)
{
    return power(x, &(struct precision_fact){exponent, exponent, .fixed = true});
}

/* m * -1e9, (1 - m) * -1e9 and (m - 1) * 1e9 are masks, if their readers treat them so. */
static bool find_mask(const struct precision *precision, const struct ir_op *op, struct bounds *out)
{
    for (int i = 0; i < 2; i++) {
        const struct precision_fact *number = precision_operand(precision, op, i);
        const struct precision_fact *other = precision_operand(precision, op, 1 - i);
        const struct ir_op *m = ir_operand(op, 1 - i);
        if (!precision_is_number(number) || !precision_is_huge(number->low) || other->fixed ||
            precision_is_huge(precision_size(other)) || precision_size(other) < 0.5 || other->lost)
            continue;
        bool less_one = m->opcode == IR_SUB && precision_operand(precision, m, 1)->low == 1;
        struct bounds unit = less_one || other->high <= 0 ? negated(fraction) : fraction;
        *out = product(other->from_data ? unit : bounds_of(other), bounds_of(number));
        return (out->low == 0 || out->high == 0) && precision_is_huge(out->low + out->high);
    }
    return false;
}

/* Keeps the scale of an operand that is out of range, which no weight is taken to undo. */
static struct bounds after_product(const struct precision *precision, const struct ir_op *op)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    double size = precision_size(x) * precision_size(y);
    if (precision_is_known(x) && precision_is_known(y) && x->whole && y->whole)
        size *= ir_op_flops(op) / 2 / (double)ir_type_count(op->type); /* The terms in each sum. */
    else if (!precision_is_faint(size, !x->long_sum && !y->long_sum) && !precision_is_huge(size))
        size = 1;
    if (op->operand_count > 2)
        size = fmax(size, precision_size(precision_operand(precision, op, 2)));
    return (struct bounds){-size, size};
}

/* The sign that a select's condition gives to one of its branches, or 0: `select(x > 0.5, x, y)`
 * never picks a negative x. */
static int sign_when_chosen(const struct precision *precision, const struct ir_op *op, int index)
{
    const struct ir_op *test = ir_operand(op, 0), *branch = ir_operand(op, index);
    if (!precision_compares(test->opcode) || ir_opcode_is(test->opcode, IR_OP_COMMUTES))
        return 0;
    bool is_left = ir_operand(test, 0) == branch;
    const struct precision_fact *limit = precision_operand(precision, test, is_left);
    if ((!is_left && ir_operand(test, 1) != branch) || !precision_is_known(limit))
        return 0;
    bool left_is_greater =
        (test->opcode == IR_GREATER || test->opcode == IR_GREATER_EQUAL) == (index == 1);
    return left_is_greater == is_left ? limit->low >= 0 : -(limit->high <= 0);
}

static struct bounds hull(const struct precision *precision, const struct ir_op *op)
{
    struct bounds all = {INFINITY, -INFINITY};
    for (int i = 0; i < op->operand_count; i++) {
        if (!gives_elements(op, i))
            continue;
        struct bounds x = bounds_of(precision_operand(precision, op, i));
        if (op->opcode == IR_SELECT && x.low < 0 && x.high > 0) {
            int sign = sign_when_chosen(precision, op, i);
            x = (struct bounds){sign > 0 ? 0 : x.low, sign < 0 ? 0 : x.high};
        }
        all = sum(all, x, true);
    }
    return all;
}

/* A number that bounds data sets its scale only if it is the larger. */
static struct bounds at_least(struct bounds x, struct bounds y, bool of_data)
{
    double high = fmax(x.high, y.high);
    return (struct bounds){fmax(x.low, y.low), of_data && x.high <= 0 ? fmax(high, 1) : high};
}

static struct bounds at_most(struct bounds x, struct bounds y, bool of_data)
{
    return negated(at_least(negated(x), negated(y), of_data));
}

/* 50256 - ids, or scores with a mask, may be far smaller than their bounds. So a tiny scale is
 * taken to make a value tiny unless all of that is out of range. */
static bool is_scaled_from_ordinary(enum ir_opcode opcode, const struct precision_fact *x,
                                    const struct precision_fact *scale)
{
    if ((opcode != IR_MUL && opcode != IR_DIV) || !precision_is_number(scale) || x->fixed)
        return false;
    double size = x->low < 0 && x->high > 0 ? fmin(-x->low, x->high) : precision_size(x);
    return precision_size(x) > 1 && !precision_is_huge(size) &&
           precision_is_faint(fabs(opcode == IR_DIV ? 1 / scale->low : scale->low), true);
}

static struct bounds of_binary(const struct precision *precision, const struct ir_op *op,
                               struct precision_fact *fact)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, 1);
    struct bounds a = bounds_of(x), b = bounds_of(y), mask;
    enum ir_opcode opcode = op->opcode;
    if (is_scaled_from_ordinary(opcode, x, y))
        a = scaled_like(x, 1);
    else if (opcode == IR_MUL && is_scaled_from_ordinary(opcode, y, x))
        b = scaled_like(y, 1);
    if (opcode == IR_ADD || opcode == IR_SUB)
        return sum(a, opcode == IR_ADD ? b : negated(b), fact->from_data);
    if (opcode == IR_MUL) {
        fact->is_mask = find_mask(precision, op, &mask);
        struct bounds plain = product(a, b);
        plain.low = x == y ? fmax(plain.low, 0) : plain.low;
        return fact->is_mask ? mask : plain;
    }
    if (opcode == IR_MAXIMUM || opcode == IR_MINIMUM)
        return (opcode == IR_MAXIMUM ? at_least : at_most)(a, b, false);
    if (opcode == IR_MOD || opcode == IR_FMOD)
        return (struct bounds){-precision_size(y), precision_size(y)};
    if (opcode == IR_POW)
        return power(x, y);
    if (opcode == IR_PRELU)
        return sum(a, product(a, b), true);
    struct bounds quotient = product(a, reciprocal(precision, ir_operand(op, 1)));
    return opcode == IR_DIV ? quotient : (struct bounds){floor(quotient.low), ceil(quotient.high)};
}

static bool rounds(enum ir_opcode opcode)
{
    return opcode == IR_FLOOR || opcode == IR_CEIL || opcode == IR_ROUND ||
           opcode == IR_FLOOR_DIV || opcode == IR_TRUNC_DIV;
}

static struct bounds of_unary(const struct ir_op *op, const struct precision_fact *x)
{
    enum ir_opcode opcode = op->opcode;
    struct bounds a = bounds_of(x);
    bool known = precision_is_known(x);
    if (opcode == IR_NEG)
        return negated(a);
    if (opcode == IR_ABS)
        return (struct bounds){known ? fmax(0, fmax(a.low, -a.high)) : 0, precision_size(x)};
    if (opcode == IR_SQRT || opcode == IR_RSQRT)
        return root(x, opcode == IR_SQRT ? 0.5 : -0.5);
    if (opcode == IR_CLIP) {
        a = at_least(a, (struct bounds){op->attrs->clip.min, op->attrs->clip.min}, !known);
        return at_most(a, (struct bounds){op->attrs->clip.max, op->attrs->clip.max}, false);
    }
    if (opcode == IR_RELU)
        return at_least(a, (struct bounds){0, 0}, !known);
    if (rounds(opcode))
        return (struct bounds){floor(a.low), ceil(a.high)};
    if (opcode == IR_EXP)
        return known ? (struct bounds){exp(a.low), exp(a.high)} : fraction;
    if (opcode == IR_LOG)
        return known && a.low > 0 ? (struct bounds){log(a.low), log(a.high)} : ordinary;
    if (opcode == IR_SIGMOID || opcode == IR_HARD_SIGMOID)
        return fraction;
    if (opcode == IR_COS || opcode == IR_ACOS || opcode == IR_COSH || opcode == IR_SIGN)
        return ordinary;
    if (opcode == IR_SOFTPLUS)
        return (struct bounds){0, fmax(1, a.high)};
    /* The rest are near x around 0. The activations follow it upwards too. */
    bool levels_off = opcode == IR_TANH || opcode == IR_ERF || opcode == IR_SOFTSIGN ||
                      ir_opcode_is(opcode, IR_OP_HOST_ONLY);
    return (struct bounds){opcode == IR_LEAKY_RELU ? a.low : fmax(fmin(a.low, 0), -1),
                           levels_off ? fmin(fmax(a.high, 0), 1) : fmax(a.high, 0)};
}

static bool adds_up(const struct ir_op *op)
{
    return op->opcode == IR_REDUCE_SUM || op->opcode == IR_CUMSUM;
}

static bool multiplies_matrices(enum ir_opcode opcode)
{
    return opcode == IR_MATMUL || opcode == IR_LINEAR || opcode == IR_CONV ||
           opcode == IR_CONV_TRANSPOSE;
}

bool precision_is_outer_product(const struct ir_op *op)
{
    return (op->opcode == IR_MATMUL || op->opcode == IR_LINEAR) &&
           ir_op_flops(op) <= 2 * (double)ir_type_count(op->type);
}

/* Terms of both signs cancel, and below its normal numbers fp16 has no digits to spare for that. */
static bool may_cancel_into_noise(const struct ir_op *terms, const struct precision_fact *x)
{
    bool is_square = (terms->opcode == IR_POW && x->low >= 0) ||
                     (terms->opcode == IR_MUL && ir_operand(terms, 0) == ir_operand(terms, 1));
    return x->from_data && !is_square && precision_size(x) < PRECISION_NORMAL;
}

/* With no bias to follow. */
static bool normalizes_one_element(const struct ir_op *op)
{
    const struct ir_type *x = op->type;
    if (op->opcode == IR_SOFTMAX || op->opcode == IR_LOG_SOFTMAX)
        return x->dims[op->attrs->softmax.axis] == 1;
    if (op->operand_count > 2)
        return false;
    if (op->opcode == IR_LAYER_NORM)
        return x->dims[op->attrs->norm.axis] == 1;
    if (op->opcode == IR_GROUP_NORM)
        return ir_type_span(x, 1, x->rank) == op->attrs->norm.groups;
    return op->opcode == IR_INSTANCE_NORM && ir_type_span(x, 2, x->rank) == 1;
}

static struct bounds of_op(const struct precision *precision, const struct ir_op *op,
                           struct precision_fact *fact)
{
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct ir_type *operand = ir_operand(op, 0)->type;
    bool elementwise = ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE);
    if (elementwise && op->operand_count == 2)
        return of_binary(precision, op, fact);
    if (op->opcode == IR_REDUCE_MEAN && may_cancel_into_noise(ir_operand(op, 0), x)) {
        double left = sqrt((double)ir_type_count(op->type) / (double)ir_type_count(operand));
        return product(bounds_of(x), (struct bounds){left, left});
    }
    if (precision_carries(op))
        return hull(precision, op);
    if (elementwise)
        return of_unary(op, x);
    if (multiplies_matrices(op->opcode))
        return after_product(precision, op);
    if (adds_up(op)) {
        int64_t terms = op->opcode == IR_CUMSUM ? operand->dims[op->attrs->cumsum.axis]
                                                : ir_type_count(operand) / ir_type_count(op->type);
        return product(bounds_of(x), (struct bounds){1, fact->from_data ? 1 : (double)terms});
    }
    if (op->opcode == IR_SDPA)
        return bounds_of(precision_operand(precision, op, 2));
    if (op->opcode == IR_ARGMAX || op->opcode == IR_ARGMIN) {
        *fact = (struct precision_fact){.fixed = fact->fixed};
        return (struct bounds){0, (double)operand->dims[op->attrs->arg.axis] - 1};
    }
    if (normalizes_one_element(op)) {
        *fact = (struct precision_fact){0}; /* Whatever the data, it is 1 or 0. */
        return op->opcode == IR_SOFTMAX ? (struct bounds){1, 1} : (struct bounds){0, 0};
    }
    fact->from_data = true;
    return op->opcode == IR_SOFTMAX ? fraction : ordinary;
}

static bool keeps_whole(const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    return picks(op) || adds_up(op) || opcode == IR_CAST || opcode == IR_ADD || opcode == IR_SUB ||
           opcode == IR_MUL || opcode == IR_NEG || opcode == IR_ABS || opcode == IR_RELU ||
           opcode == IR_MOD || opcode == IR_FMOD || opcode == IR_MATMUL ||
           (opcode == IR_CLIP && op->attrs->clip.min == floor(op->attrs->clip.min) &&
            op->attrs->clip.max == floor(op->attrs->clip.max));
}

static bool is_flag(const struct precision_fact *fact)
{
    return precision_is_known(fact) && fact->whole && precision_size(fact) <= 1;
}

static void inherit(const struct precision *precision, const struct ir_op *op,
                    struct precision_fact *fact)
{
    fact->fixed = true;
    fact->whole = keeps_whole(op);
    fact->fits = picks(op) || op->opcode == IR_CAST || op->opcode == IR_NEG ||
                 (op->opcode == IR_MUL && (is_flag(precision_operand(precision, op, 0)) ||
                                           is_flag(precision_operand(precision, op, 1))));
    fact->counted = adds_up(op);
    fact->long_sum = op->opcode == IR_REDUCE_SUM &&
                     ir_type_count(ir_operand(op, 0)->type) / ir_type_count(op->type) > LONG_SUM;
    for (int i = 0; i < op->operand_count; i++) {
        const struct precision_fact *x = precision_operand(precision, op, i);
        fact->fixed &= x->fixed;
        if (!gives_elements(op, i))
            continue;
        fact->from_data |= x->from_data;
        fact->from_integers |= x->from_integers;
        fact->counted |= x->counted;
        fact->long_sum |= x->long_sum;
        fact->whole &= x->whole;
        fact->fits &= x->fits;
    }
    fact->whole |= rounds(op->opcode) || op->opcode == IR_SIGN;
    if (op->opcode == IR_SIGN)
        fact->from_data = fact->from_integers = false;
}

/* Whether adding this to data leaves a position, as opposed to a mask or a bias. */
static bool is_position(const struct precision_fact *x)
{
    return x->index == PRECISION_OFFSET_INDEX ||
           (x->index && (x->high > PRECISION_COARSE_LIMIT || (x->whole && x->high == 1)));
}

/* Exporters fold a range into a table. One number alone is a threshold or a scale. */
static bool holds_indices(const struct ir_op *constant, const struct precision_fact *fact)
{
    return constant->type->dtype == IR_I32 ||
           (constant->type->dtype == IR_F32 && fact->low < fact->high &&
            fact->high > PRECISION_COARSE_LIMIT && fact->high <= 0x1p24);
}

/* It lasts through moves, scales and a fixed phase, and through no other layer. */
static bool weighs_index(const struct precision *precision, const struct ir_op *op)
{
    bool multiplies = op->opcode == IR_MUL || op->opcode == IR_DIV;
    bool adds = op->opcode == IR_ADD || op->opcode == IR_SUB;
    for (int i = 0; i < op->operand_count; i++) {
        const struct precision_fact *x = precision_operand(precision, op, i);
        if (x->index == PRECISION_PURE_INDEX && i < 2 &&
            (multiplies || multiplies_matrices(op->opcode)))
            return true;
        if (x->weighs_index &&
            (picks(op) || op->opcode == IR_CAST || op->opcode == IR_REDUCE_SUM ||
             ((multiplies || adds) && precision_operand(precision, op, 1 - i)->fixed)))
            return true;
    }
    return false;
}

static enum precision_index index_of(const struct precision *precision, const struct ir_op *op,
                                     const struct precision_fact *fact)
{
    bool any = false, position = false, scales = op->opcode == IR_MUL || op->opcode == IR_DIV;
    for (int i = 0; i < op->operand_count; i++) {
        const struct precision_fact *x = precision_operand(precision, op, i);
        any |= gives_elements(op, i) && x->index;
        position |= gives_elements(op, i) && is_position(x);
        scales &= x->index || precision_is_known(x);
    }
    bool shifts = precision_carries(op) || op->opcode == IR_ADD || op->opcode == IR_SUB ||
                  op->opcode == IR_NEG || op->opcode == IR_ABS;
    if (fact->from_data)
        return position && (shifts || scales) ? PRECISION_OFFSET_INDEX : PRECISION_NO_INDEX;
    if (fact->fits)
        return PRECISION_NO_INDEX;
    if (op->opcode == IR_CONST)
        return holds_indices(op, fact) ? PRECISION_PURE_INDEX : PRECISION_NO_INDEX;
    if (fact->whole)
        return PRECISION_PURE_INDEX;
    return any && (shifts || scales || keeps_whole(op) || op->opcode == IR_SQRT)
               ? PRECISION_PURE_INDEX
               : PRECISION_NO_INDEX;
}

/* For an op that has an operand with a share. */
static double next_share(const struct precision *precision, const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    const struct precision_fact *x = precision_operand(precision, op, 0);
    const struct precision_fact *y = precision_operand(precision, op, op->operand_count > 1);
    struct precision_fact even = {0, precision_low_size(x), .from_data = true};
    if (opcode == IR_MUL)
        return even.high * precision_low_size(y);
    if (opcode == IR_MINIMUM)
        return x->share ? x->share : y->share;
    if (opcode == IR_DIV && precision_is_number(y))
        return even.high / fabs(y->low);
    if (opcode == IR_POW)
        return power(&even, y).high;
    if (precision_carries(op) || opcode == IR_ADD || opcode == IR_SUB || opcode == IR_SCATTER ||
        opcode == IR_SCATTER_ALONG_AXIS || opcode == IR_SCATTER_ND) {
        double largest = 0;
        for (int i = 0; i < op->operand_count; i++)
            if (gives_elements(op, i))
                largest = fmax(largest, precision_low_size(precision_operand(precision, op, i)));
        return largest;
    }
    if (!ir_opcode_is(opcode, IR_OP_ELEMENTWISE) || op->operand_count > 1)
        return 0;
    struct bounds result = of_unary(op, &even);
    return fmax(fabs(result.low), fabs(result.high));
}

static double share_of(const struct precision *precision, const struct ir_op *op)
{
    if (op->opcode == IR_SOFTMAX)
        return 1 / (double)op->type->dims[op->attrs->softmax.axis];
    for (int i = 0; i < op->operand_count; i++) {
        if (precision_operand(precision, op, i)->share) {
            double share = next_share(precision, op);
            return share < 1 ? share : 0;
        }
    }
    return 0;
}

static bool decays(const struct precision *precision, const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    const struct precision_fact *x = precision_operand(precision, op, 0);
    if (opcode == IR_SOFTMAX || opcode == IR_SIGMOID || opcode == IR_EXP || opcode == IR_SOFTPLUS)
        return x->from_data;
    if (opcode == IR_SUB) /* The complement of a probability. */
        return precision_is_number(x) && x->low == 1 && precision_operand(precision, op, 1)->decays;
    if (opcode == IR_DIV || opcode == IR_POW || opcode == IR_SQRT || opcode == IR_CAST)
        return x->decays;
    bool takes_largest = opcode == IR_MAXIMUM || opcode == IR_REDUCE_MAX || opcode == IR_MAX_POOL;
    for (int i = 0; i < op->operand_count; i++)
        if (precision_operand(precision, op, i)->decays)
            return opcode == IR_MUL || (picks(op) && !takes_largest);
    return false;
}

static void find_source(const struct ir_op *op, struct precision_fact *fact)
{
    if (op->opcode == IR_CONST)
        read_constant(fact, op);
    else if (op->opcode == IR_RANGE)
        *fact = (struct precision_fact){0, (double)op->attrs->range.size - 1, .whole = true};
    else
        *fact = (struct precision_fact){ordinary.low, ordinary.high, .from_data = true};
    fact->fixed = op->opcode != IR_INPUT;
}

void precision_find_bounds(struct precision *precision, const struct ir_op *op)
{
    struct precision_fact *fact = &precision->facts[op->id];
    enum ir_dtype dtype = op->type->dtype;
    if (!op->operand_count) {
        find_source(op, fact);
    } else {
        inherit(precision, op, fact);
        struct bounds bounds = dtype == IR_BOOL ? fraction : of_op(precision, op, fact);
        /* The bounds of a long chain may pass even those of a double. */
        fact->low = isnan(bounds.low) ? -1 : fmax(fmin(bounds.low, 0x1p200), -0x1p200);
        fact->high = isnan(bounds.high) ? 1 : fmax(fmin(bounds.high, 0x1p200), -0x1p200);
        if (op->opcode == IR_PAD)
            include(fact, op->attrs->pad.value);
        fact->decays = dtype == IR_F32 && decays(precision, op);
        fact->share = dtype == IR_F32 ? share_of(precision, op) : 0;
    }

    if (dtype == IR_BOOL || (dtype == IR_I32 && fact->from_data))
        *fact = (struct precision_fact){0, 1, .from_integers = dtype == IR_I32,
                                        .fixed = fact->fixed, .whole = true};
    if (dtype == IR_I32) {
        fact->low = trunc(fact->low);
        fact->high = trunc(fact->high);
        fact->whole = true;
    }
    fact->fits |=
        fact->whole && precision_is_known(fact) && precision_size(fact) <= PRECISION_WHOLE_LIMIT;
    if (dtype == IR_F16)
        fact->fits = false; /* Until the index is known, which the source has then rounded. */
    fact->index = index_of(precision, op, fact);
    fact->weighs_index = dtype == IR_F32 && !fact->index && weighs_index(precision, op);
    if (dtype != IR_F16)
        return;
    fact->fits = true;
    if (precision_size(fact) <= PRECISION_WHOLE_LIMIT && precision_is_known(fact))
        fact->index = PRECISION_NO_INDEX;
    if (precision_is_huge(precision_size(fact)) || precision_is_tiny(precision_size(fact))) {
        fact->low = ordinary.low;
        fact->high = ordinary.high;
        fact->from_data = true;
    }
}

/* Elementwise arithmetic, comparisons, logic and casts. On integer constants they are worked out
 * here, in the int64 that the IR lacks. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

enum { MAX_EXACT = 16 * ONNX_MAX_FOLDED, LARGE_FACTOR = 1 << 14 };

static bool is_narrow(enum ir_storage element)
{
    return ir_storage_dtype(element) == IR_I32 && ir_encodings[element].bits < 32;
}

static bool is_wide_unsigned(enum ir_storage element)
{
    return element == IR_STORE_U32 || element == IR_STORE_U64;
}

static int64_t wrap_number(int64_t number, enum ir_storage element)
{
    int spare = 64 - ir_encodings[element].bits;
    uint64_t high = (uint64_t)number << spare;
    if (element == IR_STORE_BOOL)
        return number != 0;
    return ir_encodings[element].kind == IR_NUMBER_SIGNED ? (int64_t)high >> spare
                                                          : (int64_t)(high >> spare);
}

struct ir_op *onnx_wrap(struct onnx_node *n, struct ir_op *x, enum ir_storage element)
{
    if (is_wide_unsigned(element))
        onnx_refuse(n, "arithmetic on %s is not supported", onnx_element_name(element));
    if (!is_narrow(element))
        return x;
    double range = ldexp(1, ir_encodings[element].bits);
    if (ir_encodings[element].kind == IR_NUMBER_UNSIGNED)
        return ir_with_number(n->b, IR_MOD, x, range);
    x = ir_with_number(n->b, IR_MOD, ir_with_number(n->b, IR_ADD, x, range / 2), range);
    return ir_with_number(n->b, IR_SUB, x, range / 2);
}

static int64_t divide(struct onnx_node *n, int opcode, int64_t x, int64_t y)
{
    if (y == 0)
        onnx_refuse(n, "it divides an integer by zero");
    if (opcode == IR_TRUNC_DIV)
        return y == -1 ? (int64_t)(0 - (uint64_t)x) : x / y;
    int64_t rest = y == -1 ? 0 : x % y;
    return opcode == IR_MOD && rest && (rest < 0) != (y < 0) ? rest + y : rest;
}

static int64_t power(int64_t x, int64_t y)
{
    if (y < 0)
        return x == 1 || x == -1 ? (y % 2 ? x : 1) : 0;
    uint64_t result = 1;
    for (uint64_t base = (uint64_t)x; y; y /= 2, base *= base)
        result *= y % 2 ? base : 1;
    return (int64_t)result;
}

/* Takes the opcodes of this file's rows. */
static int64_t compute(struct onnx_node *n, int opcode, int64_t x, int64_t y)
{
    if (opcode == IR_TRUNC_DIV || opcode == IR_MOD || opcode == IR_FMOD)
        return divide(n, opcode, x, y);
    if (opcode == IR_POW)
        return power(x, y);
    if (opcode == IR_ADD || opcode == IR_SUB)
        return (int64_t)(opcode == IR_ADD ? (uint64_t)x + (uint64_t)y : (uint64_t)x - (uint64_t)y);
    if (opcode == IR_MUL)
        return (int64_t)((uint64_t)x * (uint64_t)y);
    if (opcode == IR_MINIMUM || opcode == IR_MAXIMUM)
        return opcode == IR_MINIMUM ? ir_min(x, y) : ir_max(x, y);
    if (x == y)
        return opcode == IR_EQUAL || opcode == IR_LESS_EQUAL || opcode == IR_GREATER_EQUAL;
    return x < y ? opcode == IR_LESS || opcode == IR_LESS_EQUAL
                 : opcode == IR_GREATER || opcode == IR_GREATER_EQUAL;
}

static int64_t broadcast_at(const struct onnx_value *value, const struct ir_type *to, int64_t index)
{
    int64_t own = 0, stride = 1;
    for (int i = 1; i <= value->type.rank; i++) {
        int64_t size = value->type.dims[value->type.rank - i];
        own += size > 1 ? index % size * stride : 0;
        stride *= size;
        index /= to->dims[to->rank - i];
    }
    return onnx_int_at(value, own);
}

static bool is_exact(const struct onnx_value *value)
{
    return value->is_constant && value->type.dtype == IR_I32;
}

/* The smaller of x and INT64_MAX is x, though that bound fits no i32. */
static struct ir_op *operand_for(struct onnx_node *n, int opcode, struct onnx_value *value)
{
    if (is_exact(value) && onnx_count(value) == 1) {
        int64_t bound = onnx_int_at(value, 0);
        if ((opcode == IR_MINIMUM && bound > INT32_MAX) ||
            (opcode == IR_MAXIMUM && bound < INT32_MIN))
            return ir_filled(n->b, IR_I32, ir_shape_of(&value->type),
                             bound > 0 ? INT32_MAX : INT32_MIN);
    }
    return onnx_op_of(n, value);
}

static bool has_large_number(const struct onnx_value *value)
{
    for (int64_t i = 0; is_exact(value) && i < onnx_count(value); i++)
        if (fabs(onnx_real_at(value, i)) > LARGE_FACTOR)
            return true;
    return false;
}

/* A hash of token ids is the usual case. */
static void warn_of_wrapping(struct onnx_node *n, int opcode, const struct onnx_value *x,
                             const struct onnx_value *y)
{
    bool is_large =
        opcode == IR_MUL ? has_large_number(x) || has_large_number(y) : opcode == IR_POW;
    if (x->element == IR_STORE_I64 && is_large)
        ir_report(n->b->diags, IR_WARNING, n->loc,
                  "this int64 is computed in 32 bits, and will be wrong if it passes 2147483647");
}

static struct onnx_value *combine(struct onnx_node *n, int opcode, struct onnx_value *x,
                                  struct onnx_value *y, enum ir_storage element)
{
    struct ir_type type;
    if (!ir_broadcast(&x->type, &y->type, &type))
        onnx_refuse(n, "it cannot broadcast %s with %s", ir_spell_type(&x->type).text,
                    ir_spell_type(&y->type).text);
    type = onnx_make_type(n, element, onnx_shape_of(&type));
    if (onnx_count(x) == 0 || onnx_count(y) == 0)
        return onnx_zeros(n, element, onnx_shape_of(&type));
    if (is_exact(x) && is_exact(y) && ir_type_count(&type) <= MAX_EXACT) {
        int64_t *numbers;
        struct onnx_value *result = onnx_constant(n, element, onnx_shape_of(&type), &numbers);
        for (int64_t i = 0; i < onnx_count(result); i++)
            numbers[i] = wrap_number(
                compute(n, opcode, broadcast_at(x, &type, i), broadcast_at(y, &type, i)), element);
        return result;
    }
    warn_of_wrapping(n, opcode, x, y);
    struct ir_op *first = operand_for(n, opcode, x), *second = operand_for(n, opcode, y);
    struct ir_op *op = ir_binary(n->b, opcode, first, second);
    bool grows = opcode == IR_ADD || opcode == IR_SUB || opcode == IR_MUL || opcode == IR_POW;
    return onnx_value_of(n, grows ? onnx_wrap(n, op, element) : op, element);
}

static struct onnx_value *combine_all(struct onnx_node *n, int opcode)
{
    struct onnx_value *result = onnx_input(n, 0);
    for (int i = 1; i < n->input_count; i++)
        result = combine(n, opcode, result, onnx_input(n, i), result->element);
    return result;
}

static void import_arithmetic(struct onnx_node *n)
{
    onnx_return_value(n, 0, combine_all(n, n->op->variant));
}

static void import_mul(struct onnx_node *n)
{
    for (int i = 0; i < 2; i++) {
        const struct onnx_value *x = onnx_input(n, i);
        if (!x->integer_sums || x->type.dtype != IR_F32)
            continue;
        struct ir_op *y = onnx_scale_sums(n, x->integer_sums, onnx_operand(n, 1 - i));
        if (y) {
            onnx_return(n, y);
            return;
        }
    }
    import_arithmetic(n);
}

static void import_div(struct onnx_node *n)
{
    onnx_return_value(n, 0,
                      combine_all(n, onnx_type(n, 0)->dtype == IR_I32 ? IR_TRUNC_DIV : IR_DIV));
}

static void import_mod(struct onnx_node *n)
{
    onnx_return_value(n, 0, combine_all(n, onnx_int(n, "fmod", 0) ? IR_FMOD : IR_MOD));
}

/* Each is divided first, since the sum may be too large for fp16. */
static void import_mean(struct onnx_node *n)
{
    struct ir_op *sum = NULL;
    for (int i = 0; i < n->input_count; i++) {
        struct ir_op *share = ir_with_number(n->b, IR_DIV, onnx_operand(n, i), n->input_count);
        sum = sum ? ir_binary(n->b, IR_ADD, sum, share) : share;
    }
    onnx_return(n, sum);
}

static void import_pow(struct onnx_node *n)
{
    enum ir_dtype base = onnx_type(n, 0)->dtype;
    if (base == onnx_type(n, 1)->dtype) {
        import_arithmetic(n);
        return;
    }
    enum ir_dtype common = base == IR_I32 ? IR_F32 : base;
    struct ir_op *x = ir_cast(n->b, onnx_operand(n, 0), common);
    struct ir_op *y = ir_cast(n->b, onnx_operand(n, 1), common);
    onnx_return(n, ir_cast(n->b, ir_binary(n->b, IR_POW, x, y), base));
}

static void import_comparison(struct onnx_node *n)
{
    onnx_return_value(
        n, 0, combine(n, n->op->variant, onnx_input(n, 0), onnx_input(n, 1), IR_STORE_BOOL));
}

static struct onnx_value *negated(struct onnx_node *n, struct onnx_value *x)
{
    if (!is_exact(x))
        return onnx_value_of(n, onnx_wrap(n, ir_unary(n->b, IR_NEG, onnx_op_of(n, x)), x->element),
                             x->element);
    int64_t *zero;
    return combine(n, IR_SUB, onnx_constant(n, x->element, (struct onnx_list){0}, &zero), x,
                   x->element);
}

static void import_neg(struct onnx_node *n)
{
    onnx_return_value(n, 0, negated(n, onnx_input(n, 0)));
}

static void import_abs(struct onnx_node *n)
{
    struct onnx_value *x = onnx_input(n, 0);
    if (is_exact(x) && ir_encodings[x->element].kind == IR_NUMBER_SIGNED)
        onnx_return_value(n, 0, combine(n, IR_MAXIMUM, x, negated(n, x), x->element));
    else
        onnx_return(n, ir_unary(n->b, IR_ABS, onnx_operand(n, 0)));
}

static bool is_known_bound(struct onnx_node *n, int index)
{
    return !onnx_has(n, index) || onnx_input(n, index)->is_constant;
}

/* Where the bounds cross, the upper one wins. One at the end of fp32's range stands for none. */
static void import_clip(struct onnx_node *n)
{
    struct onnx_value *x = onnx_input(n, 0);
    if (x->type.dtype != IR_I32 && is_known_bound(n, 1) && is_known_bound(n, 2)) {
        double min = onnx_known_real(n, 1, onnx_real(n, "min", -INFINITY));
        double max = onnx_known_real(n, 2, onnx_real(n, "max", INFINITY));
        min = min < -3.4e38 ? -INFINITY : min;
        max = max > 3.4e38 ? INFINITY : max;
        struct ir_op *op = onnx_operand(n, 0);
        if (max == INFINITY && min > -INFINITY)
            op = min == 0 ? ir_unary(n->b, IR_RELU, op) : ir_with_number(n->b, IR_MAXIMUM, op, min);
        else if (max < INFINITY)
            op = min == -INFINITY ? ir_with_number(n->b, IR_MINIMUM, op, max)
                                  : ir_clip(n->b, op, fmin(min, max), max);
        onnx_return(n, op);
        return;
    }
    if (n->attribute_count)
        onnx_refuse(n, "bounds as attributes are for floats, and not beside bounds as inputs");
    for (int i = 1; i <= 2; i++)
        if (onnx_has(n, i))
            x = combine(n, i == 1 ? IR_MAXIMUM : IR_MINIMUM, x, onnx_input(n, i), x->element);
    onnx_return_value(n, 0, x);
}

static void import_logic(struct onnx_node *n)
{
    if (onnx_type(n, 0)->dtype != IR_BOOL)
        onnx_refuse(n, "%s is supported only on bool", n->op->name);
    onnx_return(n, onnx_build(n, n->op->variant, NULL, onnx_operand(n, 0), onnx_optional(n, 1)));
}

static void import_where(struct onnx_node *n)
{
    struct ir_op *condition = onnx_operand(n, 0), *if_true = onnx_operand(n, 1);
    onnx_return(n, ir_select(n->b, condition, if_true, onnx_operand(n, 2)));
}

static struct onnx_value *cast_constant(struct onnx_node *n, const struct onnx_value *x,
                                        enum ir_storage to)
{
    void *elements;
    struct onnx_value *result = onnx_constant(n, to, onnx_shape_of(&x->type), (void *)&elements);
    for (int64_t i = 0; i < onnx_count(x); i++) {
        double rounded;
        if (ir_storage_is_float(to)) {
            ir_storage_store(to, &rounded, 0, onnx_real_at(x, i));
            ((double *)elements)[i] = ir_storage_load(to, &rounded, 0);
        } else {
            ((int64_t *)elements)[i] =
                to == IR_STORE_BOOL ? onnx_real_at(x, i) != 0 : wrap_number(onnx_int_at(x, i), to);
        }
    }
    return result;
}

static void cast_to(struct onnx_node *n, enum ir_storage to)
{
    struct onnx_value *x = onnx_input(n, 0);
    if (x->element == to) {
        onnx_return_value(n, 0, x);
    } else if (ir_storage_is_float(to) && ir_encodings[to].bits < 16) {
        onnx_refuse(n, "a cast to %s is not supported", onnx_element_name(to));
    } else if (x->is_constant && onnx_count(x) <= MAX_EXACT) {
        onnx_return_value(n, 0, cast_constant(n, x, to));
    } else {
        if (to == IR_STORE_F64 && x->type.dtype == IR_I32 && !is_narrow(x->element))
            ir_report(n->b->diags, IR_WARNING, n->loc,
                      "this double is computed in f32, which rounds integers above 16777216");
        struct ir_op *op = ir_cast(n->b, onnx_operand(n, 0), ir_storage_dtype(to));
        struct onnx_value *cast =
            onnx_value_of(n, x->element == IR_STORE_BOOL ? op : onnx_wrap(n, op, to), to);
        cast->integer_sums = ir_storage_is_float(to) ? x->integer_sums : NULL;
        onnx_return_value(n, 0, cast);
    }
}

static void import_cast(struct onnx_node *n)
{
    cast_to(n, onnx_element(n, "to", IR_STORE_UNKNOWN));
}

static void import_cast_like(struct onnx_node *n)
{
    cast_to(n, onnx_input(n, 1)->element);
}

/* The attributes of a cast that are about float8 change nothing for the other types. */
#define CAST_ATTRIBUTES "saturate round_mode=up|down|nearest"

const struct onnx_op onnx_arithmetic_ops[] = {
    {"Abs", import_abs, .inputs = {1, 1}},
    {"Add", import_arithmetic, .inputs = {2, 2}, .variant = IR_ADD},
    {"And", import_logic, .inputs = {2, 2}, .variant = IR_LOGICAL_AND},
    {"Cast", import_cast, .inputs = {1, 1}, "to " CAST_ATTRIBUTES,
     .note = "Not to float8 or string."},
    {"CastLike", import_cast_like, .inputs = {2, 2}, CAST_ATTRIBUTES,
     .note = "Not to float8 or string."},
    {"Clip", import_clip, .inputs = {1, 3}, "min max"},
    {"Div", import_div, .inputs = {2, 2}},
    {"Equal", import_comparison, .inputs = {2, 2}, .variant = IR_EQUAL},
    {"Greater", import_comparison, .inputs = {2, 2}, .variant = IR_GREATER},
    {"GreaterOrEqual", import_comparison, .inputs = {2, 2}, .variant = IR_GREATER_EQUAL},
    {"Less", import_comparison, .inputs = {2, 2}, .variant = IR_LESS},
    {"LessOrEqual", import_comparison, .inputs = {2, 2}, .variant = IR_LESS_EQUAL},
    {"Max", import_arithmetic, .inputs = {1, ONNX_ANY}, .variant = IR_MAXIMUM},
    {"Mean", import_mean, .inputs = {1, ONNX_ANY}},
    {"Min", import_arithmetic, .inputs = {1, ONNX_ANY}, .variant = IR_MINIMUM},
    {"Mod", import_mod, .inputs = {2, 2}, "fmod"},
    {"Mul", import_mul, .inputs = {2, 2}, .variant = IR_MUL},
    {"Neg", import_neg, .inputs = {1, 1}},
    {"Not", import_logic, .inputs = {1, 1}, .variant = IR_LOGICAL_NOT},
    {"Or", import_logic, .inputs = {2, 2}, .variant = IR_LOGICAL_OR},
    {"Pow", import_pow, .inputs = {2, 2}, .variant = IR_POW},
    {"Sub", import_arithmetic, .inputs = {2, 2}, .variant = IR_SUB},
    {"Sum", import_arithmetic, .inputs = {1, ONNX_ANY}, .variant = IR_ADD},
    {"Where", import_where, .inputs = {3, 3}, .moves = 6},
    {"Xor", import_logic, .inputs = {2, 2}, .variant = IR_LOGICAL_XOR},
    {0},
};

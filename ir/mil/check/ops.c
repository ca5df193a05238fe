/* The ops, and the runs of ops, that the engine refuses or gets wrong. */
#include "ir/mil/check/checker.h"

#include <inttypes.h>

#define MAX_ARGMAX_SIZE 2048
#define SLOW_BRANCH_COUNT 12 /* compile-time */

enum mil_opcode mil_producer(const struct mil_var *var)
{
    return var && var->def ? var->def->opcode : MIL_UNKNOWN_OP;
}

static bool is_reduction(enum mil_opcode opcode)
{
    return opcode >= MIL_REDUCE_SUM && opcode <= MIL_REDUCE_LOG_SUM_EXP;
}

/* Whether a value is inline, with every element equal to `number`. */
static bool is_all(const struct mil_value *value, double number)
{
    if (!value || value->kind != MIL_NUMBERS)
        return false;
    for (size_t i = 0; i < value->count; i++) {
        if (value->numbers[i] != number)
            return false;
    }
    return true;
}

/* `factor` is a constant operand of the current `mul`. */
static void check_scaling(struct mil_checker *c, const struct mil_var *x,
                          const struct mil_var *factor)
{
    if (!x || !factor || !factor->value)
        return;
    enum mil_opcode source = mil_producer(x);
    if (is_reduction(source) && is_all(factor->value, 0))
        mil_breach(c, IR_RULE_ZERO_SCALE, "the result of '%s' is multiplied by 0", x->def->op_name);
    if ((source == MIL_FLOOR || source == MIL_CEIL || source == MIL_ROUND) &&
        mil_type_count(factor->type) == 1)
        mil_breach(c, IR_RULE_ROUND_SCALE, "the result of '%s' is multiplied by a scalar",
                   x->def->op_name);
}

static bool is_faulty_scale(const struct mil_var *factor)
{
    const struct mil_value *value = factor ? factor->value : NULL;
    if (!value || value->type->rank != 4)
        return false;
    int64_t channels = value->type->dims[1];
    return channels >= IR_FIRST_FAULTY_SCALE && channels == mil_type_count(value->type) &&
           !(value->kind == MIL_NUMBERS && value->count && is_all(value, value->numbers[0]));
}

static bool is_elementwise(enum mil_opcode opcode)
{
    return opcode >= MIL_ADD && opcode <= MIL_GELU;
}

/* reshape-scale. Only a review follows the data further than from one op to the next, since a
 * program that has loaded before must load again. */
static void follow_scale(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    enum mil_opcode opcode = statement->opcode;
    unsigned char seen = 0;
    for (uint32_t i = 0; i < statement->arg_count; i++)
        if (!statement->args[i].var->value)
            seen |= c->since_reshape[statement->args[i].var->id];
    if (opcode == MIL_RESHAPE && seen & MIL_SCALED)
        mil_breach(c, IR_RULE_RESHAPE_SCALE, "a scale by channel stands between two reshapes");

    bool scales = opcode == MIL_MUL && seen & MIL_RESHAPED &&
                  (is_faulty_scale(mil_operand(statement, "x")) ||
                   is_faulty_scale(mil_operand(statement, "y")));
    if (c->options->purpose != MIL_CHECK_REVIEW ||
        !(is_elementwise(opcode) || is_reduction(opcode)))
        seen = 0;
    if (statement->result_count)
        c->since_reshape[statement->results[0].id] =
            opcode == MIL_RESHAPE ? MIL_RESHAPED : seen | (scales ? MIL_SCALED : 0);
}

static void check_reshape(struct mil_checker *c)
{
    const struct mil_var *source = mil_operand(c->statement, "x");
    if (source && source->def && !source->value && mil_is_constant(source->def))
        mil_breach(c, IR_RULE_INT8_WEIGHTS, "the result of '%s' is reshaped", source->def->op_name);
}

static void check_activation(struct mil_checker *c)
{
    const struct mil_var *x = mil_operand(c->statement, "x");
    if (mil_producer(x) == MIL_SQUARE && x->type->rank > 0 &&
        x->type->dims[x->type->rank - 1] % 128 > 64)
        mil_breach(c, IR_RULE_SQUARE_ACTIVATION, "'%s' reads a 'square' of %s",
                   c->statement->op_name, mil_spell_type(x->type).text);
}

static bool is_last_axis(const struct mil_statement *statement, const struct mil_type *type)
{
    double axis = mil_number(statement, "axis", 0);
    return type && (axis == -1 || axis == type->rank - 1);
}

static double last_entry(const struct mil_statement *statement, const char *name)
{
    const struct mil_value *list = mil_numbers(statement, name);
    return list && list->count ? list->numbers[list->count - 1] : 0;
}

static bool slices_at_offset(const struct mil_statement *statement)
{
    if (statement->opcode == MIL_SPLIT)
        return statement->result_count > 1 &&
               is_last_axis(statement, mil_operand_type(statement, "x", 1));
    return (statement->opcode == MIL_SLICE_BY_SIZE || statement->opcode == MIL_SLICE_BY_INDEX) &&
           last_entry(statement, "begin") != 0 && last_entry(statement, "begin_mask") == 0;
}

static void check_concat(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    uint32_t count;
    const struct mil_arg *values = mil_find_arg(statement, "values", &count);
    if (count >= SLOW_BRANCH_COUNT)
        mil_breach(c, IR_RULE_COMPILE_TIME, "'concat' joins %u branches", count);
    /* Whoever lifts the rule against concat has taken this narrower one along with it. */
    if (!ir_target_obeys(c->options->target, IR_RULE_CONCAT) ||
        !is_last_axis(statement, mil_operand_type(statement, "values", 1)))
        return;
    for (uint32_t i = 0; i < count; i++) {
        if (values[i].var->def && slices_at_offset(values[i].var->def)) {
            mil_breach(c, IR_RULE_LAST_AXIS_CONCAT, "'concat' joins slices of the last axis");
            return;
        }
    }
}

static void check_pad(struct mil_checker *c)
{
    const struct mil_value *pad = mil_numbers(c->statement, "pad");
    const char *mode = mil_string(c->statement, "mode");
    for (size_t i = 0; pad && i + 4 < pad->count; i++) {
        if (pad->numbers[i] != 0) {
            mil_breach(c, IR_RULE_PAD_AXES, "'pad' changes an axis before the last two");
            return;
        }
    }
    enum ir_rule rule =
        ir_target_reflects(c->options->target) ? IR_RULE_REFLECT_PAD : IR_RULE_PAD_AXES;
    if (mode && strcmp(mode, "reflect") == 0)
        mil_breach_on(c, rule, IR_CHIP_BIT(IR_CHIP_M1), "'pad' reflects");
}

static void check_argmax(struct mil_checker *c)
{
    const struct mil_type *x = mil_operand_type(c->statement, "x", 1);
    double axis = mil_number(c->statement, "axis", -1);
    if (!x || !(axis >= -x->rank && axis < x->rank))
        return;
    int64_t size = x->dims[(int)(axis < 0 ? axis + x->rank : axis)];
    if (size > MAX_ARGMAX_SIZE)
        mil_breach(c, IR_RULE_ARGMAX_LIMIT, "'%s' looks at %" PRId64 " elements",
                   c->statement->op_name, size);
}

/* Whether a value has been divided by its largest magnitude, or by more. */
static bool is_scaled_down(const struct mil_var *var)
{
    if (mil_producer(var) != MIL_REAL_DIV)
        return false;
    const struct mil_var *top = mil_operand(var->def, "y");
    if (mil_producer(top) == MIL_MAXIMUM)
        top = mil_operand(
            top->def, mil_operand(top->def, "x") && mil_operand(top->def, "x")->value ? "y" : "x");
    if (mil_producer(top) != MIL_REDUCE_MAX || mil_producer(mil_operand(top->def, "x")) != MIL_ABS)
        return false;
    return mil_operand(mil_operand(top->def, "x")->def, "x") == mil_operand(var->def, "x");
}

static void check_sum(struct mil_checker *c)
{
    const struct mil_var *x = mil_operand(c->statement, "x");
    bool squares =
        mil_producer(x) == MIL_SQUARE ||
        (mil_producer(x) == MIL_MUL && mil_operand(x->def, "x") == mil_operand(x->def, "y"));
    if (squares && !is_scaled_down(mil_operand(x->def, "x")))
        mil_breach(c, IR_RULE_FP16_RANGE,
                   "this sum of squares overflows if an element reaches 256");
    const struct mil_type *type = mil_operand_type(c->statement, "x", 4);
    if (type && type->rank == 4 && type->dims[1] > 1 && type->dims[2] == 1 && type->dims[3] == 1 &&
        is_all(mil_numbers(c->statement, "axes"), 1))
        mil_breach(c, IR_RULE_CHANNEL_REDUCE, "'%s' reduces the channels of %s",
                   c->statement->op_name, mil_spell_type(type).text);
}

static void check_matmul(struct mil_checker *c)
{
    const struct mil_var *x = mil_operand(c->statement, "transpose_x");
    const struct mil_var *y = mil_operand(c->statement, "transpose_y");
    if ((x && !x->name) || (y && !y->name))
        mil_breach(c, IR_RULE_NAMED_FLAGS, "a transpose flag of 'matmul' is written in place");
    mil_check_product_rank(c);
    mil_check_matmul_form(c);
}

static void check_int8(struct mil_checker *c)
{
    const struct mil_value *zero_point = mil_numbers(c->statement, "zero_point");
    const struct mil_type *scale = mil_operand_type(c->statement, "scale", 1);
    if (zero_point && !is_all(zero_point, 0))
        mil_breach(c, IR_RULE_INT8_WEIGHTS, "the zero point is not 0");
    if (scale && mil_type_count(scale) > 1)
        mil_breach(c, IR_RULE_CHANNEL_SCALE, "the scale is %s", mil_spell_type(scale).text);
}

static void check_results(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    /* The engine holds these ops' indices in fp16. */
    bool finds_indices = statement->opcode >= MIL_REDUCE_ARGMAX && statement->opcode <= MIL_ARGSORT;
    for (uint32_t i = 0; i < statement->result_count; i++) {
        const struct mil_var *var = &statement->results[i];
        const struct ir_encoding *scalar = &ir_encodings[var->type->scalar];
        mil_check_shape(c, var);
        if ((scalar->kind == IR_NUMBER_SIGNED || scalar->kind == IR_NUMBER_UNSIGNED) &&
            scalar->bits > 8 && !c->is_static[var->id] && !finds_indices)
            mil_breach(c, IR_RULE_INTEGER_MATH, "'%s' gives %s", statement->op_name,
                       mil_spell_type(var->type).text);
        if (var->type->scalar == IR_STORE_F32 && statement->opcode != MIL_CAST &&
            statement->opcode != MIL_IDENTITY && !c->is_static[var->id])
            mil_breach(c, IR_RULE_FP32_MATH, "'%s' gives %s", statement->op_name,
                       mil_spell_type(var->type).text);
        if (var->value && var->value->kind != MIL_BLOB && var->use_count == 0)
            mil_breach(c, IR_RULE_UNUSED_CONST, "constant '%s' is never used", var->name);
    }
}

static void check_mul(struct mil_checker *c)
{
    const struct mil_var *x = mil_operand(c->statement, "x"), *y = mil_operand(c->statement, "y");
    check_scaling(c, x, y);
    check_scaling(c, y, x);
}

static void check_sdpa(struct mil_checker *c)
{
    if (mil_operand(c->statement, "attn_mask"))
        mil_breach(c, IR_RULE_SDPA_MASK, "'%s' has a mask", c->statement->op_name);
}

static void check_slice(struct mil_checker *c)
{
    if (slices_at_offset(c->statement))
        mil_breach(c, IR_RULE_SLICE_OFFSET, "'%s' starts inside the last axis",
                   c->statement->op_name);
}

static void check_prelu(struct mil_checker *c)
{
    const struct mil_type *x = mil_operand_type(c->statement, "x", 0);
    if (x && x->rank < 3)
        mil_breach(c, IR_RULE_RANK_LIMIT, "'prelu' reads %s", mil_spell_type(x).text);
}

static void check_state(struct mil_checker *c)
{
    if (c->options->target->route != IR_ROUTE_COREML)
        mil_breach(c, IR_RULE_CONTROL_FLOW, "the program has a '%s'", c->statement->op_name);
}

/* Core ML also writes one scale for each output channel with this op, and runs that. */
static void check_blockwise(struct mil_checker *c)
{
    const struct mil_type *scale = mil_operand_type(c->statement, "scale", 1);
    if (scale && mil_type_count(scale) > scale->dims[0])
        mil_breach(c, IR_RULE_DOUBTFUL_OP,
                   "a weight has a scale for each block, so its reader would leave the engine; "
                   "anec --compress converts it");
    else if (c->options->target->route != IR_ROUTE_COREML)
        mil_breach(c, IR_RULE_DOUBTFUL_OP, "the program has a '%s'", c->statement->op_name);
}

/* `banned_by` is a rule against the op in any form. The rule numbered 0 is never that. */
static const struct {
    void (*check)(struct mil_checker *c);
    enum ir_rule banned_by;
} op_checks[MIL_OPCODE_COUNT] = {
    [MIL_MUL] = {.check = check_mul},
    [MIL_GELU] = {check_activation, IR_RULE_GELU},
    [MIL_RELU] = {.check = check_activation},
    [MIL_TANH] = {.check = check_activation},
    [MIL_SIGMOID] = {.check = check_activation},
    [MIL_SILU] = {.check = check_activation},
    [MIL_EXP] = {.check = check_activation},
    [MIL_ERF] = {.check = check_activation},
    [MIL_CONV] = {.check = mil_check_conv},
    [MIL_CONV_TRANSPOSE] = {.check = mil_check_conv},
    [MIL_MATMUL] = {.check = check_matmul},
    [MIL_LINEAR] = {.check = check_matmul},
    [MIL_SDPA] = {.check = check_sdpa},
    [MIL_REDUCE_SUM] = {.check = check_sum},
    [MIL_REDUCE_MEAN] = {.check = check_sum},
    [MIL_REDUCE_ARGMAX] = {.check = check_argmax},
    [MIL_REDUCE_ARGMIN] = {.check = check_argmax},
    [MIL_RESHAPE] = {.check = check_reshape},
    [MIL_CONCAT] = {check_concat, IR_RULE_CONCAT},
    [MIL_SPLIT] = {.check = check_slice},
    [MIL_SLICE_BY_INDEX] = {.check = check_slice},
    [MIL_SLICE_BY_SIZE] = {.check = check_slice},
    [MIL_PAD] = {.check = check_pad},
    [MIL_AFFINE_DEQUANTIZE] = {.check = check_int8},
    [MIL_ADD] = {.check = mil_check_add},
    [MIL_REAL_DIV] = {.check = mil_check_div},
    [MIL_SOFTMAX] = {.check = mil_check_softmax},
    [MIL_MAX_POOL] = {.check = mil_check_pool},
    [MIL_AVG_POOL] = {.check = mil_check_pool},
    [MIL_L2_POOL] = {.check = mil_check_pool},
    [MIL_UPSAMPLE_BILINEAR] = {.check = mil_check_resize},
    [MIL_RESIZE_BILINEAR] = {.check = mil_check_resize},
    [MIL_PIXEL_SHUFFLE] = {.check = mil_check_shuffle},
    [MIL_PIXEL_UNSHUFFLE] = {.check = mil_check_shuffle},
    [MIL_PRELU] = {.check = check_prelu},
    [MIL_BATCH_NORM] = {NULL, IR_RULE_LAYER_NORM},
    [MIL_INSTANCE_NORM] = {NULL, IR_RULE_LAYER_NORM},
    [MIL_L2_NORM] = {NULL, IR_RULE_LAYER_NORM},
    [MIL_TILE] = {NULL, IR_RULE_TILE},
    [MIL_SOFTPLUS] = {.check = mil_check_softplus},
    [MIL_REDUCE_LOG_SUM_EXP] = {NULL, IR_RULE_SOFTPLUS_RANGE},
    [MIL_LAYER_NORM] = {NULL, IR_RULE_LAYER_NORM},
    [MIL_GATHER] = {NULL, IR_RULE_GATHER},
    [MIL_GATHER_ALONG_AXIS] = {NULL, IR_RULE_GATHER},
    [MIL_LOGICAL_AND] = {NULL, IR_RULE_DOUBTFUL_OP},
    [MIL_LOGICAL_OR] = {NULL, IR_RULE_DOUBTFUL_OP},
    [MIL_CUMSUM] = {NULL, IR_RULE_DOUBTFUL_OP},
    [MIL_BLOCKWISE] = {.check = check_blockwise},
    [MIL_READ_STATE] = {.check = check_state},
    [MIL_WRITE_STATE] = {.check = check_state},
    [MIL_COND] = {NULL, IR_RULE_CONTROL_FLOW},
    [MIL_WHILE_LOOP] = {NULL, IR_RULE_CONTROL_FLOW},
};

void mil_check_op(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    const char *name = statement->op_name;
    unsigned chips = mil_op_table[statement->opcode].chips;
    if (chips == MIL_CHIPS_UNTESTED)
        mil_breach(c, IR_RULE_UNTESTED_OP, "no report says whether the engine has '%s'", name);
    else if (chips != IR_ALL_CHIPS)
        mil_breach_on(c, IR_RULE_UNSUPPORTED_OP, ~chips, "the chip has no '%s'", name);
    check_results(c);
    follow_scale(c);
    if (op_checks[statement->opcode].banned_by)
        mil_breach(c, op_checks[statement->opcode].banned_by, "the program has a '%s'", name);
    if (op_checks[statement->opcode].check)
        op_checks[statement->opcode].check(c);
}

/* Forms that are valid and may well run, but that are slow, untried, or have failed for someone. */
#include "ir/mil/check/checker.h"

#include <inttypes.h>

#define LONG_ATTENTION 1024 /* query-tiles */
#define SOFTPLUS_LIMIT 10.4

static bool is_fixed(const struct mil_checker *c, const struct mil_var *var)
{
    return var && (var->value || c->is_static[var->id]);
}

static void check_stall(struct mil_checker *c, const struct mil_var *weight, int64_t outputs)
{
    int64_t count = mil_type_count(weight->type);
    if (weight->value && outputs > 0 && count > 0 && ir_weight_stalls(outputs, count / outputs))
        mil_breach(c, IR_RULE_WEIGHT_STALL, "the weight is %s", mil_spell_type(weight->type).text);
}

static void check_projection(struct mil_checker *c, const struct mil_type *x,
                             const struct mil_var *weight, int output_axis)
{
    if (!is_fixed(c, weight) || !weight->type || weight->type->rank != 2)
        return;
    check_stall(c, weight, weight->type->dims[output_axis]);
    if (mil_type_count(x) > x->dims[x->rank - 1])
        mil_breach(c, IR_RULE_CHANNELS_FIRST, "'%s' applies a weight to %s", c->statement->op_name,
                   mil_spell_type(x).text);
}

void mil_check_matmul_form(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    const struct mil_type *x = mil_operand_type(statement, "x", 2);
    if (!x)
        return;
    if (statement->opcode == MIL_LINEAR) {
        check_projection(c, x, mil_operand(statement, "weight"), 0);
        return;
    }
    bool transpose_x = mil_number(statement, "transpose_x", 0) != 0;
    bool transpose_y = mil_number(statement, "transpose_y", 0) != 0;
    if (x->dims[x->rank - 1 - transpose_x] == 1)
        mil_breach(c, IR_RULE_UNIT_CONTRACTION, "'matmul' sums over one element");
    if (transpose_x && transpose_y)
        mil_breach(c, IR_RULE_BOTH_FLAGS, "'matmul' transposes both operands");
    check_projection(c, x, mil_operand(statement, "y"), !transpose_y);
}

static void check_steps(struct mil_checker *c, const char *name)
{
    const struct mil_value *steps = mil_numbers(c->statement, name);
    for (size_t i = 0; steps && i < steps->count; i++) {
        int64_t rest = steps->numbers[i] >= 1 && steps->numbers[i] <= INT32_MAX
                           ? (int64_t)steps->numbers[i]
                           : 1;
        while (rest % 2 == 0 || rest % 3 == 0)
            rest /= rest % 2 == 0 ? 2 : 3;
        if (rest > 1)
            mil_breach(c, IR_RULE_STRIDE_FACTORS, "'%s' has %g", name, steps->numbers[i]);
    }
}

void mil_check_conv_form(struct mil_checker *c)
{
    check_steps(c, "strides");
    check_steps(c, "dilations");
    const struct mil_type *type = mil_operand_type(c->statement, "weight", 3);
    const struct mil_var *weight = mil_operand(c->statement, "weight");
    if (!type || c->statement->opcode != MIL_CONV)
        return;
    bool is_grouped = mil_number(c->statement, "groups", 1) > 1;
    if (is_fixed(c, weight)) {
        if (!is_grouped)
            check_stall(c, weight, type->dims[0]);
    } else if (is_grouped) {
        mil_breach(c, IR_RULE_RUNTIME_CONV_GROUPS, "a grouped conv gets its weight at run time");
    } else if (type->dims[2] == 1 && type->dims[type->rank - 1] == 1) {
        mil_breach(c, IR_RULE_RUNTIME_CONV_WEIGHT, "a 1x1 conv gets its weight at run time");
    }
}

void mil_check_div(struct mil_checker *c)
{
    if (is_fixed(c, mil_operand(c->statement, "x")) && !is_fixed(c, mil_operand(c->statement, "y")))
        mil_breach(c, IR_RULE_CONSTANT_DIVIDEND, "a constant is divided by a tensor");
}

void mil_check_add(struct mil_checker *c)
{
    if (c->options->purpose != MIL_CHECK_REVIEW) /* The commonest op, and only a hazard. */
        return;
    const struct mil_var *x = mil_operand(c->statement, "x"), *y = mil_operand(c->statement, "y");
    const struct mil_type *type = mil_operand_type(c->statement, "x", 2);
    if (mil_producer(x) == MIL_PAD && mil_producer(y) == MIL_PAD && type &&
        type->dims[1] > IR_MAX_PADDED_JOIN)
        mil_breach(c, IR_RULE_PADDED_JOIN, "padded pieces are added to make %s",
                   mil_spell_type(type).text);
}

void mil_check_softmax(struct mil_checker *c)
{
    const struct mil_type *x = mil_operand_type(c->statement, "x", 3);
    if (x && x->dims[x->rank - 1] > LONG_ATTENTION && x->dims[x->rank - 2] > LONG_ATTENTION)
        mil_breach(c, IR_RULE_QUERY_TILES, "the scores are %s", mil_spell_type(x).text);
}

void mil_check_softplus(struct mil_checker *c)
{
    const struct mil_var *x = mil_operand(c->statement, "x");
    const struct mil_value *top = mil_producer(x) == MIL_MINIMUM ? mil_numbers(x->def, "y") : NULL;
    if (!top || top->count != 1 || !(top->numbers[0] <= SOFTPLUS_LIMIT))
        mil_breach(c, IR_RULE_SOFTPLUS_RANGE, "nothing bounds what 'softplus' reads");
}

void mil_check_resize(struct mil_checker *c)
{
    const char *mode = mil_string(c->statement, "sampling_mode");
    if (c->statement->opcode == MIL_UPSAMPLE_BILINEAR
            ? mil_number(c->statement, "align_corners", 1) == 0
            : mode && strcmp(mode, "UNALIGN_CORNERS") == 0)
        mil_breach(c, IR_RULE_HALF_PIXEL, "'%s' samples at half pixels", c->statement->op_name);
}

void mil_check_shuffle(struct mil_checker *c)
{
    bool up = c->statement->opcode == MIL_PIXEL_SHUFFLE;
    double factor = mil_number(c->statement, up ? "upscale_factor" : "downscale_factor", 2);
    if (factor > 4 && factor != 8)
        mil_breach(c, IR_RULE_SHUFFLE_FACTOR, "'%s' has a factor of %g", c->statement->op_name,
                   factor);
}

/* Each use of a value, the function's own among them, is counted in `use_count`. */
void mil_check_output_form(struct mil_checker *c, const struct mil_var *var)
{
    if (var->def && var->use_count > 1)
        mil_breach(c, IR_RULE_SHARED_OUTPUT, "output '%s' is also read by an op", var->name);
}

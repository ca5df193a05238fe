/* The engine's limits on the shapes of values, of ports and of convolutions. */
#include "ir/mil/check/checker.h"

#include <inttypes.h>

#define SAFE_AXIS 16384       /* No chip's limit is lower. */
#define MOST_CHANNELS 65536   /* No source reports more. */
#define WORKING_SET_BYTES 2e6 /* The least of any chip. */

/* The chips on which a size is over a limit. */
static unsigned chips_under(const struct mil_checker *c, int64_t (*limit)(const struct ir_target *),
                            int64_t size)
{
    struct ir_target target = *c->options->target;
    unsigned chips = 0;
    for (target.chip = IR_CHIP_M1; target.chip <= IR_CHIP_M5; target.chip++)
        chips |= size > limit(&target) ? IR_CHIP_BIT(target.chip) : 0;
    return chips;
}

static void check_long_axis(struct mil_checker *c, const struct mil_var *var, int axis)
{
    const struct mil_type *type = var->type;
    bool is_channels = type->rank == 4 && (axis == 1 || (axis == 0 && c->is_static[var->id])) &&
                       type->dims[axis] <= MOST_CHANNELS;
    mil_breach_on(c, is_channels ? IR_RULE_CHANNEL_LIMIT : IR_RULE_AXIS_LIMIT,
                  chips_under(c, ir_target_max_axis, type->dims[axis]), "axis %d of %s is too long",
                  axis, mil_spell_type(type).text);
}

void mil_check_shape(struct mil_checker *c, const struct mil_var *var)
{
    const struct mil_type *type = var->type;
    if (type->kind != MIL_TENSOR)
        return;
    if (type->rank > IR_MAX_ENGINE_RANK)
        mil_breach(c, IR_RULE_RANK_LIMIT, "%s has %d axes", mil_spell_type(type).text, type->rank);
    bool is_fixed = true;
    for (int axis = 0; axis < type->rank; axis++) {
        is_fixed &= type->dims[axis] > 0;
        if (type->dims[axis] > SAFE_AXIS)
            check_long_axis(c, var, axis);
    }
    if (!is_fixed && !var->value)
        mil_breach(c, IR_RULE_STATIC_SHAPE, "'%s' is %s", var->name, mil_spell_type(type).text);
    if (!c->options->diags->remarks || c->is_static[var->id])
        return;
    c->size = (double)mil_type_count(type) * 2;
    if (c->size > WORKING_SET_BYTES)
        mil_breach(c, IR_RULE_WORKING_SET, "%s may not fit on the chip", mil_spell_type(type).text);
    c->size = 0;
}

static void check_port(struct mil_checker *c, const struct mil_var *var, bool is_input)
{
    const struct mil_type *type = var->type;
    const char *side = is_input ? "input" : "output";
    if (type->kind == MIL_STATE) {
        if (c->options->target->route != IR_ROUTE_COREML)
            mil_breach(c, IR_RULE_CONTROL_FLOW, "%s '%s' is a state", side, var->name);
        return;
    }
    bool is_tensor = type->kind == MIL_TENSOR;
    if (is_tensor && type->scalar == IR_STORE_F32) {
        mil_breach(c, IR_RULE_FP32_PORT, "%s '%s' is %s", side, var->name,
                   mil_spell_type(type).text);
    } else if (!is_tensor ||
               (type->scalar != IR_STORE_F16 && !(is_input && type->scalar == IR_STORE_U8))) {
        mil_breach(c, IR_RULE_PORT_TYPE, "%s '%s' is %s", side, var->name,
                   mil_spell_type(type).text);
        return;
    }
    int64_t width = type->rank ? type->dims[type->rank - 1] : 1;
    int64_t row_bytes = width * ir_encodings[type->scalar].bits / 8;
    if (width > 0 && row_bytes % IR_ROW_ALIGNMENT_BYTES != 0)
        mil_breach(c, IR_RULE_ROW_STRIDE, "%s '%s' is %s, with rows of %" PRId64 " bytes", side,
                   var->name, mil_spell_type(type).text, row_bytes);
}

static void check_side(struct mil_checker *c, const struct mil_port *ports, uint32_t count,
                       bool is_input)
{
    bool sorted = true;
    for (uint32_t i = 0; i < count; i++) {
        const struct mil_var *var = ports[i].var;
        c->loc = ports[i].loc;
        if (!var->type)
            continue;
        check_port(c, var, is_input);
        if (is_input)
            mil_check_shape(c, var);
        else
            mil_check_output_form(c, var);
        if (i == IR_MAX_PORTS)
            mil_breach(c, IR_RULE_PORT_COUNT, "the program has %u %s", count,
                       is_input ? "inputs" : "outputs");
        if (sorted && i > 0 && strcmp(ports[i - 1].var->name, var->name) > 0) {
            sorted = false;
            mil_breach(c, IR_RULE_PORT_ORDER, "%s '%s' comes after '%s', but binds before it",
                       is_input ? "input" : "output", var->name, ports[i - 1].var->name);
        }
    }
}

void mil_check_ports(struct mil_checker *c)
{
    const struct mil_block *body = &c->function->body;
    check_side(c, body->inputs, body->input_count, true);
    check_side(c, body->outputs, body->output_count, false);
}

void mil_check_product_rank(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    const struct mil_type *type = statement->result_count ? statement->results[0].type : NULL;
    if (type && type->rank == IR_MAX_PRODUCT_RANK + 1) /* Above that, every op is refused. */
        mil_breach(c, IR_RULE_RANK_LIMIT, "'%s' gives %s, of %d axes", statement->op_name,
                   mil_spell_type(type).text, type->rank);
}

static void check_kernel(struct mil_checker *c, const struct mil_type *x,
                         const struct mil_type *weight)
{
    int64_t width = weight->dims[weight->rank - 1],
            height = weight->rank == 4 ? weight->dims[2] : 1;
    if (height > IR_MAX_KERNEL_HEIGHT)
        mil_breach(c, IR_RULE_KERNEL_SIZE, "the kernel is %" PRId64 " high", height);
    else if (x->dims[2] > 0 && height > x->dims[2])
        mil_breach(c, IR_RULE_KERNEL_SIZE, "the kernel is %" PRId64 " high, and its input %" PRId64,
                   height, x->dims[2]);
    else if (width > 1)
        mil_breach_on(c, IR_RULE_KERNEL_SIZE, chips_under(c, ir_target_max_kernel_width, width),
                      "the kernel is %" PRId64 " wide", width);
}

void mil_check_conv(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    const char *name = statement->op_name;
    if (mil_operand(statement, "bias"))
        mil_breach(c, IR_RULE_CONV_BIAS, "'%s' has a bias", name);
    const struct mil_type *x = mil_operand_type(statement, "x", 3);
    const struct mil_type *weight = mil_operand_type(statement, "weight", 3);
    if (!x || !weight)
        return;
    if (x->rank > 4) {
        mil_breach(c, IR_RULE_CONV_3D, "'%s' reads %s", name, mil_spell_type(x).text);
        return;
    }
    check_kernel(c, x, weight);
    mil_check_conv_form(c);

    int64_t channels = x->dims[1] > weight->dims[0] ? x->dims[1] : weight->dims[0];
    if (channels > ir_target_max_channels(c->options->target))
        mil_breach(c, IR_RULE_CHANNEL_LIMIT, "'%s' has %" PRId64 " channels", name, channels);
    const struct mil_var *var = mil_operand(statement, "weight");
    if (x->dims[0] > 1 && !var->value && !c->is_static[var->id])
        mil_breach(c, IR_RULE_RUNTIME_WEIGHT_BATCH,
                   "'%s' has a batch of %" PRId64 ", and a weight that comes at run time", name,
                   x->dims[0]);
}

void mil_check_pool(struct mil_checker *c)
{
    const char *name = c->statement->op_name, *pad_type = mil_string(c->statement, "pad_type");
    const struct mil_type *x = mil_operand_type(c->statement, "x", 3);
    const struct mil_value *window = mil_numbers(c->statement, "kernel_sizes");
    const struct mil_value *pad = mil_numbers(c->statement, "pad");
    if (!x || !window || (int)window->count != x->rank - 2)
        return;
    if (window->count > 2) {
        mil_breach(c, IR_RULE_POOL_WINDOW, "'%s' reads %s", name, mil_spell_type(x).text);
        return;
    }
    bool is_padded =
        pad_type && strcmp(pad_type, "custom") == 0 && pad && pad->count == 2 * window->count;
    for (size_t i = 0; i < window->count; i++) {
        double size = window->numbers[i];
        if (is_padded && (pad->numbers[2 * i] >= size || pad->numbers[2 * i + 1] >= size))
            mil_breach(c, IR_RULE_POOL_WINDOW, "'%s' pads by a whole window", name);
        else if (size > 1 && size <= INT32_MAX)
            mil_breach_on(c, IR_RULE_POOL_WINDOW,
                          chips_under(c, ir_target_max_pool_window, (int64_t)size),
                          "the window of '%s' is %g long", name, size);
    }
}

/* lstm, gru and rnn. MIL's give the outputs and each last state apart, and ours give them joined.
 */
#include "ir/mil/lower/lowering.h"

enum { X, W, R, BIAS, H, C, PEEPHOLE = 7 };

static void add_activation(struct mil_lowering *l, const char *name, int activation)
{
    static const char *const names[] = {[IR_ACTIVATION_SIGMOID] = "sigmoid",
                                        [IR_ACTIVATION_TANH] = "tanh",
                                        [IR_ACTIVATION_RELU] = "relu"};
    mil_add_string(l, name, names[activation]);
}

static void add_state(struct mil_lowering *l, const char *name, struct ir_op *given,
                      const struct ir_type *type)
{
    if (given) {
        mil_add_operand(l, name, given);
        return;
    }
    struct ir_ints shape = ir_shape_of(type);
    mil_add_ints(l, "shape", &shape);
    mil_add_scalar(l, "value", type->dtype, 0);
    mil_add_var(l, name, mil_emit(l, MIL_FILL, 2, mil_lower_type(l, type), name));
}

static bool is_joined_halves(const struct ir_op *bias)
{
    return (bias->opcode == IR_JOIN || bias->opcode == IR_CONCAT) && ir_is_static(bias) &&
           bias->operand_count == 2 && ir_operand(bias, 0)->type == ir_operand(bias, 1)->type;
}

/* A gru's bias for its input, or for its state. It is a constant if mil-forms has run. */
static struct mil_var *half_of(struct mil_lowering *l, struct ir_op *bias, int index)
{
    struct ir_type type = {bias->type->dtype, 1, {bias->type->dims[0] / 2}};
    if (is_joined_halves(bias))
        return mil_var_of(l, ir_operand(bias, index));
    if (bias->opcode == IR_CONST)
        return mil_inline_var(l, &type,
                              (const char *)bias->attrs->constant.data +
                                  (size_t)index * ir_type_bytes(&type),
                              "bias");
    mil_add_ints(l, "begin", &(struct ir_ints){1, {index * type.dims[0]}});
    mil_add_ints(l, "size", &(struct ir_ints){1, {type.dims[0]}});
    mil_add_operand(l, "x", bias);
    return mil_emit(l, MIL_SLICE_BY_SIZE, 3, mil_lower_type(l, &type), "bias");
}

static bool ends_in_zeros(const struct ir_op *bias)
{
    double number = 0;
    if (is_joined_halves(bias))
        return ir_is_splat(ir_operand(bias, 1), &number) && number == 0;
    if (bias->opcode != IR_CONST)
        return false;
    for (int64_t i = bias->type->dims[0] / 2; number == 0 && i < bias->type->dims[0]; i++)
        number = ir_load_element(bias->type->dtype, bias->attrs->constant.data, i);
    return number == 0;
}

/* Where the reset comes first the two biases are only ever added, and MIL takes their sum. */
static void add_gru_biases(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_op *bias = ir_operand(op, BIAS);
    struct mil_var *first = half_of(l, bias, 0);
    if (!op->attrs->recurrent.reset_before) {
        mil_add_var(l, "bias", half_of(l, bias, 1));
        mil_add_var(l, "input_bias", first);
    } else if (ends_in_zeros(bias)) {
        mil_add_var(l, "bias", first);
    } else {
        struct ir_type type = {bias->type->dtype, 1, {bias->type->dims[0] / 2}};
        mil_add_var(l, "bias", mil_emit_binary(l, MIL_ADD, first, half_of(l, bias, 1), &type));
    }
}

static void add_cell(struct mil_lowering *l, const struct ir_op *op, const struct ir_type *state)
{
    const union ir_attrs *attrs = op->attrs;
    bool lstm = op->opcode == IR_LSTM, gru = op->opcode == IR_GRU;
    add_activation(l, "activation",
                   lstm ? attrs->recurrent.output_activation : attrs->recurrent.activation);
    if (gru && ir_operand(op, BIAS))
        add_gru_biases(l, op);
    else
        mil_add_optional(l, "bias", ir_operand(op, BIAS));
    if (lstm)
        add_activation(l, "cell_activation", attrs->recurrent.activation);
    mil_add_string(l, "direction", "forward");
    if (lstm)
        add_state(l, "initial_c", ir_operand(op, C), state);
    add_state(l, "initial_h", ir_operand(op, H), state);
    mil_add_scalar(l, "output_sequence", IR_BOOL, true);
    mil_add_optional(l, "peephole", ir_operand(op, PEEPHOLE));
    if (lstm || gru)
        add_activation(l, "recurrent_activation", attrs->recurrent.gate_activation);
    if (gru && !attrs->recurrent.reset_before)
        mil_add_scalar(l, "reset_after", IR_BOOL, true);
    mil_add_operand(l, "weight_hh", ir_operand(op, R));
    mil_add_operand(l, "weight_ih", ir_operand(op, W));
    mil_add_operand(l, "x", ir_operand(op, X));
}

enum mil_opcode mil_lower_recurrent(struct mil_lowering *l, const struct ir_op *op)
{
    enum mil_opcode opcode = op->opcode == IR_LSTM  ? MIL_LSTM
                             : op->opcode == IR_GRU ? MIL_GRU
                                                    : MIL_RNN;
    uint32_t count = opcode == MIL_LSTM ? 3 : 2;
    struct ir_type state = {op->type->dtype, 2, {op->type->dims[1], op->type->dims[2]}};
    struct ir_type types[] = {*op->type, state, state}, step = *op->type;
    types[0].dims[0] = ir_operand(op, X)->type->dims[0];
    step.dims[0] = 1;
    add_cell(l, op, &state);
    struct mil_var *results =
        mil_emit_results(l, opcode, l->args.count, types, count, mil_op_table[opcode].name);

    mil_add_scalar(l, "axis", IR_I32, 0);
    mil_add_scalar(l, "interleave", IR_BOOL, false);
    mil_add_var(l, "values", &results[0]);
    for (uint32_t i = 1; i < count; i++)
        mil_add_var(l, NULL, mil_emit_reshape(l, &results[i], &step));
    return MIL_CONCAT;
}

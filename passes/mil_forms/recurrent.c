/* lstm, gru and rnn as MIL has them: forwards, and with its order of gates. One that MIL lacks is
 * written out step by step. */
#include "ir/compose/layout.h"
#include "ir/mil/forms.h"
#include "passes/common/derive.h"
#include "passes/mil_forms/forms.h"

#include <inttypes.h>

enum { X, W, R, BIAS, H, C, PEEPHOLE = 7, OPERAND_COUNT };
enum { MAX_UNROLLED_STEPS = 4096 };

static struct ir_op *derive_slice(struct pass_context *cx, struct ir_op *x, int64_t start,
                                  int64_t size)
{
    return pass_derive(cx, ir_slice(cx->b, x, 0, start, size));
}

static struct ir_op *swap_last_gates(struct pass_context *cx, const struct ir_op *op,
                                     struct ir_op *x)
{
    if (op->opcode == IR_RNN || op->attrs->recurrent.swap_gates)
        return x;
    int64_t hidden = op->type->dims[2], kept = x->type->dims[0] - 2 * hidden;
    struct ir_op *pieces[3];
    pieces[0] = derive_slice(cx, x, 0, kept);
    pieces[1] = derive_slice(cx, x, kept + hidden, hidden);
    pieces[2] = derive_slice(cx, x, kept, hidden);
    return pass_derive(cx, ir_concat(cx->b, pieces, 3, 0));
}

/* Joined from two halves, which the lowering takes apart again. */
static struct ir_op *gru_bias(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *bias = ir_operand(op, BIAS), *halves[2];
    struct ir_type type = {bias->type->dtype, 1, {bias->type->dims[0] / 2}};
    for (int i = 0; i < 2; i++)
        halves[i] = swap_last_gates(cx, op, derive_slice(cx, bias, i * type.dims[0], type.dims[0]));
    if (op->attrs->recurrent.reset_before) {
        void *zeros = pass_alloc(cx, 1, ir_type_bytes(&type));
        halves[0] = pass_derive(cx, ir_binary(cx->b, IR_ADD, halves[0], halves[1]));
        halves[1] = zeros ? ir_constant(cx->b, &type, zeros) : cx->graph->poison;
    }
    return pass_derive(cx, ir_concat(cx->b, halves, 2, 0));
}

static struct ir_op *as_in_mil(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *operands[OPERAND_COUNT];
    for (int i = 0; i < OPERAND_COUNT; i++)
        operands[i] = ir_operand(op, i);
    for (int i = W; i <= BIAS && operands[i]; i++)
        operands[i] = i == BIAS && op->opcode == IR_GRU ? gru_bias(cx, op)
                                                        : swap_last_gates(cx, op, operands[i]);
    union ir_attrs attrs = *op->attrs;
    attrs.recurrent.reverse = false;
    attrs.recurrent.swap_gates = op->opcode != IR_RNN;
    if (!op->attrs->recurrent.reverse)
        return ir_build(b, op->opcode, operands, op->operand_count, &attrs);

    int64_t steps = operands[X]->type->dims[0];
    operands[X] = ir_reverse(b, operands[X], 0);
    struct ir_op *y = ir_build(b, op->opcode, operands, op->operand_count, &attrs), *parts[2];
    parts[0] = ir_slice_run(b, y, 0, (struct ir_run){steps - 1, steps, -1});
    parts[1] = ir_slice(b, y, 0, steps, op->type->dims[0] - steps);
    return ir_concat(b, parts, 2, 0);
}

/* A network that is being written out. Its states are [1, N, H]. */
struct cell {
    struct ir_builder *b;
    const struct ir_op *op;
    struct ir_op *h, *c, *state_bias;
};

/* The part of the rows of a weight, or of the last axis of a product, that is one gate's. Gates are
 * numbered in PyTorch's order. */
static struct ir_op *gate(const struct cell *cell, struct ir_op *x, int axis, int index)
{
    int last = cell->op->opcode == IR_LSTM ? 3 : 2;
    int64_t hidden = cell->op->type->dims[2];
    if (cell->op->attrs->recurrent.swap_gates && index >= last - 1)
        index = 2 * last - 1 - index;
    return ir_slice(cell->b, x, axis, index * hidden, hidden);
}

static struct ir_op *activate(const struct cell *cell, int activation, struct ir_op *x,
                              bool clipped)
{
    static const enum ir_opcode opcodes[] = {[IR_ACTIVATION_SIGMOID] = IR_SIGMOID,
                                             [IR_ACTIVATION_TANH] = IR_TANH,
                                             [IR_ACTIVATION_RELU] = IR_RELU};
    double clip = cell->op->attrs->recurrent.clip;
    return ir_unary(cell->b, opcodes[activation],
                    clipped && clip > 0 ? ir_clip(cell->b, x, -clip, clip) : x);
}

static struct ir_op *linear(struct ir_builder *b, struct ir_op *x, struct ir_op *weight,
                            struct ir_op *bias)
{
    return ir_build(b, IR_LINEAR, (struct ir_op *[]){x, weight, bias}, bias ? 3 : 2, NULL);
}

/* Gate `index` of an LSTM, which looks at c through the peephole of number `hole`. */
static struct ir_op *open_gate(const struct cell *cell, struct ir_op *sums, int index, int hole)
{
    struct ir_builder *b = cell->b;
    struct ir_op *x = gate(cell, sums, -1, index), *peephole = ir_operand(cell->op, PEEPHOLE);
    int64_t hidden = cell->op->type->dims[2];
    if (peephole)
        x = ir_binary(
            b, IR_ADD, x,
            ir_binary(b, IR_MUL, cell->c, ir_slice(b, peephole, 0, hole * hidden, hidden)));
    return activate(cell, cell->op->attrs->recurrent.gate_activation, x, true);
}

static void step_lstm(struct cell *cell, struct ir_op *sums)
{
    struct ir_builder *b = cell->b;
    const union ir_attrs *attrs = cell->op->attrs;
    struct ir_op *news = activate(cell, attrs->recurrent.activation, gate(cell, sums, -1, 2), true);
    news = ir_binary(b, IR_MUL, news, open_gate(cell, sums, 0, 0));
    cell->c =
        ir_binary(b, IR_ADD, news, ir_binary(b, IR_MUL, cell->c, open_gate(cell, sums, 1, 1)));
    struct ir_op *shown = activate(cell, attrs->recurrent.output_activation, cell->c, false);
    cell->h = ir_binary(b, IR_MUL, shown, open_gate(cell, sums, 3, 2));
}

static void step_gru(struct cell *cell, struct ir_op *input, struct ir_op *fed_back)
{
    struct ir_builder *b = cell->b;
    const union ir_attrs *attrs = cell->op->attrs;
    struct ir_op *gates = activate(cell, attrs->recurrent.gate_activation,
                                   ir_binary(b, IR_ADD, input, fed_back), true);
    struct ir_op *reset = gate(cell, gates, -1, 0), *update = gate(cell, gates, -1, 1), *old;
    if (attrs->recurrent.reset_before) {
        old = linear(b, ir_binary(b, IR_MUL, reset, cell->h), ir_operand(cell->op, R),
                     cell->state_bias);
        old = gate(cell, old, -1, 2);
    } else {
        old = ir_binary(b, IR_MUL, reset, gate(cell, fed_back, -1, 2));
    }
    struct ir_op *news = activate(cell, attrs->recurrent.activation,
                                  ir_binary(b, IR_ADD, gate(cell, input, -1, 2), old), true);
    cell->h = ir_binary(b, IR_ADD, news,
                        ir_binary(b, IR_MUL, update, ir_binary(b, IR_SUB, cell->h, news)));
}

/* Gives the step's output. Past its length a sequence keeps its states, and gives zeros. */
static struct ir_op *step(struct cell *cell, struct ir_op *input, int64_t time)
{
    struct ir_builder *b = cell->b;
    const struct ir_op *op = cell->op;
    struct cell before = *cell;
    struct ir_op *fed_back = linear(b, cell->h, ir_operand(op, R), cell->state_bias);
    if (op->opcode == IR_GRU)
        step_gru(cell, input, fed_back);
    else if (op->opcode == IR_LSTM)
        step_lstm(cell, ir_binary(b, IR_ADD, input, fed_back));
    else
        cell->h = activate(cell, op->attrs->recurrent.activation,
                           ir_binary(b, IR_ADD, input, fed_back), true);

    struct ir_op *lengths = ir_operand(op, cell->c ? C + 1 : H + 1);
    if (!lengths)
        return cell->h;
    struct ir_op *live =
        ir_with_number(b, IR_GREATER, ir_along_axis(b, lengths, 1, 3), (double)time);
    cell->h = ir_select(b, live, cell->h, before.h);
    if (cell->c)
        cell->c = ir_select(b, live, cell->c, before.c);
    return ir_select(b, live, cell->h, ir_scalar(b, op->type->dtype, 0));
}

static struct ir_op *first_state(struct ir_builder *b, const struct ir_op *op, int operand)
{
    struct ir_ints shape = IR_INTS(1, op->type->dims[1], op->type->dims[2]);
    return ir_operand(op, operand) ? ir_reshape(b, ir_operand(op, operand), shape)
                                   : ir_filled(b, op->type->dtype, shape, 0);
}

static struct ir_op *unroll(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    const char *name = ir_op_table[op->opcode].name;
    const char *needs = op->opcode == IR_GRU && ir_opset_number(cx->target->opset) < 18
                            ? "needs ios18"
                            : "takes no clip, no lengths and only fixed weights";
    int64_t steps = ir_operand(op, X)->type->dims[0];
    if (steps > MAX_UNROLLED_STEPS)
        return ir_compose_refuse(
            b, "MIL's '%s' %s, and %" PRId64 " steps are more than the %d that can be written out",
            name, needs, steps, MAX_UNROLLED_STEPS);
    pass_remark(cx, op->loc, "wrote out %" PRId64 " steps, since MIL's '%s' %s", steps, name,
                needs);
    struct ir_op **rows = pass_alloc_ops(cx, (size_t)steps + 2), *bias = ir_operand(op, BIAS);
    if (!rows)
        return cx->graph->poison;
    struct cell cell = {b, op, .h = first_state(b, op, H)};
    if (op->opcode == IR_LSTM)
        cell.c = first_state(b, op, C);
    if (op->opcode == IR_GRU && bias) {
        int64_t half = bias->type->dims[0] / 2;
        cell.state_bias = derive_slice(cx, bias, half, half);
        bias = derive_slice(cx, bias, 0, half);
    }
    struct ir_op *inputs = linear(b, ir_operand(op, X), ir_operand(op, W), bias);
    for (int64_t i = 0; i < steps; i++) {
        int64_t time = op->attrs->recurrent.reverse ? steps - 1 - i : i;
        rows[time] = step(&cell, ir_slice(b, inputs, 0, time, 1), time);
    }
    rows[steps] = cell.h;
    rows[steps + 1] = cell.c;
    return ir_concat(b, rows, (int)op->type->dims[0], 0);
}

struct ir_op *pass_plain_recurrent(struct pass_context *cx, const struct ir_op *op)
{
    return mil_has_cell(op, cx->target) ? as_in_mil(cx, op) : unroll(cx, op);
}

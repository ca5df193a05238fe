/* LSTM, GRU and RNN: one op of the IR for each direction, with the gates put in PyTorch's order. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

#include <strings.h>

enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLE };
enum direction { FORWARD, REVERSE, BOTH };

struct cell {
    struct onnx_node *n;
    struct ir_ints gates; /* For each of the IR's, its place among ONNX's. */
    int64_t hidden, batch;
    int directions, states, activations;
    bool batch_first;
};

/* One direction's part of an input, or NULL. */
static struct ir_op *part(const struct cell *c, int index, int direction, int rank)
{
    struct onnx_node *n = c->n;
    if (!onnx_has(n, index))
        return NULL;
    bool is_state = index == FIRST_H || index == FIRST_C;
    struct ir_op *x = is_state ? onnx_operand(n, index) : onnx_parameter(n, index);
    onnx_ranked(n, index, rank, rank);
    x = onnx_checked(n, is_state && c->batch_first ? ir_swap_axes(n->b, x, 0, 1) : x);
    if (x->type->dims[0] != c->directions)
        onnx_refuse(n, "'%s' is not for %d directions", n->proto->inputs[index], c->directions);
    const int64_t *dims = x->type->dims;
    x = ir_slice(n->b, x, 0, direction, 1);
    return onnx_checked(
        n, ir_reshape(n->b, x, rank == 3 ? IR_INTS(dims[1], dims[2]) : IR_INTS(dims[1])));
}

/* Takes the gates that lie from block `first` on, in the order given. */
static struct ir_op *reordered(const struct cell *c, struct ir_op *x, struct ir_ints order,
                               int64_t first)
{
    struct ir_op *blocks[4];
    for (int i = 0; i < order.count; i++)
        blocks[i] = ir_slice(c->n->b, x, 0, (first + order.at[i]) * c->hidden, c->hidden);
    return ir_concat(c->n->b, blocks, order.count, 0);
}

static struct ir_op *bias_of(const struct cell *c, int direction)
{
    struct ir_op *both = part(c, BIAS, direction, 2);
    if (!both)
        return NULL;
    struct ir_op *halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = reordered(c, both, c->gates, (int64_t)i * c->gates.count);
    return c->n->op->variant == IR_GRU ? ir_concat(c->n->b, halves, 2, 0)
                                       : ir_binary(c->n->b, IR_ADD, halves[0], halves[1]);
}

static int activation(const struct cell *c, int direction, int index, enum ir_activation usual)
{
    static const char *const names[] = {[IR_ACTIVATION_SIGMOID] = "Sigmoid",
                                        [IR_ACTIVATION_TANH] = "Tanh",
                                        [IR_ACTIVATION_RELU] = "Relu"};
    const OnnxPb__Attribute *given = onnx_attribute(c->n, "activations", ONNX_TEXTS);
    if (!given || index >= c->activations)
        return usual;
    if (given->n_texts < (size_t)c->directions * (size_t)c->activations)
        onnx_refuse(c->n, "it needs %d activations for each direction", c->activations);
    const char *name = onnx_text(c->n, given->texts[direction * c->activations + index]);
    for (int i = 0; i < (int)IR_COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return i;
    onnx_refuse(c->n, "activation '%s' is not supported, only Sigmoid, Tanh and Relu", name);
}

static union ir_attrs attrs_of(const struct cell *c, int direction)
{
    struct onnx_node *n = c->n;
    union ir_attrs attrs = ir_default_attrs(n->op->variant);
    bool gated = c->activations > 1;
    attrs.recurrent.reverse = direction || onnx_mode(n, "direction") == REVERSE;
    attrs.recurrent.reset_before =
        n->op->variant == IR_GRU && !onnx_int(n, "linear_before_reset", 0);
    attrs.recurrent.clip = onnx_real(n, "clip", 0);
    attrs.recurrent.activation = activation(c, direction, gated, IR_ACTIVATION_TANH);
    if (gated)
        attrs.recurrent.gate_activation = activation(c, direction, 0, IR_ACTIVATION_SIGMOID);
    attrs.recurrent.output_activation = activation(c, direction, 2, IR_ACTIVATION_TANH);
    return attrs;
}

/* Operands can be left out only from the right, so earlier ones get what they would stand for. */
static struct ir_op *run(const struct cell *c, struct ir_op *x, int direction)
{
    struct onnx_node *n = c->n;
    struct ir_op *operands[8] = {x}, *peephole = part(c, PEEPHOLE, direction, 2);
    operands[1] = reordered(c, part(c, W, direction, 3), c->gates, 0);
    operands[2] = reordered(c, part(c, R, direction, 3), c->gates, 0);
    operands[3] = bias_of(c, direction);
    for (int i = 0; i < c->states; i++)
        operands[4 + i] = part(c, FIRST_H + i, direction, 3);
    operands[4 + c->states] = onnx_optional(n, LENGTHS);
    operands[7] = peephole ? reordered(c, peephole, IR_INTS(0, 2, 1), 0) : NULL;

    int count = 8;
    while (!operands[count - 1])
        count--;
    int64_t biases = c->hidden * c->gates.count * (n->op->variant == IR_GRU ? 2 : 1);
    for (int i = 3; i < count; i++) {
        if (!operands[i] && i == 4 + c->states)
            operands[i] = ir_filled(n->b, IR_I32, IR_INTS(c->batch), (double)x->type->dims[0]);
        else if (!operands[i])
            operands[i] = ir_filled(n->b, x->type->dtype,
                                    i == 3 ? IR_INTS(biases) : IR_INTS(c->batch, c->hidden), 0);
    }
    union ir_attrs attrs = attrs_of(c, direction);
    return onnx_checked(n, ir_build(n->b, n->op->variant, operands, count, &attrs));
}

static void import_recurrent(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    bool lstm = n->op->variant == IR_LSTM, gru = n->op->variant == IR_GRU;
    struct cell c = {n,
                     lstm  ? IR_INTS(0, 2, 3, 1)
                     : gru ? IR_INTS(1, 0, 2)
                           : IR_INTS(0),
                     .hidden = onnx_ranked(n, R, 3, 3)->dims[2],
                     .directions = onnx_mode(n, "direction") == BOTH ? 2 : 1,
                     .states = 1 + lstm,
                     .activations = 1 + gru + 2 * lstm,
                     .batch_first = onnx_int(n, "layout", 0)};
    if (onnx_int(n, "input_forget", 0))
        onnx_refuse(n, "input_forget is not supported");
    if (!onnx_has(n, W) || !onnx_has(n, R) || onnx_int(n, "hidden_size", c.hidden) != c.hidden)
        onnx_refuse(n, "its weights do not fit its hidden_size");
    onnx_ranked(n, X, 3, 3);
    struct ir_op *x = onnx_checked(n, ir_swap_axes(b, onnx_operand(n, X), 0, c.batch_first));
    int64_t steps = x->type->dims[0];
    c.batch = x->type->dims[1];

    struct ir_op *runs[2], *parts[2];
    for (int i = 0; i < c.directions; i++) {
        runs[i] = run(&c, x, i);
        parts[i] = ir_slice(b, runs[i], 0, 0, steps);
    }
    struct ir_op *y = ir_stack(b, parts, c.directions, 1);
    onnx_return(n, c.batch_first ? ir_transpose(b, y, IR_INTS(2, 0, 1, 3)) : y);
    for (int state = 0; state < c.states; state++) {
        for (int i = 0; i < c.directions; i++)
            parts[i] = ir_slice(b, runs[i], 0, steps + state, 1);
        y = ir_concat(b, parts, c.directions, 0);
        onnx_return_at(n, 1 + state, ir_swap_axes(b, y, 0, c.batch_first));
    }
}

/* None of the three activations has an alpha or a beta. */
#define RECURRENT                                                           \
    "activations activation_alpha activation_beta clip hidden_size layout " \
    "direction=forward|reverse|bidirectional"
#define ACTIVATIONS "Activations are Sigmoid, Tanh and Relu."

const struct onnx_op onnx_recurrent_ops[] = {
    {"GRU", import_recurrent, .inputs = {3, 6}, RECURRENT " linear_before_reset", IR_GRU,
     .note = ACTIVATIONS},
    {"LSTM", import_recurrent, .inputs = {3, 8}, RECURRENT " input_forget", IR_LSTM,
     .note = ACTIVATIONS " No `input_forget`."},
    {"RNN", import_recurrent, .inputs = {3, 6}, RECURRENT, IR_RNN, .note = ACTIVATIONS},
    {0},
};

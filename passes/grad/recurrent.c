/* lstm, gru and rnn a step at a time, for their backward pass alone. */
#include "passes/grad/rules.h"

struct layer {
    struct ir_builder *b;
    const struct ir_op *op;
    int64_t batch, hidden;
    struct ir_op *h, *c;
    struct ir_op *h_bias, *lengths; /* Or NULL. The first is a GRU's. */
};

static struct ir_op *activate(const struct layer *l, int activation, struct ir_op *x)
{
    static const enum ir_opcode opcodes[] = {[IR_ACTIVATION_SIGMOID] = IR_SIGMOID,
                                             [IR_ACTIVATION_TANH] = IR_TANH,
                                             [IR_ACTIVATION_RELU] = IR_RELU};
    return ir_unary(l->b, opcodes[activation], x);
}

static struct ir_op *gate(const struct layer *l, int activation, struct ir_op *x)
{
    double clip = l->op->attrs->recurrent.clip;
    return activate(l, activation, clip > 0 ? ir_clip(l->b, x, -clip, clip) : x);
}

/* One gate's part of the last axis. */
static struct ir_op *part(const struct layer *l, struct ir_op *x, int index)
{
    return ir_slice(l->b, x, -1, index * l->hidden, l->hidden);
}

static struct ir_op *project(struct ir_builder *b, struct ir_op *x, struct ir_op *w,
                             struct ir_op *bias)
{
    return ir_build(b, IR_LINEAR, (struct ir_op *[]){x, w, bias}, bias ? 3 : 2, NULL);
}

static struct ir_op *lstm_gate(const struct layer *l, struct ir_op *sums, int index, int peep)
{
    struct ir_op *x = part(l, sums, index), *peephole = ir_operand(l->op, 7);
    if (peephole)
        x = ir_binary(l->b, IR_ADD, x, ir_binary(l->b, IR_MUL, l->c, part(l, peephole, peep)));
    return gate(l, l->op->attrs->recurrent.gate_activation, x);
}

static void step_lstm(struct layer *l, struct ir_op *sums)
{
    struct ir_builder *b = l->b;
    const union ir_attrs *attrs = l->op->attrs;
    struct ir_op *fresh =
        gate(l, attrs->recurrent.activation, part(l, sums, 2 + attrs->recurrent.swap_gates));
    fresh = ir_binary(b, IR_MUL, fresh, lstm_gate(l, sums, 0, 0));
    l->c = ir_binary(b, IR_ADD, fresh, ir_binary(b, IR_MUL, l->c, lstm_gate(l, sums, 1, 1)));
    struct ir_op *output = lstm_gate(l, sums, 3 - attrs->recurrent.swap_gates, 2);
    l->h = ir_binary(b, IR_MUL, output, activate(l, attrs->recurrent.output_activation, l->c));
}

static void step_gru(struct layer *l, struct ir_op *x, struct ir_op *from_h, struct ir_op *sums)
{
    struct ir_builder *b = l->b;
    const union ir_attrs *attrs = l->op->attrs;
    int new_gate = 2 - attrs->recurrent.swap_gates;
    struct ir_op *reset = gate(l, attrs->recurrent.gate_activation, part(l, sums, 0));
    struct ir_op *kept = gate(l, attrs->recurrent.gate_activation, part(l, sums, 3 - new_gate));
    struct ir_op *fresh =
        attrs->recurrent.reset_before
            ? part(l,
                   project(b, ir_binary(b, IR_MUL, reset, l->h), ir_operand(l->op, 2), l->h_bias),
                   new_gate)
            : ir_binary(b, IR_MUL, reset, part(l, from_h, new_gate));
    fresh = gate(l, attrs->recurrent.activation, ir_binary(b, IR_ADD, fresh, part(l, x, new_gate)));
    l->h =
        ir_binary(b, IR_ADD, fresh, ir_binary(b, IR_MUL, kept, ir_binary(b, IR_SUB, l->h, fresh)));
}

/* Gives the output of step t. */
static struct ir_op *step(struct layer *l, struct ir_op *x, int64_t t)
{
    struct ir_builder *b = l->b;
    struct ir_op *h = l->h, *c = l->c, *from_h = project(b, h, ir_operand(l->op, 2), l->h_bias);
    struct ir_op *sums = ir_binary(b, IR_ADD, x, from_h);
    if (l->op->opcode == IR_LSTM)
        step_lstm(l, sums);
    else if (l->op->opcode == IR_GRU)
        step_gru(l, x, from_h, sums);
    else
        l->h = gate(l, l->op->attrs->recurrent.activation, sums);
    if (!l->lengths)
        return l->h;
    struct ir_op *runs = ir_with_number(b, IR_GREATER, l->lengths, (double)t);
    l->h = ir_select(b, runs, l->h, h);
    l->c = c ? ir_select(b, runs, l->c, c) : NULL;
    return ir_select(b, runs, l->h, ir_scalar(b, h->type->dtype, 0));
}

/* By halves, since the gradient of a slice is as large as what it was cut from. */
static struct ir_op *run(struct layer *l, struct ir_op *x, int64_t first, int64_t count)
{
    if (count == 1 || x == l->b->graph->poison)
        return step(l, x, first);
    struct ir_op *halves[2];
    for (int i = 0; i < 2; i++) {
        bool late = i != l->op->attrs->recurrent.reverse;
        int64_t start = late ? count / 2 : 0, size = late ? count - start : count / 2;
        halves[late] =
            run(l, ir_slice(l->b, x, 0, start * l->batch, size * l->batch), first + start, size);
    }
    return ir_concat(l->b, halves, 2, 0);
}

struct ir_op *grad_expand_recurrent(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    const struct ir_type *x = ir_operand(op, 0)->type;
    bool lstm = op->opcode == IR_LSTM;
    struct layer l = {b,
                      op,
                      x->dims[1],
                      op->type->dims[2],
                      ir_operand(op, 4),
                      .lengths = ir_operand(op, 5 + lstm)};
    struct ir_op *zeros = grad_repeat_to(b, ir_scalar(b, x->dtype, 0),
                                         &(struct ir_type){x->dtype, 2, {l.batch, l.hidden}});
    l.h = l.h ? l.h : zeros;
    if (lstm)
        l.c = op->operand_count > 5 ? ir_operand(op, 5) : zeros;
    if (l.lengths)
        l.lengths = ir_reshape(b, l.lengths, IR_INTS(l.batch, 1));
    struct ir_op *bias = ir_operand(op, 3);
    if (bias && op->opcode == IR_GRU) {
        l.h_bias = ir_slice(b, bias, 0, 3 * l.hidden, 3 * l.hidden);
        bias = ir_slice(b, bias, 0, 0, 3 * l.hidden);
    }
    struct ir_op *from_x = project(b, ir_reshape(b, ir_operand(op, 0), IR_INTS(-1, x->dims[2])),
                                   ir_operand(op, 1), bias);
    struct ir_op *outputs = run(&l, from_x, 0, x->dims[0]);
    return ir_reshape(b, ir_concat(b, (struct ir_op *[]){outputs, l.h, l.c}, 2 + lstm, 0),
                      ir_shape_of(op->type));
}

/* Matrix products, attention and lstm. */
#include "ir/mil/import/importer.h"

#include <math.h>

static struct ir_op *linear(struct mil_importer *im, struct ir_op *x, const char *weight,
                            const char *bias)
{
    mil_required(im, weight);
    struct ir_op *operands[3] = {x};
    operands[1] = mil_weight_for(im, weight, x);
    operands[2] = bias ? mil_weight_for(im, bias, x) : NULL;
    return mil_built(im, ir_build(&im->b, IR_LINEAR, operands, operands[2] ? 3 : 2, NULL));
}

struct ir_op *mil_import_linear(struct mil_importer *im)
{
    return linear(im, mil_tensor(im, "x"), "weight", "bias");
}

struct ir_op *mil_import_matmul(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *y = mil_tensor(im, "y");
    if (ir_is_static(y))
        y = mil_weight_for(im, "y", x);
    else
        x = mil_weight_for(im, "x", y);
    return ir_matmul(&im->b, x, y, mil_int(im, "transpose_x", 0), mil_int(im, "transpose_y", 0));
}

/* MIL has one equation, "nchw,nwhu->nchu", in any letters and with or without the n. */
static bool is_the_equation(const char *e, size_t rank)
{
    if (!e || strlen(e) != 3 * rank + 3 || (rank != 3 && rank != 4))
        return false;
    const char *a = e + rank - 3, *b = a + rank + 1, *result = b + rank + 2;
    return a[1] == b[1] && a[2] == b[0] && result[0] == a[0] && result[1] == a[1] &&
           result[2] == b[2];
}

struct ir_op *mil_import_einsum(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    int count;
    struct ir_op **values = mil_tensors(im, "values", &count);
    if (count != 2 ||
        !is_the_equation(mil_string(im->statement, "equation"), (size_t)values[0]->type->rank))
        mil_reject(im, MIL_UNSUPPORTED, "its equation is not \"nchw,nwhu->nchu\"");
    struct ir_op *left = ir_swap_axes(b, values[0], -3, -2);
    struct ir_op *right = ir_swap_axes(b, values[1], -3, -2);
    return ir_swap_axes(b, ir_matmul(b, left, right, false, false), -3, -2);
}

struct ir_op *mil_import_sdpa(struct mil_importer *im)
{
    static const char *const names[] = {"query", "key", "value"};
    struct ir_builder *b = &im->b;
    struct ir_op *operands[4];
    bool batched = mil_tensor(im, "query")->type->rank == 4;
    for (size_t i = 0; i < IR_COUNT_OF(names); i++) {
        struct ir_op *x = mil_tensor(im, names[i]);
        const int64_t *dims = x->type->dims;
        mil_need_rank(im, x, 3, 4);
        operands[i] = batched ? x : ir_reshape(b, x, IR_INTS(1, dims[0], dims[1], dims[2]));
    }
    struct ir_op *mask = mil_weight_for(im, "attn_mask", operands[0]);
    if (mask && mask->type->dtype == IR_BOOL) {
        struct ir_op *zero = ir_scalar(b, operands[0]->type->dtype, 0);
        mask = ir_select(b, mask, zero, ir_scalar(b, zero->type->dtype, -INFINITY));
    }
    operands[3] = mask;
    struct ir_op *result = mil_built(im, ir_build(b, IR_SDPA, operands, mask ? 4 : 3, NULL));
    const int64_t *dims = result->type->dims;
    return batched ? result : ir_reshape(b, result, IR_INTS(dims[1], dims[2], dims[3]));
}

static struct ir_op *activate(struct mil_importer *im, const char *name, enum ir_opcode otherwise,
                              struct ir_op *x)
{
    const char *given = mil_string(im->statement, name);
    enum ir_opcode opcode = otherwise;
    if (given && !(ir_opcode_from_name(given, &opcode) &&
                   (opcode == IR_SIGMOID || opcode == IR_TANH || opcode == IR_RELU)))
        mil_reject(im, MIL_UNSUPPORTED, "its %s is \"%s\"", name, given);
    return ir_unary(&im->b, opcode, x);
}

/* What one direction of an lstm gives: the results y, h and c. */
struct lstm_state {
    struct ir_op *y, *h, *c;
};

static void lstm_step(struct mil_importer *im, struct lstm_state *state, struct ir_op *gates)
{
    enum { INPUT, FORGET, OUTPUT, CELL, GATE_COUNT };
    struct ir_builder *b = &im->b;
    int64_t hidden = state->h->type->dims[1];
    struct ir_op *gate[GATE_COUNT];
    for (int i = 0; i < GATE_COUNT; i++) {
        gate[i] = ir_slice(b, gates, 1, i * hidden, hidden);
        gate[i] = i == CELL ? activate(im, "cell_activation", IR_TANH, gate[i])
                            : activate(im, "recurrent_activation", IR_SIGMOID, gate[i]);
    }
    struct ir_op *kept = ir_binary(b, IR_MUL, gate[FORGET], state->c);
    state->c = ir_binary(b, IR_ADD, kept, ir_binary(b, IR_MUL, gate[INPUT], gate[CELL]));
    state->h = mil_built(
        im, ir_binary(b, IR_MUL, gate[OUTPUT], activate(im, "activation", IR_TANH, state->c)));
}

/* Unrolls the sequence. `second` takes the weights that end in _back. */
static void lstm_run(struct mil_importer *im, struct lstm_state *state, bool backwards, bool second)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, 3);
    mil_need_rank(im, state->h, 2, 2);
    int64_t steps = x->type->dims[0], batch = x->type->dims[1];
    mil_need_unroll(im, steps);
    x = linear(im, x, second ? "weight_ih_back" : "weight_ih", second ? "bias_back" : "bias");
    struct ir_op **sequence = (struct ir_op **)mil_scratch(im, steps, sizeof(void *));
    for (int64_t i = 0; i < steps; i++) {
        int64_t step = backwards ? steps - 1 - i : i;
        struct ir_op *gates = ir_reshape(b, ir_slice(b, x, 0, step, 1), IR_INTS(batch, -1));
        struct ir_op *fed_back =
            linear(im, state->h, second ? "weight_hh_back" : "weight_hh", NULL);
        lstm_step(im, state, ir_binary(b, IR_ADD, gates, fed_back));
        state->y = sequence[step] = ir_reshape(b, state->h, IR_INTS(1, batch, -1));
    }
    if (mil_int(im, "output_sequence", 0))
        state->y = ir_concat(b, sequence, (int)steps, 0);
}

static struct ir_op *side_by_side(struct ir_builder *b, struct ir_op *left, struct ir_op *right)
{
    return ir_concat(b, (struct ir_op *[]){left, right}, 2, -1);
}

struct ir_op *mil_import_lstm(struct mil_importer *im)
{
    enum { FORWARD, REVERSE, BIDIRECTIONAL };
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    struct ir_builder *b = &im->b;
    if (mil_operand(im->statement, "peephole") || mil_operand(im->statement, "clip"))
        mil_reject(im, MIL_UNSUPPORTED, "it has a peephole or a clip");
    int direction = mil_choice(im, "direction", directions);
    struct ir_op *h = mil_tensor(im, "initial_h"), *c = mil_tensor(im, "initial_c");
    struct lstm_state state = {.h = h, .c = c};
    if (direction == BIDIRECTIONAL) {
        int64_t hidden = h->type->dims[1] / 2;
        struct lstm_state back;
        state.h = ir_slice(b, h, 1, 0, hidden);
        state.c = ir_slice(b, c, 1, 0, hidden);
        back.h = ir_slice(b, h, 1, hidden, hidden);
        back.c = ir_slice(b, c, 1, hidden, hidden);
        lstm_run(im, &state, false, false);
        lstm_run(im, &back, true, true);
        state.y = side_by_side(b, state.y, back.y);
        state.h = side_by_side(b, state.h, back.h);
        state.c = side_by_side(b, state.c, back.c);
    } else {
        lstm_run(im, &state, direction == REVERSE, false);
    }
    mil_set_result(im, 1, state.h);
    mil_set_result(im, 2, state.c);
    return state.y;
}

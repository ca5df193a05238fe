/* lstm, gru and rnn, each direction as one op. The weights keep MIL's order of gates. */
#include "ir/mil/import/importer.h"

#include <stdio.h>

enum direction { FORWARD, REVERSE, BIDIRECTIONAL };

static int activation(struct mil_importer *im, const char *name, enum ir_activation otherwise)
{
    static const char *const names[] = {[IR_ACTIVATION_SIGMOID] = "sigmoid",
                                        [IR_ACTIVATION_TANH] = "tanh",
                                        [IR_ACTIVATION_RELU] = "relu"};
    const char *given = mil_string(im->statement, name);
    for (int i = 0; given && i < (int)IR_COUNT_OF(names); i++) {
        if (strcmp(given, names[i]) == 0)
            return i;
    }
    if (given)
        mil_reject(im, MIL_UNSUPPORTED, "its %s is \"%s\"", name, given);
    return (int)otherwise;
}

static union ir_attrs read_attrs(struct mil_importer *im, enum ir_opcode opcode)
{
    union ir_attrs attrs = ir_default_attrs(opcode);
    if (mil_operand(im->statement, "clip"))
        mil_reject(im, MIL_UNSUPPORTED, "it clips its cell state");
    attrs.recurrent.activation =
        activation(im, opcode == IR_LSTM ? "cell_activation" : "activation", IR_ACTIVATION_TANH);
    attrs.recurrent.gate_activation = activation(im, "recurrent_activation", IR_ACTIVATION_SIGMOID);
    attrs.recurrent.swap_gates = opcode != IR_RNN;
    if (opcode == IR_LSTM)
        attrs.recurrent.output_activation = activation(im, "activation", IR_ACTIVATION_TANH);
    if (opcode == IR_GRU)
        attrs.recurrent.reset_before = !mil_int(im, "reset_after", 0);
    return attrs;
}

/* A weight of one direction, or NULL. Those of the second end in _back. */
static struct ir_op *weight(struct mil_importer *im, const char *name, bool second, bool required)
{
    char full[sizeof "weight_ih_back"];
    snprintf(full, sizeof full, "%s%s", name, second ? "_back" : "");
    if (required)
        mil_required(im, full);
    return mil_weight_for(im, full, mil_tensor(im, "x"));
}

static struct ir_op *read_bias(struct mil_importer *im, const struct ir_op *r, bool second)
{
    struct ir_type type = {r->type->dtype, 1, {r->type->dims[0]}};
    struct ir_op *bias = weight(im, "bias", second, false), *halves[2];
    if (im->statement->opcode != MIL_GRU)
        return bias ? bias : mil_splat(im, &type, 0);
    bool of_state = mil_int(im, "reset_after", 0) || mil_operand(im->statement, "input_bias");
    halves[0] = of_state ? weight(im, "input_bias", false, false) : bias;
    halves[1] = of_state ? bias : NULL;
    for (int i = 0; i < 2; i++)
        halves[i] = halves[i] ? halves[i] : mil_splat(im, &type, 0);
    return ir_concat(&im->b, halves, 2, 0);
}

/* Sets the direction's results: y, h, and an lstm's c. */
static void run_direction(struct mil_importer *im, enum direction direction, bool second,
                          struct ir_op **results)
{
    struct ir_builder *b = &im->b;
    enum mil_opcode theirs = im->statement->opcode;
    enum ir_opcode opcode = theirs == MIL_LSTM ? IR_LSTM : theirs == MIL_GRU ? IR_GRU : IR_RNN;
    union ir_attrs attrs = read_attrs(im, opcode);
    attrs.recurrent.reverse = second;
    struct ir_op *x = mil_tensor(im, "x"), *operands[8];
    mil_need_rank(im, x, 3, 3);
    int64_t steps = x->type->dims[0], batch = x->type->dims[1];

    /* "reverse" reads from the end, and gives its outputs in the order in which it makes them. */
    operands[0] = direction == REVERSE ? ir_reverse(b, x, 0) : x;
    operands[1] = weight(im, "weight_ih", second, true);
    operands[2] = weight(im, "weight_hh", second, true);
    mil_need_rank(im, operands[2], 2, 2);
    operands[3] = read_bias(im, operands[2], second);
    int64_t hidden = operands[2]->type->dims[1];
    int states = opcode == IR_LSTM ? 2 : 1, count = 4;
    for (int i = 0; i < states; i++) {
        struct ir_op *state = mil_tensor(im, i ? "initial_c" : "initial_h");
        operands[count++] =
            direction == BIDIRECTIONAL ? ir_slice(b, state, 1, second * hidden, hidden) : state;
    }
    struct ir_op *peephole = weight(im, "peephole", second, false);
    if (peephole) {
        operands[count++] = mil_splat(im, &(struct ir_type){IR_I32, 1, {batch}}, (double)steps);
        operands[count++] = peephole;
    }

    struct ir_op *all = mil_built(im, ir_build(b, opcode, operands, count, &attrs));
    bool sequence = mil_int(im, "output_sequence", 0);
    results[0] = ir_slice(b, all, 0, sequence ? 0 : steps, sequence ? steps : 1);
    for (int i = 0; i < states; i++)
        results[1 + i] = ir_reshape(b, ir_slice(b, all, 0, steps + i, 1), IR_INTS(batch, hidden));
}

struct ir_op *mil_import_recurrent(struct mil_importer *im)
{
    bool lstm = im->statement->opcode == MIL_LSTM;
    const char *const directions[] = {"forward", "reverse", lstm ? "bidirectional" : NULL, NULL};
    enum direction direction = mil_choice(im, "direction", directions);
    struct ir_op *results[3], *back[3];
    run_direction(im, direction, false, results);
    if (direction == BIDIRECTIONAL)
        run_direction(im, direction, true, back);
    for (uint32_t i = 0; i < (lstm ? 3U : 2U); i++) {
        if (direction == BIDIRECTIONAL)
            results[i] = ir_concat(&im->b, (struct ir_op *[]){results[i], back[i]}, 2, -1);
        mil_set_result(im, i, results[i]);
    }
    return NULL;
}

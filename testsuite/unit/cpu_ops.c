// RUN: %self
/* Pools, norms, activations and recurrent layers on each kernel set, against the evaluator. */
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <stdio.h>

static int64_t up_to(struct trial *t, int64_t most)
{
    return 1 + ir_random_below(&t->random, most);
}

static bool coin(struct trial *t)
{
    return up_to(t, 2) == 1;
}

/* An input that is half the time a view with its axes exchanged. */
static struct ir_op *operand(struct trial *t, enum ir_dtype dtype, struct ir_ints shape)
{
    if (shape.count < 2 || coin(t))
        return trial_input(t, dtype, shape);
    int64_t first = shape.at[0];
    shape.at[0] = shape.at[shape.count - 1];
    shape.at[shape.count - 1] = first;
    return ir_swap_axes(&t->b, trial_input(t, dtype, shape), 0, -1);
}

static struct ir_op *build_pool(struct trial *t, enum ir_dtype dtype)
{
    enum ir_opcode opcode = coin(t) ? IR_MAX_POOL : IR_AVG_POOL;
    union ir_attrs attrs = {.pool = {.ceil_mode = coin(t), .count_pad = coin(t)}};
    struct ir_ints shape = IR_INTS(up_to(t, 2), up_to(t, 3));
    for (int64_t axes = up_to(t, 3), i = 0; i < axes; i++) {
        int64_t taps = up_to(t, axes < 3 && coin(t) ? 24 : 3), dilation = up_to(t, 2);
        shape.at[shape.count++] = (taps - 1) * dilation + up_to(t, axes < 3 ? 20 : 4);
        attrs.pool.window.at[attrs.pool.window.count++] = taps;
        attrs.pool.strides.at[attrs.pool.strides.count++] = up_to(t, 4);
        attrs.pool.dilations.at[attrs.pool.dilations.count++] = dilation;
        for (int side = 0; side < 2; side++)
            attrs.pool.pad.at[attrs.pool.pad.count++] = up_to(t, (taps + 1) / 2) - 1;
    }
    struct ir_op *x = operand(t, dtype, shape);
    return ir_build(&t->b, opcode, &x, 1, &attrs);
}

static struct ir_op *build_norm(struct trial *t, enum ir_dtype dtype)
{
    static const enum ir_opcode opcodes[] = {IR_BATCH_NORM, IR_GROUP_NORM, IR_INSTANCE_NORM};
    enum ir_opcode opcode = opcodes[up_to(t, 3) - 1];
    union ir_attrs attrs = {.norm = {1, 0.1, up_to(t, 3)}};
    struct ir_ints shape = IR_INTS(2, attrs.norm.groups, 3, 0);
    shape.at[1] *= up_to(t, 3);
    shape.at[3] = up_to(t, 40);
    struct ir_op *operands[5] = {operand(t, dtype, shape)};
    int count = (int)up_to(t, 3) + (opcode == IR_BATCH_NORM ? 2 : 0);
    for (int i = 1; i < count; i++)
        operands[i] = ir_unary(&t->b, IR_ABS, operand(t, dtype, IR_INTS(shape.at[1])));
    return ir_build(&t->b, opcode, operands, count, &attrs);
}

static struct ir_op *build_recurrent(struct trial *t, enum ir_dtype dtype)
{
    static const struct {
        enum ir_opcode opcode;
        int64_t gates, biases;
    } kinds[] = {{IR_LSTM, 4, 4}, {IR_GRU, 3, 6}, {IR_RNN, 1, 1}};
    int64_t kind = up_to(t, 3) - 1, steps = up_to(t, 4), inputs = up_to(t, 5);
    bool wide = up_to(t, 8) == 1;
    int64_t batch = up_to(t, !wide && coin(t) ? 30 : 2), hidden = wide ? 270 : up_to(t, 20);
    int64_t rows = kinds[kind].gates * hidden;
    union ir_attrs attrs = ir_default_attrs(kinds[kind].opcode);
    attrs.recurrent.reverse = coin(t);
    attrs.recurrent.swap_gates = coin(t);
    attrs.recurrent.reset_before = coin(t);
    attrs.recurrent.activation = (int)up_to(t, 3) - 1;
    struct ir_ints shapes[] = {IR_INTS(steps, batch, inputs), IR_INTS(rows, inputs),
                               IR_INTS(rows, hidden),         IR_INTS(kinds[kind].biases * hidden),
                               IR_INTS(batch, hidden),        IR_INTS(batch, hidden)};
    struct ir_op *operands[6];
    int count = 2 + (int)up_to(t, kind == 0 ? 4 : 3);
    for (int i = 0; i < count; i++)
        operands[i] = operand(t, dtype, shapes[i]);
    if (hidden > 4) /* Large weights would magnify rounding at each step. */
        operands[2] = ir_with_number(&t->b, IR_MUL, operands[2], 0x1p-4);
    return ir_build(&t->b, kinds[kind].opcode, operands, count, &attrs);
}

static struct ir_op *build_simple(struct trial *t, enum ir_dtype dtype)
{
    static const enum ir_opcode opcodes[] = {
        IR_LEAKY_RELU, IR_PRELU,      IR_ELU,           IR_THRESHOLDED_RELU, IR_SOFTPLUS,
        IR_SOFTSIGN,   IR_HARD_SWISH, IR_HARD_SIGMOID,  IR_LOG_SOFTMAX,      IR_REDUCE_MIN,
        IR_NOT_EQUAL,  IR_LESS_EQUAL, IR_GREATER_EQUAL, IR_CUMSUM,           IR_ARGMAX};
    enum ir_opcode opcode = opcodes[up_to(t, IR_COUNT_OF(opcodes)) - 1];
    struct ir_op *x = ir_with_number(&t->b, IR_MUL, operand(t, dtype, IR_INTS(7, 40)), 4);
    x = ir_strided_slice(&t->b, x, 1, 20, 7, coin(t) ? 2 : -3);
    if (ir_op_table[opcode].min_operands == 1)
        return ir_unary(&t->b, opcode, x);
    return ir_binary(&t->b, opcode, x, ir_slice(&t->b, x, 0, 2, 1));
}

/* The chains that become one function, and near misses of each. */
static struct ir_op *build_chain(struct trial *t, enum ir_dtype dtype)
{
    struct ir_builder *b = &t->b;
    struct ir_op *x = operand(t, dtype, IR_INTS(7, 40));
    struct ir_op *row = operand(t, dtype, IR_INTS(40)), *y;
    int64_t kind = up_to(t, 3);
    if (kind == 1) {
        y = ir_binary(b, IR_ADD, coin(t) ? x : row, row);
        y = coin(t) ? y : coin(t) ? ir_binary(b, IR_ADD, x, y) : ir_binary(b, IR_ADD, y, x);
        return ir_unary(b, IR_RELU, y);
    }
    if (kind == 2)
        return ir_binary(b, IR_MUL, ir_unary(b, IR_HARD_SIGMOID, x), coin(t) ? x : row);
    y = ir_with_number(b, IR_MUL, ir_binary(b, IR_MUL, x, up_to(t, 4) > 1 ? x : row), 0.125);
    y = ir_unary(b, IR_TANH, ir_binary(b, IR_MUL, x, ir_with_number(b, IR_ADD, y, 0.75)));
    return ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, y, 0.5), up_to(t, 4) > 1 ? 0.5 : 1);
}

int main(void)
{
    struct ir_op *(*const builders[])(struct trial *, enum ir_dtype) = {
        build_pool, build_pool, build_norm, build_recurrent, build_simple, build_chain};
    for (int set = 0; cpu_kernels_available(set); set++) {
        struct cpu_machine machine;
        struct ir_error err;
        REQUIRE(cpu_machine_init(&machine, 1 + set % 2, &err));
        machine.kernels = cpu_kernels_available(set);
        for (size_t seed = 0; seed < 480; seed++) {
            struct trial t;
            trial_init(&t, seed);
            struct ir_op *y =
                builders[seed % IR_COUNT_OF(builders)](&t, coin(&t) ? IR_F16 : IR_F32);
            REQUIRE(y != t.b.graph->poison);
            trial_output(&t, y);
            trial_plan(&t, &machine);
            if (!CHECK(trial_run(&t, &machine) && trial_matches(&t)))
                printf("seed %zu, %s, %s\n", seed, ir_op_table[y->opcode].name,
                       machine.kernels->name);
            trial_fini(&t);
        }
        cpu_machine_fini(&machine);
    }
    return check_status();
}

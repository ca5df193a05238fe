// RUN: %self
/* Small random networks on each kernel set, against the evaluator. What follows a conv is laid out
 * with the channels last, so every op here meets that layout. */
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <math.h>
#include <stdio.h>

static int64_t below(struct trial *t, int64_t limit)
{
    return ir_random_below(&t->random, limit);
}

static struct ir_op *conv(struct trial *t, struct ir_op *x, int64_t outputs, int64_t taps,
                          int64_t groups)
{
    int64_t channels = x->type->dims[1] / groups, before = taps / 2, after = taps - 1 - before;
    union ir_attrs attrs = ir_default_attrs(IR_CONV);
    attrs.conv.groups = groups;
    attrs.conv.pad = IR_INTS(before, after, before, after);
    struct ir_op *operands[] = {x, trial_input(t, IR_F32, IR_INTS(outputs, channels, taps, taps))};
    return ir_with_number(&t->b, IR_DIV, ir_build(&t->b, IR_CONV, operands, 2, &attrs),
                          sqrt((double)(channels * taps * taps)));
}

static struct ir_op *pool(struct trial *t, struct ir_op *x)
{
    enum ir_opcode opcode = below(t, 2) ? IR_MAX_POOL : IR_AVG_POOL;
    union ir_attrs attrs = ir_default_attrs(opcode);
    attrs.pool.window = IR_INTS(3, 2);
    attrs.pool.strides = IR_INTS(1 + below(t, 2), 1 + below(t, 2));
    attrs.pool.pad = IR_INTS(1, 1, below(t, 2), 1);
    attrs.pool.count_pad = opcode == IR_AVG_POOL && below(t, 2);
    return ir_build(&t->b, opcode, &x, 1, &attrs);
}

static struct ir_op *layer(struct trial *t, struct ir_op *x)
{
    struct ir_builder *b = &t->b;
    const int64_t *dims = x->type->dims;
    int axis = (int)below(t, 4);
    switch (below(t, 11)) {
    case 0:
        return conv(t, x, 1 + below(t, 70), 1, 1);
    case 1:
        return ir_binary(b, IR_ADD, conv(t, x, dims[1], 1 + below(t, 3), 1), x);
    case 2:
        return conv(t, x, dims[1] * (1 + below(t, 2)), 2 + below(t, 4), dims[1]);
    case 3:
        return pool(t, x);
    case 4:
        return ir_concat(b, (struct ir_op *[]){ir_unary(b, IR_RELU, x), x}, 2, axis);
    case 5:
        return ir_slice(b, x, axis, dims[axis] / 3, (dims[axis] + 1) / 2);
    case 6:
        return ir_binary(b, IR_SUB, x, ir_reduce(b, IR_REDUCE_MEAN, x, axis));
    case 7:
        return ir_swap_axes(b, x, axis, (axis + 1) % 4);
    case 8:
        return ir_pad(b, x, axis, below(t, 2), 1, 0.5);
    case 9:
        return ir_reshape(b, x, IR_INTS(dims[0], dims[1], 1, dims[2] * dims[3]));
    default:
        return ir_binary(b, IR_MUL, x, trial_input(t, IR_F32, IR_INTS(dims[1], 1, 1)));
    }
}

static void check_on_every_set(struct trial *t, long seed)
{
    for (int set = 0; cpu_kernels_available(set); set++) {
        struct cpu_machine machine;
        REQUIRE(cpu_machine_init(&machine, 1 + (int)(seed + set) % 3, &t->err));
        machine.kernels = cpu_kernels_available(set);
        trial_plan(t, &machine);
        if (!CHECK(trial_run(t, &machine) && trial_matches(t)))
            printf("seed %ld, %s\n", seed, machine.kernels->name);
        cpu_machine_fini(&machine);
    }
    trial_fini(t);
}

static void test_network(long seed)
{
    struct trial t;
    trial_init(&t, (uint64_t)seed);
    struct ir_ints shape = IR_INTS(1 + below(&t, 3), 3, 1 + below(&t, 9), 1 + below(&t, 9));
    struct ir_op *x = conv(&t, trial_input(&t, IR_F32, shape), 1 + below(&t, 40), 3, 1);
    for (int i = 0; i < 5; i++)
        x = layer(&t, x);
    trial_output(&t, x);
    check_on_every_set(&t, seed);
}

/* With more than one block of channels, strip of outputs and task of squares, and parts of each. */
static void test_winograd(long seed)
{
    struct trial t;
    trial_init(&t, (uint64_t)seed);
    int64_t groups = 1 + (seed == 1), channels = 16 * (1 + seed % 3) * groups;
    struct ir_ints shape = IR_INTS(1 + (seed == 3), channels, 7 + 4 * seed, 9 + 3 * seed);
    struct ir_op *x = trial_input(&t, IR_F32, shape);
    trial_output(&t, conv(&t, x, (32 + seed % 3 * 19) * groups, 3, groups));
    check_on_every_set(&t, seed);
}

int main(void)
{
    for (long seed = 0; seed < 200; seed++)
        test_network(seed);
    for (long seed = 0; seed < 5; seed++)
        test_winograd(seed);
    return check_status();
}

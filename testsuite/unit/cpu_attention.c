// RUN: %self
/* Attention in each spelling that the planner fuses, under masks that hide all manner of keys. */
#include "runtime/cpu/attention.h"
#include "runtime/cpu/steps.h"
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <math.h>
#include <stdio.h>

enum { KEY_HEADS = 2, GROUP = 3, HEADS = KEY_HEADS * GROUP, SIZE = 20, KEYS = 100 };

enum spelling {
    PLAIN,
    CHANNEL_FIRST,
    TWO_PARTS,
    FOLDED_HEADS,
    SDPA,
    CACHED,
    WEIGHTS_ARE_READ,
    SPELLING_COUNT
};
enum pattern { NO_MASK, CAUSAL, ISLANDS, ONE_ROW_HIDDEN, PATTERN_COUNT };

struct attention {
    struct ir_op *keys, *values, *mask;
};

static struct ir_op *softmax(struct ir_builder *b, struct ir_op *scores, struct ir_op *mask,
                             int axis)
{
    scores = mask ? ir_binary(b, IR_ADD, mask, scores) : scores;
    return ir_build(b, IR_SOFTMAX, &scores, 1, &(union ir_attrs){.softmax = {axis}});
}

/* A concat as the compiler writes one. */
static struct ir_op *cut_and_join(struct ir_builder *b, struct ir_op *x, int axis)
{
    enum { OLD = 70, NEW = KEYS - OLD };
    return ir_binary(b, IR_ADD, ir_pad(b, ir_slice(b, x, axis, 0, OLD), axis, 0, NEW, 0),
                     ir_pad(b, ir_slice(b, x, axis, OLD, NEW), axis, OLD, 0, 0));
}

/* With as many new keys as queries, as a language model has. */
static struct ir_op *attend_in_two_parts(struct ir_builder *b, struct ir_op *q, struct attention in)
{
    int64_t old = KEYS - q->type->dims[2], starts[] = {0, old}, sizes[] = {old, KEYS - old};
    struct ir_op *x[2], *rows[2];
    q = ir_with_number(b, IR_MUL, q, 0.25);
    for (int i = 0; i < 2; i++) {
        x[i] = ir_matmul(b, q, ir_slice(b, in.keys, 2, starts[i], sizes[i]), false, true);
        if (in.mask)
            x[i] = ir_binary(b, IR_ADD, x[i], ir_slice(b, in.mask, 1, starts[i], sizes[i]));
        rows[i] = sizes[i] == 1 ? x[i] : ir_reduce(b, IR_REDUCE_MAX, x[i], 3);
    }
    struct ir_op *top = ir_binary(b, IR_MAXIMUM, rows[0], rows[1]);
    for (int i = 0; i < 2; i++) {
        x[i] = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, x[i], top));
        rows[i] = sizes[i] == 1 ? x[i] : ir_reduce(b, IR_REDUCE_SUM, x[i], 3);
    }
    struct ir_op *total = ir_binary(b, IR_ADD, rows[1], rows[0]);
    for (int i = 0; i < 2; i++)
        x[i] = ir_matmul(b, ir_binary(b, IR_DIV, x[i], total),
                         ir_slice(b, in.values, 3, starts[i], sizes[i]), false, true);
    return ir_binary(b, IR_ADD, x[0], x[1]);
}

static struct attention build(struct trial *t, enum spelling spelling, int queries, bool masked)
{
    struct ir_builder *b = &t->b;
    int heads = spelling < FOLDED_HEADS ? KEY_HEADS : HEADS;
    struct ir_op *q = trial_input(t, IR_F16, IR_INTS(1, heads, queries, SIZE));
    struct ir_op *k = trial_input(t, IR_F16, IR_INTS(1, KEY_HEADS, KEYS, SIZE));
    struct ir_op *v = trial_input(t, IR_F16, IR_INTS(1, KEY_HEADS, SIZE, KEYS));
    struct ir_op *mask = masked ? trial_input(t, IR_F16, IR_INTS(queries, KEYS)) : NULL;
    struct attention ports = {k, v, mask};
    if (spelling == CACHED) {
        k = cut_and_join(b, k, 2);
        v = cut_and_join(b, v, 3);
    }
    struct ir_op *x;
    if (spelling == SDPA) {
        x = ir_build(b, IR_SDPA, (struct ir_op *[]){q, k, ir_swap_axes(b, v, 2, 3), mask},
                     3 + masked, NULL);
    } else if (spelling == TWO_PARTS) {
        x = attend_in_two_parts(b, q, ports);
    } else if (spelling == CHANNEL_FIRST) {
        x = ir_matmul(b, k, ir_with_number(b, IR_DIV, q, 4), false, true);
        x = softmax(b, x, mask ? ir_swap_axes(b, mask, 0, 1) : NULL, 2);
        x = ir_matmul(b, v, x, false, false);
    } else {
        x = ir_matmul(b, ir_reshape(b, q, IR_INTS(1, KEY_HEADS, -1, SIZE)), k, false, true);
        x = ir_with_number(b, IR_MUL, ir_reshape(b, x, IR_INTS(1, heads, queries, KEYS)), 0.25);
        x = softmax(b, x, mask, 3);
        if (spelling == WEIGHTS_ARE_READ)
            trial_output(t, x);
        x = ir_matmul(b, ir_reshape(b, x, IR_INTS(1, KEY_HEADS, -1, KEYS)), v, false, true);
    }
    trial_output(t, x);
    return ports;
}

static void fill_mask(struct ir_tensor *mask, enum pattern pattern)
{
    for (int64_t i = 0; i < ir_tensor_count(mask); i++) {
        int64_t query = i / KEYS, key = i % KEYS;
        if (pattern == CAUSAL && key > query)
            ir_tensor_set(mask, i, -30000);
        if (pattern == ISLANDS && key > 3 && key < KEYS - 1)
            ir_tensor_set(mask, i, -65504);
        if (pattern == ONE_ROW_HIDDEN && (key > 10 || query == 0))
            ir_tensor_set(mask, i, -INFINITY);
    }
}

/* Attention is a step, and it reads the keys where they were given. */
static bool is_fused(const struct cpu_plan *plan)
{
    const struct cpu_step *step = plan->steps;
    while (step && !step->node)
        step = step->next;
    return step && step->node->inputs[CPU_KEYS].node->kind == CPU_NODE_SOURCE;
}

/* A NaN among the hidden keys or values would spread if they were read. */
static void check_hidden_is_unread(struct trial *t, struct cpu_machine *machine,
                                   struct attention attention)
{
    ir_tensor_set(trial_tensor(t, attention.keys), 50 * SIZE, NAN);
    ir_tensor_set(trial_tensor(t, attention.values), 50, NAN);
    CHECK(trial_run(t, machine));
    CHECK_INT(ir_tensor_find_nonfinite(&t->tensors[t->port_count - 1]), -1);
}

static void check(struct cpu_machine *machine, enum spelling spelling, enum pattern pattern,
                  int queries)
{
    if (spelling == TWO_PARTS && pattern == ONE_ROW_HIDDEN) /* That spelling makes a NaN of it. */
        return;
    struct trial t;
    trial_init(&t, 0);
    struct attention attention = build(&t, spelling, queries, pattern != NO_MASK);
    if (attention.mask)
        fill_mask(trial_tensor(&t, attention.mask), pattern);
    trial_plan(&t, machine);
    if (!CHECK(trial_run(&t, machine) && trial_matches(&t)) ||
        !CHECK(is_fused(&t.plan) == (spelling != WEIGHTS_ARE_READ)))
        printf("%s: spelling %d, pattern %d, %d queries\n", machine->kernels->name, spelling,
               pattern, queries);
    if (pattern == ISLANDS && spelling != WEIGHTS_ARE_READ)
        check_hidden_is_unread(&t, machine, attention);
    trial_fini(&t);
}

/* A few queries over a long cache, whose keys are cut into slices. Some are hidden in the middle
 * and at the end, and `hidden_row` has none to see. */
static void check_long_cache(struct cpu_machine *machines, int64_t queries, int64_t size,
                             int64_t hidden_row)
{
    enum { LONG = 700 };
    struct trial t;
    trial_init(&t, 1);
    struct ir_op *operands[] = {trial_input(&t, IR_F16, IR_INTS(1, 2, queries, size)),
                                trial_input(&t, IR_F16, IR_INTS(1, 2, LONG, size)),
                                trial_input(&t, IR_F16, IR_INTS(1, 2, LONG, size)),
                                trial_input(&t, IR_F16, IR_INTS(queries, LONG))};
    for (int64_t i = 0; i < queries * LONG; i++) {
        int64_t key = i % LONG;
        if ((key > 100 && key < 250) || (key > 600 && key < LONG - 1) || i / LONG == hidden_row ||
            (i / LONG == 1 && key < 400))
            ir_tensor_set(trial_tensor(&t, operands[3]), i, -INFINITY);
    }
    struct ir_tensor *result =
        trial_tensor(&t, trial_output(&t, ir_build(&t.b, IR_SDPA, operands, 4, NULL)));
    struct ir_tensor first = {0};
    for (int i = 0; i < 2; i++) {
        trial_plan(&t, &machines[i]);
        CHECK(trial_run(&t, &machines[i]));
        if (i == 0)
            REQUIRE(trial_matches(&t) && ir_tensor_copy(result, &first, &t.err));
    }
    CHECK(memcmp(result->data, first.data, ir_tensor_bytes(result)) == 0);
    ir_tensor_release(&first);
    trial_fini(&t);
}

static void test_long_caches(void)
{
    struct cpu_machine machines[2];
    struct ir_error err;
    REQUIRE(cpu_machine_init(&machines[0], 1, &err) && cpu_machine_init(&machines[1], 3, &err));
    for (int set = 0; cpu_kernels_available(set); set++) {
        machines[0].kernels = machines[1].kernels = cpu_kernels_available(set);
        check_long_cache(machines, 1, 80, CPU_NONE);
        check_long_cache(machines, 5, 64, CPU_NONE);
        check_long_cache(machines, 4, 22, 2);
        check_long_cache(machines, 290, 5, 2); /* So many that the keys are packed first. */
    }
    cpu_machine_fini(&machines[0]);
    cpu_machine_fini(&machines[1]);
}

int main(void)
{
    struct cpu_machine machine;
    struct ir_error err;
    REQUIRE(cpu_machine_init(&machine, 2, &err));
    for (int set = 0; (machine.kernels = cpu_kernels_available(set)); set++) {
        for (enum spelling spelling = 0; spelling < SPELLING_COUNT; spelling++) {
            for (enum pattern pattern = 0; pattern < PATTERN_COUNT; pattern++) {
                check(&machine, spelling, pattern, 1);
                check(&machine, spelling, pattern, 53);
            }
        }
    }
    cpu_machine_fini(&machine);
    test_long_caches();
    return check_status();
}

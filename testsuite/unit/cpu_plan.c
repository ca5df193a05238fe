// RUN: %self
/* What a plan promises beyond right answers: fusion, reuse of memory, no allocation in a run, and
 * the same bits from any number of threads. */
#include "runtime/cpu/steps.h"
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <stdio.h>
#include <stdlib.h>

/* glibc lets a program stand in for malloc, unless a sanitizer has done so already. */
#if defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS true
static _Atomic int allocation_count;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    allocation_count++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    allocation_count++;
    return __libc_calloc(count, size);
}

int posix_memalign(void **out, size_t alignment, size_t size)
{
    allocation_count++;
    return (*out = __libc_memalign(alignment, size)) ? 0 : -1;
}
#else
#define COUNTS_ALLOCATIONS false
static const int allocation_count = 0;
#endif

enum { CHANNELS = 112 };

static struct ir_op *dense(struct trial *t, struct ir_op *x, struct ir_op *w)
{
    x = ir_build(&t->b, IR_CONV, (struct ir_op *[]){x, w}, 2, NULL);
    return ir_unary(&t->b, IR_TANH, ir_with_number(&t->b, IR_MUL, x, 0.0625));
}

/* Each layer is a norm, a projection with its epilogue, and attention. */
static struct ir_op *build_layers(struct trial *t, int layers, int tokens)
{
    struct ir_op *x = trial_input(t, IR_F16, IR_INTS(1, CHANNELS, 1, tokens));
    struct ir_op *w = trial_input(t, IR_F16, IR_INTS(CHANNELS, CHANNELS));
    for (int i = 0; i < layers; i++) {
        x = dense(t, ir_build(&t->b, IR_LAYER_NORM, &x, 1, NULL), w);
        x = ir_swap_axes(&t->b, ir_reshape(&t->b, x, IR_INTS(1, 4, -1, tokens)), 2, 3);
        x = ir_build(&t->b, IR_SDPA, (struct ir_op *[]){x, x, x}, 3, NULL);
        x = ir_reshape(&t->b, ir_swap_axes(&t->b, x, 2, 3), IR_INTS(1, CHANNELS, 1, tokens));
    }
    return trial_output(t, dense(t, x, w));
}

static void test_steps_and_memory(void)
{
    enum { LAYERS = 20, TOKENS = 64 };
    struct trial t;
    struct cpu_machine machine;
    trial_init(&t, 1);
    build_layers(&t, LAYERS, TOKENS);
    REQUIRE(cpu_machine_init(&machine, 1, &t.err));
    trial_plan(&t, &machine);

    int steps = 0;
    for (const struct cpu_step *step = t.plan.steps; step; step = step->next)
        steps++;
    CHECK_INT(steps, 3 * LAYERS + 1);
    CHECK_INT(machine.areas[CPU_AREA_VALUES].floats, 2 * CHANNELS * TOKENS);
    cpu_machine_fini(&machine);
    trial_fini(&t);
}

static void test_runs(int tokens)
{
    struct trial t;
    trial_init(&t, 2);
    struct ir_tensor *result = trial_tensor(&t, build_layers(&t, 1, tokens)), first = {0};
    for (int threads = 1; threads <= 7; threads += 3) {
        struct cpu_machine machine;
        REQUIRE(cpu_machine_init(&machine, threads, &t.err));
        trial_plan(&t, &machine);
        memset(result->data, 0, ir_tensor_bytes(result));
        int before = allocation_count;
        CHECK(trial_run(&t, &machine));
        CHECK_INT(allocation_count, before);
        CHECK(before > 0 || !COUNTS_ALLOCATIONS);
        if (threads == 1)
            REQUIRE(trial_matches(&t) && ir_tensor_copy(result, &first, &t.err));
        CHECK(memcmp(result->data, first.data, ir_tensor_bytes(result)) == 0);
        cpu_machine_fini(&machine);
    }
    ir_tensor_release(&first);
    trial_fini(&t);
}

/* Far more ops than one fused loop holds, whose first values are read again at the end. */
static void test_long_chain(struct cpu_machine *machine)
{
    struct trial t;
    trial_init(&t, 3);
    struct ir_op *x = trial_input(&t, IR_F32, IR_INTS(3, 21));
    struct ir_op *values[3000];
    for (size_t i = 0; i < IR_COUNT_OF(values); i++)
        x = values[i] = ir_with_number(&t.b, IR_ADD, x, i % 2 ? 1 : -1);
    for (size_t i = 0; i < IR_COUNT_OF(values); i++)
        x = ir_binary(&t.b, i % 2 ? IR_ADD : IR_SUB, x, values[i]);
    trial_output(&t, x);
    trial_plan(&t, machine);
    CHECK(trial_run(&t, machine) && trial_matches(&t));
    trial_fini(&t);
}

static void test_bad_id(struct cpu_machine *machine)
{
    struct trial t;
    trial_init(&t, 4);
    struct ir_op *table = trial_input(&t, IR_F16, IR_INTS(5, 300));
    struct ir_op *ids = trial_input(&t, IR_I32, IR_INTS(3));
    trial_output(&t, ir_build(&t.b, IR_GATHER, (struct ir_op *[]){table, ids}, 2, NULL));
    trial_plan(&t, machine);
    ir_tensor_set(trial_tensor(&t, ids), 2, 4);
    CHECK(trial_run(&t, machine) && trial_matches(&t));
    ir_tensor_set(trial_tensor(&t, ids), 2, 5);
    CHECK(!trial_run(&t, machine));
    CHECK_CONTAINS(t.err.message, "id 5 at position 2 is out of range; the table has 5 entries");
    ir_tensor_set(trial_tensor(&t, ids), 0, -1);
    CHECK(!trial_run(&t, machine));
    CHECK_CONTAINS(t.err.message, "id -1 at position 0");
    trial_fini(&t);
}

int main(void)
{
    if (!COUNTS_ALLOCATIONS)
        puts("counting allocations is skipped: it needs gcc, glibc and no sanitizer");
    test_steps_and_memory();
    test_runs(1);
    test_runs(275);

    struct cpu_machine machine;
    struct ir_error err;
    CHECK(!cpu_machine_init(&machine, 100000, &err));
    REQUIRE(cpu_machine_init(&machine, 0, &err));
    test_long_chain(&machine);
    test_bad_id(&machine);
    cpu_machine_fini(&machine);
    return check_status();
}

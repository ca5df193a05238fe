// RUN: %self
/* Graphs with a compressed weight, against the evaluator on its expansion; and which of them read
 * the codes where they lie. The numbers are such that rounding to integers loses nothing. */
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include "runtime/cpu/steps.h"

#include <stdio.h>
#include <stdlib.h>

/* A thread's piece must hold several groups for each part that is streamed side by side. */
enum { ROWS = 144, GROUP_ROWS = 2 };

struct setup {
    struct trial t;
    struct rt_compressed weight;
    float numbers[ROWS * 256];
    int64_t columns, tokens;
};

static struct ir_op *weight(struct setup *s, struct ir_ints shape)
{
    struct trial *t = &s->t;
    enum ir_storage storage = s->weight.storage;
    int bits = ir_encodings[storage].bits;
    bool scaled = storage == IR_STORE_I8;
    struct ir_op *op = trial_input(t, IR_F32, shape);
    int64_t count = ir_type_count(op->type);
    void *codes = calloc(ir_storage_packed_bytes(storage, (uint64_t)count), 1);
    REQUIRE(codes);
    for (size_t i = 0; i < IR_COUNT_OF(s->numbers); i++)
        s->numbers[i] = (float)(ir_random_below(&t->random, 255) - 127) / (scaled ? 8192 : 128);
    for (int64_t i = 0; i < count; i++) {
        int64_t code = ir_random_below(&t->random, 1 << bits) - (scaled ? 128 : 0);
        int64_t row = i / (count / ROWS);
        ir_storage_store(storage, codes, i, (double)code);
        ir_tensor_set(trial_tensor(t, op), i,
                      scaled ? s->numbers[row] * (double)code
                             : s->numbers[(row / GROUP_ROWS << bits) + code]);
    }
    s->weight = (struct rt_compressed){storage,
                                       codes,
                                       ROWS,
                                       count / ROWS,
                                       scaled ? s->numbers : NULL,
                                       scaled ? NULL : s->numbers,
                                       scaled ? 1 : GROUP_ROWS};
    t->compressed[t->port_count - 1] = &s->weight;
    return op;
}

static struct ir_op *activations(struct setup *s, struct ir_ints shape)
{
    struct ir_op *op = trial_input(&s->t, IR_F16, shape);
    for (int64_t i = 0; i < ir_type_count(op->type); i++)
        ir_tensor_set(trial_tensor(&s->t, op), i,
                      (double)(ir_random_below(&s->t.random, 512) - 256) / 256);
    return ir_cast(&s->t.b, op, IR_F32);
}

static struct ir_op *apply(struct setup *s, enum ir_opcode opcode, struct ir_op *x, struct ir_op *y)
{
    return ir_build(&s->t.b, opcode, (struct ir_op *[]){x, y}, 2, NULL);
}

static struct ir_op *linear(struct setup *s)
{
    return apply(s, IR_LINEAR, activations(s, IR_INTS(2, s->tokens, s->columns)),
                 weight(s, IR_INTS(ROWS, s->columns)));
}

static struct ir_op *pointwise_conv_and_more(struct setup *s)
{
    struct ir_op *y = apply(s, IR_CONV, activations(s, IR_INTS(2, s->columns, 1, s->tokens)),
                            weight(s, IR_INTS(ROWS, s->columns, 1, 1)));
    return apply(s, IR_ADD, y, activations(s, IR_INTS(ROWS, 1, s->tokens)));
}

static struct ir_op *some_rows(struct setup *s)
{
    struct ir_op *w = ir_slice(&s->t.b, weight(s, IR_INTS(ROWS, s->columns)), 0, 7, 30);
    return apply(s, IR_MATMUL, w, activations(s, IR_INTS(s->columns, s->tokens)));
}

static struct ir_op *tied_table(struct setup *s)
{
    struct ir_op *w = weight(s, IR_INTS(ROWS, s->columns));
    struct ir_op *ids = trial_input(&s->t, IR_I32, IR_INTS(s->tokens));
    for (int64_t i = 0; i < s->tokens; i++)
        ir_tensor_set(trial_tensor(&s->t, ids), i, (double)((ROWS - 1 + 5 * i) % ROWS));
    trial_output(&s->t, apply(s, IR_GATHER, w, ids));
    return apply(s, IR_LINEAR, activations(s, IR_INTS(s->tokens, s->columns)), w);
}

static struct ir_op *forward_and_twice_backward(struct setup *s)
{
    struct ir_op *w = weight(s, IR_INTS(ROWS, s->columns));
    trial_output(&s->t, apply(s, IR_LINEAR, activations(s, IR_INTS(s->tokens, s->columns)), w));
    trial_output(&s->t, apply(s, IR_MATMUL, activations(s, IR_INTS(s->tokens, ROWS)), w));
    return apply(s, IR_MATMUL, activations(s, IR_INTS(3, ROWS)), w);
}

static struct ir_op *some_columns(struct setup *s)
{
    struct ir_op *w = ir_slice(&s->t.b, weight(s, IR_INTS(ROWS, s->columns)), 1, 8, 16);
    return apply(s, IR_LINEAR, activations(s, IR_INTS(s->tokens, 16)), w);
}

static struct ir_op *conv_with_windows(struct setup *s)
{
    return apply(s, IR_CONV, activations(s, IR_INTS(1, 3, 5, 2 + s->tokens)),
                 weight(s, IR_INTS(ROWS, 3, 3, 3)));
}

static struct ir_op *itself(struct setup *s)
{
    return weight(s, IR_INTS(ROWS, s->columns));
}

static const struct {
    struct ir_op *(*build)(struct setup *s);
    bool expands;
} graphs[] = {
    {linear, false},           {pointwise_conv_and_more, false},
    {some_rows, false},        {tied_table, false},
    {some_columns, true},      {forward_and_twice_backward, true},
    {conv_with_windows, true}, {itself, true},
};

static void check_graph(struct cpu_machine *machine, size_t index, enum ir_storage storage,
                        int64_t columns, int64_t tokens)
{
    static struct setup s;
    s = (struct setup){.weight.storage = storage, .columns = columns, .tokens = tokens};
    trial_init(&s.t, index);
    trial_output(&s.t, graphs[index].build(&s));
    trial_plan(&s.t, machine);
    memset(s.numbers, 0, sizeof s.numbers); /* The plan has its own. */
    int expansions = 0;
    for (const struct cpu_step *step = s.t.plan.steps; step; step = step->next)
        expansions += step->node && step->node->kind == CPU_NODE_EXPAND;
    bool rows_start_on_bytes = columns * ir_encodings[storage].bits % 8 == 0;
    if (!CHECK_INT(expansions, graphs[index].expands || !rows_start_on_bytes) ||
        !CHECK(trial_run(&s.t, machine) && trial_matches(&s.t)))
        printf("graph %zu, %s, %d columns, %d tokens\n", index, ir_encodings[storage].mil_name,
               (int)columns, (int)tokens);
    free((void *)s.weight.codes);
    trial_fini(&s.t);
}

int main(void)
{
    const enum ir_storage storages[] = {IR_STORE_I8, IR_STORE_U8, IR_STORE_U6, IR_STORE_U4,
                                        IR_STORE_U2};
    struct cpu_machine machine;
    struct ir_error err;
    REQUIRE(cpu_machine_init(&machine, 2, &err));
    for (size_t graph = 0; graph < IR_COUNT_OF(graphs); graph++) {
        for (size_t i = 0; i < IR_COUNT_OF(storages); i++) {
            check_graph(&machine, graph, storages[i], 64, 1);
            check_graph(&machine, graph, storages[i], 72, 12);
            check_graph(&machine, graph, storages[i], 24, 35);
            check_graph(&machine, graph, storages[i], 27, 2);
        }
    }
    cpu_machine_fini(&machine);
    return check_status();
}

// RUN: %self
/* Seeded random graphs of every op, type and awkward shape, on each kernel set in turn, against
 * the evaluator. An argument gives another number of graphs. */
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <stdio.h>
#include <stdlib.h>

enum { OPS_PER_GRAPH = 14, MAX_ELEMENTS = 6000 };

#define ONE_OF(t, ...) ((int64_t[]){__VA_ARGS__})[below(t, IR_COUNT_OF(((int64_t[]){__VA_ARGS__})))]

static int64_t below(struct trial *t, int64_t limit)
{
    return ir_random_below(&t->random, limit);
}

static int64_t any_size(struct trial *t)
{
    return ONE_OF(t, 1, 1, 2, 3, 4, 6, 13, 16, 19, 32, 50, 70);
}

static struct ir_op *build(struct trial *t, enum ir_opcode opcode, union ir_attrs attrs,
                           struct ir_op *x, struct ir_op *y, struct ir_op *z)
{
    return ir_build(&t->b, opcode, (struct ir_op *[]){x, y, z}, 1 + (y != NULL) + (z != NULL),
                    &attrs);
}

/* An input that broadcasts to x. */
static struct ir_op *partner(struct trial *t, const struct ir_op *x, enum ir_dtype dtype)
{
    struct ir_ints shape = ir_shape_of(x->type);
    for (int axis = 0; axis < shape.count; axis++)
        shape.at[axis] = below(t, 3) ? shape.at[axis] : 1;
    return trial_input(t, dtype, shape);
}

/* Only functions that do not magnify a rounding error on these arguments. */
static struct ir_op *grow_unary(struct trial *t, struct ir_op *x)
{
    struct ir_op *positive = ir_with_number(&t->b, IR_ADD, ir_unary(&t->b, IR_ABS, x), 1);
    switch (below(t, 5)) {
    case 0:
        return ir_unary(&t->b, ONE_OF(t, IR_LOG, IR_SQRT, IR_RSQRT), positive);
    case 1:
        return ir_unary(&t->b, ONE_OF(t, IR_EXP, IR_SIN, IR_COS), ir_clip(&t->b, x, -2, 1));
    case 2:
        return ir_binary(&t->b, IR_DIV, x,
                         ir_with_number(&t->b, IR_POW, positive, (double)ONE_OF(t, -1, 2)));
    case 3:
        return build(t, IR_GELU, (union ir_attrs){.gelu = {(int)below(t, 2)}}, x, NULL, NULL);
    default:
        return ir_unary(
            &t->b, ONE_OF(t, IR_NEG, IR_ABS, IR_TANH, IR_SIGMOID, IR_RELU, IR_SILU, IR_ERF), x);
    }
}

/* Comparisons and casts jump, so they get inputs, which have no rounding error. */
static struct ir_op *grow_exact(struct trial *t, struct ir_op *x)
{
    enum ir_dtype dtype = ONE_OF(t, IR_F32, IR_I32);
    struct ir_op *a = partner(t, x, dtype), *b = partner(t, x, dtype);
    a = ir_with_number(&t->b, IR_MUL, a, dtype == IR_I32 ? 2000000001 : 4);
    if (below(t, 2))
        return ir_cast(&t->b, ir_cast(&t->b, b, ONE_OF(t, IR_F16, IR_I32, IR_BOOL)),
                       x->type->dtype);
    struct ir_op *condition = ir_binary(&t->b, ONE_OF(t, IR_LESS, IR_GREATER, IR_EQUAL), a, b);
    trial_output(t, ir_unary(&t->b, ONE_OF(t, IR_NEG, IR_ABS), ir_binary(&t->b, IR_SUB, b, a)));
    return ir_select(&t->b, condition, x, partner(t, x, x->type->dtype));
}

static struct ir_op *grow_reduction(struct trial *t, struct ir_op *x, int axis)
{
    union ir_attrs attrs = {.reduce = {IR_INTS(axis), below(t, 4) != 0}};
    switch (below(t, 6)) {
    case 0:
        return build(t, IR_SOFTMAX, (union ir_attrs){.softmax = {axis}}, x, NULL, NULL);
    case 1: {
        struct ir_op *gain = trial_input(t, x->type->dtype, IR_INTS(x->type->dims[axis]));
        bool centres = below(t, 2);
        return build(t, centres ? IR_LAYER_NORM : IR_RMS_NORM,
                     (union ir_attrs){.norm = {.axis = axis, .eps = 0.5}}, x, gain,
                     centres ? gain : NULL);
    }
    case 2:
        attrs.reduce.axes = IR_INTS(axis, below(t, x->type->rank));
        break;
    case 3:
        return ir_binary(&t->b, IR_SUB, x, ir_reduce(&t->b, IR_REDUCE_MAX, x, axis));
    }
    return build(t, ONE_OF(t, IR_REDUCE_SUM, IR_REDUCE_MEAN, IR_REDUCE_MAX), attrs, x, NULL, NULL);
}

static struct ir_op *grow_reshape(struct trial *t, struct ir_op *x)
{
    struct ir_ints shape = {.count = 1 + (int)below(t, IR_MAX_RANK)};
    int64_t rest = ir_type_count(x->type);
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t size = axis < shape.count - 1 ? any_size(t) : rest;
        shape.at[axis] = rest % size ? 1 : size;
        rest /= shape.at[axis];
    }
    return ir_reshape(&t->b, x, shape);
}

/* Random ids are 0 or 1. */
static struct ir_op *grow_lookup(struct trial *t, struct ir_op *table, int axis)
{
    union ir_attrs attrs = {.gather = {axis}};
    struct ir_op *ids = trial_input(t, IR_I32, IR_INTS(any_size(t)));
    struct ir_op *entries = build(t, IR_GATHER, attrs, table, ids, NULL);
    return below(t, 2) ? entries : build(t, IR_SCATTER_ADD, attrs, table, ids, entries);
}

static struct ir_op *grow_layout(struct trial *t, struct ir_op *x, int axis)
{
    int64_t size = x->type->dims[axis], start = below(t, size);
    union ir_attrs attrs = {.tile = {ir_shape_of(x->type)}};
    switch (below(t, 9)) {
    case 0:
        return ir_slice(&t->b, x, axis, start, 1 + below(t, size - start));
    case 1:
        return ir_pad(&t->b, x, axis, below(t, 3), below(t, 20), 1);
    case 2:
        return ir_concat(&t->b, (struct ir_op *[]){x, ir_slice(&t->b, x, axis, start, 1), x}, 3,
                         axis);
    case 3:
        for (int i = 0; i < x->type->rank; i++)
            attrs.tile.reps.at[i] = ONE_OF(t, 1, 1, 3);
        return build(t, IR_TILE, attrs, x, NULL, NULL);
    case 4:
        return grow_lookup(t, ir_pad(&t->b, x, axis, 0, size == 1, 0), axis);
    case 5:
        return grow_reshape(t, x);
    case 6: /* A concat in disguise, or where the two overlap a plain sum. */
        start = size - 1 + below(t, 3);
        return ir_binary(&t->b, IR_ADD, ir_pad(&t->b, x, axis, 0, start, 0),
                         ir_pad(&t->b, x, axis, start, 0, 0));
    default:
        return ir_swap_axes(&t->b, x, axis, (int)below(t, x->type->rank));
    }
}

static struct ir_op *grow_conv(struct trial *t, struct ir_op *x)
{
    union ir_attrs attrs = ir_op_table[IR_CONV].attrs->defaults;
    int64_t channels = x->type->dims[1], outputs = any_size(t);
    struct ir_ints filter = IR_INTS(outputs, channels);
    if (below(t, 2)) {
        attrs.conv.groups = channels % 2 ? ONE_OF(t, 1, channels) : 2;
        outputs = attrs.conv.groups * ONE_OF(t, 1, 3);
        filter = IR_INTS(outputs, channels / attrs.conv.groups, 1 + below(t, 3), 1 + below(t, 3));
        attrs.conv.pad = IR_INTS(below(t, 2), below(t, 3), below(t, 3), below(t, 2));
        attrs.conv.strides = IR_INTS(1 + below(t, 2), 1 + below(t, 3));
        attrs.conv.dilations = IR_INTS(1 + below(t, 2), 1 + below(t, 2));
    }
    struct ir_op *bias = below(t, 2) ? trial_input(t, x->type->dtype, IR_INTS(outputs)) : NULL;
    bool transposed = below(t, 3) == 0;
    if (transposed) {
        filter.at[0] = channels;
        filter.at[1] = outputs / attrs.conv.groups;
    }
    return build(t, transposed ? IR_CONV_TRANSPOSE : IR_CONV, attrs, x,
                 trial_input(t, x->type->dtype, filter), bias);
}

static struct ir_op *grow_product(struct trial *t, struct ir_op *x)
{
    int rank = x->type->rank;
    if (rank == 4 && below(t, 2))
        return grow_conv(t, x);
    bool turn = rank > 1 && below(t, 2);
    int64_t depth = x->type->dims[rank - 1 - turn], size = any_size(t);
    struct ir_op *w = trial_input(t, x->type->dtype, IR_INTS(size, depth));
    switch (below(t, 5)) {
    case 0:
        return build(t, IR_LINEAR, (union ir_attrs){0}, x, w,
                     trial_input(t, x->type->dtype, IR_INTS(size)));
    case 1:
        return ir_matmul(&t->b, w, x, false, !turn);
    case 2:
        return ir_matmul(&t->b, x, ir_unary(&t->b, IR_TANH, x), turn, !turn);
    case 3:
        return ir_matmul(&t->b, x, trial_input(t, x->type->dtype, IR_INTS(depth)), turn, false);
    default:
        return ir_matmul(&t->b, x, w, turn, true);
    }
}

/* A new value from x, or poison where the op does not take it. */
static struct ir_op *grow(struct trial *t, struct ir_op *x, struct ir_op *other)
{
    int rank = x->type->rank;
    enum ir_opcode binary = ONE_OF(t, IR_ADD, IR_SUB, IR_MUL, IR_MAXIMUM, IR_MINIMUM);
    switch (below(t, rank ? 10 : 5)) {
    case 0:
        return grow_unary(t, x);
    case 1:
        return grow_exact(t, x);
    case 2:
        return ir_binary(&t->b, binary, partner(t, x, x->type->dtype), x);
    case 3:
        return ir_binary(&t->b, binary, x, other);
    case 4:
        return grow_reshape(t, x);
    case 5:
    case 6:
        return grow_layout(t, x, (int)below(t, rank));
    case 7:
        return grow_reduction(t, x, (int)below(t, rank));
    default:
        /* Scaled down, or a chain of products would outgrow any tolerance. */
        return ir_with_number(&t->b, IR_MUL, grow_product(t, x), 0.125);
    }
}

static void build_graph(struct trial *t)
{
    struct ir_ints shape = {.count = (int)ONE_OF(t, 0, 1, 2, 3, 4, 4, 4, 6)};
    for (int64_t axis = shape.count - 1, room = MAX_ELEMENTS; axis >= 0; axis--) {
        shape.at[axis] = ir_min(any_size(t), room);
        room /= shape.at[axis];
    }
    enum ir_dtype dtype = ONE_OF(t, IR_F16, IR_F16, IR_F16, IR_F32, IR_F32, IR_I32, IR_BOOL);
    struct ir_op *values[OPS_PER_GRAPH + 1] = {trial_input(t, dtype, shape)};
    int count = 1;
    for (int i = 0; i < OPS_PER_GRAPH; i++) {
        struct ir_op *x = values[below(t, 4) ? count - 1 : below(t, count)];
        struct ir_op *value = grow(t, x, values[below(t, count)]);
        if (value != t->b.graph->poison && ir_type_count(value->type) <= MAX_ELEMENTS)
            values[count++] = value;
    }
    for (int i = 0; i < count; i++)
        if (i == count - 1 || !values[i]->uses || below(t, 8) == 0)
            trial_output(t, values[i]);
}

int main(int argc, char **argv)
{
    long graph_count = argc > 1 ? strtol(argv[1], NULL, 10) : 600;
    int set_count = 0;
    while (cpu_kernels_available(set_count))
        set_count++;
    for (long seed = 0; seed < graph_count; seed++) {
        struct trial trial;
        trial_init(&trial, (uint64_t)seed);
        build_graph(&trial);

        /* A fresh machine has only the scratch memory that this plan asks for. */
        struct cpu_machine machine;
        REQUIRE(cpu_machine_init(&machine, 1 + seed % 2, &trial.err));
        machine.kernels = cpu_kernels_available((int)(seed / 2 % set_count));
        trial_plan(&trial, &machine);
        if (!CHECK(trial_run(&trial, &machine) && trial_matches(&trial)))
            printf("seed %ld, %s\n", seed, machine.kernels->name);
        cpu_machine_fini(&machine);
        trial_fini(&trial);
    }
    return check_status();
}

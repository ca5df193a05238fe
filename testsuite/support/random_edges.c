/* Recipes at the edges of fp16: guards against zero, tiny and huge constants, masks, positions and
 * ids. They are in f32, and their values need not be tame. Each draw is a statement of its own. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "testsuite/support/random_graph.h"

#include <float.h>
#include <math.h>

#define ANY_OF(g, ...) \
    ((double[]){__VA_ARGS__}[generator_below(g, IR_COUNT_OF(((double[]){__VA_ARGS__})))])

static struct ir_op *widened(struct generator *g, struct ir_op *x)
{
    g->wild = true;
    return ir_cast(&g->b, x, IR_F32);
}

static struct ir_op *number(struct generator *g, double value)
{
    return ir_scalar(&g->b, IR_F32, value);
}

static struct ir_op *guarded(struct generator *g, struct ir_op *x, double epsilon)
{
    struct ir_builder *b = &g->b;
    int form = generator_below(g, 5);
    if (form == 0)
        return ir_clip(b, x, epsilon, INFINITY);
    if (form == 1)
        return ir_select(b, ir_with_number(b, IR_EQUAL, x, 0), number(g, epsilon), x);
    return ir_with_number(b, form == 2 ? IR_MAXIMUM : IR_ADD, x, epsilon);
}

/* Zeros where x is negative, and elsewhere nothing near zero. */
static struct ir_op *with_zeros(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    struct ir_op *positive = ir_with_number(b, IR_GREATER, x, 0.13);
    return ir_select(b, positive, x, number(g, 0));
}

static struct ir_op *guard(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    double epsilon = ANY_OF(g, 1e-5, 1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 1e-20, 1e-30);
    struct ir_op *size = x = with_zeros(g, widened(g, x));
    if (generator_one_in(g, 2) && x->type->rank)
        size = ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, x), generator_axis(g, x));
    if (generator_one_in(g, 3))
        size = ir_unary(b, IR_SQRT, size);
    struct ir_op *safe = guarded(g, size, epsilon);
    if (generator_one_in(g, 6))
        safe = ir_broadcast_to(b, safe, ir_shape_of(x->type));
    if (generator_one_in(g, 8))
        safe = ir_binary(b, generator_one_in(g, 2) ? IR_ADD : IR_MUL, safe, guarded(g, x, 1e-8));
    if (generator_one_in(g, 6)) /* A detour by the host draws what follows there too. */
        x = ir_unary(b, IR_ASINH, x);
    switch (generator_below(g, 8)) {
    case 0:
        return ir_unary(b, IR_LOG, safe);
    case 1:
        return ir_binary(b, IR_MUL, x, ir_unary(b, IR_RSQRT, safe));
    case 2:
        return ir_binary(b, IR_DIV, x, ir_unary(b, IR_SQRT, safe));
    case 3:
        return ir_binary(b, IR_MUL, ir_binary(b, IR_DIV, number(g, 1), safe), x);
    case 4:
        return ir_binary(b, IR_DIV, guarded(g, x, epsilon), safe);
    case 5:
        return ir_with_number(b, IR_POW, safe, ANY_OF(g, -0.5, -0.25, 0.25));
    default:
        return ir_binary(b, IR_DIV, x, safe);
    }
}

static struct ir_op *cross_entropy(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    double epsilon = ANY_OF(g, 1e-4, 1e-6);
    struct ir_op *p = ir_cast(b, ir_with_number(b, IR_GREATER, widened(g, x), 0), IR_F32);
    p = ir_clip(b, p, epsilon, 1 - epsilon);
    return ir_unary(b, IR_LOG, ir_binary(b, IR_SUB, number(g, 1), p));
}

static struct ir_op *threshold(struct generator *g, struct ir_op *x)
{
    static const enum ir_opcode orders[] = {IR_LESS, IR_GREATER, IR_LESS_EQUAL, IR_GREATER_EQUAL};
    enum ir_opcode opcode = orders[generator_below(g, 4)];
    struct ir_op *limit = number(g, ANY_OF(g, 1e-8, -1e-8, 1e-30, 1e9, -1e9));
    x = with_zeros(g, widened(g, x));
    return generator_one_in(g, 2) ? ir_binary(&g->b, opcode, x, limit)
                                  : ir_binary(&g->b, opcode, limit, x);
}

/* Out of fp16's range, and sometimes back into it. */
static struct ir_op *rescale(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    double scale = ANY_OF(g, 1e-7, 1e-9, 1e-15, 1e5, 1e6, -1e9, 1e15);
    bool divides = generator_one_in(g, 3);
    x = ir_with_number(b, divides ? IR_DIV : IR_MUL, with_zeros(g, widened(g, x)), scale);
    if (generator_one_in(g, 4) && x->type->rank)
        x = ir_reduce(b, IR_REDUCE_MEAN, x, generator_axis(g, x));
    if (generator_one_in(g, 4))
        x = ir_unary(b, generator_one_in(g, 2) ? IR_NEG : IR_ABS, x);
    int ending = generator_below(g, 6);
    if (ending == 0)
        return ir_unary(b, IR_TANH, x);
    if (ending == 1)
        return ir_binary(b, IR_ADD, x, generator_operand(g, *x->type));
    return ending == 2 ? x : ir_with_number(b, divides ? IR_MUL : IR_DIV, x, scale);
}

/* 0 where `seen` holds and very negative elsewhere, in the ways that exporters write it. */
static struct ir_op *additive_mask(struct generator *g, struct ir_op *seen)
{
    struct ir_builder *b = &g->b;
    double hidden = ANY_OF(g, -1e9, -FLT_MAX, -1e30);
    struct ir_op *m = ir_cast(b, seen, IR_F32);
    int form = generator_below(g, 3);
    if (form == 0)
        return ir_select(b, ir_cast(b, seen, IR_BOOL), number(g, 0), number(g, hidden));
    if (form == 1)
        return ir_with_number(b, IR_MUL, ir_binary(b, IR_SUB, number(g, 1), m), hidden);
    return ir_with_number(b, IR_MUL, ir_with_number(b, IR_SUB, m, 1), -hidden);
}

static struct ir_op *flags(struct generator *g, struct ir_type type)
{
    type.dtype = generator_one_in(g, 2) ? IR_I32 : IR_BOOL;
    return generator_input(g, type);
}

static struct ir_op *masked_softmax(struct generator *g, struct ir_op *x)
{
    x = widened(g, x);
    x = ir_binary(&g->b, IR_ADD, x, additive_mask(g, flags(g, *x->type)));
    return x->type->rank ? ir_unary(&g->b, IR_SOFTMAX, x) : x;
}

static struct ir_op *masked_attention(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    if (x->type->rank != 4)
        return b->graph->poison;
    struct ir_op *operands[4] = {ir_clip(b, widened(g, x), -2, 2)};
    operands[1] = generator_operand(g, *operands[0]->type);
    operands[2] = generator_operand(g, *operands[0]->type);
    struct ir_type scores = {IR_BOOL, 4, {x->type->dims[0], 1, 1, x->type->dims[2]}};
    scores.dims[2] = generator_one_in(g, 2) ? 1 : scores.dims[3];
    struct ir_op *seen = generator_input(g, scores);
    int form = generator_below(g, 3);
    operands[3] = form == 0   ? seen
                  : form == 1 ? additive_mask(g, seen)
                              : ir_select(b, seen, number(g, 0), number(g, -INFINITY));
    return ir_build(b, IR_SDPA, operands, 4,
                    &(union ir_attrs){.sdpa.causal = generator_one_in(g, 2)});
}

static struct ir_op *mean_pooling(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    if (!x->type->rank)
        return b->graph->poison;
    int axis = generator_axis(g, x);
    x = widened(g, x);
    struct ir_op *m = ir_cast(b, flags(g, *x->type), IR_F32);
    struct ir_op *sum = ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, m), axis);
    return ir_binary(b, IR_DIV, sum,
                     ir_clip(b, ir_reduce(b, IR_REDUCE_SUM, m, axis), 1e-9, INFINITY));
}

/* Whole numbers of some thousands, in f32: positions, ids, or a count. */
static struct ir_op *large_integers(struct generator *g, int64_t size)
{
    struct ir_builder *b = &g->b;
    struct ir_type type = {IR_I32, 1, {size}};
    g->wild = true;
    if (generator_one_in(g, 2))
        return ir_cast(b, generator_ids(g, type), IR_F32);
    struct ir_op *x = ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {size}});
    if (generator_one_in(g, 3))
        x = ir_binary(b, IR_ADD, x, ir_cast(b, generator_ids(g, type), IR_F32));
    return size > 2048 ? x : ir_with_number(b, IR_ADD, x, 50249);
}

static struct ir_op *integers(struct generator *g, struct ir_op *x)
{
    static const enum ir_opcode tests[] = {IR_EQUAL, IR_GREATER, IR_LESS_EQUAL, IR_NOT_EQUAL};
    struct ir_builder *b = &g->b;
    int64_t size = (int64_t)ANY_OF(g, 3, 8, 8, 8, 33, 2100, 4099, 16400);
    struct ir_op *p = large_integers(g, size);
    enum ir_opcode test = tests[generator_below(g, 4)];
    if (generator_one_in(g, 4)) {
        struct ir_op *chosen = generator_input(g, (struct ir_type){IR_BOOL, 1, {size}});
        p = ir_select(b, chosen, p, number(g, 0));
    }
    if (generator_one_in(g, 4))
        p = ir_reduce(b, IR_REDUCE_MAX, p, 0);
    switch (generator_below(g, 7)) {
    case 0:
        return ir_with_number(b, test, p, size > 2048 ? 2051 : 50251);
    case 1:
        return ir_cast(b, ir_with_number(b, IR_ADD, p, 1), IR_I32);
    case 2:
        return ir_binary(b, IR_SUB, p, large_integers(g, size));
    case 3:
        return ir_with_number(b, IR_MOD, p, 7);
    case 4:
        return ir_unary(b, IR_SIN, p);
    case 5: {
        struct ir_op *last = ir_slice(b, p, 0, p->type->dims[0] - 1, 1);
        struct ir_op *seen = ir_binary(b, test, ir_with_number(b, IR_SUB, last, 1), p);
        x = ir_reduce_over(b, IR_REDUCE_MAX, widened(g, x), (struct ir_ints){0}, false);
        return ir_select(b, seen, x, number(g, -1));
    }
    default:
        return p;
    }
}

/* Positions times frequencies, as rotary embeddings have them. */
static struct ir_op *angles(struct generator *g, struct ir_op *x)
{
    (void)x;
    struct ir_builder *b = &g->b;
    struct ir_op *p = ir_reshape(b, large_integers(g, 3), IR_INTS(3, 1));
    float rates[] = {1, 0.1F, 0.01F, 0.001F};
    struct ir_op *rate = ir_constant(b, &(struct ir_type){IR_F32, 2, {1, 4}}, rates);
    return ir_unary(b, IR_COS, ir_binary(b, generator_one_in(g, 2) ? IR_MUL : IR_MATMUL, p, rate));
}

generator_recipe *const generator_edge_recipes[] = {
    guard,    guard,    guard,          cross_entropy,    threshold,
    rescale,  rescale,  masked_softmax, masked_attention, mean_pooling,
    integers, integers, angles,
};
const int generator_edge_recipe_count = IR_COUNT_OF(generator_edge_recipes);

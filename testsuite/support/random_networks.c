/* Recipes for the ops of vision and speech networks, and for derivatives. Each draw is a statement
 * of its own. */
#include "passes/grad/grad.h"
#include "testsuite/support/random_graph.h"

#define PICK(g, ...) \
    ((enum ir_opcode[]){__VA_ARGS__}[generator_below(g, IR_INTS(__VA_ARGS__).count)])

static struct ir_op *activation(struct generator *g, struct ir_op *x)
{
    if (generator_one_in(g, 6))
        return ir_binary(&g->b, IR_PRELU, x, generator_partner(g, *x->type));
    if (generator_one_in(g, 4))
        return ir_unary(
            &g->b, PICK(g, IR_TAN, IR_ASIN, IR_ACOS, IR_ATAN, IR_SINH, IR_COSH, IR_ASINH, IR_ATANH),
            ir_clip(&g->b, x, -0.75, 0.75));
    if (generator_one_in(g, 12))
        return ir_unary(&g->b, IR_ACOSH, ir_clip(&g->b, x, 1.25, 9));
    return ir_unary(&g->b,
                    PICK(g, IR_LEAKY_RELU, IR_ELU, IR_THRESHOLDED_RELU, IR_SOFTPLUS, IR_SOFTSIGN,
                         IR_HARD_SIGMOID, IR_HARD_SWISH),
                    x);
}

static struct ir_op *steps(struct generator *g, struct ir_op *x)
{
    if (generator_one_in(g, 3))
        return ir_with_number(&g->b, PICK(g, IR_FLOOR_DIV, IR_TRUNC_DIV, IR_MOD, IR_FMOD), x, 0.75);
    x = ir_unary(&g->b, PICK(g, IR_FLOOR, IR_CEIL, IR_ROUND, IR_SIGN), x);
    return generator_one_in(g, 2) ? x : ir_with_number(&g->b, IR_MUL, x, 0.25);
}

static struct ir_op *logic(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    struct ir_op *test = ir_with_number(b, PICK(g, IR_GREATER_EQUAL, IR_LESS_EQUAL), x, 0.3);
    if (generator_one_in(g, 3))
        test = ir_unary(b, IR_LOGICAL_NOT, test);
    enum ir_opcode opcode = PICK(g, IR_LOGICAL_AND, IR_LOGICAL_OR, IR_LOGICAL_XOR, IR_NOT_EQUAL);
    test = ir_binary(b, opcode, test, generator_partner(g, *test->type));
    return generator_one_in(g, 2) ? test : ir_select(b, test, x, generator_partner(g, *x->type));
}

static struct ir_op *along_an_axis(struct generator *g, struct ir_op *x)
{
    int axis = generator_axis(g, x);
    enum ir_opcode opcode = PICK(g, IR_REDUCE_MIN, IR_REDUCE_PROD, IR_LOG_SOFTMAX, IR_CUMSUM,
                                 IR_ARGMAX, IR_ARGMIN, IR_ARG_TOP_K);
    if (ir_opcode_is(opcode, IR_OP_REDUCES))
        return ir_reduce(&g->b, opcode, x, axis);
    union ir_attrs attrs = ir_default_attrs(opcode);
    if (opcode == IR_ARG_TOP_K) {
        attrs.top_k.k = 1 + generator_below(g, 2);
        attrs.top_k.axis = axis;
    } else {
        attrs.softmax.axis = axis; /* Each of the others has its axis first too. */
    }
    return ir_build(&g->b, opcode, &x, 1, &attrs);
}

static struct ir_op *channel_norm(struct generator *g, struct ir_op *x)
{
    if (x->type->rank < 3)
        return g->b.graph->poison;
    enum ir_opcode opcode = PICK(g, IR_BATCH_NORM, IR_GROUP_NORM, IR_INSTANCE_NORM);
    const struct ir_op_info *info = &ir_op_table[opcode];
    union ir_attrs attrs = ir_default_attrs(opcode);
    attrs.norm.eps = 1e-2;
    attrs.norm.groups = 1 + generator_below(g, 2);
    struct ir_op *operands[5] = {x};
    int count = info->min_operands + generator_below(g, 3);
    for (int i = 1; i < count; i++)
        operands[i] = generator_operand(g, (struct ir_type){x->type->dtype, 1, {x->type->dims[1]}});
    if (opcode == IR_BATCH_NORM)
        operands[2] = ir_unary(&g->b, IR_EXP, operands[2]);
    return ir_build(&g->b, opcode, operands, count, &attrs);
}

static struct ir_op *pool(struct generator *g, struct ir_op *x)
{
    enum ir_opcode opcode =
        PICK(g, IR_MAX_POOL, IR_MAX_POOL, IR_AVG_POOL, IR_AVG_POOL, IR_ARGMAX_POOL);
    union ir_attrs attrs = ir_default_attrs(opcode);
    int axes = generator_one_in(g, 6) ? 0 : x->type->rank - 2;
    for (int i = 0; i < axes; i++) {
        int64_t window = generator_one_in(g, 8) ? 32 : 1 + generator_below(g, 3);
        attrs.pool.window.at[attrs.pool.window.count++] = window;
        attrs.pool.strides.at[attrs.pool.strides.count++] =
            generator_one_in(g, 2) ? window : 1 + generator_below(g, 2);
        attrs.pool.dilations.at[attrs.pool.dilations.count++] = 1 + generator_one_in(g, 8);
        for (int side = 0; side < 2; side++)
            attrs.pool.pad.at[attrs.pool.pad.count++] = window > 1 && generator_one_in(g, 3);
    }
    attrs.pool.ceil_mode = generator_one_in(g, 4);
    attrs.pool.count_pad = opcode == IR_AVG_POOL && generator_one_in(g, 2);
    return ir_build(&g->b, opcode, &x, 1, &attrs);
}

static struct ir_op *resize(struct generator *g, struct ir_op *x)
{
    if (x->type->rank < 2)
        return g->b.graph->poison;
    union ir_attrs attrs = ir_default_attrs(IR_RESIZE);
    for (int axis = x->type->rank - 2; axis < x->type->rank; axis++)
        attrs.resize.sizes.at[attrs.resize.sizes.count++] =
            generator_one_in(g, 2) ? 2 * x->type->dims[axis] : generator_size(g);
    attrs.resize.mode = generator_below(g, 3);
    attrs.resize.coordinates = generator_below(g, 5);
    attrs.resize.rounding = generator_below(g, 4);
    return ir_build(&g->b, IR_RESIZE, &x, 1, &attrs);
}

static struct ir_op *strided_slice(struct generator *g, struct ir_op *x)
{
    int axis = generator_axis(g, x);
    int64_t length = x->type->rank ? x->type->dims[axis] : 1, start = generator_below(g, length);
    int64_t step = generator_below(g, 7) - 3;
    int64_t size = step > 0 ? (length - 1 - start) / step + 1 : step ? start / -step + 1 : 0;
    union ir_attrs attrs = {.strided_slice = {axis, start, size, step}};
    return ir_build(&g->b, IR_STRIDED_SLICE, &x, 1, &attrs);
}

static struct ir_op *pad_border(struct generator *g, struct ir_op *x)
{
    union ir_attrs attrs = {.pad_border.mode = generator_below(g, 4)};
    attrs.pad_border.pad.count = 2 * (1 + generator_axis(g, x));
    for (int i = 0; i < attrs.pad_border.pad.count; i++)
        attrs.pad_border.pad.at[i] = generator_one_in(g, 2) ? 0 : 1 + generator_below(g, 2);
    return ir_build(&g->b, IR_PAD_BORDER, &x, 1, &attrs);
}

static struct ir_op *indexed(struct generator *g, struct ir_op *x)
{
    bool by_rows = generator_one_in(g, 2);
    struct ir_type ids = by_rows ? (struct ir_type){IR_I32, 2, {3, 1}} : *x->type;
    ids.dtype = IR_I32;
    struct ir_op *operands[3] = {x, generator_indices(g, ids)};
    struct ir_op *entries =
        ir_build(&g->b, by_rows ? IR_GATHER_ND : IR_GATHER_ALONG_AXIS, operands, 2, NULL);
    if (generator_one_in(g, 2))
        return entries;
    operands[2] = ir_unary(&g->b, IR_TANH, entries);
    return ir_build(&g->b, by_rows ? IR_SCATTER_ND : IR_SCATTER_ALONG_AXIS, operands, 3, NULL);
}

static struct ir_op *scatter(struct generator *g, struct ir_op *x)
{
    struct ir_op *operands[3] = {x, generator_indices(g, (struct ir_type){IR_I32, 1, {2}})};
    operands[2] = ir_unary(&g->b, IR_NEG, ir_build(&g->b, IR_GATHER, operands, 2, NULL));
    return ir_build(&g->b, IR_SCATTER, operands, 3, NULL);
}

static struct ir_op *recurrent(struct generator *g, struct ir_op *x)
{
    enum ir_opcode opcode = PICK(g, IR_LSTM, IR_GRU, IR_RNN);
    int64_t hidden = 1 + generator_below(g, 3);
    int64_t rows = hidden * (opcode == IR_LSTM ? 4 : opcode == IR_GRU ? 3 : 1);
    if (x->type->rank != 3 || x->type->dims[0] > 8)
        return g->b.graph->poison;
    struct ir_op *operands[3] = {x};
    operands[1] =
        generator_weight(g, (struct ir_type){x->type->dtype, 2, {rows, x->type->dims[2]}});
    operands[2] = generator_weight(g, (struct ir_type){x->type->dtype, 2, {rows, hidden}});
    return ir_build(&g->b, opcode, operands, 3, NULL);
}

/* A 3-D conv over the image as a volume of depth 1, or a sampling of the image. */
static struct ir_op *on_an_image(struct generator *g, struct ir_op *x)
{
    const int64_t *dims = x->type->dims;
    enum ir_opcode opcode = PICK(g, IR_GRID_SAMPLE, IR_CONV3D, IR_CONV3D_TRANSPOSE);
    if (x->type->rank != 4)
        return g->b.graph->poison;
    struct ir_op *operands[2] = {x};
    if (opcode == IR_GRID_SAMPLE) {
        operands[1] = generator_operand(g, (struct ir_type){x->type->dtype, 4, {dims[0], 2, 3, 2}});
    } else {
        operands[0] = ir_reshape(&g->b, x, IR_INTS(dims[0], dims[1], 1, dims[2], dims[3]));
        operands[1] =
            generator_weight(g, (struct ir_type){x->type->dtype, 5, {dims[1], dims[1], 1, 1, 2}});
    }
    return ir_build(&g->b, opcode, operands, 2, NULL);
}

static struct ir_op *derivative_of(struct generator *g, struct ir_op *y, struct ir_op *x)
{
    struct ir_region *region = g->b.region;
    struct ir_map copies = {0};
    struct grad_request request = {
        y, generator_operand(g, *y->type), &x, 1, .confined = true, .copies = &copies};
    struct ir_op *gradient = g->b.graph->poison;
    if (request.dy != gradient && y != gradient)
        grad_build(&g->b, &request, &gradient);
    g->b.region = region;
    ir_map_fini(&copies);
    return gradient;
}

static struct ir_op *derivatives(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    x = ir_clip(b, x, -2, 2);
    struct ir_op *y = ir_unary(b, PICK(g, IR_TANH, IR_SIGMOID, IR_SILU, IR_EXP, IR_ERF), x);
    y = ir_binary(b, IR_MUL, y, generator_one_in(g, 2) ? x : generator_partner(g, *x->type));
    if (generator_one_in(g, 3) && x->type->rank)
        y = ir_unary(b, IR_SOFTMAX, y);
    y = derivative_of(g, y, x);
    return generator_one_in(g, 3) ? y : derivative_of(g, y, x);
}

generator_recipe *const generator_network_recipes[] = {
    activation,  activation, steps,     logic,         along_an_axis, channel_norm,
    pool,        pool,       resize,    strided_slice, pad_border,    indexed,
    derivatives, scatter,    recurrent, on_an_image,
};
const int generator_network_recipe_count = IR_COUNT_OF(generator_network_recipes);

/* What random graphs are made of: every op alone, and the patterns that passes look for. Each draw
 * is a statement of its own, since C leaves the order of arguments open. */
#include "testsuite/support/random_graph.h"

#define PICK(g, ...) \
    ((enum ir_opcode[]){__VA_ARGS__}[generator_below(g, IR_INTS(__VA_ARGS__).count)])

static struct ir_op *build(struct generator *g, enum ir_opcode opcode, struct ir_op *x,
                           union ir_attrs attrs)
{
    return ir_build(&g->b, opcode, &x, 1, &attrs);
}

static struct ir_type vector_of(const struct ir_op *x, int64_t size)
{
    return (struct ir_type){x->type->dtype, 1, {size}};
}

static struct ir_op *positive(struct generator *g, struct ir_op *x)
{
    return ir_with_number(&g->b, IR_ADD, ir_unary(&g->b, IR_ABS, x), 0.5);
}

static struct ir_op *unary(struct generator *g, struct ir_op *x)
{
    if (generator_one_in(g, 4))
        return ir_unary(&g->b, PICK(g, IR_LOG, IR_SQRT, IR_RSQRT), positive(g, x));
    if (generator_one_in(g, 8))
        return ir_clip(&g->b, x, -0.3, 1.25);
    if (generator_one_in(g, 5))
        return build(g, IR_GELU, x, (union ir_attrs){.gelu.mode = generator_below(g, 2)});
    enum ir_opcode opcode = PICK(g, IR_NEG, IR_ABS, IR_EXP, IR_TANH, IR_SIGMOID, IR_RELU, IR_SILU,
                                 IR_ERF, IR_SIN, IR_COS);
    return ir_unary(&g->b, opcode, x);
}

static struct ir_op *binary(struct generator *g, struct ir_op *x)
{
    enum ir_opcode opcode = PICK(g, IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_POW, IR_MAXIMUM, IR_MINIMUM);
    struct ir_op *y = generator_partner(g, *x->type);
    bool swap = generator_one_in(g, 2);
    struct ir_op *left = swap ? y : x, *right = swap ? x : y;
    if (opcode == IR_POW && generator_one_in(g, 2))
        return ir_with_number(&g->b, IR_POW, x, 1 + generator_below(g, 3));
    if (opcode == IR_POW)
        left = positive(g, left);
    if (opcode == IR_DIV)
        right = positive(g, right);
    return ir_binary(&g->b, opcode, left, right);
}

static struct ir_op *choice(struct generator *g, struct ir_op *x)
{
    /* Whether two computed floats are equal is up to rounding, unless one has been clipped. */
    enum ir_opcode opcode = PICK(g, IR_GREATER, IR_LESS, IR_EQUAL);
    struct ir_op *condition = opcode == IR_EQUAL
                                  ? ir_with_number(&g->b, opcode, ir_clip(&g->b, x, -1, 0), 0)
                                  : ir_binary(&g->b, opcode, x, generator_partner(g, *x->type));
    if (generator_one_in(g, 4))
        return condition;
    if (generator_one_in(g, 4))
        condition = generator_partner(g, (struct ir_type){IR_BOOL, 1, {1}});
    struct ir_op *other = generator_partner(g, *x->type);
    return generator_one_in(g, 2) ? ir_select(&g->b, condition, x, other)
                                  : ir_select(&g->b, condition, other, x);
}

static struct ir_op *cast(struct generator *g, struct ir_op *x)
{
    if (!generator_one_in(g, 3))
        return ir_cast(&g->b, x, x->type->dtype == IR_F16 ? IR_F32 : IR_F16);
    struct ir_type type = *x->type;
    type.dtype = generator_one_in(g, 2) ? IR_I32 : IR_BOOL;
    /* With relu ahead, the tolerance sees that a tiny number may round to 0 and so to false. */
    if (generator_one_in(g, 3))
        return ir_cast(&g->b, type.dtype == IR_BOOL ? ir_unary(&g->b, IR_RELU, x) : x, type.dtype);
    return ir_binary(&g->b, IR_ADD, x, ir_cast(&g->b, generator_partner(g, type), x->type->dtype));
}

static struct ir_op *integers(struct generator *g, struct ir_op *x)
{
    struct ir_op *whole = ir_cast(&g->b, x, IR_I32);
    enum ir_opcode opcode = PICK(g, IR_ADD, IR_SUB, IR_MUL, IR_MAXIMUM, IR_MINIMUM, IR_LESS);
    whole = ir_binary(&g->b, opcode, whole, generator_partner(g, *whole->type));
    if (!generator_one_in(g, 3))
        return whole;
    opcode = PICK(g, IR_REDUCE_SUM, IR_REDUCE_MAX);
    return ir_reduce(&g->b, opcode, ir_unary(&g->b, IR_NEG, whole), generator_axis(g, x));
}

static struct ir_op *reduce(struct generator *g, struct ir_op *x)
{
    union ir_attrs attrs = {.reduce.keep_dims = generator_one_in(g, 2)};
    for (int axis = 0; axis < x->type->rank; axis++)
        if (generator_one_in(g, 3))
            attrs.reduce.axes.at[attrs.reduce.axes.count++] = axis;
    return build(g, PICK(g, IR_REDUCE_SUM, IR_REDUCE_MEAN, IR_REDUCE_MAX), x, attrs);
}

static struct ir_op *softmax(struct generator *g, struct ir_op *x)
{
    struct ir_op *y =
        build(g, IR_SOFTMAX, x, (union ir_attrs){.softmax.axis = generator_axis(g, x)});
    return generator_one_in(g, 3) ? ir_unary(&g->b, IR_LOG, y) : y;
}

static struct ir_op *norm_along(struct generator *g, struct ir_op *x, int axis)
{
    enum ir_opcode opcode = PICK(g, IR_RMS_NORM, IR_LAYER_NORM);
    struct ir_op *operands[3] = {x};
    int count = 1 + generator_below(g, ir_op_table[opcode].max_operands);
    for (int i = 1; i < count; i++)
        operands[i] = generator_operand(g, vector_of(x, x->type->dims[axis]));
    union ir_attrs attrs = {.norm = {.axis = axis, .eps = generator_one_in(g, 3) ? 1e-2 : 1e-5}};
    return ir_build(&g->b, opcode, operands, count, &attrs);
}

static struct ir_op *norm(struct generator *g, struct ir_op *x)
{
    return norm_along(g, x, generator_axis(g, x));
}

static struct ir_op *spelled_norm(struct generator *g, struct ir_op *x)
{
    struct ir_builder *b = &g->b;
    int axis = generator_axis(g, x);
    struct ir_op *y =
        generator_one_in(g, 3) ? ir_with_number(b, IR_POW, x, 2) : ir_binary(b, IR_MUL, x, x);
    if (generator_one_in(g, 2))
        y = ir_reduce(b, IR_REDUCE_MEAN, y, axis);
    else
        y = ir_with_number(b, IR_DIV, ir_reduce(b, IR_REDUCE_SUM, y, axis),
                           (double)x->type->dims[axis] + generator_one_in(g, 5));
    y = ir_with_number(b, IR_ADD, y, 1e-2);
    if (generator_one_in(g, 3))
        y = ir_binary(b, IR_DIV, x, ir_unary(b, IR_SQRT, y));
    else if (generator_one_in(g, 2))
        y = ir_binary(b, IR_MUL, ir_with_number(b, IR_POW, y, -0.5), x);
    else
        y = ir_binary(b, IR_MUL, x, ir_unary(b, IR_RSQRT, y));
    return generator_one_in(g, 2) ? y : ir_binary(b, IR_MUL, y, generator_partner(g, *x->type));
}

/* A matrix that is sometimes stored the other way round. */
static struct ir_op *matrix(struct generator *g, const struct ir_op *x, int64_t rows,
                            int64_t columns)
{
    if (!generator_one_in(g, 3))
        return generator_operand(g, (struct ir_type){x->type->dtype, 2, {rows, columns}});
    struct ir_op *w = generator_operand(g, (struct ir_type){x->type->dtype, 2, {columns, rows}});
    return ir_transpose(&g->b, w, IR_INTS(1, 0));
}

static int64_t output_size(struct generator *g, const struct ir_op *x)
{
    return ir_type_count(x->type) <= 4 && generator_one_in(g, 6) ? 16400 : generator_size(g);
}

static struct ir_op *conv(struct generator *g, struct ir_op *x)
{
    if (x->type->rank != 4)
        return g->b.graph->poison;
    union ir_attrs attrs = ir_op_table[IR_CONV].attrs->defaults;
    int64_t channels = x->type->dims[1], outputs = output_size(g, x);
    struct ir_op *operands[3] = {x};
    bool transposed = generator_one_in(g, 5);
    if (generator_one_in(g, 2)) {
        operands[1] =
            transposed ? matrix(g, x, channels, outputs) : matrix(g, x, outputs, channels);
    } else {
        int64_t groups = generator_one_in(g, 4) ? channels : 1 + generator_one_in(g, 4);
        struct ir_type w = {x->type->dtype, 4, {outputs *= groups, channels / groups}};
        if (transposed)
            w = (struct ir_type){x->type->dtype, 4, {channels, outputs / groups}};
        attrs.conv.groups = groups;
        for (int i = 0; i < 2; i++) {
            w.dims[2 + i] = generator_one_in(g, 12) ? 17 : 1 + generator_below(g, 3);
            attrs.conv.strides.at[i] += generator_one_in(g, 4);
            attrs.conv.dilations.at[i] += generator_one_in(g, 4);
        }
        for (int i = 0; i < 4; i++)
            attrs.conv.pad.at[i] = generator_one_in(g, 2) ? 0 : generator_below(g, 3);
        operands[1] = generator_operand(g, w);
    }
    if (generator_one_in(g, 3))
        operands[2] = generator_operand(g, vector_of(x, outputs));
    return ir_build(&g->b, transposed ? IR_CONV_TRANSPOSE : IR_CONV, operands, operands[2] ? 3 : 2,
                    &attrs);
}

static struct ir_op *matmul(struct generator *g, struct ir_op *x)
{
    int rank = x->type->rank;
    bool x_first = !generator_one_in(g, 3);
    bool transpose_x = rank > 1 && generator_one_in(g, 3), transpose_y = generator_one_in(g, 3);
    if (rank == 0)
        return g->b.graph->poison;
    int64_t inner = x->type->dims[rank - 1 - (rank > 1 && x_first == transpose_x)];
    int64_t outer = output_size(g, x);
    int64_t rows = x_first == transpose_y ? outer : inner;
    int64_t columns = x_first == transpose_y ? inner : outer;
    struct ir_op *y;
    if (rank > 2 && generator_one_in(g, 2)) {
        struct ir_type type = *x->type;
        type.dims[0] = generator_one_in(g, 2) ? type.dims[0] : generator_size(g) % 3;
        type.dims[rank - 2] = rows;
        type.dims[rank - 1] = columns;
        y = generator_operand(g, type);
    } else if (generator_one_in(g, 6)) {
        y = generator_operand(g, vector_of(x, inner));
    } else {
        y = matrix(g, x, rows, columns);
    }
    return x_first ? ir_matmul(&g->b, x, y, transpose_x, transpose_y)
                   : ir_matmul(&g->b, y, x, transpose_y, transpose_x);
}

static struct ir_op *linear(struct generator *g, struct ir_op *x)
{
    int64_t outputs = output_size(g, x);
    struct ir_op *operands[3] = {x};
    operands[1] = matrix(g, x, outputs, x->type->rank ? x->type->dims[x->type->rank - 1] : 1);
    if (generator_one_in(g, 2))
        operands[2] = generator_operand(g, vector_of(x, outputs));
    return ir_build(&g->b, IR_LINEAR, operands, operands[2] ? 3 : 2, NULL);
}

static struct ir_op *sdpa(struct generator *g, struct ir_op *x)
{
    if (x->type->rank != 4)
        return g->b.graph->poison;
    struct ir_type type = *x->type, scores = *x->type;
    type.dims[1] /= 1 + generator_below(g, 3);
    scores.dims[3] = type.dims[2] = generator_one_in(g, 2) ? type.dims[2] : generator_size(g);
    /* fp16 rounds large scores coarsely, and inside one op the tolerance cannot see that. */
    struct ir_op *operands[4] = {ir_clip(&g->b, x, -2, 2)};
    operands[1] = generator_operand(g, type);
    type.dims[3] = generator_one_in(g, 2) ? type.dims[3] : generator_size(g);
    operands[2] = generator_operand(g, type);
    operands[3] = generator_one_in(g, 2) ? generator_partner(g, scores) : NULL;
    union ir_attrs attrs = {.sdpa.causal = generator_one_in(g, 2)};
    return ir_build(&g->b, IR_SDPA, operands, operands[3] ? 4 : 3, &attrs);
}

static struct ir_op *reshape(struct generator *g, struct ir_op *x)
{
    struct ir_ints shape = {.count = generator_one_in(g, 2) ? 4 : generator_below(g, 7)};
    int64_t rest = ir_type_count(x->type);
    for (int axis = 0; axis < shape.count; axis++) {
        int64_t size = generator_size(g);
        rest /= shape.at[axis] = rest % size ? 1 : size;
    }
    if (shape.count)
        shape.at[generator_below(g, shape.count)] *= rest;
    return build(g, IR_RESHAPE, x, (union ir_attrs){.reshape.shape = shape});
}

static struct ir_op *transpose(struct generator *g, struct ir_op *x)
{
    struct ir_ints perm = {.count = x->type->rank};
    for (int axis = 0; axis < perm.count; axis++) {
        int other = generator_below(g, axis + 1);
        perm.at[axis] = perm.at[other];
        perm.at[other] = axis;
    }
    return build(g, IR_TRANSPOSE, x, (union ir_attrs){.transpose.perm = perm});
}

static struct ir_op *enlarge(struct generator *g, struct ir_op *x)
{
    bool tiles = generator_one_in(g, 2);
    struct ir_ints list = {.count = tiles ? x->type->rank : 2 * x->type->rank};
    for (int i = 0; i < list.count; i++)
        list.at[i] = tiles + (generator_one_in(g, 3) ? 1 + generator_below(g, 2) : 0);
    if (tiles)
        return build(g, IR_TILE, x, (union ir_attrs){.tile.reps = list});
    return build(g, IR_PAD, x, (union ir_attrs){.pad = {list, generator_one_in(g, 2) ? 0 : -1.3}});
}

static struct ir_op *slice(struct generator *g, struct ir_op *x)
{
    int axis = generator_axis(g, x);
    int64_t size = x->type->rank ? x->type->dims[axis] : 1, start = generator_below(g, size);
    union ir_attrs attrs = {.slice = {axis, start, 1 + generator_below(g, size - start)}};
    return build(g, IR_SLICE, x, attrs);
}

static struct ir_op *concat_along(struct generator *g, struct ir_op *x, int axis)
{
    struct ir_op *parts[4];
    int count = 1 + generator_below(g, 4), own = generator_below(g, count);
    for (int i = 0; i < count; i++) {
        struct ir_type type = *x->type;
        type.dims[axis] = generator_one_in(g, 2) ? type.dims[axis] : generator_size(g);
        parts[i] = i == own ? x : generator_operand(g, type);
    }
    return ir_build(&g->b, IR_CONCAT, parts, count, &(union ir_attrs){.concat.axis = axis});
}

static struct ir_op *concat(struct generator *g, struct ir_op *x)
{
    struct ir_op *y = concat_along(g, x, generator_axis(g, x));
    return generator_one_in(g, 4) ? slice(g, y) : y;
}

static struct ir_op *projection(struct generator *g, struct ir_op *x)
{
    if (x->type->rank != 4)
        return g->b.graph->poison;
    return conv(g, generator_one_in(g, 2) ? concat_along(g, x, 1) : norm_along(g, x, 1));
}

static struct ir_op *gather(struct generator *g, struct ir_op *x)
{
    struct ir_type ids = {IR_I32, generator_below(g, 3), {2, 3}};
    struct ir_op *operands[3] = {x, generator_indices(g, ids)};
    union ir_attrs attrs = {.gather.axis = generator_axis(g, x)};
    struct ir_op *entries = ir_build(&g->b, IR_GATHER, operands, 2, &attrs);
    if (generator_one_in(g, 2))
        return entries;
    operands[2] = ir_unary(&g->b, IR_TANH, entries);
    return ir_build(&g->b, IR_SCATTER_ADD, operands, 3, &attrs);
}

static struct ir_op *derived_table(struct generator *g, struct ir_op *x)
{
    struct ir_region *program = g->b.region;
    union ir_attrs attrs = {.range.size =
                                x->type->rank ? x->type->dims[x->type->rank - 1] % 64 : 1};
    g->b.region = g->b.graph->derived;
    struct ir_op *table = ir_build(&g->b, IR_RANGE, NULL, 0, &attrs);
    table = ir_unary(&g->b, PICK(g, IR_SIN, IR_COS), table);
    table = ir_binary(&g->b, IR_ADD, table, generator_weight(g, *table->type));
    table = ir_cast(&g->b, table, x->type->dtype);
    g->b.region = program;
    return ir_binary(&g->b, IR_MUL, x, table);
}

generator_recipe *const generator_recipes[] = {
    unary,    unary,  binary,     binary,     binary,       choice,        cast,    cast,
    integers, reduce, softmax,    norm,       spelled_norm, conv,          conv,    matmul,
    matmul,   linear, sdpa,       reshape,    reshape,      transpose,     enlarge, slice,
    concat,   concat, projection, projection, gather,       derived_table,
};
const int generator_recipe_count = IR_COUNT_OF(generator_recipes);

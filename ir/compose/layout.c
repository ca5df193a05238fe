/* Shaping, repeating and joining. */
#include "ir/compose/layout.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_IOTA_COUNT (1 << 26)

struct ir_op *ir_compose_refuse(struct ir_builder *b, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(b->diags, IR_ERROR, b->loc, format, args);
    va_end(args);
    return b->graph->poison;
}

bool ir_compose_axis(struct ir_builder *b, const struct ir_op *x, int *axis)
{
    if (x == b->graph->poison)
        return false;
    if (*axis < -x->type->rank || *axis >= x->type->rank) {
        ir_compose_refuse(b, "there is no axis %d in %s", *axis, ir_spell_type(x->type).text);
        return false;
    }
    *axis += *axis < 0 ? x->type->rank : 0;
    return true;
}

struct ir_op *ir_along_axis(struct ir_builder *b, struct ir_op *vector, int axis, int rank)
{
    if (vector->type->rank == 0)
        return vector;
    if (axis < -rank || axis >= rank)
        return ir_compose_refuse(b, "there is no axis %d among %d", axis, rank);
    struct ir_ints shape = {.count = rank};
    for (int i = 0; i < rank; i++)
        shape.at[i] = i == axis || i == axis + rank ? ir_type_count(vector->type) : 1;
    return ir_reshape(b, vector, shape);
}

struct ir_op *ir_broadcast_to(struct ir_builder *b, struct ir_op *x, struct ir_ints shape)
{
    int added = shape.count - x->type->rank;
    struct ir_ints aligned = shape, reps = shape;
    bool fits = added >= 0 && shape.count <= IR_MAX_RANK, repeats = false;
    for (int i = 0; fits && i < shape.count; i++) {
        aligned.at[i] = i < added ? 1 : x->type->dims[i - added];
        fits = aligned.at[i] == 1 || aligned.at[i] == shape.at[i];
        reps.at[i] = shape.at[i] / aligned.at[i];
        repeats |= reps.at[i] != 1;
    }
    if (!fits)
        return ir_compose_refuse(b, "cannot broadcast %s to %s", ir_spell_type(x->type).text,
                                 ir_spell_list(shape.at, shape.count).text);
    x = ir_reshape(b, x, aligned);
    return repeats ? ir_build(b, IR_TILE, &x, 1, &(union ir_attrs){.tile = {reps}}) : x;
}

struct ir_op *ir_filled(struct ir_builder *b, enum ir_dtype dtype, struct ir_ints shape,
                        double number)
{
    return ir_broadcast_to(b, ir_scalar(b, dtype, number), shape);
}

struct ir_op *ir_iota(struct ir_builder *b, int64_t start, int64_t count, int64_t stride)
{
    if (count < 1 || count > MAX_IOTA_COUNT)
        return ir_compose_refuse(b, "cannot count %" PRId64 " indices; the most is %d", count,
                                 MAX_IOTA_COUNT);
    int32_t *numbers = malloc((size_t)count * sizeof *numbers);
    if (!numbers)
        return ir_compose_refuse(b, "out of memory");
    for (int64_t i = 0; i < count; i++)
        numbers[i] = (int32_t)(start + i * stride);
    struct ir_op *constant = ir_constant(b, &(struct ir_type){IR_I32, 1, {count}}, numbers);
    free(numbers);
    return constant;
}

struct ir_op *ir_expand_dims(struct ir_builder *b, struct ir_op *x, struct ir_ints axes)
{
    if (x == b->graph->poison)
        return x;
    struct ir_ints shape = {.count = x->type->rank + axes.count};
    if (shape.count > IR_MAX_RANK)
        return ir_compose_refuse(b, "it would make more than %d axes", IR_MAX_RANK);
    for (int i = 0; i < axes.count; i++) {
        int64_t axis = axes.at[i] < 0 ? axes.at[i] + shape.count : axes.at[i];
        if (axis < 0 || axis >= shape.count)
            return ir_compose_refuse(b, "there is no axis %" PRId64 " among %d", axes.at[i],
                                     shape.count);
        if (shape.at[axis])
            return ir_compose_refuse(b, "axis %" PRId64 " is named twice", axis);
        shape.at[axis] = 1;
    }
    for (int i = 0, from = 0; i < shape.count; i++)
        shape.at[i] = shape.at[i] ? 1 : x->type->dims[from++];
    return ir_reshape(b, x, shape);
}

struct ir_op *ir_stack(struct ir_builder *b, struct ir_op **values, int count, int axis)
{
    for (int i = 0; i < count; i++) {
        values[i] = ir_expand_dims(b, values[i], IR_INTS(axis));
        if (values[i] == b->graph->poison)
            return values[i];
    }
    return ir_concat(b, values, count, axis);
}

/* Turns channels that are numbered [outer, inner] into [inner, outer]. */
static struct ir_op *swap_channel_halves(struct ir_builder *b, struct ir_op *x, int64_t outer)
{
    const struct ir_type *type = x->type;
    x = ir_reshape(b, x, IR_INTS(type->dims[0], outer, -1, type->dims[2] * type->dims[3]));
    return ir_reshape(b, ir_swap_axes(b, x, 1, 2), ir_shape_of(type));
}

static bool need_blocks(struct ir_builder *b, const struct ir_op *x, int64_t block, bool in_depth)
{
    const int64_t *dims = x->type->dims;
    if (x == b->graph->poison)
        return false;
    if (x->type->rank == 4 && block >= 1 && block <= IR_MAX_DIM &&
        (in_depth ? dims[1] % (block * block) : dims[2] % block + dims[3] % block) == 0)
        return true;
    ir_compose_refuse(b, "%s is not an image whose %s into blocks of %" PRId64 " by %" PRId64,
                      ir_spell_type(x->type).text, in_depth ? "channels divide" : "area divides",
                      block, block);
    return false;
}

struct ir_op *ir_depth_to_space(struct ir_builder *b, struct ir_op *x, int64_t block,
                                enum ir_block_order order)
{
    if (!need_blocks(b, x, block, true))
        return b->graph->poison;
    const int64_t *dims = x->type->dims;
    if (order == IR_BLOCK_OFFSET_FIRST)
        x = swap_channel_halves(b, x, block * block);
    x = ir_reshape(b, x, IR_INTS(-1, block, block, dims[2], dims[3]));
    x = ir_transpose(b, x, IR_INTS(0, 3, 1, 4, 2));
    return ir_reshape(b, x, IR_INTS(dims[0], -1, dims[2] * block, dims[3] * block));
}

struct ir_op *ir_space_to_depth(struct ir_builder *b, struct ir_op *x, int64_t block,
                                enum ir_block_order order)
{
    if (!need_blocks(b, x, block, false))
        return b->graph->poison;
    const int64_t *dims = x->type->dims;
    int64_t height = dims[2] / block, width = dims[3] / block;
    x = ir_reshape(b, x, IR_INTS(dims[0] * dims[1], height, block, width, block));
    x = ir_transpose(b, x, IR_INTS(0, 2, 4, 1, 3));
    x = ir_reshape(b, x, IR_INTS(dims[0], -1, height, width));
    return order == IR_BLOCK_CHANNEL_FIRST ? x : swap_channel_halves(b, x, dims[1]);
}

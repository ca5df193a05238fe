#include "passes/common/order.h"

#include "ir/target/target.h"

enum { IMAGE_RANK = 4, SHORT_ROW = 8 };

static void append(struct pass_order *order, int64_t size, int64_t stride)
{
    order->strides[order->shape.count] = size == 1 ? 0 : stride;
    order->shape.at[order->shape.count++] = size;
}

static int64_t stride_of(const struct ir_type *type, int axis)
{
    return ir_type_span(type, axis + 1, type->rank);
}

/* Without axes of size 1, and with neighbours merged where one continues the other. */
static struct pass_order shortest(const struct pass_order *order)
{
    struct pass_order out = {0};
    for (int i = 0; i < order->shape.count; i++) {
        int64_t size = order->shape.at[i], stride = order->strides[i];
        if (size == 1)
            continue;
        if (out.shape.count && out.strides[out.shape.count - 1] == size * stride)
            size *= out.shape.at[--out.shape.count];
        append(&out, size, stride);
    }
    return out;
}

struct pass_order pass_order_plain(const struct ir_type *type)
{
    struct pass_order order = {0};
    for (int axis = 0; axis < type->rank; axis++)
        append(&order, type->dims[axis], stride_of(type, axis));
    return order;
}

struct pass_order pass_order_permuted(const struct ir_type *type, struct ir_ints perm)
{
    struct pass_order order = {0};
    for (int i = 0; i < perm.count; i++)
        append(&order, type->dims[perm.at[i]], stride_of(type, (int)perm.at[i]));
    return order;
}

struct pass_order pass_order_channels_first(const struct ir_type *type, int axis)
{
    struct pass_order others = {0}, order = {0};
    for (int i = 0; i < type->rank; i++)
        if (i != axis && type->dims[i] > 1)
            append(&others, type->dims[i], stride_of(type, i));
    int count = others.shape.count;
    const int64_t *sizes = others.shape.at;
    /* The batch comes first, but for PyTorch's [tokens, batch, channels]. */
    int batch = count < 2 ? -1 : count == 2 && sizes[1] < SHORT_ROW && sizes[1] < sizes[0];
    append(&order, batch < 0 ? 1 : sizes[batch], batch < 0 ? 0 : others.strides[batch]);
    append(&order, type->dims[axis], stride_of(type, axis));
    for (int i = count - (batch >= 0); i < 2; i++)
        append(&order, 1, 0);
    for (int i = 0; i < count; i++)
        if (i != batch)
            append(&order, sizes[i], others.strides[i]);
    return order;
}

bool pass_orders_agree(const struct pass_order *a, const struct pass_order *b)
{
    struct pass_order x = shortest(a), y = shortest(b);
    for (int i = 0; i < x.shape.count && i < y.shape.count; i++)
        if (x.shape.at[i] != y.shape.at[i] || x.strides[i] != y.strides[i])
            return false;
    return x.shape.count == y.shape.count;
}

int pass_axis_of_stride(const struct ir_type *type, int64_t stride)
{
    int64_t end = 1;
    for (int axis = type->rank - 1; stride && axis >= 0; axis--) {
        end *= type->dims[axis];
        if (stride < end)
            return axis;
    }
    return -1;
}

/* Splits each axis of `order` that steps over one of the strides of `cuts`. */
static bool split_at(struct pass_order *order, const struct pass_order *cuts)
{
    struct pass_order out = {0};
    for (int i = 0; i < order->shape.count; i++) {
        int64_t stride = order->strides[i], end = order->shape.at[i] * stride, cut;
        do {
            cut = stride;
            for (int j = 0; j < cuts->shape.count; j++)
                if (cuts->strides[j] < end && cuts->strides[j] > cut)
                    cut = cuts->strides[j];
            if ((stride && (end % cut != 0 || cut % stride != 0)) ||
                out.shape.count == (int)IR_COUNT_OF(out.strides))
                return false;
            append(&out, stride ? end / cut : 1, cut);
            end = cut;
        } while (cut != stride);
    }
    *order = out;
    return true;
}

/* Drops axes of size 1, the inner ones first, until `rank` axes are left. */
static void squeeze(struct pass_order *order, int rank)
{
    for (int i = order->shape.count - 1; i >= 0 && order->shape.count > rank; i--) {
        if (order->shape.at[i] != 1)
            continue;
        order->shape.count--;
        for (int j = i; j < order->shape.count; j++) {
            order->shape.at[j] = order->shape.at[j + 1];
            order->strides[j] = order->strides[j + 1];
        }
    }
}

bool pass_order_align(struct pass_order *order, const struct ir_type *type)
{
    struct pass_order plain = pass_order_plain(type), split = *order;
    bool fits = split_at(&split, &plain);
    if ((!fits || split.shape.count > order->shape.count) && pass_orders_agree(order, &plain)) {
        split = plain;
    } else if (!fits) {
        split = shortest(order);
        if (!split_at(&split, &plain))
            return false;
    }
    squeeze(&split, IMAGE_RANK);
    *order = split;
    return order->shape.count <= IR_MAX_ENGINE_RANK;
}

int pass_order_isolate(struct pass_order *order, const struct ir_type *type, int axis)
{
    int64_t stride = stride_of(type, axis), end = stride * type->dims[axis];
    int first = 0, last;
    while (first < order->shape.count && order->shape.at[first] * order->strides[first] != end)
        first++;
    for (last = first; last < order->shape.count && end > stride; last++) {
        if (order->shape.at[last] == 1)
            continue;
        if (order->shape.at[last] * order->strides[last] != end)
            return -1;
        end = order->strides[last];
    }
    if (end != stride || type->dims[axis] == 1)
        return -1;
    for (int i = first; i < last; i++) {
        order->shape.at[i] = i == first ? type->dims[axis] : 1;
        order->strides[i] = i == first ? stride : 0;
    }
    return first;
}

bool pass_order_as_image(struct pass_order *order, int index)
{
    struct pass_order before = {0}, after = {0}, image = {0};
    for (int i = 0; i < order->shape.count; i++)
        if (i != index && order->shape.at[i] > 1)
            append(i < index ? &before : &after, order->shape.at[i], order->strides[i]);
    if (before.shape.count > 1 || after.shape.count > 2)
        return false;
    append(&image, before.shape.count ? before.shape.at[0] : 1, before.strides[0]);
    append(&image, order->shape.at[index], order->strides[index]);
    for (int i = after.shape.count - 2; i < after.shape.count; i++)
        append(&image, i < 0 ? 1 : after.shape.at[i], i < 0 ? 0 : after.strides[i]);
    *order = image;
    return true;
}

bool pass_order_add_axis(struct pass_order *order, const struct ir_type *type, int axis)
{
    int64_t size = type->dims[axis], stride = stride_of(type, axis);
    int position = 0;
    for (int i = 0; i < order->shape.count; i++)
        if (order->strides[i] == size * stride)
            position = i + 1;
    struct pass_order out = {0};
    for (int i = 0; i <= order->shape.count; i++) {
        if (i == position)
            append(&out, size, stride);
        if (i < order->shape.count)
            append(&out, order->shape.at[i], order->strides[i]);
    }
    squeeze(&out, IMAGE_RANK);
    *order = out;
    return out.shape.count <= IR_MAX_ENGINE_RANK;
}

struct pass_order pass_order_resized(const struct pass_order *order, const struct ir_type *from,
                                     const struct ir_type *to)
{
    struct pass_order out = {0};
    for (int i = 0; i < order->shape.count; i++) {
        int axis = pass_axis_of_stride(from, order->strides[i]);
        int twin = axis + to->rank - from->rank;
        if (axis < 0 || twin < 0)
            append(&out, 1, 0);
        else if (to->dims[twin] != from->dims[axis])
            append(&out, to->dims[twin], stride_of(to, twin));
        else
            append(&out, order->shape.at[i],
                   order->strides[i] / stride_of(from, axis) * stride_of(to, twin));
    }
    return out;
}

struct pass_order pass_order_transposed(const struct pass_order *order, const struct ir_type *type,
                                        struct ir_ints perm)
{
    int64_t new_strides[IR_MAX_RANK] = {0}, stride = 1;
    for (int i = perm.count - 1; i >= 0; i--) {
        new_strides[perm.at[i]] = stride;
        stride *= type->dims[perm.at[i]];
    }
    struct pass_order out = *order;
    for (int i = 0; i < out.shape.count; i++) {
        int axis = pass_axis_of_stride(type, out.strides[i]);
        if (axis >= 0)
            out.strides[i] = out.strides[i] / stride_of(type, axis) * new_strides[axis];
    }
    return out;
}

/* For two orders with the same axes, those of size 1 aside. These go where `to` has its own. */
static struct ir_ints permutation(const struct pass_order *from, const struct pass_order *to)
{
    struct ir_ints perm = {0};
    bool taken[2 * IR_MAX_RANK] = {0};
    for (int i = 0; i < to->shape.count; i++) {
        int j = 0;
        while (j < from->shape.count && (taken[j] || from->strides[j] != to->strides[i]))
            j++;
        if (j < from->shape.count) {
            taken[j] = true;
            perm.at[perm.count++] = j;
        }
    }
    for (int j = 0; j < from->shape.count; j++) {
        if (taken[j])
            continue;
        memmove(perm.at + 1, perm.at, (size_t)perm.count++ * sizeof *perm.at);
        perm.at[0] = j;
    }
    return perm;
}

bool pass_order_route(const struct pass_order *from, const struct pass_order *to,
                      struct ir_ints *out_shape, struct ir_ints *out_perm)
{
    /* The shapes as they stand need the fewest reshapes, and the shortest ones the fewest axes. */
    for (int attempt = 0; attempt < 2; attempt++) {
        struct pass_order source = attempt ? shortest(from) : *from;
        struct pass_order target = attempt ? shortest(to) : *to;
        if (!split_at(&source, &target) || !split_at(&target, &source))
            continue;
        squeeze(&source, from->shape.count > IMAGE_RANK ? from->shape.count : IMAGE_RANK);
        if (source.shape.count > (attempt ? IR_MAX_RANK : IR_MAX_ENGINE_RANK))
            continue;
        *out_shape = source.shape;
        *out_perm = permutation(&source, &target);
        return true;
    }
    return false;
}

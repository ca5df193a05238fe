/* Ops that slide a window over one or two spatial axes. The IR's conv has two, so a single axis
 * becomes the width of an image that is one row high. */
#include "ir/mil/import/importer.h"
#include "ir/support/fp16.h"

#include <float.h>

enum pad_type { VALID, CUSTOM, SAME, SAME_LOWER };

struct window {
    int64_t size, stride, dilation, before, after;
};

static int64_t reach(const struct window *w)
{
    return (w->size - 1) * w->dilation + 1;
}

static struct ir_op *as_image(struct mil_importer *im, struct ir_op *x)
{
    mil_need_rank(im, x, 3, 4);
    const int64_t *dims = x->type->dims;
    if (x->type->rank == 4)
        return x;
    return mil_built(im, ir_reshape(&im->b, x, IR_INTS(dims[0], dims[1], 1, dims[2])));
}

static struct ir_op *from_image(struct mil_importer *im, struct ir_op *image, int rank)
{
    const int64_t *dims = mil_built(im, image)->type->dims;
    return rank == 4 ? image : ir_reshape(&im->b, image, IR_INTS(dims[0], dims[1], dims[3]));
}

/* Completes the windows over height and width, whose sizes are set. `type` is that of the operand
 * as it was given. */
static void read_windows(struct mil_importer *im, const struct ir_type *type,
                         struct window *windows)
{
    static const char *const pad_types[] = {"valid", "custom", "same", "same_lower", NULL};
    enum mil_opcode opcode = im->statement->opcode;
    int axes = type->rank - 2, pad_type = mil_choice(im, "pad_type", pad_types);
    struct ir_ints strides = mil_ints_of(im, "strides", axes, 1), dilations = IR_INTS(1, 1),
                   pad = pad_type == CUSTOM ? mil_ints_of(im, "pad", 2 * axes, 0) : IR_INTS(0);
    if (opcode == MIL_CONV || opcode == MIL_CONV_TRANSPOSE)
        dilations = mil_ints_of(im, "dilations", axes, 1);

    windows[0].stride = windows[0].dilation = 1;
    for (size_t i = 0; i < (size_t)axes; i++) {
        struct window *w = &windows[2 - axes + i];
        *w = (struct window){w->size, strides.at[i], dilations.at[i], pad.at[2 * i],
                             pad.at[2 * i + 1]};
        if (w->size < 1 || w->stride < 1 || w->dilation < 1 || w->before < 0 || w->after < 0)
            mil_reject(im, MIL_INVALID, "'%s' has a size, stride, dilation or pad out of range",
                       im->statement->op_name);
        if (pad_type < SAME)
            continue;
        int64_t length = type->dims[2 + i];
        int64_t last = opcode == MIL_CONV_TRANSPOSE ? w->stride : (length - 1) % w->stride + 1;
        int64_t total = reach(w) > last ? reach(w) - last : 0;
        w->before = (total + (pad_type == SAME_LOWER)) / 2;
        w->after = total - w->before;
    }
}

static struct ir_op *convolve(struct mil_importer *im, struct ir_op *image, struct ir_op *weight,
                              const struct window *w)
{
    struct ir_op *operands[] = {image, weight, mil_weight_for(im, "bias", image)};
    union ir_attrs attrs = {.conv = {
                                .strides = IR_INTS(w[0].stride, w[1].stride),
                                .pad = IR_INTS(w[0].before, w[0].after, w[1].before, w[1].after),
                                .dilations = IR_INTS(w[0].dilation, w[1].dilation),
                                .groups = mil_int(im, "groups", 1),
                            }};
    return ir_build(&im->b, IR_CONV, operands, operands[2] ? 3 : 2, &attrs);
}

/* Reads the weight as an image too, and the windows that go with it. */
static struct ir_op *read_kernel(struct mil_importer *im, const struct ir_op *x,
                                 struct window *windows)
{
    mil_required(im, "weight");
    mil_need_rank(im, x, 3, 4);
    struct ir_op *weight = mil_weight_for(im, "weight", x);
    if (weight->type->rank != x->type->rank)
        mil_reject(im, MIL_INVALID, "'%s' of %s needs a weight of %d axes, found %s",
                   im->statement->op_name, ir_spell_type(x->type).text, x->type->rank,
                   ir_spell_type(weight->type).text);
    weight = as_image(im, weight);
    windows[0] = (struct window){.size = weight->type->dims[2]};
    windows[1] = (struct window){.size = weight->type->dims[3]};
    read_windows(im, x->type, windows);
    return weight;
}

struct ir_op *mil_import_conv(struct mil_importer *im)
{
    struct window windows[2];
    struct ir_op *x = mil_tensor(im, "x"), *weight = read_kernel(im, x, windows);
    return from_image(im, convolve(im, as_image(im, x), weight, windows), x->type->rank);
}

/* Puts stride - 1 zeros after each entry of an axis, then pads or cuts both ends. */
static struct ir_op *spread(struct mil_importer *im, struct ir_op *image, int axis, int64_t stride,
                            int64_t before, int64_t length)
{
    struct ir_builder *b = &im->b;
    struct ir_ints shape = ir_shape_of(image->type);
    if (stride > 1) {
        int64_t inner = ir_type_span(image->type, axis + 1, 4);
        shape.at[axis] *= stride;
        image = ir_reshape(b, image, IR_INTS(shape.at[0] * shape.at[1], -1, 1, inner));
        image = mil_built(im, ir_reshape(b, ir_pad(b, image, 2, 0, stride - 1, 0), shape));
    }
    int64_t after = length - before - shape.at[axis];
    image = ir_pad(b, image, axis, before > 0 ? before : 0, after > 0 ? after : 0, 0);
    return mil_built(im, ir_slice(b, image, axis, before < 0 ? -before : 0, length));
}

/* A conv over the spread-out input, with the kernel turned round and its channel axes swapped. */
struct ir_op *mil_import_conv_transpose(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct window windows[2];
    struct ir_op *x = mil_tensor(im, "x"), *weight = read_kernel(im, x, windows);
    const int64_t *dims = weight->type->dims;
    int64_t groups = mil_int(im, "groups", 1), taps = dims[2] * dims[3];
    weight = mil_built(im, ir_reshape(b, weight, IR_INTS(groups, -1, dims[1], taps)));
    weight = mil_strided(im, mil_built(im, ir_swap_axes(b, weight, 1, 2)), 3, taps - 1, taps, -1);
    weight = ir_reshape(b, weight, IR_INTS(groups * dims[1], -1, dims[2], dims[3]));

    int rank = x->type->rank;
    struct ir_ints given = mil_ints_of(im, "output_shape", rank, 0);
    struct ir_op *image = as_image(im, x);
    for (int axis = 6 - rank; axis < 4; axis++) {
        struct window *w = &windows[axis - 2];
        int64_t length = given.at[axis - 4 + rank];
        if (length == 0)
            length = (image->type->dims[axis] - 1) * w->stride + reach(w) - w->before - w->after;
        if (reach(w) > IR_MAX_DIM || length > IR_MAX_DIM)
            mil_reject(im, MIL_UNSUPPORTED, "its result is too large");
        image = spread(im, image, axis, w->stride, reach(w) - 1 - w->before, length + reach(w) - 1);
        *w = (struct window){w->size, .stride = 1, .dilation = w->dilation};
    }
    return from_image(im, convolve(im, image, weight, windows), rank);
}

/* How many entries the window at each position averages over, as a factor for its sum. */
static struct ir_op *average_factors(struct mil_importer *im, const struct ir_op *sums, int axis,
                                     int64_t length, const struct window *w)
{
    bool exclude = mil_int(im, "exclude_padding_from_average", 0);
    int64_t least = exclude ? 0 : -w->before, most = exclude ? length : length + w->after;
    struct ir_type type = {sums->type->dtype, 1, {sums->type->dims[axis]}};
    void *factors = mil_scratch(im, type.dims[0], ir_dtype_bytes(type.dtype));
    for (int64_t i = 0; i < type.dims[0]; i++) {
        int64_t from = i * w->stride - w->before, to = from + w->size;
        int64_t count = (to < most ? to : most) - (from > least ? from : least);
        ir_store_element(type.dtype, factors, i, count > 0 ? 1.0 / (double)count : 0);
    }
    return mil_along(im, ir_constant(&im->b, &type, factors), axis, sums);
}

static int64_t pool_positions(struct mil_importer *im, int64_t length, const struct window *w)
{
    int64_t room = length + w->before + w->after - w->size;
    if (room < 0)
        mil_reject(im, MIL_INVALID, "the window of '%s' is larger than its input",
                   im->statement->op_name);
    int64_t count = room / w->stride + 1;
    /* ceil_mode adds a window that hangs over the end, unless it would start in the padding. */
    return count + (mil_int(im, "ceil_mode", 0) && room % w->stride &&
                    count * w->stride < length + w->before);
}

/* Each place in the window is one strided slice. */
static struct ir_op *pool_axis(struct mil_importer *im, struct ir_op *image, int axis,
                               const struct window *w)
{
    bool is_max = im->statement->opcode == MIL_MAX_POOL;
    int64_t length = image->type->dims[axis], count = pool_positions(im, length, w);
    int64_t after = (count - 1) * w->stride + w->size - length - w->before;
    double filler = !is_max ? 0 : image->type->dtype == IR_F16 ? -IR_F16_MAX : -FLT_MAX;
    mil_need_unroll(im, w->size);
    mil_need_unroll(im, count / MIL_MAX_UNROLL);
    image = mil_built(im, ir_pad(&im->b, image, axis, w->before, after > 0 ? after : 0, filler));
    struct ir_op *pooled = mil_strided(im, image, axis, 0, count, w->stride);
    for (int64_t tap = 1; tap < w->size; tap++)
        pooled = ir_binary(&im->b, is_max ? IR_MAXIMUM : IR_ADD, pooled,
                           mil_strided(im, image, axis, tap, count, w->stride));
    mil_built(im, pooled);
    if (im->statement->opcode == MIL_AVG_POOL && w->size > 1)
        pooled = ir_binary(&im->b, IR_MUL, pooled, average_factors(im, pooled, axis, length, w));
    return mil_built(im, pooled);
}

struct ir_op *mil_import_pool(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *image = as_image(im, x);
    struct ir_ints sizes = mil_ints_of(im, "kernel_sizes", x->type->rank - 2, 1);
    struct window windows[2] = {{.size = sizes.count == 2 ? sizes.at[0] : 1},
                                {.size = sizes.at[sizes.count - 1]}};
    read_windows(im, x->type, windows);
    bool is_l2 = im->statement->opcode == MIL_L2_POOL;
    if (is_l2)
        image = mil_built(im, ir_binary(&im->b, IR_MUL, image, image));
    image = pool_axis(im, pool_axis(im, image, 2, &windows[0]), 3, &windows[1]);
    return from_image(im, is_l2 ? ir_unary(&im->b, IR_SQRT, image) : image, x->type->rank);
}

/* Ops that slide a window over one or two spatial axes. */
#include "ir/compose/window.h"
#include "ir/mil/import/importer.h"
#include "ir/support/fp16.h"

#include <float.h>

enum pad_type { VALID, CUSTOM, SAME, SAME_LOWER };

/* One window for each spatial axis of x, with these sizes. */
static void read_windows(struct mil_importer *im, const struct ir_type *type, const int64_t *sizes,
                         struct ir_window *windows)
{
    static const char *const pad_types[] = {"valid", "custom", "same", "same_lower", NULL};
    enum mil_opcode opcode = im->statement->opcode;
    int axes = type->rank - 2, pad_type = mil_choice(im, "pad_type", pad_types);
    struct ir_ints strides = mil_ints_of(im, "strides", axes, 1), dilations = IR_INTS(1, 1),
                   pad = pad_type == CUSTOM ? mil_ints_of(im, "pad", 2 * axes, 0) : IR_INTS(0);
    if (opcode == MIL_CONV || opcode == MIL_CONV_TRANSPOSE)
        dilations = mil_ints_of(im, "dilations", axes, 1);

    for (size_t i = 0; i < (size_t)axes; i++) {
        struct ir_window *w = &windows[i];
        *w = (struct ir_window){sizes[i], strides.at[i], dilations.at[i], pad.at[2 * i],
                                pad.at[2 * i + 1]};
        if (w->size < 1 || w->stride < 1 || w->dilation < 1 || w->before < 0 || w->after < 0)
            mil_reject(im, MIL_INVALID, "'%s' has a size, stride, dilation or pad out of range",
                       im->statement->op_name);
        if (pad_type >= SAME)
            ir_window_pad_same(w, opcode == MIL_CONV_TRANSPOSE ? w->stride : type->dims[2 + i],
                               pad_type == SAME_LOWER);
    }
}

static struct ir_op *read_kernel(struct mil_importer *im, const struct ir_op *x,
                                 struct ir_window *windows)
{
    mil_required(im, "weight");
    mil_need_rank(im, x, 3, 4);
    struct ir_op *weight = mil_weight_for(im, "weight", x);
    if (weight->type->rank != x->type->rank)
        mil_reject(im, MIL_INVALID, "'%s' of %s needs a weight of %d axes, found %s",
                   im->statement->op_name, ir_spell_type(x->type).text, x->type->rank,
                   ir_spell_type(weight->type).text);
    read_windows(im, x->type, weight->type->dims + 2, windows);
    return weight;
}

struct ir_op *mil_import_conv(struct mil_importer *im)
{
    struct ir_window windows[2];
    struct ir_op *x = mil_tensor(im, "x"), *weight = read_kernel(im, x, windows);
    struct ir_op *bias = mil_weight_for(im, "bias", x);
    return ir_conv_by_windows(&im->b, x, weight, bias, windows, mil_int(im, "groups", 1));
}

/* `output_shape` moves the end of the result. */
struct ir_op *mil_import_conv_transpose(struct mil_importer *im)
{
    struct ir_window windows[2];
    struct ir_op *x = mil_tensor(im, "x"), *weight = read_kernel(im, x, windows);
    struct ir_ints given = mil_ints_of(im, "output_shape", x->type->rank, 0);
    for (int axis = 2; axis < x->type->rank; axis++) {
        struct ir_window *w = &windows[axis - 2];
        if (ir_window_reach(w) > IR_MAX_DIM)
            mil_reject(im, MIL_UNSUPPORTED, "its result is too large");
        if (given.at[axis] > 0)
            w->after = (x->type->dims[axis] - 1) * w->stride + ir_window_reach(w) - w->before -
                       given.at[axis];
    }
    struct ir_op *bias = mil_weight_for(im, "bias", x);
    return ir_conv_transpose(&im->b, x, weight, bias, windows, mil_int(im, "groups", 1));
}

/* How many entries the window at each position averages over, as a factor for its sum. */
static struct ir_op *average_factors(struct mil_importer *im, const struct ir_op *sums, int axis,
                                     int64_t length, const struct ir_window *w)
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
    return ir_along_axis(&im->b, ir_constant(&im->b, &type, factors), axis, sums->type->rank);
}

static int64_t pool_positions(struct mil_importer *im, int64_t length, const struct ir_window *w)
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
                               const struct ir_window *w)
{
    bool is_max = im->statement->opcode == MIL_MAX_POOL;
    int64_t length = image->type->dims[axis], count = pool_positions(im, length, w);
    int64_t after = (count - 1) * w->stride + w->size - length - w->before;
    double filler = !is_max ? 0 : image->type->dtype == IR_F16 ? -IR_F16_MAX : -FLT_MAX;
    mil_need_unroll(im, w->size);
    mil_need_unroll(im, count / MIL_MAX_UNROLL);
    image = mil_built(im, ir_pad(&im->b, image, axis, w->before, after > 0 ? after : 0, filler));
    struct ir_op *pooled = ir_slice_run(&im->b, image, axis, (struct ir_run){0, count, w->stride});
    for (int64_t tap = 1; tap < w->size; tap++)
        pooled =
            ir_binary(&im->b, is_max ? IR_MAXIMUM : IR_ADD, pooled,
                      ir_slice_run(&im->b, image, axis, (struct ir_run){tap, count, w->stride}));
    mil_built(im, pooled);
    if (im->statement->opcode == MIL_AVG_POOL && w->size > 1)
        pooled = ir_binary(&im->b, IR_MUL, pooled, average_factors(im, pooled, axis, length, w));
    return mil_built(im, pooled);
}

struct ir_op *mil_import_pool(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, 4);
    struct ir_ints sizes = mil_ints_of(im, "kernel_sizes", x->type->rank - 2, 1);
    struct ir_window windows[2];
    read_windows(im, x->type, sizes.at, windows);
    bool is_l2 = im->statement->opcode == MIL_L2_POOL;
    if (is_l2)
        x = mil_built(im, ir_binary(&im->b, IR_MUL, x, x));
    for (int i = 0; i < sizes.count; i++)
        x = pool_axis(im, x, 2 + i, &windows[i]);
    return is_l2 ? ir_unary(&im->b, IR_SQRT, x) : x;
}

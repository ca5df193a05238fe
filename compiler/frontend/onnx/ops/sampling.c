/* Ops that read an image between its pixels. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

/* The first five are in the order of enum ir_coordinates. */
#define COORDINATES                                                                          \
    "coordinate_transformation_mode=half_pixel|align_corners|asymmetric|pytorch_half_pixel|" \
    "half_pixel_symmetric|tf_half_pixel_for_nn|tf_crop_and_resize"

enum { HALF_PIXEL_FOR_NN = IR_HALF_PIXEL_SYMMETRIC + 1, CROP_AND_RESIZE };

/* How one axis is resampled. */
struct stretch {
    int64_t from, to;
    double scale, offset;
};

static bool changes(const struct stretch *stretch)
{
    return stretch->from != stretch->to || stretch->scale != 1 || stretch->offset != 0;
}

static void set_size(struct onnx_node *n, struct stretch *stretch, double size)
{
    if (!(size >= 1 && size <= IR_MAX_DIM))
        onnx_refuse(n, "it would give an axis of %g", size);
    stretch->to = (int64_t)size;
}

/* The product is in fp32, as the scale is: 10 times 0.7 must give 7. */
static void stretch_by_scales(struct onnx_node *n, int index, struct ir_ints axes,
                              struct stretch *stretches)
{
    const OnnxPb__Attribute *listed = onnx_attribute(n, "scales", ONNX_REALS);
    const struct onnx_value *scales = listed ? NULL : onnx_known(n, index);
    if ((listed ? (int64_t)listed->n_reals : onnx_count(scales)) != axes.count)
        onnx_refuse(n, "it needs %d scales", axes.count);
    for (int i = 0; i < axes.count; i++) {
        struct stretch *stretch = &stretches[axes.at[i]];
        stretch->scale = listed ? listed->reals[i] : onnx_real_at(scales, i);
        set_size(n, stretch, (float)((double)stretch->from * stretch->scale));
    }
}

static void stretch_to_sizes(struct onnx_node *n, struct ir_ints axes, struct stretch *stretches)
{
    enum { STRETCH, NOT_LARGER, NOT_SMALLER } policy = onnx_mode(n, "keep_aspect_ratio_policy");
    struct onnx_list sizes = onnx_list(n, 3, NULL);
    if (sizes.count != axes.count)
        onnx_refuse(n, "it needs %d sizes", axes.count);
    double common = NAN;
    for (int i = 0; i < axes.count; i++) {
        struct stretch *stretch = &stretches[axes.at[i]];
        set_size(n, stretch, (double)sizes.at[i]);
        stretch->scale = (double)stretch->to / (double)stretch->from;
        common = (policy == NOT_LARGER ? fmin : fmax)(common, stretch->scale);
    }
    for (int i = 0; policy != STRETCH && i < axes.count; i++) {
        struct stretch *stretch = &stretches[axes.at[i]];
        stretch->scale = common;
        set_size(n, stretch, common * (double)stretch->from + 0.5);
    }
}

/* Index i reads at offset + i / scale, with the first and the last at the region's edges. */
static void crop(struct onnx_node *n, struct ir_ints axes, struct stretch *stretches)
{
    const struct onnx_value *roi = onnx_known(n, 1);
    if (onnx_count(roi) != 2 * (int64_t)axes.count || onnx_int(n, "antialias", 0))
        onnx_refuse(n, "tf_crop_and_resize needs a roi of %d numbers, and no antialias",
                    2 * axes.count);
    for (int i = 0; i < axes.count; i++) {
        struct stretch *s = &stretches[axes.at[i]];
        double first = onnx_real_at(roi, i) * (double)(s->from - 1);
        double last = onnx_real_at(roi, axes.count + i) * (double)(s->from - 1);
        s->offset = s->to > 1 ? first : (first + last) / 2;
        s->scale = s->to > 1 && s->from > 1 ? (double)(s->to - 1) / (last - first) : 1;
    }
}

static struct ir_op *extrapolate(struct onnx_node *n, struct ir_op *x, int axis,
                                 const struct stretch *s)
{
    int64_t *inside, count = 0;
    struct onnx_value *mask =
        onnx_constant(n, IR_STORE_BOOL, (struct onnx_list){1, &s->to}, &inside);
    for (int64_t i = 0; i < s->to; i++) {
        double place = s->from > 1 ? s->offset + (double)i / s->scale : 0;
        count += inside[i] = place > -1e-6 && place < (double)(s->from - 1) + 1e-6;
    }
    if (count == s->to)
        return x;
    struct ir_op *fill = ir_scalar(n->b, x->type->dtype, onnx_real(n, "extrapolation_value", 0));
    return ir_select(n->b, ir_along_axis(n->b, onnx_op_of(n, mask), axis, x->type->rank), x, fill);
}

/* The op of the IR takes the last two axes. Others change places with those, two at a time. */
static struct ir_op *resample(struct onnx_node *n, struct ir_op *x, const struct stretch *stretches,
                              union ir_attrs attrs)
{
    static const struct stretch unit = {1, 1, 1, 0};
    int rank = x->type->rank;
    if (rank == 1) {
        x = ir_reshape(n->b, x, IR_INTS(1, stretches->from));
        x = resample(n, onnx_checked(n, x), (struct stretch[]){unit, *stretches}, attrs);
        return ir_reshape(n->b, x, IR_INTS(stretches->to));
    }
    for (int last = rank - 1; last >= 0; last--) {
        if (!changes(&stretches[last]))
            continue;
        bool in_place = last >= rank - 2;
        int w = in_place ? rank - 1 : last, h = w > 0 ? w - 1 : w + 1;
        struct stretch across = stretches[w], down = stretches[h];
        if (h > w)
            down = (struct stretch){down.to, down.to, 1, 0};
        struct ir_ints perm = {0}, back = {.count = rank};
        for (int axis = 0; axis < rank; axis++)
            if (axis != h && axis != w)
                perm.at[perm.count++] = axis;
        perm.at[perm.count++] = h;
        perm.at[perm.count++] = w;
        for (int axis = 0; axis < rank; axis++)
            back.at[perm.at[axis]] = axis;
        attrs.resize.sizes = IR_INTS(down.to, across.to);
        attrs.resize.scale_h = down.scale;
        attrs.resize.scale_w = across.scale;
        attrs.resize.offset_h = down.offset;
        attrs.resize.offset_w = across.offset;
        x = ir_transpose(n->b, onnx_build(n, IR_RESIZE, &attrs, ir_transpose(n->b, x, perm)), back);
        last = w - 1;
    }
    return x;
}

/* Upsample, and Resize at opset 10, have the scales second, and only the oldest coordinates. */
static void import_resize(struct onnx_node *n)
{
    static const enum ir_rounding roundings[] = {IR_ROUND_HALF_DOWN, IR_ROUND_HALF_UP,
                                                 IR_ROUND_DOWN, IR_ROUND_UP};
    struct ir_op *x = onnx_operand(n, 0);
    int rank = onnx_ranked(n, 0, 1, IR_MAX_RANK)->rank;
    bool is_old = n->op->variant || n->scope->opset < 11;
    struct ir_ints axes = onnx_axes(n, onnx_list(n, -1, "axes"), rank);
    struct stretch stretches[IR_MAX_RANK];
    for (int i = 0, listed = axes.count; i < rank; i++) {
        stretches[i] = (struct stretch){x->type->dims[i], x->type->dims[i], 1, 0};
        if (!listed)
            axes.at[axes.count++] = i;
    }
    if (onnx_has(n, 3))
        stretch_to_sizes(n, axes, stretches);
    else
        stretch_by_scales(n, is_old ? 1 : 2, axes, stretches);

    int coordinates = is_old ? IR_ASYMMETRIC : onnx_mode(n, "coordinate_transformation_mode");
    if (coordinates == CROP_AND_RESIZE)
        crop(n, axes, stretches);
    for (int i = 0; coordinates == HALF_PIXEL_FOR_NN && i < rank; i++)
        stretches[i].offset = changes(&stretches[i]) ? 0.5 / stretches[i].scale : 0;
    union ir_attrs attrs = ir_default_attrs(IR_RESIZE);
    attrs.resize.mode = onnx_mode(n, "mode");
    attrs.resize.coordinates = coordinates >= HALF_PIXEL_FOR_NN ? IR_ASYMMETRIC : coordinates;
    attrs.resize.rounding = is_old ? IR_ROUND_DOWN : roundings[onnx_mode(n, "nearest_mode")];
    attrs.resize.antialias = onnx_int(n, "antialias", 0);
    attrs.resize.exclude_outside = onnx_int(n, "exclude_outside", 0);
    attrs.resize.cubic_a = onnx_real(n, "cubic_coeff_a", -0.75);
    x = resample(n, x, stretches, attrs);
    for (int i = 0; coordinates == CROP_AND_RESIZE && i < rank; i++)
        x = extrapolate(n, onnx_checked(n, x), i, &stretches[i]);
    onnx_return(n, x);
}

static void import_grid_sample(struct onnx_node *n)
{
    static const enum ir_interpolation modes[] = {IR_BILINEAR, IR_BILINEAR, IR_NEAREST, IR_BICUBIC,
                                                  IR_BICUBIC};
    union ir_attrs attrs = {.grid_sample = {modes[onnx_mode(n, "mode")],
                                            onnx_mode(n, "padding_mode"),
                                            onnx_int(n, "align_corners", 0)}};
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, onnx_build(n, IR_GRID_SAMPLE, &attrs, x, onnx_operand(n, 1)));
}

struct ir_op *onnx_sample_pixels(struct onnx_node *n, struct ir_op *x, struct ir_op *points,
                                 enum ir_grid_padding padding)
{
    struct ir_builder *b = n->b;
    const int64_t *dims = onnx_checked(n, x)->type->dims;
    float factors[] = {2.0f / (float)dims[3], 2.0f / (float)dims[2]};
    struct ir_op *to_grid = ir_constant(b, &(struct ir_type){IR_F32, 1, {2}}, factors);
    points = ir_binary(b, IR_MUL, ir_with_number(b, IR_ADD, points, 0.5), to_grid);
    union ir_attrs attrs = {.grid_sample = {IR_BILINEAR, padding, false}};
    return onnx_build(n, IR_GRID_SAMPLE, &attrs, x, ir_with_number(b, IR_SUB, points, 1));
}

/* Even steps through each region along x (0) or y (1), as [regions, count]. */
static struct ir_op *steps_through(struct onnx_node *n, int axis, int64_t count)
{
    struct ir_builder *b = n->b;
    bool is_old = onnx_attribute(n, "coordinate_transformation_mode", ONNX_TEXT)
                      ? onnx_mode(n, "coordinate_transformation_mode")
                      : n->scope->opset < 16;
    struct ir_op *boxes = ir_cast(b, onnx_operand(n, 1), IR_F32);
    boxes = ir_with_number(b, IR_MUL, boxes, onnx_real(n, "spatial_scale", 1));
    struct ir_op *first = ir_slice(b, boxes, 1, axis, 1);
    struct ir_op *length = ir_binary(b, IR_SUB, ir_slice(b, boxes, 1, axis + 2, 1), first);
    if (is_old)
        length = ir_with_number(b, IR_MAXIMUM, length, 1);
    else
        first = ir_with_number(b, IR_SUB, first, 0.5);
    struct ir_op *shares =
        ir_with_number(b, IR_ADD, ir_cast(b, onnx_positions(n, count, 0, 1), IR_F32), 0.5);
    shares = ir_with_number(b, IR_DIV, shares, (double)count);
    return ir_binary(b, IR_ADD, first, ir_binary(b, IR_MUL, length, shares));
}

/* Every image is sampled at every region, and each region then takes its own image's samples. One
 * that is more than a pixel outside counts as 0. */
static void import_roi_align(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const int64_t *in = onnx_ranked(n, 0, 4, 4)->dims, regions = onnx_ranked(n, 1, 2, 2)->dims[0];
    int64_t ratio = onnx_size(n, "sampling_ratio"), counts[2];
    struct ir_op *places[2], *inside[2];
    for (int i = 0; i < 2; i++) {
        const char *name = i ? "output_height" : "output_width";
        counts[i] = ratio * (onnx_int(n, name, 1) == 1 ? 1 : onnx_size(n, name));
    }
    for (int i = 0; i < 2; i++) {
        struct ir_op *steps = ir_expand_dims(b, steps_through(n, i, counts[i]), IR_INTS(1 + i));
        inside[i] = ir_binary(b, IR_EQUAL, steps, ir_clip(b, steps, -1, (double)in[3 - i]));
        places[i] = ir_broadcast_to(b, steps, IR_INTS(regions, counts[1], counts[0]));
    }
    struct ir_op *points = ir_reshape(b, ir_stack(b, places, 2, 3), IR_INTS(1, regions, -1, 2));
    struct ir_op *x = ir_reshape(b, onnx_operand(n, 0), IR_INTS(1, -1, in[2], in[3]));
    x = onnx_sample_pixels(n, x, points, IR_GRID_BORDER);
    x = ir_swap_axes(b, ir_reshape(b, x, IR_INTS(in[0], in[1], regions, -1)), 1, 2);
    struct ir_op *ids[] = {ir_reshape(b, onnx_operand(n, 2), IR_INTS(regions)),
                           onnx_positions(n, regions, 0, 1)};
    x = onnx_build(n, IR_GATHER_ND, NULL, x, ir_stack(b, ids, 2, 1));
    x = ir_reshape(b, x, IR_INTS(regions, in[1], counts[1], counts[0]));
    struct ir_op *counted =
        ir_expand_dims(b, ir_binary(b, IR_LOGICAL_AND, inside[0], inside[1]), IR_INTS(1));
    x = ir_select(b, counted, x, ir_scalar(b, x->type->dtype, 0));
    onnx_return(
        n, onnx_build(n, IR_AVG_POOL,
                      (&(union ir_attrs){.pool = {IR_INTS(ratio, ratio), .count_pad = true}}), x));
}

/* Each point (x, y, 1) of the result's own grid, times the matrix. */
static void import_affine_grid(struct onnx_node *n)
{
    struct ir_type size = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 1, NULL));
    if (size.rank != 4 && size.rank != 5)
        onnx_refuse(n, "its size must have 4 or 5 entries");
    int axes = size.rank - 2;
    int64_t shape[] = {ir_type_span(&size, 2, size.rank), axes + 1};
    bool corners = onnx_int(n, "align_corners", 0);
    double *at;
    struct onnx_value *points = onnx_constant(n, IR_STORE_F32, (struct onnx_list){2, shape}, &at);
    for (int64_t i = 0; i < shape[0]; i++) {
        for (int64_t axis = size.rank - 1, rest = i; axis >= 2; rest /= size.dims[axis--]) {
            double length = (double)size.dims[axis], place = (double)(rest % size.dims[axis]);
            *at++ = corners ? 2 * place / fmax(length - 1, 1) - 1 : (2 * place + 1) / length - 1;
        }
        *at++ = 1;
    }
    struct ir_op *theta = onnx_operand(n, 0);
    struct ir_op *grid = ir_cast(n->b, onnx_op_of(n, points), theta->type->dtype);
    struct ir_ints result = {size.rank, {size.dims[0]}};
    for (int i = 1; i < size.rank; i++)
        result.at[i] = i <= axes ? size.dims[i + 1] : axes;
    onnx_return(n, ir_reshape(n->b, ir_matmul(n->b, grid, theta, false, true), result));
}

const struct onnx_op onnx_sampling_ops[] = {
    {"AffineGrid", import_affine_grid, .inputs = {2, 2}, "align_corners", .known = "size"},
    {"GridSample", import_grid_sample, .inputs = {2, 2},
     "align_corners mode=linear|bilinear|nearest|cubic|bicubic "
     "padding_mode=zeros|border|reflection"},
    {"Resize", import_resize, .inputs = {1, 4},
     "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil " COORDINATES,
     .known = "roi scales sizes"},
    {"RoiAlign", import_roi_align, .inputs = {3, 3},
     "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg output_height "
     "output_width sampling_ratio spatial_scale",
     .note = "By the mean, with a `sampling_ratio` of 1 or more."},
    {"Upsample", import_resize, .inputs = {1, 2}, "scales mode=nearest|linear", .variant = true,
     .known = "scales"},
    {0},
};

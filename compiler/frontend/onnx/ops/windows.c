/* Convolutions and pools. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/compose/window.h"

enum auto_pad { AS_GIVEN, VALID, SAME_UPPER, SAME_LOWER };

/* As the IR takes them: `pad` has a before and an after for each axis in turn. */
struct window {
    struct ir_ints size, strides, dilations, pad;
};

static struct ir_ints read_list(struct onnx_node *n, const char *name, int count, int64_t usual)
{
    struct onnx_list given = onnx_list(n, -1, name);
    struct ir_ints list = {.count = count};
    if (given.count && given.count != count)
        onnx_refuse(n, "'%s' has %" PRId64 " entries, and needs %d", name, given.count, count);
    for (int i = 0; i < count; i++) {
        list.at[i] = given.count ? given.at[i] : usual;
        if (list.at[i] < usual || list.at[i] > IR_MAX_DIM)
            onnx_refuse(n, "'%s' needs entries from %" PRId64 " to %d", name, usual, IR_MAX_DIM);
    }
    return list;
}

/* `weight` is NULL for a pool. */
static struct window read_window(struct onnx_node *n, const struct ir_type *x,
                                 const struct ir_type *weight)
{
    int axes = x->rank - 2;
    if (axes < 1 || (weight && weight->rank != x->rank))
        onnx_refuse(n, "it needs [N, C] and more axes, and as many in a weight, but has %s",
                    ir_spell_type(axes < 1 ? x : weight).text);
    bool has_size = onnx_list(n, -1, "kernel_shape").count > 0;
    if (!has_size && !weight)
        onnx_refuse(n, "it has no kernel_shape");
    struct window window = {read_list(n, "kernel_shape", axes, 1),
                            read_list(n, "strides", axes, 1),
                            read_list(n, "dilations", axes, 1),
                            {.count = 2 * axes}};
    struct ir_ints pads = read_list(n, "pads", 2 * axes, 0);
    for (int i = 0; i < 2 * axes; i++) {
        window.pad.at[i] = pads.at[i / 2 + i % 2 * axes];
        if (pads.at[i] && onnx_mode(n, "auto_pad") != AS_GIVEN)
            onnx_refuse(n, "it has both pads and auto_pad");
    }
    for (int i = 0; weight && i < axes; i++) {
        if (has_size && window.size.at[i] != weight->dims[2 + i])
            onnx_refuse(n, "its kernel_shape is not that of %s", ir_spell_type(weight).text);
        window.size.at[i] = weight->dims[2 + i];
    }
    return window;
}

static int64_t reach(const struct window *window, int axis)
{
    return (window->size.at[axis] - 1) * window->dilations.at[axis] + 1;
}

static void share_padding(struct window *window, int axis, int64_t total, bool odd_one_after)
{
    window->pad.at[2 * axis] = (total + !odd_one_after) / 2;
    window->pad.at[2 * axis + 1] = total - window->pad.at[2 * axis];
}

static struct window sliding_window(struct onnx_node *n, const struct ir_type *x,
                                    const struct ir_type *weight)
{
    struct window window = read_window(n, x, weight);
    enum auto_pad mode = onnx_mode(n, "auto_pad");
    for (int i = 0; mode >= SAME_UPPER && i < window.size.count; i++) {
        int64_t length = x->dims[2 + i], stride = window.strides.at[i];
        int64_t total = (ir_div_up(length, stride) - 1) * stride + reach(&window, i) - length;
        share_padding(&window, i, ir_max(total, 0), mode == SAME_UPPER);
    }
    return window;
}

struct ir_op *onnx_convolve(struct onnx_node *n, struct ir_op *x, struct ir_op *weight,
                            struct ir_op *bias)
{
    struct window w = sliding_window(n, onnx_checked(n, x)->type, onnx_checked(n, weight)->type);
    struct ir_conv_options options = {false, w.strides, w.pad, w.dilations,
                                      .groups = onnx_int(n, "group", 1)};
    return onnx_checked(n, ir_conv(n->b, x, weight, bias, &options));
}

static void import_conv(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0), *weight = onnx_parameter(n, 1);
    onnx_return(n, onnx_convolve(n, x, weight, onnx_parameter(n, 2)));
}

/* The last input is a residual, which comes before the activation. */
static void import_fused_conv(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0), *weight = onnx_parameter(n, 1);
    struct ir_op *y = onnx_convolve(n, x, weight, onnx_parameter(n, 2));
    y = onnx_has(n, 3) ? ir_binary(n->b, IR_ADD, y, onnx_operand(n, 3)) : y;
    const OnnxPb__Attribute *given = onnx_attribute(n, "activation_params", ONNX_REALS);
    size_t count = given ? given->n_reals : 0;
    onnx_return(
        n, onnx_activate(n, y, count > 0 ? given->reals[0] : 0, count > 1 ? given->reals[1] : 0));
}

static void import_conv_transpose(struct onnx_node *n)
{
    const struct ir_type *x = onnx_type(n, 0);
    struct window w = read_window(n, x, onnx_type(n, 1));
    struct ir_ints extra = read_list(n, "output_padding", w.size.count, 0);
    struct ir_ints wanted = read_list(n, "output_shape", w.size.count, 0);
    enum auto_pad mode = onnx_mode(n, "auto_pad");
    for (int i = 0; i < w.size.count; i++) {
        int64_t length = x->dims[2 + i], stride = w.strides.at[i];
        int64_t full = (length - 1) * stride + reach(&w, i) + extra.at[i];
        if (!wanted.at[i] && mode < SAME_UPPER)
            continue;
        /* A result that is longer than the full one gains at its end. */
        int64_t total = full - (wanted.at[i] ? wanted.at[i] : length * stride);
        share_padding(&w, i, ir_max(total, 0), mode == SAME_UPPER);
        extra.at[i] += ir_max(-total, 0);
    }
    struct ir_conv_options options = {true,        w.strides, w.pad,
                                      w.dilations, extra,     onnx_int(n, "group", 1)};
    struct ir_op *input = onnx_operand(n, 0), *weight = onnx_parameter(n, 1);
    onnx_return(n, ir_conv(n->b, input, weight, onnx_parameter(n, 2), &options));
}

/* A global pool has no attributes, and in the IR no window. */
static union ir_attrs pool_attrs(struct onnx_node *n)
{
    if (ir_has_prefix(n->op->name, "Global"))
        return (union ir_attrs){.pool = {.count_pad = true}};
    struct window w = sliding_window(n, onnx_type(n, 0), NULL);
    bool ceil_mode = onnx_int(n, "ceil_mode", 0) && onnx_mode(n, "auto_pad") < SAME_UPPER;
    return (union ir_attrs){.pool = {w.size, w.strides, w.pad, w.dilations, ceil_mode,
                                     onnx_int(n, "count_include_pad", 0)}};
}

/* ONNX counts through the whole tensor, and with `storage_order` 1 takes the first axis fastest. */
static struct ir_op *flat_indices(struct onnx_node *n, struct ir_op *within)
{
    struct ir_builder *b = n->b;
    const struct ir_type *x = onnx_type(n, 0);
    if (ir_type_count(x) > INT32_MAX)
        onnx_refuse(n, "its indices do not fit i32");
    if (onnx_int(n, "storage_order", 0)) {
        struct ir_op *rest = within;
        within = ir_scalar(b, IR_I32, 0);
        for (int axis = x->rank - 1; axis >= 2; axis--) {
            double size = (double)x->dims[axis];
            within = ir_with_number(b, IR_MUL, within, size);
            within = ir_binary(b, IR_ADD, within, ir_with_number(b, IR_MOD, rest, size));
            rest = ir_with_number(b, IR_FLOOR_DIV, rest, size);
        }
    }
    struct ir_ints shape = ir_shape_of(x);
    for (int axis = 2; axis < x->rank; axis++)
        shape.at[axis] = 1;
    struct ir_op *channels = ir_reshape(b, onnx_positions(n, x->dims[0] * x->dims[1], 0, 1), shape);
    channels = ir_with_number(b, IR_MUL, channels, (double)ir_type_span(x, 2, x->rank));
    return ir_binary(b, IR_ADD, within, channels);
}

static void import_pool(struct onnx_node *n)
{
    union ir_attrs attrs = pool_attrs(n);
    struct ir_op *x = onnx_operand(n, 0);
    enum ir_dtype dtype = x->type->dtype;
    if (ir_encodings[onnx_input(n, 0)->element].bits == 8)
        x = ir_cast(n->b, x, IR_F32);
    struct ir_op *pool = onnx_build(n, n->op->variant, &attrs, x);
    for (int i = 0; i < attrs.pool.dilations.count; i++)
        if (attrs.pool.dilations.at[i] > 1 && attrs.pool.count_pad && pool->attrs->pool.ceil_mode)
            onnx_refuse(
                n, "dilations with both ceil_mode and count_include_pad are not supported, since "
                   "ONNX's tests and ONNX Runtime disagree on the result");
    onnx_return(n, ir_cast(n->b, pool, dtype));
    if (n->op->variant == IR_MAX_POOL && onnx_wants(n, 1)) {
        struct ir_op *indices = flat_indices(n, onnx_build(n, IR_ARGMAX_POOL, &attrs, x));
        onnx_return_value(n, 1, onnx_value_of(n, indices, IR_STORE_I64));
    }
}

/* An overhang becomes padding. */
static void import_lp_pool(struct onnx_node *n)
{
    union ir_attrs attrs = pool_attrs(n);
    double p = (double)onnx_int(n, "p", 2);
    struct ir_op *x = onnx_operand(n, 0);
    const struct ir_op *plain = onnx_build(n, IR_AVG_POOL, &attrs, x);
    attrs = *plain->attrs;
    struct ir_window windows[IR_MAX_RANK];
    struct ir_ints axes = {0};
    for (int i = 0; i < attrs.pool.window.count; i++) {
        struct ir_window *w = &windows[i];
        *w = (struct ir_window){attrs.pool.window.at[i], attrs.pool.strides.at[i],
                                attrs.pool.dilations.at[i], .before = attrs.pool.pad.at[2 * i]};
        int64_t end = (plain->type->dims[2 + i] - 1) * w->stride + ir_window_reach(w);
        w->after = ir_max(end - w->before - x->type->dims[2 + i], 0);
        if (w->size == x->type->dims[2 + i] && ir_window_reach(w) == end && !w->before && !w->after)
            axes.at[axes.count++] = 2 + i;
    }
    bool global = axes.count == attrs.pool.window.count;
    onnx_return(n, global ? ir_reduce_lp_norm(n->b, x, axes, true, p)
                          : ir_lp_pool(n->b, x, windows, p));
}

static void import_max_unpool(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    struct ir_type full = *onnx_type(n, 0);
    struct window w = read_window(n, &full, NULL);
    for (int i = 0; i < w.size.count; i++)
        full.dims[2 + i] = (full.dims[2 + i] - 1) * w.strides.at[i] + w.size.at[i] -
                           w.pad.at[2 * i] - w.pad.at[2 * i + 1];
    enum ir_storage element = onnx_input(n, 0)->element;
    full =
        onnx_make_type(n, element, onnx_has(n, 2) ? onnx_list(n, 2, NULL) : onnx_shape_of(&full));
    struct ir_op *zeros = ir_filled(b, full.dtype, IR_INTS(ir_type_count(&full)), 0);
    struct ir_op *values = ir_reshape(b, onnx_operand(n, 0), IR_INTS(-1));
    struct ir_op *ids = ir_reshape(b, onnx_operand(n, 1), IR_INTS(-1));
    onnx_return(
        n, ir_reshape(b, onnx_build(n, IR_SCATTER, NULL, zeros, ids, values), ir_shape_of(&full)));
}

/* Each row of the columns goes to its place in a window, which a kernel of the identity does. */
static void import_col2im(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *columns = onnx_ranked(n, 0, 3, 3);
    struct ir_type image = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 1, NULL));
    struct ir_type block = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 2, NULL));
    if (image.rank != block.rank || image.rank > 3 || !ir_type_count(&block))
        onnx_refuse(n, "its image and its block must both have 1, 2 or 3 axes");
    int64_t size = ir_type_count(&block);
    struct ir_type kernel = {columns->dtype, block.rank + 2, {size, 1}};
    memcpy(kernel.dims + 2, block.dims, (size_t)block.rank * sizeof *block.dims);
    struct window w = read_window(n, &kernel, &kernel);
    struct ir_conv_options options = {true, w.strides, w.pad, w.dilations, .groups = 1};
    struct ir_ints places = {kernel.rank, {-1, size}},
                   result = {kernel.rank, {columns->dims[0], -1}};
    for (int i = 0; i < image.rank; i++) {
        int64_t room = image.dims[i] + w.pad.at[2 * i] + w.pad.at[2 * i + 1] - reach(&w, i);
        places.at[2 + i] = room < 0 ? 0 : room / w.strides.at[i] + 1;
        result.at[2 + i] = image.dims[i];
        options.output_padding.at[options.output_padding.count++] = room % w.strides.at[i];
    }
    struct ir_op *rows = onnx_positions(n, size, 0, 2);
    struct ir_op *identity = ir_binary(b, IR_EQUAL, rows, ir_reshape(b, rows, IR_INTS(size)));
    identity = ir_reshape(b, ir_cast(b, identity, columns->dtype), ir_shape_of(&kernel));
    struct ir_op *x =
        ir_conv(b, ir_reshape(b, onnx_operand(n, 0), places), identity, NULL, &options);
    onnx_return(n, ir_reshape(b, x, result));
}

/* Where each tap of each window lies, before its offset: [taps * rows, columns, 2], as (y, x). */
static struct ir_op *tap_places(struct onnx_node *n, const struct window *w, const int64_t *out)
{
    int64_t taps = w->size.at[0] * w->size.at[1], shape[] = {taps, out[0], out[1], 2};
    double *at;
    struct onnx_value *places = onnx_constant(n, IR_STORE_F32, (struct onnx_list){4, shape}, &at);
    for (int64_t i = 0; i < onnx_count(places); i++) {
        int64_t axis = i % 2, tap = i / 2 / out[1] / out[0];
        int64_t window = axis ? i / 2 % out[1] : i / 2 / out[1] % out[0];
        tap = axis ? tap % w->size.at[1] : tap / w->size.at[1];
        at[i] = (double)(window * w->strides.at[axis] + tap * w->dilations.at[axis] -
                         w->pad.at[2 * axis]);
    }
    return onnx_op_of(n, places);
}

/* Every tap is sampled, as a channel of its own, and a 1x1 conv then sums them. */
static void import_deform_conv(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const int64_t *in = onnx_ranked(n, 0, 4, 4)->dims, *out = onnx_ranked(n, 2, 4, 4)->dims + 2;
    struct window w = read_window(n, onnx_type(n, 0), onnx_type(n, 1));
    int64_t groups = onnx_int(n, "offset_group", 1) == 1 ? 1 : onnx_size(n, "offset_group");
    int64_t images = in[0] * groups, taps = w.size.at[0] * w.size.at[1];
    struct ir_op *places = tap_places(n, &w, out);
    struct ir_op *offsets =
        ir_reshape(b, onnx_operand(n, 2), IR_INTS(images, taps, 2, out[0], out[1]));
    offsets = ir_transpose(b, ir_cast(b, offsets, IR_F32), IR_INTS(0, 1, 3, 4, 2));
    places = ir_reshape(b, ir_binary(b, IR_ADD, offsets, places), IR_INTS(images, -1, out[1], 2));
    struct ir_op *x = ir_reshape(b, onnx_operand(n, 0), IR_INTS(images, -1, in[2], in[3]));
    x = onnx_sample_pixels(n, x, ir_reverse(b, places, -1), IR_GRID_ZEROS);
    if (onnx_has(n, 4))
        x = ir_binary(b, IR_MUL, x,
                      ir_reshape(b, onnx_operand(n, 4), IR_INTS(images, 1, -1, out[1])));
    x = ir_reshape(b, x, IR_INTS(in[0], -1, out[0], out[1]));
    struct ir_op *weight =
        ir_reshape(b, onnx_parameter(n, 1), IR_INTS(onnx_type(n, 1)->dims[0], -1, 1, 1));
    struct ir_conv_options options = {.groups = onnx_int(n, "group", 1)};
    onnx_return(n, ir_conv(b, x, weight, onnx_parameter(n, 3), &options));
}

const struct onnx_op onnx_window_ops[] = {
    {"AveragePool", import_pool, .inputs = {1, 1}, ONNX_WINDOW " ceil_mode count_include_pad",
     IR_AVG_POOL, .note = "Not with `dilations`, `ceil_mode` and `count_include_pad` all at once."},
    {"Col2Im", import_col2im, .inputs = {3, 3}, "dilations pads strides",
     .known = "image_shape block_shape", "Up to 3-D."},
    {"DeformConv", import_deform_conv, .inputs = {3, 5},
     "dilations group kernel_shape offset_group pads strides", .note = "2-D."},
    {"Conv", import_conv, .inputs = {2, 3}, ONNX_WINDOW " group"},
    {"ConvTranspose", import_conv_transpose, .inputs = {2, 3},
     ONNX_WINDOW " group output_padding output_shape"},
    {"GlobalAveragePool", import_pool, .inputs = {1, 1}, .variant = IR_AVG_POOL},
    {"GlobalLpPool", import_lp_pool, .inputs = {1, 1}, "p"},
    {"GlobalMaxPool", import_pool, .inputs = {1, 1}, .variant = IR_MAX_POOL},
    {"LpPool", import_lp_pool, .inputs = {1, 1}, ONNX_WINDOW " ceil_mode p"},
    {"MaxPool", import_pool, .inputs = {1, 1}, ONNX_WINDOW " ceil_mode storage_order", IR_MAX_POOL},
    {"MaxUnpool", import_max_unpool, .inputs = {2, 3}, "kernel_shape pads strides",
     .known = "output_shape"},
    {"com.microsoft.FusedConv", import_fused_conv, .inputs = {2, 4},
     ONNX_WINDOW " group activation_params " ONNX_ACTIVATION},
    {0},
};

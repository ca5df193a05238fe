/* Ops that slide a window over one, two or three spatial axes. */
#include "ir/compose/window.h"
#include "ir/mil/import/importer.h"

enum pad_type { VALID, CUSTOM, SAME, SAME_LOWER };

/* One window for each spatial axis of x, with these sizes. */
static void read_windows(struct mil_importer *im, const struct ir_type *type, const int64_t *sizes,
                         struct ir_window *windows)
{
    static const char *const pad_types[] = {"valid", "custom", "same", "same_lower", NULL};
    enum mil_opcode opcode = im->statement->opcode;
    int axes = type->rank - 2, pad_type = mil_choice(im, "pad_type", pad_types);
    struct ir_ints strides = mil_ints_of(im, "strides", axes, 1), dilations = IR_INTS(1, 1, 1),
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

static void append(struct ir_ints *list, int64_t number)
{
    list->at[list->count++] = number;
}

struct ir_op *mil_import_conv(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_required(im, "weight");
    mil_need_rank(im, x, 3, 5);
    struct ir_op *weight = mil_weight_for(im, "weight", x);
    int rank = x->type->rank;
    if (weight->type->rank != rank)
        mil_reject(im, MIL_INVALID, "'%s' of %s needs a weight of %d axes, found %s",
                   im->statement->op_name, ir_spell_type(x->type).text, rank,
                   ir_spell_type(weight->type).text);
    struct ir_window windows[3];
    read_windows(im, x->type, weight->type->dims + 2, windows);

    struct ir_conv_options options = {.transposed = im->statement->opcode == MIL_CONV_TRANSPOSE,
                                      .groups = mil_int(im, "groups", 1)};
    struct ir_ints wanted =
        options.transposed ? mil_ints_of(im, "output_shape", rank, 0) : IR_INTS(0);
    for (int axis = 2; axis < rank; axis++) {
        struct ir_window *w = &windows[axis - 2];
        if (ir_window_reach(w) > IR_MAX_DIM)
            mil_reject(im, MIL_UNSUPPORTED, "its kernel reaches too far");
        if (wanted.at[axis] > 0) /* That moves the end of the result. */
            w->after = (x->type->dims[axis] - 1) * w->stride + ir_window_reach(w) - w->before -
                       wanted.at[axis];
        append(&options.strides, w->stride);
        append(&options.dilations, w->dilation);
        append(&options.pad, w->before);
        append(&options.pad, w->after > 0 ? w->after : 0);
        append(&options.output_padding, w->after < 0 ? -w->after : 0);
    }
    return ir_conv(&im->b, x, weight, mil_weight_for(im, "bias", x), &options);
}

/* ceil_mode adds a window that hangs over the end, unless it would start past the input. Core ML
 * takes the overhang for padding, also where an average counts that (apple/coremltools#2772). */
static void pad_for_ceil_mode(struct ir_window *w, int64_t length)
{
    int64_t room = w->before + length + w->after - w->size;
    int64_t last = (room + w->stride - 1) / w->stride * w->stride;
    if (last < w->before + length && last > room)
        w->after += last - room;
}

struct ir_op *mil_import_pool(struct mil_importer *im)
{
    enum mil_opcode opcode = im->statement->opcode;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, 5);
    union ir_attrs attrs = {.pool.window = mil_ints_of(im, "kernel_sizes", x->type->rank - 2, 1)};
    struct ir_window windows[3];
    read_windows(im, x->type, attrs.pool.window.at, windows);
    for (int i = 0; i < attrs.pool.window.count; i++) {
        if (mil_int(im, "ceil_mode", 0))
            pad_for_ceil_mode(&windows[i], x->type->dims[2 + i]);
        append(&attrs.pool.strides, windows[i].stride);
        append(&attrs.pool.pad, windows[i].before);
        append(&attrs.pool.pad, windows[i].after);
    }
    if (opcode == MIL_L2_POOL)
        return ir_lp_pool(&im->b, x, windows, 2);
    attrs.pool.count_pad =
        opcode == MIL_AVG_POOL && !mil_int(im, "exclude_padding_from_average", 0);
    return ir_build(&im->b, opcode == MIL_AVG_POOL ? IR_AVG_POOL : IR_MAX_POOL, &x, 1, &attrs);
}

struct ir_op *mil_import_sliding_windows(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    int axis = mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    int64_t size = mil_int(im, "size", 1), stride = mil_int(im, "stride", 1);
    if (size < 1 || size > x->type->dims[axis] || stride < 1)
        mil_reject(im, MIL_INVALID, "'sliding_windows' has a size or stride out of range");
    struct ir_op *starts = ir_iota(b, 0, (x->type->dims[axis] - size) / stride + 1, stride);
    starts = ir_along_axis(b, starts, 0, 2);
    struct ir_op *operands[] = {x, ir_binary(b, IR_ADD, starts, ir_iota(b, 0, size, 1))};
    return ir_build(b, IR_GATHER, operands, 2, &(union ir_attrs){.gather = {axis}});
}

/* The IR's convs have two spatial axes, so a single one becomes the width of an image that is one
 * row high. */
#include "ir/compose/window.h"

#include "ir/compose/layout.h"

void ir_window_pad_same(struct ir_window *window, int64_t length, bool lower)
{
    int64_t reach = ir_window_reach(window), last = (length - 1) % window->stride + 1;
    int64_t total = reach > last ? reach - last : 0;
    window->before = (total + lower) / 2;
    window->after = total - window->before;
}

static struct ir_op *as_image(struct ir_builder *b, struct ir_op *x)
{
    const int64_t *dims = x->type->dims;
    return x->type->rank == 3 ? ir_reshape(b, x, IR_INTS(dims[0], dims[1], 1, dims[2])) : x;
}

static struct ir_op *convolve(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                              struct ir_op *weight, struct ir_op *bias,
                              const struct ir_window *windows, int64_t groups)
{
    static const struct ir_window one_row = {1, 1, 1, 0, 0};
    bool flat = x->type->rank == 3;
    const struct ir_window *down = flat ? &one_row : windows, *across = &windows[!flat];
    struct ir_op *operands[3] = {as_image(b, x), NULL, bias};
    operands[1] = as_image(b, weight);
    union ir_attrs attrs = {
        .conv = {.strides = IR_INTS(down->stride, across->stride),
                 .pad = IR_INTS(down->before, down->after, across->before, across->after),
                 .dilations = IR_INTS(down->dilation, across->dilation),
                 .groups = groups}};
    struct ir_op *y = ir_build(b, opcode, operands, bias ? 3 : 2, &attrs);
    const int64_t *dims = y->type->dims;
    return flat ? ir_reshape(b, y, IR_INTS(dims[0], dims[1], dims[3])) : y;
}

static bool need_conv_ranks(struct ir_builder *b, const struct ir_op *x, const struct ir_op *weight)
{
    if (x == b->graph->poison || weight == b->graph->poison)
        return false;
    if ((x->type->rank == 3 || x->type->rank == 4) && weight->type->rank == x->type->rank)
        return true;
    ir_compose_refuse(b, "a conv needs an input and a weight of 3 or of 4 axes, found %s and %s",
                      ir_spell_type(x->type).text, ir_spell_type(weight->type).text);
    return false;
}

struct ir_op *ir_conv_by_windows(struct ir_builder *b, struct ir_op *x, struct ir_op *weight,
                                 struct ir_op *bias, const struct ir_window *windows,
                                 int64_t groups)
{
    if (!need_conv_ranks(b, x, weight))
        return b->graph->poison;
    return convolve(b, IR_CONV, x, weight, bias, windows, groups);
}

struct ir_op *ir_conv_transpose(struct ir_builder *b, struct ir_op *x, struct ir_op *weight,
                                struct ir_op *bias, const struct ir_window *windows, int64_t groups)
{
    if (!need_conv_ranks(b, x, weight))
        return b->graph->poison;
    int axes = x->type->rank - 2;
    struct ir_window trims[2] = {0};
    struct ir_ints added = {0};
    bool lengthens = false;
    for (int i = 0; i < axes; i++) {
        trims[i] = windows[i];
        trims[i].before += added.at[added.count++] = windows[i].before < 0 ? -windows[i].before : 0;
        trims[i].after += added.at[added.count++] = windows[i].after < 0 ? -windows[i].after : 0;
        lengthens |= windows[i].before < 0 || windows[i].after < 0;
    }
    struct ir_op *y =
        convolve(b, IR_CONV_TRANSPOSE, x, weight, lengthens ? NULL : bias, trims, groups);
    if (!lengthens)
        return y;
    y = ir_pad_with(b, y, added, IR_MARGIN_CONSTANT, 0);
    return bias ? ir_binary(b, IR_ADD, y, ir_along_axis(b, bias, 1, x->type->rank)) : y;
}

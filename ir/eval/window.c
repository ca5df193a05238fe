#include "ir/eval/window.h"

struct ir_windows ir_windows_of(const struct ir_op *op, const struct ir_type *x,
                                const struct ir_type *w)
{
    const union ir_attrs *attrs = op->attrs;
    const int64_t *strides = w ? attrs->conv.strides.at : attrs->pool.strides.at;
    const int64_t *dilations = w ? attrs->conv.dilations.at : attrs->pool.dilations.at;
    const int64_t *pad = w ? attrs->conv.pad.at : attrs->pool.pad.at;
    bool transposed = op->opcode == IR_CONV_TRANSPOSE || op->opcode == IR_CONV3D_TRANSPOSE;
    const struct ir_type *image = transposed ? op->type : x, *places = transposed ? x : op->type;

    struct ir_windows window;
    for (int axis = 0; axis < 3; axis++) {
        ptrdiff_t i = axis + x->rank - 5;
        window.at[axis] = (struct ir_window_axis){1, 1, 1, 1, 1, 0, 0};
        if (i < 0)
            continue;
        int64_t taps = !w ? attrs->pool.window.at[i] : w->rank > 2 ? w->dims[2 + i] : 1;
        window.at[axis] = (struct ir_window_axis){
            image->dims[2 + i], places->dims[2 + i], taps,          strides[i],
            dilations[i],       pad[2 * i],          pad[2 * i + 1]};
    }
    return window;
}

int64_t ir_window_counted(const struct ir_window_axis *a, int64_t place, bool count_pad)
{
    struct ir_range taps = count_pad ? ir_range_inside(place * a->stride, a->dilation, a->taps,
                                                       a->before + a->image + a->after)
                                     : ir_window_taps(a, place);
    return taps.end - taps.first;
}

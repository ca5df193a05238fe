/* Type rules for the ops that sample images: the pools, resize and grid_sample. */
#include "ir/infer.h"

#include <inttypes.h>
#include <math.h>

/* A list that was left out holds `count` times `usual`. */
static bool fill_list(struct ir_inference *in, const char *name, struct ir_ints *list, int count,
                      int64_t usual)
{
    if (list->count == 0)
        while (list->count < count)
            list->at[list->count++] = usual;
    return ir_need_list(in, name, list, count, usual);
}

static bool complete_pool(struct ir_inference *in, const struct ir_type *x)
{
    int axes = x->rank - 2;
    struct ir_ints *window = &in->attrs->pool.window, *strides = &in->attrs->pool.strides;
    if (window->count == 0)
        for (; window->count < axes; window->count++)
            window->at[window->count] = x->dims[2 + window->count];
    if (strides->count == 0)
        *strides = *window;
    return ir_need_list(in, "window", window, axes, 1) &&
           ir_need_list(in, "strides", strides, axes, 1) &&
           fill_list(in, "pad", &in->attrs->pool.pad, 2 * axes, 0) &&
           fill_list(in, "dilations", &in->attrs->pool.dilations, axes, 1);
}

bool ir_infer_pool(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    if (x->rank < 3 || x->rank > 5)
        return ir_refuse(in, "needs an input of [N, C] and 1 to 3 more axes, found %s",
                         ir_spell_type(x).text);
    if (!ir_need_floats(in) || !complete_pool(in, x))
        return false;

    in->result = *x;
    bool overhangs = false;
    const int64_t *pad = in->attrs->pool.pad.at;
    for (int i = 0; i < x->rank - 2; i++, pad += 2) {
        int64_t stride = in->attrs->pool.strides.at[i], room = pad[0] + x->dims[2 + i] + pad[1];
        int64_t reach = (in->attrs->pool.window.at[i] - 1) * in->attrs->pool.dilations.at[i] + 1;
        int64_t count = reach > room ? 0 : (room - reach) / stride + 1;
        if (in->attrs->pool.ceil_mode && (count - 1) * stride + reach < room &&
            count * stride < room - pad[1]) {
            overhangs = true;
            count++;
        }
        if (count == 0)
            return ir_refuse(in,
                             "has a window that spans %" PRId64 " of axis %d, but %s has %" PRId64
                             " with its padding",
                             reach, 2 + i, ir_spell_type(x).text, room);
        in->result.dims[2 + i] = count;
    }
    in->attrs->pool.ceil_mode = overhangs;
    if (in->opcode != IR_ARGMAX_POOL)
        return true;
    in->result.dtype = IR_I32;
    return ir_type_span(x, 2, x->rank) <= INT32_MAX ||
           ir_refuse(in, "cannot index a channel of %s with i32", ir_spell_type(x).text);
}

static bool need_scale(struct ir_inference *in, double *scale, double offset, int64_t from,
                       int64_t to)
{
    if (*scale == (double)to / (double)from)
        *scale = 0;
    if (*scale != 0 && !(*scale >= 1.0 / IR_MAX_DIM && *scale <= IR_MAX_DIM))
        return ir_refuse(in, "needs a scale above 0 that a size could have, found %g", *scale);
    if (*scale != 0 && in->attrs->resize.antialias && *scale * (double)from < (double)to / 2)
        return ir_refuse(in, "with 'antialias' needs a scale near what 'sizes' gives, found %g",
                         *scale);
    return fabs(offset) <= IR_MAX_DIM ||
           ir_refuse(in, "needs an offset that an index could have, found %g", offset);
}

bool ir_infer_resize(struct ir_inference *in)
{
    in->result = *ir_given(in, 0);
    if (in->result.rank < 2)
        return ir_refuse(in, "needs an input of [..., H, W], found %s",
                         ir_spell_type(&in->result).text);
    int64_t *dims = &in->result.dims[in->result.rank - 2], *sizes = in->attrs->resize.sizes.at;
    if ((in->attrs->resize.mode != IR_NEAREST && !ir_need_floats(in)) ||
        !ir_need_list(in, "sizes", &in->attrs->resize.sizes, 2, 1) ||
        !need_scale(in, &in->attrs->resize.scale_h, in->attrs->resize.offset_h, dims[0],
                    sizes[0]) ||
        !need_scale(in, &in->attrs->resize.scale_w, in->attrs->resize.offset_w, dims[1], sizes[1]))
        return false;

    /* What the mode does not read goes back to its default. */
    const union ir_attrs *defaults = &ir_op_table[IR_RESIZE].attrs->defaults;
    if (in->attrs->resize.mode == IR_NEAREST)
        in->attrs->resize.antialias = in->attrs->resize.exclude_outside = false;
    else
        in->attrs->resize.rounding = defaults->resize.rounding;
    if (in->attrs->resize.mode != IR_BICUBIC)
        in->attrs->resize.cubic_a = defaults->resize.cubic_a;
    dims[0] = sizes[0];
    dims[1] = sizes[1];
    return isfinite(in->attrs->resize.cubic_a) || ir_refuse(in, "needs a finite cubic_a");
}

bool ir_infer_grid_sample(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *grid = ir_given(in, 1);
    if (!ir_dtype_is_float(x->dtype) || !ir_dtype_is_float(grid->dtype) || x->rank < 3 ||
        x->rank > 5 || grid->rank != x->rank || grid->dims[0] != x->dims[0] ||
        ir_row_length(grid) != x->rank - 2)
        return ir_refuse(in,
                         "needs floats of [N, C, H, W] and [N, h, w, 2], or the like in 1-D or "
                         "3-D, found %s and %s",
                         ir_spell_type(x).text, ir_spell_type(grid).text);
    in->result = *x;
    for (int i = 2; i < x->rank; i++)
        in->result.dims[i] = grid->dims[i - 1];
    return true;
}

/* Type rules for the ops that move elements about, ports among them. */
#include "ir/infer.h"

#include <inttypes.h>
#include <math.h>

/* Sets the result to the elements of `x` in another shape, and works out a size of -1. */
static bool reshape_to(struct ir_inference *in, const struct ir_type *x, struct ir_ints *shape)
{
    if (shape->count > IR_MAX_RANK)
        return ir_refuse(in, "can give at most %d axes, found %s", IR_MAX_RANK,
                         ir_spell_list(shape->at, shape->count).text);
    in->result = ir_type_from_shape(x->dtype, shape);
    int open = -1;
    for (int i = 0; i < shape->count; i++) {
        if (shape->at[i] == -1 && open < 0) {
            open = i;
            in->result.dims[i] = 1;
        } else if (shape->at[i] < 1) {
            return ir_refuse(in, "needs sizes of 1 or more, with at most one -1, found %s",
                             ir_spell_list(shape->at, shape->count).text);
        }
    }
    if (!ir_type_check(&in->result, in->err))
        return false;

    int64_t have = ir_type_count(x), want = ir_type_count(&in->result);
    if (open < 0 ? have != want : have % want != 0)
        return ir_refuse(in, "cannot turn %s (%" PRId64 " elements) into %s (%s%" PRId64 ")",
                         ir_spell_type(x).text, have, ir_spell_list(shape->at, shape->count).text,
                         open < 0 ? "" : "a multiple of ", want);
    if (open >= 0)
        in->result.dims[open] = shape->at[open] = have / want;
    return true;
}

bool ir_infer_reshape(struct ir_inference *in)
{
    return reshape_to(in, ir_given(in, 0), &in->attrs->reshape.shape);
}

bool ir_infer_transpose(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    struct ir_ints *perm = &in->attrs->transpose.perm;
    if (perm->count == 0 && x->rank == 2)
        *perm = (struct ir_ints){2, {1, 0}};
    if (perm->count != x->rank)
        return ir_refuse(in, "of %s needs a 'perm' of %d axes, found %d", ir_spell_type(x).text,
                         x->rank, perm->count);

    bool seen[IR_MAX_RANK] = {false};
    in->result = *x;
    for (int i = 0; i < x->rank; i++) {
        if (!ir_need_axis(in, x, &perm->at[i]))
            return false;
        if (seen[perm->at[i]])
            return ir_refuse(in, "names axis %" PRId64 " twice", perm->at[i]);
        seen[perm->at[i]] = true;
        in->result.dims[i] = x->dims[perm->at[i]];
    }
    return true;
}

bool ir_infer_tile(struct ir_inference *in)
{
    in->result = *ir_given(in, 0);
    if (!ir_need_list(in, "reps", &in->attrs->tile.reps, in->result.rank, 1))
        return false;
    for (int i = 0; i < in->result.rank; i++)
        in->result.dims[i] *= in->attrs->tile.reps.at[i];
    return true;
}

static bool pad_by(struct ir_inference *in, struct ir_ints *pad)
{
    struct ir_ints given = *pad;
    in->result = *ir_given(in, 0);
    if (given.count % 2 || given.count > 2 * in->result.rank)
        return ir_refuse(in, "of %s needs at most %d pairs of before and after, found %s",
                         ir_spell_type(&in->result).text, in->result.rank,
                         ir_spell_list(given.at, given.count).text);
    if (!ir_need_list(in, "pad", &given, given.count, 0))
        return false;

    *pad = (struct ir_ints){.count = 2 * in->result.rank};
    for (int i = 0; i < given.count; i++) {
        int slot = pad->count - given.count + i;
        pad->at[slot] = given.at[i];
        in->result.dims[slot / 2] += given.at[i];
    }
    return true;
}

bool ir_infer_pad(struct ir_inference *in)
{
    return pad_by(in, &in->attrs->pad.pad) &&
           (!isnan(in->attrs->pad.value) || ir_refuse(in, "needs a value that is a number"));
}

bool ir_infer_pad_border(struct ir_inference *in)
{
    return pad_by(in, &in->attrs->pad_border.pad);
}

bool ir_infer_strided_slice(struct ir_inference *in)
{
    in->result = *ir_given(in, 0);
    if (!ir_need_axis(in, &in->result, &in->attrs->strided_slice.axis))
        return false;
    int64_t axis = in->attrs->strided_slice.axis, start = in->attrs->strided_slice.start,
            size = in->attrs->strided_slice.size, step = in->attrs->strided_slice.step;
    int64_t length = in->result.dims[axis];
    if (step == 0 || step < -IR_MAX_DIM || step > IR_MAX_DIM)
        return ir_refuse(in, "needs a step that is not 0 and fits i32, found %" PRId64, step);
    if (start < 0 || start >= length || size < 1 || size > length ||
        start + (size - 1) * step < 0 || start + (size - 1) * step >= length)
        return ir_refuse(in,
                         "with start %" PRId64 ", size %" PRId64 " and step %" PRId64
                         " does not fit axis %" PRId64 " of %s",
                         start, size, step, axis, ir_spell_type(&in->result).text);
    in->result.dims[axis] = size;
    return true;
}

bool ir_infer_slice(struct ir_inference *in)
{
    in->result = *ir_given(in, 0);
    if (!ir_need_axis(in, &in->result, &in->attrs->slice.axis))
        return false;
    int64_t axis = in->attrs->slice.axis, start = in->attrs->slice.start,
            size = in->attrs->slice.size;
    if (start < 0 || size < 1 || size > in->result.dims[axis] - start)
        return ir_refuse(
            in, "with start %" PRId64 " and size %" PRId64 " does not fit axis %" PRId64 " of %s",
            start, size, axis, ir_spell_type(&in->result).text);
    in->result.dims[axis] = size;
    return true;
}

bool ir_infer_concat(struct ir_inference *in)
{
    const struct ir_type *first = ir_given(in, 0);
    if (!ir_need_one_dtype(in, 0) || !ir_need_axis(in, first, &in->attrs->concat.axis))
        return false;
    int64_t axis = in->attrs->concat.axis;
    in->result = *first;
    for (int i = 1; i < in->operand_count; i++) {
        struct ir_type other = *ir_given(in, i);
        in->result.dims[axis] += other.dims[axis];
        other.dims[axis] = first->dims[axis];
        if (!ir_shape_equal(&other, first))
            return ir_refuse(in,
                             "needs shapes that differ only in axis %" PRId64 ", found %s and %s",
                             axis, ir_spell_type(first).text, ir_spell_type(ir_given(in, i)).text);
    }
    return true;
}

/* A port's name goes into MIL as it is. */
static bool need_port(struct ir_inference *in, const char *name, char letter, int64_t surface_bytes)
{
    size_t digits = name && *name == letter ? strspn(name + 1, "0123456789") : 0;
    if (digits == 0 || name[1 + digits])
        return ir_refuse(in, "needs a name like \"%c000\"", letter);
    return surface_bytes >= 0 || ir_refuse(in, "needs surface_bytes of 0 or more");
}

bool ir_infer_port_in(struct ir_inference *in)
{
    if (!reshape_to(in, ir_given(in, 0), &in->attrs->port_in.view))
        return false;
    int64_t width = in->attrs->port_in.width;
    if (width < ir_row_length(&in->result) || (in->result.rank == 0 && width != 1))
        return ir_refuse(in, "cannot pad %s to width %" PRId64, ir_spell_type(&in->result).text,
                         width);
    if (in->result.rank)
        in->result.dims[in->result.rank - 1] = width;
    in->result.dtype = in->attrs->port_in.dtype;
    return need_port(in, in->attrs->port_in.name, 'i', in->attrs->port_in.surface_bytes);
}

bool ir_infer_port_out(struct ir_inference *in)
{
    struct ir_type view = *ir_given(in, 0);
    int64_t width = in->attrs->port_out.width;
    if (width < 1 || width > ir_row_length(&view))
        return ir_refuse(in, "cannot cut %s to width %" PRId64, ir_spell_type(&view).text, width);
    if (view.rank)
        view.dims[view.rank - 1] = width;
    view.dtype = in->attrs->port_out.dtype;
    return reshape_to(in, &view, &in->attrs->port_out.shape) &&
           need_port(in, in->attrs->port_out.name, 'o', in->attrs->port_out.surface_bytes);
}

/* Type rules for the ops that sum products: the convs, matmul, linear and sdpa. */
#include "ir/infer.h"

#include <inttypes.h>
#include <math.h>

static bool need_bias(struct ir_inference *in, int64_t size)
{
    const struct ir_type *bias = ir_given(in, 2);
    struct ir_type wanted = {in->result.dtype, 1, {size}};
    return !bias || ir_shape_equal(bias, &wanted) ||
           ir_refuse(in, "with weight %s needs a bias of %s, found %s",
                     ir_spell_type(ir_given(in, 1)).text, ir_spell_type(&wanted).text,
                     ir_spell_type(bias).text);
}

static bool need_conv_channels(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *w = ir_given(in, 1);
    int64_t groups = in->attrs->conv.groups;
    if (groups < 1 || x->dims[1] % groups || w->dims[0] % groups)
        return ir_refuse(in,
                         "needs groups that divide the channels of both %s and weight %s, "
                         "found %" PRId64,
                         ir_spell_type(x).text, ir_spell_type(w).text, groups);
    if (w->dims[1] == x->dims[1] / groups)
        return true;
    bool swapped = w->rank == 2 && groups == 1 && w->dims[0] == x->dims[1];
    return ir_refuse(in, "input %s has %" PRId64 " channels%s, but weight %s takes %" PRId64 "%s",
                     ir_spell_type(x).text, x->dims[1] / groups, groups > 1 ? " a group" : "",
                     ir_spell_type(w).text, w->dims[1],
                     swapped ? "; a weight is [out, in], so transpose this one" : "");
}

static const char *name_axis(const struct ir_type *x, int axis)
{
    return axis == x->rank - 1 ? "columns" : axis == x->rank - 2 ? "rows" : "planes";
}

static bool need_conv_operands(struct ir_inference *in, const char *channels)
{
    const struct ir_type *x = ir_given(in, 0), *w = ir_given(in, 1);
    bool deep = in->opcode == IR_CONV3D || in->opcode == IR_CONV3D_TRANSPOSE;
    int axes = 2 + deep;
    if (!ir_need_floats(in))
        return false;
    if (x->rank != 2 + axes)
        return ir_refuse(in, "needs an input of shape [N, C, %sH, W], found %s", deep ? "D, " : "",
                         ir_spell_type(x).text);
    if (w->rank != 2 && w->rank != x->rank)
        return ir_refuse(in, "needs a weight of shape [%s] or [%s/groups, %skh, kw], found %s",
                         channels, channels, deep ? "kd, " : "", ir_spell_type(w).text);
    return ir_need_list(in, "strides", &in->attrs->conv.strides, axes, 1) &&
           ir_need_list(in, "pad", &in->attrs->conv.pad, 2 * axes, 0) &&
           ir_need_list(in, "dilations", &in->attrs->conv.dilations, axes, 1);
}

bool ir_infer_conv(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *w = ir_given(in, 1);
    const struct ir_ints *strides = &in->attrs->conv.strides, *pad = &in->attrs->conv.pad;
    if (!need_conv_operands(in, "O, C") || !need_conv_channels(in))
        return false;

    in->result = (struct ir_type){x->dtype, x->rank, {x->dims[0], w->dims[0]}};
    for (size_t i = 0; 2 + i < (size_t)x->rank; i++) {
        int64_t reach = ir_conv_reach(in->attrs, w, 2 + (int)i);
        int64_t room = x->dims[2 + i] + pad->at[2 * i] + pad->at[2 * i + 1];
        if (reach > room)
            return ir_refuse(
                in, "weight %s spans %" PRId64 " %s, but %s has %" PRId64 " with its padding",
                ir_spell_type(w).text, reach, name_axis(x, 2 + (int)i), ir_spell_type(x).text,
                room);
        in->result.dims[2 + i] = (room - reach) / strides->at[i] + 1;
    }
    return need_bias(in, w->dims[0]);
}

bool ir_infer_conv_transpose(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *w = ir_given(in, 1);
    int64_t groups = in->attrs->conv.groups;
    if (!need_conv_operands(in, "C, O"))
        return false;
    if (w->dims[0] != x->dims[1])
        return ir_refuse(in, "input %s has %" PRId64 " channels, but weight %s takes %" PRId64,
                         ir_spell_type(x).text, x->dims[1], ir_spell_type(w).text, w->dims[0]);
    if (groups < 1 || x->dims[1] % groups)
        return ir_refuse(in, "needs groups that divide the channels of %s, found %" PRId64,
                         ir_spell_type(x).text, groups);

    in->result = (struct ir_type){x->dtype, x->rank, {x->dims[0], w->dims[1] * groups}};
    const int64_t *pad = in->attrs->conv.pad.at;
    for (int axis = 2; axis < x->rank; axis++, pad += 2) {
        int64_t size = (x->dims[axis] - 1) * in->attrs->conv.strides.at[axis - 2] +
                       ir_conv_reach(in->attrs, w, axis);
        if (size <= pad[0] + pad[1])
            return ir_refuse(in, "gives %" PRId64 " %s, and 'pad' trims them all", size,
                             name_axis(x, axis));
        in->result.dims[axis] = size - pad[0] - pad[1];
    }
    return need_bias(in, in->result.dims[1]);
}

/* An operand of matmul as a batch of matrices. A vector has no outer axis, given as 0. */
struct matrices {
    struct ir_type batch;
    int64_t outer, inner;
};

static struct matrices as_matrices(const struct ir_type *type, bool inner_is_last)
{
    struct matrices m = {*type, 0, type->dims[0]};
    m.batch.rank = type->rank < 2 ? 0 : type->rank - 2;
    if (type->rank >= 2) {
        m.outer = type->dims[type->rank - (inner_is_last ? 2 : 1)];
        m.inner = type->dims[type->rank - (inner_is_last ? 1 : 2)];
    }
    return m;
}

bool ir_infer_matmul(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *y = ir_given(in, 1);
    if (!ir_need_floats(in))
        return false;
    if (x->rank == 0 || y->rank == 0)
        return ir_refuse(in, "takes no scalars, found %s and %s", ir_spell_type(x).text,
                         ir_spell_type(y).text);
    bool transpose_x = in->attrs->matmul.transpose_x &= x->rank > 1;
    bool transpose_y = in->attrs->matmul.transpose_y &= y->rank > 1;

    struct matrices left = as_matrices(x, !transpose_x), right = as_matrices(y, transpose_y);
    if (left.inner != right.inner)
        return ir_refuse(
            in, "cannot multiply %s%s by %s%s: the inner sizes are %" PRId64 " and %" PRId64,
            transpose_x ? "transposed " : "", ir_spell_type(x).text,
            transpose_y ? "transposed " : "", ir_spell_type(y).text, left.inner, right.inner);
    if (!ir_broadcast(&left.batch, &right.batch, &in->result))
        return ir_refuse(in, "cannot broadcast the batch axes of %s with those of %s",
                         ir_spell_type(x).text, ir_spell_type(y).text);
    if (left.outer)
        in->result.dims[in->result.rank++] = left.outer;
    if (right.outer)
        in->result.dims[in->result.rank++] = right.outer;
    return true;
}

bool ir_infer_linear(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0), *w = ir_given(in, 1);
    if (!ir_need_floats(in))
        return false;
    if (x->rank == 0 || w->rank != 2 || w->dims[1] != x->dims[x->rank - 1])
        return ir_refuse(in, "needs an input [..., in] and a weight [out, in], found %s and %s",
                         ir_spell_type(x).text, ir_spell_type(w).text);
    in->result = *x;
    in->result.dims[x->rank - 1] = w->dims[0];
    return need_bias(in, w->dims[0]);
}

bool ir_infer_sdpa(struct ir_inference *in)
{
    const struct ir_type *q = ir_given(in, 0), *k = ir_given(in, 1), *v = ir_given(in, 2),
                         *mask = ir_given(in, 3);
    struct ir_inference floats = *in;
    floats.operand_count -= mask && mask->dtype == IR_BOOL;
    if (mask && mask->dtype == IR_I32)
        return ir_refuse(in,
                         "needs a mask of bool, or of floats to add to the scores, found %s; for "
                         "ones and zeros write 'mask != 0'",
                         ir_spell_type(mask).text);
    if (!ir_need_floats(&floats))
        return false;
    if (!isfinite(in->attrs->sdpa.scale))
        return ir_refuse(in, "needs a finite scale, found %g", in->attrs->sdpa.scale);
    if (q->rank != 4 || k->rank != 4 || v->rank != 4)
        return ir_refuse(in, "needs q, k and v of shape [B, H, S, Dh], found %s, %s and %s",
                         ir_spell_type(q).text, ir_spell_type(k).text, ir_spell_type(v).text);
    if (q->dims[0] != k->dims[0] || q->dims[3] != k->dims[3])
        return ir_refuse(in, "needs q and k of one batch and head size, found %s and %s",
                         ir_spell_type(q).text, ir_spell_type(k).text);
    if (k->dims[0] != v->dims[0] || k->dims[1] != v->dims[1] || k->dims[2] != v->dims[2])
        return ir_refuse(in, "needs k and v that differ only in the last axis, found %s and %s",
                         ir_spell_type(k).text, ir_spell_type(v).text);
    if (q->dims[1] % k->dims[1])
        return ir_refuse(in, "needs a multiple of k's heads in q, found q %s and k %s",
                         ir_spell_type(q).text, ir_spell_type(k).text);

    struct ir_type scores = *q, masked;
    scores.dims[3] = k->dims[2];
    if (mask && !(ir_broadcast(&scores, mask, &masked) && ir_shape_equal(&masked, &scores)))
        return ir_refuse(in, "cannot broadcast mask %s to the scores, %s", ir_spell_type(mask).text,
                         ir_spell_type(&scores).text);
    in->result = *q;
    in->result.dims[3] = v->dims[3];
    return true;
}

/* Type rules for the ops that work along axes: reductions, norms, searches and running sums. */
#include "ir/infer.h"

#include <inttypes.h>
#include <math.h>

bool ir_infer_reduce(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    struct ir_ints *axes = &in->attrs->reduce.axes;
    if (!(in->opcode == IR_REDUCE_MEAN ? ir_need_floats(in) : ir_need_numbers(in)))
        return false;

    bool reduced[IR_MAX_RANK] = {false};
    for (int i = 0; i < axes->count; i++) {
        if (!ir_need_axis(in, x, &axes->at[i]))
            return false;
        if (reduced[axes->at[i]])
            return ir_refuse(in, "names axis %" PRId64 " twice", axes->at[i]);
        reduced[axes->at[i]] = true;
    }

    bool all = axes->count == 0;
    axes->count = 0;
    in->result = (struct ir_type){.dtype = x->dtype};
    for (int i = 0; i < x->rank; i++) {
        if (!all && !reduced[i]) {
            in->result.dims[in->result.rank++] = x->dims[i];
            continue;
        }
        axes->at[axes->count++] = i;
        if (in->attrs->reduce.keep_dims)
            in->result.dims[in->result.rank++] = 1;
    }
    return true;
}

bool ir_infer_softmax(struct ir_inference *in)
{
    return ir_infer_float(in) && ir_need_axis(in, &in->result, &in->attrs->softmax.axis);
}

static bool need_norm(struct ir_inference *in, int64_t axis)
{
    static const char *const names[] = {"mean", "variance", "gain", "bias"};
    const struct ir_type *x = ir_given(in, 0);
    if (!isfinite(in->attrs->norm.eps) || in->attrs->norm.eps < 0)
        return ir_refuse(in, "needs a finite eps of 0 or more, found %g", in->attrs->norm.eps);
    struct ir_type wanted = {x->dtype, 1, {x->dims[axis]}};
    for (int i = 1; i < in->operand_count; i++)
        if (!ir_shape_equal(ir_given(in, i), &wanted))
            return ir_refuse(in, "over axis %" PRId64 " of %s needs a %s of %s, found %s", axis,
                             ir_spell_type(x).text,
                             names[in->opcode == IR_BATCH_NORM ? i - 1 : i + 1],
                             ir_spell_type(&wanted).text, ir_spell_type(ir_given(in, i)).text);
    in->result = *x;
    return true;
}

bool ir_infer_norm(struct ir_inference *in)
{
    return ir_need_floats(in) && ir_need_axis(in, ir_given(in, 0), &in->attrs->norm.axis) &&
           need_norm(in, in->attrs->norm.axis);
}

bool ir_infer_group_norm(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    if (x->rank < 2)
        return ir_refuse(in, "needs an input of shape [N, C, ...], found %s",
                         ir_spell_type(x).text);
    int64_t groups = in->opcode == IR_GROUP_NORM ? in->attrs->norm.groups : 1;
    if (groups < 1 || x->dims[1] % groups)
        return ir_refuse(in, "needs groups that divide the channels of %s, found %" PRId64,
                         ir_spell_type(x).text, groups);
    return ir_need_floats(in) && need_norm(in, 1);
}

/* Starts the result as the operand, which holds numbers and has the axis. */
static bool along_axis(struct ir_inference *in, int64_t *axis)
{
    in->result = *ir_given(in, 0);
    return ir_need_numbers(in) && ir_need_axis(in, &in->result, axis);
}

bool ir_infer_cumsum(struct ir_inference *in)
{
    return along_axis(in, &in->attrs->cumsum.axis);
}

bool ir_infer_arg(struct ir_inference *in)
{
    if (!along_axis(in, &in->attrs->arg.axis))
        return false;
    in->result.dtype = IR_I32;
    in->result.dims[in->attrs->arg.axis] = 1;
    if (!in->attrs->arg.keep_dims) {
        in->result.rank--;
        for (int64_t i = in->attrs->arg.axis; i < in->result.rank; i++)
            in->result.dims[i] = in->result.dims[i + 1];
    }
    return true;
}

bool ir_infer_top_k(struct ir_inference *in)
{
    if (!along_axis(in, &in->attrs->top_k.axis))
        return false;
    int64_t k = in->attrs->top_k.k, *size = &in->result.dims[in->attrs->top_k.axis];
    if (k < 1 || k > *size)
        return ir_refuse(in, "of %s needs k from 1 to %" PRId64 ", found %" PRId64,
                         ir_spell_type(&in->result).text, *size, k);
    in->result.dtype = IR_I32;
    *size = k;
    return true;
}

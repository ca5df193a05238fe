/* Type rules for the gathers and scatters. A scatter's updates are like what its gather gives. */
#include "ir/infer.h"

#include <inttypes.h>

static bool need_ids(struct ir_inference *in)
{
    return ir_given(in, 1)->dtype == IR_I32 ||
           ir_refuse(in, "needs i32 ids, found %s", ir_spell_type(ir_given(in, 1)).text);
}

static bool gather_on(struct ir_inference *in, int64_t *axis)
{
    const struct ir_type *table = ir_given(in, 0), *ids = ir_given(in, 1);
    if (!need_ids(in) || !ir_need_axis(in, table, axis))
        return false;
    if (table->rank - 1 + ids->rank > IR_MAX_RANK)
        return ir_refuse(in, "of %s by %s would have more than %d axes", ir_spell_type(table).text,
                         ir_spell_type(ids).text, IR_MAX_RANK);
    in->result = (struct ir_type){.dtype = table->dtype};
    for (int i = 0; i < table->rank; i++) {
        if (i != *axis)
            in->result.dims[in->result.rank++] = table->dims[i];
        else
            for (int j = 0; j < ids->rank; j++)
                in->result.dims[in->result.rank++] = ids->dims[j];
    }
    return true;
}

static bool gather_along(struct ir_inference *in, int64_t *axis)
{
    const struct ir_type *x = ir_given(in, 0), *ids = ir_given(in, 1);
    if (!need_ids(in) || !ir_need_axis(in, x, axis))
        return false;
    bool fits = ids->rank == x->rank;
    for (int i = 0; fits && i < x->rank; i++)
        fits = i == *axis || ids->dims[i] <= x->dims[i];
    in->result = *ids;
    in->result.dtype = x->dtype;
    return fits || ir_refuse(in,
                             "of %s needs ids with as many axes, none longer but axis %" PRId64
                             ", found %s",
                             ir_spell_type(x).text, *axis, ir_spell_type(ids).text);
}

static bool gather_by_rows(struct ir_inference *in, int64_t batch)
{
    const struct ir_type *x = ir_given(in, 0), *ids = ir_given(in, 1);
    if (!need_ids(in))
        return false;
    int64_t depth = ir_row_length(ids);
    if (batch < 0 || batch >= ids->rank || batch + depth > x->rank)
        return ir_refuse(in, "cannot index %s with the rows of %s after %" PRId64 " batch axes",
                         ir_spell_type(x).text, ir_spell_type(ids).text, batch);
    for (int i = 0; i < batch; i++)
        if (x->dims[i] != ids->dims[i])
            return ir_refuse(in, "needs the same batch axes in both, found %s and %s",
                             ir_spell_type(x).text, ir_spell_type(ids).text);
    if (ids->rank - 1 + x->rank - batch - depth > IR_MAX_RANK)
        return ir_refuse(in, "of %s by %s would have more than %d axes", ir_spell_type(x).text,
                         ir_spell_type(ids).text, IR_MAX_RANK);
    in->result = *ids;
    in->result.dtype = x->dtype;
    in->result.rank--;
    for (int64_t i = batch + depth; i < x->rank; i++)
        in->result.dims[in->result.rank++] = x->dims[i];
    return true;
}

/* Turns the result of a gather into that of its scatter. */
static bool scatter_back(struct ir_inference *in, int mode)
{
    const struct ir_type *table = ir_given(in, 0), *updates = ir_given(in, 2);
    if (table->dtype == IR_BOOL && mode != IR_SCATTER_MODE_UPDATE)
        return ir_refuse(in, "can only update %s", ir_spell_type(table).text);
    if (!ir_type_equal(updates, &in->result))
        return ir_refuse(in, "into %s by %s needs updates of %s, found %s",
                         ir_spell_type(table).text, ir_spell_type(ir_given(in, 1)).text,
                         ir_spell_type(&in->result).text, ir_spell_type(updates).text);
    in->result = *table;
    return true;
}

bool ir_infer_gather(struct ir_inference *in)
{
    return gather_on(in, &in->attrs->gather.axis);
}

bool ir_infer_gather_along_axis(struct ir_inference *in)
{
    return gather_along(in, &in->attrs->gather.axis);
}

bool ir_infer_gather_nd(struct ir_inference *in)
{
    return gather_by_rows(in, in->attrs->gather_nd.batch_dims);
}

bool ir_infer_scatter_add(struct ir_inference *in)
{
    const struct ir_type *table = ir_given(in, 0);
    if (!ir_infer_gather(in))
        return false;
    if (!ir_dtype_is_float(table->dtype))
        return ir_refuse(in, "needs a table of f16 or f32, found %s", ir_spell_type(table).text);
    return scatter_back(in, IR_SCATTER_MODE_ADD);
}

bool ir_infer_scatter(struct ir_inference *in)
{
    return gather_on(in, &in->attrs->scatter.axis) && scatter_back(in, in->attrs->scatter.mode);
}

bool ir_infer_scatter_along_axis(struct ir_inference *in)
{
    return gather_along(in, &in->attrs->scatter.axis) && scatter_back(in, in->attrs->scatter.mode);
}

bool ir_infer_scatter_nd(struct ir_inference *in)
{
    return gather_by_rows(in, 0) && scatter_back(in, in->attrs->scatter.mode);
}

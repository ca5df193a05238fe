/* Type rules for compressed weights, and for the ops that work them out. */
#include "ir/encoding.h"
#include "ir/eval/moments.h"
#include "ir/infer.h"

#include <inttypes.h>

static bool need_dtype(struct ir_inference *in, int index, const char *what, enum ir_dtype dtype)
{
    return ir_given(in, index)->dtype == dtype ||
           ir_refuse(in, "needs %s of %s, found %s", what, ir_dtype_name(dtype),
                     ir_spell_type(ir_given(in, index)).text);
}

static bool is_index_width(int64_t bits)
{
    return bits >= 1 && bits <= 8 && ir_storage_of_codes((int)bits, false) != IR_STORE_UNKNOWN;
}

bool ir_infer_dequantize(struct ir_inference *in)
{
    const struct ir_type *codes = ir_given(in, 0), *scale = ir_given(in, 1);
    const struct ir_type *offset = ir_given(in, 2);
    if (in->attrs->compressed.bits != 4 && in->attrs->compressed.bits != 8)
        return ir_refuse(in, "takes codes of 4 or 8 bits, found %" PRId64,
                         in->attrs->compressed.bits);
    if (codes->dtype == IR_BOOL || codes->rank == 0 || !ir_dtype_is_float(scale->dtype))
        return ir_refuse(in, "needs a tensor of numbers and a scale of floats, found %s and %s",
                         ir_spell_type(codes).text, ir_spell_type(scale).text);
    bool divides = scale->rank == codes->rank;
    for (int i = 0; divides && i < codes->rank; i++)
        divides = codes->dims[i] % scale->dims[i] == 0;
    if (!divides)
        return ir_refuse(in, "of %s needs a scale with as many axes, each a divisor, found %s",
                         ir_spell_type(codes).text, ir_spell_type(scale).text);
    if (offset && (offset->dtype == IR_BOOL || !ir_shape_equal(offset, scale)))
        return ir_refuse(in, "needs an offset for each scale of %s, found %s",
                         ir_spell_type(scale).text, ir_spell_type(offset).text);
    in->result = *codes;
    in->result.dtype = scale->dtype;
    return true;
}

static bool need_table(struct ir_inference *in, int most_axes)
{
    const struct ir_type *table = ir_given(in, 1);
    int bits = table->rank < 2 ? 0 : ir_index_bits(table->dims[1]);
    return (table->rank <= most_axes && table->dtype != IR_BOOL && is_index_width(bits) &&
            table->dims[1] == 1 << bits) ||
           ir_refuse(in, "needs a table of [groups, 2, 4, 8, 16, 64 or 256], found %s",
                     ir_spell_type(table).text);
}

static bool need_groups(struct ir_inference *in, int64_t size, int64_t groups)
{
    return size % groups == 0 ||
           ir_refuse(in, "cannot share %" PRId64 " tables among %" PRId64 " channels", groups,
                     size);
}

bool ir_infer_palette(struct ir_inference *in)
{
    const struct ir_type *indices = ir_given(in, 0), *table = ir_given(in, 1);
    int64_t *axis = &in->attrs->compressed.axis, *vector_axis = &in->attrs->compressed.vector_axis;
    if (!need_dtype(in, 0, "indices", IR_I32) || !need_table(in, 3) ||
        !ir_need_axis(in, indices, axis) || !ir_need_axis(in, indices, vector_axis) ||
        !need_groups(in, indices->dims[*axis], table->dims[0]))
        return false;
    in->result = *indices;
    in->result.dtype = table->dtype;
    in->result.dims[*vector_axis] *= ir_type_span(table, 2, table->rank);
    return true;
}

bool ir_infer_sparse(struct ir_inference *in)
{
    const struct ir_type *values = ir_given(in, 1);
    in->result = *ir_given(in, 0);
    in->result.dtype = values->dtype;
    return need_dtype(in, 0, "a mask", IR_BOOL) &&
           ((values->rank == 1 && values->dtype != IR_BOOL) ||
            ir_refuse(in, "needs a vector of numbers, found %s", ir_spell_type(values).text));
}

bool ir_infer_nonzeros(struct ir_inference *in)
{
    const struct ir_type *mask = ir_given(in, 0), *x = ir_given(in, 1);
    in->result = (struct ir_type){x->dtype, 1, {in->attrs->range.size}};
    return need_dtype(in, 0, "a mask", IR_BOOL) &&
           ((ir_shape_equal(mask, x) && x->dtype != IR_BOOL) ||
            ir_refuse(in, "needs numbers in the shape of its mask, %s, found %s",
                      ir_spell_type(mask).text, ir_spell_type(x).text));
}

static bool need_matrix(struct ir_inference *in)
{
    return ir_need_floats(in) &&
           (ir_given(in, 0)->rank == 2 ||
            ir_refuse(in, "needs a matrix, found %s", ir_spell_type(ir_given(in, 0)).text));
}

bool ir_infer_fit_palette(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    int64_t bits = in->attrs->compressed.bits, rows = in->attrs->compressed.group_rows;
    if (!need_matrix(in) || !ir_need_operand(in, 1, "moments", ir_moments_type(x->dims[1])))
        return false;
    if (!is_index_width(bits))
        return ir_refuse(in, "makes tables for 1, 2, 3, 4, 6 or 8 bits, found %" PRId64, bits);
    if (rows < 1 || x->dims[0] % rows)
        return ir_refuse(in, "cannot cut %s into groups of %" PRId64 " rows", ir_spell_type(x).text,
                         rows);
    in->result = (struct ir_type){x->dtype, 2, {x->dims[0] / rows, 1 << bits}};
    return true;
}

bool ir_infer_error_feedback(struct ir_inference *in)
{
    int64_t columns = in->attrs->range.size;
    if (columns < 1 || columns > IR_MAX_DIM)
        return ir_refuse(in, "needs a size of at least 1, found %" PRId64, columns);
    in->result = ir_feedback_type(columns);
    return ir_need_operand(in, 0, "moments", ir_moments_type(columns));
}

bool ir_infer_nearest_entry(struct ir_inference *in)
{
    const struct ir_type *x = ir_given(in, 0);
    in->result = *x;
    in->result.dtype = IR_I32;
    return need_matrix(in) && need_table(in, 2) &&
           need_groups(in, x->dims[0], ir_given(in, 1)->dims[0]) &&
           ir_need_operand(in, 2, "a feedback", ir_feedback_type(x->dims[1]));
}

/* What compressed weights stand for. */
#include "ir/eval/family.h"

#include <inttypes.h>

/* The row-major number of the block that holds an element. */
static int64_t block_of(int64_t index, const struct ir_type *type, const struct ir_type *blocks)
{
    int64_t block = 0, step = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        block += index % type->dims[axis] / (type->dims[axis] / blocks->dims[axis]) * step;
        step *= blocks->dims[axis];
        index /= type->dims[axis];
    }
    return block;
}

bool ir_eval_dequantize(const struct ir_eval_call *call)
{
    const struct ir_tensor *codes = &call->operands[0], *scales = &call->operands[1];
    const struct ir_type *type = &codes->type;
    int axis = type->rank - 1;
    while (axis > 0 && scales->type.dims[axis] == 1)
        axis--;
    int64_t run = ir_type_span(type, axis, type->rank) / scales->type.dims[axis];
    for (int64_t first = 0, count = ir_type_count(type); first < count; first += run) {
        int64_t block = block_of(first, type, &scales->type);
        double scale = ir_wide_get(scales, block);
        double offset = call->op->operand_count > 2 ? ir_wide_get(&call->operands[2], block) : 0;
        for (int64_t i = first; i < first + run; i++)
            ir_wide_set(call->out, i, scale * (ir_wide_get(codes, i) - offset));
    }
    return true;
}

/* An index stands for a vector of the table, which is laid along `vector_axis`. */
bool ir_eval_palette(const struct ir_eval_call *call)
{
    const struct ir_tensor *indices = &call->operands[0], *table = &call->operands[1];
    const struct ir_type *type = &indices->type;
    int64_t groups = table->type.dims[0], entries = table->type.dims[1];
    int64_t vector = ir_type_span(&table->type, 2, table->type.rank);
    int64_t run = ir_type_span(type, (int)call->op->attrs->compressed.axis, type->rank) / groups;
    int64_t inner = ir_lines_along(type, call->op->attrs->compressed.vector_axis).inner;
    for (int64_t first = 0, count = ir_type_count(type); first < count; first += run) {
        int64_t start = first / run % groups * entries;
        for (int64_t i = first; i < first + run; i++) {
            int32_t index = ((const int32_t *)indices->data)[i];
            if (index < 0 || index >= entries)
                return ir_fail(call->err,
                               "palette: index %" PRId32 " is out of range; the table has %" PRId64
                               " entries",
                               index, entries);
            int64_t at = vector == 1 ? i : i / inner * inner * vector + i % inner;
            for (int64_t j = 0; j < vector; j++)
                ir_wide_set(call->out, at + j * inner,
                            ir_wide_get(table, (start + index) * vector + j));
        }
    }
    return true;
}

bool ir_eval_sparse(const struct ir_eval_call *call)
{
    bool expands = call->op->opcode == IR_SPARSE;
    const struct ir_tensor *from = &call->operands[1];
    const int32_t *mask = call->operands[0].data;
    int64_t marked = 0, wanted = ir_tensor_count(expands ? from : call->out);
    for (int64_t i = 0, count = ir_tensor_count(&call->operands[0]); i < count; i++) {
        bool takes = mask[i] && marked++ < wanted;
        if (expands)
            ir_wide_set(call->out, i, takes ? ir_wide_get(from, marked - 1) : 0);
        else if (takes)
            ir_wide_set(call->out, marked - 1, ir_wide_get(from, i));
    }
    return marked == wanted ||
           ir_fail(call->err, "the mask marks %" PRId64 " elements, but there are %" PRId64, marked,
                   wanted);
}

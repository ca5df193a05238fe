/* gather and scatter_add: the ops whose ids name entries of a table. */
#include "ir/eval/family.h"

#include <inttypes.h>

/* The table as [outer, size, inner], and how many ids there are. */
struct lookup {
    int64_t outer, size, inner, count;
};

static bool check_ids(const struct ir_eval_call *call, struct lookup *out)
{
    const struct ir_type *table = &call->operands[0].type;
    int axis = (int)call->op->attrs->gather.axis;
    *out = (struct lookup){ir_type_span(table, 0, axis), table->dims[axis],
                           ir_type_span(table, axis + 1, table->rank),
                           ir_tensor_count(&call->operands[1])};
    for (int64_t i = 0; i < out->count; i++) {
        int64_t id = (int64_t)ir_tensor_get(&call->operands[1], i);
        if (id < 0 || id >= out->size)
            return ir_fail(call->err,
                           "%s: id %" PRId64 " at position %" PRId64
                           " is out of range; the table has %" PRId64 " entries",
                           ir_op_table[call->op->opcode].name, id, i, out->size);
    }
    return true;
}

/* Where in the table the entry lies that is number `index` among the looked-up ones. */
static int64_t entry_at(const struct ir_eval_call *call, const struct lookup *l, int64_t index)
{
    int64_t id = (int64_t)ir_tensor_get(&call->operands[1], index % l->count);
    return (index / l->count * l->size + id) * l->inner;
}

bool ir_eval_gather(const struct ir_eval_call *call)
{
    const struct ir_tensor *table = &call->operands[0];
    struct lookup l;
    if (!check_ids(call, &l) || !ir_eval_create(call, table->storage))
        return false;
    for (int64_t i = 0; i < l.outer * l.count; i++)
        ir_tensor_read(table, entry_at(call, &l, i), l.inner, table->storage,
                       ir_tensor_address(call->out, i * l.inner));
    return true;
}

bool ir_eval_scatter_add(const struct ir_eval_call *call)
{
    struct lookup l;
    if (!check_ids(call, &l) || !ir_eval_create(call, IR_STORE_F32))
        return false;
    ir_tensor_read(&call->operands[0], 0, ir_tensor_count(call->out), IR_STORE_F32,
                   call->out->data);
    for (int64_t i = 0; i < l.outer * l.count; i++) {
        float *entry = ir_tensor_address(call->out, entry_at(call, &l, i));
        for (int64_t k = 0; k < l.inner; k++)
            entry[k] += (float)ir_tensor_get(&call->operands[2], i * l.inner + k);
    }
    return true;
}

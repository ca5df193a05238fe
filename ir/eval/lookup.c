/* The gathers and scatters. Each pairs runs of a dense tensor, which is a gather's result or a
 * scatter's updates, with the runs of a table that the ids name. */
#include "ir/eval/family.h"

#include <inttypes.h>
#include <math.h>

struct lookup {
    const struct ir_eval_call *call;
    const struct ir_type *table;
    struct ir_tensor ids; /* Stored as i32. */
    enum { BY_ENTRY, BY_ELEMENT, BY_ROW } kind;
    int axis, depth; /* The first axis that ids index, and how many they do. */
    struct ir_lines lines;
    int64_t id_count, run;
};

static struct lookup describe(const struct ir_eval_call *call)
{
    const union ir_attrs *attrs = call->op->attrs;
    enum ir_opcode opcode = call->op->opcode;
    struct lookup l = {call, &call->operands[0].type, .kind = BY_ENTRY, .depth = 1,
                       .id_count = ir_tensor_count(&call->operands[1])};
    if (opcode == IR_GATHER_ND || opcode == IR_SCATTER_ND) {
        l.kind = BY_ROW;
        l.axis = opcode == IR_GATHER_ND ? (int)attrs->gather_nd.batch_dims : 0;
        l.depth = (int)ir_row_length(&call->operands[1].type);
    } else {
        l.kind = opcode == IR_GATHER_ALONG_AXIS || opcode == IR_SCATTER_ALONG_AXIS ? BY_ELEMENT
                                                                                   : BY_ENTRY;
        l.axis =
            (int)(opcode == IR_SCATTER || opcode == IR_SCATTER_ALONG_AXIS ? attrs->scatter.axis
                                                                          : attrs->gather.axis);
    }
    l.lines = ir_lines_along(l.table, l.axis);
    l.run = l.kind == BY_ELEMENT ? 1 : ir_type_span(l.table, l.axis + l.depth, l.table->rank);
    return l;
}

/* gather and scatter_add look up tokens, for which a negative id is a mistake. */
static bool read_ids(struct lookup *l)
{
    const struct ir_eval_call *call = l->call;
    enum ir_opcode opcode = call->op->opcode;
    if (!ir_tensor_convert(&call->operands[1], IR_STORE_I32, &l->ids, call->err))
        return false;
    for (int64_t i = 0; i < l->id_count; i++) {
        int64_t id = ((const int32_t *)l->ids.data)[i],
                size = l->table->dims[l->axis + i % l->depth];
        if (id >= size || id < (opcode == IR_GATHER || opcode == IR_SCATTER_ADD ? 0 : -size))
            return ir_fail(call->err,
                           "%s: id %" PRId64 " at position %" PRId64
                           " is out of range; the table has %" PRId64 " entries",
                           ir_op_table[opcode].name, id, i, size);
    }
    return true;
}

static int64_t id_at(const struct lookup *l, int64_t index, int64_t size)
{
    int64_t id = ((const int32_t *)l->ids.data)[index];
    return id < 0 ? id + size : id;
}

/* Where in the table the run lies that is number `index` in the dense tensor. */
static int64_t locate(const struct lookup *l, int64_t index)
{
    const int64_t *dims = l->table->dims;
    if (l->kind == BY_ENTRY)
        return (index / l->id_count * l->lines.size +
                id_at(l, index % l->id_count, l->lines.size)) *
               l->run;
    int64_t at = 0;
    if (l->kind == BY_ROW) {
        at = index / (l->id_count / l->depth / l->lines.outer);
        for (int i = 0; i < l->depth; i++)
            at = at * dims[l->axis + i] + id_at(l, index * l->depth + i, dims[l->axis + i]);
        return at * l->run;
    }
    int64_t stride = 1, rest = index;
    for (int axis = l->table->rank - 1; axis >= 0; stride *= dims[axis--]) {
        at += stride *
              (axis == l->axis ? id_at(l, index, dims[axis]) : rest % l->ids.type.dims[axis]);
        rest /= l->ids.type.dims[axis];
    }
    return at;
}

bool ir_eval_gather(const struct ir_eval_call *call)
{
    const struct ir_tensor *table = &call->operands[0];
    struct lookup l = describe(call);
    bool ok = read_ids(&l) && ir_eval_create(call, table->storage);
    size_t run_bytes = (size_t)l.run * ir_storage_bytes(table->storage);
    for (int64_t i = 0, count = ir_type_count(call->op->type) / l.run; ok && i < count; i++)
        memcpy((char *)call->out->data + (size_t)i * run_bytes,
               ir_tensor_address(table, locate(&l, i)), run_bytes);
    ir_tensor_release(&l.ids);
    return ok;
}

static double join(enum ir_scatter_mode mode, bool wraps, double old, double update)
{
    switch (mode) {
    case IR_SCATTER_MODE_ADD:
        return wraps ? (int32_t)(uint32_t)((int64_t)old + (int64_t)update) : old + update;
    case IR_SCATTER_MODE_MUL:
        return wraps ? (int32_t)(uint32_t)((int64_t)old * (int64_t)update) : old * update;
    case IR_SCATTER_MODE_MIN:
        return old < update || isnan(old) ? old : update;
    case IR_SCATTER_MODE_MAX:
        return old > update || isnan(old) ? old : update;
    case IR_SCATTER_MODE_UPDATE:
        break;
    }
    return update;
}

bool ir_eval_scatter(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    enum ir_storage storage = ir_wide_storage(op->type->dtype);
    enum ir_scatter_mode mode = op->opcode == IR_SCATTER_ADD
                                    ? IR_SCATTER_MODE_ADD
                                    : (enum ir_scatter_mode)op->attrs->scatter.mode;
    struct lookup l = describe(call);
    struct ir_tensor updates = {0};
    bool ok = read_ids(&l) && ir_eval_create(call, storage) &&
              ir_tensor_convert(&call->operands[2], storage, &updates, call->err);
    if (ok)
        ir_tensor_read(&call->operands[0], 0, ir_tensor_count(call->out), storage, call->out->data);
    for (int64_t i = 0, count = ir_tensor_count(&call->operands[2]) / l.run; ok && i < count; i++) {
        int64_t at = locate(&l, i);
        for (int64_t k = 0; k < l.run; k++)
            ir_wide_set(call->out, at + k,
                        join(mode, storage == IR_STORE_I32, ir_wide_get(call->out, at + k),
                             ir_wide_get(&updates, i * l.run + k)));
    }
    ir_tensor_release(&updates);
    ir_tensor_release(&l.ids);
    return ok;
}

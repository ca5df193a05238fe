/* The gathers and scatters. Each pairs runs of a dense tensor, which is a gather's result or a
 * scatter's updates, with the runs of a table that the ids name. */
#include "ir/eval/family.h"

#include <inttypes.h>
#include <math.h>

enum { BLOCK_RUNS = 256, TASK_ELEMENTS = 1 << 14 };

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
    bool wraps = opcode != IR_GATHER && opcode != IR_SCATTER_ADD;
    for (int64_t i = 0, column = 0; i < l->id_count; i++) {
        int64_t id = ((const int32_t *)l->ids.data)[i], size = l->table->dims[l->axis + column];
        column = column + 1 < l->depth ? column + 1 : 0;
        if (id >= size || id < (wraps ? -size : 0))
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

/* The same for the runs from `first` to before `end`, or as many as fit a block and lie in one row
 * of ids, within which no division is needed. Returns how many that was. */
static int64_t locate_block(const struct lookup *l, int64_t first, int64_t end, int64_t *places)
{
    places[0] = locate(l, first);
    if (l->kind == BY_ROW)
        return 1;
    int64_t row = l->kind == BY_ENTRY ? l->id_count : ir_row_length(&l->ids.type);
    int64_t count = ir_min(ir_min(end - first, BLOCK_RUNS), row - first % row);
    int64_t id = first % l->id_count, size = l->lines.size, stride = l->lines.inner;
    int64_t base = places[0] - id_at(l, id, size) * stride;
    int64_t step = l->kind == BY_ELEMENT && l->axis < l->table->rank - 1;
    for (int64_t i = 1; i < count; i++)
        places[i] = base + i * step + id_at(l, id + i, size) * stride;
    return count;
}

/* Copies runs from the table to the dense tensor, or the other way. */
static inline __attribute__((always_inline)) void copy_block(char *dense, char *table,
                                                             const int64_t *places, int64_t count,
                                                             size_t element_bytes, size_t run_bytes,
                                                             bool scatters)
{
    for (int64_t i = 0; i < count; i++, dense += run_bytes) {
        char *entry = table + (size_t)places[i] * element_bytes;
        memcpy(scatters ? entry : dense, scatters ? dense : entry, run_bytes);
    }
}

static void copy_runs(const struct lookup *l, const struct ir_tensor *dense,
                      const struct ir_tensor *table, int64_t first, int64_t end)
{
    size_t element_bytes = ir_storage_bytes(table->storage),
           run_bytes = (size_t)l->run * element_bytes;
    bool scatters = table == l->call->out;
    for (int64_t places[BLOCK_RUNS], count; first < end; first += count) {
        count = locate_block(l, first, end, places);
        char *at = (char *)dense->data + (size_t)first * run_bytes;
        if (run_bytes == 4) /* A known size makes each copy one move. */
            copy_block(at, table->data, places, count, element_bytes, 4, scatters);
        else if (run_bytes == 2)
            copy_block(at, table->data, places, count, element_bytes, 2, scatters);
        else
            copy_block(at, table->data, places, count, element_bytes, run_bytes, scatters);
    }
}

static void gather_runs(const void *job, int64_t task, int thread)
{
    (void)thread;
    const struct lookup *l = job;
    int64_t share = ir_div_up(TASK_ELEMENTS, l->run),
            count = ir_tensor_count(l->call->out) / l->run;
    copy_runs(l, l->call->out, l->call->operands, task * share, ir_min(count, (task + 1) * share));
}

bool ir_eval_gather(const struct ir_eval_call *call)
{
    struct lookup l = describe(call);
    bool ok = read_ids(&l) && ir_eval_create(call, call->operands->storage);
    if (ok)
        ir_eval_share(
            call, gather_runs, &l,
            ir_div_up(ir_tensor_count(call->out) / l.run, ir_div_up(TASK_ELEMENTS, l.run)));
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

static void join_runs(const struct lookup *l, const struct ir_tensor *updates,
                      enum ir_scatter_mode mode)
{
    const struct ir_tensor *out = l->call->out;
    int64_t end = ir_tensor_count(updates) / l->run, places[BLOCK_RUNS];
    for (int64_t first = 0, next = 0, count; first < end; first += count) {
        count = locate_block(l, first, end, places);
        for (int64_t i = 0; i < count; i++)
            for (int64_t at = places[i]; at < places[i] + l->run; at++)
                ir_wide_set(out, at,
                            join(mode, out->storage == IR_STORE_I32, ir_wide_get(out, at),
                                 ir_wide_get(updates, next++)));
    }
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
    if (ok && mode == IR_SCATTER_MODE_UPDATE)
        copy_runs(&l, &updates, call->out, 0, ir_tensor_count(&updates) / l.run);
    else if (ok)
        join_runs(&l, &updates, mode);
    ir_tensor_release(&updates);
    ir_tensor_release(&l.ids);
    return ok;
}

/* The ops that pick entries of an axis by a rule: strided_slice and pad_border. */
#include "ir/eval/family.h"

#include <stdlib.h>

enum { TASK_ELEMENTS = 1 << 14 };

struct job {
    const struct ir_tensor *from, *to;
    struct ir_lines lines;
    const int32_t *indices;
    int64_t count, lines_per_task;
};

static inline __attribute__((always_inline)) void pick(char *to, const char *from,
                                                       const struct job *job, size_t entry_bytes)
{
    for (int64_t i = 0; i < job->count; i++, to += entry_bytes)
        memcpy(to, from + (size_t)job->indices[i] * entry_bytes, entry_bytes);
}

static void take_lines(const void *user, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = user;
    struct ir_lines l = job->lines;
    size_t entry_bytes = (size_t)l.inner * ir_storage_bytes(job->from->storage);
    int64_t end = ir_min(l.outer, (index + 1) * job->lines_per_task);
    for (int64_t line = index * job->lines_per_task; line < end; line++) {
        const char *from = ir_tensor_address(job->from, line * l.size * l.inner);
        char *to = ir_tensor_address(job->to, line * job->count * l.inner);
        if (entry_bytes == 4) /* A known size makes each copy one move. */
            pick(to, from, job, 4);
        else if (entry_bytes == 2)
            pick(to, from, job, 2);
        else
            pick(to, from, job, entry_bytes);
    }
}

bool ir_eval_take(const struct ir_eval_call *call, struct ir_tensor *x, int axis,
                  const int32_t *indices, int64_t count)
{
    struct ir_type type = x->type;
    struct ir_tensor taken;
    type.dims[axis] = count;
    if (!ir_type_check(&type, call->err) || !ir_eval_create_next(call, &type, x->storage, &taken))
        return false;
    struct ir_lines l = ir_lines_along(&x->type, axis);
    struct job job = {x, &taken, l, indices, count, ir_div_up(TASK_ELEMENTS, count * l.inner)};
    ir_eval_share(call, take_lines, &job, ir_div_up(l.outer, job.lines_per_task));
    ir_tensor_release(x);
    *x = taken;
    return true;
}

/* Takes from the result so far what `rule` gives for each index of one of its axes. */
static bool take_by(const struct ir_eval_call *call, int axis,
                    int64_t (*rule)(const union ir_attrs *, int axis, int64_t size, int64_t index))
{
    int64_t count = call->op->type->dims[axis];
    int32_t *indices = malloc((size_t)count * sizeof *indices);
    if (!indices)
        return ir_fail_memory(call->err);
    for (int64_t i = 0; i < count; i++)
        indices[i] = (int32_t)rule(call->op->attrs, axis, call->out->type.dims[axis], i);
    bool ok = ir_eval_take(call, call->out, axis, indices, count);
    free(indices);
    return ok;
}

static int64_t strided_index(const union ir_attrs *attrs, int axis, int64_t size, int64_t index)
{
    (void)axis, (void)size;
    return attrs->strided_slice.start + index * attrs->strided_slice.step;
}

bool ir_eval_strided_slice(const struct ir_eval_call *call)
{
    *call->out = ir_tensor_share(call->operands);
    return take_by(call, (int)call->op->attrs->strided_slice.axis, strided_index);
}

bool ir_eval_pad_border(const struct ir_eval_call *call)
{
    *call->out = ir_tensor_share(call->operands);
    for (int axis = call->op->type->rank - 1; axis >= 0; axis--)
        if (call->out->type.dims[axis] != call->op->type->dims[axis] &&
            !take_by(call, axis, ir_border_source))
            return false;
    return true;
}

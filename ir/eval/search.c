/* The ops that find the largest or smallest elements along an axis. */
#include "ir/eval/family.h"

#include <math.h>

struct line {
    const struct ir_tensor *x;
    int64_t first, stride;
};

static double value_at(const struct line *line, int64_t index)
{
    return ir_wide_get(line->x, line->first + index * line->stride);
}

/* A NaN wins, for argmin too, as in NumPy. */
static void find_extreme(const void *job, int64_t outer, int thread)
{
    (void)thread;
    const struct ir_eval_call *call = job;
    struct ir_lines l = ir_lines_along(&call->operands->type, call->op->attrs->arg.axis);
    double sign = call->op->opcode == IR_ARGMAX ? 1 : -1;
    bool last = call->op->attrs->arg.last;
    for (int64_t k = 0; k < l.inner; k++) {
        struct line line = {call->operands, outer * l.size * l.inner + k, l.inner};
        int64_t best = last ? l.size - 1 : 0;
        double top = sign * value_at(&line, best);
        for (int64_t step = 1; step < l.size && !isnan(top); step++) {
            int64_t i = last ? l.size - 1 - step : step;
            double value = sign * value_at(&line, i);
            if (!(value <= top)) {
                top = value;
                best = i;
            }
        }
        ir_wide_set(call->out, outer * l.inner + k, (double)best);
    }
}

bool ir_eval_arg(const struct ir_eval_call *call)
{
    ir_eval_share(call, find_extreme, call,
                  ir_lines_along(&call->operands->type, call->op->attrs->arg.axis).outer);
    return true;
}

/* The best indices so far, in their place in the result, with the worst of them first. */
struct heap {
    struct line line;
    int32_t *indices; /* As far apart as the line's elements. */
    bool largest;
};

static inline bool comes_after(const struct heap *heap, int32_t i, int32_t j)
{
    double a = value_at(&heap->line, i), b = value_at(&heap->line, j);
    if (a == b || (isnan(a) && isnan(b)))
        return i > j;
    return (a < b || isnan(b)) == heap->largest;
}

/* Puts `index` at `hole`, or below it. */
static void sift(const struct heap *heap, int64_t count, int64_t hole, int32_t index)
{
    int32_t *at = heap->indices;
    int64_t stride = heap->line.stride;
    for (int64_t child = 2 * hole + 1; child < count; hole = child, child = 2 * hole + 1) {
        child +=
            child + 1 < count && comes_after(heap, at[(child + 1) * stride], at[child * stride]);
        if (!comes_after(heap, at[child * stride], index))
            break;
        at[hole * stride] = at[child * stride];
    }
    at[hole * stride] = index;
}

static void find_top(const void *job, int64_t number, int thread)
{
    (void)thread;
    const struct ir_eval_call *call = job;
    struct ir_lines l = ir_lines_along(&call->operands->type, call->op->attrs->top_k.axis);
    int64_t k = call->op->attrs->top_k.k, outer = number / l.inner, within = number % l.inner;
    struct heap heap = {{call->operands, outer * l.size * l.inner + within, l.inner},
                        ir_tensor_address(call->out, outer * k * l.inner + within),
                        call->op->attrs->top_k.largest};
    for (int64_t i = k - 1; i >= 0; i--)
        sift(&heap, k, i, (int32_t)i);
    double sign = heap.largest ? 1 : -1, bar = sign * value_at(&heap.line, heap.indices[0]);
    for (int64_t i = k; i < l.size; i++) {
        /* The first test settles it for nearly all, and the second for NaNs. */
        if (sign * value_at(&heap.line, i) <= bar ||
            !comes_after(&heap, heap.indices[0], (int32_t)i))
            continue;
        sift(&heap, k, 0, (int32_t)i);
        bar = sign * value_at(&heap.line, heap.indices[0]);
    }
    for (int64_t end = k - 1; end > 0; end--) {
        int32_t worst = heap.indices[0];
        sift(&heap, end, 0, heap.indices[end * l.inner]);
        heap.indices[end * l.inner] = worst;
    }
}

bool ir_eval_top_k(const struct ir_eval_call *call)
{
    ir_eval_share(call, find_top, call, ir_tensor_count(call->out) / call->op->attrs->top_k.k);
    return true;
}

/* Reductions and running sums. Totals are kept in double, which holds every i32. */
#include "ir/eval/broadcast.h"
#include "ir/eval/family.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK_COUNT = 1024 };

/* How a reduction takes in one more element. */
enum combination { SUM, PRODUCT, LARGER, SMALLER, WRAPPING_SUM, WRAPPING_PRODUCT };

static inline __attribute__((always_inline)) double combine(enum combination how, double a,
                                                            double b)
{
    // clang-format off
    switch (how) {
    case SUM:              return a + b;
    case PRODUCT:          return a * b;
    case LARGER:           return a > b || isnan(a) ? a : b;
    case SMALLER:          return a < b || isnan(a) ? a : b;
    case WRAPPING_SUM:     return (int32_t)(uint32_t)((int64_t)a + (int64_t)b);
    case WRAPPING_PRODUCT: break;
    }
    // clang-format on
    return (int32_t)(uint32_t)((int64_t)a * (int64_t)b);
}

static inline __attribute__((always_inline)) void
accumulate(enum combination how, double *totals, int64_t step, const double *x, int64_t count)
{
    if (step) {
        for (int64_t i = 0; i < count; i++)
            totals[i] = combine(how, totals[i], x[i]);
        return;
    }
    double total = *totals;
    for (int64_t i = 0; i < count; i++)
        total = combine(how, total, x[i]);
    *totals = total;
}

static void read_doubles(const struct ir_tensor *x, int64_t first, int64_t count, double *out)
{
    if (x->type.dtype == IR_I32) {
        for (int64_t i = 0; i < count; i++)
            out[i] = ir_tensor_get(x, first + i);
        return;
    }
    float block[BLOCK_COUNT];
    ir_tensor_read(x, first, count, IR_STORE_F32, block);
    for (int64_t i = 0; i < count; i++)
        out[i] = block[i];
}

/* A result that keeps its axes broadcasts to the operand, which says where each element belongs. */
static void reduce_into(double *totals, const struct ir_tensor *x, const struct ir_ints *axes,
                        enum combination how)
{
    struct ir_type kept = x->type;
    for (int i = 0; i < axes->count; i++)
        kept.dims[axes->at[i]] = 1;
    struct ir_broadcast_map map = ir_broadcast_map(&kept, &x->type);
    int64_t total = ir_tensor_count(x);
    for (int64_t at = 0; at < total;) {
        double block[BLOCK_COUNT];
        struct ir_run run = ir_broadcast_run(&map, at);
        int64_t count = ir_min(run.count, BLOCK_COUNT);
        read_doubles(x, at, count, block);
        if (how == SUM) /* The common case gets a loop of its own. */
            accumulate(SUM, totals + run.first, run.step, block, count);
        else
            accumulate(how, totals + run.first, run.step, block, count);
        at += count;
    }
}

bool ir_eval_reduce(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    bool is_float = ir_dtype_is_float(op->type->dtype);
    if (!ir_eval_create(call, is_float ? IR_STORE_F32 : IR_STORE_I32))
        return false;
    int64_t count = ir_type_count(op->type);
    double *totals = calloc((size_t)count, sizeof *totals);
    if (!totals)
        return ir_fail_memory(call->err);
    enum combination how = is_float ? SUM : WRAPPING_SUM;
    double identity = 0;
    if (op->opcode == IR_REDUCE_PROD) {
        how = is_float ? PRODUCT : WRAPPING_PRODUCT;
        identity = 1;
    } else if (op->opcode == IR_REDUCE_MAX || op->opcode == IR_REDUCE_MIN) {
        how = op->opcode == IR_REDUCE_MAX ? LARGER : SMALLER;
        identity = how == LARGER ? -INFINITY : INFINITY;
    }
    for (int64_t i = 0; i < count; i++)
        totals[i] = identity;

    reduce_into(totals, &call->operands[0], &op->attrs->reduce.axes, how);
    int64_t divisor = op->opcode == IR_REDUCE_MEAN ? ir_tensor_count(call->operands) / count : 1;
    for (int64_t i = 0; i < count; i++)
        ir_tensor_set(call->out, i, totals[i] / (double)divisor);
    free(totals);
    return true;
}

/* A band of neighbouring lines is summed together, so that memory is read in order. */
static inline __attribute__((always_inline)) void
sum_band(const struct ir_eval_call *call, struct ir_lines l, int64_t first, int64_t count)
{
    const struct ir_tensor x = *call->operands, out = *call->out;
    enum combination how = x.type.dtype == IR_I32 ? WRAPPING_SUM : SUM;
    bool reverse = call->op->attrs->cumsum.reverse, exclusive = call->op->attrs->cumsum.exclusive;
    double totals[BLOCK_COUNT];
    memset(totals, 0, (size_t)count * sizeof *totals);
    for (int64_t i = 0; i < l.size; i++) {
        int64_t at = first + (reverse ? l.size - 1 - i : i) * l.inner;
        for (int64_t k = 0; k < count; k++) {
            double before = totals[k];
            totals[k] = combine(how, before, ir_wide_get(&x, at + k));
            ir_wide_set(&out, at + k, exclusive ? before : totals[k]);
        }
    }
}

static void sum_lines(const void *job, int64_t task, int thread)
{
    (void)thread;
    const struct ir_eval_call *call = job;
    struct ir_lines l = ir_lines_along(call->op->type, call->op->attrs->cumsum.axis);
    int64_t bands = ir_div_up(l.inner, BLOCK_COUNT), within = task % bands * BLOCK_COUNT;
    int64_t first = task / bands * l.size * l.inner + within;
    if (l.inner == 1) /* A known count keeps the total in a register. */
        sum_band(call, l, first, 1);
    else
        sum_band(call, l, first, ir_min(BLOCK_COUNT, l.inner - within));
}

bool ir_eval_cumsum(const struct ir_eval_call *call)
{
    struct ir_lines l = ir_lines_along(call->op->type, call->op->attrs->cumsum.axis);
    ir_eval_share(call, sum_lines, call, l.outer * ir_div_up(l.inner, BLOCK_COUNT));
    return true;
}

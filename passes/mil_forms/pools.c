/* Pools with an overhang or a dilation, and the indices of a max_pool. */
#include "ir/compose/layout.h"
#include "ir/compose/window.h"
#include "ir/support/fp16.h"
#include "passes/mil_forms/forms.h"

#include <math.h>

#define MAX_TABLE_ENTRIES (INT64_C(1) << 26)

static struct ir_window window_of(const struct ir_op *pool, int axis)
{
    const union ir_attrs *attrs = pool->attrs;
    size_t i = (size_t)axis - 2;
    return (struct ir_window){attrs->pool.window.at[i], attrs->pool.strides.at[i],
                              attrs->pool.dilations.at[i], attrs->pool.pad.at[2 * i],
                              attrs->pool.pad.at[2 * i + 1]};
}

/* How far the last window reaches past the padding. */
static int64_t overhang(const struct ir_op *pool, int axis)
{
    struct ir_window w = window_of(pool, axis);
    int64_t end = (pool->type->dims[axis] - 1) * w.stride + ir_window_reach(&w);
    int64_t room = w.before + ir_operand(pool, 0)->type->dims[axis] + w.after;
    return end > room ? end - room : 0;
}

/* The overhang becomes padding that is not counted, so padding that is counted comes first. */
static struct ir_op *pad_for_overhang(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    union ir_attrs attrs = *op->attrs;
    int64_t *pair = attrs.pool.pad.at;
    for (int axis = 2; axis < op->type->rank; axis++, pair += 2) {
        if (op->opcode == IR_AVG_POOL && op->attrs->pool.count_pad) {
            x = ir_pad(cx->b, x, axis, pair[0], pair[1], 0);
            pair[0] = pair[1] = 0;
        }
        pair[1] += overhang(op, axis);
    }
    attrs.pool.ceil_mode = attrs.pool.count_pad = false;
    return ir_build(cx->b, op->opcode, &x, 1, &attrs);
}

/* For each position of an average that counted all its taps, what makes it count the right ones. */
static struct ir_op *recount(struct pass_context *cx, const struct ir_op *op, int axis,
                             struct ir_op *y)
{
    struct ir_window w = window_of(op, axis);
    int64_t length = ir_operand(op, 0)->type->dims[axis];
    int64_t least = op->attrs->pool.count_pad ? -w.before : 0;
    int64_t end = op->attrs->pool.count_pad ? length + w.after : length;
    struct ir_type type = {op->type->dtype, 1, {op->type->dims[axis]}};
    void *factors = pass_alloc(cx, 1, ir_type_bytes(&type));
    if (!factors)
        return cx->graph->poison;
    for (int64_t i = 0; i < type.dims[0]; i++) {
        int64_t count = 0, at = i * w.stride - w.before;
        for (int64_t tap = 0; tap < w.size; tap++, at += w.dilation)
            count += at >= least && at < end;
        ir_store_element(type.dtype, factors, i, count ? (double)w.size / (double)count : 0);
    }
    struct ir_op *vector = ir_constant(cx->b, &type, factors);
    return ir_binary(cx->b, IR_MUL, y, ir_along_axis(cx->b, vector, axis, op->type->rank));
}

/* Cut into rows as long as the dilation, the taps of a window lie one below the other. */
static struct ir_op *pool_axis(struct pass_context *cx, const struct ir_op *op, int axis,
                               struct ir_op *x)
{
    struct ir_builder *b = cx->b;
    struct ir_window w = window_of(op, axis);
    struct ir_ints shape = ir_shape_of(x->type);
    int64_t outer = ir_type_span(x->type, 0, axis);
    int64_t length = w.before + shape.at[axis] + w.after + overhang(op, axis);
    int64_t rows = (length + w.dilation - 1) / w.dilation;
    double filler = op->opcode == IR_AVG_POOL ? 0 : pass_in_kernel(op) ? -IR_F16_MAX : -INFINITY;
    x = ir_pad(b, x, axis, w.before, rows * w.dilation - w.before - shape.at[axis], filler);
    x = ir_reshape(b, x, IR_INTS(1, outer, rows, -1));
    union ir_attrs attrs = ir_default_attrs(op->opcode);
    attrs.pool.window = IR_INTS(w.size, 1);
    attrs.pool.strides = IR_INTS(1, 1);
    shape.at[axis] = -1;
    x = ir_reshape(b, ir_build(b, op->opcode, &x, 1, &attrs), shape);
    x = ir_slice_run(b, x, axis, (struct ir_run){0, op->type->dims[axis], w.stride});
    return op->opcode == IR_AVG_POOL ? recount(cx, op, axis, x) : x;
}

struct ir_op *pass_plain_pool(struct pass_context *cx, const struct ir_op *op)
{
    bool dilated = false;
    for (int axis = 2; axis < op->type->rank; axis++)
        dilated |= window_of(op, axis).dilation > 1 && window_of(op, axis).size > 1;
    if (!dilated)
        return pad_for_overhang(cx, op);
    struct ir_op *x = ir_operand(op, 0);
    for (int axis = 2; axis < x->type->rank; axis++)
        x = pool_axis(cx, op, axis, x);
    return x;
}

/* Where in its channel a tap of a window reads. A tap in the padding repeats the nearest one that
 * is not, which cannot change where the first maximum is. */
static int32_t tap_index(const struct ir_op *op, int64_t position, int64_t tap)
{
    const struct ir_type *x = ir_operand(op, 0)->type;
    int64_t index = 0, step = 1;
    for (int axis = x->rank - 1; axis >= 2; axis--) {
        struct ir_window w = window_of(op, axis);
        int64_t at =
            position % op->type->dims[axis] * w.stride - w.before + tap % w.size * w.dilation;
        if (at < 0)
            at = (at % w.dilation + w.dilation) % w.dilation;
        if (at >= x->dims[axis])
            at -= ((at - x->dims[axis]) / w.dilation + 1) * w.dilation;
        if (at < 0)
            return 0; /* The window meets no element. */
        index += at * step;
        step *= x->dims[axis];
        position /= op->type->dims[axis];
        tap /= w.size;
    }
    return (int32_t)index;
}

/* Gathers every window by a table of its taps, and looks the winner up in that table. */
struct ir_op *pass_expand_argmax_pool(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    int64_t positions = ir_type_span(op->type, 2, op->type->rank), taps = 1;
    for (int axis = 2; axis < op->type->rank && taps <= MAX_TABLE_ENTRIES; axis++)
        taps *= window_of(op, axis).size;
    if (taps > MAX_TABLE_ENTRIES / positions)
        return ir_compose_refuse(
            b, "the windows of this 'argmax_pool' hold more than 2^26 elements of a channel");
    int32_t *indices = pass_alloc(cx, (size_t)(positions * taps), sizeof *indices);
    if (!indices)
        return cx->graph->poison;
    for (int64_t i = 0; i < positions * taps; i++)
        indices[i] = tap_index(op, i / taps, i % taps);
    struct ir_op *table = ir_constant(b, &(struct ir_type){IR_I32, 2, {positions, taps}}, indices);

    struct ir_op *x = ir_reshape(b, ir_operand(op, 0), IR_INTS(ir_type_span(op->type, 0, 2), -1));
    const union ir_attrs second_axis = {.gather = {1}};
    x = ir_build(b, IR_GATHER, (struct ir_op *[]){x, table}, 2, &second_axis);
    struct ir_op *winner =
        ir_swap_axes(b, ir_build(b, IR_ARGMAX, &x, 1, &(union ir_attrs){.arg = {.axis = 2}}), 0, 1);
    winner = ir_build(b, IR_GATHER_ALONG_AXIS, (struct ir_op *[]){table, winner}, 2, &second_axis);
    return ir_reshape(b, ir_swap_axes(b, winner, 0, 1), ir_shape_of(op->type));
}

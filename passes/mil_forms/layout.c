/* Pads, searches, gathers and scatters. */
#include "ir/compose/layout.h"

#include "passes/common/derive.h"
#include "passes/mil_forms/forms.h"

enum { MOST_OPERANDS = 8 };

static int64_t wrapped(int64_t index, int64_t period)
{
    return (index % period + period) % period;
}

/* The longest run, up to `most`, that a border reads from `index` on. Its stride may be 0. */
static struct ir_run border_run(int mode, int64_t index, int64_t length, int64_t most)
{
    struct ir_run run;
    if (length == 1 || mode == IR_BORDER_EDGE) {
        run = (struct ir_run){index < 0 ? 0 : length - 1, most, 0};
    } else {
        int64_t period = mode == IR_BORDER_WRAP      ? length
                         : mode == IR_BORDER_REFLECT ? 2 * length - 2
                                                     : 2 * length;
        int64_t at = wrapped(index, period);
        run = at < length
                  ? (struct ir_run){at, length - at, 1}
                  : (struct ir_run){period - at - (mode == IR_BORDER_SYMMETRIC), period - at, -1};
    }
    run.count = run.count < most ? run.count : most;
    return run;
}

static struct ir_op *take_run(struct ir_builder *b, struct ir_op *x, int axis, struct ir_run run)
{
    if (run.stride > 0)
        return ir_slice_run(b, x, axis, run);
    if (run.stride < 0) /* The cut comes first, since an axis in tiles cannot be read backwards. */
        return ir_reverse(b, ir_slice(b, x, axis, run.start - run.count + 1, run.count), axis);
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[axis] = run.count;
    return ir_broadcast_to(b, ir_slice(b, x, axis, run.start, 1), shape);
}

/* Where concat is barred, its own pass would copy the next axis's slices into every piece. */
static struct ir_op *join(struct pass_context *cx, const struct ir_op *op, struct ir_op **pieces,
                          int count, int axis, int64_t length)
{
    if (!pass_in_kernel(op) || !pass_obeys(cx, IR_RULE_CONCAT) || count > 3 ||
        !ir_dtype_is_float(op->type->dtype))
        return ir_concat(cx->b, pieces, count, axis);
    struct ir_op *sum = NULL;
    int64_t start = 0;
    for (int i = 0; i < count; i++) {
        int64_t size = pieces[i]->type->dims[axis];
        struct ir_op *placed = ir_pad(cx->b, pieces[i], axis, start, length - start - size, 0);
        sum = sum ? ir_binary(cx->b, IR_ADD, sum, placed) : placed;
        start += size;
    }
    return sum;
}

static struct ir_op *pad_axis(struct pass_context *cx, const struct ir_op *op, struct ir_op *x,
                              int axis, const int64_t *pair)
{
    if (x == cx->graph->poison)
        return x;
    int mode = op->attrs->pad_border.mode;
    int64_t length = x->type->dims[axis], end = length + pair[1];
    int64_t most = length == 1 || mode == IR_BORDER_EDGE ? 3 : 2 * (pair[0] + pair[1]) / length + 5;
    struct ir_op **pieces = pass_alloc_ops(cx, (size_t)most);
    int count = 0;
    for (int64_t index = -pair[0]; pieces && index < end;) {
        struct ir_run run = index == 0
                                ? (struct ir_run){0, length, 1}
                                : border_run(mode, index, length, (index < 0 ? 0 : end) - index);
        pieces[count++] = take_run(cx->b, x, axis, run);
        index += run.count;
    }
    return pieces ? join(cx, op, pieces, count, axis, pair[0] + end) : cx->graph->poison;
}

struct ir_op *pass_pad_border_by_slices(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const int64_t *pair = op->attrs->pad_border.pad.at;
    int last = x->type->rank - 1;
    for (int axis = 0; axis <= last; axis++, pair += 2) {
        /* One transpose each way serves all the slices, which may not start inside the last axis.
         */
        bool turns = axis == last && last > 0 && pair[0] + pair[1] > 0 && pass_in_kernel(op) &&
                     pass_obeys(cx, IR_RULE_SLICE_OFFSET);
        int along = axis - turns;
        x = ir_swap_axes(cx->b, pad_axis(cx, op, ir_swap_axes(cx->b, x, axis, along), along, pair),
                         axis, along);
    }
    return x;
}

/* MIL's indices span the other axes of x, and ours may cover only the start of each. */
struct ir_op *pass_index_a_corner(struct pass_context *cx, const struct ir_op *op)
{
    bool gathers = op->opcode == IR_GATHER_ALONG_AXIS;
    struct ir_op *x = ir_operand(op, 0), *operands[] = {x, ir_operand(op, 1), ir_operand(op, 2)};
    struct ir_run runs[IR_MAX_RANK];
    for (int axis = 0; axis < x->type->rank; axis++) {
        bool indexed = axis == (gathers ? op->attrs->gather.axis : op->attrs->scatter.axis);
        runs[axis] = (struct ir_run){0, operands[indexed ? 0 : 1]->type->dims[axis], 1};
        operands[0] = ir_slice_run(cx->b, operands[0], axis, runs[axis]);
    }
    struct ir_op *corner = ir_build_like(cx->b, op, operands);
    return gathers ? corner : ir_slice_update(cx->b, x, runs, corner);
}

/* The last of equal extremes is the first from the other end. */
struct ir_op *pass_search_backwards(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    union ir_attrs attrs = *op->attrs;
    attrs.arg.last = false;
    int64_t length = ir_operand(op, 0)->type->dims[attrs.arg.axis];
    struct ir_op *reversed = ir_reverse(b, ir_operand(op, 0), (int)attrs.arg.axis);
    struct ir_op *index = ir_build(b, op->opcode, &reversed, 1, &attrs);
    return ir_binary(b, IR_SUB, ir_scalar(b, IR_I32, (double)(length - 1)), index);
}

static struct ir_op *pad_by_concat(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    for (int side = 0; side < 2 * x->type->rank; side++) {
        struct ir_ints shape = ir_shape_of(x->type);
        shape.at[side / 2] = op->attrs->pad.pad.at[side];
        if (shape.at[side / 2] == 0)
            continue;
        struct ir_op *pieces[] = {x, x};
        pieces[side % 2] = ir_filled(b, x->type->dtype, shape, op->attrs->pad.value);
        x = ir_concat(b, pieces, 2, side / 2);
    }
    return x;
}

/* The same op on operands of another type, and its result cast back. */
static struct ir_op *compute_as(struct pass_context *cx, const struct ir_op *op,
                                enum ir_dtype dtype)
{
    struct ir_op *operands[MOST_OPERANDS];
    for (int i = 0; i < op->operand_count; i++) {
        operands[i] = ir_operand(op, i);
        if (operands[i]->type->dtype == op->type->dtype)
            operands[i] = pass_derive(cx, ir_cast(cx->b, operands[i], dtype));
    }
    return ir_cast(cx->b, ir_build_like(cx->b, op, operands), op->type->dtype);
}

static bool looks_up(enum ir_opcode opcode)
{
    return opcode == IR_GATHER || opcode == IR_GATHER_ALONG_AXIS || opcode == IR_GATHER_ND ||
           opcode == IR_SCATTER || opcode == IR_SCATTER_ALONG_AXIS || opcode == IR_SCATTER_ND;
}

/* From ios17 Core ML takes no negative index. Those that this pass has built are never negative. */
static struct ir_op *index_from_the_front(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *ids = ir_operand(op, 1),
                 *operands[] = {ir_operand(op, 0), ids, ir_operand(op, 2)};
    bool by_rows = op->opcode == IR_GATHER_ND || op->opcode == IR_SCATTER_ND;
    int64_t axis = op->opcode == IR_GATHER_ND           ? op->attrs->gather_nd.batch_dims
                   : op->opcode == IR_GATHER_ALONG_AXIS ? op->attrs->gather.axis
                                                        : op->attrs->scatter.axis;
    if (ids->id >= cx->first_new_id || ids->opcode == IR_ARG_TOP_K)
        return NULL;
    operands[1] = ir_wrap_indices(cx->b, ids, &operands[0]->type->dims[axis],
                                  by_rows ? ir_row_length(ids->type) : 1);
    return operands[1] == ids ? NULL : ir_build_like(cx->b, op, operands);
}

struct ir_op *pass_fit_operands(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    enum ir_opcode opcode = op->opcode;
    enum ir_dtype dtype = op->type->dtype;
    if (opcode == IR_PAD && !ir_dtype_is_float(dtype))
        return pad_by_concat(cx, op);
    if (looks_up(opcode) && dtype == IR_BOOL)
        return compute_as(cx, op, IR_I32);
    if (looks_up(opcode) && opcode != IR_GATHER && cx->target->route == IR_ROUTE_COREML)
        return index_from_the_front(cx, op);
    if ((opcode == IR_LSTM || opcode == IR_GRU || opcode == IR_RNN) && dtype == IR_F16 &&
        ir_opset_number(cx->target->opset) < 17)
        return compute_as(cx, op, IR_F32);
    if ((opcode == IR_CONV3D || opcode == IR_CONV3D_TRANSPOSE) && op->operand_count == 3 &&
        !ir_is_static(ir_operand(op, 2))) {
        struct ir_op *y = ir_build(
            b, opcode, (struct ir_op *[]){ir_operand(op, 0), ir_operand(op, 1)}, 2, op->attrs);
        return ir_binary(b, IR_ADD, y, ir_along_axis(b, ir_operand(op, 2), 1, op->type->rank));
    }
    return NULL;
}

#include "ir/mil/forms.h"

#include "ir/eval/resize.h"
#include "ir/support/fp16.h"
#include "ir/target/takes.h"

#include <math.h>

static bool are_static(const struct ir_op *op, int first, int end)
{
    bool all = true;
    for (int i = first; i < end && i < op->operand_count; i++)
        all &= ir_is_static(ir_operand(op, i));
    return all;
}

/* An epsilon has the type of x, which in a kernel will be fp16. */
static bool has_norm(const struct ir_op *op, int most_axes)
{
    double eps = op->attrs->norm.eps;
    bool narrow = op->type->dtype == IR_F16 || op->region->kind == IR_REGION_KERNEL;
    return (op->opcode != IR_BATCH_NORM || op->attrs->norm.axis == 1) && op->type->rank >= 3 &&
           op->type->rank <= most_axes && are_static(op, 1, op->operand_count) &&
           (!narrow || fabs(ir_f16_round(eps) - eps) <= eps / 50);
}

/* MIL's ceil_mode needs equal padding on both sides, and counts the overhang in an average. */
static bool has_pool(const struct ir_op *op)
{
    bool dense = true;
    for (int i = 0; i < op->attrs->pool.window.count; i++)
        dense &= op->attrs->pool.dilations.at[i] == 1 || op->attrs->pool.window.at[i] == 1;
    return dense && !op->attrs->pool.ceil_mode;
}

bool mil_resize_is_whole(const struct ir_op *resize)
{
    const int64_t *from = ir_operand(resize, 0)->type->dims, *to = resize->type->dims;
    int last = resize->type->rank - 1;
    return to[last] % from[last] == 0 && to[last - 1] % from[last - 1] == 0;
}

static bool has_resize(const struct ir_op *op)
{
    const union ir_attrs *attrs = op->attrs;
    const int64_t *sizes = attrs->resize.sizes.at,
                  *from = ir_operand(op, 0)->type->dims + op->type->rank - 2;
    if (op->type->rank < 3 || !ir_dtype_is_float(op->type->dtype) || attrs->resize.scale_h != 0 ||
        attrs->resize.scale_w != 0 || attrs->resize.offset_h != 0 || attrs->resize.offset_w != 0)
        return false;
    if (attrs->resize.mode == IR_NEAREST) { /* It must repeat each element. */
        bool to_nearest = attrs->resize.rounding == IR_ROUND_HALF_DOWN ||
                          attrs->resize.rounding == IR_ROUND_HALF_UP;
        return mil_resize_is_whole(op) && attrs->resize.coordinates != IR_ALIGN_CORNERS &&
               (attrs->resize.coordinates == IR_ASYMMETRIC ? attrs->resize.rounding == IR_ROUND_DOWN
                                                           : to_nearest);
    }
    bool shrinks = sizes[0] < from[0] || sizes[1] < from[1];
    bool to_one = (sizes[0] == 1 && from[0] > 1) || (sizes[1] == 1 && from[1] > 1);
    return attrs->resize.mode == IR_BILINEAR && !(attrs->resize.antialias && shrinks) &&
           !(attrs->resize.coordinates == IR_PYTORCH_HALF_PIXEL && to_one);
}

/* Core ML loads these modes only on the last two axes (apple/coremltools#2701). */
static bool has_pad_border(const struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type;
    int mode = op->attrs->pad_border.mode;
    bool fits =
        ir_dtype_is_float(x->dtype) && (mode == IR_BORDER_REFLECT || mode == IR_BORDER_EDGE);
    for (int i = 0; i < 2 * x->rank; i++) {
        int64_t count = op->attrs->pad_border.pad.at[i];
        fits &= count == 0 ||
                (i / 2 >= x->rank - 2 && (mode == IR_BORDER_EDGE || count < x->dims[i / 2]));
    }
    return fits;
}

static bool spans_other_axes(const struct ir_op *op, int64_t axis)
{
    struct ir_type ids = *ir_operand(op, 1)->type;
    ids.dims[axis] = ir_operand(op, 0)->type->dims[axis];
    return ir_shape_equal(&ids, ir_operand(op, 0)->type);
}

/* Only Core ML insists on constant weights: on the other routes these ops run on the host. */
bool mil_has_cell(const struct ir_op *op, const struct ir_target *target)
{
    const struct ir_op *lengths = ir_operand(op, op->opcode == IR_LSTM ? 6 : 5);
    double steps = (double)ir_operand(op, 0)->type->dims[0], length = steps;
    if ((lengths && !ir_is_splat(lengths, &length)) || length != steps ||
        op->attrs->recurrent.clip != 0)
        return false;
    if (target->route == IR_ROUTE_COREML && !(are_static(op, 1, 4) && are_static(op, 7, 8)))
        return false;
    return op->opcode != IR_GRU || op->attrs->recurrent.reset_before ||
           ir_opset_number(target->opset) >= 18;
}

bool mil_has_form(const struct ir_op *op, const struct ir_target *target)
{
    static const enum ir_opcode absent[] = {IR_TRUNC_DIV,  IR_FMOD,       IR_ASINH,
                                            IR_ACOSH,      IR_HARD_SWISH, IR_LOG_SOFTMAX,
                                            IR_GROUP_NORM, IR_ARGMAX_POOL};
    enum ir_opcode opcode = op->opcode;
    for (size_t i = 0; i < IR_COUNT_OF(absent); i++) {
        if (opcode == absent[i])
            return false;
    }
    if (opcode == IR_BATCH_NORM || opcode == IR_INSTANCE_NORM)
        return has_norm(op, opcode == IR_BATCH_NORM ? 5 : 4);
    if (opcode == IR_ARGMAX || opcode == IR_ARGMIN)
        return !op->attrs->arg.last;
    if (opcode == IR_MAX_POOL || opcode == IR_AVG_POOL)
        return has_pool(op);
    if (opcode == IR_RESIZE)
        return has_resize(op);
    if (opcode == IR_GRID_SAMPLE)
        return op->type->rank == 4 && op->attrs->grid_sample.mode != IR_BICUBIC;
    if (opcode == IR_PAD_BORDER)
        return has_pad_border(op);
    if (opcode == IR_GATHER_ALONG_AXIS)
        return spans_other_axes(op, op->attrs->gather.axis);
    if (opcode == IR_SCATTER_ALONG_AXIS)
        return spans_other_axes(op, op->attrs->scatter.axis);
    if (opcode == IR_LSTM || opcode == IR_GRU || opcode == IR_RNN)
        return mil_has_cell(op, target) && !op->attrs->recurrent.reverse &&
               (opcode == IR_RNN || op->attrs->recurrent.swap_gates);
    return true;
}

bool mil_resize_fits_kernel(const struct ir_op *resize, const struct ir_target *target)
{
    if (mil_has_form(resize, target) && ir_target_has(target, resize))
        return true;
    const int64_t *from = ir_operand(resize, 0)->type->dims + resize->type->rank - 2;
    for (int axis = 0; axis < 2; axis++)
        if (ir_resize_changes(resize->attrs, axis, from[axis]) &&
            from[axis] > MIL_MAX_RESIZE_MATRIX_ENTRIES / resize->attrs->resize.sizes.at[axis])
            return false;
    return true;
}

#include "passes/common/rotation.h"

#include "ir/support/fp16.h"
#include "passes/common/derive.h"

enum { MAX_DEPTH = 6 };

/* The slice that a few negations, products, sums and reshapes lead back to, by way of the first
 * operand of a sum or by way of the last. */
static const struct ir_op *slice_behind(const struct ir_op *value, int side)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        enum ir_opcode opcode = value->opcode;
        if (opcode == IR_SLICE || opcode == IR_STRIDED_SLICE)
            return value;
        if (opcode == IR_ADD || opcode == IR_SUB)
            value = ir_operand(value, side);
        else if (opcode == IR_MUL || opcode == IR_NEG || opcode == IR_RESHAPE)
            value = ir_operand(value, opcode == IR_MUL && ir_is_static(ir_operand(value, 0)));
        else
            break;
    }
    return NULL;
}

static bool are_halves(const struct ir_op *a, const struct ir_op *b)
{
    return a && b && a != b && ir_operand(a, 0) == ir_operand(b, 0);
}

/* Whether each half of the result, or of the sum of products that follows it, mixes both halves of
 * one value. A product of 0 and infinity then spoils only what is not finite anyway. */
static bool is_rotation(const struct ir_op *join, const struct ir_op *first,
                        const struct ir_op *second)
{
    if (are_halves(slice_behind(first, 0), slice_behind(first, 1)))
        return are_halves(slice_behind(second, 0), slice_behind(second, 1));
    while (ir_has_one_use(join) && join->uses->user->opcode == IR_RESHAPE)
        join = join->uses->user;
    const struct ir_op *product = ir_has_one_use(join) ? join->uses->user : NULL;
    return are_halves(slice_behind(first, 0), slice_behind(second, 0)) && product &&
           product->opcode == IR_MUL && ir_has_one_use(product) &&
           product->uses->user->opcode == IR_ADD;
}

/* The axis along which a pad doubles its operand with zeros, ahead of it or after it; or -1. */
static int doubled_axis(const struct ir_op *pad, bool ahead)
{
    const struct ir_type *half = pad ? ir_operand(pad, 0)->type : NULL;
    if (!half || pad->attrs->pad.value != 0 || ir_type_count(pad->type) != 2 * ir_type_count(half))
        return -1;
    for (int axis = 0; axis < half->rank; axis++)
        if (pad->attrs->pad.pad.at[2 * axis + !ahead] == half->dims[axis])
            return axis;
    return -1;
}

static const struct ir_op *padded_operand(const struct ir_op *sum, int index)
{
    const struct ir_op *reshape = pass_inner(sum, index, IR_RESHAPE);
    return reshape ? pass_inner(reshape, 0, IR_PAD) : pass_inner(sum, index, IR_PAD);
}

bool pass_match_rotation(const struct ir_op *sum, struct pass_rotation *out)
{
    const struct ir_op *first = padded_operand(sum, 0), *second = padded_operand(sum, 1);
    int axis = doubled_axis(first, false);
    if (axis < 0 || doubled_axis(second, true) != axis || first->type != second->type ||
        ir_operand(sum, 0)->type != ir_operand(sum, 1)->type)
        return false;
    *out = (struct pass_rotation){.halves = {ir_operand(first, 0), ir_operand(second, 0)}};
    const struct ir_type *half = out->halves[0]->type;
    for (int i = 0; i < half->rank; i++) {
        if (i == axis)
            out->shape.at[out->axis = out->shape.count++] = 1;
        if (half->dims[i] > 1)
            out->shape.at[out->shape.count++] = half->dims[i];
    }
    return half->dtype == IR_F16 && out->shape.count <= IR_MAX_ENGINE_RANK &&
           is_rotation(sum, out->halves[0], out->halves[1]);
}

struct ir_op *pass_broadcast_rotation(struct pass_context *cx, const struct ir_op *sum,
                                      const struct pass_rotation *rotation)
{
    struct ir_builder *b = cx->b;
    struct ir_op *terms[2];
    for (int i = 0; i < 2; i++) {
        uint16_t choice[] = {ir_f16_from_double(i == 0), ir_f16_from_double(i == 1)};
        struct ir_op *factor = ir_constant(b, &(struct ir_type){IR_F16, 1, {2}}, choice);
        terms[i] = ir_binary(b, IR_MUL, ir_reshape(b, rotation->halves[i], rotation->shape),
                             pass_along_axis(cx, factor, rotation->shape.count, rotation->axis));
    }
    return ir_reshape(b, ir_binary(b, IR_ADD, terms[0], terms[1]), ir_shape_of(sum->type));
}

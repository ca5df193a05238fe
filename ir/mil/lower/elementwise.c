/* Elementwise ops whose namesakes in MIL take less, or may mean something else. */
#include "ir/mil/lower/lowering.h"

static double stored_as(enum ir_dtype dtype, double number)
{
    double storage;
    ir_store_element(dtype, &storage, 0, number);
    return ir_load_element(dtype, &storage, 0);
}

/* MIL's clip wants its lower bound to be the smaller, once both have the type of x. */
enum mil_opcode mil_lower_clip(struct mil_lowering *l, const struct ir_op *op)
{
    enum ir_dtype dtype = op->type->dtype;
    double min = op->attrs->clip.min, max = op->attrs->clip.max;
    if (stored_as(dtype, min) < stored_as(dtype, max)) {
        mil_add_scalar(l, "alpha", dtype, min);
        mil_add_scalar(l, "beta", dtype, max);
        mil_add_operand(l, "x", ir_operand(op, 0));
        return MIL_CLIP;
    }
    struct mil_var *x = mil_var_of(l, ir_operand(op, 0));
    struct mil_var *bound = mil_scalar_var(l, dtype, max, "bound");
    mil_add_var(l, "x", mil_emit_binary(l, MIL_MAXIMUM, x, bound, op->type));
    mil_add_var(l, "y", bound);
    return MIL_MINIMUM;
}

/* The same values wherever the condition holds, broadcast against it. The engine has no tile. */
static struct mil_var *widened(struct mil_lowering *l, struct ir_op *choice, struct ir_op *cond)
{
    struct ir_type numbers = *cond->type, wide;
    ir_broadcast(choice->type, cond->type, &wide);
    wide.dtype = numbers.dtype = choice->type->dtype;
    struct mil_var *x = mil_var_of(l, choice), *truths = mil_var_of(l, cond);
    if (wide.dtype == IR_BOOL)
        return mil_emit_binary(l, MIL_LOGICAL_AND, x, truths, &wide);
    mil_add_string(l, "dtype", ir_encodings[ir_storage_of(wide.dtype)].mil_name);
    mil_add_var(l, "x", truths);
    struct mil_var *ones = mil_emit(l, MIL_CAST, 2, mil_lower_type(l, &numbers), "cast");
    struct mil_var *zero = mil_scalar_var(l, wide.dtype, 0, "zero");
    return mil_emit_binary(l, MIL_SUB, x, mil_emit_binary(l, MIL_MUL, ones, zero, &numbers), &wide);
}

/* coremltools gives a select the shape of its two choices, whatever the condition's. */
enum mil_opcode mil_lower_select(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_op *cond = ir_operand(op, 0), *a = ir_operand(op, 1), *b = ir_operand(op, 2);
    struct ir_type both;
    ir_broadcast(a->type, b->type, &both);
    mil_add_var(l, "a", ir_shape_equal(&both, op->type) ? mil_var_of(l, a) : widened(l, a, cond));
    mil_add_operand(l, "b", b);
    mil_add_operand(l, "cond", cond);
    return MIL_SELECT;
}

/* MIL compares only numbers. */
enum mil_opcode mil_lower_equality(struct mil_lowering *l, const struct ir_op *op)
{
    struct mil_var *x = mil_var_of(l, ir_operand(op, 0)), *y = mil_var_of(l, ir_operand(op, 1));
    bool bools = ir_operand(op, 0)->type->dtype == IR_BOOL, equal = op->opcode == IR_EQUAL;
    if (bools && equal) {
        mil_add_var(l, "x", mil_emit_binary(l, MIL_LOGICAL_XOR, x, y, op->type));
        return MIL_LOGICAL_NOT;
    }
    mil_add_var(l, "x", x);
    mil_add_var(l, "y", y);
    return bools ? MIL_LOGICAL_XOR : equal ? MIL_EQUAL : MIL_NOT_EQUAL;
}

/* Core ML's mod is defined to have the sign of y, but was seen to have that of x at run time
 * (kasper0406/stablehlo-coreml#70). Adding y where the signs are opposite is right either way. */
enum mil_opcode mil_lower_mod(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_op *divisor = ir_operand(op, 1);
    struct mil_var *x = mil_var_of(l, ir_operand(op, 0)), *y = mil_var_of(l, divisor);
    if (ir_defined_by(ir_operand(op, 0), IR_ABS) && ir_defined_by(divisor, IR_ABS)) {
        mil_add_var(l, "x", x);
        mil_add_var(l, "y", y);
        return MIL_MOD;
    }
    struct ir_type truths = *op->type;
    truths.dtype = IR_BOOL;
    struct mil_var *rest = mil_emit_binary(l, MIL_MOD, x, y, op->type);
    mil_add_var(l, "x", y);
    struct mil_var *sign = mil_emit(l, MIL_SIGN, 1, y->type, "sign");
    struct mil_var *agreement = mil_emit_binary(l, MIL_MUL, rest, sign, op->type);
    struct mil_var *zero = mil_scalar_var(l, op->type->dtype, 0, "zero");
    mil_add_var(l, "a", mil_emit_binary(l, MIL_ADD, rest, y, op->type));
    mil_add_var(l, "b", rest);
    mil_add_var(l, "cond", mil_emit_binary(l, MIL_LESS, agreement, zero, &truths));
    return MIL_SELECT;
}

/* MIL's prelu takes an image, and a constant slope for each channel. */
enum mil_opcode mil_lower_prelu(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *slope = ir_operand(op, 1);
    const struct ir_type *type = slope->type;
    int64_t count = ir_type_count(type);
    if (x->type->rank == 4 && x->type == op->type && ir_is_static(slope) && type->rank >= 3 &&
        type->dims[type->rank - 3] == count && count == x->type->dims[1]) {
        mil_add_operand_as(l, "alpha", slope, &(struct ir_type){type->dtype, 1, {count}});
        mil_add_operand(l, "x", x);
        return MIL_PRELU;
    }
    struct mil_var *var = mil_var_of(l, x), *zero = mil_scalar_var(l, type->dtype, 0, "zero");
    struct mil_var *low = mil_emit_binary(l, MIL_MINIMUM, var, zero, x->type);
    mil_add_var(l, "x", mil_emit_binary(l, MIL_MAXIMUM, var, zero, x->type));
    mil_add_var(l, "y", mil_emit_binary(l, MIL_MUL, low, mil_var_of(l, slope), op->type));
    return MIL_ADD;
}

/* Makes kernels compute in f16, as the engine does whatever the source says.
 *
 * Each f32 op becomes an f16 op and a cast back, which the next op looks through. The casts that
 * remain are at the kernel's edge, and become part of its ports. */
#include "ir/support/fp16.h"
#include "passes/common/derive.h"

/* A very negative number that is added or selected is a mask, and -inf serves as well. */
static void warn_of_overflow(struct pass_context *cx, const struct ir_op *user, double number)
{
    bool is_mask = number < 0 && user->opcode != IR_MUL && user->opcode != IR_DIV;
    if (!is_mask)
        ir_report(cx->options->diags, IR_WARNING, user->loc,
                  "%g becomes infinite here: a kernel computes in fp16, which ends at 65504; "
                  "rescale, or move this '%s' to a 'host' block",
                  number, ir_op_table[user->opcode].name);
}

static struct ir_op *narrow_constant(struct pass_context *cx, const struct ir_op *user,
                                     const struct ir_op *constant)
{
    struct ir_type type = *constant->type;
    type.dtype = IR_F16;
    int64_t count = ir_type_count(&type);
    uint16_t *halves = pass_alloc(cx, (size_t)count, sizeof *halves);
    if (!halves)
        return cx->graph->poison;
    double lost = 0;
    for (int64_t i = 0; i < count; i++) {
        double number = ir_load_element(constant->type->dtype, constant->attrs->constant.data, i);
        halves[i] = ir_f16_from_double(number);
        if (isfinite(number) && isinf(ir_f16_to_float(halves[i])) && lost <= 0)
            lost = number;
    }
    if (lost != 0)
        warn_of_overflow(cx, user, lost);
    return ir_constant(cx->b, &type, halves);
}

static struct ir_op *as_f16(struct pass_context *cx, const struct ir_op *user, struct ir_op *value)
{
    if (value->type->dtype == IR_F16)
        return value;
    if (value->opcode == IR_CONST)
        return narrow_constant(cx, user, value);
    if (value->opcode == IR_CAST && value->type->dtype == IR_F32 && value->region == user->region &&
        ir_operand(value, 0)->type->dtype == IR_F16)
        return ir_operand(value, 0);
    return pass_derive(cx, ir_cast(cx->b, value, IR_F16));
}

/* Leaves only casts to and from f16, and no pair of them that cancels. */
static struct ir_op *narrow_cast(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *inner = pass_inner(op, 0, IR_CAST);
    bool widened = inner && x->type->dtype == IR_F32 && ir_operand(inner, 0)->type->dtype == IR_F16;
    if (x->type->dtype == IR_F16 || (op->type->dtype == IR_F16 && !widened))
        return NULL;
    return ir_cast(cx->b, as_f16(cx, op, x), op->type->dtype);
}

static struct ir_op *narrow(struct pass_context *cx, struct ir_op *op)
{
    if (!pass_in_kernel(op) || ir_opcode_is(op->opcode, IR_OP_PORT))
        return NULL;
    if (op->opcode == IR_CAST)
        return narrow_cast(cx, op);
    if (ir_operand(op, op->operand_count - 1)->type->dtype != IR_F32)
        return NULL;

    struct ir_op **operands = pass_alloc_ops(cx, (size_t)op->operand_count);
    if (!operands)
        return cx->graph->poison;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *value = ir_operand(op, i);
        operands[i] = value->type->dtype == IR_F32 ? as_f16(cx, op, value) : value;
    }
    struct ir_op *narrowed = ir_build_like(cx->b, op, operands);
    if (narrowed != cx->graph->poison)
        narrowed->name = op->name;
    return ir_cast(cx->b, narrowed, op->type->dtype);
}

const struct pass pass_narrow_types = {"narrow-types",
                                       "Makes kernels compute in f16, with casts at their edges.",
                                       .required = true, .rewrite = narrow};

/* Quantised activations. The IR has no small integers, so they are held as i32. */
#include "ir/mil/import/importer.h"

/* Applies `scale` or `zero_point`, which is a scalar or has an entry for each index of `axis`. */
static struct ir_op *apply(struct mil_importer *im, enum ir_opcode opcode, struct ir_op *x,
                           const char *name)
{
    if (!mil_operand(im->statement, name))
        return x;
    struct ir_op *by = ir_cast(&im->b, mil_tensor(im, name), mil_built(im, x)->type->dtype);
    return ir_binary(&im->b, opcode, x,
                     ir_along_axis(&im->b, by, (int)mil_int(im, "axis", 0), x->type->rank));
}

struct ir_op *mil_import_quantize(struct mil_importer *im)
{
    static const char *const dtypes[] = {"int8", "uint8", NULL};
    struct ir_builder *b = &im->b;
    mil_required(im, "scale");
    double least = mil_choice(im, "output_dtype", dtypes) == 0 ? INT8_MIN : 0;
    struct ir_op *x = apply(im, IR_DIV, ir_cast(b, mil_tensor(im, "input"), IR_F32), "scale");
    /* No zero point brings back more than this, and the compiler sees that fp16 holds the rest. */
    x = ir_unary(b, IR_ROUND, ir_clip(b, x, -2 * UINT8_MAX, 2 * UINT8_MAX));
    x = apply(im, IR_ADD, x, "zero_point");
    return ir_cast(b, ir_clip(b, x, least, least + UINT8_MAX), IR_I32);
}

/* Straight after `quantize` the codes are still at hand as floats, which a kernel can hold. */
struct ir_op *mil_import_dequantize(struct mil_importer *im)
{
    enum ir_dtype dtype = mil_tensor(im, "scale")->type->dtype;
    const struct mil_var *input = mil_required(im, "input");
    struct ir_op *x = mil_value_of(im, input);
    if (input->def && input->def->opcode == MIL_QUANTIZE && x->opcode == IR_CAST)
        x = ir_operand(x, 0);
    x = ir_cast(&im->b, x, dtype);
    return apply(im, IR_MUL, apply(im, IR_SUB, x, "zero_point"), "scale");
}

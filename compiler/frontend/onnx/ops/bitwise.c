/* Logic on the bits of integers, which the IR lacks. PyTorch writes it for masks that are int64. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "ir/compose/math.h"

enum { BITS = 32 };

static struct ir_op *integers(struct onnx_node *n, int index)
{
    const struct onnx_value *x = onnx_input(n, index);
    if (x->type.dtype != IR_I32 || x->element == IR_STORE_U32 || x->element == IR_STORE_U64)
        onnx_refuse(n, "%s of %s is not supported", n->op->name, onnx_element_name(x->element));
    onnx_ranked(n, index, 0, IR_MAX_RANK - 1);
    return onnx_operand(n, index);
}

/* Along a new last axis. The highest bit is the sign, and is worth -2^31. */
static struct ir_op *bits_of(struct ir_builder *b, struct ir_op *x, struct ir_op *worth)
{
    x = ir_expand_dims(b, x, IR_INTS(-1));
    struct ir_op *low = ir_binary(b, IR_FLOOR_DIV, x, ir_with_number(b, IR_MAXIMUM, worth, 1));
    struct ir_op *sign = ir_cast(b, ir_with_number(b, IR_LESS, x, 0), IR_I32);
    return ir_select(b, ir_with_number(b, IR_LESS, worth, 0), sign,
                     ir_with_number(b, IR_MOD, low, 2));
}

static void import_pair(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    int32_t powers[BITS] = {[BITS - 1] = INT32_MIN};
    for (int i = 0; i < BITS - 1; i++)
        powers[i] = INT32_C(1) << i;
    struct ir_op *worth = ir_constant(b, &(struct ir_type){IR_I32, 1, {BITS}}, powers);
    struct ir_op *x = bits_of(b, integers(n, 0), worth), *y = bits_of(b, integers(n, 1), worth);
    x = ir_binary(b, IR_MUL, ir_cast(b, ir_binary(b, n->op->variant, x, y), IR_I32), worth);
    onnx_return(n, ir_reduce_over(b, IR_REDUCE_SUM, x, IR_INTS(-1), false));
}

static void import_not(struct onnx_node *n)
{
    struct ir_op *x = ir_binary(n->b, IR_SUB, ir_scalar(n->b, IR_I32, -1), integers(n, 0));
    onnx_return(n, onnx_wrap(n, x, onnx_input(n, 0)->element));
}

#define SIGNED "Not of uint32 or uint64."

const struct onnx_op onnx_bitwise_ops[] = {
    {"BitwiseAnd", import_pair, .inputs = {2, 2}, .variant = IR_MINIMUM, .note = SIGNED},
    {"BitwiseNot", import_not, .inputs = {1, 1}, .note = SIGNED},
    {"BitwiseOr", import_pair, .inputs = {2, 2}, .variant = IR_MAXIMUM, .note = SIGNED},
    {"BitwiseXor", import_pair, .inputs = {2, 2}, .variant = IR_NOT_EQUAL, .note = SIGNED},
    {0},
};

/* Quantized weights, as compressed ones. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "passes/compress/reader.h"

enum { MAX_HOISTED = 64 };

static bool is_fixed(const struct ir_op *op, int *budget)
{
    if (ir_is_static(op))
        return true;
    bool fixed = op->operand_count > 0 && --*budget >= 0;
    for (int i = 0; fixed && i < op->operand_count; i++)
        fixed = is_fixed(ir_operand(op, i), budget);
    return fixed;
}

static void hoist(struct ir_graph *graph, struct ir_op *op)
{
    if (ir_is_static(op))
        return;
    for (int i = 0; i < op->operand_count; i++)
        hoist(graph, ir_operand(op, i));
    ir_op_move(op, graph->derived, NULL);
}

bool onnx_holds_codes(const struct onnx_value *value)
{
    const struct ir_encoding *encoding = &ir_encodings[value->element];
    return value->is_static && value->type.dtype == IR_I32 && value->type.rank >= 2 &&
           (encoding->bits == 4 || encoding->bits == 8) &&
           onnx_count(value) >= COMPRESS_MIN_ELEMENTS;
}

/* Zero points decide which form the engine can take, so they are constants where they can be. */
static struct ir_op *offset_of(struct onnx_node *n, struct onnx_value *zero, struct ir_ints shape)
{
    if (!zero->data)
        return ir_reshape(n->b, onnx_op_of(n, zero), shape);
    int32_t *numbers = onnx_alloc(n, onnx_count(zero), sizeof *numbers);
    bool any = false;
    for (int64_t i = 0; i < onnx_count(zero); i++) {
        numbers[i] = (int32_t)onnx_int_at(zero, i);
        any |= numbers[i] != 0;
    }
    struct ir_type type = ir_type_from_shape(IR_I32, &shape);
    return any ? ir_constant(n->b, &type, numbers) : NULL;
}

struct ir_op *onnx_compressed(struct onnx_node *n, struct ir_op *codes, enum ir_storage element,
                              struct ir_op *scale, struct ir_op *offset)
{
    struct ir_op *operands[] = {codes, scale, offset};
    int count = offset ? 3 : 2, budget = MAX_HOISTED;
    for (int i = 0; i < count; i++)
        if (!is_fixed(onnx_checked(n, operands[i]), &budget))
            return NULL;
    for (int i = 0; i < count; i++)
        hoist(n->b->graph, operands[i]);
    union ir_attrs attrs = {
        .compressed = {ir_encodings[element].bits,
                       .is_signed = ir_encodings[element].kind == IR_NUMBER_SIGNED}};
    return onnx_checked(n, ir_build(n->b, IR_DEQUANTIZE, operands, count, &attrs));
}

/* The shape that has one element for each block of `x` that a parameter serves. False if the blocks
 * are not equal. */
static bool block_shape(struct onnx_node *n, const struct ir_type *x,
                        const struct ir_type *parameter, int64_t given_axis, struct ir_ints *out)
{
    *out = (struct ir_ints){x->rank, {1, 1, 1, 1, 1, 1}};
    int64_t count = ir_type_count(parameter), block = onnx_int(n, "block_size", 0);
    if (count == 1)
        return true;
    int axis = onnx_axis(n, given_axis, x->rank);
    if (block > 0)
        *out = ir_shape_of(x);
    out->at[axis] = block > 0 ? x->dims[axis] / block : x->dims[axis];
    struct ir_type blocks = ir_type_from_shape(IR_F32, out);
    return block > 0 ? x->dims[axis] % block == 0 && ir_shape_equal(parameter, &blocks)
                     : parameter->rank == 1 && count == x->dims[axis];
}

struct ir_op *onnx_keep_quantized(struct onnx_node *n, int index, int scale_index, int zero_index,
                                  int64_t axis)
{
    struct onnx_value *codes = onnx_input(n, index);
    struct onnx_value *scale =
        scale_index >= 0 && onnx_has(n, scale_index) ? onnx_input(n, scale_index) : NULL;
    struct onnx_value *zero =
        zero_index >= 0 && onnx_has(n, zero_index) ? onnx_input(n, zero_index) : NULL;
    const struct onnx_value *parameter = scale ? scale : zero;
    struct ir_ints shape;
    if (!onnx_holds_codes(codes) || (scale_index >= 0 && !scale) ||
        (scale && zero && onnx_count(scale) != onnx_count(zero)) ||
        (zero && zero->element != codes->element) ||
        !block_shape(n, &codes->type, parameter ? &parameter->type : &(struct ir_type){0}, axis,
                     &shape))
        return NULL;
    struct ir_op *offset = zero ? offset_of(n, zero, shape) : NULL;
    if (!scale && !offset)
        shape = (struct ir_ints){shape.count, {1, 1, 1, 1, 1, 1}};
    struct ir_op *scales =
        scale ? ir_reshape(n->b, ir_cast(n->b, onnx_op_of(n, scale), IR_F32), shape)
              : ir_broadcast_to(n->b, ir_scalar(n->b, IR_F32, 1), shape);
    return onnx_compressed(n, onnx_op_of(n, codes), codes->element, scales, offset);
}

/* Quantized tensors, and the products on them. All of it is computed in floats: a quantized weight
 * is a weight of integers, and what it stands for is worked out when weights are bound. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

/* What was quantized here is a float of whole numbers already, and need not pass through i32. */
static struct ir_op *as_floats(struct onnx_node *n, int index)
{
    struct ir_op *x = onnx_operand(n, index);
    struct ir_op *clip = x->opcode == IR_CAST ? ir_defined_by(ir_operand(x, 0), IR_CLIP) : NULL;
    bool is_whole = clip && ir_defined_by(ir_operand(clip, 0), IR_ROUND) &&
                    clip->attrs->clip.min == trunc(clip->attrs->clip.min) &&
                    clip->attrs->clip.max == trunc(clip->attrs->clip.max);
    return ir_cast(n->b, is_whole ? clip : x, IR_F32);
}

/* A scale or a zero point as f32, shaped to broadcast along an axis; NULL if it is left out. */
static struct ir_op *spread(struct onnx_node *n, int index, const struct ir_type *x, int64_t given)
{
    struct ir_builder *b = n->b;
    if (!onnx_has(n, index))
        return NULL;
    struct ir_op *p = onnx_checked(n, as_floats(n, index));
    int64_t block = onnx_int(n, "block_size", 0);
    if (ir_type_count(p->type) == 1)
        return ir_reshape(b, p, (struct ir_ints){0});
    if (block == 0 && p->type->rank > 1)
        return p;
    int axis = onnx_axis(n, given, x->rank);
    if (block == 0)
        return ir_along_axis(b, p, axis, x->rank);
    block = onnx_size(n, "block_size");
    struct ir_ints shape = ir_shape_of(onnx_ranked(n, index, x->rank, x->rank));
    p = onnx_checked(n, ir_expand_dims(b, p, IR_INTS(axis + 1)));
    struct ir_ints repeated = ir_shape_of(p->type);
    repeated.at[axis + 1] = block;
    shape.at[axis] *= block;
    return ir_slice(b, ir_reshape(b, ir_broadcast_to(b, p, repeated), shape), axis, 0,
                    x->dims[axis]);
}

static struct ir_op *centred(struct onnx_node *n, int index, int zero_index, int64_t axis)
{
    struct ir_op *kept = onnx_keep_quantized(n, index, -1, zero_index, axis);
    if (kept)
        return kept;
    struct ir_op *x = as_floats(n, index), *zero = spread(n, zero_index, onnx_type(n, index), axis);
    return zero ? ir_binary(n->b, IR_SUB, x, zero) : x;
}

struct ir_op *onnx_dequantize(struct onnx_node *n, int index, int64_t axis)
{
    if (onnx_count(onnx_input(n, index)) > 1)
        onnx_parameter(n, index); /* A bias of int32 is learned, and no list of indices. */
    struct ir_op *kept = onnx_keep_quantized(n, index, index + 1, index + 2, axis);
    if (kept)
        return kept;
    struct ir_op *x = centred(n, index, index + 2, axis);
    struct ir_op *scale = spread(n, index + 1, onnx_type(n, index), axis);
    if (!scale)
        onnx_refuse(n, "a scale is empty");
    return onnx_checked(n, ir_binary(n->b, IR_MUL, x, scale));
}

/* The zero point is added after rounding, since a half goes to the even neighbour. The second
 * rounding changes nothing, and tells as_floats that the numbers are whole. */
static struct onnx_value *quantize(struct onnx_node *n, struct ir_op *x, struct ir_op *scale,
                                   struct ir_op *zero, enum ir_storage element)
{
    struct ir_builder *b = n->b;
    int bits = ir_encodings[element].bits;
    if (ir_storage_dtype(element) != IR_I32 || bits > 16)
        onnx_refuse(n, "quantizing to %s is not supported", onnx_element_name(element));
    if (!scale)
        onnx_refuse(n, "a scale is empty");
    double least = ir_encodings[element].kind == IR_NUMBER_SIGNED ? -ldexp(1, bits - 1) : 0;
    x = ir_unary(b, IR_ROUND, ir_binary(b, IR_DIV, x, scale));
    if (zero)
        x = ir_unary(b, IR_ROUND, ir_binary(b, IR_ADD, x, zero));
    return onnx_value_of(n, ir_clip(b, x, least, least + ldexp(1, bits) - 1), element);
}

void onnx_return_quantized(struct onnx_node *n, struct ir_op *x, int scale_index, int64_t axis)
{
    const struct ir_type *type = onnx_checked(n, x)->type;
    enum ir_storage element = onnx_has(n, scale_index + 1)
                                  ? onnx_input(n, scale_index + 1)->element
                                  : onnx_element(n, "output_dtype", IR_STORE_U8);
    struct ir_op *scale = spread(n, scale_index, type, axis);
    onnx_return_value(n, 0, quantize(n, x, scale, spread(n, scale_index + 1, type, axis), element));
}

static void import_quantize(struct onnx_node *n)
{
    onnx_return_quantized(n, ir_cast(n->b, onnx_operand(n, 0), IR_F32), 1, onnx_int(n, "axis", 1));
}

static void import_dequantize(struct onnx_node *n)
{
    enum ir_storage element = onnx_element(n, "output_dtype", onnx_input(n, 1)->element);
    onnx_return_value(n, 0,
                      onnx_value_of(n, onnx_dequantize(n, 0, onnx_int(n, "axis", 1)), element));
}

/* Gives the scale and the zero point that spread the range of `x`, and 0, over uint8. */
static struct onnx_value *quantize_by_range(struct onnx_node *n, struct ir_op *x,
                                            struct ir_op **out_scale, struct onnx_value **out_zero)
{
    struct ir_builder *b = n->b;
    union ir_attrs all = {.reduce = {.keep_dims = false}};
    struct ir_op *low = ir_with_number(b, IR_MINIMUM, onnx_build(n, IR_REDUCE_MIN, &all, x), 0);
    struct ir_op *high = ir_with_number(b, IR_MAXIMUM, onnx_build(n, IR_REDUCE_MAX, &all, x), 0);
    struct ir_op *scale = ir_with_number(b, IR_DIV, ir_binary(b, IR_SUB, high, low), 255);
    struct ir_op *is_zero = ir_with_number(b, IR_EQUAL, scale, 0);
    *out_scale = ir_select(b, is_zero, ir_scalar(b, x->type->dtype, 1), scale);
    *out_zero = quantize(n, ir_unary(b, IR_NEG, low), *out_scale, NULL, IR_STORE_U8);
    return quantize(n, x, *out_scale, ir_operand((*out_zero)->op, 0), IR_STORE_U8);
}

static void import_dynamic_quantize(struct onnx_node *n)
{
    struct ir_op *scale;
    struct onnx_value *zero;
    onnx_return_value(n, 0, quantize_by_range(n, onnx_operand(n, 0), &scale, &zero));
    onnx_return_at(n, 1, scale);
    onnx_return_value(n, 2, zero);
}

static void import_qlinear_matmul(struct onnx_node *n)
{
    struct ir_op *x = onnx_dequantize(n, 0, -2);
    onnx_return_quantized(n, onnx_product(n, x, onnx_dequantize(n, 3, -1)), 6, -2);
}

static void import_qlinear_conv(struct onnx_node *n)
{
    struct ir_op *x = onnx_dequantize(n, 0, 1), *weight = onnx_dequantize(n, 3, 0),
                 *bias = onnx_parameter(n, 8);
    if (bias) {
        bias = ir_cast(n->b, bias, IR_F32);
        for (int scale = 1; scale <= 4; scale += 3)
            bias = ir_binary(n->b, IR_MUL, bias, ir_cast(n->b, onnx_operand(n, scale), IR_F32));
    }
    onnx_return_quantized(n, onnx_convolve(n, x, weight, bias), 6, 1);
}

static void import_integer_product(struct onnx_node *n)
{
    bool is_conv = n->op->variant == IR_CONV;
    struct ir_op *x = centred(n, 0, 2, is_conv ? 1 : -2), *y = centred(n, 1, 3, is_conv ? 0 : -1);
    x = is_conv ? onnx_convolve(n, x, y, NULL) : onnx_product(n, x, y);
    struct onnx_value *sums = onnx_value_of(n, x, IR_STORE_I32);
    sums->integer_sums = x;
    onnx_return_value(n, 0, sums);
}

struct ir_op *onnx_scale_sums(struct onnx_node *n, const struct ir_op *sums, struct ir_op *scale)
{
    struct ir_builder *b = n->b;
    const struct ir_op *product = sums->opcode == IR_RESHAPE ? ir_operand(sums, 0) : sums;
    struct ir_op *operands[] = {ir_operand(product, 0), ir_operand(product, 1)},
                 *factors[] = {NULL, scale};
    if (scale->type->dtype != IR_F32 || scale->type->rank > sums->type->rank)
        return NULL;
    for (int i = 0; scale->opcode == IR_MUL && i < 2; i++) {
        if (ir_type_count(ir_operand(scale, i)->type) == 1 && !ir_is_static(ir_operand(scale, i))) {
            factors[0] = ir_operand(scale, i);
            factors[1] = ir_operand(scale, 1 - i);
        }
    }
    bool by_column = product->opcode == IR_MATMUL && operands[1]->type->rank > 1 &&
                     factors[1]->type->rank == 1 && operands[0]->type->rank > 1;
    if (product->operand_count != 2 || (!by_column && ir_type_count(factors[1]->type) > 1))
        return NULL;
    for (int i = !factors[0]; i < 2; i++) {
        struct ir_ints shape = i && by_column ? IR_INTS(-1) : (struct ir_ints){0};
        operands[i] = ir_binary(b, IR_MUL, operands[i], ir_reshape(b, factors[i], shape));
    }
    struct ir_op *y = ir_build(b, product->opcode, operands, 2, product->attrs);
    return product == sums ? y : ir_reshape(b, y, ir_shape_of(sums->type));
}

static void return_scaled_product(struct onnx_node *n, struct ir_op *x, struct ir_op *x_scale,
                                  int w_scale, int w_zero)
{
    struct ir_op *scale = spread(n, w_scale, onnx_type(n, 1), -1),
                 *bias = onnx_parameter(n, w_zero + 1);
    if (!scale || !x_scale)
        onnx_refuse(n, "a scale is empty");
    struct ir_op *w = ir_binary(n->b, IR_MUL, centred(n, 1, w_zero, -1), scale);
    x = onnx_product(n, ir_binary(n->b, IR_MUL, x, x_scale), w);
    x = ir_cast(n->b, x, onnx_type(n, w_scale)->dtype);
    onnx_return(n, bias ? ir_binary(n->b, IR_ADD, x, bias) : x);
}

/* ONNX Runtime fuses MatMulInteger with its scales, and then with DynamicQuantizeLinear too. */
static void import_integers_to_float(struct onnx_node *n)
{
    struct ir_op *x = centred(n, 0, 4, -2);
    return_scaled_product(n, x, spread(n, 2, onnx_type(n, 0), -2), 3, 5);
}

static void import_dynamic_matmul(struct onnx_node *n)
{
    struct ir_op *scale;
    struct onnx_value *zero, *x = quantize_by_range(n, onnx_operand(n, 0), &scale, &zero);
    return_scaled_product(n, ir_binary(n->b, IR_SUB, ir_operand(x->op, 0), ir_operand(zero->op, 0)),
                          scale, 2, 3);
}

/* `count` codes from each row of bytes, the lowest bits first, as [rows, count] of f32. */
static struct ir_op *unpacked(struct onnx_node *n, int index, int64_t rows, int64_t count, int bits)
{
    struct ir_builder *b = n->b;
    if (onnx_input(n, index)->element != IR_STORE_U8)
        onnx_refuse(n, "'%s' must be of uint8", n->proto->inputs[index]);
    struct ir_op *bytes = ir_reshape(b, as_floats(n, index), IR_INTS(rows, -1)), *codes[4];
    for (int i = 0; i < 8 / bits; i++) {
        codes[i] = ir_unary(b, IR_FLOOR, ir_with_number(b, IR_MUL, bytes, ldexp(1, -bits * i)));
        codes[i] = ir_with_number(b, IR_MOD, codes[i], ldexp(1, bits));
    }
    return ir_slice(b, ir_reshape(b, ir_stack(b, codes, 8 / bits, 2), IR_INTS(rows, -1)), 1, 0,
                    count);
}

/* From [rows, blocks, block]. Codes about the middle of their range become signed ones. */
static struct ir_op *keep_blocks(struct onnx_node *n, struct ir_op *codes, struct ir_op *scale,
                                 struct ir_op *zero, int bits)
{
    struct ir_builder *b = n->b;
    struct ir_ints matrix = IR_INTS(onnx_checked(n, codes)->type->dims[0], -1);
    bool is_signed = !onnx_has(n, 3);
    codes = ir_cast(b, is_signed ? ir_binary(b, IR_SUB, codes, zero) : codes, IR_I32);
    return onnx_compressed(n, ir_reshape(b, codes, matrix), ir_storage_of_codes(bits, is_signed),
                           ir_reshape(b, scale, matrix),
                           is_signed ? NULL : ir_reshape(b, zero, matrix));
}

/* ONNX Runtime's product with a weight of [N, K], in blocks along K. */
static void import_matmul_bits(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    int64_t rows = onnx_size(n, "N"), columns = onnx_size(n, "K"),
            block = onnx_size(n, "block_size");
    int64_t bits = onnx_int(n, "bits", 4), blocks = ir_div_up(columns, block);
    if ((bits != 2 && bits != 4 && bits != 8) || onnx_has(n, 4))
        onnx_refuse(n, "it must have 2, 4 or 8 bits, and no g_idx");
    struct ir_ints per_block = IR_INTS(rows, blocks, 1);
    struct ir_op *zero = ir_scalar(b, IR_F32, ldexp(1, (int)bits - 1));
    if (onnx_has(n, 3))
        zero = ir_reshape(b,
                          onnx_type(n, 3)->dtype == IR_I32 ? unpacked(n, 3, rows, blocks, (int)bits)
                                                           : as_floats(n, 3),
                          per_block);
    struct ir_op *w = ir_reshape(b, unpacked(n, 1, rows, blocks * block, (int)bits),
                                 IR_INTS(rows, blocks, block));
    struct ir_op *scale = ir_reshape(b, as_floats(n, 2), per_block);
    struct ir_op *kept = bits == 2 ? NULL : keep_blocks(n, w, scale, zero, (int)bits);
    w = kept ? kept : ir_binary(b, IR_MUL, ir_binary(b, IR_SUB, w, zero), scale);
    w = ir_slice(b, ir_reshape(b, w, IR_INTS(rows, -1)), 1, 0, columns);
    struct ir_op *x = onnx_operand(n, 0);
    w = ir_cast(b, w, x->type->dtype);
    onnx_return(n, onnx_build(n, IR_LINEAR, NULL, x, w, onnx_parameter(n, 5)));
}

const struct onnx_op onnx_quantized_ops[] = {
    {"ConvInteger", import_integer_product, .inputs = {2, 4}, ONNX_WINDOW " group", IR_CONV,
     .note = "Sums are exact up to 2^24."},
    {"DequantizeLinear", import_dequantize, .inputs = {2, 3}, "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", import_dynamic_quantize, .inputs = {1, 1}},
    {"MatMulInteger", import_integer_product, .inputs = {2, 4}, .variant = IR_MATMUL,
     .note = "Sums are exact up to 2^24."},
    {"QLinearConv", import_qlinear_conv, .inputs = {8, 9}, ONNX_WINDOW " group"},
    {"QLinearMatMul", import_qlinear_matmul, .inputs = {8, 8}},
    {"QuantizeLinear", import_quantize, .inputs = {2, 3},
     "axis block_size output_dtype precision saturate", .note = "To integers of up to 16 bits."},
    {"com.microsoft.DequantizeLinear", import_dequantize, .inputs = {2, 3}, "axis"},
    {"com.microsoft.DynamicQuantizeMatMul", import_dynamic_matmul, .inputs = {3, 5}},
    {"com.microsoft.MatMulIntegerToFloat", import_integers_to_float, .inputs = {4, 7}},
    {"com.microsoft.QuantizeLinear", import_quantize, .inputs = {2, 3}, "axis"},
    {"com.microsoft.MatMulNBits", import_matmul_bits, .inputs = {3, 6},
     "K N accuracy_level bits block_size", .note = "No `g_idx`."},
    {0},
};

/* The ops that ONNX Runtime's quantizer writes in its "operator" format. Each is a standard op of
 * dequantized inputs, whose result is quantized. */
#include "compiler/frontend/onnx/importer.h"

/* Imports the node as the op of that name, on floats. */
static struct ir_op *import_as(struct onnx_node *n, const char *name, struct ir_op *const *floats,
                               int count)
{
    struct onnx_value **given = n->inputs;
    const struct onnx_op *own = n->op;
    int given_count = n->input_count;
    if (!onnx_wants(n, 0) || n->output_count != 1)
        onnx_refuse(n, "it must have one output");
    n->inputs = onnx_alloc(n, count, sizeof *n->inputs);
    for (int i = 0; i < count; i++)
        n->inputs[i] = onnx_value_of(n, floats[i], IR_STORE_F32);
    n->input_count = count;
    n->op = ir_map_get(&n->importer->ops, name);
    n->op->import(n);
    n->inputs = given;
    n->input_count = given_count;
    n->op = own;
    return onnx_op_of(n, n->outputs[0]);
}

/* Without a zero point, the result has the type of the quantized inputs. */
static void return_like(struct onnx_node *n, struct ir_op *y, int scale_index, int like)
{
    if (!onnx_has(n, scale_index + 1) && onnx_input(n, like)->element != IR_STORE_U8)
        onnx_refuse(n, "a result of %s needs a zero point",
                    onnx_element_name(n->inputs[like]->element));
    onnx_return_quantized(n, y, scale_index, 1);
}

/* The row's variant is the number of operands. */
static void import_plain(struct onnx_node *n)
{
    if (onnx_int(n, "channels_last", 0))
        onnx_refuse(n, "channels_last is not supported");
    if ((onnx_int(n, "opset", n->scope->opset) < 13) != (n->scope->opset < 13))
        onnx_refuse(n, "its opset is not the model's");
    struct ir_op *floats[2];
    for (int i = 0; i < n->op->variant; i++)
        floats[i] = onnx_dequantize(n, 3 * i, 1);
    const char *name = n->op->name + strlen("com.microsoft.QLinear");
    return_like(n, import_as(n, name, floats, n->op->variant), 3 * n->op->variant, 0);
}

static void import_concat(struct onnx_node *n)
{
    int count = n->input_count / 3;
    struct ir_op **floats = onnx_alloc(n, count, sizeof *floats);
    for (int i = 0; i < count; i++)
        floats[i] = onnx_dequantize(n, 2 + 3 * i, 1);
    return_like(n, import_as(n, "Concat", floats, count), 0, 2);
}

/* The bias is in units of both scales and alpha. With no scale of its own, the result is floats. */
static void import_gemm(struct onnx_node *n)
{
    enum { A, A_SCALE, B = 3, B_SCALE, BIAS = 6, SCALE };
    struct ir_op *floats[3] = {onnx_dequantize(n, A, 0)};
    floats[1] = onnx_dequantize(n, B, !onnx_int(n, "transB", 0));
    if (onnx_has(n, BIAS)) {
        struct ir_op *unit =
            ir_with_number(n->b, IR_MUL, onnx_operand(n, A_SCALE), onnx_real(n, "alpha", 1));
        unit = ir_binary(n->b, IR_MUL, unit, onnx_operand(n, B_SCALE));
        floats[2] = ir_binary(n->b, IR_MUL, ir_cast(n->b, onnx_parameter(n, BIAS), IR_F32), unit);
    }
    struct ir_op *y = import_as(n, "Gemm", floats, floats[2] ? 3 : 2);
    if (onnx_has(n, SCALE))
        return_like(n, y, SCALE, A);
}

/* Only the first input and its scale must be there, since a zero point may be left out. */
#define QLINEAR(name, operands, attributes)                                                        \
    {                                                                                              \
        "com.microsoft.QLinear" name, import_plain, .inputs = {2, 3 * (operands) + 2}, attributes, \
                                                    operands                                       \
    }

const struct onnx_op onnx_qlinear_ops[] = {
    QLINEAR("Add", 2, NULL),
    QLINEAR("AveragePool", 1, ONNX_WINDOW " ceil_mode count_include_pad channels_last"),
    QLINEAR("GlobalAveragePool", 1, "channels_last"),
    QLINEAR("LeakyRelu", 1, "alpha"),
    QLINEAR("Mul", 2, NULL),
    QLINEAR("Sigmoid", 1, NULL),
    QLINEAR("Softmax", 1, "axis opset"),
    {"com.microsoft.QGemm", import_gemm, .inputs = {6, 9}, "alpha transA transB"},
    {"com.microsoft.QLinearConcat", import_concat, .inputs = {5, ONNX_ANY}, "axis"},
    {0},
};

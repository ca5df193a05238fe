/* Matrix products. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "ir/compose/math.h"

/* matmul takes only floats, which would round large integers. */
struct ir_op *onnx_product(struct onnx_node *n, struct ir_op *x, struct ir_op *y)
{
    struct ir_builder *b = n->b;
    if (onnx_checked(n, x)->type->dtype != IR_I32 || onnx_checked(n, y)->type->dtype != IR_I32)
        return onnx_checked(n, ir_matmul(b, x, y, false, false));
    struct ir_op *as_floats = ir_cast(b, x, IR_F32);
    as_floats = onnx_checked(n, ir_matmul(b, as_floats, ir_cast(b, y, IR_F32), false, false));
    struct ir_op *rows = ir_expand_dims(b, x, IR_INTS(-1));
    struct ir_op *columns =
        y->type->rank == 1 ? ir_expand_dims(b, y, IR_INTS(-1)) : ir_expand_dims(b, y, IR_INTS(-3));
    struct ir_op *sums = ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, rows, columns), -2);
    return onnx_checked(n, ir_reshape(b, sums, ir_shape_of(as_floats->type)));
}

static void import_matmul(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, onnx_product(n, x, onnx_parameter(n, 1)));
}

/* A small alpha goes first, so that it can bring a product into fp16's range. */
static struct ir_op *scaled_product(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0), *y = onnx_parameter(n, 1);
    double alpha = onnx_real(n, "alpha", 1);
    if (fabs(alpha) < 1)
        x = ir_with_number(n->b, IR_MUL, x, alpha);
    x = ir_matmul(n->b, x, y, onnx_int(n, "transA", 0), onnx_int(n, "transB", 0));
    return alpha == 1 || fabs(alpha) < 1 ? x : ir_with_number(n->b, IR_MUL, x, alpha);
}

static struct ir_op *gemm(struct onnx_node *n)
{
    const struct ir_type *a = onnx_ranked(n, 0, 1, IR_MAX_RANK), *w = onnx_ranked(n, 1, 2, 2);
    double beta = onnx_real(n, "beta", 1);
    struct ir_op *c = beta != 0 ? onnx_parameter(n, 2) : NULL;
    if (c && beta != 1)
        c = onnx_checked(n, ir_with_number(n->b, IR_MUL, c, beta));
    if (!onnx_has(n, 1) && !onnx_int(n, "transA", 0) && ir_row_length(a) == 0) {
        struct ir_type sums = *a; /* Each of no terms. */
        sums.dims[a->rank - 1] = w->dims[!onnx_int(n, "transB", 0)];
        struct ir_op *zeros =
            onnx_op_of(n, onnx_zeros(n, onnx_input(n, 0)->element, onnx_shape_of(&sums)));
        return c ? ir_binary(n->b, IR_ADD, zeros, c) : zeros;
    }
    if (onnx_int(n, "transB", 0) && !onnx_int(n, "transA", 0) && onnx_real(n, "alpha", 1) == 1 &&
        (!c || (c->type->rank == 1 && c->type->dims[0] == w->dims[0]))) {
        struct ir_op *x = onnx_operand(n, 0);
        return onnx_build(n, IR_LINEAR, NULL, x, onnx_parameter(n, 1), c);
    }
    struct ir_op *product = scaled_product(n);
    return c ? ir_binary(n->b, IR_ADD, product, c) : product;
}

static void import_gemm(struct onnx_node *n)
{
    double alpha = onnx_real(n, "activation_alpha", 0), beta = onnx_real(n, "activation_beta", 0);
    onnx_return(n, onnx_activate(n, gemm(n), alpha, beta));
}

static void import_fused_matmul(struct onnx_node *n)
{
    if (onnx_int(n, "transBatchA", 0) || onnx_int(n, "transBatchB", 0))
        onnx_refuse(n, "transBatchA and transBatchB are not supported");
    onnx_return(n, scaled_product(n));
}

const struct onnx_op onnx_product_ops[] = {
    {"Gemm", import_gemm, .inputs = {2, 3}, "alpha beta transA transB"},
    {"MatMul", import_matmul, .inputs = {2, 2}},
    {"com.microsoft.FusedGemm", import_gemm, .inputs = {2, 3},
     "alpha beta transA transB activation_alpha activation_beta " ONNX_ACTIVATION},
    {"com.microsoft.FusedMatMul", import_fused_matmul, .inputs = {2, 2},
     "alpha transA transB transBatchA transBatchB", .note = "Batch axes are not transposed."},
    {0},
};

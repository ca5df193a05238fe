/* Matrix products and attention. */
#include "ir/mil/import/importer.h"

struct ir_op *mil_import_linear(struct mil_importer *im)
{
    struct ir_op *operands[3] = {mil_tensor(im, "x")};
    mil_required(im, "weight");
    operands[1] = mil_weight_for(im, "weight", operands[0]);
    operands[2] = mil_weight_for(im, "bias", operands[0]);
    return ir_build(&im->b, IR_LINEAR, operands, operands[2] ? 3 : 2, NULL);
}

struct ir_op *mil_import_matmul(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *y = mil_tensor(im, "y");
    if (ir_is_static(y))
        y = mil_weight_for(im, "y", x);
    else
        x = mil_weight_for(im, "x", y);
    return ir_matmul(&im->b, x, y, mil_int(im, "transpose_x", 0), mil_int(im, "transpose_y", 0));
}

/* MIL has one equation, "nchw,nwhu->nchu", in any letters and with or without the n. */
static bool is_the_equation(const char *e, size_t rank)
{
    if (!e || strlen(e) != 3 * rank + 3 || (rank != 3 && rank != 4))
        return false;
    const char *a = e + rank - 3, *b = a + rank + 1, *result = b + rank + 2;
    return a[1] == b[1] && a[2] == b[0] && result[0] == a[0] && result[1] == a[1] &&
           result[2] == b[2];
}

struct ir_op *mil_import_einsum(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    int count;
    struct ir_op **values = mil_tensors(im, "values", &count);
    if (count != 2 ||
        !is_the_equation(mil_string(im->statement, "equation"), (size_t)values[0]->type->rank))
        mil_reject(im, MIL_UNSUPPORTED, "its equation is not \"nchw,nwhu->nchu\"");
    struct ir_op *left = ir_swap_axes(b, values[0], -3, -2);
    struct ir_op *right = ir_swap_axes(b, values[1], -3, -2);
    return ir_swap_axes(b, ir_matmul(b, left, right, false, false), -3, -2);
}

/* The axes before the last three become one. */
static struct ir_op *as_batch_of_heads(struct ir_builder *b, struct ir_op *x)
{
    int rank = x->type->rank;
    const int64_t *last = x->type->dims + rank - 3;
    return ir_reshape(b, x, IR_INTS(ir_type_span(x->type, 0, rank - 3), last[0], last[1], last[2]));
}

struct ir_op *mil_import_sdpa(struct mil_importer *im)
{
    static const char *const names[] = {"query", "key", "value"};
    struct ir_builder *b = &im->b;
    struct ir_op *operands[4];
    for (size_t i = 0; i < IR_COUNT_OF(names); i++) {
        struct ir_op *x = mil_tensor(im, names[i]);
        mil_need_rank(im, x, 3, IR_MAX_RANK);
        operands[i] = mil_built(im, as_batch_of_heads(b, x));
    }
    struct ir_ints shape = ir_shape_of(mil_tensor(im, "query")->type);
    struct ir_op *mask = mil_weight_for(im, "attn_mask", operands[0]);
    if (mask && mask->type->rank > 3 && shape.count > 4) {
        struct ir_ints scores = shape;
        scores.at[shape.count - 1] = operands[1]->type->dims[2];
        mask = as_batch_of_heads(b, mil_built(im, ir_broadcast_to(b, mask, scores)));
    }
    operands[3] = mask;
    shape.at[shape.count - 1] = operands[2]->type->dims[3];
    return ir_reshape(b, ir_build(b, IR_SDPA, operands, mask ? 4 : 3, NULL), shape);
}

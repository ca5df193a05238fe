/* Rotary embeddings. */
#include "compiler/frontend/onnx/ops/attention.h"
#include "ir/compose/layout.h"

/* The cosines or sines for each token, as [B, 1, S, half]. */
static struct ir_op *angles(struct onnx_node *n, int index, const struct onnx_rotation *r)
{
    int rank = r->positions ? 2 : 3;
    onnx_ranked(n, index, rank, rank);
    struct ir_op *table = onnx_operand(n, index);
    if (r->positions)
        table = ir_take(n->b, table, r->positions, 0);
    return ir_expand_dims(n->b, ir_slice(n->b, table, 2, 0, r->turned / 2), IR_INTS(1));
}

struct ir_op *onnx_rotate(struct onnx_node *n, struct ir_op *x, const struct onnx_rotation *r)
{
    struct ir_builder *b = n->b;
    int64_t size = x->type->dims[3], turned = r->turned;
    if (turned < 2 || turned > size || turned % 2)
        onnx_refuse(n, "it cannot rotate %" PRId64 " of a head's %" PRId64 " channels", turned,
                    size);
    if (r->positions && onnx_checked(n, r->positions)->type->rank != 2)
        onnx_refuse(n, "its positions must have 2 axes");
    int64_t half = turned / 2, step = r->interleaved ? 2 : 1;
    struct ir_op *cos = angles(n, r->tables, r), *sin = angles(n, r->tables + 1, r);
    struct ir_op *first = ir_slice_run(b, x, 3, (struct ir_run){0, half, step});
    struct ir_op *second = ir_slice_run(b, x, 3, (struct ir_run){step == 2 ? 1 : half, half, step});
    struct ir_op *parts[2] = {ir_binary(b, IR_MUL, first, cos)};
    parts[0] = ir_binary(b, IR_SUB, parts[0], ir_binary(b, IR_MUL, second, sin));
    parts[1] = ir_binary(b, IR_MUL, first, sin);
    parts[1] = ir_binary(b, IR_ADD, parts[1], ir_binary(b, IR_MUL, second, cos));
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[3] = turned;
    parts[0] =
        ir_reshape(b, step == 2 ? ir_stack(b, parts, 2, 4) : ir_concat(b, parts, 2, 3), shape);
    if (turned < size)
        parts[1] = ir_slice(b, x, 3, turned, size - turned);
    return onnx_checked(n, ir_concat(b, parts, 1 + (turned < size), 3));
}

static void import_standard(struct onnx_node *n)
{
    struct ir_op *x = onnx_input_heads(n, 0, "num_heads");
    struct onnx_rotation r = {1, onnx_optional(n, 3), onnx_int(n, "rotary_embedding_dim", 0),
                              onnx_int(n, "interleaved", 0)};
    r.turned = r.turned ? r.turned : x->type->dims[3];
    onnx_return(n, onnx_join_heads(n, onnx_rotate(n, x, &r)));
}

/* ONNX Runtime's has the positions second, or only the first of them. Unless it is told how many
 * channels turn, all do, and the tables give the size of a head. */
static void import_microsoft(struct onnx_node *n)
{
    if (onnx_real(n, "scale", 1) != 1 || onnx_int(n, "is_packed_batching", 0))
        onnx_refuse(n, "scale and is_packed_batching are not supported");
    const struct ir_type *type = onnx_ranked(n, 0, 3, 4);
    struct onnx_rotation r = {2, onnx_operand(n, 1), onnx_int(n, "rotary_embedding_dim", 0),
                              onnx_int(n, "interleaved", 0)};
    struct ir_op *x;
    if (r.turned || type->rank == 4)
        x = onnx_input_heads(n, 0, "num_heads");
    else
        x = onnx_split_heads(n, onnx_operand(n, 0),
                             type->dims[2] / ir_max(2 * ir_row_length(onnx_type(n, 2)), 1));
    r.turned = r.turned ? r.turned : x->type->dims[3];
    if (r.positions->type->rank < 2 && ir_type_count(r.positions->type) == 1)
        r.positions =
            ir_binary(n->b, IR_ADD, onnx_positions(n, x->type->dims[2], 1, 2), r.positions);
    onnx_return(n, onnx_join_heads(n, onnx_rotate(n, x, &r)));
}

#define ROTARY "interleaved num_heads rotary_embedding_dim"

const struct onnx_op onnx_rotary_ops[] = {
    {"RotaryEmbedding", import_standard, .inputs = {3, 4}, ROTARY},
    {"com.microsoft.RotaryEmbedding", import_microsoft, .inputs = {4, 4},
     ROTARY " scale is_packed_batching"},
    {0},
};

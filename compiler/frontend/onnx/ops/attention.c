/* Attention, which is one sdpa unless its scores are capped or wanted. */
#include "compiler/frontend/onnx/ops/attention.h"

#include "ir/compose/layout.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

struct ir_op *onnx_split_heads(struct onnx_node *n, struct ir_op *x, int64_t heads)
{
    const struct ir_type *type = onnx_checked(n, x)->type;
    if (type->rank != 3)
        onnx_refuse(n, "it cannot split %s into heads", ir_spell_type(type).text);
    x = ir_reshape(n->b, x, IR_INTS(type->dims[0], type->dims[1], heads, -1));
    return onnx_checked(n, ir_swap_axes(n->b, x, 1, 2));
}

struct ir_op *onnx_input_heads(struct onnx_node *n, int index, const char *heads)
{
    struct ir_op *x = onnx_operand(n, index);
    return onnx_ranked(n, index, 3, 4)->rank == 4 ? x : onnx_split_heads(n, x, onnx_size(n, heads));
}

struct ir_op *onnx_join_heads(struct onnx_node *n, struct ir_op *x)
{
    const struct ir_type *type = onnx_type(n, 0);
    if (type->rank == 4)
        return x;
    return ir_reshape(n->b, ir_swap_axes(n->b, x, 1, 2), IR_INTS(type->dims[0], type->dims[1], -1));
}

struct ir_op *onnx_after_past(struct onnx_node *n, int past, struct ir_op *x)
{
    if (!onnx_has(n, past))
        return x;
    return onnx_checked(n, ir_concat(n->b, (struct ir_op *[]){onnx_operand(n, past), x}, 2, 2));
}

void onnx_allow_only(struct onnx_node *n, struct onnx_attention *a, struct ir_op *allowed)
{
    enum ir_dtype dtype = a->q->type->dtype;
    struct ir_op *kept = a->bias ? a->bias : ir_scalar(n->b, dtype, 0);
    a->bias = onnx_checked(n, ir_select(n->b, allowed, kept, ir_scalar(n->b, dtype, -INFINITY)));
}

/* A mask may be shorter than the keys, and then hides the rest. */
static void apply_mask(struct onnx_node *n, struct onnx_attention *a)
{
    int64_t missing = a->k->type->dims[2] - ir_row_length(onnx_ranked(n, MASK, 1, 4));
    struct ir_op *mask = onnx_operand(n, MASK);
    if (mask->type->dtype == IR_BOOL)
        onnx_allow_only(n, a, mask);
    else
        a->bias = ir_cast(n->b, mask, a->q->type->dtype);
    a->bias = onnx_checked(n, ir_pad(n->b, a->bias, -1, 0, ir_max(missing, 0), -INFINITY));
}

static bool is_sdpa(const struct onnx_attention *a)
{
    return !(a->cap > 0) && !a->gives_scores && a->scale != 0;
}

/* A query stands after the past keys; where the real keys are counted, the last is at their end. */
static void apply_positions(struct onnx_node *n, struct onnx_attention *a)
{
    struct ir_builder *b = n->b;
    int64_t queries = a->q->type->dims[2], left = onnx_int(n, "left_window_size", -1);
    int64_t right = onnx_int(n, "is_causal", 0) ? 0 : onnx_int(n, "right_window_size", -1);
    struct ir_op *keys = onnx_positions(n, a->k->type->dims[2], 3, 4), *first;
    if (onnx_has(n, KEY_COUNTS)) {
        struct ir_op *counts = ir_along_axis(b, onnx_operand(n, KEY_COUNTS), 0, 4);
        onnx_allow_only(n, a, ir_binary(b, IR_LESS, keys, counts));
        first = ir_with_number(b, IR_SUB, counts, (double)queries);
    } else {
        first = ir_scalar(b, IR_I32, (double)a->past);
        a->causal = is_sdpa(a) && right == 0 && a->past == 0 && !a->bias;
    }
    struct ir_op *places = ir_binary(b, IR_ADD, onnx_positions(n, queries, 2, 4), first);
    struct ir_op *ahead = ir_binary(b, IR_SUB, keys, places);
    if (right >= 0 && !a->causal)
        onnx_allow_only(n, a,
                        ir_with_number(b, IR_LESS_EQUAL, ahead, (double)ir_min(right, INT32_MAX)));
    if (left >= 0)
        onnx_allow_only(
            n, a, ir_with_number(b, IR_GREATER_EQUAL, ahead, (double)-ir_min(left, INT32_MAX)));
}

/* A query that may see no key gives zeros. */
static struct ir_op *zero_masked_rows(struct onnx_node *n, const struct onnx_attention *a,
                                      struct ir_op *x)
{
    if (!a->may_hide_all)
        return x;
    struct ir_op *top = ir_reduce(n->b, IR_REDUCE_MAX, a->bias, -1);
    struct ir_op *masked = ir_with_number(n->b, IR_EQUAL, top, -INFINITY);
    return ir_select(n->b, masked, ir_scalar(n->b, a->q->type->dtype, 0), x);
}

static struct ir_op *repeat_heads(struct onnx_node *n, struct ir_op *x, int64_t heads)
{
    const int64_t *dims = x->type->dims;
    if (dims[1] == heads)
        return x;
    x = ir_broadcast_to(n->b, ir_expand_dims(n->b, x, IR_INTS(2)),
                        IR_INTS(dims[0], dims[1], ir_div_up(heads, dims[1]), dims[2], dims[3]));
    return ir_reshape(n->b, x, IR_INTS(dims[0], heads, dims[2], dims[3]));
}

static struct ir_op *spell_out(struct onnx_node *n, const struct onnx_attention *a)
{
    struct ir_builder *b = n->b;
    int64_t heads = a->q->type->dims[1];
    struct ir_op *stages[4], *k = repeat_heads(n, a->k, heads);
    struct ir_op *x = ir_matmul(b, ir_with_number(b, IR_MUL, a->q, a->scale), k, false, true);
    stages[0] = x;
    if (a->cap > 0)
        x = ir_with_number(b, IR_MUL, ir_unary(b, IR_TANH, ir_with_number(b, IR_DIV, x, a->cap)),
                           a->cap);
    stages[1] = x;
    stages[2] = x = a->bias ? ir_binary(b, IR_ADD, x, a->bias) : x;
    x = onnx_build(n, IR_SOFTMAX, &(union ir_attrs){.softmax = {3}}, x);
    stages[3] = x = zero_masked_rows(n, a, x);
    int64_t stage = onnx_int(n, "qk_matmul_output_mode", 0);
    if (stage < 0 || stage > 3)
        onnx_refuse(n, "qk_matmul_output_mode %" PRId64 " is not supported", stage);
    if (a->gives_scores)
        onnx_return_at(n, 3, stages[stage]);
    return ir_matmul(b, x, repeat_heads(n, a->v, heads), false, false);
}

struct ir_op *onnx_attend(struct onnx_node *n, const struct onnx_attention *a)
{
    if (!is_sdpa(a))
        return onnx_join_heads(n, spell_out(n, a));
    union ir_attrs attrs = {.sdpa = {a->causal, a->scale}};
    struct ir_op *y = onnx_build(n, IR_SDPA, &attrs, a->q, a->k, a->v, a->bias);
    return onnx_join_heads(n, zero_masked_rows(n, a, y));
}

static void import_attention(struct onnx_node *n)
{
    struct onnx_attention a = {0};
    a.q = onnx_input_heads(n, QUERY, "q_num_heads");
    a.k = onnx_after_past(n, PAST_KEY, onnx_input_heads(n, KEY, "kv_num_heads"));
    a.v = onnx_after_past(n, PAST_VALUE, onnx_input_heads(n, VALUE, "kv_num_heads"));
    onnx_return_at(n, 1, a.k);
    onnx_return_at(n, 2, a.v);
    a.v = ir_cast(n->b, a.v, a.q->type->dtype);
    a.past = onnx_has(n, PAST_KEY) ? onnx_type(n, PAST_KEY)->dims[2] : 0;
    a.scale = onnx_real(n, "scale", 1 / sqrt((double)a.q->type->dims[3]));
    a.cap = onnx_real(n, "softcap", 0);
    a.gives_scores = onnx_wants(n, 3);
    a.may_hide_all =
        onnx_has(n, MASK) || onnx_has(n, KEY_COUNTS) || onnx_int(n, "left_window_size", -1) >= 0;
    if (onnx_has(n, MASK))
        apply_mask(n, &a);
    apply_positions(n, &a);
    onnx_return(n, onnx_attend(n, &a));
}

const struct onnx_op onnx_attention_ops[] = {
    {"Attention", import_attention, .inputs = {3, 7},
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
     "left_window_size right_window_size"},
    {0},
};

/* ONNX Runtime's attention ops, which its optimizer and its builder of language models write. */
#include "compiler/frontend/onnx/ops/attention.h"
#include "ir/compose/layout.h"

static void add_bias(struct onnx_node *n, struct onnx_attention *a, struct ir_op *bias)
{
    a->bias = onnx_checked(n, a->bias ? ir_binary(n->b, IR_ADD, a->bias, bias) : bias);
}

/* Each key's place less each query's, where the queries start at `first`. */
static struct ir_op *keys_ahead(struct onnx_node *n, const struct onnx_attention *a,
                                struct ir_op *first)
{
    struct ir_op *places =
        ir_binary(n->b, IR_ADD, onnx_positions(n, a->q->type->dims[2], 2, 4), first);
    return ir_binary(n->b, IR_SUB, onnx_positions(n, a->k->type->dims[2], 3, 4), places);
}

/* The mask has a length for each sequence, or a 1 for each key that may be seen. */
static void apply_padding(struct onnx_node *n, struct onnx_attention *a, int index)
{
    struct ir_builder *b = n->b;
    const struct ir_type *type = onnx_ranked(n, index, 1, 3);
    struct ir_op *mask = onnx_operand(n, index);
    if (type->rank == 1 && type->dims[0] != a->q->type->dims[0])
        onnx_refuse(n, "a mask with one axis must have a length for each sequence, and no more");
    if (type->rank == 1)
        mask = ir_binary(b, IR_LESS, onnx_positions(n, a->k->type->dims[2], 3, 4),
                         ir_along_axis(b, mask, 0, 4));
    else
        mask = ir_with_number(
            b, IR_GREATER, ir_reshape(b, mask, IR_INTS(type->dims[0], 1, -1, ir_row_length(type))),
            0);
    enum ir_dtype dtype = a->q->type->dtype;
    struct ir_op *hidden = ir_scalar(b, dtype, onnx_real(n, "mask_filter_value", -10000));
    add_bias(n, a, ir_select(b, mask, ir_scalar(b, dtype, 0), hidden));
}

static void read_scale(struct onnx_node *n, struct onnx_attention *a)
{
    a->scale = onnx_real(n, "scale", 0);
    a->scale = a->scale != 0 ? a->scale : 1 / sqrt((double)a->q->type->dims[3]);
}

/* The rest of Attention and MultiHeadAttention, whose last inputs have the same places. */
static void finish(struct onnx_node *n, struct onnx_attention *a, int mask)
{
    enum { SCORE_BIAS = 5 };
    if (onnx_int(n, "do_rotary", 0) || onnx_int(n, "past_present_share_buffer", 0))
        onnx_refuse(n, "do_rotary and past_present_share_buffer are not supported");
    read_scale(n, a);
    a->bias = onnx_optional(n, SCORE_BIAS);
    if (onnx_has(n, mask))
        apply_padding(n, a, mask);
    if (onnx_int(n, "unidirectional", 0)) {
        struct ir_op *ahead = keys_ahead(n, a, ir_scalar(n->b, IR_I32, (double)a->past));
        onnx_allow_only(n, a, ir_with_number(n->b, IR_LESS_EQUAL, ahead, 0));
    }
    onnx_return(n, onnx_attend(n, a));
}

/* One weight makes the queries, the keys and the values. The past holds the last two, stacked. */
static void import_projecting(struct onnx_node *n)
{
    enum { X, WEIGHT, BIAS, MASK, PAST };
    struct ir_builder *b = n->b;
    onnx_ranked(n, X, 3, 3);
    int64_t width = onnx_ranked(n, WEIGHT, 2, 2)->dims[1], start = 0;
    struct onnx_list sizes = onnx_list(n, -1, "qkv_hidden_sizes");
    if (sizes.count ? sizes.count != 3 : width % 3)
        onnx_refuse(n, "its weight must have three parts");
    struct ir_op *parts[3], *weight = onnx_parameter(n, WEIGHT), *bias = onnx_parameter(n, BIAS);
    for (int i = 0; i < 3; i++) {
        int64_t size = sizes.count ? sizes.at[i] : width / 3;
        struct ir_op *x = onnx_product(n, onnx_operand(n, X), ir_slice(b, weight, 1, start, size));
        x = bias ? ir_binary(b, IR_ADD, x, ir_slice(b, bias, 0, start, size)) : x;
        parts[i] = onnx_split_heads(n, x, onnx_size(n, "num_heads"));
        start += size;
    }
    int64_t past = onnx_has(n, PAST) ? onnx_ranked(n, PAST, 5, 5)->dims[3] : 0;
    for (int i = 1; past && i < 3; i++) {
        struct ir_ints shape = ir_shape_of(parts[i]->type);
        shape.at[2] = past;
        struct ir_op *old = ir_reshape(b, ir_slice(b, onnx_operand(n, PAST), 0, i - 1, 1), shape);
        parts[i] = onnx_checked(n, ir_concat(b, (struct ir_op *[]){old, parts[i]}, 2, 2));
    }
    finish(n, &(struct onnx_attention){parts[0], parts[1], parts[2], .past = past}, MASK);
    if (onnx_wants(n, 1))
        onnx_return_at(n, 1, ir_stack(b, parts + 1, 2, 0));
}

/* Keys and values that come as heads have had their bias already. */
static void import_multi_head(struct onnx_node *n)
{
    enum { BIAS = 3, MASK, PAST_KEY = 6, PAST_VALUE };
    struct ir_op *parts[3], *bias = onnx_parameter(n, BIAS);
    int64_t width = onnx_ranked(n, 0, 3, 3)->dims[2];
    for (int i = 0; i < 3; i++) {
        const struct ir_type *type = onnx_ranked(n, i, 3, 4);
        parts[i] = onnx_operand(n, i);
        if (type->rank == 4)
            continue;
        if (bias)
            parts[i] = ir_binary(n->b, IR_ADD, parts[i],
                                 ir_slice(n->b, bias, 0, i * width, type->dims[2]));
        parts[i] = onnx_split_heads(n, parts[i], onnx_size(n, "num_heads"));
    }
    struct onnx_attention a = {.q = parts[0]};
    a.k = onnx_after_past(n, PAST_KEY, parts[1]);
    a.v = onnx_after_past(n, PAST_VALUE, parts[2]);
    a.past = a.k->type->dims[2] - parts[1]->type->dims[2];
    onnx_return_at(n, 1, a.k);
    onnx_return_at(n, 2, a.v);
    finish(n, &a, MASK);
}

enum { QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_PLACES, TOTAL, COSINES, POSITIONS = 9, BIAS };

static void read_grouped_heads(struct onnx_node *n, struct onnx_attention *a)
{
    int64_t heads = onnx_size(n, "num_heads"), shared = onnx_size(n, "kv_num_heads");
    struct ir_op *x = onnx_operand(n, QUERY);
    if (onnx_has(n, KEY)) {
        a->q = onnx_split_heads(n, x, heads);
        a->k = onnx_split_heads(n, onnx_operand(n, KEY), shared);
        a->v = onnx_split_heads(n, onnx_operand(n, VALUE), shared);
        return;
    }
    x = onnx_split_heads(n, x, heads + 2 * shared);
    a->q = onnx_checked(n, ir_slice(n->b, x, 1, 0, heads));
    a->k = onnx_checked(n, ir_slice(n->b, x, 1, heads, shared));
    a->v = onnx_checked(n, ir_slice(n->b, x, 1, heads + shared, shared));
}

/* The cache at its new length, with `fresh` from the place `first` on and zeros after it. A product
 * with ones and zeros puts it there, since the engine has no scatter. */
static struct ir_op *updated_cache(struct onnx_node *n, int past, struct ir_op *fresh,
                                   struct ir_op *first, int64_t length)
{
    struct ir_builder *b = n->b;
    const int64_t *dims = fresh->type->dims;
    struct ir_op *old = onnx_optional(n, past), *places = onnx_positions(n, length, 2, 4);
    struct ir_op *targets = ir_binary(b, IR_ADD, onnx_positions(n, dims[2], 3, 4), first);
    struct ir_op *ones = ir_cast(b, ir_binary(b, IR_EQUAL, places, targets), fresh->type->dtype);
    fresh = onnx_checked(n, ir_matmul(b, ones, fresh, false, false));
    if (!old)
        return fresh;
    old = ir_pad(b, old, 2, 0, length - onnx_ranked(n, past, 4, 4)->dims[2], 0);
    return onnx_checked(n, ir_select(b, ir_binary(b, IR_LESS, places, first), old, fresh));
}

/* The new tokens end at the place that is given for each sequence. But a prompt that is all there
 * is starts at 0, and may be padded on the right. */
static void import_group_query(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    if (onnx_int(n, "smooth_softmax", 0) > 0 || onnx_int(n, "qk_output", 0))
        onnx_refuse(n, "smooth_softmax and qk_output are not supported");
    struct onnx_attention a = {.cap = onnx_real(n, "softcap", 0)};
    read_grouped_heads(n, &a);
    int64_t tokens = a.q->type->dims[2], total = onnx_known_int(n, TOTAL, 0);
    if (total < tokens)
        onnx_refuse(n, "its total_sequence_length is less than its %" PRId64 " tokens", tokens);
    int64_t length =
        ir_max(total, onnx_has(n, PAST_KEY) ? onnx_ranked(n, PAST_KEY, 4, 4)->dims[2] : 0);
    struct ir_op *last = ir_reshape(b, onnx_operand(n, LAST_PLACES), IR_INTS(-1, 1, 1, 1));
    struct ir_op *first = total == tokens ? ir_filled(b, IR_I32, IR_INTS(1, 1, 1, 1), 0)
                                          : ir_with_number(b, IR_SUB, last, (double)tokens - 1);
    if (onnx_int(n, "do_rotary", 0)) {
        struct onnx_rotation r = {COSINES, onnx_optional(n, POSITIONS),
                                  2 * ir_row_length(onnx_type(n, COSINES)),
                                  onnx_int(n, "rotary_interleaved", 0)};
        if (!r.positions)
            r.positions = ir_binary(b, IR_ADD, onnx_positions(n, tokens, 1, 2),
                                    ir_reshape(b, first, IR_INTS(-1, 1)));
        a.q = onnx_rotate(n, a.q, &r);
        a.k = onnx_rotate(n, a.k, &r);
    }
    if (length > tokens) {
        a.k = updated_cache(n, PAST_KEY, a.k, first, length);
        a.v = updated_cache(n, PAST_VALUE, a.v, first, length);
    }
    onnx_return_at(n, 1, a.k);
    onnx_return_at(n, 2, a.v);

    if (onnx_has(n, BIAS))
        add_bias(
            n, &a,
            ir_pad(b, onnx_operand(n, BIAS), -1, 0, length - ir_row_length(onnx_type(n, BIAS)), 0));
    struct ir_op *ahead = keys_ahead(n, &a, first),
                 *seen = ir_with_number(b, IR_LESS_EQUAL, ahead, 0);
    int64_t window = onnx_int(n, "local_window_size", -1);
    if (window >= 0 && window < length)
        seen = ir_binary(b, IR_LOGICAL_AND, seen,
                         ir_with_number(b, IR_GREATER, ahead, (double)-window));
    onnx_allow_only(n, &a, seen);
    read_scale(n, &a);
    onnx_return(n, onnx_attend(n, &a));
}

#define PADDED "mask_filter_value num_heads scale unidirectional"

const struct onnx_op onnx_fused_attention_ops[] = {
    {"com.microsoft.Attention", import_projecting, .inputs = {2, 6},
     PADDED " qkv_hidden_sizes do_rotary past_present_share_buffer",
     .note = "No rotation, and no shared buffer."},
    {"com.microsoft.GroupQueryAttention", import_group_query, .inputs = {1, 11},
     "do_rotary kv_num_heads local_window_size num_heads qk_output rotary_interleaved scale "
     "smooth_softmax softcap",
     .known = "total_sequence_length", "No smooth softmax, sinks or quantized cache."},
    {"com.microsoft.MultiHeadAttention", import_multi_head, .inputs = {3, 8}, PADDED,
     .note = "No packed inputs, and no shared buffer."},
    {0},
};

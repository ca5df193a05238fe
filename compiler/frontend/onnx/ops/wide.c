/* Tensors with more axes than the IR has. Video models, optical flow and einops make them in
 * passing. Such a value is an op of any shape with the elements in the right order, and a list of
 * its true sizes. */
#include "compiler/frontend/onnx/importer.h"

enum { MAX_WIDE_RANK = 32 };

static int64_t span(const int64_t *dims, int64_t first, int64_t end)
{
    int64_t count = 1;
    while (first < end)
        count *= dims[first++];
    return count;
}

struct onnx_list onnx_input_shape(struct onnx_node *n)
{
    return n->inputs[0]->kind == ONNX_WIDE ? n->inputs[0]->shape : onnx_shape_of(onnx_type(n, 0));
}

static struct onnx_value *widened(struct onnx_node *n, struct onnx_value *x, struct onnx_list shape)
{
    if (shape.count > MAX_WIDE_RANK)
        onnx_refuse(n, "a tensor has %" PRId64 " axes, and the most is %d", shape.count,
                    MAX_WIDE_RANK);
    struct onnx_value *wide = onnx_value_of(n, onnx_op_of(n, x), x->element);
    wide->kind = ONNX_WIDE;
    wide->shape = shape;
    return wide;
}

struct onnx_value *onnx_reshaped(struct onnx_node *n, struct onnx_value *x, struct onnx_list shape)
{
    if (shape.count > IR_MAX_RANK)
        return widened(n, x, shape);
    struct ir_type type = onnx_make_type(n, x->element, shape);
    if (!x->is_constant)
        return onnx_value_of(n, ir_reshape(n->b, onnx_op_of(n, x), ir_shape_of(&type)), x->element);
    struct onnx_value *view = onnx_alloc(n, 1, sizeof *view);
    *view = *x;
    view->kind = ONNX_TENSOR;
    view->type = type;
    view->op = NULL;
    view->name = NULL;
    return view;
}

/* Each run of axes that stay neighbours goes to its place in turn, past those that are left. */
struct onnx_value *onnx_transposed_wide(struct onnx_node *n, struct onnx_value *x,
                                        struct onnx_list perm)
{
    int rank = (int)x->shape.count;
    if (perm.count && perm.count != rank)
        onnx_refuse(n, "its perm does not name each of %d axes", rank);
    int64_t left[MAX_WIDE_RANK]; /* The sizes of the axes, but 1 for those that have gone. */
    int64_t *result = onnx_alloc(n, rank, sizeof *result);
    int order[MAX_WIDE_RANK];
    uint64_t seen = 0;
    for (int i = 0; i < rank; i++) {
        order[i] = perm.count ? onnx_axis(n, perm.at[i], rank) : rank - 1 - i;
        if (seen >> order[i] & 1)
            onnx_refuse(n, "it names axis %d twice", order[i]);
        seen |= UINT64_C(1) << order[i];
        left[i] = x->shape.at[i];
        result[i] = x->shape.at[order[i]];
    }
    struct ir_op *op = onnx_op_of(n, x);
    for (int i = 0, end; i < rank; i = end) {
        for (end = i + 1; end < rank && order[end] == order[end - 1] + 1;)
            end++;
        int64_t passed = span(left, 0, order[i]), moved = span(result, i, end);
        if (passed > 1 && moved > 1)
            op = ir_swap_axes(
                n->b, ir_reshape(n->b, op, IR_INTS(span(result, 0, i), passed, moved, -1)), 1, 2);
        for (int j = i; j < end; j++)
            left[order[j]] = 1;
    }
    return widened(n, onnx_value_of(n, op, x->element), (struct onnx_list){rank, result});
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* How many inputs of the op may be wide. */
static int merged_inputs(const struct onnx_node *n)
{
    static const char *const of_all[] = {"Add", "Sub", "Mul", "Div", "Concat", NULL};
    static const char *const of_first[] = {"Gather",    "Slice",      "Split", "Softmax",
                                           "ReduceSum", "ReduceMean", NULL};
    return is_among(n->op->name, of_all) ? n->input_count : is_among(n->op->name, of_first);
}

/* The sizes that stand as one, if every operand ends in the same ones; else none. */
static struct onnx_list shared_tail(const struct onnx_node *n)
{
    struct onnx_list tail = {0};
    for (int i = 0; i < merged_inputs(n) && n->inputs[i]; i++) {
        const struct onnx_value *x = n->inputs[i];
        if (x->kind != ONNX_WIDE && onnx_count(x) == 1)
            continue;
        if (x->kind != ONNX_WIDE)
            return (struct onnx_list){0};
        struct onnx_list own = {x->shape.count - ONNX_WIDE_HEAD, x->shape.at + ONNX_WIDE_HEAD};
        if (tail.count && (own.count != tail.count ||
                           memcmp(own.at, tail.at, (size_t)own.count * sizeof *own.at) != 0))
            return (struct onnx_list){0};
        tail = own;
    }
    return tail;
}

void onnx_merge_wide_inputs(struct onnx_node *n)
{
    bool has_wide = false;
    for (int i = 0; i < n->input_count; i++)
        has_wide |= n->inputs[i] && n->inputs[i]->kind == ONNX_WIDE;
    if (has_wide)
        n->merged = shared_tail(n);
    for (int i = 0; n->merged.count && i < merged_inputs(n); i++) {
        struct onnx_value *x = n->inputs[i];
        if (!x || x->kind != ONNX_WIDE)
            continue;
        int64_t *dims = onnx_alloc(n, IR_MAX_RANK, sizeof *dims);
        memcpy(dims, x->shape.at, ONNX_WIDE_HEAD * sizeof *dims);
        dims[ONNX_WIDE_HEAD] = span(n->merged.at, 0, n->merged.count);
        n->inputs[i] = onnx_reshaped(n, x, (struct onnx_list){IR_MAX_RANK, dims});
    }
}

void onnx_unmerge_results(struct onnx_node *n)
{
    for (int i = 0; i < n->output_count && n->outputs[i]; i++) {
        const struct ir_type *type = &n->outputs[i]->type;
        int head = type->rank - 1;
        if (head < 0 || type->dims[head] != span(n->merged.at, 0, n->merged.count))
            onnx_refuse(n, "it works on the last of more than %d axes", IR_MAX_RANK);
        int64_t *dims = onnx_alloc(n, head + n->merged.count, sizeof *dims);
        memcpy(dims, type->dims, (size_t)head * sizeof *dims);
        memcpy(dims + head, n->merged.at, (size_t)n->merged.count * sizeof *dims);
        n->outputs[i] =
            onnx_reshaped(n, n->outputs[i], (struct onnx_list){head + n->merged.count, dims});
    }
}

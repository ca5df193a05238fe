/* Ops that sum, search or sort along axes. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "ir/compose/math.h"

enum reduction {
    BY_SUM,
    BY_MEAN,
    BY_MAX,
    BY_MIN,
    BY_PROD,
    BY_L1,
    BY_L2,
    BY_SUM_SQUARE,
    BY_LOG_SUM,
    BY_LOG_SUM_EXP
};

static const struct {
    enum ir_opcode opcode;
    double of_nothing;
    struct ir_op *(*compose)(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                             bool keep_dims);
} reductions[] = {
    [BY_SUM] = {IR_REDUCE_SUM, 0, NULL},
    [BY_MEAN] = {IR_REDUCE_MEAN, NAN, NULL},
    [BY_MAX] = {IR_REDUCE_MAX, -INFINITY, NULL},
    [BY_MIN] = {IR_REDUCE_MIN, INFINITY, NULL},
    [BY_PROD] = {IR_REDUCE_PROD, 1, NULL},
    [BY_L1] = {IR_REDUCE_SUM, 0, NULL},
    [BY_L2] = {IR_REDUCE_SUM, 0, ir_reduce_l2_norm},
    [BY_SUM_SQUARE] = {IR_REDUCE_SUM, 0, NULL},
    [BY_LOG_SUM] = {IR_REDUCE_SUM, -INFINITY, ir_reduce_log_sum},
    [BY_LOG_SUM_EXP] = {IR_REDUCE_SUM, -INFINITY, ir_reduce_log_sum_exp},
};

static struct ir_op *reduce(struct onnx_node *n, enum reduction kind, struct ir_op *x,
                            struct ir_ints axes, bool keep_dims)
{
    struct ir_builder *b = n->b;
    enum ir_dtype dtype = x->type->dtype;
    if (reductions[kind].compose) {
        x = ir_cast(b, x, dtype == IR_I32 ? IR_F32 : dtype);
        return ir_cast(b, reductions[kind].compose(b, x, axes, keep_dims), dtype);
    }
    if (kind == BY_MEAN && dtype == IR_I32)
        return ir_reduce_mean(b, x, axes, keep_dims);
    if (kind == BY_L1 || kind == BY_SUM_SQUARE)
        x = kind == BY_L1 ? ir_unary(b, IR_ABS, x) : ir_binary(b, IR_MUL, x, x);
    x = ir_cast(b, x, dtype == IR_BOOL ? IR_F32 : dtype);
    return ir_cast(b, ir_reduce_over(b, reductions[kind].opcode, x, axes, keep_dims), dtype);
}

static void reduce_nothing(struct onnx_node *n, struct ir_ints axes, bool keep_dims)
{
    struct onnx_value *x = onnx_input(n, 0);
    struct ir_type result = {.dtype = x->type.dtype};
    for (int i = 0; i < x->type.rank; i++) {
        bool reduced = axes.count == 0;
        for (int j = 0; j < axes.count; j++)
            reduced |= axes.at[j] == i;
        if (!reduced || keep_dims)
            result.dims[result.rank++] = reduced ? 1 : x->type.dims[i];
    }
    double number = reductions[n->op->variant].of_nothing;
    if (ir_type_count(&result) == 0)
        onnx_return_value(n, 0, onnx_zeros(n, x->element, onnx_shape_of(&result)));
    else if (result.dtype == IR_I32 && !isfinite(number))
        onnx_refuse(n, "%s of no integers is not supported", n->op->name);
    else
        onnx_return(n, ir_filled(n->b, result.dtype, ir_shape_of(&result),
                                 result.dtype == IR_BOOL ? number > 0 : number));
}

/* The sum or the product of a whole constant, such as a shape, which may be beyond i32. */
static bool reduces_exactly(struct onnx_node *n, bool keep_dims)
{
    const struct onnx_value *x = onnx_input(n, 0);
    enum reduction kind = n->op->variant;
    if (!x->is_constant || x->element != IR_STORE_I64 || x->type.rank != 1 ||
        (kind != BY_SUM && kind != BY_PROD))
        return false;
    uint64_t *total;
    onnx_return_value(
        n, 0, onnx_constant(n, x->element, (struct onnx_list){keep_dims, &(int64_t){1}}, &total));
    *total = kind == BY_PROD;
    for (int64_t i = 0; i < onnx_count(x); i++) {
        uint64_t number = (uint64_t)onnx_int_at(x, i);
        *total = kind == BY_SUM ? *total + number : *total * number;
    }
    return true;
}

static void import_reduce(struct onnx_node *n)
{
    struct ir_ints axes = onnx_axes(n, onnx_list(n, 1, "axes"), onnx_type(n, 0)->rank);
    bool keep_dims = onnx_int(n, "keepdims", 1);
    if (axes.count == 0 && onnx_int(n, "noop_with_empty_axes", 0)) {
        /* Each element is reduced alone, which still squares it or takes its logarithm. */
        struct ir_op *x = onnx_operand(n, 0), *column = ir_reshape(n->b, x, IR_INTS(-1, 1));
        column = reduce(n, n->op->variant, onnx_checked(n, column), IR_INTS(1), true);
        onnx_return(n,
                    n->op->variant <= BY_PROD ? x : ir_reshape(n->b, column, ir_shape_of(x->type)));
    } else if (!onnx_has(n, 0)) {
        reduce_nothing(n, axes, keep_dims);
    } else if (!reduces_exactly(n, keep_dims)) {
        onnx_return(n, reduce(n, n->op->variant, onnx_operand(n, 0), axes, keep_dims));
    }
}

static void return_indices(struct onnx_node *n, int output, struct ir_op *indices)
{
    onnx_return_value(n, output, onnx_value_of(n, indices, IR_STORE_I64));
}

static void import_arg(struct onnx_node *n)
{
    union ir_attrs attrs = {.arg = {onnx_int(n, "axis", 0), onnx_int(n, "keepdims", 1),
                                    onnx_int(n, "select_last_index", 0)}};
    return_indices(n, 0, onnx_build(n, n->op->variant, &attrs, onnx_operand(n, 0)));
}

/* Results that need not be sorted may be. */
static void import_top_k(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    int axis = onnx_axis(n, onnx_int(n, "axis", -1), x->type->rank);
    int64_t k = onnx_known_int(n, 1, onnx_int(n, "k", 0));
    union ir_attrs attrs = {.top_k = {k, axis, onnx_int(n, "largest", 1)}};
    struct ir_op *ids = onnx_build(n, IR_ARG_TOP_K, &attrs, x);
    onnx_return(n,
                onnx_build(n, IR_GATHER_ALONG_AXIS, &(union ir_attrs){.gather = {axis}}, x, ids));
    return_indices(n, 1, ids);
}

static void import_cumsum(struct onnx_node *n)
{
    union ir_attrs attrs = {.cumsum = {onnx_known_int(n, 1, 0), onnx_int(n, "exclusive", 0),
                                       onnx_int(n, "reverse", 0)}};
    onnx_return(n, onnx_build(n, IR_CUMSUM, &attrs, onnx_operand(n, 0)));
}

/* Before opset 13 these work on all the axes from `axis` on, taken as one. */
static void import_softmax(struct onnx_node *n)
{
    const struct ir_type *type = onnx_type(n, 0);
    struct ir_op *x = onnx_operand(n, 0);
    bool flattens = n->scope->opset < 13;
    int axis = onnx_axis(n, onnx_int(n, "axis", flattens ? 1 : -1), type->rank);
    if (flattens && ir_type_span(type, axis + 1, type->rank) > 1) {
        struct ir_ints shape = ir_shape_of(type);
        shape.at[axis] = ir_type_span(type, axis, type->rank);
        shape.count = axis + 1;
        x = onnx_checked(n, ir_reshape(n->b, x, shape));
    }
    if (n->op->variant == IR_ARGMAX) {
        struct ir_op *places = onnx_positions(n, x->type->dims[axis], axis, x->type->rank);
        x = onnx_build(n, IR_ARGMAX, (&(union ir_attrs){.arg = {axis, true, false}}), x);
        x = ir_cast(n->b, ir_binary(n->b, IR_EQUAL, x, places), type->dtype);
    } else {
        x = onnx_build(n, n->op->variant, &(union ir_attrs){.softmax = {axis}}, x);
    }
    onnx_return(n, ir_reshape(n->b, x, ir_shape_of(type)));
}

#define REDUCE(name, kind)                                                                 \
    {                                                                                      \
        name, import_reduce, .inputs = {1, 2}, "axes keepdims noop_with_empty_axes", kind, \
                             .known = "axes"                                               \
    }

const struct onnx_op onnx_reduction_ops[] = {
    REDUCE("ReduceL1", BY_L1),
    REDUCE("ReduceL2", BY_L2),
    REDUCE("ReduceLogSum", BY_LOG_SUM),
    REDUCE("ReduceLogSumExp", BY_LOG_SUM_EXP),
    REDUCE("ReduceMax", BY_MAX),
    REDUCE("ReduceMean", BY_MEAN),
    REDUCE("ReduceMin", BY_MIN),
    REDUCE("ReduceProd", BY_PROD),
    REDUCE("ReduceSum", BY_SUM),
    REDUCE("ReduceSumSquare", BY_SUM_SQUARE),
    {"ArgMax", import_arg, .inputs = {1, 1}, "axis keepdims select_last_index", IR_ARGMAX},
    {"ArgMin", import_arg, .inputs = {1, 1}, "axis keepdims select_last_index", IR_ARGMIN},
    {"CumSum", import_cumsum, .inputs = {2, 2}, "exclusive reverse", .known = "axis"},
    {"Hardmax", import_softmax, .inputs = {1, 1}, "axis", IR_ARGMAX},
    {"LogSoftmax", import_softmax, .inputs = {1, 1}, "axis", IR_LOG_SOFTMAX},
    {"Softmax", import_softmax, .inputs = {1, 1}, "axis", IR_SOFTMAX},
    {"TopK", import_top_k, .inputs = {1, 2}, "axis k largest sorted", .known = "K"},
    {0},
};

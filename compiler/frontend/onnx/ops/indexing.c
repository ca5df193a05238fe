/* Gathers and scatters. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

static int axis_of(struct onnx_node *n)
{
    return onnx_axis(n, onnx_int(n, "axis", 0), onnx_type(n, 0)->rank);
}

/* Counts each negative index from the end, which the IR does for all its lookups but `gather`. */
static struct ir_op *ids_from_front(struct onnx_node *n, int64_t size)
{
    struct onnx_value *given = onnx_input(n, 1);
    if (given->type.dtype != IR_I32)
        onnx_refuse(n, "its indices must be integers");
    if (!given->is_constant) {
        struct ir_op *ids = onnx_op_of(n, given), *negative = ir_with_number(n->b, IR_LESS, ids, 0);
        return ir_select(n->b, negative, ir_with_number(n->b, IR_ADD, ids, (double)size), ids);
    }
    int64_t *numbers;
    struct onnx_value *ids = onnx_constant(n, IR_STORE_I64, onnx_shape_of(&given->type), &numbers);
    for (int64_t i = 0; i < onnx_count(ids); i++) {
        int64_t id = onnx_int_at(given, i);
        if (id < -size || id >= size)
            onnx_refuse(n, "index %" PRId64 " is out of range for an axis of %" PRId64, id, size);
        numbers[i] = id < 0 ? id + size : id;
    }
    return onnx_op_of(n, ids);
}

static void import_gather(struct onnx_node *n)
{
    const struct ir_type *x = onnx_type(n, 0), *given = onnx_type(n, 1);
    int axis = axis_of(n);
    struct ir_ints shape = {0};
    for (int i = 0; i < x->rank; i++)
        for (int j = 0; j < (i == axis ? given->rank : 1); j++)
            shape.at[shape.count++] = i == axis ? given->dims[j] : x->dims[i];
    enum ir_storage element = onnx_input(n, 0)->element;
    struct ir_type result = onnx_make_type(n, element, (struct onnx_list){shape.count, shape.at});
    if (ir_type_count(&result) == 0) {
        onnx_return_value(n, 0, onnx_zeros(n, element, onnx_shape_of(&result)));
        return;
    }
    struct ir_op *codes =
        onnx_keep_quantized(n, 0, -1, -1, 0); /* A table of i32 is four times as large. */
    struct ir_op *table = codes ? codes : onnx_operand(n, 0),
                 *ids = ids_from_front(n, x->dims[axis]);
    onnx_return_value(n, 0, onnx_value_of(n, ir_take(n->b, table, ids, axis), element));
}

static void import_gather_elements(struct onnx_node *n)
{
    int axis = axis_of(n);
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, onnx_build(n, IR_GATHER_ALONG_AXIS, &(union ir_attrs){.gather = {axis}}, x,
                              onnx_operand(n, 1)));
}

static void import_gather_nd(struct onnx_node *n)
{
    int64_t batch = onnx_int(n, "batch_dims", 0);
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, onnx_build(n, IR_GATHER_ND, &(union ir_attrs){.gather_nd = {batch}}, x,
                              onnx_operand(n, 1)));
}

/* In the order of enum ir_scatter_mode, and then one that the IR lacks. */
#define REDUCTIONS "reduction=none|add|mul|min|max|mean"

enum { BY_MEAN = IR_SCATTER_MODE_MAX + 1 };

static void import_scatter(struct onnx_node *n)
{
    if (!onnx_has(n, 2)) {
        onnx_return_value(n, 0, onnx_input(n, 0));
        return;
    }
    bool by_rows = n->op->variant == IR_SCATTER_ND;
    union ir_attrs attrs = {.scatter = {by_rows ? 0 : axis_of(n), onnx_mode(n, "reduction")}};
    struct ir_op *x = onnx_operand(n, 0), *ids = onnx_operand(n, 1);
    bool by_mean = attrs.scatter.mode == BY_MEAN;
    if (by_mean)
        attrs.scatter.mode = IR_SCATTER_MODE_ADD;
    struct ir_op *result = onnx_build(n, n->op->variant, &attrs, x, ids, onnx_operand(n, 2));
    if (by_mean) {
        enum ir_dtype dtype = x->type->dtype;
        struct ir_op *counts = ir_filled(n->b, dtype, ir_shape_of(x->type), 1);
        struct ir_op *ones = ir_filled(n->b, dtype, ir_shape_of(onnx_type(n, 2)), 1);
        counts = onnx_build(n, n->op->variant, &attrs, counts, ids, ones);
        result = ir_binary(n->b, dtype == IR_I32 ? IR_FLOOR_DIV : IR_DIV, result, counts);
    }
    onnx_return(n, attrs.scatter.mode ? onnx_wrap(n, result, onnx_input(n, 0)->element) : result);
}

static void import_tensor_scatter(struct onnx_node *n)
{
    const struct ir_type *cache = onnx_type(n, 0),
                         *update = onnx_ranked(n, 1, cache->rank, cache->rank);
    int axis = onnx_axis(n, onnx_int(n, "axis", -2), cache->rank);
    struct ir_op *ids = onnx_positions(n, update->dims[axis], axis, cache->rank);
    if (onnx_has(n, 2))
        ids = ir_binary(n->b, IR_ADD, ids, ir_along_axis(n->b, onnx_operand(n, 2), 0, cache->rank));
    if (onnx_mode(n, "mode"))
        ids = ir_with_number(n->b, IR_MOD, ids, (double)cache->dims[axis]);
    ids = ir_broadcast_to(n->b, ids, ir_shape_of(update));
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, onnx_build(n, IR_SCATTER_ALONG_AXIS, &(union ir_attrs){.scatter.axis = axis}, x,
                              ids, onnx_operand(n, 1)));
}

static void import_compress(struct onnx_node *n)
{
    const struct onnx_value *condition = onnx_known(n, 1);
    struct ir_op *x = onnx_operand(n, 0);
    if (!onnx_attribute(n, "axis", ONNX_INTEGER))
        x = onnx_checked(n, ir_reshape(n->b, x, IR_INTS(ir_type_count(x->type))));
    int axis = onnx_axis(n, onnx_int(n, "axis", 0), x->type->rank);
    int64_t *ids, count = onnx_count(condition);
    struct onnx_value *kept = onnx_constant(n, IR_STORE_I64, (struct onnx_list){1, &count}, &ids);
    kept->type.dims[0] = 0;
    for (int64_t i = 0; i < count; i++)
        if (onnx_int_at(condition, i))
            ids[kept->type.dims[0]++] = i;
    onnx_return(
        n, onnx_build(n, IR_GATHER, &(union ir_attrs){.gather = {axis}}, x, onnx_op_of(n, kept)));
}

/* An index beyond either end gives a row that is all off. */
static void import_one_hot(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    int rank = onnx_ranked(n, 0, 0, IR_MAX_RANK - 1)->rank + 1;
    int axis = onnx_axis(n, onnx_int(n, "axis", -1), rank);
    int64_t depth = onnx_known_int(n, 1, 0);
    struct ir_op *places = onnx_positions(n, depth, axis, rank);
    struct ir_op *ids = ir_expand_dims(b, ir_cast(b, onnx_operand(n, 0), IR_I32), IR_INTS(axis));
    struct ir_op *from_end = ir_with_number(b, IR_ADD, ids, (double)depth);
    ids = ir_select(b, ir_with_number(b, IR_LESS, ids, 0), from_end, ids);
    struct ir_op *values = ir_reshape(b, onnx_operand(n, 2), IR_INTS(2));
    struct ir_op *off = ir_slice(b, values, 0, 0, 1), *on = ir_slice(b, values, 0, 1, 1);
    struct ir_op *result = ir_select(b, ir_binary(b, IR_EQUAL, ids, places), on, off);
    onnx_return_value(n, 0, onnx_value_of(n, result, onnx_input(n, 2)->element));
}

static void import_reverse_sequence(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *x = onnx_ranked(n, 0, 2, IR_MAX_RANK);
    int time = onnx_axis(n, onnx_int(n, "time_axis", 0), 2);
    int batch = onnx_axis(n, onnx_int(n, "batch_axis", 1), 2);
    struct ir_op *steps = onnx_positions(n, x->dims[time], time, x->rank);
    struct ir_op *last =
        ir_with_number(b, IR_SUB, ir_along_axis(b, onnx_operand(n, 1), batch, x->rank), 1);
    struct ir_op *mirrored = ir_binary(b, IR_SUB, last, steps);
    struct ir_op *ids = ir_select(b, ir_with_number(b, IR_LESS, mirrored, 0), steps, mirrored);
    ids = ir_broadcast_to(b, ids, ir_shape_of(x));
    onnx_return(n, onnx_build(n, IR_GATHER_ALONG_AXIS, &(union ir_attrs){.gather = {time}},
                              onnx_operand(n, 0), ids));
}

const struct onnx_op onnx_indexing_ops[] = {
    {"Compress", import_compress, .inputs = {2, 2}, "axis", .known = "condition"},
    {"Gather", import_gather, .inputs = {2, 2}, "axis", .moves = 1},
    {"GatherElements", import_gather_elements, .inputs = {2, 2}, "axis", .moves = 1},
    {"GatherND", import_gather_nd, .inputs = {2, 2}, "batch_dims", .moves = 1},
    {"OneHot", import_one_hot, .inputs = {3, 3}, "axis", .known = "depth"},
    {"ReverseSequence", import_reverse_sequence, .inputs = {2, 2}, "batch_axis time_axis"},
    {"Scatter", import_scatter, .inputs = {3, 3}, "axis", IR_SCATTER_ALONG_AXIS},
    {"ScatterElements", import_scatter, .inputs = {3, 3}, "axis " REDUCTIONS,
     IR_SCATTER_ALONG_AXIS},
    {"ScatterND", import_scatter, .inputs = {3, 3}, REDUCTIONS, IR_SCATTER_ND},
    {"TensorScatter", import_tensor_scatter, .inputs = {2, 3}, "axis mode=linear|circular"},
    {0},
};

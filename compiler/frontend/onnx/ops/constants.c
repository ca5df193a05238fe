/* Ops whose results follow from attributes and shapes. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

enum { MAX_RANGE = 1 << 24 };

static struct onnx_value *integers(struct onnx_node *n, struct onnx_list list, bool is_scalar)
{
    int64_t *numbers;
    struct onnx_value *value =
        onnx_constant(n, IR_STORE_I64, (struct onnx_list){!is_scalar, &list.count}, &numbers);
    for (int64_t i = 0; i < list.count; i++)
        numbers[i] = list.at[i];
    return value;
}

static struct onnx_value *reals(struct onnx_node *n, const float *list, int64_t count,
                                bool is_scalar)
{
    double *numbers;
    struct onnx_value *value =
        onnx_constant(n, IR_STORE_F32, (struct onnx_list){!is_scalar, &count}, &numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = list[i];
    return value;
}

static void import_constant(struct onnx_node *n)
{
    if (n->attribute_count != 1 || !onnx_wants(n, 0))
        onnx_refuse(n, "it needs exactly one value, and a result");
    const OnnxPb__Attribute *a;
    struct onnx_value *value;
    if ((a = onnx_attribute(n, "value", ONNX_TENSOR_ATTRIBUTE)))
        value = onnx_stored(n, a->tensor, n->proto->outputs[0]);
    else if ((a = onnx_attribute(n, "value_int", ONNX_INTEGER)))
        value = integers(n, (struct onnx_list){1, &a->integer}, true);
    else if ((a = onnx_attribute(n, "value_float", ONNX_REAL)))
        value = reals(n, &a->real, 1, true);
    else if ((a = onnx_attribute(n, "value_floats", ONNX_REALS)))
        value = reals(n, a->reals, (int64_t)a->n_reals, false);
    else
        value = integers(n, onnx_list(n, -1, "value_ints"), false);
    onnx_return_value(n, 0, value);
}

static void import_constant_of_shape(struct onnx_node *n)
{
    const OnnxPb__Attribute *given = onnx_attribute(n, "value", ONNX_TENSOR_ATTRIBUTE);
    struct onnx_value *fill =
        given ? onnx_stored(n, given->tensor, NULL) : reals(n, &(float){0}, 1, true);
    if (onnx_count(fill) != 1)
        onnx_refuse(n, "its value must be one number");
    fill->type.rank = 0;
    struct onnx_list shape = onnx_list(n, 0, NULL);
    struct ir_type type = onnx_make_type(n, fill->element, shape);
    if (ir_type_count(&type) && (type.dtype != IR_I32 || ir_type_count(&type) > ONNX_MAX_FOLDED)) {
        struct ir_op *op = ir_broadcast_to(n->b, onnx_op_of(n, fill), ir_shape_of(&type));
        onnx_return_value(n, 0, onnx_value_of(n, op, fill->element));
        return;
    }
    int64_t *numbers;
    onnx_return_value(n, 0, onnx_constant(n, fill->element, shape, &numbers));
    for (int64_t i = 0; i < ir_type_count(&type); i++)
        numbers[i] = onnx_int_at(fill, 0);
}

static void import_shape(struct onnx_node *n)
{
    struct onnx_list all = onnx_input_shape(n);
    struct ir_run run =
        ir_run_between(onnx_int(n, "start", 0), onnx_int(n, "end", all.count), 1, all.count);
    struct onnx_list dims = {run.count, all.at + (run.count ? run.start : 0)};
    onnx_return_value(n, 0, integers(n, dims, false));
}

static void import_size(struct onnx_node *n)
{
    int64_t count = onnx_count(onnx_input(n, 0));
    onnx_return_value(n, 0, integers(n, (struct onnx_list){1, &count}, true));
}

static void import_range(struct onnx_node *n)
{
    enum ir_storage element = onnx_input(n, 0)->element;
    double start = onnx_known_real(n, 0, 0), step = onnx_known_real(n, 2, 0);
    double steps = (onnx_known_real(n, 1, 0) - start) / step;
    steps = ceil(element == IR_STORE_F32 ? (float)steps : steps);
    if (step == 0 || !(steps <= MAX_RANGE))
        onnx_refuse(n, "it has more than %d elements", MAX_RANGE);
    int64_t count = steps > 0 ? (int64_t)steps : 0;
    uint64_t first = (uint64_t)onnx_known_int(n, 0, 0), stride = (uint64_t)onnx_known_int(n, 2, 0);
    void *elements;
    onnx_return_value(n, 0,
                      onnx_constant(n, element, (struct onnx_list){1, &count}, (void *)&elements));
    for (int64_t i = 0; i < count; i++) {
        if (ir_storage_is_float(element))
            ((double *)elements)[i] = start + (double)i * step;
        else
            ((int64_t *)elements)[i] = (int64_t)(first + (uint64_t)i * stride);
    }
}

struct ir_op *onnx_positions(struct onnx_node *n, int64_t count, int axis, int rank)
{
    struct ir_op *range = ir_build(n->b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {count}});
    return onnx_checked(n, ir_along_axis(n->b, ir_cast(n->b, range, IR_I32), axis, rank));
}

/* For each element of a matrix, which diagonal it is on. */
static struct ir_op *diagonals(struct onnx_node *n, const struct ir_type *x)
{
    struct ir_op *rows = onnx_positions(n, x->dims[x->rank - 2], 0, 2);
    return ir_binary(n->b, IR_SUB, onnx_positions(n, x->dims[x->rank - 1], 1, 2), rows);
}

static double diagonal_within_reach(int64_t k)
{
    return (double)ir_max(ir_min(k, INT32_MAX), INT32_MIN);
}

static void import_eye_like(struct onnx_node *n)
{
    struct ir_op *on = ir_with_number(n->b, IR_EQUAL, diagonals(n, onnx_ranked(n, 0, 2, 2)),
                                      diagonal_within_reach(onnx_int(n, "k", 0)));
    onnx_return_value(n, 0,
                      onnx_value_of(n, on, onnx_element(n, "dtype", onnx_input(n, 0)->element)));
}

static void import_trilu(struct onnx_node *n)
{
    const struct ir_type *x = onnx_ranked(n, 0, 2, IR_MAX_RANK);
    if (!onnx_has(n, 0)) {
        onnx_return_value(n, 0, onnx_input(n, 0));
        return;
    }
    struct ir_op *k = onnx_has(n, 1) && !onnx_input(n, 1)->is_static
                          ? ir_reshape(n->b, onnx_operand(n, 1), (struct ir_ints){0})
                          : ir_scalar(n->b, IR_I32, diagonal_within_reach(onnx_known_int(n, 1, 0)));
    enum ir_opcode side = onnx_int(n, "upper", 1) ? IR_GREATER_EQUAL : IR_LESS_EQUAL;
    struct ir_op *kept = ir_binary(n->b, side, diagonals(n, x), k), *all = onnx_operand(n, 0);
    onnx_return(n, ir_select(n->b, kept, all, ir_scalar(n->b, x->dtype, 0)));
}

static void import_non_zero(struct onnx_node *n)
{
    const struct onnx_value *x = onnx_known(n, 0);
    int64_t shape[2] = {x->type.rank, 0}, *indices;
    for (int64_t i = 0; i < onnx_count(x); i++)
        shape[1] += onnx_real_at(x, i) != 0;
    onnx_return_value(n, 0, onnx_constant(n, IR_STORE_I64, (struct onnx_list){2, shape}, &indices));
    for (int64_t i = 0; i < onnx_count(x); i++) {
        if (onnx_real_at(x, i) == 0)
            continue;
        for (int64_t axis = x->type.rank, rest = i; axis-- > 0; rest /= x->type.dims[axis])
            indices[axis * shape[1]] = rest % x->type.dims[axis];
        indices++;
    }
}

const struct onnx_op onnx_constant_ops[] = {
    {"Constant", import_constant, .inputs = {0, 0},
     "value value_int value_ints value_float value_floats"},
    {"ConstantOfShape", import_constant_of_shape, .inputs = {1, 1}, "value", .known = "input"},
    {"EyeLike", import_eye_like, .inputs = {1, 1}, "dtype k"},
    {"NonZero", import_non_zero, .inputs = {1, 1}, .known = "X"},
    {"Range", import_range, .inputs = {3, 3}, "stash_type", .known = "start limit delta"},
    {"Shape", import_shape, .inputs = {1, 1}, "start end"},
    {"Size", import_size, .inputs = {1, 1}},
    {"Trilu", import_trilu, .inputs = {1, 2}, "upper"},
    {0},
};

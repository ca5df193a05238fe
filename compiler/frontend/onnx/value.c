/* Values, and which tensors of the file become weights and which constants.
 *
 * An initializer is a weight, but for those that say how to compute rather than what was learned:
 * indices and masks, and single numbers such as an epsilon. The passes must see their values. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

enum { MAX_CONSTANT_INDICES = 1 << 16, MAX_SCANNED = 1 << 22, FP16_MAX = 65504 };

struct ir_type onnx_make_type(struct onnx_node *n, enum ir_storage element, struct onnx_list shape)
{
    if (shape.count > IR_MAX_RANK)
        onnx_refuse(n, "a tensor has %" PRId64 " axes, and the most is %d", shape.count,
                    IR_MAX_RANK);
    struct ir_type type = {ir_storage_dtype(element), .rank = (int)shape.count}, filled = type;
    for (int i = 0; i < type.rank; i++) {
        type.dims[i] = shape.at[i];
        filled.dims[i] = shape.at[i] ? shape.at[i] : 1;
    }
    struct ir_error err;
    if (!ir_type_check(&filled, &err))
        onnx_refuse(n, "%s", err.message);
    return type;
}

static struct onnx_value *create(struct onnx_node *n, enum ir_storage element,
                                 struct onnx_list shape)
{
    struct onnx_value *value = onnx_alloc(n, 1, sizeof *value);
    *value = (struct onnx_value){ONNX_TENSOR, element, .type = onnx_make_type(n, element, shape)};
    return value;
}

struct onnx_value *onnx_value_of(struct onnx_node *n, struct ir_op *op, enum ir_storage element)
{
    struct onnx_value *value = create(n, element, onnx_shape_of(onnx_checked(n, op)->type));
    value->op = onnx_checked(n, ir_cast(n->b, op, value->type.dtype));
    return value;
}

struct onnx_value *onnx_constant(struct onnx_node *n, enum ir_storage element,
                                 struct onnx_list shape, void *out_elements)
{
    struct onnx_value *value = create(n, element, shape);
    value->data = onnx_alloc(n, onnx_count(value), sizeof(int64_t));
    value->storage = ir_storage_is_float(element) ? IR_STORE_F64 : IR_STORE_I64;
    value->is_constant = value->is_static = true;
    memcpy(out_elements, (const void *)&value->data, sizeof value->data);
    return value;
}

struct onnx_value *onnx_zeros(struct onnx_node *n, enum ir_storage element, struct onnx_list shape)
{
    void *none;
    return onnx_constant(n, element, shape, (void *)&none);
}

/* PyTorch names a parameter by its path, as in "blocks.0.gamma". What exporters make up has a
 * slash or a colon, or ends in a number. */
static bool names_a_parameter(const char *name)
{
    const char *last = strrchr(name, '.');
    return last && !strpbrk(name, "/:") && last[1] && !strpbrk(last, "0123456789");
}

static bool is_uniform(const struct onnx_value *value)
{
    size_t step = ir_storage_bytes(value->storage), count = (size_t)onnx_count(value);
    return step && memcmp(value->data, (const char *)value->data + step, (count - 1) * step) == 0;
}

static bool is_weight(const struct onnx_value *value, bool is_initializer)
{
    int64_t count = onnx_count(value);
    if (!value->name || count == 0)
        return false;
    if (value->element == IR_STORE_BOOL) /* A mask, which may turn out to be causal. */
        return count > MAX_SCANNED && !is_uniform(value);
    if (!ir_storage_is_float(value->element) && ir_encodings[value->element].bits >= 32)
        return count > MAX_CONSTANT_INDICES && !is_uniform(value);
    if (!is_initializer)
        return count > ONNX_MAX_FOLDED;
    return count > 1 || names_a_parameter(value->name);
}

struct onnx_value *onnx_stored(struct onnx_node *n, const OnnxPb__Tensor *tensor, const char *name)
{
    struct onnx_file *file = n->importer->file;
    struct ir_array array;
    struct ir_error err;
    if (!onnx_read_tensor(file, tensor, &array, &err))
        onnx_refuse(n, "%s", err.message);
    struct onnx_value *value = create(n, array.storage, (struct onnx_list){array.rank, array.dims});
    if (name && n->scope->prefix) {
        value->name = ir_arena_printf(&n->importer->arena, "%s%s", n->scope->prefix, name);
        if (!value->name)
            onnx_refuse(n, "out of memory");
    }
    /* Values from --weights also replace an initializer that becomes a constant. */
    if (!n->proto && value->name && onnx_count(value) &&
        ir_checkpoint_find(file->weights, value->name)) {
        const struct ir_named_array *given =
            ir_checkpoint_require(file->weights, value->name, &value->type, &err);
        if (!given)
            onnx_refuse(n, "%s", err.message);
        array = given->array;
    }
    value->data = array.data;
    value->storage = array.storage;
    value->is_static = true;
    value->is_constant = !is_weight(value, !n->proto);
    if (n->proto && value->is_constant)
        value->name = NULL;
    return value;
}

static struct ir_array array_of(const struct onnx_value *value)
{
    struct ir_array array = {.storage = value->storage, .rank = value->type.rank};
    array.data = value->data;
    memcpy(array.dims, value->type.dims, sizeof value->type.dims);
    return array;
}

static struct ir_op *build_constant(struct onnx_node *n, const struct onnx_value *value)
{
    struct ir_type stored = value->type;
    if (onnx_count(value) > ONNX_MAX_FOLDED && is_uniform(value))
        stored.rank = 0;
    int64_t count = ir_type_count(&stored);
    void *elements = onnx_alloc(n, count, ir_dtype_bytes(value->type.dtype));
    struct ir_array array = array_of(value);
    struct ir_error err;
    if (!ir_array_read(&array, 0, count, ir_storage_of(value->type.dtype), elements, &err))
        onnx_refuse(n, "a constant of %s does not fit %s: %s", onnx_element_name(value->element),
                    ir_dtype_name(value->type.dtype), err.message);
    return ir_broadcast_to(n->b, ir_constant(n->b, &stored, elements), ir_shape_of(&value->type));
}

/* The body of a loop names its weights again at each turn. */
static struct ir_op *build_weight(struct onnx_node *n, const struct onnx_value *value)
{
    struct ir_op *weight = ir_map_get(&n->importer->weights, value->name);
    if (weight && !ir_type_equal(weight->type, &value->type))
        onnx_refuse(n, "two tensors are named '%s'", value->name);
    if (weight)
        return weight;
    struct onnx_file *file = n->importer->file;
    struct ir_array array = array_of(value);
    struct ir_error err;
    if (!ir_checkpoint_find(file->weights, value->name) &&
        !onnx_add_weight(file, value->name, &array, &err))
        onnx_refuse(n, "%s", err.message);
    union ir_attrs attrs = {.weight = {value->name, .type = value->type}};
    weight = ir_build(n->b, IR_WEIGHT, NULL, 0, &attrs);
    if (!ir_map_put(&n->importer->weights, value->name, weight))
        onnx_refuse(n, "out of memory");
    return weight;
}

/* No weight can hold what fp16 cannot, and the masks that exporters fold do. */
static bool exceeds_fp16(const struct onnx_value *value)
{
    int64_t count = onnx_count(value);
    if (value->type.dtype != IR_F32 || count > MAX_SCANNED)
        return false;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(onnx_real_at(value, i)) <= FP16_MAX))
            return true;
    return false;
}

struct ir_op *onnx_op_of(struct onnx_node *n, struct onnx_value *value)
{
    if (onnx_count(value) == 0)
        return onnx_stand_in(n, value);
    if (!value->op) {
        bool as_constant = value->is_constant || exceeds_fp16(value);
        value->op =
            onnx_checked(n, as_constant ? build_constant(n, value) : build_weight(n, value));
    }
    return value->op;
}

struct ir_op *onnx_weight_of(struct onnx_node *n, struct onnx_value *value)
{
    if (value->name && !value->op && onnx_count(value) && value->type.dtype != IR_BOOL &&
        value->element != IR_STORE_I64) {
        value->is_constant = false;
        value->op = onnx_checked(n, build_weight(n, value));
    }
    return onnx_op_of(n, value);
}

double onnx_real_at(const struct onnx_value *value, int64_t index)
{
    return ir_storage_load(value->storage, value->data, index);
}

int64_t onnx_int_at(const struct onnx_value *value, int64_t index)
{
    if (value->storage == IR_STORE_I64) {
        int64_t exact;
        memcpy(&exact, (const char *)value->data + index * (int64_t)sizeof exact, sizeof exact);
        return exact;
    }
    double number = onnx_real_at(value, index);
    if (fabs(number) < 0x1p63)
        return (int64_t)number;
    return number > 0 ? INT64_MAX : number < 0 ? INT64_MIN : 0;
}

/* Compressed weights, as the constexpr ops. Their parts are written in place, as coremltools does:
 * among the attributes for the ops of ios16, and among the arguments for those of ios18. */
#include "ir/mil/lower/lowering.h"

enum { NO_AXIS = -1, MAX_INLINE_PARTS = 9 };

/* The axis along which each index has a scale of its own, or 0 for a single scale. */
static int channel_axis(const struct ir_op *dequantize)
{
    const struct ir_type *scale = ir_operand(dequantize, 1)->type;
    int64_t count = ir_type_count(scale);
    for (int axis = 0; axis < scale->rank; axis++)
        if (scale->dims[axis] == count && dequantize->type->dims[axis] == count)
            return axis;
    return count == 1 ? 0 : NO_AXIS;
}

static bool is_affine(const struct ir_op *dequantize)
{
    const struct ir_op *offset = ir_operand(dequantize, 2);
    return dequantize->attrs->compressed.bits == 8 && channel_axis(dequantize) != NO_AXIS &&
           (!offset || offset->type->dtype == IR_I32);
}

static bool takes_integers(const struct ir_op *op, const struct ir_target *target, bool in_kernel)
{
    bool is_reported = target->route == IR_ROUTE_COREML && channel_axis(op) == 0;
    if (!is_affine(op))
        return ir_opset_number(target->opset) >= 18 &&
               (!in_kernel || is_reported || !ir_target_obeys(target, IR_RULE_DOUBTFUL_OP));
    return !in_kernel || !((ir_operand(op, 2) && ir_target_obeys(target, IR_RULE_INT8_WEIGHTS)) ||
                           (ir_type_count(ir_operand(op, 1)->type) > 1 &&
                            ir_target_obeys(target, IR_RULE_CHANNEL_SCALE)));
}

const struct ir_op *mil_pruned_codes(const struct ir_op *op)
{
    double number;
    if (op->opcode != IR_SELECT || !ir_is_splat(ir_operand(op, 2), &number) || number != 0)
        return NULL;
    const struct ir_op *dense = ir_operand(op, 1);
    if ((dense->opcode != IR_DEQUANTIZE && dense->opcode != IR_PALETTE) || dense->type != op->type)
        return NULL;
    const struct ir_op *codes = ir_defined_by(ir_operand(dense, 0), IR_SPARSE);
    return codes && ir_operand(codes, 0) == ir_operand(op, 0) &&
                   ir_shape_equal(codes->type, op->type)
               ? codes
               : NULL;
}

bool mil_stores_compressed(const struct ir_op *op, const struct ir_target *target, bool in_kernel)
{
    bool is_new = ir_opset_number(target->opset) >= 18;
    if (!ir_is_static(op) || !ir_dtype_is_float(op->type->dtype))
        return false;
    if (mil_pruned_codes(op))
        return is_new && (!in_kernel || target->route == IR_ROUTE_COREML) &&
               mil_stores_compressed(ir_operand(op, 1), target, in_kernel);
    if (op->opcode == IR_DEQUANTIZE)
        return ir_operand(op, 0)->type->dtype == IR_I32 && takes_integers(op, target, in_kernel);
    if (op->opcode != IR_PALETTE)
        return op->opcode == IR_SPARSE && op->type->rank > 0;
    const struct ir_type *table = ir_operand(op, 1)->type;
    return is_new || (ir_type_count(table) == table->dims[1] &&
                      ir_storage_in_bytes(ir_index_bits(table->dims[1])) != IR_STORE_UNKNOWN);
}

int mil_code_bits(const struct ir_op *op)
{
    if (op->opcode == IR_PALETTE)
        return ir_index_bits(ir_operand(op, 1)->type->dims[1]);
    return op->opcode == IR_SPARSE ? 1 : (int)op->attrs->compressed.bits;
}

uint64_t mil_compressed_bytes(const struct ir_op *weight)
{
    const struct ir_op *pruned = mil_pruned_codes(weight);
    const struct ir_op *op = pruned ? ir_operand(weight, 1) : weight;
    const struct ir_op *codes = pruned ? ir_operand(pruned, 1) : ir_operand(op, 0);
    int64_t count = ir_type_count(codes->type);
    if (ir_operand(op, 2))
        count += ir_type_count(ir_operand(op, 2)->type);
    int64_t bits = count * mil_code_bits(op) + (pruned ? ir_type_count(pruned->type) : 0);
    return (uint64_t)(bits + 7) / 8 + ir_type_bytes(ir_operand(op, 1)->type);
}

static const struct mil_type *type_of(struct mil_lowering *l, enum ir_storage scalar,
                                      struct ir_ints shape)
{
    struct mil_type *type = mil_lower_alloc(l, 1, sizeof *type);
    int64_t *dims = mil_lower_alloc(l, (size_t)shape.count, sizeof *dims);
    memcpy(dims, shape.at, (size_t)shape.count * sizeof *dims);
    *type = (struct mil_type){.scalar = scalar, .rank = shape.count, .dims = dims};
    return type;
}

static struct mil_value *add_in_place(struct mil_lowering *l, const char *name,
                                      const struct mil_type *type)
{
    struct mil_value *value = mil_lower_alloc(l, 1, sizeof *value);
    struct mil_var *var = mil_lower_alloc(l, 1, sizeof *var);
    value->type = type;
    *var = (struct mil_var){.type = type, .value = value, .id = l->function->var_count++};
    mil_add_var(l, name, var);
    return value;
}

/* Returns them, as zeros. */
static double *add_numbers(struct mil_lowering *l, const char *name, enum ir_storage scalar,
                           struct ir_ints shape)
{
    struct mil_value *value = add_in_place(l, name, type_of(l, scalar, shape));
    value->kind = MIL_NUMBERS;
    value->count = (size_t)mil_type_count(value->type);
    double *numbers = mil_lower_alloc(l, value->count, sizeof *numbers);
    value->numbers = numbers;
    return numbers;
}

static void add_blob(struct mil_lowering *l, const char *name, struct ir_op *op,
                     enum ir_storage storage, struct ir_ints shape)
{
    enum ir_storage scalar = ir_storage_from_blob(ir_encodings[storage].blob_code);
    if (scalar != storage)
        shape = (struct ir_ints){
            1, {(int64_t)ir_storage_packed_bytes(storage, (uint64_t)ir_type_count(op->type))}};
    mil_place_blob(l, op, storage, add_in_place(l, name, type_of(l, scalar, shape)));
}

/* A scale or a table. */
static void add_floats(struct mil_lowering *l, const char *name, struct ir_op *op,
                       enum ir_dtype dtype, struct ir_ints shape)
{
    int64_t count = ir_type_count(op->type);
    if (op->opcode != IR_CONST || count > MAX_INLINE_PARTS) {
        add_blob(l, name, op, ir_storage_of(dtype), shape);
        return;
    }
    double *numbers = add_numbers(l, name, ir_storage_of(dtype), shape);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = ir_load_element(op->type->dtype, op->attrs->constant.data, i);
}

static void add_offset(struct mil_lowering *l, const char *name, struct ir_op *offset,
                       enum ir_storage codes, enum ir_dtype dtype, struct ir_ints shape)
{
    const struct ir_encoding *encoding = &ir_encodings[codes];
    double least = encoding->kind == IR_NUMBER_SIGNED ? -(1 << (encoding->bits - 1)) : 0, number;
    if (offset->type->dtype != IR_I32)
        add_floats(l, name, offset, dtype, shape);
    else if (shape.count == 0 && ir_is_splat(offset, &number) && number >= least &&
             number < least + (1 << encoding->bits))
        *add_numbers(l, name, codes, shape) = number;
    else
        add_blob(l, name, offset, codes, shape);
}

/* A weight as its reader takes it, which may be in f32 and with more axes of size 1 at the end. */
struct reading {
    const struct ir_op *op;
    const struct ir_type *type;
    const char *hint;
    size_t first_arg;
};

static struct ir_ints padded(const struct reading *r, const struct ir_type *type)
{
    struct ir_ints shape = ir_shape_of(type);
    while (shape.count < r->type->rank)
        shape.at[shape.count++] = 1;
    return shape;
}

static struct mil_var *finish(struct mil_lowering *l, const struct reading *r,
                              enum mil_opcode opcode, bool as_attributes)
{
    size_t count = l->args.count - r->first_arg;
    struct mil_var *var = mil_emit(l, opcode, count, mil_lower_type(l, r->type), r->hint);
    struct mil_statement *statement = (struct mil_statement *)var->def;
    statement->arg_count = as_attributes ? 0 : (uint32_t)count;
    statement->attr_count = (uint32_t)count - statement->arg_count;
    return var;
}

static struct mil_var *finish_with_shape(struct mil_lowering *l, const struct reading *r,
                                         enum mil_opcode opcode)
{
    bool is_old = mil_lower_opset(l) < 18;
    double *dims =
        is_old ? add_numbers(l, "shape", IR_STORE_U32, (struct ir_ints){1, {r->type->rank}}) : NULL;
    for (int axis = 0; dims && axis < r->type->rank; axis++)
        dims[axis] = (double)r->type->dims[axis];
    return finish(l, r, opcode, is_old);
}

static enum ir_storage code_storage(const struct mil_lowering *l, const struct ir_op *op)
{
    int bits = mil_code_bits(op);
    if (op->opcode == IR_DEQUANTIZE)
        return ir_storage_of_codes(bits, op->attrs->compressed.is_signed);
    return mil_lower_opset(l) < 18 ? ir_storage_in_bytes(bits) : ir_storage_of_codes(bits, false);
}

/* The first operand: codes, indices or a mask. */
static void add_codes(struct mil_lowering *l, const struct reading *r, const char *name,
                      const struct ir_op *op)
{
    struct ir_op *codes = ir_operand(op, 0);
    bool is_flat = op->opcode != IR_DEQUANTIZE && mil_lower_opset(l) < 18;
    add_blob(l, name, codes, code_storage(l, op),
             is_flat ? (struct ir_ints){1, {ir_type_count(codes->type)}} : padded(r, codes->type));
}

static struct mil_var *emit_affine(struct mil_lowering *l, const struct reading *r)
{
    struct ir_op *scale = ir_operand(r->op, 1), *offset = ir_operand(r->op, 2);
    int64_t count = ir_type_count(scale->type);
    struct ir_ints shape = {count > 1, {count}};
    *add_numbers(l, "axis", IR_STORE_I32, (struct ir_ints){0}) = channel_axis(r->op);
    add_codes(l, r, "quantized_data", r->op);
    add_floats(l, "scale", scale, r->type->dtype, shape);
    if (offset)
        add_offset(l, "zero_point", offset, code_storage(l, r->op), r->type->dtype, shape);
    else
        add_numbers(l, "zero_point", code_storage(l, r->op), (struct ir_ints){0});
    return finish(l, r, MIL_AFFINE_DEQUANTIZE, true);
}

/* What gives the codes their meaning: blocks of scales, or tables. */
static void add_meaning(struct mil_lowering *l, const struct reading *r, const struct ir_op *op)
{
    struct ir_op *meaning = ir_operand(op, 1), *offset = ir_operand(op, 2);
    if (op->opcode == IR_DEQUANTIZE) {
        struct ir_ints shape = padded(r, meaning->type);
        if (offset)
            add_offset(l, "offset", offset, code_storage(l, op), r->type->dtype, shape);
        add_floats(l, "scale", meaning, r->type->dtype, shape);
        return;
    }
    const struct ir_type *table = meaning->type;
    int64_t vector = ir_type_span(table, 2, table->rank);
    struct ir_ints shape = {0};
    while (mil_lower_opset(l) >= 18 && shape.count < r->type->rank) {
        shape.at[shape.count] = shape.count == op->attrs->compressed.axis ? table->dims[0] : 1;
        shape.count++;
    }
    shape.at[shape.count++] = table->dims[1];
    if (mil_lower_opset(l) >= 18)
        shape.at[shape.count++] = vector;
    add_floats(l, "lut", meaning, r->type->dtype, shape);
    if (vector > 1)
        *add_numbers(l, "vector_axis", IR_STORE_I32, (struct ir_ints){0}) =
            (double)op->attrs->compressed.vector_axis;
}

/* One op decodes the elements that the mask marks, and a second puts them in their places. */
static struct mil_var *emit_pruned(struct mil_lowering *l, const struct reading *r,
                                   const struct ir_op *sparse)
{
    const struct ir_op *dense = ir_operand(r->op, 1);
    struct ir_op *codes = ir_operand(sparse, 1);
    bool scaled = dense->opcode == IR_DEQUANTIZE;
    add_codes(l, r, scaled ? "data_mask" : "indices_mask", sparse);
    add_blob(l, scaled ? "nonzero_data" : "indices_nonzero_data", codes, code_storage(l, dense),
             ir_shape_of(codes->type));
    add_meaning(l, r, dense);
    struct ir_type types[] = {*r->type, {r->type->dtype, 1, {codes->type->dims[0]}}};
    struct mil_var *parts = mil_emit_results(l, scaled ? MIL_SPARSE_BLOCKWISE : MIL_LUT_TO_SPARSE,
                                             l->args.count - r->first_arg, types, 2, r->hint);
    parts[0].type = type_of(l, IR_STORE_U1, ir_shape_of(r->type));
    mil_add_var(l, "mask", &parts[0]);
    mil_add_var(l, "nonzero_data", &parts[1]);
    return finish(l, r, MIL_SPARSE_TO_DENSE, false);
}

static bool only_appends_axes(const struct ir_type *from, const struct ir_type *to)
{
    return from->rank <= to->rank &&
           memcmp(from->dims, to->dims, (size_t)from->rank * sizeof *from->dims) == 0;
}

struct mil_var *mil_emit_compressed(struct mil_lowering *l, const struct ir_op *op,
                                    const struct ir_type *type)
{
    if (op->opcode == IR_CAST && op->type->dtype == IR_F32)
        op = ir_operand(op, 0);
    if (!mil_stores_compressed(op, l->options->target, !l->function->on_host) ||
        !only_appends_axes(op->type, type))
        return NULL;
    const struct reading *r =
        &(struct reading){op, type, op->name ? op->name : "weight", l->args.count};
    if (op->opcode == IR_SELECT)
        return emit_pruned(l, r, mil_pruned_codes(op));
    if (op->opcode == IR_DEQUANTIZE && is_affine(op))
        return emit_affine(l, r);
    if (op->opcode == IR_SPARSE) {
        struct ir_op *values = ir_operand(op, 1);
        add_codes(l, r, "mask", op);
        add_floats(l, "nonzero_data", values, type->dtype, ir_shape_of(values->type));
        return finish_with_shape(l, r, MIL_SPARSE_TO_DENSE);
    }
    add_codes(l, r, op->opcode == IR_PALETTE ? "indices" : "data", op);
    add_meaning(l, r, op);
    return op->opcode == IR_PALETTE ? finish_with_shape(l, r, MIL_LUT_TO_DENSE)
                                    : finish(l, r, MIL_BLOCKWISE, false);
}

/* The constexpr ops, as compressed weights. Nothing is expanded here. */
#include "ir/mil/import/importer.h"

#include <inttypes.h>

/* A constant's codes, which are integers of up to 8 bits. Those of the ops before ios18 that have a
 * `shape` are packed into bytes; they have that shape, and as many bits as their use needs. */
static bool describe_codes(const struct mil_statement *statement, const char *name,
                           struct ir_type *out_type, enum ir_storage *out_storage)
{
    const struct mil_var *var = mil_operand(statement, name);
    struct ir_error ignored;
    if (!var || !var->type || statement->result_count == 0 ||
        !mil_type_to_ir(var->type, out_type, &ignored) || out_type->dtype != IR_I32 ||
        ir_encodings[var->type->scalar].bits > 8)
        return false;
    *out_storage = var->type->scalar;
    bool is_mask = strstr(name, "mask") != NULL;
    if (mil_operand(statement, "shape") && (is_mask || strcmp(name, "indices") == 0)) {
        const struct mil_var *lut = mil_operand(statement, "lut");
        int64_t byte_count = ir_type_count(out_type);
        *out_storage = ir_storage_of_codes(
            lut && lut->type ? ir_index_bits(mil_type_count(lut->type)) : 1, false);
        if (var->type->scalar != IR_STORE_U8 || *out_storage == IR_STORE_UNKNOWN ||
            ir_encodings[*out_storage].bits > 8 ||
            !mil_type_to_ir(statement->results[0].type, out_type, &ignored) ||
            (int64_t)ir_storage_packed_bytes(*out_storage, (uint64_t)ir_type_count(out_type)) !=
                byte_count)
            return false;
    }
    out_type->dtype = is_mask ? IR_BOOL : IR_I32;
    return true;
}

bool mil_find_codes(struct ir_arena *arena, const struct mil_statement *statement,
                    const char *parameter, struct mil_codes *out)
{
    static const char *const parameters[] = {
        "quantized_data", "data",      "indices",      "mask",
        "nonzero_data",   "data_mask", "indices_mask", "indices_nonzero_data"};
    bool is_listed = false;
    for (size_t i = 0; parameter && mil_is_constant(statement) && i < IR_COUNT_OF(parameters); i++)
        is_listed |= strcmp(parameter, parameters[i]) == 0;
    if (!is_listed || !describe_codes(statement, parameter, &out->type, &out->storage))
        return false;
    out->name = ir_arena_printf(arena, "%s.%s", statement->results[0].name, parameter);
    return out->name != NULL;
}

static void need(struct mil_importer *im, bool fits, const char *name)
{
    if (!fits)
        mil_reject(im, MIL_INVALID, "'%s' cannot make %s with %s as its '%s'",
                   im->statement->op_name, mil_spell_type(im->statement->results[0].type).text,
                   mil_spell_type(mil_required(im, name)->type).text, name);
}

static struct ir_op *constant_of(struct mil_importer *im, const struct mil_elements *elements,
                                 const struct ir_type *type)
{
    int64_t count = ir_type_count(type);
    void *data = mil_scratch(im, count, ir_dtype_bytes(type->dtype));
    for (int64_t i = 0; !elements->absent && i < count; i++)
        ir_store_element(type->dtype, data, i, mil_element(elements, i));
    return mil_built(im, ir_constant(&im->b, type, data));
}

/* A weight if they lie in a blob, so that they stay packed until something needs their values. */
static struct ir_op *import_codes(struct mil_importer *im, const char *name)
{
    const struct mil_var *var = mil_required(im, name);
    struct mil_codes codes;
    if (!var->value || !mil_find_codes(&im->scratch, im->statement, name, &codes)) {
        need(im, !mil_operand(im->statement, "shape") || strcmp(name, "nonzero_data") == 0, name);
        return mil_tensor(im, name);
    }
    struct mil_elements elements = mil_elements_of(im, var);
    if (var->value->kind == MIL_BLOB)
        return mil_blob_weight(im, codes.name, &codes.type, codes.storage, var->value);
    if (codes.storage != elements.stored_as) {
        unsigned char *bytes = mil_scratch(im, elements.count, 1);
        for (int64_t i = 0; i < elements.count; i++)
            bytes[i] = (unsigned char)elements.numbers[i];
        elements = (struct mil_elements){.bytes = bytes, .stored_as = codes.storage};
    }
    return constant_of(im, &elements, &codes.type);
}

/* In the shape of the scales, or NULL if they are all 0. */
static struct ir_op *import_offset(struct mil_importer *im, const char *name,
                                   const struct ir_op *scale)
{
    if (!mil_operand(im->statement, name))
        return NULL;
    struct mil_elements given = mil_elements_of(im, mil_required(im, name));
    struct ir_type type = *scale->type;
    int64_t count = ir_type_count(&type);
    need(im, given.count == 1 || given.count == count, name);
    double *numbers = mil_scratch(im, count, sizeof *numbers);
    bool is_zero = true;
    for (int64_t i = 0; !given.absent && i < count; i++) {
        numbers[i] = mil_element(&given, given.count == 1 ? 0 : i);
        is_zero &= numbers[i] == 0;
    }
    type.dtype = ir_storage_dtype(given.type->scalar);
    return is_zero ? NULL : constant_of(im, &(struct mil_elements){.numbers = numbers}, &type);
}

static bool divides(const int64_t *blocks, const struct ir_type *type)
{
    for (int axis = 0; axis < type->rank; axis++) {
        if (blocks[axis] < 1 || type->dims[axis] % blocks[axis])
            return false;
    }
    return true;
}

static struct ir_op *dequantize(struct mil_importer *im, struct ir_op *codes, const char *name,
                                struct ir_op *scale, const char *offset_name)
{
    const struct ir_encoding *encoding = &ir_encodings[mil_required(im, name)->type->scalar];
    if (encoding->bits > 8 && codes->type->dtype == IR_I32)
        codes = ir_cast(&im->b, codes, IR_F32);
    struct ir_op *offset = import_offset(im, offset_name, mil_built(im, scale));
    struct ir_op *operands[] = {
        codes, ir_cast(&im->b, scale, mil_result_dtype(im, im->statement->result_count - 1)),
        offset};
    union ir_attrs attrs = {.compressed = {.bits = encoding->bits <= 4 ? 4 : 8,
                                           .is_signed = encoding->kind != IR_NUMBER_UNSIGNED}};
    return ir_build(&im->b, IR_DEQUANTIZE, operands, offset ? 3 : 2, &attrs);
}

static struct ir_op *import_shaped_codes(struct mil_importer *im, const char *name)
{
    struct ir_type type = mil_result_type(im, 0);
    struct ir_op *codes = import_codes(im, name);
    need(im, ir_shape_equal(codes->type, &type), name);
    return codes;
}

static struct ir_op *build_affine(struct mil_importer *im)
{
    struct ir_op *codes = import_shaped_codes(im, "quantized_data"),
                 *scale = mil_tensor(im, "scale");
    int axis = mil_axis(im, mil_int(im, "axis", 0), codes->type->rank);
    int64_t count = ir_type_count(scale->type), channels = codes->type->dims[axis];
    need(im, count == 1 || count == channels, "scale");
    bool offsets_vary = mil_type_count(mil_required(im, "zero_point")->type) > 1;
    struct ir_ints shape = {codes->type->rank, {1, 1, 1, 1, 1, 1}};
    shape.at[axis] = count;
    scale = ir_reshape(&im->b, scale, shape);
    shape.at[axis] = offsets_vary ? channels : count;
    return dequantize(im, codes, "quantized_data", ir_broadcast_to(&im->b, scale, shape),
                      "zero_point");
}

static struct ir_op *scale_blocks(struct mil_importer *im, struct ir_op *codes, const char *name)
{
    struct ir_op *scale = mil_tensor(im, "scale");
    need(im, scale->type->rank == codes->type->rank && divides(scale->type->dims, codes->type),
         "scale");
    return dequantize(im, codes, name, scale, "offset");
}

static struct ir_op *build_blockwise(struct mil_importer *im)
{
    return scale_blocks(im, import_shaped_codes(im, "data"), "data");
}

static void need_declared_shape(struct mil_importer *im)
{
    struct ir_type type = mil_result_type(im, 0);
    struct ir_ints shape = mil_ints_of(im, "shape", type.rank, 0);
    if (memcmp(shape.at, type.dims, (size_t)shape.count * sizeof(int64_t)) != 0)
        mil_reject(im, MIL_INVALID, "'%s' has the shape %s, but its result is declared %s",
                   im->statement->op_name, ir_spell_list(shape.at, shape.count).text,
                   mil_spell_type(im->statement->results[0].type).text);
}

/* A table may have more axes than the IR does. */
static struct ir_op *import_table(struct mil_importer *im, struct ir_ints shape)
{
    const struct mil_var *lut = mil_required(im, "lut");
    if (lut->type->rank <= IR_MAX_RANK)
        return ir_reshape(&im->b, mil_tensor(im, "lut"), shape);
    struct mil_elements elements = mil_elements_of(im, lut);
    struct ir_type type = ir_type_from_shape(ir_storage_dtype(lut->type->scalar), &shape);
    struct ir_error err;
    need(im, ir_type_check(&type, &err), "lut");
    return constant_of(im, &elements, &type);
}

/* Tables that differ along several axes: the groups come to the front, as one axis. */
static struct ir_op *look_up_by_blocks(struct mil_importer *im, struct ir_op *indices,
                                       const int64_t *groups, struct ir_op *table, int vector_axis)
{
    struct ir_builder *b = &im->b;
    struct ir_ints shape = ir_shape_of(indices->type);
    int rank = shape.count;
    struct ir_op *x = indices;
    int64_t before = 1, inside = 1;
    for (int axis = 0; axis < rank; axis++) {
        x = ir_reshape(b, x, IR_INTS(before, inside, groups[axis], -1));
        x = ir_swap_axes(b, x, 1, 2);
        before *= groups[axis];
        inside *= shape.at[axis] / groups[axis];
    }
    int64_t vector = ir_type_span(table->type, 2, table->type->rank), after = 1;
    for (int axis = vector_axis + 1; axis < rank; axis++)
        after *= shape.at[axis] / groups[axis];
    x = ir_reshape(b, x, IR_INTS(before, -1, after));
    x = ir_build(b, IR_PALETTE, (struct ir_op *[]){x, table}, 2,
                 &(union ir_attrs){.compressed.vector_axis = 1});
    mil_built(im, x)->name = ir_arena_strdup(&b->graph->arena, im->statement->results[0].name);
    shape.at[vector_axis] *= vector;
    inside *= vector;
    for (int axis = rank - 1; axis >= 0; axis--) {
        before /= groups[axis];
        inside /= shape.at[axis] / groups[axis];
        x = ir_swap_axes(b, ir_reshape(b, x, IR_INTS(before, groups[axis], inside, -1)), 1, 2);
    }
    return ir_reshape(b, x, shape);
}

/* A table is [groups along each axis..., entries, vector]. An index stands for a whole vector,
 * which is laid along `vector_axis`. The form before ios18 is one group, with vectors of 1. */
static struct ir_op *look_up(struct mil_importer *im, struct ir_op *indices, const char *name)
{
    const struct mil_type *lut = mil_required(im, "lut")->type;
    struct ir_type coded = mil_result_type(im, 0);
    int rank = coded.rank, grouped_axes = 0;
    struct ir_ints shape = IR_INTS(1, mil_type_count(lut), 1);
    union ir_attrs attrs = {.compressed.axis = 0};
    need(im, rank > 0 && shape.at[1] > 1, "lut");
    if (!mil_operand(im->statement, "shape")) {
        need(im, lut->rank == rank + 2, "lut");
        int along = mil_axis(im, mil_int(im, "vector_axis", 0), rank);
        attrs.compressed.vector_axis = along;
        shape = IR_INTS(1, lut->dims[rank], lut->dims[rank + 1]);
        need(im, coded.dims[along] % shape.at[2] == 0, name);
        coded.dims[along] /= shape.at[2];
        need(im, ir_shape_equal(indices->type, &coded), name);
        need(im, divides(lut->dims, &coded), "lut");
        for (int axis = 0; axis < rank; axis++) {
            shape.at[0] *= lut->dims[axis];
            grouped_axes += lut->dims[axis] > 1;
            attrs.compressed.axis = lut->dims[axis] > 1 ? axis : attrs.compressed.axis;
        }
    }
    shape.count -= shape.at[2] == 1;
    struct ir_op *table = mil_built(im, import_table(im, shape));
    if (grouped_axes > 1)
        return look_up_by_blocks(im, indices, lut->dims, table, (int)attrs.compressed.vector_axis);
    return ir_build(&im->b, IR_PALETTE, (struct ir_op *[]){indices, table}, 2, &attrs);
}

static struct ir_op *build_palette(struct mil_importer *im)
{
    if (mil_operand(im->statement, "shape"))
        need_declared_shape(im);
    return look_up(im, import_codes(im, "indices"), "indices");
}

static struct ir_op *import_mask(struct mil_importer *im, const char *name)
{
    return mil_built(im, ir_cast(&im->b, import_shaped_codes(im, name), IR_BOOL));
}

/* Where the mask can be read now, a wrong count is an error of this statement. */
static struct ir_op *spread(struct mil_importer *im, struct ir_op *mask, const char *mask_name,
                            const char *name)
{
    struct ir_op *values = import_codes(im, name);
    int64_t marked = 0, count = ir_type_count(values->type);
    const struct mil_var *var = mil_required(im, mask_name);
    struct mil_elements bits = var->value ? mil_elements_of(im, var) : (struct mil_elements){0};
    if (bits.bytes && mil_operand(im->statement, "shape"))
        bits.stored_as = IR_STORE_U1;
    if (mask->opcode == IR_CONST)
        bits =
            (struct mil_elements){.bytes = mask->attrs->constant.data, .stored_as = IR_STORE_BOOL};
    for (int64_t i = 0, end = bits.bytes ? ir_type_count(mask->type) : 0; i < end; i++)
        marked += mil_element(&bits, i) != 0;
    if (bits.bytes && marked != count)
        mil_reject(im, MIL_INVALID, "the mask marks %" PRId64 " elements, but there are %" PRId64,
                   marked, count);
    return mil_built(im,
                     ir_binary(&im->b, IR_SPARSE, mask, ir_reshape(&im->b, values, IR_INTS(-1))));
}

/* coremltools gives the op that spreads elements a mask of its own, equal to the one that chose
 * them.
 */
static bool repeats_mask(struct mil_importer *im, const struct mil_statement *chooser)
{
    const struct mil_var *own = mil_required(im, "mask");
    const struct mil_var *other = mil_operand(
        chooser, chooser->opcode == MIL_SPARSE_BLOCKWISE ? "data_mask" : "indices_mask");
    if (own->def == chooser || !other || !own->value || !other->value)
        return own->def == chooser;
    struct mil_elements a = mil_elements_of(im, own), b = mil_elements_of(im, other);
    bool equal = !a.absent && !b.absent && mil_type_equal(a.type, b.type);
    for (int64_t i = 0; equal && i < a.count; i++)
        equal = mil_element(&a, i) == mil_element(&b, i);
    return equal;
}

static struct ir_op *build_sparse(struct mil_importer *im)
{
    if (mil_operand(im->statement, "shape"))
        need_declared_shape(im);
    const struct mil_var *var = mil_required(im, "nonzero_data");
    struct ir_op *kept = var->value ? NULL : ir_defined_by(mil_value_of(im, var), IR_NONZEROS);
    if (kept && var->def && repeats_mask(im, var->def))
        return ir_select(&im->b, ir_operand(kept, 0), ir_operand(kept, 1),
                         ir_scalar(&im->b, kept->type->dtype, 0));
    struct ir_op *mask = import_mask(im, "mask");
    if (mil_type_count(var->type) > 0)
        return spread(im, mask, "mask", "nonzero_data");
    struct ir_type type = mil_result_type(im, 0);
    return ir_broadcast_to(&im->b, ir_scalar(&im->b, type.dtype, 0), ir_shape_of(&type));
}

/* The two ops that decode only the elements that a mask marks. They give the mask again, and those
 * elements. */
static struct ir_op *build_pruned(struct mil_importer *im)
{
    bool scaled = im->statement->opcode == MIL_SPARSE_BLOCKWISE;
    const char *mask_name = scaled ? "data_mask" : "indices_mask";
    const char *name = scaled ? "nonzero_data" : "indices_nonzero_data";
    if (mil_type_count(mil_required(im, mask_name)->type) !=
        mil_type_count(im->statement->results[0].type))
        mil_reject(im, MIL_UNSUPPORTED, "its table holds vectors");
    struct ir_op *mask = import_mask(im, mask_name), *codes = spread(im, mask, mask_name, name);
    struct ir_op *dense = scaled ? scale_blocks(im, codes, name) : look_up(im, codes, name);
    mil_set_result(im, 0, ir_cast(&im->b, mask, IR_I32));
    mil_set_result(im, 1,
                   ir_build(&im->b, IR_NONZEROS, (struct ir_op *[]){mask, dense}, 2,
                            &(union ir_attrs){.range = {ir_operand(codes, 1)->type->dims[0]}}));
    return NULL;
}

/* Whether a part is in a blob file that is absent, or stands in for a constant that was. */
static bool lacks_a_part(struct mil_importer *im)
{
    const struct mil_statement *statement = im->statement;
    bool lacks = false;
    for (uint32_t i = 0; im->options && i < statement->arg_count + statement->attr_count; i++) {
        const struct mil_var *var = statement->args[i].var;
        if (var->type && var->value && var->value->kind == MIL_BLOB)
            lacks |= mil_elements_of(im, var).absent;
        else if (var->def && !var->value && im->values[var->id])
            lacks |= im->values[var->id]->opcode == IR_WEIGHT;
    }
    return lacks;
}

/* Builds among the derived weights. Without its blob file, a constant is a weight of its own name.
 */
static struct ir_op *import_constexpr(struct mil_importer *im, mil_handler *build)
{
    const struct mil_statement *statement = im->statement;
    for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
        const struct mil_var *var = statement->args[i].var;
        if (var->type && !var->value && !ir_is_static(mil_value_of(im, var)))
            mil_reject(im, MIL_UNSUPPORTED, "'%s' is known only at run time", var->name);
    }
    mil_result_type(im, 0);
    if (!lacks_a_part(im)) {
        im->b.region = im->b.graph->derived;
        struct ir_op *result = build(im);
        im->b.region = im->body;
        return result;
    }
    for (uint32_t i = 0; i < statement->result_count; i++)
        mil_set_result(im, i, mil_stand_in(im, &statement->results[i]));
    return NULL;
}

struct ir_op *mil_import_affine(struct mil_importer *im)
{
    return import_constexpr(im, build_affine);
}

struct ir_op *mil_import_blockwise(struct mil_importer *im)
{
    return import_constexpr(im, build_blockwise);
}

struct ir_op *mil_import_palette(struct mil_importer *im)
{
    return import_constexpr(im, build_palette);
}

struct ir_op *mil_import_sparse(struct mil_importer *im)
{
    return import_constexpr(im, build_sparse);
}

struct ir_op *mil_import_pruned(struct mil_importer *im)
{
    return import_constexpr(im, build_pruned);
}

struct ir_op *mil_import_constexpr_cast(struct mil_importer *im)
{
    struct ir_builder b = im->b;
    struct ir_op *x = mil_tensor(im, "source_val");
    b.region = ir_is_static(x) ? b.graph->derived : b.region;
    return ir_cast(&b, x, mil_result_dtype(im, 0));
}

/* Quantised values. The IR has no small integers, so a compressed constant is expanded here, and a
 * quantised activation is held as i32. */
#include "ir/mil/import/importer.h"

#include <inttypes.h>
#include <math.h>

/* Applies `scale` or `zero_point`, which is a scalar or has an entry for each index of `axis`. */
static struct ir_op *apply(struct mil_importer *im, enum ir_opcode opcode, struct ir_op *x,
                           const char *name)
{
    if (!mil_operand(im->statement, name))
        return x;
    struct ir_op *by = ir_cast(&im->b, mil_tensor(im, name), mil_built(im, x)->type->dtype);
    return ir_binary(&im->b, opcode, x,
                     ir_along_axis(&im->b, by, (int)mil_int(im, "axis", 0), x->type->rank));
}

struct ir_op *mil_import_quantize(struct mil_importer *im)
{
    static const char *const dtypes[] = {"int8", "uint8", NULL};
    struct ir_builder *b = &im->b;
    mil_required(im, "scale");
    double least = mil_choice(im, "output_dtype", dtypes) == 0 ? INT8_MIN : 0;
    struct ir_op *x = apply(im, IR_DIV, ir_cast(b, mil_tensor(im, "input"), IR_F32), "scale");
    /* No zero point brings back more than this, and the compiler sees that fp16 holds the rest. */
    x = ir_unary(b, IR_ROUND, ir_clip(b, x, -2 * UINT8_MAX, 2 * UINT8_MAX));
    x = apply(im, IR_ADD, x, "zero_point");
    return ir_cast(b, ir_clip(b, x, least, least + UINT8_MAX), IR_I32);
}

/* Straight after `quantize` the codes are still at hand as floats, which a kernel can hold. */
struct ir_op *mil_import_dequantize(struct mil_importer *im)
{
    enum ir_dtype dtype = mil_tensor(im, "scale")->type->dtype;
    const struct mil_var *input = mil_required(im, "input");
    struct ir_op *x = mil_value_of(im, input);
    if (input->def && input->def->opcode == MIL_QUANTIZE && x->opcode == IR_CAST)
        x = ir_operand(x, 0);
    x = ir_cast(&im->b, x, dtype);
    return apply(im, IR_MUL, apply(im, IR_SUB, x, "zero_point"), "scale");
}

/* A constant in the making. */
struct expansion {
    const struct mil_var *var;
    struct ir_type type;
    int64_t count;
    bool absent; /* Some part of it is. */
    void *data;
};

static struct expansion begin(struct mil_importer *im, uint32_t result)
{
    struct ir_type type = mil_result_type(im, result);
    return (struct expansion){
        .var = &im->statement->results[result], .type = type, .count = ir_type_count(&type)};
}

static struct mil_elements part(struct mil_importer *im, struct expansion *e, const char *name)
{
    struct mil_elements elements = mil_elements_of(im, mil_required(im, name));
    e->absent |= elements.absent;
    return elements;
}

static void need(struct mil_importer *im, bool fits, const char *name,
                 const struct mil_elements *part)
{
    if (!fits)
        mil_reject(im, MIL_INVALID, "'%s' cannot make %s with %s as its '%s'",
                   im->statement->op_name, mil_spell_type(im->statement->results[0].type).text,
                   mil_spell_type(part->type).text, name);
}

static bool has_shape(const struct mil_elements *part, const struct ir_type *type)
{
    return part->type->rank == type->rank &&
           (!type->rank ||
            !memcmp(part->type->dims, type->dims, (size_t)type->rank * sizeof(int64_t)));
}

/* Makes room for the elements, and says whether they are to be worked out. */
static bool can_expand(struct mil_importer *im, struct expansion *e)
{
    if (!e->absent && im->options)
        e->data = mil_scratch(im, e->count, ir_dtype_bytes(e->type.dtype));
    return e->data != NULL;
}

static struct ir_op *finish(struct mil_importer *im, const struct expansion *e)
{
    return e->data ? ir_constant(&im->b, &e->type, e->data) : mil_stand_in(im, e->var);
}

/* Whether each axis of `type` can be cut into as many equal blocks as `blocks` says. */
static bool divides(const int64_t *blocks, const struct ir_type *type)
{
    for (int axis = 0; axis < type->rank; axis++) {
        if (blocks[axis] < 1 || type->dims[axis] % blocks[axis])
            return false;
    }
    return true;
}

/* The row-major number of the block that holds an element. */
static int64_t block_of(int64_t index, const struct ir_type *type, const int64_t *blocks)
{
    int64_t block = 0, step = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        if (blocks[axis] > 1)
            block += index % type->dims[axis] / (type->dims[axis] / blocks[axis]) * step;
        step *= blocks[axis];
        index /= type->dims[axis];
    }
    return block;
}

static double of_block(const struct mil_elements *part, int64_t block)
{
    return part->count == 0 ? 0 : mil_element(part, part->count == 1 ? 0 : block);
}

static struct ir_op *shift_and_scale(struct mil_importer *im, struct expansion *e,
                                     const struct mil_elements *data,
                                     const struct mil_elements *offset,
                                     const struct mil_elements *scale, const int64_t *blocks)
{
    for (int64_t i = 0, count = can_expand(im, e) ? e->count : 0; i < count; i++) {
        int64_t block = block_of(i, &e->type, blocks);
        ir_store_element(e->type.dtype, e->data, i,
                         of_block(scale, block) * (mil_element(data, i) - of_block(offset, block)));
    }
    return finish(im, e);
}

struct ir_op *mil_import_affine(struct mil_importer *im)
{
    struct expansion e = begin(im, 0);
    struct mil_elements data = part(im, &e, "quantized_data");
    struct mil_elements zero_point = part(im, &e, "zero_point");
    struct mil_elements scale = part(im, &e, "scale");
    need(im, has_shape(&data, &e.type), "quantized_data", &data);
    int axis = mil_axis(im, mil_int(im, "axis", 0), e.type.rank);
    int64_t blocks[IR_MAX_RANK] = {1, 1, 1, 1, 1, 1};
    blocks[axis] = e.type.dims[axis];
    need(im, scale.count == 1 || scale.count == blocks[axis], "scale", &scale);
    need(im, zero_point.count == 1 || zero_point.count == blocks[axis], "zero_point", &zero_point);
    return shift_and_scale(im, &e, &data, &zero_point, &scale, blocks);
}

/* Checks the scales against the tensor that they divide, and reads the offsets if there are any. */
static struct mil_elements read_offset(struct mil_importer *im, struct expansion *e,
                                       const struct mil_elements *scale, const struct ir_type *type)
{
    struct mil_elements offset = {0};
    need(im, scale->type->rank == type->rank && divides(scale->type->dims, type), "scale", scale);
    if (mil_operand(im->statement, "offset")) {
        offset = part(im, e, "offset");
        need(im, offset.count == scale->count, "offset", &offset);
    }
    return offset;
}

struct ir_op *mil_import_blockwise(struct mil_importer *im)
{
    struct expansion e = begin(im, 0);
    struct mil_elements data = part(im, &e, "data"), scale = part(im, &e, "scale");
    need(im, has_shape(&data, &e.type), "data", &data);
    struct mil_elements offset = read_offset(im, &e, &scale, &e.type);
    return shift_and_scale(im, &e, &data, &offset, &scale, scale.type->dims);
}

/* Before ios18, small integers come packed in a uint8 tensor. This reads them as what they are. */
static void unpack(struct mil_importer *im, const char *name, struct mil_elements *packed, int bits,
                   int64_t count)
{
    enum ir_storage scalar = IR_STORE_U1;
    while (scalar < IR_STORE_U8 && ir_encodings[scalar].bits != bits)
        scalar++;
    need(im,
         packed->stored_as == IR_STORE_U8 && ir_encodings[scalar].bits == bits &&
             packed->count == (count * bits + 7) / 8,
         name, packed);
    if (packed->numbers) {
        unsigned char *bytes = mil_scratch(im, packed->count, 1);
        for (int64_t i = 0; i < packed->count; i++)
            bytes[i] = (unsigned char)packed->numbers[i];
        packed->bytes = bytes;
        packed->numbers = NULL;
    }
    packed->stored_as = scalar;
    packed->count = count;
}

static void need_declared_shape(struct mil_importer *im, const struct expansion *e)
{
    struct ir_ints shape = mil_ints_of(im, "shape", e->type.rank, 0);
    if (memcmp(shape.at, e->type.dims, (size_t)shape.count * sizeof(int64_t)) != 0)
        mil_reject(im, MIL_INVALID, "'%s' has the shape %s, but its result is declared %s",
                   im->statement->op_name, ir_spell_list(shape.at, shape.count).text,
                   mil_spell_type(im->statement->results[0].type).text);
}

/* A table is [groups along each axis..., entries, vector]. An index stands for a whole vector,
 * which is laid along `vector_axis`. The form before ios18 is one group, with vectors of 1. */
struct ir_op *mil_import_palette(struct mil_importer *im)
{
    struct expansion e = begin(im, 0);
    struct mil_elements indices = part(im, &e, "indices");
    struct mil_elements lut = part(im, &e, "lut");
    int rank = e.type.rank, axis = 0;
    int64_t groups[IR_MAX_RANK] = {1, 1, 1, 1, 1, 1}, entries = lut.count, vector = 1;
    need(im, rank > 0 && lut.count > 1, "lut", &lut);
    if (mil_operand(im->statement, "shape")) {
        need_declared_shape(im, &e);
        unpack(im, "indices", &indices, (int)ceil(log2((double)entries)), e.count);
    } else {
        need(im, lut.type->rank == rank + 2 && divides(lut.type->dims, &e.type), "lut", &lut);
        memcpy(groups, lut.type->dims, (size_t)rank * sizeof(int64_t));
        entries = lut.type->dims[rank];
        vector = lut.type->dims[rank + 1];
        axis = mil_axis(im, mil_int(im, "vector_axis", 0), rank);
        struct ir_type coded = e.type;
        coded.dims[axis] /= vector;
        need(im, has_shape(&indices, &coded) && indices.count * vector == e.count, "indices",
             &indices);
    }

    int64_t inner = ir_type_span(&e.type, axis + 1, rank);
    for (int64_t i = 0, count = can_expand(im, &e) ? e.count : 0; i < count; i++) {
        double index = mil_element(&indices, i / inner / vector * inner + i % inner);
        need(im, index >= 0 && index < (double)entries, "lut", &lut);
        int64_t entry = block_of(i, &e.type, groups) * entries + (int64_t)index;
        ir_store_element(e.type.dtype, e.data, i,
                         mil_element(&lut, entry * vector + i / inner % vector));
    }
    return finish(im, &e);
}

struct ir_op *mil_import_sparse(struct mil_importer *im)
{
    struct expansion e = begin(im, 0);
    struct mil_elements nonzero = part(im, &e, "nonzero_data");
    struct mil_elements mask = part(im, &e, "mask");
    if (mil_operand(im->statement, "shape")) {
        need_declared_shape(im, &e);
        unpack(im, "mask", &mask, 1, e.count);
    } else {
        need(im, has_shape(&mask, &e.type), "mask", &mask);
    }
    if (!can_expand(im, &e))
        return finish(im, &e);
    int64_t used = 0;
    for (int64_t i = 0; i < e.count; i++) {
        if (mil_element(&mask, i) != 0 && used++ < nonzero.count)
            ir_store_element(e.type.dtype, e.data, i, mil_element(&nonzero, used - 1));
    }
    if (used != nonzero.count)
        mil_reject(im, MIL_INVALID, "the mask marks %" PRId64 " elements, but there are %" PRId64,
                   used, nonzero.count);
    return finish(im, &e);
}

/* The two ops that expand only the elements that a mask marks. They give the mask again, and those
 * elements. Sets the shape that the mask has. */
static struct mil_elements pass_mask_on(struct mil_importer *im, struct expansion *e,
                                        const char *name, struct ir_type *out_dense)
{
    *out_dense = mil_result_type(im, 0);
    struct mil_elements mask = part(im, e, name);
    if (!has_shape(&mask, out_dense))
        mil_reject(im, MIL_UNSUPPORTED, "its table holds vectors");
    mil_set_result(im, 0, mil_tensor(im, name));
    return mask;
}

/* The index in the dense tensor of the marked element after `index`. */
static int64_t next_marked(struct mil_importer *im, const struct mil_elements *mask, int64_t index)
{
    while (++index < mask->count && mil_element(mask, index) == 0)
        continue;
    if (index == mask->count)
        mil_reject(im, MIL_INVALID, "the mask marks fewer elements than there are");
    return index;
}

struct ir_op *mil_import_sparse_palette(struct mil_importer *im)
{
    struct expansion e = begin(im, 1);
    struct ir_type dense;
    struct mil_elements mask = pass_mask_on(im, &e, "indices_mask", &dense);
    struct mil_elements indices = part(im, &e, "indices_nonzero_data"), lut = part(im, &e, "lut");
    need(im, indices.count == e.count, "indices_nonzero_data", &indices);
    need(im,
         lut.type->rank == dense.rank + 2 && divides(lut.type->dims, &dense) &&
             lut.type->dims[dense.rank + 1] == 1,
         "lut", &lut);
    int64_t entries = lut.type->dims[dense.rank];
    for (int64_t i = 0, at = -1, count = can_expand(im, &e) ? e.count : 0; i < count; i++) {
        double index = mil_element(&indices, i);
        need(im, index >= 0 && index < (double)entries, "lut", &lut);
        at = next_marked(im, &mask, at);
        ir_store_element(
            e.type.dtype, e.data, i,
            mil_element(&lut, block_of(at, &dense, lut.type->dims) * entries + (int64_t)index));
    }
    mil_set_result(im, 1, finish(im, &e));
    return NULL;
}

struct ir_op *mil_import_sparse_blockwise(struct mil_importer *im)
{
    struct expansion e = begin(im, 1);
    struct ir_type dense;
    struct mil_elements mask = pass_mask_on(im, &e, "data_mask", &dense);
    struct mil_elements data = part(im, &e, "nonzero_data"), scale = part(im, &e, "scale");
    struct mil_elements offset = read_offset(im, &e, &scale, &dense);
    need(im, data.count == e.count, "nonzero_data", &data);
    for (int64_t i = 0, at = -1, count = can_expand(im, &e) ? e.count : 0; i < count; i++) {
        at = next_marked(im, &mask, at);
        int64_t block = block_of(at, &dense, scale.type->dims);
        ir_store_element(e.type.dtype, e.data, i,
                         of_block(&scale, block) *
                             (mil_element(&data, i) - of_block(&offset, block)));
    }
    mil_set_result(im, 1, finish(im, &e));
    return NULL;
}

struct ir_op *mil_import_constexpr_cast(struct mil_importer *im)
{
    return ir_cast(&im->b, mil_tensor(im, "source_val"), mil_result_dtype(im, 0));
}

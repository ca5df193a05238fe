/* The importer leaves compressed constants among the derived weights, where no back end looks. */
#include "runtime/load/compressed.h"

#include "ir/build.h"
#include "ir/diag/error.h"
#include "ir/weights/derive.h"

#include <string.h>

struct resolver {
    struct ir_builder b;
    struct ir_checkpoint parts; /* The import's weights, as they lie in the blob. */
    struct ir_deriver *deriver;
    const struct rt_compressed **kept;
    struct ir_error *err;
};

/* In runs of a fixed length, which compilers turn into vectors. */
static void scale_codes(const int8_t *restrict codes, float scale, int64_t count,
                        float *restrict out)
{
    enum { RUN = 16 };
    int64_t i = 0;
    for (; i + RUN <= count; i += RUN)
        for (int j = 0; j < RUN; j++)
            out[i + j] = scale * (float)codes[i + j];
    for (; i < count; i++)
        out[i] = scale * (float)codes[i];
}

/* Eight codes are `bits` bytes, which is a constant wherever it matters. */
static inline void look_up_eights(int bits, const uint8_t *bytes, const float *table,
                                  int64_t eights, float *out)
{
    for (; eights > 0; eights--, bytes += bits, out += 8) {
        uint64_t codes = 0;
        memcpy(&codes, bytes, (size_t)bits);
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            out[i] = table[codes >> i * bits & ((1U << bits) - 1)];
    }
}

void rt_compressed_row(const struct rt_compressed *weight, int64_t row, float *out)
{
    int64_t first = row * weight->columns;
    if (weight->scales) {
        scale_codes((const int8_t *)weight->codes + first, weight->scales[row], weight->columns,
                    out);
        return;
    }
    int bits = ir_encodings[weight->storage].bits;
    const float *table = weight->tables + (row / weight->group_rows << bits);
    const uint8_t *bytes = (const uint8_t *)weight->codes + first * bits / 8;
    int64_t eights = first * bits % 8 ? 0 : weight->columns / 8;
    if (bits == 4)
        look_up_eights(4, bytes, table, eights, out);
    else if (bits == 8)
        look_up_eights(8, bytes, table, eights, out);
    else if (bits == 6)
        look_up_eights(6, bytes, table, eights, out);
    else
        look_up_eights(bits, bytes, table, eights, out);
    for (int64_t i = 8 * eights; i < weight->columns; i++)
        out[i] = table[(int)ir_storage_load(weight->storage, weight->codes, first + i)];
}

static bool add_parts(struct resolver *r, const struct rt_source *source,
                      const struct mil_import *import)
{
    for (size_t i = 0; i < import->weight_count; i++) {
        const struct mil_weight *weight = &import->weights[i];
        const void *data;
        if (!rt_find_weight(source, weight, &data, r->err))
            return false;
        struct ir_tensor part = ir_tensor_borrow(weight->op->type, weight->storage, data);
        if (!ir_checkpoint_add_tensor(&r->parts, weight->op->attrs->weight.name, &part, r->err))
            return false;
    }
    return true;
}

static bool derive(struct resolver *r, const struct ir_op *op, enum ir_dtype dtype, void *out)
{
    return ir_deriver_select(r->deriver, op, r->err) &&
           ir_deriver_fill(r->deriver, ir_storage_of(dtype), out, r->err);
}

/* The codes of a constant that fits struct rt_compressed, or NULL. */
static const struct ir_array *codes_by_row(const struct resolver *r, const struct ir_op *op)
{
    const struct ir_op *codes = ir_operand(op, 0), *meaning = ir_operand(op, 1);
    if ((op->opcode != IR_DEQUANTIZE && op->opcode != IR_PALETTE) || op->operand_count != 2 ||
        codes->opcode != IR_WEIGHT || op->type->rank < 2 || !ir_dtype_is_float(op->type->dtype))
        return NULL;
    const struct ir_array *array = &ir_checkpoint_find(&r->parts, codes->attrs->weight.name)->array;
    const struct ir_type *type = meaning->type;
    const struct ir_encoding *encoding = &ir_encodings[array->storage];
    bool fits = op->opcode == IR_DEQUANTIZE
                    ? array->storage == IR_STORE_I8 && ir_type_count(type) == type->dims[0]
                    : type->rank == 2 && encoding->kind == IR_NUMBER_UNSIGNED &&
                          type->dims[1] == 1 << encoding->bits &&
                          (type->dims[0] == 1 || op->attrs->compressed.axis == 0);
    return fits ? array : NULL;
}

static struct ir_op *keep(struct resolver *r, const struct ir_op *op, const struct ir_array *codes)
{
    struct ir_arena *arena = &r->b.graph->arena;
    const struct ir_op *meaning = ir_operand(op, 1);
    int64_t rows = op->type->dims[0], groups = meaning->type->dims[0];
    bool scaled = op->opcode == IR_DEQUANTIZE;
    size_t count = (size_t)(scaled ? rows : ir_type_count(meaning->type));
    float *numbers = ir_arena_array(arena, count, sizeof *numbers);
    struct rt_compressed *weight = ir_arena_alloc(arena, sizeof *weight);
    if (!numbers || !weight || !derive(r, meaning, IR_F32, numbers))
        return NULL;
    for (int64_t row = rows - 1; scaled && row > 0; row--)
        numbers[row] = numbers[row / (rows / groups)];
    *weight = (struct rt_compressed){.storage = codes->storage,
                                     .codes = codes->data,
                                     .rows = rows,
                                     .columns = ir_type_count(op->type) / rows,
                                     .scales = scaled ? numbers : NULL,
                                     .tables = scaled ? NULL : numbers,
                                     .group_rows = scaled ? 1 : rows / groups};
    union ir_attrs attrs = {.weight = {op->name ? op->name : "compressed", .type = *op->type}};
    struct ir_op *stand_in = ir_build(&r->b, IR_WEIGHT, NULL, 0, &attrs);
    if (stand_in != r->b.graph->poison)
        r->kept[stand_in->id] = weight;
    return stand_in;
}

static struct ir_op *expand(struct resolver *r, const struct ir_op *op)
{
    struct ir_tensor dense;
    struct ir_op *constant = NULL;
    if (ir_tensor_create(&dense, op->type, ir_storage_of(op->type->dtype), r->err) &&
        derive(r, op, op->type->dtype, dense.data))
        constant = ir_constant(&r->b, op->type, dense.data);
    ir_tensor_release(&dense);
    return constant;
}

/* The deriver knows only the ops that were there at first, so other derived ops keep their operand.
 */
static bool resolve(struct resolver *r, struct ir_op *op)
{
    struct ir_op *resolved = NULL;
    ir_for_each_use (use, op) {
        if (use->user->region == op->region)
            continue;
        if (!resolved) {
            const struct ir_array *codes = r->kept ? codes_by_row(r, op) : NULL;
            resolved = codes ? keep(r, op, codes) : expand(r, op);
        }
        if (r->b.graph->arena.failed)
            return ir_fail_memory(r->err);
        if (!resolved)
            return ir_fail_in(r->err, "constant '%s'", op->name ? op->name : "");
        ir_use_set(use, resolved);
    }
    return true;
}

static void erase_parts(struct mil_import *import)
{
    ir_for_each_op_reverse (op, import->graph->derived)
        ir_op_erase(op);
    size_t count = 0;
    for (size_t i = 0; i < import->weight_count; i++) {
        if (import->weights[i].op->uses)
            import->weights[count++] = import->weights[i];
        else
            ir_op_erase(import->weights[i].op);
    }
    import->weight_count = count;
}

bool rt_resolve_compressed(const struct rt_source *source, struct mil_import *import,
                           const struct rt_compressed ***out_kept, struct ir_error *err)
{
    struct ir_graph *graph = import->graph;
    struct ir_diags diags = ir_diags_into_error(err);
    struct resolver r = {.b = {.graph = graph, .diags = &diags}, .err = err};
    if (out_kept) {
        /* Each op is replaced once at most. */
        *out_kept = r.kept = (const struct rt_compressed **)ir_arena_array(
            &graph->arena, 2 * (size_t)graph->op_id_limit, sizeof(void *));
        if (!r.kept)
            return ir_fail_memory(err);
    }
    if (!graph->derived->first)
        return true;
    bool ok = add_parts(&r, source, import) &&
              ((r.deriver = ir_deriver_create(graph, &r.parts)) || ir_fail_memory(err));
    ir_for_each_op (op, graph->derived)
        ok = ok && resolve(&r, op);
    ir_deriver_destroy(r.deriver);
    ir_checkpoint_fini(&r.parts);
    if (ok)
        erase_parts(import);
    return ok;
}

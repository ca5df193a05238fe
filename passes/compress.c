/* Compresses the weights that --compress names. It reads no weight to do so: the codes, scales and
 * tables are derived, so the runtime works them out again for new weights.
 *
 * It comes before any pass folds a gain or a scale into a weight. So a weight has the same values
 * in every graph that reads it, and its statistics are those of the model as it was written. */
#include "ir/eval/moments.h"
#include "ir/mil/lower.h"
#include "ir/weights/derive.h"
#include "passes/common/derive.h"
#include "passes/common/ports.h"
#include "passes/compress/reader.h"
#include "passes/compress/rules.h"
#include "passes/pass.h"

#include <fnmatch.h>
#include <math.h>

enum { MAX_MOVES = 16, MASK_MAGNITUDE = 10000 };

static bool only_rearranges(const struct ir_op *op)
{
    return op->opcode == IR_RESHAPE || op->opcode == IR_TRANSPOSE ||
           (op->opcode == IR_CAST && ir_dtype_is_float(ir_operand(op, 0)->type->dtype));
}

/* Where an axis of such an op lies in its operand, or COMPRESS_NO_AXIS. */
static int axis_before(const struct ir_op *op, int axis)
{
    const struct ir_type *from = ir_operand(op, 0)->type;
    if (op->opcode != IR_RESHAPE)
        return op->opcode == IR_TRANSPOSE ? (int)op->attrs->transpose.perm.at[axis] : axis;
    for (int i = 0; i < from->rank; i++)
        if (from->dims[i] == op->type->dims[axis] &&
            ir_type_span(from, 0, i) == ir_type_span(op->type, 0, axis))
            return i;
    return COMPRESS_NO_AXIS;
}

struct ir_op *compress_candidate(const struct ir_op *op, int operand, int *out_axis)
{
    struct compress_reader reader;
    struct ir_op *value = ir_operand(op, operand);
    if (!compress_reader_of(op, operand, &reader) || !ir_dtype_is_float(value->type->dtype) ||
        ir_type_count(value->type) < COMPRESS_MIN_ELEMENTS)
        return NULL;
    *out_axis = reader.channel_axis;
    for (int i = 0; i < MAX_MOVES && only_rearranges(value); i++) {
        int axis = axis_before(value, *out_axis);
        if (axis == COMPRESS_NO_AXIS)
            break;
        *out_axis = axis;
        value = ir_operand(value, 0);
    }
    return pass_can_hoist(value) ? value : NULL;
}

const struct compress_rule *compress_rule_for(const struct pass_compression *compression,
                                              const char *name)
{
    for (size_t i = compression->rule_count; i-- > 0;) {
        const char *pattern = compression->rules[i].pattern;
        if (!pattern || strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0)
            return &compression->rules[i];
    }
    return NULL;
}

/* It hides things with huge numbers, or has only two values. */
static bool is_mask(const struct ir_tensor *values)
{
    enum { CHUNK = 1024 };
    float chunk[CHUNK], first = (float)ir_tensor_get(values, 0), second = first;
    bool has_more = false, hides = false;
    for (int64_t at = 0, count = ir_tensor_count(values); at < count && !hides; at += CHUNK) {
        ir_tensor_read(values, at, ir_min(CHUNK, count - at), IR_STORE_F32, chunk);
        for (int64_t i = 0; i < ir_min(CHUNK, count - at); i++) {
            hides |= !(fabsf(chunk[i]) < MASK_MAGNITUDE);
            second = second == first ? chunk[i] : second;
            has_more |= chunk[i] != first && chunk[i] != second;
        }
    }
    return hides || !has_more;
}

/* Imported models name their masks like weights, so this looks at those that could be one. What is
 * computed from no weight, such as a table of angles, is left alone too. */
static bool is_learned(const struct pass_context *cx, const struct ir_op *value,
                       const struct ir_op *reader)
{
    const struct ir_checkpoint *weights = cx->options->compression->weights;
    const struct ir_op *origin = compress_origin(value);
    if (origin->opcode == IR_CONST) {
        struct ir_tensor values = ir_tensor_borrow(origin->type, ir_storage_of(origin->type->dtype),
                                                   origin->attrs->constant.data);
        return ir_type_count(origin->type) >= ir_type_count(value->type) && !is_mask(&values);
    }
    if (origin->opcode != IR_WEIGHT)
        return origin->opcode != IR_RANGE;
    struct ir_tensor values = {0};
    bool masks = origin == value && (reader->opcode == IR_GATHER || reader->opcode == IR_MATMUL) &&
                 weights && ir_checkpoint_find(weights, origin->attrs->weight.name) &&
                 ir_weight_load(origin, weights, &values, &(struct ir_error){0}) &&
                 is_mask(&values);
    ir_tensor_release(&values);
    return !masks;
}

/* Whether a weight has arrived in a form that the engine takes, with no more bits than these. */
static bool is_small_enough(const struct ir_op *origin, int bits)
{
    if (!ir_opcode_is(origin->opcode, IR_OP_COMPRESSED))
        return false;
    const struct ir_type *meaning = ir_operand(origin, 1)->type;
    if (origin->opcode == IR_PALETTE)
        return ir_index_bits(meaning->dims[1]) <= bits * ir_type_span(meaning, 2, meaning->rank);
    if (origin->opcode == IR_SPARSE)
        return 16 * meaning->dims[0] <= (bits - 1) * ir_type_count(origin->type);
    if (ir_operand(origin, 0)->type->dtype != IR_I32)
        return is_small_enough(compress_origin(ir_operand(origin, 0)), bits);
    bool by_channel = ir_type_count(meaning) == 1;
    for (int axis = 0; axis < meaning->rank; axis++)
        by_channel |= meaning->dims[axis] == ir_type_count(meaning) &&
                      meaning->dims[axis] == origin->type->dims[axis];
    return by_channel && origin->attrs->compressed.bits <= bits;
}

/* Whether keep-compressed can follow the steps from a compressed weight to this value. */
static bool only_moves_and_scales(const struct ir_op *value)
{
    for (int i = 0; i < MAX_MOVES && value; i++, value = compress_main_operand(value)) {
        enum ir_opcode opcode = value->opcode;
        if (ir_opcode_is(opcode, IR_OP_COMPRESSED))
            return true;
        if (!only_rearranges(value) && opcode != IR_SLICE && opcode != IR_JOIN &&
            opcode != IR_MUL && opcode != IR_DIV && !mil_pruned_codes(value))
            break;
    }
    return false;
}

struct job {
    struct pass_context *cx;
    struct ir_builder b; /* Among the derived weights. */
    const char *name;
    const struct ir_encoding *form;
    enum ir_dtype dtype;
    struct ir_op *matrix; /* In f32, with a row for each channel. */
    int64_t rows, columns;
};

static struct ir_op *named(const struct job *j, struct ir_op *op)
{
    if (op != j->b.graph->poison)
        op->name = j->name;
    return op;
}

/* The largest magnitude of each row times a factor, as it is stored. It is never 0. */
static struct ir_op *row_scales(struct job *j, double factor, double most)
{
    struct ir_op *peak = ir_reduce(&j->b, IR_REDUCE_MAX, ir_unary(&j->b, IR_ABS, j->matrix), 1);
    peak = ir_with_number(&j->b, IR_MUL, peak, factor);
    return ir_cast(&j->b, ir_clip(&j->b, peak, j->dtype == IR_F16 ? 0x1p-24 : 0x1p-100, most),
                   j->dtype);
}

static struct ir_op *divided_by(struct job *j, struct ir_op *scales)
{
    return ir_binary(&j->b, IR_DIV, j->matrix, ir_cast(&j->b, scales, IR_F32));
}

static struct ir_op *as_integers(struct job *j)
{
    struct ir_op *scales = row_scales(j, 1.0 / INT8_MAX, INFINITY);
    struct ir_op *codes = ir_unary(&j->b, IR_ROUND, divided_by(j, scales));
    codes = ir_cast(&j->b, ir_clip(&j->b, codes, -INT8_MAX, INT8_MAX), IR_I32);
    return named(j, ir_binary(&j->b, IR_DEQUANTIZE, codes, scales));
}

/* The fewest rows that divide the matrix, and whose table is small beside their indices. All rows
 * share one table before ios18, and where `tile` would cut through the groups. */
static int64_t rows_of_a_group(const struct job *j)
{
    int64_t table_bits = 16 << j->form->bits, rows = j->form->group_rows;
    rows = ir_max(rows, ir_div_up(8 * table_bits, j->columns * j->form->bits));
    while (rows < j->rows && j->rows % rows)
        rows++;
    bool is_cut = j->rows > ir_target_max_axis(j->cx->target) && rows % j->form->group_rows;
    return is_cut || ir_opset_number(j->cx->target->opset) < 18 ? j->rows : ir_min(rows, j->rows);
}

static struct ir_op *find_moments(struct job *j)
{
    const struct ir_checkpoint *weights = j->cx->options->compression->weights;
    const char *name = ir_arena_printf(&j->cx->scratch, "%s" COMPRESS_MOMENTS_SUFFIX, j->name);
    const struct ir_named_array *tensor =
        weights && name ? ir_checkpoint_find(weights, name) : NULL;
    union ir_attrs attrs = {.weight = {name, ir_moments_type(j->columns), .init = IR_INIT_ZEROS}};
    if (tensor && !ir_array_fits(&tensor->array, &attrs.weight.type))
        ir_report(j->b.diags, IR_WARNING, j->b.loc,
                  "the statistics of '%s' are for another number of inputs, and are not used",
                  j->name);
    else if (tensor)
        return ir_build(&j->b, IR_WEIGHT, NULL, 0, &attrs);
    return NULL;
}

/* Rows that share a table are first brought to one size, where the reader can scale them back. */
static struct ir_op *as_palette(struct job *j, bool scaled)
{
    struct ir_builder *b = &j->b;
    double peak = INT8_MAX * compress_neutral_unit(j->columns, INT8_MAX);
    struct ir_op *scales = scaled ? row_scales(j, 1 / peak, 0x1p15) : NULL;
    struct ir_op *x = scales ? divided_by(j, scales) : j->matrix, *moments = find_moments(j);
    union ir_attrs attrs = {.compressed = {j->form->bits, .group_rows = rows_of_a_group(j)}};
    struct ir_op *table =
        ir_build(b, IR_FIT_PALETTE, (struct ir_op *[]){x, moments}, moments ? 2 : 1, &attrs);
    table = ir_cast(b, table, j->dtype);
    struct ir_op *operands[] = {x, ir_cast(b, table, IR_F32), NULL};
    if (moments)
        operands[2] =
            ir_build(b, IR_ERROR_FEEDBACK, &moments, 1, &(union ir_attrs){.range = {j->columns}});
    struct ir_op *indices = ir_build(b, IR_NEAREST_ENTRY, operands, moments ? 3 : 2, NULL);
    struct ir_op *palette = named(j, ir_binary(b, IR_PALETTE, indices, table));
    return scales ? ir_binary(b, IR_MUL, palette, scales) : palette;
}

/* What is to stand for a value, which may be the value itself. */
static struct ir_op *compress(struct pass_context *cx, struct ir_op *value, int axis,
                              const struct ir_op *user, int operand)
{
    struct job j = {cx,
                    {cx->graph, cx->b->diags, cx->graph->derived, .loc = value->loc},
                    compress_name_of(value),
                    .dtype = value->type->dtype,
                    .rows = value->type->dims[axis]};
    const struct compress_rule *rule = compress_rule_for(cx->options->compression, j.name);
    if (!rule || rule->form == IR_STORE_F16 || pass_is_weight_input(cx, value))
        return value;
    j.form = &ir_encodings[rule->form];
    j.columns = ir_type_count(value->type) / j.rows;
    if (j.columns < 4 ||
        (only_moves_and_scales(value) && is_small_enough(compress_origin(value), j.form->bits)))
        return value;
    if (!is_learned(cx, value, user)) {
        pass_remark(cx, value->loc, "'%s' is a mask or a computed table, and is left alone",
                    j.name);
        return value;
    }
    pass_hoist(cx, value);
    struct ir_op *turned = ir_swap_axes(&j.b, value, 0, axis);
    j.matrix = ir_cast(&j.b, ir_reshape(&j.b, turned, IR_INTS(j.rows, j.columns)), IR_F32);
    struct compress_reader reader;
    compress_reader_of(user, operand, &reader);
    struct ir_op *matrix = j.form->grouping == IR_GROUPING_SCALED
                               ? as_integers(&j)
                               : as_palette(&j, reader.result_axis != COMPRESS_NO_AXIS);
    return ir_swap_axes(&j.b, ir_reshape(&j.b, matrix, ir_shape_of(turned->type)), 0, axis);
}

/* Takes the steps from `value` to `operand` again, from its replacement. Other readers of the value
 * keep it as it was. */
static struct ir_op *replay(struct ir_builder *b, struct ir_op *operand, const struct ir_op *value,
                            struct ir_op *replacement)
{
    if (operand == value)
        return replacement;
    struct ir_op *x = replay(b, ir_operand(operand, 0), value, replacement);
    return ir_build_like(b, operand, &x);
}

/* A value's first reader decides its channels, so a backward pass sees what the forward one saw. */
static void compress_operand(struct pass_context *cx, struct ir_op *op, int operand)
{
    int axis;
    struct ir_op *value = compress_candidate(op, operand, &axis);
    if (!value)
        return;
    struct ir_op *replacement = pass_table_get(&cx->notes, value);
    if (!replacement) {
        replacement = compress(cx, value, axis, op, operand);
        pass_table_set(cx, &cx->notes, value, replacement);
    }
    struct ir_builder b = {cx->graph, cx->b->diags, cx->graph->derived, .loc = op->loc};
    if (replacement == value)
        return;
    ir_use_set(&op->operands[operand], replay(&b, ir_operand(op, operand), value, replacement));
    cx->changed = true;
}

static void run(struct pass_context *cx)
{
    if (!cx->options->compression || !cx->options->compression->rule_count)
        return;
    ir_for_each_region (region, cx->graph) {
        /* Hoisting moves only ops that come before the one at hand. */
        for (struct ir_op *op = region->first; op && ir_region_is_program(region); op = op->next)
            for (int i = 0; i < op->operand_count; i++)
                compress_operand(cx, op, i);
    }
    ir_for_each_region (region, cx->graph)
        ir_for_each_op_reverse (op, region)
            if (!op->uses && only_rearranges(op))
                ir_op_erase(op);
}

const struct pass pass_compress = {"compress", "Compresses the weights that --compress names.",
                                   .required = true, .run = run};

/* Gives programs their compressed weights in forms that the target stores.
 *
 * The other passes transpose, cut and scale a compressed weight like any other, which by itself
 * would expand it. Here those steps are done to its parts instead. A product is linear, so a scale
 * that the stored form cannot hold moves to the product's input or to its result:
 *
 *     conv(x, palette * gain * scale) + bias  =  conv(x * gain, palette) * scale + bias */
#include "ir/compose/layout.h"
#include "ir/mil/lower.h"
#include "passes/common/derive.h"
#include "passes/compress/parts.h"
#include "passes/compress/reader.h"
#include "passes/pass.h"

enum { MIN_CENTRED_INPUTS = 16 };

/* What is known of a derived op that depends on a compressed weight. */
struct note {
    const struct ir_op *source; /* That weight. */
    bool has_parts;
    struct compress_parts parts;
    /* Of the source: how its readers have fared. */
    const char *name;
    bool kept, leaves_engine;
    const char *obstacle;
};

/* One operand, on its way to a stored form. All but the weight may be NULL. */
struct plan {
    struct pass_context *cx;
    struct ir_builder b; /* Among the derived weights. */
    const struct ir_op *user;
    int operand;
    const struct ir_type *type;
    struct compress_reader reader;
    struct compress_parts parts;
    struct ir_op *weight;
    struct ir_op *before, *after; /* Scales for the input and for the result, in f32. */
    struct ir_op *offset;         /* To be taken from each channel, in multiples of `unit`. */
    double unit;
    bool leaves_engine;
    struct ir_op *whole; /* The weight with that offset and the later scale in it. */
};

static struct note *note_of(const struct pass_context *cx, const struct ir_op *op)
{
    return pass_table_get(&cx->notes, op);
}

static void take_note(struct pass_context *cx, struct ir_op *op)
{
    const struct ir_op *source = NULL;
    for (int i = op->operand_count - 1; i >= 0; i--)
        if (note_of(cx, ir_operand(op, i)))
            source = note_of(cx, ir_operand(op, i))->source;
    if (ir_opcode_is(op->opcode, IR_OP_COMPRESSED))
        source = op;
    struct note *note = source ? pass_alloc(cx, 1, sizeof *note) : NULL;
    const struct compress_parts **operands =
        note ? pass_alloc(cx, (size_t)op->operand_count, sizeof(void *)) : NULL;
    if (!operands)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        const struct note *below = note_of(cx, ir_operand(op, i));
        operands[i] = below && below->has_parts ? &below->parts : NULL;
    }
    struct ir_builder b = {cx->graph, cx->b->diags, cx->graph->derived, .loc = op->loc};
    note->source = source;
    note->name = source == op ? compress_name_of(op) : NULL;
    note->has_parts = compress_parts_of(&b, op, operands, &note->parts);
    pass_table_set(cx, &cx->notes, op, note);
}

/* A constant, if a few steps on small constants lead to the value. */
static struct ir_op *folded(struct plan *p, struct ir_op *value, int depth)
{
    struct ir_op *operands[2];
    if (value->operand_count == 0 || value->operand_count > 2 || depth == 0)
        return value;
    for (int i = 0; i < value->operand_count; i++)
        if ((operands[i] = folded(p, ir_operand(value, i), depth - 1))->opcode != IR_CONST)
            return value;
    struct ir_op *constant = pass_fold(p->cx, ir_build_like(&p->b, value, operands));
    return constant ? constant : value;
}

static struct ir_op *scalar(struct plan *p, enum ir_dtype dtype, double number)
{
    union {
        float f32;
        uint16_t f16;
    } element;
    ir_store_element(dtype, &element, 0, number);
    return ir_constant(&p->b, &(struct ir_type){dtype, p->type->rank, {1, 1, 1, 1, 1, 1}},
                       &element);
}

static struct ir_op *marked_only(struct plan *p, struct ir_op *dense)
{
    struct ir_op *mask = p->parts.mask;
    if (!mask || (dense->opcode == IR_SPARSE && ir_operand(dense, 0) == mask))
        return dense;
    struct ir_op *values = ir_build(&p->b, IR_NONZEROS, (struct ir_op *[]){mask, dense}, 2,
                                    &(union ir_attrs){.range = {p->parts.marked}});
    return ir_binary(&p->b, IR_SPARSE, mask, values);
}

static bool is_stored(const struct plan *p, const struct ir_op *weight)
{
    return mil_stores_compressed(weight, p->cx->target, pass_in_kernel(p->user));
}

/* Sets the weight, and says whether it can be stored. Where sparse codes cannot, dense ones may
 * stand for the same values. */
static bool decode(struct plan *p, enum ir_opcode opcode, struct ir_op *meaning,
                   struct ir_op *offset)
{
    struct ir_op *operands[] = {marked_only(p, p->parts.codes),
                                ir_cast(&p->b, meaning, p->type->dtype), offset};
    operands[1] = folded(p, operands[1], 8);
    struct ir_op *dense = ir_build(&p->b, opcode, operands, offset ? 3 : 2, &p->parts.attrs);
    p->weight = dense;
    if (p->parts.mask)
        p->weight = ir_select(&p->b, p->parts.mask, dense, ir_scalar(&p->b, p->type->dtype, 0));
    if (!is_stored(p, p->weight) && opcode == IR_DEQUANTIZE && !offset)
        p->weight = dense;
    return is_stored(p, p->weight);
}

static bool is_for_inputs(const struct plan *p, const struct ir_op *factor)
{
    return ir_type_count(factor->type) > 1 &&
           compress_varies_only_along(factor, p->reader.input_axis);
}

static bool fits_result(const struct plan *p, const struct ir_op *factor)
{
    return p->reader.result_axis != COMPRESS_NO_AXIS &&
           compress_varies_only_along(factor, p->reader.channel_axis);
}

/* Sets `before`, and returns the product of the other factors. */
static struct ir_op *sort_factors(struct plan *p)
{
    struct ir_op *rest = NULL;
    for (int i = 0; i < p->parts.factor_count; i++) {
        struct ir_op *factor = p->parts.factors[i];
        if (!is_for_inputs(p, factor)) {
            rest = compress_multiply(&p->b, rest, factor);
            continue;
        }
        if (i == 0 && p->parts.kind == IR_DEQUANTIZE) {
            factor = ir_with_number(&p->b, IR_MUL, factor, 1 / p->unit);
            rest = scalar(p, IR_F32, p->unit);
        }
        p->before = compress_multiply(&p->b, p->before, factor);
    }
    return rest;
}

static const char *plan_sparse(struct plan *p)
{
    struct ir_op *dense = ir_cast(&p->b, p->parts.codes, IR_F32);
    for (int i = 0; i < p->parts.factor_count; i++)
        dense = compress_multiply(&p->b, dense, p->parts.factors[i]);
    p->weight = marked_only(p, ir_cast(&p->b, dense, p->type->dtype));
    return NULL;
}

/* A table for each channel has that channel's scale in it. */
static struct ir_op *scale_tables(struct plan *p, struct ir_op *table, struct ir_op *scale)
{
    int axis = 0;
    while (axis < p->type->rank && !compress_varies_only_along(scale, axis))
        axis++;
    int64_t count = ir_type_count(scale->type);
    int64_t *grouped = &p->parts.attrs.compressed.axis;
    if (count > 1 && (axis == p->type->rank || table->type->rank > 2 ||
                      (table->type->dims[0] > 1 && *grouped != axis) ||
                      4 * count * table->type->dims[1] > ir_type_count(p->type)))
        return NULL;
    *grouped = count > 1 ? axis : *grouped;
    struct ir_ints shape = {table->type->rank, {count, 1, 1}};
    return compress_multiply(&p->b, ir_cast(&p->b, table, IR_F32), ir_reshape(&p->b, scale, shape));
}

static bool groups_suit(const struct plan *p, const struct ir_op *table, int64_t axis)
{
    return table->type->dims[0] == 1 || !pass_in_kernel(p->user) ||
           p->reader.channel_axis == COMPRESS_NO_AXIS || axis == p->reader.channel_axis;
}

static const char *plan_palette(struct plan *p)
{
    struct ir_op *table = p->parts.table, *scale = sort_factors(p);
    if (scale && ir_type_count(scale->type) > 1 && fits_result(p, scale))
        p->after = scale;
    else if (scale && !(table = scale_tables(p, table, scale)))
        return "its scales cannot be applied after its reader";
    if (!groups_suit(p, table, p->parts.attrs.compressed.axis))
        return "its tables do not follow the output channels";
    return decode(p, IR_PALETTE, table, NULL) ? NULL
                                              : "the route or the opset lacks such a palette";
}

/* Leaves the weight with one scale and no offset, which every route takes. */
static bool move_scale_out(struct plan *p, struct ir_op *scale)
{
    struct ir_builder *b = &p->b;
    struct compress_parts *parts = &p->parts;
    int bits = (int)parts->attrs.compressed.bits, half = 1 << (bits - 1);
    int shift = parts->attrs.compressed.is_signed ? 0 : half;
    double zero = 0;
    if (parts->offset && !(ir_is_splat(parts->offset, &zero) && (bits < 8 || zero == shift))) {
        if (p->reader.input_axis == COMPRESS_NO_AXIS || !fits_result(p, parts->offset))
            return false;
        zero = shift;
        p->whole = p->weight;
        p->offset = ir_with_number(b, IR_SUB, ir_cast(b, parts->offset, IR_F32), shift);
    }
    if (parts->mask && (p->offset || zero != 0))
        return false;
    parts->mask = NULL;
    p->after = ir_with_number(b, IR_MUL, scale, 1 / p->unit);
    if (bits == 8) {
        parts->codes = zero != 0 ? ir_with_number(b, IR_SUB, parts->codes, zero) : parts->codes;
        parts->attrs.compressed.is_signed |= zero != 0;
        return decode(p, IR_DEQUANTIZE, scalar(p, IR_F32, p->unit), NULL);
    }
    float table[16];
    for (int i = 0; i < 16; i++)
        table[i] = (float)((i - (half - shift) - zero) * p->unit);
    parts->codes = shift ? parts->codes : ir_with_number(b, IR_ADD, parts->codes, half);
    parts->attrs = ir_default_attrs(IR_PALETTE);
    return decode(p, IR_PALETTE, ir_constant(b, &(struct ir_type){IR_F32, 2, {1, 16}}, table),
                  NULL);
}

static const char *plan_integers(struct plan *p)
{
    struct ir_op *scale = folded(p, sort_factors(p), 8), *offset = p->parts.offset, *blocks = scale;
    int axis = p->reader.channel_axis;
    /* Nobody reports a single scale that lies in a blob. */
    if (scale->opcode != IR_CONST && ir_type_count(scale->type) == 1 && axis != COMPRESS_NO_AXIS)
        blocks = compress_refine(&p->b, scale, axis, p->type->dims[axis]);
    if (offset) {
        struct ir_op *zeros = ir_with_number(&p->b, IR_MUL, ir_cast(&p->b, offset, IR_F32), 0);
        if (!ir_shape_equal(offset->type, blocks->type))
            blocks = compress_multiply(&p->b, blocks, ir_with_number(&p->b, IR_ADD, zeros, 1));
        for (int i = 0; i < offset->type->rank && i < blocks->type->rank; i++)
            offset = compress_refine(&p->b, offset, i, blocks->type->dims[i]);
    }
    if (4 * ir_type_count(blocks->type) > ir_type_count(p->type))
        return "it would need a scale for nearly every element";
    if (decode(p, IR_DEQUANTIZE, blocks, offset))
        return NULL;
    bool by_channel =
        compress_varies_only_along(blocks, axis) &&
        (ir_type_count(blocks->type) == 1 || blocks->type->dims[axis] == p->type->dims[axis]);
    /* A program with no ports becomes part of a package, where Core ML runs such a weight itself.
     */
    p->leaves_engine = !by_channel && p->cx->target->route == IR_ROUTE_COREML &&
                       !pass_has_ports(p->user->region) &&
                       mil_stores_compressed(p->weight, p->cx->target, false);
    if (p->leaves_engine)
        return NULL;
    if (!compress_varies_only_along(blocks, axis))
        return "the engine has no scales for blocks; --compress converts them";
    return fits_result(p, scale) && move_scale_out(p, scale)
               ? NULL
               : "the route or the opset lacks such integers; --compress converts them";
}

/* One number for each index of an axis of the weight, along that axis of another tensor. */
static struct ir_op *spread(struct plan *p, struct ir_op *factor, int axis,
                            const struct ir_op *over, int over_axis)
{
    if (ir_type_count(factor->type) > 1)
        factor = compress_refine(&p->b, factor, axis, p->type->dims[axis]);
    struct ir_ints shape = {over->type->rank, {1, 1, 1, 1, 1, 1}};
    if (over->type->rank > 0)
        shape.at[over_axis] = ir_type_count(factor->type);
    return ir_reshape(&p->b, ir_cast(&p->b, factor, over->type->dtype), shape);
}

static struct ir_op *rebuild_gather(struct plan *p, struct ir_op *op)
{
    struct ir_builder *b = p->cx->b;
    int axis = p->reader.channel_axis;
    struct ir_op *scales = compress_refine(&p->b, p->after, axis, p->type->dims[axis]);
    struct ir_op *rows[] = {p->weight, ir_operand(op, 1)};
    struct ir_op *factors[] = {ir_cast(&p->b, scales, p->type->dtype), ir_operand(op, 1)};
    struct ir_op *unscaled = ir_build_like(b, op, rows);
    return ir_binary(b, IR_MUL, unscaled, ir_build_like(b, op, factors));
}

static struct ir_op *multiply(struct plan *p, struct ir_op *x, struct ir_op *weight)
{
    struct ir_op *operands[] = {p->operand ? x : weight, p->operand ? weight : x};
    return ir_build(p->cx->b, p->user->opcode, operands, 2, p->user->attrs);
}

/* An offset takes a multiple of the sum of the inputs from each channel. */
static struct ir_op *scaled_product(struct plan *p, struct ir_op *x)
{
    struct ir_builder *b = p->cx->b;
    const struct compress_reader *r = &p->reader;
    struct ir_op *y = multiply(p, x, p->weight);
    if (p->offset) {
        struct ir_ints shape = ir_shape_of(p->type);
        shape.at[r->channel_axis] = 1;
        struct ir_op *units = ir_broadcast_to(&p->b, scalar(p, p->type->dtype, p->unit), shape);
        struct ir_op *offset = spread(p, p->offset, r->channel_axis, p->user, r->result_axis);
        y = ir_binary(b, IR_SUB, y, ir_binary(b, IR_MUL, multiply(p, x, units), offset));
    }
    if (p->after)
        y = ir_binary(b, IR_MUL, y, spread(p, p->after, r->channel_axis, p->user, r->result_axis));
    return y;
}

/* Where the inputs have a mean, as after a relu, that correction cancels most of the product and
 * with it most of fp16's bits. So the mean is multiplied apart, by the sums of the true weights. */
static struct ir_op *rebuild_product(struct plan *p, struct ir_op *op)
{
    struct ir_builder *b = p->cx->b;
    const struct compress_reader *r = &p->reader;
    struct ir_op *x = ir_operand(op, !p->operand), *bias = ir_operand(op, 2), *y;
    if (p->before)
        x = ir_binary(b, IR_MUL, x, spread(p, p->before, r->input_axis, x, r->x_axis));
    if (p->offset && p->type->dims[r->input_axis] >= MIN_CENTRED_INPUTS) {
        struct ir_op *mean = ir_reduce(b, IR_REDUCE_MEAN, x, r->x_axis);
        y = scaled_product(p, ir_binary(b, IR_SUB, x, mean));
        y = ir_binary(b, IR_ADD, y,
                      multiply(p, mean, ir_reduce(&p->b, IR_REDUCE_SUM, p->whole, r->input_axis)));
    } else {
        y = scaled_product(p, x);
    }
    if (!bias)
        return y;
    return ir_binary(b, IR_ADD, y, pass_along_axis(p->cx, bias, op->type->rank, r->result_axis));
}

static bool is_ready(const struct plan *p, const struct ir_op *value)
{
    if (value->opcode == IR_CAST && value->type->dtype == IR_F32)
        value = ir_operand(value, 0);
    return is_stored(p, value) &&
           (value->opcode != IR_PALETTE ||
            groups_suit(p, ir_operand(value, 1), value->attrs->compressed.axis));
}

static const char *make_plan(struct plan *p)
{
    const struct compress_parts *parts = &p->parts;
    int axis = p->reader.channel_axis;
    int64_t inputs = ir_type_count(p->type) / (axis == COMPRESS_NO_AXIS ? 1 : p->type->dims[axis]);
    if (parts->kind != IR_DEQUANTIZE)
        return parts->kind == IR_SPARSE ? plan_sparse(p) : plan_palette(p);
    p->unit = compress_neutral_unit(inputs, 1 << (parts->attrs.compressed.bits - 1));
    return plan_integers(p);
}

static struct ir_op *keep_operands(struct pass_context *cx, struct ir_op *op)
{
    for (int i = 0; i < op->operand_count && op->opcode != IR_PORT_IN; i++) {
        struct ir_op *value = ir_operand(op, i);
        const struct note *note = note_of(cx, value);
        if (!note)
            continue;
        struct plan p = {cx,
                         {cx->graph, cx->b->diags, cx->graph->derived, .loc = value->loc},
                         op,
                         i,
                         value->type,
                         .parts = note->parts,
                         .weight = value};
        compress_reader_of(op, i, &p.reader);
        const char *obstacle = is_ready(&p, value) ? NULL
                               : note->has_parts   ? make_plan(&p)
                                                   : "the graph computes with its values";
        if (obstacle && note->has_parts && note->parts.mask) {
            /* The target lacks the two forms together, and the mask alone still saves much. */
            p.before = p.after = p.offset = NULL;
            p.weight = marked_only(&p, value);
            obstacle = NULL;
        }
        struct note *source = note_of(cx, note->source);
        source->kept |= !obstacle;
        source->leaves_engine |= p.leaves_engine;
        if (obstacle && ir_type_count(value->type) >= COMPRESS_MIN_ELEMENTS)
            source->obstacle = obstacle;
        if (obstacle || p.weight == value)
            continue;
        if (p.weight != cx->graph->poison)
            (p.weight->opcode == IR_SELECT ? ir_operand(p.weight, 1) : p.weight)->name =
                source->name;
        if (p.before || p.after)
            return op->opcode == IR_GATHER ? rebuild_gather(&p, op) : rebuild_product(&p, op);
        ir_use_set(&op->operands[i], p.weight);
        cx->changed = true;
    }
    return NULL;
}

/* A weight that is also stored compressed, as for a backward pass, gets only a remark. */
static void report_expanded(struct pass_context *cx, struct ir_op *const *sources, size_t count)
{
    size_t lost = 0;
    for (size_t i = 0; i < count; i++) {
        const struct note *note = note_of(cx, sources[i]);
        const char *name = note->name;
        if (note->obstacle && !note->kept && lost++ == 0)
            ir_report(cx->options->diags, IR_WARNING, sources[i]->loc,
                      "compressed weight '%s' is stored expanded: %s", name, note->obstacle);
        else if (note->obstacle)
            pass_remark(cx, sources[i]->loc, "compressed weight '%s' is stored expanded%s: %s",
                        name, note->kept ? " as well" : "", note->obstacle);
    }
    if (lost > 1)
        ir_report(cx->options->diags, IR_NOTE, (struct ir_loc){0},
                  "so are %zu more, which --remarks lists", lost - 1);
}

static void report_blocks(struct pass_context *cx, struct ir_op *const *sources, size_t count)
{
    const struct ir_op *first = NULL;
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (note_of(cx, sources[i])->leaves_engine && found++ == 0)
            first = sources[i];
    if (first)
        ir_report(cx->options->diags, IR_WARNING, first->loc,
                  "weight '%s' has a scale for each block, so its reader would leave the engine; "
                  "--compress converts it [doubtful-op]",
                  note_of(cx, first)->name);
    if (found > 1)
        ir_report(cx->options->diags, IR_NOTE, (struct ir_loc){0}, "so have %zu more", found - 1);
}

static void erase_unused(struct pass_context *cx, struct ir_region *region)
{
    ir_for_each_op_reverse (op, region)
        if (!op->uses && op->id >= cx->first_new_id)
            ir_op_erase(op);
}

static void run(struct pass_context *cx)
{
    struct ir_graph *graph = cx->graph;
    size_t count = 0;
    ir_for_each_op (op, graph->derived)
        count += ir_opcode_is(op->opcode, IR_OP_COMPRESSED);
    struct ir_op **sources = count ? pass_alloc_ops(cx, count) : NULL;
    if (!sources)
        return;
    count = 0;
    for (struct ir_op *op = graph->derived->first; op && op->id < cx->first_new_id; op = op->next) {
        take_note(cx, op);
        if (ir_opcode_is(op->opcode, IR_OP_COMPRESSED))
            sources[count++] = op;
    }
    ir_for_each_region (region, graph)
        if (ir_region_is_program(region) && !graph->arena.failed)
            pass_rewrite_region(cx, region, keep_operands);
    if (!graph->arena.failed) {
        report_expanded(cx, sources, count);
        report_blocks(cx, sources, count);
    }
    erase_unused(cx, graph->derived);
    erase_unused(cx, graph->sources);
}

const struct pass pass_keep_compressed = {
    "keep-compressed", "Moves layout changes and scales out of the way of compressed weights.",
    .required = true, .run = run};

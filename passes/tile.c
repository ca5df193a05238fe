/* Splits ops with an axis beyond the target's limit into ops on tiles of that axis.
 *
 * The result is a concat of the tiles. Whatever reads it has the long axis too, so it is split in
 * its turn and takes its tiles from the concat's sources; the concat itself never runs. A long
 * value enters a kernel as parts and leaves as a join, both the runtime's work. One axis is split
 * at a time, and the tiles are offered again for any other. */
#include "ir/limits.h"
#include "ir/support/integers.h"
#include "passes/common/derive.h"
#include "passes/common/pieces.h"
#include "passes/common/stable.h"
#include "passes/pass.h"

#include <inttypes.h>

enum { NO_AXIS = -1, TILE_MULTIPLE = 32 };

/* One axis of an op: where it lies in each operand and in the result. */
struct split {
    int operand_axes[3];
    int result_axis; /* NO_AXIS for an axis that is summed or maximised away. */
    int64_t size, limit;
};

static int long_axis(const struct pass_context *cx, const struct ir_type *type)
{
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] > ir_target_max_axis(cx->target))
            return i;
    return NO_AXIS;
}

/* As few tiles as possible, of nearly one size, which fills a port's rows. */
static int64_t tile_size(int64_t size, int64_t limit)
{
    int64_t even = ir_div_up(size, ir_div_up(size, limit));
    return ir_min(limit, ir_round_up(even, TILE_MULTIPLE));
}

static struct ir_op *cut_anywhere(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                                  int64_t size)
{
    bool can_enter = long_axis(cx, x->type) == NO_AXIS && !pass_enters_by_cast(cx, x);
    if (x->region == cx->b->region || ir_is_static(x) || can_enter || size == x->type->dims[axis])
        return pass_cut(cx, x, axis, start, size);
    struct ir_builder glue = {cx->graph, cx->b->diags, pass_glue_before(cx, cx->b->region),
                              .loc = cx->b->loc};
    if (!glue.region)
        return cx->graph->poison;
    return ir_build(&glue, IR_PART, &x, 1, &(union ir_attrs){.slice = {axis, start, size}});
}

static struct ir_op *piece(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                           int64_t size)
{
    return axis == NO_AXIS ? x : pass_slice_sources(cx, x, axis, start, size, cut_anywhere);
}

static struct ir_op *build_tile(struct pass_context *cx, struct ir_op *op,
                                const struct split *split, int64_t start, int64_t size)
{
    struct ir_op *operands[3];
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = piece(cx, ir_operand(op, i), split->operand_axes[i], start, size);
    bool repeats_bias = op->opcode == IR_CONV && split->result_axis == NO_AXIS && start > 0;
    struct ir_op *tile =
        ir_build(cx->b, op->opcode, operands, repeats_bias ? 2 : op->operand_count, op->attrs);
    if (op->opcode == IR_REDUCE_MEAN && split->result_axis == NO_AXIS)
        return ir_with_number(cx->b, IR_MUL, tile, (double)size / (double)split->size);
    return pass_grows_too_much(tile) ? tile : pass_derive(cx, tile);
}

/* What puts together the tiles' results, where the axis is reduced. */
static enum ir_opcode joiner_of(enum ir_opcode opcode)
{
    if (opcode == IR_REDUCE_MAX || opcode == IR_REDUCE_MIN)
        return opcode == IR_REDUCE_MAX ? IR_MAXIMUM : IR_MINIMUM;
    return opcode == IR_REDUCE_PROD ? IR_MUL : IR_ADD;
}

static struct ir_op *apply_split(struct pass_context *cx, struct ir_op *op, struct split split)
{
    int64_t step =
        tile_size(split.size, split.limit ? split.limit : ir_target_max_axis(cx->target));
    struct ir_op **tiles = pass_alloc_ops(cx, (size_t)(split.size / step + 1));
    if (!tiles)
        return cx->graph->poison;
    int count = 0;
    for (int64_t start = 0; start < split.size; start += step)
        tiles[count++] = build_tile(cx, op, &split, start, ir_min(step, split.size - start));
    if (split.result_axis != NO_AXIS)
        return ir_concat(cx->b, tiles, count, split.result_axis);
    for (int i = 1; i < count; i++)
        tiles[0] = ir_binary(cx->b, joiner_of(op->opcode), tiles[0], tiles[i]);
    return tiles[0];
}

/* An axis that the op carries through from its operands to its result. */
static struct ir_op *split_through(struct pass_context *cx, struct ir_op *op, int operand_axis,
                                   int result_axis)
{
    return apply_split(cx, op,
                       (struct split){{operand_axis},
                                      result_axis,
                                      .size = ir_operand(op, 0)->type->dims[operand_axis]});
}

/* An axis of the result that operands may lack, or have with size 1. */
static struct ir_op *split_broadcast(struct pass_context *cx, struct ir_op *op, int axis)
{
    struct split split = {.result_axis = axis, .size = op->type->dims[axis]};
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_type *type = ir_operand(op, i)->type;
        int own = axis - (op->type->rank - type->rank);
        split.operand_axes[i] = own >= 0 && type->dims[own] > 1 ? own : NO_AXIS;
    }
    return apply_split(cx, op, split);
}

static struct ir_op *split_reduction(struct pass_context *cx, struct ir_op *op, int axis)
{
    const struct ir_ints *reduced = &op->attrs->reduce.axes;
    int result_axis = axis;
    for (int i = 0; i < reduced->count; i++) {
        if (reduced->at[i] == axis)
            return split_through(cx, op, axis, NO_AXIS);
        result_axis -= reduced->at[i] < axis && !op->attrs->reduce.keep_dims;
    }
    return split_through(cx, op, axis, result_axis);
}

static struct ir_op *split_matmul(struct pass_context *cx, struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type, *y = ir_operand(op, 1)->type;
    if (x->rank < 2 || y->rank < 2)
        return NULL;
    int flip_x = op->attrs->matmul.transpose_x, flip_y = op->attrs->matmul.transpose_y;
    int axis = long_axis(cx, op->type), rank = op->type->rank;
    if (axis == NO_AXIS)
        return apply_split(cx, op,
                           (struct split){{x->rank - 1 - flip_x, y->rank - 2 + flip_y},
                                          NO_AXIS,
                                          .size = x->dims[x->rank - 1 - flip_x]});
    if (axis < rank - 2)
        return split_broadcast(cx, op, axis);
    struct split split = {{NO_AXIS, NO_AXIS}, axis, .size = op->type->dims[axis]};
    if (axis == rank - 2)
        split.operand_axes[0] = x->rank - 2 + flip_x;
    else
        split.operand_axes[1] = y->rank - 1 - flip_y;
    return apply_split(cx, op, split);
}

/* Outputs [first, first + count) of a height or width, with the rim of input that they need. */
static struct ir_op *conv_window(struct pass_context *cx, struct ir_op *op, struct ir_op *padded,
                                 int axis, int64_t reach, int64_t first, int64_t count)
{
    struct ir_op *operands[] = {NULL, ir_operand(op, 1), ir_operand(op, 2)};
    union ir_attrs attrs = *op->attrs;
    int64_t *pad = &attrs.conv.pad.at[axis == 2 ? 0 : 2], stride = attrs.conv.strides.at[axis - 2];
    pad[0] = pad[1] = 0;
    operands[0] = piece(cx, padded, axis, first * stride, (count - 1) * stride + reach);
    return ir_build(cx->b, IR_CONV, operands, op->operand_count, &attrs);
}

static struct ir_op *split_conv_plane(struct pass_context *cx, struct ir_op *op, int axis)
{
    const struct ir_type *w = ir_operand(op, 1)->type;
    int64_t size = op->type->dims[axis], reach = ir_conv_reach(op->attrs, w, axis);
    int64_t room = ir_target_max_axis(cx->target) - reach;
    if (room < 0)
        return NULL;
    int64_t step = tile_size(size, room / op->attrs->conv.strides.at[axis - 2] + 1);
    struct ir_op **tiles = pass_alloc_ops(cx, (size_t)(size / step + 1));
    if (!tiles)
        return cx->graph->poison;
    const int64_t *pad = &op->attrs->conv.pad.at[axis == 2 ? 0 : 2];
    struct ir_op *padded = ir_pad(cx->b, ir_operand(op, 0), axis, pad[0], pad[1], 0);
    int count = 0;
    for (int64_t first = 0; first < size; first += step)
        tiles[count++] =
            conv_window(cx, op, padded, axis, reach, first, ir_min(step, size - first));
    return ir_concat(cx->b, tiles, count, axis);
}

static struct ir_op *split_conv_groups(struct pass_context *cx, struct ir_op *op)
{
    int64_t groups = op->attrs->conv.groups, first = 0;
    int64_t in = ir_operand(op, 0)->type->dims[1] / groups, out = op->type->dims[1] / groups;
    struct ir_op *halves[2];
    for (int i = 0; i < 2; i++) {
        union ir_attrs attrs = *op->attrs;
        int64_t count = attrs.conv.groups = (groups + i) / 2;
        struct ir_op *operands[3];
        operands[0] = piece(cx, ir_operand(op, 0), 1, first * in, count * in);
        for (int j = 1; j < op->operand_count; j++)
            operands[j] = piece(cx, ir_operand(op, j), 0, first * out, count * out);
        halves[i] = ir_build(cx->b, IR_CONV, operands, op->operand_count, &attrs);
        first += count;
    }
    return ir_concat(cx->b, halves, 2, 1);
}

static struct ir_op *split_conv(struct pass_context *cx, struct ir_op *op)
{
    const int64_t *in = ir_operand(op, 0)->type->dims, *out = op->type->dims;
    int64_t limit = ir_target_max_axis(cx->target);
    int64_t channels = ir_min(limit, ir_target_max_channels(cx->target));
    if (op->attrs->conv.groups > 1 && (in[1] > channels || out[1] > channels))
        return split_conv_groups(cx, op);
    if (out[1] > channels)
        return apply_split(cx, op, (struct split){{NO_AXIS, 0, 0}, 1, out[1], channels});
    if (in[1] > channels)
        return apply_split(cx, op, (struct split){{1, 1, NO_AXIS}, NO_AXIS, in[1], channels});
    if (in[0] > limit)
        return apply_split(cx, op, (struct split){{0, NO_AXIS, NO_AXIS}, 0, in[0], limit});
    for (int axis = 2; axis < 4; axis++)
        if (in[axis] > limit || out[axis] > limit)
            return split_conv_plane(cx, op, axis);
    return NULL;
}

/* Finds the last pair of axes, at or before the long one, that have as many elements ahead of
 * them in both shapes. A run along one that ends on whole steps of both is a run along the other.
 */
static void align_axes(const struct pass_context *cx, const struct ir_type *from,
                       const struct ir_type *to, int *out_from_axis, int *out_to_axis)
{
    int64_t limit = ir_target_max_axis(cx->target);
    *out_from_axis = *out_to_axis = 0;
    for (int i = 0, j = 0; i < from->rank && j < to->rank;) {
        int64_t ahead_from = ir_type_span(from, 0, i), ahead_to = ir_type_span(to, 0, j);
        if (ahead_from == ahead_to && from->dims[i] > 1 && to->dims[j] > 1) {
            *out_from_axis = i;
            *out_to_axis = j;
        }
        bool step_from = from->dims[i] == 1 || (to->dims[j] > 1 && ahead_from <= ahead_to);
        if ((step_from ? from->dims[i++] : to->dims[j++]) > limit)
            return;
    }
}

static struct ir_op *split_reshape(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    int i, j;
    align_axes(cx, x->type, op->type, &i, &j);
    int64_t step_in = ir_type_span(x->type, i + 1, x->type->rank);
    int64_t step_out = ir_type_span(op->type, j + 1, op->type->rank);
    int64_t total = step_in * x->type->dims[i];
    int64_t unit = step_in / ir_gcd(step_in, step_out) * step_out;
    if (unit == total) { /* The steps never meet, but each meets those of a flat row. */
        struct ir_ints flat = ir_shape_of(x->type);
        flat.count = i + 1;
        flat.at[i] = total;
        return ir_reshape(cx->b, ir_reshape(cx->b, x, flat), ir_shape_of(op->type));
    }

    int64_t most = ir_target_max_axis(cx->target) / (unit / ir_min(step_in, step_out));
    int64_t units = total / unit;
    int64_t run = unit * (most < units ? tile_size(units, most ? most : 1) : 1);
    struct ir_op **tiles = pass_alloc_ops(cx, (size_t)(total / run + 1));
    if (!tiles)
        return cx->graph->poison;
    int count = 0;
    for (int64_t start = 0; start < total; start += run) {
        int64_t length = ir_min(run, total - start);
        struct ir_ints shape = ir_shape_of(op->type);
        shape.at[j] = length / step_out;
        tiles[count++] =
            ir_reshape(cx->b, piece(cx, x, i, start / step_in, length / step_in), shape);
    }
    return ir_concat(cx->b, tiles, count, j);
}

static struct ir_op *repeat(struct pass_context *cx, struct ir_op *x, struct ir_ints reps)
{
    return pass_derive(cx, ir_build(cx->b, IR_TILE, &x, 1, &(union ir_attrs){.tile = {reps}}));
}

/* Repeating along the long axis is a concat of two halves. */
static struct ir_op *split_repeats(struct pass_context *cx, struct ir_op *op, int axis)
{
    struct ir_ints reps = op->attrs->tile.reps;
    int64_t times = reps.at[axis];
    if (times == 1)
        return split_through(cx, op, axis, axis);
    struct ir_op *halves[2];
    for (int i = 0; i < 2; i++) {
        reps.at[axis] = (times + i) / 2;
        halves[i] = i && times % 2 == 0 ? halves[0] : repeat(cx, ir_operand(op, 0), reps);
    }
    return ir_concat(cx->b, halves, 2, axis);
}

/* Padding the long axis is a concat with constants. */
static struct ir_op *split_pad(struct pass_context *cx, struct ir_op *op, int axis)
{
    union ir_attrs others = *op->attrs;
    int64_t *pair = &others.pad.pad.at[2 * (size_t)axis], sizes[] = {pair[0], 0, pair[1]};
    if (pair[0] + pair[1] == 0)
        return split_through(cx, op, axis, axis);
    pair[0] = pair[1] = 0;

    struct ir_op *x = ir_operand(op, 0), *pieces[3];
    struct ir_op *value =
        pass_along_axis(cx, ir_scalar(cx->b, x->type->dtype, others.pad.value), op->type->rank, 0);
    struct ir_ints shape = ir_shape_of(op->type);
    int count = 0;
    for (int i = 0; i < 3; i++) {
        shape.at[axis] = sizes[i];
        if (i == 1)
            pieces[count++] = ir_build(cx->b, IR_PAD, &x, 1, &others);
        else if (sizes[i])
            pieces[count++] = repeat(cx, value, shape);
    }
    return ir_concat(cx->b, pieces, count, axis);
}

static struct ir_op *split_slice(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    if (x->region == op->region && x->opcode != IR_CONCAT)
        return NULL; /* It could not be split, and the last check says so. */
    return piece(cx, x, (int)op->attrs->slice.axis, op->attrs->slice.start, op->attrs->slice.size);
}

static bool reads_long_axis(const struct pass_context *cx, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (long_axis(cx, ir_operand(op, i)->type) != NO_AXIS)
            return true;
    return false;
}

static struct ir_op *split(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode == IR_CONV)
        return split_conv(cx, op);
    int axis = long_axis(cx, op->type);
    if (axis == NO_AXIS && !reads_long_axis(cx, op))
        return NULL;
    if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE))
        return split_broadcast(cx, op, axis);
    if (ir_opcode_is(op->opcode, IR_OP_REDUCES))
        return split_reduction(cx, op, long_axis(cx, ir_operand(op, 0)->type));
    if (op->opcode == IR_MATMUL)
        return split_matmul(cx, op);
    if (op->opcode == IR_SOFTMAX)
        return axis == op->attrs->softmax.axis ? pass_lower_softmax(cx, op)
                                               : split_through(cx, op, axis, axis);
    if (op->opcode == IR_STRIDED_SLICE && axis != NO_AXIS && axis != op->attrs->strided_slice.axis)
        return split_through(cx, op, axis, axis);
    if (op->opcode == IR_TRANSPOSE)
        return split_through(cx, op, (int)op->attrs->transpose.perm.at[axis], axis);
    if (op->opcode == IR_RESHAPE)
        return split_reshape(cx, op);
    if (op->opcode == IR_TILE)
        return split_repeats(cx, op, axis);
    if (op->opcode == IR_PAD)
        return split_pad(cx, op, axis);
    /* A concat is looked through by its readers, and decompose leaves no other op a long axis. */
    return op->opcode == IR_SLICE ? split_slice(cx, op) : NULL;
}

static struct ir_op *tile(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *tiled = split(cx, op);
    if (tiled && op->id < cx->first_new_id)
        pass_remark(cx, op->loc, "'%s' is split into tiles to fit the target's axis limit",
                    ir_op_table[op->opcode].name);
    return tiled;
}

/* Ours go even where the target takes a concat, and so does any that is too long. */
static bool must_go(const struct pass_context *cx, const struct ir_op *concat)
{
    return concat->id >= cx->first_new_id || long_axis(cx, concat->type) != NO_AXIS;
}

/* An op that computes its result does so once for each tile. Others may reuse a tile. */
static int64_t fewest_tiles(const struct pass_context *cx, const struct ir_op *op)
{
    if (long_axis(cx, op->type) == NO_AXIS || ir_opcode_is(op->opcode, IR_OP_MOVES | IR_OP_PORT))
        return 0;
    int64_t count = 1;
    for (int i = 0; i < op->type->rank; i++)
        count *= ir_div_up(op->type->dims[i], ir_target_max_axis(cx->target));
    return count;
}

/* Refuses at once, and at the op concerned, what is sure to reach the limit on ops. */
static bool tiles_fit(struct pass_context *cx)
{
    int64_t count = cx->graph->op_id_limit;
    ir_for_each_region (region, cx->graph) {
        if (region->kind != IR_REGION_KERNEL)
            continue;
        ir_for_each_op (op, region) {
            int64_t tiles = fewest_tiles(cx, op);
            if (tiles && (count += tiles) > IR_MAX_OPS) {
                ir_report(cx->b->diags, IR_ERROR, op->loc,
                          "'%s' of %s takes %" PRId64
                          " tiles, with which the graph grows to more than %d ops",
                          ir_op_table[op->opcode].name, ir_spell_type(op->type).text, tiles,
                          IR_MAX_OPS);
                return false;
            }
        }
    }
    return true;
}

static void run(struct pass_context *cx)
{
    int64_t limit = ir_min(ir_target_max_axis(cx->target), ir_target_max_channels(cx->target));
    if (cx->graph->census.longest_axis <= limit || !tiles_fit(cx))
        return;
    ir_for_each_region (region, cx->graph) {
        if (region->kind != IR_REGION_KERNEL)
            continue;
        pass_rewrite_region(cx, region, tile);
        pass_remove_concats(cx, region, must_go);
    }
}

const struct pass pass_tile = {"tile", "Splits ops with an axis beyond the target's limit.",
                               .required = true, .run = run};

#include "passes/common/pieces.h"

#include "ir/support/integers.h"
#include "passes/common/derive.h"

/* Concats within concats are looked through this deep, which bounds the recursion. */
enum { MAX_NESTING = 24 };

struct ir_op *pass_cut(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                       int64_t size)
{
    return pass_derive(cx, ir_slice(cx->b, x, axis, start, size));
}

static bool enters_kernel(const struct pass_context *cx, const struct ir_op *x)
{
    return cx->b->region->kind == IR_REGION_KERNEL && x->region != cx->b->region;
}

bool pass_enters_by_cast(const struct pass_context *cx, const struct ir_op *x)
{
    return enters_kernel(cx, x) && !ir_dtype_is_float(x->type->dtype);
}

/* Where each piece starts, and then the end. Kept, as a concat of n is often sliced n times. */
static const int64_t *piece_starts(struct pass_context *cx, const struct ir_op *concat)
{
    int64_t *starts = pass_table_get(&cx->piece_starts, concat);
    if (starts)
        return starts;
    starts = pass_alloc(cx, (size_t)concat->operand_count + 1, sizeof *starts);
    for (int i = 0; starts && i < concat->operand_count; i++)
        starts[i + 1] = starts[i] + ir_operand(concat, i)->type->dims[concat->attrs->concat.axis];
    pass_table_set(cx, &cx->piece_starts, concat, starts);
    return starts;
}

static int piece_holding(const int64_t *starts, int count, int64_t index)
{
    /* Tiles are as long as the first, which saves the search. */
    int64_t guess = starts[1] ? index / starts[1] : 0;
    if (guess < count && starts[guess] <= index && index < starts[guess + 1])
        return (int)guess;
    int low = 0, high = count;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        if (starts[middle] <= index)
            low = middle;
        else
            high = middle;
    }
    return low;
}

static struct ir_op *slice_sources(struct pass_context *cx, struct ir_op *x, int axis,
                                   int64_t start, int64_t size, pass_cutter *cut, int depth)
{
    if ((x->opcode != IR_CONCAT && x->opcode != IR_JOIN) || ir_is_static(x) ||
        size == x->type->dims[axis] || depth == MAX_NESTING)
        return cut(cx, x, axis, start, size);

    int joint = (int)x->attrs->concat.axis, first = 0, last = x->operand_count - 1;
    const int64_t *starts = piece_starts(cx, x);
    if (!starts)
        return cx->graph->poison;
    if (axis == joint) {
        first = piece_holding(starts, x->operand_count, start);
        last = piece_holding(starts, x->operand_count, start + size - 1);
    }
    int count = last - first + 1;
    /* Joining the pieces again would be a kernel's work, and that computes only in f16. */
    if (count > 1 && x->type->dtype != IR_F16 && (x->opcode == IR_JOIN || enters_kernel(cx, x)))
        return cut(cx, x, axis, start, size);
    struct ir_op **pieces = pass_alloc_ops(cx, (size_t)count);
    if (!pieces)
        return cx->graph->poison;
    for (int i = first; i <= last; i++) {
        int64_t from = start, to = start + size;
        if (axis == joint) {
            from = ir_max(from, starts[i]) - starts[i];
            to = ir_min(to, starts[i + 1]) - starts[i];
        }
        pieces[i - first] =
            slice_sources(cx, ir_operand(x, i), axis, from, to - from, cut, depth + 1);
    }
    return ir_concat(cx->b, pieces, count, joint);
}

struct ir_op *pass_slice_sources(struct pass_context *cx, struct ir_op *x, int axis, int64_t start,
                                 int64_t size, pass_cutter *cut)
{
    return slice_sources(cx, x, axis, start, size, cut, 0);
}

struct ir_op *pass_pad_axis(struct pass_context *cx, struct ir_op *x, int axis, int64_t before,
                            int64_t after, double value)
{
    struct ir_builder *b = cx->b;
    if (axis >= x->type->rank - 2 || b->region->kind != IR_REGION_KERNEL || ir_is_static(x) ||
        !pass_obeys(cx, IR_RULE_PAD_AXES) || before + after == 0)
        return pass_derive(cx, ir_pad(b, x, axis, before, after, value));

    /* A reshape moves no data, so it is preferred where the merged axes stay within the limit. */
    int64_t outer = ir_type_span(x->type, 0, axis);
    int64_t inner = ir_type_span(x->type, axis + 1, x->type->rank);
    int64_t limit = ir_target_max_axis(cx->target);
    if (outer > limit || inner > limit)
        return ir_swap_axes(b, ir_pad(b, ir_swap_axes(b, x, axis, -2), -2, before, after, value),
                            axis, -2);
    struct ir_ints shape = ir_shape_of(x->type);
    x = ir_reshape(b, x, IR_INTS(1, outer, shape.at[axis], inner));
    shape.at[axis] += before + after;
    return ir_reshape(b, ir_pad(b, x, 2, before, after, value), shape);
}

/* By halves, so that n pieces are padded to full size log n times and not n times. */
static struct ir_op *sum_of_padded(struct pass_context *cx, struct ir_op *const *pieces, int count,
                                   int axis)
{
    if (count == 1)
        return pieces[0]->type->dtype == IR_BOOL
                   ? pass_derive(cx, ir_cast(cx->b, pieces[0], IR_F16))
                   : pieces[0];
    struct ir_op *left = sum_of_padded(cx, pieces, count / 2, axis);
    struct ir_op *right = sum_of_padded(cx, pieces + count / 2, count - count / 2, axis);
    int64_t left_size = left->type->dims[axis], right_size = right->type->dims[axis];
    left = pass_pad_axis(cx, left, axis, 0, right_size, 0);
    right = pass_pad_axis(cx, right, axis, left_size, 0, 0);
    return pass_derive(cx, ir_binary(cx->b, IR_ADD, left, right));
}

struct ir_op *pass_concat_by_padding(struct pass_context *cx, struct ir_op *const *pieces,
                                     int count, int axis)
{
    if (count == 1)
        return pieces[0];
    return ir_cast(cx->b, sum_of_padded(cx, pieces, count, axis), pieces[0]->type->dtype);
}

struct ir_region *pass_glue_before(struct pass_context *cx, struct ir_region *region)
{
    if (region->prev->kind == IR_REGION_GLUE)
        return region->prev;
    return ir_region_create(cx->graph, IR_REGION_GLUE, NULL, region);
}

/* A join that only the caller needs goes last, where it keeps no two kernels apart. */
static struct ir_region *place_for_join(struct pass_context *cx, const struct ir_op *concat)
{
    struct ir_region *outputs = cx->graph->outputs, *next = concat->region->next;
    bool needed = false;
    ir_for_each_use (use, concat) {
        const struct ir_region *reader = use->user->region;
        if (reader == outputs || (reader == outputs->prev && reader->kind == IR_REGION_GLUE))
            needed = true;
        else if (reader != concat->region)
            return next->kind == IR_REGION_GLUE ? next : pass_glue_before(cx, next);
    }
    return needed ? pass_glue_before(cx, outputs) : NULL;
}

static void remove_concat(struct pass_context *cx, struct ir_op *concat)
{
    struct ir_builder *b = cx->b;
    int count = concat->operand_count;
    struct ir_op **pieces = pass_alloc_ops(cx, (size_t)count);
    if (!pieces)
        return;
    for (int i = 0; i < count; i++)
        pieces[i] = ir_operand(concat, i);

    struct ir_region *glue = place_for_join(cx, concat);
    if (glue) {
        pass_remark(cx, concat->loc, "this value leaves in %d pieces, which the runtime joins",
                    count);
        *b = (struct ir_builder){b->graph, b->diags, glue, glue->first, concat->loc};
        struct ir_op *join = ir_build(b, IR_JOIN, pieces, count, concat->attrs);
        join->name = concat->name;
        ir_for_each_use (use, concat)
            if (use->user->region != concat->region)
                ir_use_set(use, join);
    }
    if (concat->uses) {
        pass_remark(cx, concat->loc, "the concat becomes a sum of padded pieces");
        ir_build_before(b, concat);
        ir_replace(concat,
                   pass_concat_by_padding(cx, pieces, count, (int)concat->attrs->concat.axis));
    }
    cx->changed = true;
}

/* From the back: a concat that only fed a removed one may now be read from outside alone. */
void pass_remove_concats(struct pass_context *cx, struct ir_region *program,
                         bool (*chosen)(const struct pass_context *cx, const struct ir_op *concat))
{
    ir_for_each_op_reverse (op, program) {
        if (op->opcode == IR_CONCAT && op->uses && chosen(cx, op))
            remove_concat(cx, op);
        if (!op->uses)
            ir_op_erase(op);
    }
}

/* Leaves no concat, which the engine's compiler is reported to refuse.
 *
 * First its readers are taught to read the pieces: a slice takes them from their sources, and a
 * conv over joined channels is the sum of a conv over each piece. What is still read from outside
 * the program leaves in pieces, for the runtime to join. The rest is a sum of pieces padded with
 * zeros, which is exact. */
#include "passes/common/derive.h"
#include "passes/common/pieces.h"
#include "passes/pass.h"

#include <limits.h>
#include <stdlib.h>

/* While readers are rewritten, a longer concat stays whole within another. A loop that reads a
 * value each time it appends to it would otherwise copy all of the pieces on every trip. */
enum { MAX_COPIED_PIECES = 64 };

static bool is_nested(const struct ir_op *inner)
{
    const struct ir_op *outer = ir_has_one_use(inner) ? inner->uses->user : NULL;
    return inner->opcode == IR_CONCAT && outer && outer->opcode == IR_CONCAT &&
           outer->attrs == inner->attrs && outer->region == inner->region;
}

/* A loop that appends to a value nests one concat in the next. One long one is cheaper. */
static struct ir_op *flatten(struct pass_context *cx, struct ir_op *concat, int max_copied)
{
    if (is_nested(concat))
        return NULL;
    IR_VEC(struct ir_op *) pending = {0}, pieces = {0};
    bool ok = ir_vec_push(&pending, concat), nests = false;
    while (ok && pending.count) {
        struct ir_op *value = pending.items[--pending.count];
        if (value != concat && (!is_nested(value) || value->operand_count > max_copied)) {
            ok = ir_vec_push(&pieces, value);
            continue;
        }
        nests |= value != concat;
        for (int i = value->operand_count - 1; ok && i >= 0; i--)
            ok = ir_vec_push(&pending, ir_operand(value, i));
    }
    struct ir_op *flat = NULL;
    if (!ok)
        flat = pass_out_of_memory(cx);
    else if (nests)
        flat = ir_concat(cx->b, pieces.items, (int)pieces.count, (int)concat->attrs->concat.axis);
    free(pending.items);
    free(pieces.items);
    return flat;
}

static struct ir_op *sum_of_convs(struct pass_context *cx, struct ir_op *conv, struct ir_op *concat)
{
    pass_remark(cx, conv->loc, "the conv of a concat becomes a sum of %d convs [concat]",
                concat->operand_count);
    struct ir_op *sum = NULL;
    int64_t start = 0;
    for (int i = 0; i < concat->operand_count; i++) {
        struct ir_op *piece = ir_operand(concat, i);
        int64_t channels = piece->type->dims[1];
        struct ir_op *operands[] = {piece, pass_cut(cx, ir_operand(conv, 1), 1, start, channels),
                                    ir_operand(conv, 2)};
        struct ir_op *term = ir_build(cx->b, IR_CONV, operands, sum ? 2 : conv->operand_count,
                                      conv->attrs); /* The first one takes the bias. */
        sum = sum ? ir_binary(cx->b, IR_ADD, sum, term) : term;
        start += channels;
    }
    return sum;
}

static struct ir_op *slice_of_sources(struct pass_context *cx, struct ir_op *slice,
                                      struct ir_op *concat)
{
    struct ir_op *sliced =
        pass_slice_sources(cx, concat, (int)slice->attrs->slice.axis, slice->attrs->slice.start,
                           slice->attrs->slice.size, pass_cut);
    if (sliced->opcode == IR_SLICE && ir_operand(sliced, 0) == concat) {
        ir_op_erase(sliced); /* The pieces may not be joined here. */
        return NULL;
    }
    pass_remark(cx, slice->loc, "the slice of a concat reads its source [concat]");
    return sliced;
}

static struct ir_op *read_pieces(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode == IR_CONCAT && pass_reads_only_statics(op) && !pass_feeds_port(op)) {
        if (ir_is_static(op))
            op->opcode = IR_JOIN;
        else
            pass_move_to_weights(cx, op);
        cx->changed = true;
        return NULL;
    }
    if (op->opcode == IR_CONCAT)
        return flatten(cx, op, MAX_COPIED_PIECES);

    struct ir_op *concat = ir_defined_by(ir_operand(op, 0), IR_CONCAT);
    if (concat && op->opcode == IR_SLICE)
        return slice_of_sources(cx, op, concat);
    if (concat && op->opcode == IR_CONV && concat->attrs->concat.axis == 1 &&
        op->attrs->conv.groups == 1)
        return sum_of_convs(cx, op, concat);
    return NULL;
}

static struct ir_op *flatten_fully(struct pass_context *cx, struct ir_op *op)
{
    return op->opcode == IR_CONCAT ? flatten(cx, op, INT_MAX) : NULL;
}

static bool every_concat(const struct pass_context *cx, const struct ir_op *concat)
{
    (void)cx;
    (void)concat;
    return true;
}

/* With `concat` allowed, there is still a rule against joining along the last axis. */
static bool last_axis_concat(const struct pass_context *cx, const struct ir_op *concat)
{
    return concat->attrs->concat.axis == concat->type->rank - 1 &&
           pass_obeys(cx, IR_RULE_LAST_AXIS_CONCAT) && pass_in_kernel(concat);
}

static void run(struct pass_context *cx)
{
    bool refused = pass_obeys(cx, IR_RULE_CONCAT);
    if (refused)
        pass_rewrite(cx, read_pieces);
    if (cx->changed)
        pass_rewrite(cx, flatten_fully);
    for (struct ir_region *region = cx->graph->outputs; region; region = region->prev)
        if (ir_region_is_program(region))
            pass_remove_concats(cx, region, refused ? every_concat : last_axis_concat);
}

const struct pass pass_concat_elim = {
    "concat-elim", "Replaces each concat with ports, sums of convs or padding.", .required = true,
    .run = run, .triggers = PASS_TRIGGERS(IR_CONCAT)};

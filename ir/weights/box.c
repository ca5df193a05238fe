#include "ir/weights/box.h"

#include "ir/support/integers.h"

#define MAX_CONCAT_OPERANDS 256

static int64_t clamp(int64_t value, int64_t min, int64_t max)
{
    if (value < min)
        return min;
    return value > max ? max : value;
}

struct ir_box ir_box_whole(const struct ir_type *type)
{
    struct ir_box box = {.rank = type->rank};
    memcpy(box.size, type->dims, sizeof box.size);
    return box;
}

struct ir_type ir_box_type(const struct ir_box *box, enum ir_dtype dtype)
{
    struct ir_type type = {.dtype = dtype, .rank = box->rank};
    memcpy(type.dims, box->size, sizeof type.dims);
    return type;
}

int64_t ir_box_count(const struct ir_box *box)
{
    int64_t count = 1;
    for (int axis = 0; axis < box->rank; axis++)
        count *= box->size[axis];
    return count;
}

void ir_box_cover(struct ir_box *box, const struct ir_box *other)
{
    for (int axis = 0; axis < box->rank; axis++) {
        int64_t end = box->start[axis] + box->size[axis];
        int64_t other_end = other->start[axis] + other->size[axis];
        if (other->start[axis] < box->start[axis])
            box->start[axis] = other->start[axis];
        box->size[axis] = (end > other_end ? end : other_end) - box->start[axis];
    }
}

/* A reshape falls into groups of axes, [first, end) on each side, that hold the same elements.
 * Both sides of a group start with an axis longer than 1. */
struct group {
    int first, end;
};

static bool next_group(const struct ir_type *a, struct group *in_a, const struct ir_type *b,
                       struct group *in_b)
{
    for (in_a->first = in_a->end; in_a->first < a->rank && a->dims[in_a->first] == 1;)
        in_a->first++;
    for (in_b->first = in_b->end; in_b->first < b->rank && b->dims[in_b->first] == 1;)
        in_b->first++;
    if (in_a->first == a->rank)
        return false;
    in_a->end = in_a->first + 1;
    in_b->end = in_b->first + 1;
    for (;;) {
        int64_t lead =
            ir_type_span(a, in_a->first, in_a->end) - ir_type_span(b, in_b->first, in_b->end);
        if (lead == 0)
            return true;
        (lead < 0 ? in_a : in_b)->end++;
    }
}

/* Widens a box of a reshape until, in each group, it is a range of the first axis on both sides.
 * Returns the same elements as a box of the operand. */
static struct ir_box widen_reshape(const struct ir_op *op, struct ir_box *box)
{
    const struct ir_type *from = ir_operand(op, 0)->type;
    struct ir_box source = ir_box_whole(from);
    struct group ours = {0};
    struct group theirs = {0};
    while (next_group(op->type, &ours, from, &theirs)) {
        int64_t our_step = ir_type_span(op->type, ours.first + 1, ours.end);
        int64_t their_step = ir_type_span(from, theirs.first + 1, theirs.end);
        int64_t unit = our_step / ir_gcd(our_step, their_step) * their_step;
        int64_t start = box->start[ours.first] * our_step / unit * unit;
        int64_t end =
            ((box->start[ours.first] + box->size[ours.first]) * our_step + unit - 1) / unit * unit;
        for (int axis = ours.first + 1; axis < ours.end; axis++) {
            box->start[axis] = 0;
            box->size[axis] = op->type->dims[axis];
        }
        box->start[ours.first] = start / our_step;
        box->size[ours.first] = (end - start) / our_step;
        source.start[theirs.first] = start / their_step;
        source.size[theirs.first] = (end - start) / their_step;
    }
    return source;
}

/* Finding an operand's place in a concat takes time in their number, so a long one stays whole. */
static bool is_short_concat(const struct ir_op *op)
{
    return (op->opcode == IR_CONCAT || op->opcode == IR_JOIN) &&
           op->operand_count <= MAX_CONCAT_OPERANDS;
}

/* Widens a box of a pad until it holds some of the operand. */
static void widen_pad(const struct ir_op *op, struct ir_box *box)
{
    struct ir_box nearest = *box;
    for (int axis = 0; axis < box->rank; axis++) {
        int64_t before = op->attrs->pad.pad.at[(size_t)axis * 2];
        nearest.start[axis] =
            clamp(box->start[axis], before, before + ir_operand(op, 0)->type->dims[axis] - 1);
        nearest.size[axis] = 1;
    }
    ir_box_cover(box, &nearest);
}

bool ir_box_keeps_rows(const struct ir_op *op)
{
    if (ir_opcode_is(op->opcode, IR_OP_REDUCES))
        return op->attrs->reduce.keep_dims && op->attrs->reduce.axes.count &&
               op->attrs->reduce.axes.at[0] > 0;
    return op->opcode == IR_FIT_PALETTE || op->opcode == IR_NEAREST_ENTRY;
}

/* Any rows will do under a single table. */
int64_t ir_box_group_rows(const struct ir_op *nearest_entry)
{
    int64_t groups = ir_operand(nearest_entry, 1)->type->dims[0];
    return groups == 1 ? 1 : nearest_entry->type->dims[0] / groups;
}

static struct ir_box widen_to_rows(const struct ir_op *op, const struct ir_box *wanted)
{
    int64_t unit = op->opcode == IR_NEAREST_ENTRY ? ir_box_group_rows(op) : 1;
    struct ir_box box = ir_box_whole(op->type);
    box.start[0] = wanted->start[0] / unit * unit;
    box.size[0] = ir_round_up(wanted->start[0] + wanted->size[0], unit) - box.start[0];
    return box;
}

/* The same share of an operand's first axis as the box has of the op's. */
static struct ir_box rows_of_operand(const struct ir_op *op, int operand, const struct ir_box *box)
{
    struct ir_box source = ir_box_whole(ir_operand(op, operand)->type);
    int64_t rows = source.size[0];
    if (rows > 1 && operand <= (op->opcode == IR_NEAREST_ENTRY)) {
        source.start[0] = box->start[0] * rows / op->type->dims[0];
        source.size[0] = box->size[0] * rows / op->type->dims[0];
    }
    return source;
}

struct ir_box ir_box_widen(const struct ir_op *op, const struct ir_box *wanted)
{
    struct ir_box box = *wanted;
    if (op->opcode == IR_RESHAPE)
        widen_reshape(op, &box);
    else if (op->opcode == IR_PAD)
        widen_pad(op, &box);
    else if (ir_box_keeps_rows(op))
        box = widen_to_rows(op, wanted);
    else if (op->opcode != IR_WEIGHT && op->opcode != IR_TRANSPOSE && op->opcode != IR_SLICE &&
             !is_short_concat(op) && !ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE))
        box = ir_box_whole(op->type);
    return box;
}

/* Narrows a whole operand to what `box` covers of it, when it lies at `offset` along an axis. */
static void overlap(struct ir_box *source, const struct ir_box *box, int axis, int64_t offset)
{
    int64_t end = clamp(box->start[axis] + box->size[axis] - offset, 0, source->size[axis]);
    source->start[axis] = clamp(box->start[axis] - offset, 0, source->size[axis]);
    source->size[axis] = end - source->start[axis];
}

static int64_t concat_offset(const struct ir_op *op, int operand, int axis)
{
    int64_t offset = 0;
    for (int i = 0; axis == op->attrs->concat.axis && i < operand; i++)
        offset += ir_operand(op, i)->type->dims[axis];
    return offset;
}

/* Gives an operand's axis the range of the box's, unless it is broadcast. */
static void follow(struct ir_box *source, int64_t source_axis, const struct ir_box *box, int axis)
{
    if (source_axis >= 0 && source->size[source_axis] > 1) {
        source->start[source_axis] = box->start[axis];
        source->size[source_axis] = box->size[axis];
    }
}

struct ir_box ir_box_of_operand(const struct ir_op *op, int operand, const struct ir_box *box)
{
    struct ir_box source = *box;
    if (op->opcode == IR_RESHAPE)
        return widen_reshape(op, &source);
    if (ir_box_keeps_rows(op))
        return rows_of_operand(op, operand, box);
    source = ir_box_whole(ir_operand(op, operand)->type);
    for (int axis = 0; axis < box->rank; axis++) {
        if (op->opcode == IR_SLICE)
            overlap(&source, box, axis,
                    axis == op->attrs->slice.axis ? -op->attrs->slice.start : 0);
        else if (op->opcode == IR_PAD)
            overlap(&source, box, axis, op->attrs->pad.pad.at[(size_t)axis * 2]);
        else if (is_short_concat(op))
            overlap(&source, box, axis, concat_offset(op, operand, axis));
        else if (op->opcode == IR_TRANSPOSE)
            follow(&source, op->attrs->transpose.perm.at[axis], box, axis);
        else if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE))
            follow(&source, axis - (box->rank - source.rank), box, axis);
    }
    return source;
}

union ir_attrs ir_box_pad_attrs(const struct ir_op *pad, const struct ir_box *box)
{
    union ir_attrs attrs = {.pad = pad->attrs->pad};
    struct ir_box source = ir_box_of_operand(pad, 0, box);
    for (int axis = 0; axis < box->rank; axis++) {
        int64_t *pair = &attrs.pad.pad.at[(size_t)axis * 2];
        pair[0] += source.start[axis] - box->start[axis];
        pair[1] = box->size[axis] - source.size[axis] - pair[0];
    }
    return attrs;
}

struct ir_runs ir_runs_start(const struct ir_box *box, const struct ir_box *within)
{
    struct ir_runs runs = {.count = 1, .length = 1};
    int64_t stride = 1;
    for (int axis = box->rank - 1; axis >= 0; axis--) {
        runs.first += (box->start[axis] - within->start[axis]) * stride;
        if (runs.length == stride) {
            runs.length *= box->size[axis];
        } else {
            runs.size[runs.outer_rank] = box->size[axis];
            runs.stride[runs.outer_rank++] = stride;
            runs.count *= box->size[axis];
        }
        stride *= within->size[axis];
    }
    return runs;
}

void ir_runs_next(struct ir_runs *runs)
{
    for (int i = 0; i < runs->outer_rank; i++) {
        runs->first += runs->stride[i];
        if (++runs->index[i] < runs->size[i])
            return;
        runs->first -= runs->size[i] * runs->stride[i];
        runs->index[i] = 0;
    }
}

bool ir_box_crop(const struct ir_tensor *from, const struct ir_box *within,
                 const struct ir_box *box, struct ir_tensor *out, struct ir_error *err)
{
    struct ir_type type = ir_box_type(box, from->type.dtype);
    struct ir_runs runs = ir_runs_start(box, within);
    if (runs.count == 1) {
        *out = ir_tensor_view(from, &type, runs.first);
        return true;
    }
    if (!ir_tensor_create(out, &type, from->storage, err))
        return false;
    for (int64_t i = 0; i < runs.count; i++, ir_runs_next(&runs))
        ir_tensor_read(from, runs.first, runs.length, out->storage,
                       ir_tensor_address(out, i * runs.length));
    return true;
}

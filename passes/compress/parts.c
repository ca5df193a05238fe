#include "passes/compress/parts.h"

#include "ir/compose/layout.h"
#include "ir/mil/lower.h"
#include "ir/support/integers.h"

#include <stdlib.h>

enum { MAX_JOINED = 64 };

/* A run of an axis that has `length` indices, and the size of the blocks that it is to have. */
struct run {
    int64_t length, start, size, unit;
};

/* The entries that serve a run, where `blocks` has them along `axis`. */
static struct ir_op *entries_for(struct ir_builder *b, struct ir_op *blocks, int axis,
                                 struct run run)
{
    if (blocks == b->graph->poison)
        return blocks;
    int64_t block = run.length / blocks->type->dims[axis], count = run.size / run.unit;
    if (block == run.unit)
        return ir_slice(b, blocks, axis, run.start / block, count);
    int32_t *ids = malloc((size_t)count * sizeof *ids);
    b->graph->arena.failed |= !ids;
    for (int64_t i = 0; ids && i < count; i++)
        ids[i] = (int32_t)((run.start + i * run.unit) / block);
    struct ir_op *operands[] = {blocks,
                                ids ? ir_constant(b, &(struct ir_type){IR_I32, 1, {count}}, ids)
                                    : b->graph->poison};
    free(ids);
    return ir_build(b, IR_GATHER, operands, 2, &(union ir_attrs){.gather = {axis}});
}

struct ir_op *compress_refine(struct ir_builder *b, struct ir_op *blocks, int axis, int64_t count)
{
    if (blocks->type->dims[axis] != 1)
        return entries_for(b, blocks, axis, (struct run){count, 0, count, 1});
    struct ir_ints shape = ir_shape_of(blocks->type);
    shape.at[axis] = count;
    return ir_broadcast_to(b, blocks, shape);
}

struct ir_op *compress_multiply(struct ir_builder *b, struct ir_op *x, struct ir_op *y)
{
    if (!x || !y)
        return x ? x : y;
    for (int axis = 0; axis < x->type->rank && axis < y->type->rank; axis++) {
        int64_t ours = x->type->dims[axis], theirs = y->type->dims[axis];
        if (ours == 1 || theirs == 1)
            continue;
        x = compress_refine(b, x, axis, ours / ir_gcd(ours, theirs) * theirs);
        y = compress_refine(b, y, axis, ours / ir_gcd(ours, theirs) * theirs);
    }
    return ir_binary(b, IR_MUL, x, y);
}

bool compress_varies_only_along(const struct ir_op *factor, int axis)
{
    return ir_type_count(factor->type) ==
           (axis >= 0 && axis < factor->type->rank ? factor->type->dims[axis] : 1);
}

static int64_t vector_of(const struct compress_parts *p)
{
    return p->table ? ir_type_span(p->table->type, 2, p->table->type->rank) : 1;
}

/* The offset and the factors in turn, and then NULL. */
static struct ir_op **blocks_at(struct compress_parts *p, int index)
{
    if (index < p->factor_count)
        return &p->factors[index];
    return index == p->factor_count && p->offset ? &p->offset : NULL;
}

static bool add_factor(struct ir_builder *b, struct compress_parts *p, struct ir_op *factor,
                       int rank)
{
    struct ir_ints shape = {rank, {1, 1, 1, 1, 1, 1}};
    for (int i = 0; i < factor->type->rank; i++)
        shape.at[rank - factor->type->rank + i] = factor->type->dims[i];
    if (p->factor_count == COMPRESS_MAX_FACTORS)
        return false;
    p->factors[p->factor_count++] = ir_reshape(b, ir_cast(b, factor, IR_F32), shape);
    return true;
}

/* The axis of `to` that `count` equal blocks along an axis of `from` divide in the same way. */
static int axis_after_reshape(const struct ir_type *from, int64_t axis, int64_t count,
                              const struct ir_type *to)
{
    for (int i = 0; i < to->rank; i++)
        if (ir_type_span(to, 0, i) == ir_type_span(from, 0, (int)axis) && to->dims[i] % count == 0)
            return i;
    return -1;
}

static bool reshape_parts(struct ir_builder *b, const struct ir_op *op, struct compress_parts *p)
{
    const struct ir_type *from = ir_operand(op, 0)->type, *to = op->type;
    struct ir_op **blocks;
    for (int i = 0; (blocks = blocks_at(p, i)); i++) {
        struct ir_ints shape = {to->rank, {1, 1, 1, 1, 1, 1}};
        for (int axis = 0; axis < (*blocks)->type->rank; axis++) {
            int64_t count = (*blocks)->type->dims[axis];
            int moved = count > 1 ? axis_after_reshape(from, axis, count, to) : 0;
            if (moved < 0)
                return false;
            shape.at[moved] *= count;
        }
        *blocks = ir_reshape(b, *blocks, shape);
    }
    struct ir_ints shape = ir_shape_of(to);
    if (p->table) {
        int64_t groups = p->table->type->dims[0], vector = vector_of(p);
        int64_t *axis = &p->attrs.compressed.axis, *along = &p->attrs.compressed.vector_axis;
        int64_t length = from->dims[*along];
        *axis = groups > 1 ? axis_after_reshape(from, *axis, groups, to) : 0;
        *along = vector > 1 ? axis_after_reshape(from, *along, length, to) : 0;
        if (*axis < 0 || *along < 0 || (vector > 1 && to->dims[*along] != length))
            return false;
        shape.at[*along] /= vector;
    }
    p->codes = ir_reshape(b, p->codes, shape);
    p->mask = p->mask ? ir_reshape(b, p->mask, shape) : NULL;
    return to->rank > 0;
}

static void transpose_parts(struct ir_builder *b, struct ir_ints perm, struct compress_parts *p)
{
    struct ir_op **blocks;
    for (int i = 0; (blocks = blocks_at(p, i)); i++)
        *blocks = ir_transpose(b, *blocks, perm);
    p->codes = ir_transpose(b, p->codes, perm);
    p->mask = p->mask ? ir_transpose(b, p->mask, perm) : NULL;
    union ir_attrs old = p->attrs;
    for (int i = 0; p->table && i < perm.count; i++) {
        if (perm.at[i] == old.compressed.axis)
            p->attrs.compressed.axis = i;
        if (perm.at[i] == old.compressed.vector_axis)
            p->attrs.compressed.vector_axis = i;
    }
}

static struct ir_op *slice_blocks(struct ir_builder *b, struct ir_op *blocks, int axis,
                                  struct run run)
{
    if (blocks == b->graph->poison || blocks->type->dims[axis] == 1)
        return blocks;
    run.unit = ir_gcd(ir_gcd(run.length / blocks->type->dims[axis], run.size), run.start);
    return entries_for(b, blocks, axis, run);
}

/* How many elements a slice of a mask marks is not known until the weights are. */
static bool slice_parts(struct ir_builder *b, const struct ir_op *op, struct compress_parts *p)
{
    int axis = (int)op->attrs->slice.axis;
    struct run run = {ir_operand(op, 0)->type->dims[axis], op->attrs->slice.start,
                      op->attrs->slice.size, 1};
    int64_t vector = p->attrs.compressed.vector_axis == axis ? vector_of(p) : 1;
    if (p->mask || run.start % vector || run.size % vector)
        return false;
    struct ir_op **blocks;
    for (int i = 0; (blocks = blocks_at(p, i)); i++)
        *blocks = slice_blocks(b, *blocks, axis, run);
    if (p->table && p->attrs.compressed.axis == axis)
        p->table = slice_blocks(b, p->table, 0, run);
    p->codes = ir_slice(b, p->codes, axis, run.start / vector, run.size / vector);
    return true;
}

/* Joins what each operand of a concat has, which lies along `own_axis` of each. NULL if the blocks
 * of some other axis differ. */
static struct ir_op *join_blocks(struct ir_builder *b, const struct ir_op *concat,
                                 struct ir_op **each, int own_axis)
{
    int axis = (int)concat->attrs->concat.axis;
    int64_t unit = 0;
    bool same = true;
    for (int i = 0; i < concat->operand_count; i++) {
        struct ir_type type = *each[i]->type;
        if (each[i] == b->graph->poison)
            return each[i];
        unit = ir_gcd(unit, ir_operand(concat, i)->type->dims[axis] / type.dims[own_axis]);
        same &= each[i] == each[0] && type.dims[own_axis] == 1;
        type.dims[own_axis] = each[0]->type->dims[own_axis];
        if (!ir_type_equal(&type, each[0]->type))
            return NULL;
    }
    for (int i = 0; !same && i < concat->operand_count; i++)
        each[i] =
            compress_refine(b, each[i], own_axis, ir_operand(concat, i)->type->dims[axis] / unit);
    return same ? each[0] : ir_concat(b, each, concat->operand_count, own_axis);
}

static bool can_join(const struct compress_parts *p, const struct compress_parts *first, int axis)
{
    if (!p || p->mask || p->kind != first->kind || p->factor_count != first->factor_count ||
        !p->offset != !first->offset || vector_of(p) > 1)
        return false;
    if (!p->table)
        return p->attrs.compressed.bits == first->attrs.compressed.bits &&
               p->attrs.compressed.is_signed == first->attrs.compressed.is_signed;
    return p->table->type->dims[0] == 1 || p->attrs.compressed.axis == axis;
}

static bool join_parts(struct ir_builder *b, const struct ir_op *op,
                       const struct compress_parts *const *operands, struct compress_parts *p)
{
    int axis = (int)op->attrs->concat.axis, count = op->operand_count;
    struct ir_op *each[MAX_JOINED], **blocks;
    for (int i = 0; i < count; i++) {
        if (i == MAX_JOINED || !can_join(operands[i], p, axis))
            return false;
        each[i] = operands[i]->codes;
    }
    p->codes = ir_concat(b, each, count, axis);
    for (int index = 0; (blocks = blocks_at(p, index)); index++) {
        for (int i = 0; i < count; i++)
            each[i] = index < p->factor_count ? operands[i]->factors[index] : operands[i]->offset;
        if (!(*blocks = join_blocks(b, op, each, axis)))
            return false;
    }
    if (!p->table)
        return true;
    for (int i = 0; i < count; i++)
        each[i] = operands[i]->table;
    p->attrs.compressed.axis = axis;
    return (p->table = join_blocks(b, op, each, 0)) != NULL;
}

static bool scale_parts(struct ir_builder *b, const struct ir_op *op,
                        const struct compress_parts *const *operands, struct compress_parts *out)
{
    int side = op->opcode == IR_MUL && (!operands[0] || ir_operand(op, 0)->type != op->type);
    if (!operands[side] || ir_operand(op, side)->type != op->type)
        return false;
    *out = *operands[side];
    struct ir_op *factor = ir_cast(b, ir_operand(op, !side), IR_F32);
    if (op->opcode == IR_DIV)
        factor = ir_binary(b, IR_DIV, ir_scalar(b, IR_F32, 1), factor);
    return add_factor(b, out, factor, op->type->rank);
}

/* `inner` is what the codes are made of, if they are a compressed weight themselves. */
static bool own_parts(struct ir_builder *b, struct ir_op *op, const struct compress_parts *inner,
                      struct compress_parts *out)
{
    struct ir_op *first = ir_operand(op, 0), *second = ir_operand(op, 1);
    *out = (struct compress_parts){.kind = op->opcode, .codes = first};
    if (op->opcode == IR_SPARSE) {
        *out = (struct compress_parts){IR_SPARSE, .codes = op, .mask = first,
                                       .marked = second->type->dims[0]};
        return true;
    }
    out->attrs.compressed = op->attrs->compressed;
    if (op->opcode == IR_PALETTE) {
        out->table = second;
        return true;
    }
    out->offset = ir_operand(op, 2);
    if (first->type->dtype != IR_I32) {
        if (!inner || out->offset)
            return false;
        *out = *inner;
    }
    return add_factor(b, out, second, op->type->rank);
}

bool compress_parts_of(struct ir_builder *b, struct ir_op *op,
                       const struct compress_parts *const *operands, struct compress_parts *out)
{
    enum ir_opcode opcode = op->opcode;
    const struct ir_op *pruned = mil_pruned_codes(op);
    if (!ir_dtype_is_float(op->type->dtype) || op->type->rank == 0 || op->operand_count == 0)
        return false;
    if (ir_opcode_is(opcode, IR_OP_COMPRESSED))
        return own_parts(b, op, operands[0], out);
    if (opcode == IR_MUL || opcode == IR_DIV)
        return scale_parts(b, op, operands, out);
    if (!operands[pruned != NULL])
        return false;
    *out = *operands[pruned != NULL];
    if (pruned) {
        out->mask = ir_operand(pruned, 0);
        out->marked = ir_operand(pruned, 1)->type->dims[0];
        return true;
    }
    if (opcode == IR_TRANSPOSE)
        transpose_parts(b, op->attrs->transpose.perm, out);
    if (opcode == IR_RESHAPE)
        return reshape_parts(b, op, out);
    if (opcode == IR_SLICE || opcode == IR_PART)
        return slice_parts(b, op, out);
    if (opcode == IR_CONCAT || opcode == IR_JOIN)
        return join_parts(b, op, operands, out);
    return opcode == IR_CAST || opcode == IR_TRANSPOSE;
}

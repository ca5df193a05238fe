/* sdpa as matmul, add, softmax and matmul, in tiles of queries if there are many.
 *
 * Infinities misbehave on the engine, so every mask is made finite. Adding a number to all of a
 * query's scores changes nothing, so each row of a mask is first raised until its largest is 0. A
 * row of -65504 then keeps its scores, and still lies far above the keys that `causal` hides. */
#include "ir/support/fp16.h"
#include "ir/support/integers.h"
#include "passes/common/derive.h"
#include "passes/common/expand.h"
#include "passes/common/pieces.h"

/* With both kinds of mask: what hides a key that `causal` allows, and what hides a later one. */
#define PADDED (-24000.0)
#define LATER (-48000.0)

enum { QUERY_TILE = 512, TILE_MULTIPLE = 32, LARGEST_EXACT = 2048 };

/* Some queries, and the keys that any of them sees. */
struct tile {
    int64_t first, queries, keys;
};

struct mask {
    struct ir_op *bias;  /* To add to the scores, or NULL. */
    struct ir_op *alive; /* For each query, whether its mask leaves it any key; or NULL. */
};

static struct ir_op *positions(struct ir_builder *b, int64_t size)
{
    return ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {size}});
}

/* [1, 1, queries, keys]: whether the key comes after the query. One tile of many works it out in
 * the program, from a row and a column that count from its first query, so that none is stored. */
static struct ir_op *is_later(struct pass_context *cx, struct tile tile, enum ir_dtype dtype,
                              bool stored)
{
    struct ir_builder weights = {cx->graph, cx->b->diags, cx->graph->derived, NULL, cx->b->loc};
    struct ir_builder *b = &weights;
    struct ir_op *query = positions(b, tile.queries), *key = positions(b, tile.keys);
    query = ir_reshape(b, query, IR_INTS(1, 1, -1, 1));
    if (stored)
        return ir_binary(b, IR_GREATER, key, query);
    key = ir_clip(b, ir_with_number(b, IR_SUB, key, (double)tile.first), 0, LARGEST_EXACT);
    key = ir_cast(b, key, dtype);
    return ir_binary(cx->b, IR_GREATER, key, ir_cast(b, query, dtype));
}

static struct ir_op *choose(struct pass_context *cx, struct ir_op *condition, enum ir_dtype dtype,
                            double if_true, double if_false)
{
    struct ir_op *first = ir_scalar(cx->b, dtype, if_true);
    return pass_derive(cx, ir_select(cx->b, condition, first, ir_scalar(cx->b, dtype, if_false)));
}

/* The part of a mask for one tile, on the axes along which it does not broadcast. */
static struct ir_op *cut_mask(struct pass_context *cx, struct ir_op *mask, struct tile tile)
{
    int rank = mask->type->rank;
    if (rank >= 2 && mask->type->dims[rank - 2] > 1)
        mask = pass_cut(cx, mask, rank - 2, tile.first, tile.queries);
    if (rank >= 1 && mask->type->dims[rank - 1] > 1)
        mask = pass_cut(cx, mask, rank - 1, 0, tile.keys);
    return mask;
}

static struct mask level_mask(struct pass_context *cx, struct ir_op *given, struct ir_op *later)
{
    struct ir_builder *b = cx->b;
    enum ir_dtype dtype = given->type->dtype;
    if (later)
        given = pass_derive(cx, ir_select(b, later, ir_scalar(b, dtype, -INFINITY), given));
    struct ir_op *top =
        given->type->rank ? pass_derive(cx, ir_reduce(b, IR_REDUCE_MAX, given, -1)) : given;
    struct mask mask;
    mask.alive = pass_derive(cx, ir_with_number(b, IR_GREATER_EQUAL, top, -IR_F16_MAX));
    top = pass_derive(cx, ir_clip(b, top, -IR_F16_MAX, 0));
    struct ir_op *least =
        later ? choose(cx, later, dtype, LATER, PADDED) : ir_scalar(b, dtype, PASS_MASKED);
    mask.bias = pass_derive(cx, ir_binary(b, IR_SUB, given, top));
    mask.bias = pass_derive(cx, ir_binary(b, IR_MAXIMUM, mask.bias, least));
    return mask;
}

static struct mask bool_mask(struct pass_context *cx, struct ir_op *seen, struct ir_op *later,
                             enum ir_dtype dtype)
{
    struct ir_builder *b = cx->b;
    struct mask mask = {.bias = choose(cx, seen, dtype, 0, PASS_MASKED)};
    if (later)
        mask.bias =
            pass_derive(cx, ir_select(b, later, ir_scalar(b, dtype, PASS_MASKED), mask.bias));
    struct ir_op *top = mask.bias->type->rank
                            ? pass_derive(cx, ir_reduce(b, IR_REDUCE_MAX, mask.bias, -1))
                            : mask.bias;
    mask.alive = pass_derive(cx, ir_with_number(b, IR_GREATER, top, -1));
    return mask;
}

static struct mask mask_for(struct pass_context *cx, const struct ir_op *sdpa, struct tile tile)
{
    enum ir_dtype dtype = sdpa->type->dtype;
    struct ir_op *given = ir_operand(sdpa, 3), *later = NULL;
    if (sdpa->attrs->sdpa.causal && tile.keys > tile.first + 1)
        later = is_later(cx, tile, dtype, tile.queries == sdpa->type->dims[2]);
    if (!given)
        return (struct mask){.bias = later ? choose(cx, later, dtype, PASS_MASKED, 0) : NULL};
    given = cut_mask(cx, given, tile);
    return given->type->dtype == IR_BOOL ? bool_mask(cx, given, later, dtype)
                                         : level_mask(cx, given, later);
}

/* Query heads that share a key head become more rows of one product, so k and v are not copied.
 * The scale goes on q, where it keeps the scores further from the product's overflow limit. A query
 * with no key is uniform under a mask of floats, so its scale is 0; under one of bools it gives 0.
 */
static struct ir_op *attend(struct pass_context *cx, const struct ir_op *op, struct tile tile)
{
    struct ir_builder *b = cx->b;
    struct ir_op *q = pass_cut(cx, ir_operand(op, 0), 2, tile.first, tile.queries);
    struct ir_op *k = pass_cut(cx, ir_operand(op, 1), 2, 0, tile.keys);
    struct ir_op *v = pass_cut(cx, ir_operand(op, 2), 2, 0, tile.keys);
    int64_t batch = q->type->dims[0], heads = q->type->dims[1], groups = k->type->dims[1];
    int64_t rows = heads / groups * tile.queries;
    enum ir_dtype dtype = op->type->dtype;
    double scale = ir_sdpa_scale(op->attrs, q->type);
    bool by_bools = op->operand_count > 3 && ir_operand(op, 3)->type->dtype == IR_BOOL;

    struct mask mask = mask_for(cx, op, tile);
    q = mask.alive && !by_bools ? ir_binary(b, IR_MUL, q, choose(cx, mask.alive, dtype, scale, 0))
                                : ir_with_number(b, IR_MUL, q, scale);
    q = ir_reshape(b, q, IR_INTS(batch, groups, rows, q->type->dims[3]));
    struct ir_op *x = ir_matmul(b, q, k, false, true);
    x = ir_reshape(b, x, IR_INTS(batch, heads, tile.queries, tile.keys));
    if (mask.bias)
        x = ir_binary(b, IR_ADD, x, mask.bias);
    x = ir_reshape(b, ir_unary(b, IR_SOFTMAX, x), IR_INTS(batch, groups, rows, tile.keys));
    x = ir_reshape(b, ir_matmul(b, x, v, false, false),
                   IR_INTS(batch, heads, tile.queries, op->type->dims[3]));
    return by_bools ? ir_binary(b, IR_MUL, x, choose(cx, mask.alive, dtype, 1, 0)) : x;
}

struct ir_op *pass_expand_sdpa(struct pass_context *cx, const struct ir_op *op)
{
    int64_t queries = op->type->dims[2], keys = ir_operand(op, 1)->type->dims[2];
    if (queries < PASS_FEWEST_TILED || keys < PASS_FEWEST_TILED ||
        (cx->target && !pass_obeys(cx, IR_RULE_QUERY_TILES)))
        return attend(cx, op, (struct tile){0, queries, keys});

    int64_t size = ir_round_up(ir_div_up(queries, ir_div_up(queries, QUERY_TILE)), TILE_MULTIPLE);
    struct ir_op **tiles = pass_alloc_ops(cx, (size_t)ir_div_up(queries, size));
    if (!tiles)
        return cx->graph->poison;
    int count = 0;
    for (int64_t first = 0; first < queries; first += size) {
        struct tile tile = {first, ir_min(size, queries - first), keys};
        if (op->attrs->sdpa.causal)
            tile.keys = ir_min(keys, first + tile.queries);
        tiles[count++] = attend(cx, op, tile);
    }
    if (!cx->target)
        return ir_concat(cx->b, tiles, count, 2);
    pass_remark(cx, op->loc, "attention takes its queries in %d tiles, for the rule query-tiles",
                count);
    return pass_in_kernel(op) && pass_obeys(cx, IR_RULE_CONCAT)
               ? pass_concat_by_padding(cx, tiles, count, 2)
               : ir_concat(cx->b, tiles, count, 2);
}

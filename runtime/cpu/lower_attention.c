/* Lowers sdpa, and finds attention where it is spelled out. The nodes that were made for the
 * spelled-out ops are then left unread, and never run. */
#include "runtime/cpu/attention.h"
#include "runtime/cpu/lower.h"

#include <math.h>

enum { INPUT_COUNT = CPU_MASK + 1 }; /* With one part. */

/* The result is laid out like the queries, since what follows usually undoes what led to them. */
static struct cpu_view attend_to_parts(struct cpu_builder *b, struct cpu_view *inputs, int parts,
                                       double scale)
{
    int count = CPU_KEYS + parts * CPU_INPUTS_PER_PART;
    cpu_broadcast(inputs, count, CPU_ROWS);
    struct cpu_shape dims = inputs[CPU_QUERIES].dims;
    dims.at[CPU_COLS] = inputs[CPU_VALUES].dims.at[CPU_COLS];
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_ATTENTION, dims, inputs, count);
    node->scale = (float)scale;
    node->transposed = inputs[CPU_QUERIES].strides.at[CPU_ROWS] == 1;
    if (node->transposed) {
        node->dims.at[CPU_ROWS] = dims.at[CPU_COLS];
        node->dims.at[CPU_COLS] = dims.at[CPU_ROWS];
    }
    return cpu_attention_result(node);
}

/* Keys and values that are concats of matching sizes become parts. The mask may have no node. */
static struct cpu_view attention(struct cpu_builder *b, struct cpu_view given[INPUT_COUNT],
                                 double scale)
{
    if (!given[CPU_MASK].node)
        given[CPU_MASK] = cpu_number(b, 0);
    struct cpu_parts keys = cpu_parts_of(given[CPU_KEYS], CPU_COLS);
    struct cpu_parts values = cpu_parts_of(given[CPU_VALUES], CPU_ROWS);
    struct cpu_view inputs[CPU_KEYS + CPU_MAX_PARTS * CPU_INPUTS_PER_PART] = {given[CPU_QUERIES]};
    int64_t start = 0;
    for (int i = 0; i < keys.count; i++) {
        int64_t size = keys.at[i].dims.at[CPU_COLS];
        if (size != values.at[i].dims.at[CPU_ROWS])
            return attend_to_parts(b, given, 1, scale);
        struct cpu_view *part = inputs + i * CPU_INPUTS_PER_PART;
        part[CPU_KEYS] = keys.at[i];
        part[CPU_VALUES] = values.at[i];
        part[CPU_MASK] = cpu_view_slice(given[CPU_MASK], CPU_COLS, start, size);
        start += size;
    }
    return attend_to_parts(b, inputs, keys.count, scale);
}

/* The heads are split into [key heads, queries for each], over which keys and values broadcast. */
struct cpu_view cpu_lower_sdpa(struct cpu_builder *b, const struct ir_op *op)
{
    /* The importer gives neither of these. */
    if (op->attrs->sdpa.causal || ir_operand(op, op->operand_count - 1)->type->dtype == IR_BOOL)
        return cpu_lower_whole(b, op);
    double scale = ir_sdpa_scale(op->attrs, ir_operand(op, 0)->type);
    int64_t key_heads = ir_operand(op, 1)->type->dims[1];
    struct cpu_view inputs[INPUT_COUNT] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        struct cpu_view x = cpu_operand(b, op, i);
        const int64_t *dims = x.dims.at + CPU_RANK - 4;
        int64_t outer = ir_min(dims[1], key_heads);
        inputs[i] = cpu_reshape(b, x, CPU_SHAPE(dims[0], outer, dims[1] / outer, dims[2], dims[3]));
    }
    inputs[CPU_KEYS] = cpu_view_transposed(inputs[CPU_KEYS]);
    return cpu_reshape(b, attention(b, inputs, scale), cpu_shape_of(op));
}

static struct cpu_view transposed_if(bool condition, struct cpu_view view)
{
    return condition ? cpu_view_transposed(view) : view;
}

static bool multiplies_matrices(const struct ir_op *op)
{
    return op->opcode == IR_MATMUL && ir_operand(op, 0)->type->rank > 1 &&
           ir_operand(op, 1)->type->rank > 1;
}

static int64_t last_size(const struct ir_op *op)
{
    return cpu_shape_of(op).at[CPU_COLS];
}

/* The operand, if `op` alone reads it; else NULL. It looks through a reshape that only regroups
 * the rows, which is how query heads come to share a key head. */
static const struct ir_op *private_operand(const struct ir_op *op, int index)
{
    const struct ir_op *operand = ir_operand(op, index);
    if (!ir_has_one_use(operand))
        return NULL;
    if (operand->opcode == IR_RESHAPE && last_size(operand) == last_size(ir_operand(operand, 0)))
        operand = ir_operand(operand, 0);
    return ir_has_one_use(operand) ? operand : NULL;
}

/* softmax(matmul * scale + mask). */
struct weighting {
    const struct ir_op *matmul;
    double scale;
    const struct ir_op *sum, *mask; /* NULL without a mask. */
};

/* If `op` multiplies or divides by a constant, the index of its other operand; else CPU_NONE. */
static int match_scaling(const struct ir_op *op, double *scale)
{
    if (op->opcode != IR_MUL && op->opcode != IR_DIV)
        return CPU_NONE;
    int side = op->opcode == IR_MUL && ir_operand(op, 0)->opcode == IR_CONST;
    double number;
    if (!ir_is_splat(ir_operand(op, !side), &number) ||
        !ir_shape_equal(ir_operand(op, side)->type, op->type))
        return CPU_NONE;
    *scale *= op->opcode == IR_DIV ? 1 / number : number;
    return side;
}

static bool match_scaled(const struct ir_op *scores, struct weighting *found)
{
    found->scale = 1;
    int side = scores ? match_scaling(scores, &found->scale) : CPU_NONE;
    found->matmul = side == CPU_NONE ? scores : private_operand(scores, side);
    return found->matmul && multiplies_matrices(found->matmul);
}

/* The queries or the keys. A constant factor on them moves to the scores. */
static struct cpu_view unscaled_factor(const struct cpu_builder *b, struct weighting *found,
                                       int side)
{
    const struct ir_op *operand = ir_operand(found->matmul, side);
    int inner = match_scaling(operand, &found->scale);
    return cpu_factor(found->matmul, side,
                      inner == CPU_NONE ? b->values[operand->id] : cpu_operand(b, operand, inner));
}

static bool match_scores(const struct ir_op *scores, struct weighting *found)
{
    if (!scores || scores->opcode != IR_ADD)
        return match_scaled(scores, found);
    for (int side = 0; side < 2; side++) {
        found->sum = scores;
        found->mask = ir_operand(scores, !side);
        if (match_scaled(private_operand(scores, side), found))
            return true;
    }
    return false;
}

/* Makes the rows of a batch of matrices into groups of `rows`, as one more batch axis. */
static struct cpu_shape split_rows(struct cpu_shape dims, int64_t rows)
{
    return CPU_SHAPE(dims.at[1], dims.at[2], dims.at[3], dims.at[CPU_ROWS] / rows, rows,
                     dims.at[CPU_COLS]);
}

/* Gives the mask the shape of the scores. Where it repeats down their rows, as it does when query
 * heads share a key head, the repeats become a batch axis of all the inputs. */
static void fit_mask(struct cpu_builder *b, struct cpu_view *inputs, struct cpu_shape scores)
{
    int64_t period = inputs[CPU_MASK].dims.at[CPU_ROWS];
    if (cpu_view_reshape(&inputs[CPU_MASK], scores))
        return;
    if (scores.at[0] == 1 && inputs[CPU_VALUES].dims.at[0] == 1 &&
        scores.at[CPU_ROWS] % period == 0) {
        scores = split_rows(scores, period);
        for (int i = 0; i < CPU_MASK; i++) {
            int64_t rows = i == CPU_QUERIES ? period : inputs[i].dims.at[CPU_ROWS];
            inputs[i] = cpu_reshape(b, inputs[i], split_rows(inputs[i].dims, rows));
        }
    }
    inputs[CPU_MASK] = cpu_reshape(b, inputs[CPU_MASK], scores);
}

/* Where the weights are the operand on `side`, and their softmax runs along the summed axis. */
static struct cpu_view match_side(struct cpu_builder *b, const struct ir_op *op, int side)
{
    const struct ir_op *weights = ir_operand(op, side), *softmax = private_operand(op, side);
    bool keys_in_rows = side ? !op->attrs->matmul.transpose_y : op->attrs->matmul.transpose_x;
    struct weighting found = {0};
    if (!softmax || softmax->opcode != IR_SOFTMAX ||
        cpu_axis_of(softmax, softmax->attrs->softmax.axis) !=
            (keys_in_rows ? CPU_ROWS : CPU_COLS) ||
        (keys_in_rows && !ir_shape_equal(softmax->type, weights->type)) ||
        !match_scores(private_operand(softmax, 0), &found) ||
        !ir_shape_equal(found.matmul->type, weights->type))
        return (struct cpu_view){0};

    struct cpu_view inputs[INPUT_COUNT] = {0};
    inputs[CPU_QUERIES] = transposed_if(keys_in_rows, unscaled_factor(b, &found, keys_in_rows));
    inputs[CPU_KEYS] = transposed_if(keys_in_rows, unscaled_factor(b, &found, !keys_in_rows));
    inputs[CPU_VALUES] = transposed_if(side == 1, cpu_factor(op, !side, cpu_operand(b, op, !side)));
    struct cpu_shape result =
        transposed_if(side == 1, (struct cpu_view){.dims = cpu_shape_of(op)}).dims;
    if (found.mask) {
        inputs[CPU_MASK] = b->values[found.mask->id];
        inputs[CPU_MASK].dims = cpu_shape_of(found.sum);
        if (keys_in_rows)
            inputs[CPU_MASK] =
                cpu_view_transposed(cpu_reshape(b, inputs[CPU_MASK], cpu_shape_of(weights)));
        else
            fit_mask(b, inputs, cpu_shape_of(weights));
    }
    return transposed_if(side == 1, cpu_reshape(b, attention(b, inputs, found.scale), result));
}

/* Whether `value` reduces each row of `x`, as `x` itself does if its rows have one element. */
static bool reduces_rows(const struct ir_op *value, enum ir_opcode opcode, const struct ir_op *x)
{
    if (value->opcode != opcode || ir_operand(value, 0) != x)
        return value == x && last_size(x) == 1;
    const struct ir_ints *axes = &value->attrs->reduce.axes;
    return value->attrs->reduce.keep_dims && axes->count == 1 && axes->at[0] == x->type->rank - 1;
}

/* Whether `op` combines such reductions of the two. */
static bool reduces_both(const struct ir_op *op, enum ir_opcode combine, enum ir_opcode reduce,
                         const struct ir_op *x, const struct ir_op *y)
{
    if (op->opcode != combine)
        return false;
    const struct ir_op *first = ir_operand(op, 0), *second = ir_operand(op, 1);
    return (reduces_rows(first, reduce, x) && reduces_rows(second, reduce, y)) ||
           (reduces_rows(first, reduce, y) && reduces_rows(second, reduce, x));
}

/* matmul(exp(scores - top) / total, values). */
struct term {
    const struct ir_op *powers, *scores, *top, *total;
    struct weighting weighting;
};

static bool match_term(const struct ir_op *op, struct term *out)
{
    if (!multiplies_matrices(op) || op->attrs->matmul.transpose_x)
        return false;
    struct ir_op *weights = ir_defined_by(ir_operand(op, 0), IR_DIV);
    struct ir_op *powers = weights ? ir_defined_by(ir_operand(weights, 0), IR_EXP) : NULL;
    struct ir_op *shifted = powers ? ir_defined_by(ir_operand(powers, 0), IR_SUB) : NULL;
    if (!shifted || !ir_has_one_use(weights))
        return false;
    *out = (struct term){powers, ir_operand(shifted, 0), ir_operand(shifted, 1),
                         .total = ir_operand(weights, 1)};
    const struct weighting *found = &out->weighting;
    return match_scores(out->scores, &out->weighting) &&
           ir_shape_equal(found->matmul->type, weights->type) &&
           (!found->sum || ir_shape_equal(found->sum->type, weights->type));
}

/* One softmax over two sets of keys, taken apart so that the engine need not join them. */
static struct cpu_view match_two_parts(struct cpu_builder *b, const struct ir_op *sum)
{
    struct term terms[2];
    struct cpu_view inputs[CPU_KEYS + 2 * CPU_INPUTS_PER_PART], queries[2];
    for (int i = 0; i < 2; i++) {
        const struct ir_op *op = ir_operand(sum, i);
        if (!match_term(op, &terms[i]) || !ir_shape_equal(op->type, sum->type))
            return (struct cpu_view){0};
        struct weighting *found = &terms[i].weighting;
        struct cpu_view *part = inputs + i * CPU_INPUTS_PER_PART;
        queries[i] = unscaled_factor(b, found, 0);
        part[CPU_KEYS] = unscaled_factor(b, found, 1);
        part[CPU_VALUES] = cpu_factor(op, 1, cpu_operand(b, op, 1));
        part[CPU_MASK] = found->mask ? b->values[found->mask->id] : cpu_number(b, 0);
    }
    const struct term *x = &terms[0], *y = &terms[1];
    if (x->top != y->top || x->total != y->total || x->weighting.scale != y->weighting.scale ||
        !cpu_view_equal(&queries[0], &queries[1]) ||
        !reduces_both(x->top, IR_MAXIMUM, IR_REDUCE_MAX, x->scores, y->scores) ||
        !reduces_both(x->total, IR_ADD, IR_REDUCE_SUM, x->powers, y->powers))
        return (struct cpu_view){0};
    inputs[CPU_QUERIES] = queries[0];
    return attend_to_parts(b, inputs, 2, x->weighting.scale);
}

struct cpu_view cpu_match_attention(struct cpu_builder *b, const struct ir_op *op)
{
    if (op->opcode == IR_ADD)
        return match_two_parts(b, op);
    struct cpu_view found = {0};
    for (int side = 0; side < 2 && !found.node && multiplies_matrices(op); side++)
        found = match_side(b, op, side);
    return found;
}

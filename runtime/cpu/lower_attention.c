/* Lowers sdpa, and finds attention where it is spelled out. The nodes that were made for the
 * spelled-out ops are then left unread, and never run. */
#include "runtime/cpu/attention.h"
#include "runtime/cpu/lower.h"

#include <math.h>

enum { INPUT_COUNT = CPU_VALUES + 1 };

/* Lists the keys and values, in parts where they are concats that match. Returns the count. */
static int list_parts(struct cpu_view *list, struct cpu_view keys, struct cpu_view values)
{
    struct cpu_parts key_parts = cpu_parts_of(keys, CPU_COLS);
    struct cpu_parts value_parts = cpu_parts_of(values, CPU_ROWS);
    bool match = key_parts.count == value_parts.count;
    for (int i = 0; match && i < key_parts.count; i++)
        match = key_parts.at[i].dims.at[CPU_COLS] == value_parts.at[i].dims.at[CPU_ROWS];
    int count = 0;
    for (int i = 0; i < (match ? key_parts.count : 1); i++) {
        list[count++] = match ? key_parts.at[i] : keys;
        list[count++] = match ? value_parts.at[i] : values;
    }
    return count;
}

/* The result is laid out like the queries, since what follows usually undoes what led to them. */
static struct cpu_view attention(struct cpu_builder *b, const struct cpu_view given[INPUT_COUNT],
                                 double scale)
{
    struct cpu_view inputs[CPU_KEYS + 2 * CPU_MAX_PARTS] = {given[CPU_QUERIES], given[CPU_MASK]};
    if (!inputs[CPU_MASK].node)
        inputs[CPU_MASK] = cpu_number(b, 0);
    inputs[CPU_MASK].dims.at[CPU_COLS] = given[CPU_KEYS].dims.at[CPU_COLS];
    int count = CPU_KEYS + list_parts(inputs + CPU_KEYS, given[CPU_KEYS], given[CPU_VALUES]);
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

/* The heads are split into [key heads, queries for each], over which keys and values broadcast. */
struct cpu_view cpu_lower_sdpa(struct cpu_builder *b, const struct ir_op *op)
{
    if (op->attrs->sdpa.causal) /* MIL has only masks. */
        return (struct cpu_view){0};
    static const int places[] = {CPU_QUERIES, CPU_KEYS, CPU_VALUES, CPU_MASK};
    const int64_t *queries = ir_operand(op, 0)->type->dims;
    int64_t key_heads = ir_operand(op, 1)->type->dims[1];
    struct cpu_view inputs[INPUT_COUNT] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        struct cpu_view x = cpu_operand(b, op, i);
        const int64_t *dims = x.dims.at + CPU_RANK - 4;
        int64_t outer = cpu_min(dims[1], key_heads);
        inputs[places[i]] =
            cpu_reshape(b, x, CPU_SHAPE(dims[0], outer, dims[1] / outer, dims[2], dims[3]));
    }
    inputs[CPU_KEYS] = cpu_view_transposed(inputs[CPU_KEYS]);
    return cpu_reshape(b, attention(b, inputs, 1 / sqrt((double)queries[3])), cpu_shape_of(op));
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
        for (int i = 0; i < INPUT_COUNT; i++) {
            int64_t rows = i == CPU_QUERIES ? period : inputs[i].dims.at[CPU_ROWS];
            if (i != CPU_MASK)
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

struct cpu_view cpu_match_attention(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view found = {0};
    for (int side = 0; side < 2 && !found.node && multiplies_matrices(op); side++)
        found = match_side(b, op, side);
    return found;
}

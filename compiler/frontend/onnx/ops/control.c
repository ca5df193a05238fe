/* Ops that choose among values, and compute none: branches, loops and sequences. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

static void import_identity(struct onnx_node *n)
{
    onnx_return_value(n, 0, n->inputs[0]);
}

static void import_dropout(struct onnx_node *n)
{
    if (onnx_known_int(n, 2, 0) && onnx_known_real(n, 1, 0.5) != 0)
        onnx_refuse(n, "Dropout in training mode is not supported; export after model.eval()");
    onnx_return_value(n, 0, onnx_input(n, 0));
    if (onnx_wants(n, 1))
        onnx_return_at(n, 1, ir_filled(n->b, IR_BOOL, ir_shape_of(onnx_type(n, 0)), 1));
}

static void import_if(struct onnx_node *n)
{
    if (!onnx_has(n, 0))
        onnx_refuse(n, "its condition is empty");
    const char *branch = onnx_known_int(n, 0, 0) ? "then_branch" : "else_branch";
    n->outputs = onnx_import_subgraph(n, onnx_subgraph(n, branch, 0, n->output_count), NULL);
}

static struct onnx_value *number(struct onnx_node *n, enum ir_storage element, int64_t value)
{
    int64_t *at;
    struct onnx_value *constant = onnx_constant(n, element, (struct onnx_list){0}, &at);
    *at = value;
    return constant;
}

static bool goes_on(struct onnx_node *n, struct onnx_value *condition)
{
    if (condition->kind != ONNX_TENSOR || onnx_count(condition) != 1 ||
        !onnx_evaluated(n, condition))
        onnx_refuse(n, "the condition of Loop must be one value, known when compiling");
    return onnx_int_at(condition, 0);
}

/* The body takes the turn, the condition and the carried values. It gives the condition, the
 * carried values, and those that are collected from every turn. */
static void import_loop(struct onnx_node *n)
{
    enum { MAX_TURNS = 1024 };
    int carried = (int)ir_max(n->input_count - 2, 0), collected = n->output_count - carried;
    if (collected < 0)
        onnx_refuse(n, "it has fewer outputs than the %d values that it carries", carried);
    struct onnx_subgraph body = onnx_subgraph(n, "body", 2 + carried, 1 + n->output_count);
    struct onnx_value **state = onnx_alloc(n, 2 + carried, sizeof *state);
    struct onnx_value **turns = onnx_alloc(n, (int64_t)collected * MAX_TURNS, sizeof *turns);
    state[1] = onnx_has(n, 1) ? n->inputs[1] : number(n, IR_STORE_BOOL, 1);
    for (int i = 2; i < 2 + carried; i++)
        state[i] = n->inputs[i] ? n->inputs[i] : onnx_input(n, i);

    int turn = 0;
    for (int64_t most = onnx_known_int(n, 0, INT64_MAX);
         turn < most && (!onnx_has(n, 1) || goes_on(n, state[1])); turn++) {
        if (turn == MAX_TURNS)
            onnx_refuse(n, "it takes more than %d turns", MAX_TURNS);
        state[0] = number(n, IR_STORE_I64, turn);
        struct onnx_value **results = onnx_import_subgraph(n, body, state);
        memcpy((void *)(state + 1), (const void *)results, (size_t)(1 + carried) * sizeof *state);
        for (int i = 0; i < collected; i++)
            if ((turns[i * MAX_TURNS + turn] = results[1 + carried + i])->kind != ONNX_TENSOR)
                onnx_refuse(n, "it can collect only tensors");
    }
    memcpy((void *)n->outputs, (const void *)(state + 2), (size_t)carried * sizeof *state);
    for (int i = 0; i < collected; i++) {
        /* These follow from what the body reads, not only from the node's inputs. */
        struct onnx_value *all = onnx_stacked(n, turns + i * MAX_TURNS, turn, 0);
        all->is_static = all->is_settled = true;
        for (int j = 0; j < turn; j++)
            all->is_static &= turns[i * MAX_TURNS + j]->is_static;
        n->outputs[carried + i] = all;
    }
}

struct onnx_value *onnx_sequence(struct onnx_node *n, int64_t count)
{
    struct onnx_value *sequence = onnx_alloc(n, 1, sizeof *sequence);
    sequence->items = onnx_alloc(n, count, sizeof *sequence->items);
    sequence->item_count = (int)count;
    sequence->kind = ONNX_SEQUENCE;
    return sequence;
}

const struct onnx_value *onnx_sequence_input(struct onnx_node *n)
{
    if (n->inputs[0]->kind != ONNX_SEQUENCE)
        onnx_refuse(n, "'%s' is not a sequence", n->proto->inputs[0]);
    return n->inputs[0];
}

static int position_in(struct onnx_node *n, const struct onnx_value *sequence, int index, int last)
{
    int64_t position = onnx_known_int(n, index, last);
    if (position < -sequence->item_count || position > last || last < 0)
        onnx_refuse(n, "a sequence of %d has no position %" PRId64, sequence->item_count, position);
    return (int)(position < 0 ? position + sequence->item_count : position);
}

static void import_construct(struct onnx_node *n)
{
    struct onnx_value *sequence = onnx_sequence(n, n->input_count);
    for (int i = 0; i < n->input_count; i++)
        sequence->items[i] = onnx_input(n, i);
    onnx_return_value(n, 0, sequence);
}

static void import_at(struct onnx_node *n)
{
    const struct onnx_value *sequence = onnx_sequence_input(n);
    onnx_return_value(n, 0, sequence->items[position_in(n, sequence, 1, sequence->item_count - 1)]);
}

static void import_insert(struct onnx_node *n)
{
    const struct onnx_value *old = onnx_sequence_input(n);
    struct onnx_value *longer = onnx_sequence(n, old->item_count + 1);
    int position = position_in(n, old, 2, old->item_count);
    for (int i = 0; i < longer->item_count; i++)
        longer->items[i] = i == position ? onnx_input(n, 1) : old->items[i - (i > position)];
    onnx_return_value(n, 0, longer);
}

static void import_erase(struct onnx_node *n)
{
    const struct onnx_value *old = onnx_sequence_input(n);
    int position = position_in(n, old, 1, old->item_count - 1);
    struct onnx_value *shorter = onnx_sequence(n, old->item_count - 1);
    for (int i = 0; i < shorter->item_count; i++)
        shorter->items[i] = old->items[i + (i >= position)];
    onnx_return_value(n, 0, shorter);
}

static void import_length(struct onnx_node *n)
{
    onnx_return_value(n, 0, number(n, IR_STORE_I64, onnx_sequence_input(n)->item_count));
}

const struct onnx_op onnx_control_ops[] = {
    {"Dropout", import_dropout, .inputs = {1, 3}, "ratio seed", .known = "ratio training_mode",
     "Not in training mode."},
    {"Identity", import_identity, .inputs = {1, 1}},
    {"If", import_if, .inputs = {1, 1}, "then_branch else_branch", .known = "cond"},
    {"Loop", import_loop, .inputs = {0, ONNX_ANY}, "body", .known = "M cond",
     "Unrolled, for up to 1,024 turns."},
    {"SequenceAt", import_at, .inputs = {2, 2}, .known = "position"},
    {"SequenceConstruct", import_construct, .inputs = {1, ONNX_ANY}},
    {"SequenceEmpty", import_construct, .inputs = {0, 0}, "dtype"},
    {"SequenceErase", import_erase, .inputs = {1, 2}, .known = "position"},
    {"SequenceInsert", import_insert, .inputs = {2, 3}, .known = "position"},
    {"SequenceLength", import_length, .inputs = {1, 1}},
    {0},
};

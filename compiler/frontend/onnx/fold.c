/* Works out values while importing, since shapes depend on them.
 *
 * A node is imported like any other, and the IR's evaluator then runs the ops that it became. The
 * IR has no int64, so ops/arithmetic.c does sums on integer constants itself, and a node that only
 * moves numbers such as INT64_MAX about is imported twice: on their high halves, and on their low.
 */
#include "compiler/frontend/onnx/importer.h"
#include "ir/eval/eval.h"
#include "ir/eval/flops.h"
#include "ir/weights/derive.h"

#define MAX_WORK IR_SCALED(INT64_C(1) << 28) /* In elements, for a whole import. */

enum { MAX_FOLDED_INPUT = 16 * ONNX_MAX_FOLDED };

static struct ir_tensor *slot_of(struct onnx_node *n, const struct ir_op *op)
{
    return &n->importer->evaluated.items[op->id];
}

static void evaluate_op(struct onnx_node *n, const struct ir_op *op)
{
    struct onnx_importer *importer = n->importer;
    struct ir_tensor *operands = onnx_alloc(n, op->operand_count, sizeof *operands);
    double work = (double)ir_type_count(op->type) + ir_op_flops(op) / 16;
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = *slot_of(n, ir_operand(op, i));
    if (work > (double)(MAX_WORK - importer->work))
        onnx_refuse(n, "working out the shapes of this model takes too much arithmetic");
    importer->work += (int64_t)work;

    struct ir_tensor result;
    struct ir_error err;
    if (op->opcode == IR_WEIGHT ? !ir_weight_load(op, importer->file->weights, &result, &err)
                                : !ir_eval_op(op, operands, NULL, &result, &err))
        onnx_refuse(n, "%s", err.message);
    *slot_of(n, op) = result;
}

static void evaluate(struct onnx_node *n, struct onnx_value *value)
{
    struct onnx_importer *importer = n->importer;
    importer->pending.count = 0;
    bool ok = ir_vec_push(&importer->pending, value->op);
    while (ok && importer->evaluated.count < n->b->graph->op_id_limit)
        ok = ir_vec_push(&importer->evaluated, (struct ir_tensor){0});
    while (ok && importer->pending.count) {
        size_t waiting = importer->pending.count;
        const struct ir_op *op = importer->pending.items[waiting - 1];
        for (int i = 0; ok && !slot_of(n, op)->data && i < op->operand_count; i++)
            if (!slot_of(n, ir_operand(op, i))->data)
                ok = ir_vec_push(&importer->pending, ir_operand(op, i));
        if (!ok || importer->pending.count > waiting)
            continue;
        if (!slot_of(n, op)->data)
            evaluate_op(n, op);
        importer->pending.count--;
    }
    if (!ok)
        onnx_refuse(n, "out of memory");
    value->data = slot_of(n, value->op)->data;
    value->storage = slot_of(n, value->op)->storage;
}

static bool is_moved(const struct onnx_node *n, int index)
{
    return n->op->moves >> ir_min(index, 31) & 1 && onnx_has(n, index);
}

static bool moves_wide_integers(const struct onnx_node *n)
{
    for (int i = 0; i < n->input_count; i++) {
        const struct onnx_value *input = n->inputs[i];
        if (!is_moved(n, i) || input->element != IR_STORE_I64)
            continue;
        for (int64_t j = 0; j < onnx_count(input); j++)
            if (onnx_int_at(input, j) != (int32_t)onnx_int_at(input, j))
                return true;
    }
    return false;
}

static struct onnx_value **import_half(struct onnx_node *n, struct onnx_value **whole, int shift)
{
    n->inputs = onnx_alloc(n, n->input_count, sizeof *n->inputs);
    n->outputs = onnx_alloc(n, n->output_count, sizeof *n->outputs);
    for (int i = 0; i < n->input_count; i++) {
        n->inputs[i] = whole[i];
        if (!is_moved(n, i))
            continue;
        int64_t *half;
        n->inputs[i] = onnx_constant(n, IR_STORE_I64, onnx_shape_of(&whole[i]->type), &half);
        for (int64_t j = 0; j < onnx_count(whole[i]); j++)
            half[j] = (int32_t)(onnx_int_at(whole[i], j) >> shift);
    }
    n->op->import(n);
    for (int i = 0; i < n->output_count; i++)
        if (n->outputs[i] && !n->outputs[i]->data)
            evaluate(n, n->outputs[i]);
    n->inputs = whole;
    return n->outputs;
}

static void import_in_halves(struct onnx_node *n)
{
    struct onnx_value **high = import_half(n, n->inputs, 32), **low = import_half(n, n->inputs, 0);
    for (int i = 0; i < n->output_count && low[i]; i++) {
        int64_t *whole;
        struct onnx_value *joined =
            onnx_constant(n, IR_STORE_I64, onnx_shape_of(&low[i]->type), &whole);
        for (int64_t j = 0; j < onnx_count(joined); j++)
            whole[j] =
                onnx_int_at(high[i], j) * (INT64_C(1) << 32) + (uint32_t)onnx_int_at(low[i], j);
        n->outputs[i] = joined;
    }
}

/* What holds for all the inputs of a node, and so for its results. */
struct reading {
    bool is_static, folds;
};

static void read_value(struct reading *reading, const struct onnx_value *value)
{
    for (int i = 0; i < value->item_count; i++)
        read_value(reading, value->items[i]);
    if (value->kind == ONNX_SEQUENCE)
        return;
    reading->is_static &= value->is_static;
    reading->folds &= value->is_constant && onnx_count(value) <= MAX_FOLDED_INPUT;
}

/* A result may be a value that an earlier node made, or one with its elements already. */
static void settle(struct onnx_node *n, struct onnx_value *result, struct reading reading)
{
    if (result->is_settled)
        return;
    result->is_settled = true;
    for (int i = 0; i < result->item_count; i++)
        settle(n, result->items[i], reading);
    if (!result->op || result->data)
        return;
    result->is_static = reading.is_static;
    if (reading.folds && onnx_count(result) <= ONNX_MAX_FOLDED) {
        evaluate(n, result);
        result->is_constant = true;
        result->op = NULL;
    }
}

void onnx_import_and_fold(struct onnx_node *n)
{
    uint32_t first_id = n->b->graph->op_id_limit;
    struct reading reading = {true, true};
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            read_value(&reading, n->inputs[i]);
    onnx_merge_wide_inputs(n);
    if (reading.folds && !n->merged.count && moves_wide_integers(n))
        import_in_halves(n);
    else
        n->op->import(n);
    if (n->empty)
        onnx_empty_results(n);
    if (n->merged.count)
        onnx_unmerge_results(n);

    for (int i = 0; i < n->output_count; i++) {
        if (!n->outputs[i] || !onnx_wants(n, i))
            continue;
        settle(n, n->outputs[i], reading);
        struct ir_op *op = n->outputs[i]->op;
        if (op && op->id >= first_id && !ir_opcode_is(op->opcode, IR_OP_SOURCE))
            op->name = ir_intern(n->b->graph, n->proto->outputs[i], strlen(n->proto->outputs[i]));
    }
}

const struct onnx_value *onnx_evaluated(struct onnx_node *n, struct onnx_value *value)
{
    if (value->is_static && !value->data)
        evaluate(n, value);
    return value->is_static ? value : NULL;
}

/* The input of one element from which a chain of ops leads to `op`, or NULL. */
static const char *sole_input_behind(const struct ir_op *op)
{
    while (op && op->opcode != IR_INPUT) {
        const struct ir_op *source = NULL;
        for (int i = 0; i < op->operand_count; i++) {
            if (ir_is_static(ir_operand(op, i)))
                continue;
            if (source)
                return NULL;
            source = ir_operand(op, i);
        }
        op = source;
    }
    return op && ir_type_count(op->type) == 1 ? op->attrs->input.name : NULL;
}

const struct onnx_value *onnx_known(struct onnx_node *n, int index)
{
    struct onnx_value *value = onnx_input(n, index);
    if (onnx_evaluated(n, value))
        return value;
    const char *input = sole_input_behind(value->op);
    onnx_refuse(n,
                "input %d of %s must be known when compiling, but '%s' depends on the values of "
                "the model's inputs%s%s%s",
                index, n->op->name, n->proto->inputs[index], input ? "; -D " : "",
                input ? input : "", input ? "=NUMBER makes that input a constant" : "");
}

static const struct onnx_value *known_number(struct onnx_node *n, int index)
{
    if (onnx_count(onnx_input(n, index)) != 1)
        onnx_refuse(n, "'%s' is %s, and must be one number", n->proto->inputs[index],
                    ir_spell_type(onnx_type(n, index)).text);
    return onnx_known(n, index);
}

double onnx_known_real(struct onnx_node *n, int index, double fallback)
{
    return onnx_has(n, index) ? onnx_real_at(known_number(n, index), 0) : fallback;
}

int64_t onnx_known_int(struct onnx_node *n, int index, int64_t fallback)
{
    return onnx_has(n, index) ? onnx_int_at(known_number(n, index), 0) : fallback;
}

/* coremltools writes PyTorch's GRU as a while_loop over a counter and a table of states:
 *
 *     while i < T:    x, h = xs[i], table[i]
 *                     r, z = sigmoid(linear(x) + linear(h)), sigmoid(linear(x) + linear(h))
 *                     n = tanh(linear(x) + r * linear(h))
 *                     table[i + 1] += (1 - z) * n + z * h
 *
 * It also sprinkles casts, and guards against a negative index. Every matcher here takes NULL. */
#include "ir/mil/import/importer.h"

enum { GATE_COUNT = 3 };

struct loop {
    struct mil_importer *im;
    const struct mil_block *body;
    const struct mil_var *counter, *table, *sequence;
    const struct mil_statement *linears[2][GATE_COUNT]; /* Of x and of h; for r, z and n. */
};

static const struct mil_statement *made_by(const struct mil_var *var, enum mil_opcode opcode)
{
    return var && var->def && var->def->opcode == opcode ? var->def : NULL;
}

static bool is_wide(const struct mil_var *var)
{
    return var->type && ir_encodings[var->type->scalar].bits >= 16;
}

/* An operand, seen through the casts that keep its kind of number. */
static const struct mil_var *uncast(const struct mil_var *var)
{
    while (made_by(var, MIL_CAST)) {
        const struct mil_var *x = mil_operand(var->def, "x");
        if (!x || !is_wide(x) || !is_wide(var) ||
            ir_storage_is_float(x->type->scalar) != ir_storage_is_float(var->type->scalar))
            break;
        var = x;
    }
    return var;
}

static const struct mil_var *operand(const struct mil_statement *statement, const char *name)
{
    return statement ? uncast(mil_operand(statement, name)) : NULL;
}

static const struct mil_statement *inner(const struct mil_statement *statement, const char *name,
                                         enum mil_opcode opcode)
{
    return made_by(operand(statement, name), opcode);
}

static bool is_number(const struct mil_var *var, double number)
{
    const struct mil_value *value = var ? var->value : NULL;
    return value && value->kind == MIL_NUMBERS && value->count == 1 && value->numbers[0] == number;
}

static bool is_outside(const struct loop *loop, const struct mil_var *var)
{
    return var && var->type && (var->value || var->id < loop->counter->id);
}

/* select(index >= 0, index, ...) is the index, since none here is negative. */
static const struct mil_var *index_of(const struct mil_statement *lookup)
{
    const struct mil_var *index = operand(lookup, "indices");
    const struct mil_statement *guard = made_by(index, MIL_SELECT),
                               *test = inner(guard, "cond", MIL_GREATER_EQUAL);
    return is_number(operand(test, "y"), 0) && operand(test, "x") == operand(guard, "a")
               ? operand(guard, "a")
               : index;
}

/* The tensor of which a value is the counter's row. */
static const struct mil_var *row_of(const struct loop *loop, const struct mil_var *value)
{
    const struct mil_statement *gather = inner(made_by(value, MIL_SQUEEZE), "x", MIL_GATHER);
    bool plain =
        gather && mil_number(gather, "axis", 0) == 0 && mil_number(gather, "batch_dims", 0) == 0;
    return plain && index_of(gather) == loop->counter ? operand(gather, "x") : NULL;
}

static bool match_gate(struct loop *loop, int gate, const struct mil_statement *of_x,
                       const struct mil_statement *of_h)
{
    const struct mil_var *sequence = row_of(loop, operand(of_x, "x"));
    if (!is_outside(loop, sequence) || (loop->sequence && loop->sequence != sequence) ||
        row_of(loop, operand(of_h, "x")) != loop->table)
        return false;
    loop->sequence = sequence;
    loop->linears[0][gate] = of_x;
    loop->linears[1][gate] = of_h;
    return is_outside(loop, operand(of_x, "weight")) && is_outside(loop, operand(of_x, "bias")) &&
           is_outside(loop, operand(of_h, "weight")) && is_outside(loop, operand(of_h, "bias"));
}

static bool match_sigmoid(struct loop *loop, int gate, const struct mil_statement *sigmoid)
{
    const struct mil_statement *sum = inner(sigmoid, "x", MIL_ADD);
    return match_gate(loop, gate, inner(sum, "x", MIL_LINEAR), inner(sum, "y", MIL_LINEAR));
}

static bool match_state(struct loop *loop, const struct mil_statement *state)
{
    const struct mil_statement *taken = inner(state, "x", MIL_MUL),
                               *kept = inner(state, "y", MIL_MUL);
    const struct mil_statement *rest = inner(taken, "x", MIL_SUB),
                               *update = inner(kept, "x", MIL_SIGMOID);
    const struct mil_statement *sum = inner(inner(taken, "y", MIL_TANH), "x", MIL_ADD),
                               *reset = inner(sum, "y", MIL_MUL);
    return is_number(operand(rest, "x"), 1) && inner(rest, "y", MIL_SIGMOID) == update &&
           row_of(loop, operand(kept, "y")) == loop->table &&
           match_sigmoid(loop, 0, inner(reset, "x", MIL_SIGMOID)) &&
           match_sigmoid(loop, 1, update) &&
           match_gate(loop, 2, inner(sum, "x", MIL_LINEAR), inner(reset, "y", MIL_LINEAR));
}

static bool match_body(struct loop *loop)
{
    const struct mil_block *body = loop->body;
    mil_for_each_statement (statement, body) {
        if (statement->result_count != 1 || statement->blocks)
            return false;
    }
    const struct mil_var *next = uncast(body->outputs[0].var);
    const struct mil_statement *step = made_by(next, MIL_ADD),
                               *store = made_by(uncast(body->outputs[1].var), MIL_SCATTER);
    const char *mode = store ? mil_string(store, "mode") : NULL;
    return operand(step, "x") == loop->counter && is_number(operand(step, "y"), 1) && mode &&
           strcmp(mode, "add") == 0 && mil_number(store, "axis", 0) == 0 &&
           index_of(store) == next && operand(store, "data") == loop->table &&
           match_state(loop, inner(inner(store, "updates", MIL_EXPAND_DIMS), "x", MIL_ADD));
}

static bool counts_to(struct loop *loop, const struct mil_block *test, int64_t steps)
{
    const struct mil_statement *less = made_by(test->outputs[0].var, MIL_LESS);
    const struct mil_var *end = operand(less, "y");
    double number;
    return operand(less, "x") == test->inputs[0].var && end && end->type &&
           (end->value || end->id < test->inputs[0].var->id) &&
           ir_is_splat(mil_value_of(loop->im, end), &number) && number == (double)steps;
}

static bool is_zero_from(struct mil_importer *im, const struct mil_var *constant, int64_t first)
{
    struct mil_elements elements = mil_elements_of(im, constant);
    while (!elements.absent && first < elements.count && mil_element(&elements, first) == 0)
        first++;
    return first == elements.count;
}

/* Whether the table starts with only zeros after its first row. */
static bool starts_clear(struct mil_importer *im, const struct ir_type *table)
{
    uint32_t count = 0;
    const struct mil_var *var = uncast(mil_find_arg(im->statement, "loop_vars", NULL)[1].var);
    if (var->value)
        return is_zero_from(im, var, table->dims[1] * table->dims[2]);
    const struct mil_statement *concat = made_by(var, MIL_CONCAT);
    const struct mil_arg *parts = concat ? mil_find_arg(concat, "values", &count) : NULL;
    if (count != 2 || mil_number(concat, "axis", 1) != 0 ||
        mil_value_of(im, parts[0].var)->type->dims[0] != 1)
        return false;
    const struct mil_var *rest = uncast(parts[1].var);
    return rest->value ? is_zero_from(im, rest, 0)
                       : is_number(operand(made_by(rest, MIL_FILL), "value"), 0);
}

static struct ir_op *join_gates(const struct loop *loop, int side, const char *name,
                                enum ir_dtype dtype)
{
    struct ir_op *parts[GATE_COUNT];
    for (int gate = 0; gate < GATE_COUNT; gate++)
        parts[gate] = ir_cast(
            &loop->im->b, mil_value_of(loop->im, operand(loop->linears[side][gate], name)), dtype);
    return ir_concat(&loop->im->b, parts, GATE_COUNT, 0);
}

bool mil_import_gru_loop(struct mil_importer *im, struct ir_op *const *values)
{
    struct ir_builder *b = &im->b;
    const struct mil_block *test = im->statement->blocks, *body = test->next;
    if (test->input_count != 2 || test->output_count != 1 || body->input_count != 2 ||
        body->output_count != 2)
        return false;
    struct loop loop = {im, body, .counter = body->inputs[0].var, .table = body->inputs[1].var};
    struct ir_op *table = values[1];
    double start;
    if (table->type->rank != 3 || !ir_is_splat(values[0], &start) || start != 0 ||
        !match_body(&loop))
        return false;
    int64_t steps = table->type->dims[0] - 1;
    struct ir_op *sequence = mil_value_of(im, loop.sequence);
    if (sequence->type->rank != 3 || sequence->type->dims[0] != steps ||
        !counts_to(&loop, test, steps) || !starts_clear(im, table->type))
        return false;

    enum ir_dtype dtype = table->type->dtype;
    struct ir_op *operands[5], *biases[2], *rows[2] = {ir_slice(b, table, 0, 0, 1)};
    operands[0] = ir_cast(b, sequence, dtype);
    for (int side = 0; side < 2; side++) {
        operands[1 + side] = join_gates(&loop, side, "weight", dtype);
        biases[side] = join_gates(&loop, side, "bias", dtype);
    }
    operands[3] = ir_concat(b, biases, 2, 0);
    operands[4] = ir_reshape(b, rows[0], IR_INTS(table->type->dims[1], table->type->dims[2]));
    rows[1] = ir_slice(b, ir_build(b, IR_GRU, operands, 5, NULL), 0, 0, steps);
    mil_set_result(im, 0, mil_splat(im, values[0]->type, (double)steps));
    mil_set_result(im, 1, ir_concat(b, rows, 2, 0));
    return true;
}

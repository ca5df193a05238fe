/* Functions, blocks and statements as messages. Each statement is packed as soon as it is made. */
#include "ir/mil/package/writer.h"

static char *name_of(const struct package_writer *w, const struct mil_var *var)
{
    return (char *)(var == w->scores ? w->scores_name : var->name);
}

static Coreml__Variable *write_variable(struct package_writer *w, const struct mil_var *var)
{
    Coreml__Variable *out = PACKAGE_NEW(w, variable);
    out->name = name_of(w, var);
    out->type = package_write_type(w, var->type);
    return out;
}

static void write_args(struct package_writer *w, const struct mil_statement *statement,
                       Coreml__Operation *op)
{
    op->inputs = package_list(w, statement->arg_count);
    Coreml__Operand **operands = package_list(w, statement->arg_count);
    Coreml__Argument *argument = NULL;
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const struct mil_arg *arg = &statement->args[i];
        if (arg->name || !argument) {
            Coreml__ArgumentEntry *entry = op->inputs[op->n_inputs++] =
                PACKAGE_NEW(w, argument_entry);
            entry->key = (char *)arg->name;
            entry->value = argument = PACKAGE_NEW(w, argument);
            argument->operands = &operands[i];
        }
        argument->n_operands++;
        operands[i] = PACKAGE_NEW(w, operand);
        if (arg->var->name)
            operands[i]->name = name_of(w, arg->var);
        else
            operands[i]->value = package_write_value(w, arg->var->value);
    }
}

static void add_attr(struct package_writer *w, Coreml__Operation *op, const char *key,
                     const struct mil_value *value)
{
    Coreml__ValueEntry *entry = op->attributes[op->n_attributes++] = PACKAGE_NEW(w, value_entry);
    entry->key = (char *)key;
    entry->value = package_write_value(w, value);
}

static void write_attrs(struct package_writer *w, const struct mil_statement *statement,
                        Coreml__Operation *op)
{
    static const struct mil_type string = {.scalar = IR_STORE_STRING};
    op->attributes = package_list(w, statement->attr_count + 2);
    if (statement->label)
        add_attr(w, op, "name",
                 &(struct mil_value){&string, MIL_STRINGS, 1, .strings = &statement->label});
    if (statement->opcode == MIL_CONST && statement->result_count && statement->results->value)
        add_attr(w, op, "val", statement->results->value);
    for (uint32_t i = statement->arg_count; i < statement->arg_count + statement->attr_count; i++)
        add_attr(w, op, statement->args[i].name, statement->args[i].var->value);
}

static Coreml__Block *write_block(struct package_writer *w, const struct mil_block *block);

static Coreml__Operation *write_statement(struct package_writer *w,
                                          const struct mil_statement *statement)
{
    Coreml__Operation *op = PACKAGE_NEW(w, operation);
    op->type = (char *)statement->op_name;
    write_args(w, statement, op);
    write_attrs(w, statement, op);
    op->outputs = package_list(w, statement->result_count);
    for (uint32_t i = 0; i < statement->result_count; i++)
        op->outputs[op->n_outputs++] = write_variable(w, &statement->results[i]);
    size_t block_count = 0;
    for (const struct mil_block *block = statement->blocks; block; block = block->next)
        block_count++;
    op->blocks = package_array(&w->codec, w->arena, block_count, sizeof *op->blocks);
    for (const struct mil_block *block = statement->blocks; block; block = block->next)
        op->blocks[op->n_blocks++] = package_pack(&w->codec, w->arena, write_block(w, block));
    return op;
}

/* Leaves room for `classify`, and for its label among the outputs. */
static Coreml__Block *write_block(struct package_writer *w, const struct mil_block *block)
{
    struct ir_arena *own = w->arena;
    Coreml__Block *out = PACKAGE_NEW(w, block);
    out->inputs = package_list(w, block->input_count);
    for (uint32_t i = 0; i < block->input_count; i++)
        out->inputs[out->n_inputs++] = write_variable(w, block->inputs[i].var);
    out->outputs = package_list(w, block->output_count + 1);
    for (uint32_t i = 0; i < block->output_count; i++) {
        if (block->outputs[i].var == w->scores)
            out->outputs[out->n_outputs++] = w->remainder->classify->outputs[0]->name;
        out->outputs[out->n_outputs++] = (char *)block->outputs[i].var->name;
    }
    out->operations =
        package_array(&w->codec, own, block->statement_count + 1, sizeof *out->operations);
    mil_for_each_statement (statement, block) {
        w->arena = &w->scratch;
        out->operations[out->n_operations++] =
            package_pack(&w->codec, own, write_statement(w, statement));
        if (own != &w->scratch && w->scratch.total_bytes > PACKAGE_SCRATCH_BYTES)
            ir_arena_fini(&w->scratch);
    }
    w->arena = own;
    return out;
}

static bool defines(const struct mil_block *body, const char *name)
{
    bool found = false;
    for (uint32_t i = 0; i < body->input_count; i++)
        found |= strcmp(body->inputs[i].var->name, name) == 0;
    mil_for_each_statement (statement, body) {
        for (uint32_t i = 0; i < statement->result_count; i++)
            found |= strcmp(statement->results[i].name, name) == 0;
    }
    return found;
}

/* Undoes what the reader did to a classifier: the scores give their name back to the dictionary. */
static void find_scores(struct package_writer *w, const struct mil_block *body)
{
    const Coreml__Operation *classify = w->remainder->classify;
    w->scores = NULL;
    for (uint32_t i = 0; classify && i < body->output_count; i++) {
        if (strcmp(body->outputs[i].var->name, classify->outputs[1]->name) == 0)
            w->scores = body->outputs[i].var;
    }
    if (!classify || !w->scores)
        return;
    const Coreml__Immediate *labels = package_sole_operand(classify, "classes")->value->immediate;
    size_t label_count = labels && labels->list ? labels->list->n_values : 0;
    if (w->scores->type->scalar != IR_STORE_F32 ||
        mil_type_count(w->scores->type) != (int64_t)label_count)
        package_fail(&w->codec, "the classifier has %zu labels, but its scores are %s", label_count,
                     mil_spell_type(w->scores->type).text);
    if (defines(body, classify->outputs[0]->name))
        package_fail(&w->codec, "a value has the name of the classifier's label, '%s'",
                     classify->outputs[0]->name);
    w->scores_name = w->scores->name;
    while (defines(body, w->scores_name))
        w->scores_name =
            package_must(&w->codec, ir_arena_printf(&w->model, "%s_scores", w->scores_name));
}

Coreml__FunctionEntry *package_write_function(struct package_writer *w,
                                              const struct mil_function *function)
{
    find_scores(w, &function->body);
    Coreml__Block *body = write_block(w, &function->body);
    if (w->scores) {
        package_sole_operand(w->remainder->classify, "probabilities")->name =
            (char *)w->scores_name;
        body->operations[body->n_operations++] =
            package_pack(&w->codec, w->arena, w->remainder->classify);
    }

    /* The inputs are the function's, and not its block's. */
    Coreml__Function *out = PACKAGE_NEW(w, function);
    out->inputs = body->inputs;
    out->n_inputs = body->n_inputs;
    body->n_inputs = 0;
    out->opset = package_must(
        &w->codec, ir_arena_printf(w->arena, "CoreML%d", w->opset - PACKAGE_OPSET_OFFSET));
    out->n_blocks = 1;
    out->blocks = package_list(w, 1);
    out->blocks[0] = PACKAGE_NEW(w, block_entry);
    out->blocks[0]->key = out->opset;
    out->blocks[0]->value = body;

    Coreml__FunctionEntry *entry = PACKAGE_NEW(w, function_entry);
    entry->key = (char *)function->name;
    entry->value = out;
    return entry;
}

/* Functions, blocks and statements from their messages, and what their names refer to. The tree is
 * the one that the same program would give as text. */
#include "ir/mil/package/reader.h"

#include <stdlib.h>

enum { MAX_SHOWN = 200 }; /* Of a name, in a location. */

static void *new_array(struct package_reader *r, size_t count, size_t item_bytes)
{
    return package_array(&r->codec, r->tree, count, item_bytes);
}

static const char *keep_name(struct package_reader *r, const char *name)
{
    return package_must(&r->codec, ir_arena_strdup(r->tree, package_identifier(&r->codec, name)));
}

/* There are no lines, so a place is a source of its own, whose path says what it is. */
static struct ir_loc locate(struct package_reader *r, const char *what, const char *name,
                            const char *op)
{
    struct ir_source *source = new_array(r, 1, sizeof *source);
    source->path = package_must(
        &r->codec, ir_arena_printf(r->tree, "%s: %s '%.*s'%s%.*s%s", r->path, what, MAX_SHOWN, name,
                                   *op ? " (" : "", MAX_SHOWN, op, *op ? ")" : ""));
    r->codec.doing = source->path + strlen(r->path) + strlen(": ");
    return (struct ir_loc){.source = source};
}

static struct mil_var *new_var(struct package_reader *r, struct mil_var var)
{
    var.id = r->function->var_count++;
    return package_must(&r->codec, ir_arena_copy(r->tree, &var, sizeof var));
}

static void read_variable(struct package_reader *r, const Coreml__Variable *from,
                          struct mil_var *out)
{
    out->name = keep_name(r, from->name);
    out->type = package_read_type(r, from->type);
    out->id = r->function->var_count++;
}

/* A nested block may reuse a name from outside it. */
static void define(struct package_reader *r, struct mil_var *var)
{
    struct mil_var *outer = ir_map_get(&r->scope, var->name);
    var->redefines = outer && outer->id >= r->block_first_id;
    if (!ir_map_put(&r->scope, var->name, var) ||
        (r->depth && !ir_vec_push(&r->shadows, (struct package_shadow){var->name, outer})))
        package_fail(&r->codec, "out of memory");
}

static struct mil_var *use(struct package_reader *r, const char *name)
{
    struct mil_var *var = ir_map_get(&r->scope, name);
    if (!var)
        return new_var(r, (struct mil_var){.name = keep_name(r, name)});
    var->use_count++;
    return var;
}

static struct mil_var *literal(struct package_reader *r, const struct mil_value *value)
{
    return new_var(r, (struct mil_var){.type = value->type, .value = value, .use_count = 1});
}

static void read_args(struct package_reader *r, const Coreml__Operation *op,
                      struct mil_statement *statement)
{
    size_t most = op->n_attributes;
    for (size_t i = 0; i < op->n_inputs; i++)
        most += op->inputs[i]->value ? op->inputs[i]->value->n_operands : 0;
    statement->args = new_array(r, most, sizeof *statement->args);
    package_sort_map((void *)op->inputs, op->n_inputs);
    for (size_t i = 0; i < op->n_inputs; i++) {
        const Coreml__Argument *argument = op->inputs[i]->value;
        for (size_t j = 0; argument && j < argument->n_operands; j++) {
            const Coreml__Operand *operand = argument->operands[j];
            statement->args[statement->arg_count++] =
                (struct mil_arg){j ? NULL : keep_name(r, op->inputs[i]->key),
                                 operand->value ? literal(r, package_read_value(r, operand->value))
                                                : use(r, operand->name)};
        }
    }
}

static void read_attrs(struct package_reader *r, const Coreml__Operation *op,
                       struct mil_statement *statement)
{
    package_sort_map((void *)op->attributes, op->n_attributes);
    for (size_t i = 0; i < op->n_attributes; i++) {
        const char *key = op->attributes[i]->key;
        const struct mil_value *value = package_read_value(r, op->attributes[i]->value);
        if (strcmp(key, "name") == 0 && value->kind == MIL_STRINGS && value->count == 1)
            statement->label = value->strings[0];
        else if (statement->opcode == MIL_CONST && op->n_outputs == 1 && strcmp(key, "val") == 0)
            statement->results[0].value = value;
        else
            statement->args[statement->arg_count + statement->attr_count++] =
                (struct mil_arg){keep_name(r, key), literal(r, value)};
    }
}

/* `classify` gives a label and a dictionary, which are no tensors. It is set aside, and an identity
 * hands out the scores under the dictionary's name. */
static bool set_aside_classify(struct package_reader *r, const Coreml__Operation *op,
                               ProtobufCBinaryData bytes, struct mil_statement *statement)
{
    if (strcmp(op->type, "classify") != 0 || op->n_outputs != 2 || r->depth || r->classify)
        return false;
    const Coreml__Operand *scores = package_sole_operand(op, "probabilities");
    const Coreml__Operand *labels = package_sole_operand(op, "classes");
    if (!scores || !ir_map_get(&r->scope, scores->name) || !labels || !labels->value)
        return false;
    r->classify = package_unpack(&r->codec, &r->model, &coreml__operation__descriptor, bytes);
    const Coreml__Immediate *list = labels->value->immediate;
    r->label_count = list && list->list ? list->list->n_values : 0;
    if (!r->label_count)
        package_fail(&r->codec, "the classifier has no labels");

    statement->opcode = MIL_IDENTITY;
    statement->op_name = mil_op_table[MIL_IDENTITY].name;
    statement->arg_count = statement->result_count = 1;
    statement->args = new_array(r, 1, sizeof *statement->args);
    statement->args[0] = (struct mil_arg){"x", use(r, scores->name)};
    statement->results = new_var(r, (struct mil_var){.name = keep_name(r, op->outputs[1]->name),
                                                     .type = statement->args[0].var->type,
                                                     .def = statement});
    define(r, statement->results);
    return true;
}

static void read_block(struct package_reader *r, const Coreml__Block *from, struct mil_block *out);

static void read_inner_blocks(struct package_reader *r, const Coreml__Operation *op,
                              struct mil_statement *statement)
{
    struct mil_block **link = &statement->blocks;
    for (size_t i = 0; i < op->n_blocks; i++, link = &(*link)->next) {
        if (r->depth == PACKAGE_MAX_DEPTH)
            package_fail(&r->codec, "blocks are nested more than %d deep", PACKAGE_MAX_DEPTH);
        const Coreml__Block *block = package_unpack(&r->codec, &r->scratch[r->depth],
                                                    &coreml__block__descriptor, op->blocks[i]);
        size_t outer_shadows = r->shadows.count;
        uint32_t outer_first_id = r->block_first_id;
        r->block_first_id = r->function->var_count;
        r->depth++;
        *link = new_array(r, 1, sizeof **link);
        read_block(r, block, *link);
        r->depth--;
        r->block_first_id = outer_first_id;
        while (r->shadows.count > outer_shadows) {
            struct package_shadow shadow = r->shadows.items[--r->shadows.count];
            if (!ir_map_put(&r->scope, shadow.name, shadow.outer))
                package_fail(&r->codec, "out of memory");
        }
    }
}

static struct mil_statement *read_statement(struct package_reader *r, ProtobufCBinaryData bytes)
{
    struct ir_arena *scratch = &r->scratch[r->depth];
    if (scratch->total_bytes > PACKAGE_SCRATCH_BYTES)
        ir_arena_fini(scratch);
    r->codec.doing = NULL;
    const Coreml__Operation *op =
        package_unpack(&r->codec, scratch, &coreml__operation__descriptor, bytes);
    struct mil_statement *statement = new_array(r, 1, sizeof *statement);
    const struct mil_op_info *info = ir_map_get(&r->opcodes, op->type);
    statement->op_name = info ? info->name : keep_name(r, op->type);
    statement->opcode = info ? (enum mil_opcode)(info - mil_op_table) : MIL_UNKNOWN_OP;
    statement->loc =
        op->n_outputs
            ? locate(r, "op", package_identifier(&r->codec, op->outputs[0]->name), op->type)
            : locate(r, "op", op->type, "");
    if (set_aside_classify(r, op, bytes, statement))
        return statement;

    statement->result_count = (uint32_t)op->n_outputs;
    statement->results = new_array(r, op->n_outputs, sizeof *statement->results);
    for (size_t i = 0; i < op->n_outputs; i++) {
        read_variable(r, op->outputs[i], &statement->results[i]);
        statement->results[i].def = statement;
    }
    read_args(r, op, statement);
    read_attrs(r, op, statement);
    read_inner_blocks(r, op, statement);
    for (size_t i = 0; i < op->n_outputs; i++)
        define(r, &statement->results[i]);
    return statement;
}

static void read_block(struct package_reader *r, const Coreml__Block *from, struct mil_block *out)
{
    out->inputs = new_array(r, from->n_inputs, sizeof *out->inputs);
    for (size_t i = 0; i < from->n_inputs; i++) {
        struct mil_port *port = &out->inputs[out->input_count++];
        port->loc = locate(r, "input", package_identifier(&r->codec, from->inputs[i]->name), "");
        port->var = new_array(r, 1, sizeof *port->var);
        read_variable(r, from->inputs[i], port->var);
        define(r, port->var);
    }
    struct mil_statement **link = &out->first;
    for (size_t i = 0; i < from->n_operations; i++, link = &(*link)->next) {
        *link = read_statement(r, from->operations[i]);
        (*link)->index = out->statement_count++;
    }
    out->outputs = new_array(r, from->n_outputs, sizeof *out->outputs);
    for (size_t i = 0; i < from->n_outputs; i++) {
        const char *name = from->outputs[i];
        if (r->depth || !r->classify || strcmp(name, r->classify->outputs[0]->name) != 0)
            out->outputs[out->output_count++] =
                (struct mil_port){.var = use(r, name), .loc = locate(r, "output", name, "")};
    }
}

static const char *read_opset(struct package_reader *r, const char *opset)
{
    char *end = NULL;
    long number = ir_has_prefix(opset, "CoreML") ? strtol(opset + strlen("CoreML"), &end, 10) : 0;
    if (number <= 0 || number > 99 || *end)
        package_fail(&r->codec, "'%.100s' is not an opset of Core ML", opset);
    return package_must(&r->codec,
                        ir_arena_printf(r->tree, "ios%ld", number + PACKAGE_OPSET_OFFSET));
}

struct mil_function *package_read_function(struct package_reader *r,
                                           const Coreml__FunctionEntry *entry)
{
    struct mil_function *function = r->function = new_array(r, 1, sizeof *function);
    r->classify = NULL;
    r->label_count = 0;
    r->codec.doing = NULL;
    function->name = keep_name(r, entry->key);
    function->loc = locate(r, "function", function->name, "");
    const Coreml__Function *from = entry->value;
    const Coreml__Block *block = NULL;
    for (size_t i = 0; from && i < from->n_blocks; i++) {
        if (strcmp(from->blocks[i]->key, from->opset) == 0)
            block = from->blocks[i]->value;
    }
    if (!block)
        package_fail(&r->codec, "it has no body for its opset");
    function->opset = read_opset(r, from->opset);

    Coreml__Block body = *block;
    body.inputs = from->inputs;
    body.n_inputs = from->n_inputs;
    read_block(r, &body, &function->body);
    ir_map_fini(&r->scope);
    r->codec.doing = NULL;
    return function;
}

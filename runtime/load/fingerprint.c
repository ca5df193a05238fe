#include "runtime/load/fingerprint.h"

#include "ir/target/target.h"

static void add_number(struct ir_digester *digester, uint64_t number)
{
    ir_digester_add(digester, &number, sizeof number);
}

static void add_string(struct ir_digester *digester, const char *string)
{
    string = string ? string : "";
    ir_digester_add(digester, string, strlen(string) + 1);
}

/* Only tensors run, so the members of other types need not be told apart. */
static void add_type(struct ir_digester *digester, const struct mil_type *type)
{
    add_number(digester, type ? (uint64_t)type->rank << 16 | type->scalar << 8 | type->kind : ~0U);
    if (type && type->rank > 0)
        ir_digester_add(digester, type->dims, (size_t)type->rank * sizeof *type->dims);
}

static void add_value(struct ir_digester *digester, const struct mil_value *value)
{
    add_type(digester, value->type);
    add_number(digester, value->count << 8 | value->kind);
    switch (value->kind) {
    case MIL_NUMBERS:
        ir_digester_add(digester, value->numbers, value->count * sizeof *value->numbers);
        break;
    case MIL_STRINGS:
        for (size_t i = 0; i < value->count; i++)
            add_string(digester, value->strings[i]);
        break;
    case MIL_BLOB:
        add_number(digester, value->blob.offset);
        break;
    case MIL_VERBATIM:
        add_string(digester, value->verbatim);
        break;
    }
}

static void add_definition(struct ir_digester *digester, const struct mil_var *var)
{
    add_number(digester, (uint64_t)var->id << 2 | var->redefines << 1 | (var->value != NULL));
    add_type(digester, var->type);
    if (var->value)
        add_value(digester, var->value);
}

static void add_statement(struct ir_digester *digester, const struct mil_statement *statement)
{
    add_string(digester, statement->op_name);
    add_number(digester, statement->result_count);
    for (uint32_t i = 0; i < statement->result_count; i++)
        add_definition(digester, &statement->results[i]);
    add_number(digester, (uint64_t)statement->arg_count << 32 | statement->attr_count);
    for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
        const struct mil_arg *arg = &statement->args[i];
        add_string(digester, arg->name);
        if (arg->var->name)
            add_number(digester, ~(uint64_t)arg->var->id);
        else
            add_definition(digester, arg->var);
    }
}

static bool finish(struct ir_digester *digester, bool ok, struct ir_digest *out)
{
    *out = ir_digester_result(digester);
    ir_digester_destroy(digester);
    return ok;
}

bool rt_fingerprint_code(const struct rt_source *source, struct ir_digest *out,
                         struct ir_error *err)
{
    struct ir_digester *digester = ir_digester_create();
    if (!digester)
        return ir_fail_memory(err);
    const struct mil_block *body = &source->function->body;
    add_string(digester, source->mil->version);
    add_string(digester, source->function->opset);
    ir_digester_add(digester, &source->target->lifted, sizeof source->target->lifted);
    add_number(digester, source->target->route << 1 | source->mixed);
    add_number(digester, source->input_count << 8 | source->target->chip << 1 | source->host);
    for (size_t i = 0; i < source->input_count + source->output_count; i++) {
        const struct mil_port *port =
            i < source->input_count ? &body->inputs[i] : &body->outputs[i - source->input_count];
        add_string(digester, source->ports[i].name);
        add_number(digester, source->ports[i].surface_bytes << 1 | source->ports[i].prefers_f32);
        add_definition(digester, port->var);
    }
    mil_for_each_statement (statement, body)
        add_statement(digester, statement);
    return finish(digester, true, out);
}

static bool add_constants(struct ir_digester *digester, const struct rt_constants *constants,
                          const struct ir_blob_image *image, struct ir_error *err)
{
    const char *first_path = constants->count ? constants->items[0].value->blob.path : NULL;
    for (size_t i = 0; i < constants->count; i++) {
        const struct rt_constant *constant = &constants->items[i];
        const void *data;
        size_t size_bytes;
        if (!rt_constant_size(constant, &size_bytes, err) ||
            !rt_constant_data(constant, image, &data, err))
            return false;
        ir_digester_add(digester, data, size_bytes);
        /* The engine has a rule on the number of files. */
        add_number(digester, strcmp(constant->value->blob.path, first_path) == 0);
    }
    return true;
}

bool rt_fingerprint_program(const struct ir_digest *code, const struct rt_constants *constants,
                            const struct ir_blob_image *image, bool borrows, struct ir_digest *out,
                            struct ir_error *err)
{
    struct ir_digester *digester = ir_digester_create();
    if (!digester)
        return ir_fail_memory(err);
    add_string(digester, code->hex);
    if (borrows)
        add_number(digester, image ? (uintptr_t)image->bytes : 0);
    return finish(digester, borrows || add_constants(digester, constants, image, err), out);
}

#include "runtime/load/constants.h"

static void note_constant(struct rt_constants *constants, const struct mil_statement *statement,
                          const struct mil_var *var)
{
    if (!var->value || var->value->kind != MIL_BLOB)
        return;
    if (constants->items)
        constants->items[constants->count] = (struct rt_constant){var->value, statement};
    constants->count++;
}

/* Only counts them while there is no array. */
static void find_constants(const struct mil_function *function, struct rt_constants *constants)
{
    constants->count = 0;
    mil_for_each_statement (statement, &function->body) {
        for (uint32_t i = 0; i < statement->result_count; i++)
            note_constant(constants, statement, &statement->results[i]);
        for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
            if (!statement->args[i].var->name)
                note_constant(constants, statement, statement->args[i].var);
        }
    }
}

bool rt_list_constants(struct ir_arena *arena, const struct mil_function *function,
                       struct rt_constants *out, struct ir_error *err)
{
    out->items = NULL;
    find_constants(function, out);
    out->items = ir_arena_array(arena, out->count, sizeof *out->items);
    find_constants(function, out);
    return !arena->failed || ir_fail_memory(err);
}

static bool fail_at(const struct rt_constant *constant, struct ir_error *err)
{
    const struct mil_statement *statement = constant->statement;
    if (!statement->loc.line)
        return ir_fail_in(err, "%s", statement->loc.source->path);
    return ir_fail_in(err, "%s:%u:%u: constant '%s'", statement->loc.source->path,
                      statement->loc.line, statement->loc.column,
                      statement->result_count ? statement->results[0].name : statement->op_name);
}

bool rt_constant_size(const struct rt_constant *constant, size_t *out_bytes, struct ir_error *err)
{
    const struct mil_type *type = constant->value->type;
    int64_t count = type->kind == MIL_TENSOR ? mil_type_count(type) : -1;
    if (count < 0 || !ir_encodings[type->scalar].blob_code) {
        ir_error_set(err, "a blob cannot hold its type");
        return fail_at(constant, err);
    }
    *out_bytes = ir_storage_packed_bytes(type->scalar, (uint64_t)count);
    return true;
}

bool rt_constant_data(const struct rt_constant *constant, const struct ir_blob_image *image,
                      const void **out_data, struct ir_error *err)
{
    const struct mil_value *value = constant->value;
    return ir_blob_find(image, value->blob.offset, value->type->scalar,
                        (uint64_t)mil_type_count(value->type), out_data, err) ||
           fail_at(constant, err);
}

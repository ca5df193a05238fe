#include "tools/lm/tokenizer/component.h"

bool component_read(const json_t *json, const char *list_key, const struct component_type *types,
                    void *user, struct ir_error *err)
{
    if (!json || json_is_null(json))
        return true;
    const char *name;
    if (!ir_json_string(json, "type", &name, err))
        return false;
    if (strcmp(name, "Sequence") == 0) {
        const json_t *list;
        bool ok = ir_json_list(json, list_key, &list, err);
        for (size_t i = 0; ok && i < json_array_size(list); i++)
            ok = component_read(json_array_get(list, i), list_key, types, user, err);
        return ok;
    }
    for (const struct component_type *type = types; type->name; type++) {
        if (strcmp(name, type->name) == 0)
            return !type->read || type->read(user, json, err) || ir_fail_in(err, "%s", name);
    }
    return ir_fail(err, "the type '%s' is not implemented", name);
}

bool component_includes(const json_t *json, const char *list_key, const char *type)
{
    const json_t *list = json_object_get(json, list_key);
    bool found = strcmp(ir_json_text(json, "type"), type) == 0;
    for (size_t i = 0; !found && i < json_array_size(list); i++)
        found = component_includes(json_array_get(list, i), list_key, type);
    return found;
}

bool component_flag(const json_t *json, const char *key, bool otherwise)
{
    const json_t *value = json_object_get(json, key);
    return json_is_boolean(value) ? json_is_true(value) : otherwise;
}

const char *component_name(const json_t *json)
{
    return json_string_value(json_object_get(json, "type"));
}

bool component_prepend_scheme(const json_t *json, int *out_scheme, struct ir_error *err)
{
    static const char *const schemes[] = {"always", "first", "never", NULL};
    *out_scheme = component_flag(json, "add_prefix_space", true) ? PREPEND_ALWAYS : PREPEND_NEVER;
    return !json_object_get(json, "prepend_scheme") ||
           ir_json_choice(json, "prepend_scheme", schemes, out_scheme, err);
}

#include "tools/lm/chat/openai.h"

static bool replace(json_t *object, const char *key, json_t *value, struct ir_error *err)
{
    return json_object_set_new(object, key, value) == 0 || ir_fail_memory(err);
}

bool chat_join_parts(json_t *message, struct ir_error *err)
{
    const json_t *parts = json_object_get(message, "content");
    if (json_is_string(parts))
        return true;
    struct ir_text text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        ok = (strcmp(ir_json_text(part, "type"), "text") == 0 &&
              json_is_string(json_object_get(part, "text"))) ||
             ir_fail(err, "has a part that is not text, and these models read text alone");
        ir_text_printf(&text, "%s%s", i ? "\n" : "", ir_json_text(part, "text"));
    }
    ok = ok &&
         replace(message, "content", text.failed ? NULL : json_string(ir_text_string(&text)), err);
    ir_text_fini(&text);
    return ok;
}

bool chat_parse_arguments(json_t *message, struct ir_error *err)
{
    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        const char *text = json_string_value(json_object_get(function, "arguments"));
        json_t *parsed = text ? json_loads(*text ? text : "{}", 0, NULL) : NULL;
        if (text && !parsed)
            return ir_fail(err, "has a tool call whose arguments are not JSON");
        if (parsed && !replace(function, "arguments", parsed, err))
            return false;
    }
    return true;
}

#include "tools/anelm/serve/messages.h"

#include "ir/format/json.h"

static bool replace(json_t *object, const char *key, json_t *value, struct refusal *refusal)
{
    return json_object_set_new(object, key, value) == 0 ||
           refuse(refusal, 500, NULL, "out of memory");
}

static bool join_parts(json_t *message, const char *field, struct refusal *refusal)
{
    const json_t *parts = json_object_get(message, "content");
    struct ir_text text = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        ok = (strcmp(ir_json_text(part, "type"), "text") == 0 &&
              json_is_string(json_object_get(part, "text"))) ||
             refuse_field(refusal, "unsupported_value", field,
                          "has a part that is not text, and these models read text alone");
        ir_text_printf(&text, "%s%s", i ? "\n" : "", ir_json_text(part, "text"));
    }
    ok = ok && replace(message, "content", text.failed ? NULL : json_string(ir_text_string(&text)),
                       refusal);
    ir_text_fini(&text);
    return ok;
}

static bool parse_arguments(const json_t *calls, const char *field, struct refusal *refusal)
{
    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *function = json_object_get(json_array_get(calls, i), "function");
        const char *text = json_string_value(json_object_get(function, "arguments"));
        json_t *parsed = text ? json_loads(*text ? text : "{}", 0, NULL) : NULL;
        if (text && !parsed)
            return refuse_field(refusal, "invalid_value", field,
                                "has a tool call whose arguments are not JSON");
        if (parsed && !replace(function, "arguments", parsed, refusal))
            return false;
    }
    return true;
}

/* Many templates pass over a role that they do not know, and the message would be lost. */
static bool adapt_role(json_t *message, const char *field, struct refusal *refusal)
{
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const char *role = ir_json_text(message, "role");
    if (strcmp(role, "developer") == 0)
        return replace(message, "role", json_string("system"), refusal);
    for (size_t i = 0; i < IR_COUNT_OF(roles); i++)
        if (strcmp(role, roles[i]) == 0)
            return true;
    return refuse_field(refusal, "invalid_value", field,
                        "must have the role system, developer, user, assistant or tool");
}

static bool adapt(json_t *message, const char *field, struct refusal *refusal)
{
    if (!adapt_role(message, field, refusal))
        return false;
    const json_t *content = json_object_get(message, "content");
    bool may_be_empty = strcmp(ir_json_text(message, "role"), "assistant") == 0;
    if (!json_is_string(content) && !json_is_array(content) &&
        !(may_be_empty && (!content || json_is_null(content))))
        return refuse_field(refusal, "invalid_type", field,
                            "must have a content that is a string or a list of parts");
    return (json_is_string(content) || join_parts(message, field, refusal)) &&
           parse_arguments(json_object_get(message, "tool_calls"), field, refusal);
}

bool messages_adapt(json_t *messages, struct refusal *refusal)
{
    if (json_array_size(messages) == 0)
        return refuse_field(refusal, "invalid_type", "messages",
                            "must be a list that is not empty");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        char field[40];
        snprintf(field, sizeof field, "messages[%zu]", i);
        if (!adapt(json_array_get(messages, i), field, refusal))
            return false;
    }
    return true;
}

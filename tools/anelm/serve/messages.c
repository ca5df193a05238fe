#include "tools/anelm/serve/messages.h"

#include "tools/lm/chat/openai.h"

/* Many templates pass over a role that they do not know, and the message would be lost. */
static bool adapt_role(json_t *message, const char *field, struct refusal *refusal)
{
    static const char *const roles[] = {"system", "user", "assistant", "tool"};
    const char *role = ir_json_text(message, "role");
    if (strcmp(role, "developer") == 0)
        return json_object_set_new(message, "role", json_string("system")) == 0 ||
               refuse(refusal, 500, NULL, "out of memory");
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
    struct ir_error err;
    if (!chat_join_parts(message, &err))
        return refuse_field(refusal, "unsupported_value", field, "%s", err.message);
    return chat_parse_arguments(message, &err) ||
           refuse_field(refusal, "invalid_value", field, "%s", err.message);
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

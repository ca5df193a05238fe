#include "tools/lm/training/dialects.h"

#include "tools/lm/chat/openai.h"

#include <strings.h>

json_t *record_member(const json_t *record, const char *key)
{
    json_t *value = json_object_get(record, key);
    return json_is_null(value) ? NULL : value;
}

bool record_require_string(const json_t *record, const char *key, struct ir_error *err)
{
    const json_t *value = record_member(record, key);
    return json_is_string(value) ||
           ir_fail(err, "\"%s\" %s", key, value ? "must be a string" : "is missing");
}

static void add_message(struct recorded_conversation *out, const char *role, json_t *content)
{
    out->messages =
        ir_json_with_item(out->messages, json_pack("{ss sO}", "role", role, "content", content));
}

/* ShareGPT's names for the roles, or the usual ones. NULL for any other. */
static const char *role_of(const char *speaker)
{
    static const char *const roles[][2] = {{"system", "system"},
                                           {"user", "human"},
                                           {"assistant", "gpt"},
                                           {"assistant", "model"},
                                           {"tool", "observation"}};
    for (size_t i = 0; i < IR_COUNT_OF(roles); i++) {
        if (strcasecmp(speaker, roles[i][0]) == 0 || strcasecmp(speaker, roles[i][1]) == 0)
            return roles[i][0];
    }
    return NULL;
}

/* As the server would pass it to the template. A role that only some templates know stays. */
static bool adapt_message(json_t *message, struct ir_error *err)
{
    const json_t *content = record_member(message, "content");
    if (!record_require_string(message, "role", err))
        return false;
    if (content ? !json_is_string(content) && !json_is_array(content)
                : !record_member(message, "tool_calls"))
        return record_require_string(message, "content", err);
    const char *given = ir_json_text(message, "role");
    const char *role = strcmp(given, "developer") == 0 ? "system" : role_of(given);
    if (role && json_object_set_new(message, "role", json_string(role)) != 0)
        return ir_fail_memory(err);
    return chat_join_parts(message, err) && chat_parse_arguments(message, err);
}

static bool add_turn(struct recorded_conversation *out, json_t *turn, struct ir_error *err)
{
    if (!record_member(turn, "from")) {
        out->messages = ir_json_with_item(out->messages, json_incref(turn));
        return adapt_message(turn, err);
    }
    const char *role = role_of(ir_json_text(turn, "from"));
    if (!role)
        return ir_fail(err, "\"from\" must be system, human, gpt or observation, not \"%s\"",
                       ir_json_text(turn, "from"));
    if (!record_require_string(turn, "value", err))
        return false;
    add_message(out, role, record_member(turn, "value"));
    return true;
}

static bool add_turns(struct recorded_conversation *out, const json_t *record, const char *key,
                      struct ir_error *err)
{
    const json_t *turns = record_member(record, key);
    if (!json_is_array(turns))
        return ir_fail(err, "\"%s\" %s", key, turns ? "must be a list of messages" : "is missing");
    for (size_t i = 0; i < json_array_size(turns); i++) {
        if (!add_turn(out, json_array_get(turns, i), err))
            return ir_fail_in(err, "\"%s\": message %zu", key, i + 1);
    }
    return true;
}

/* Unless the messages have one of their own. */
static void add_system(struct recorded_conversation *out, const json_t *record)
{
    json_t *system = record_member(record, "system");
    if (!json_string_length(system) ||
        strcmp(ir_json_text(json_array_get(out->messages, 0), "role"), "system") == 0)
        return;
    json_t *rest = out->messages;
    out->messages = json_array();
    add_message(out, "system", system);
    if (json_array_extend(out->messages, rest) != 0) {
        json_decref(out->messages);
        out->messages = NULL;
    }
    json_decref(rest);
    out->first_counted += out->first_counted > 0;
}

static bool add_history(struct recorded_conversation *out, const json_t *history,
                        struct ir_error *err)
{
    for (size_t i = 0; i < json_array_size(history); i++) {
        json_t *question = json_array_get(json_array_get(history, i), 0);
        json_t *answer = json_array_get(json_array_get(history, i), 1);
        if (!json_is_string(question) || !json_is_string(answer))
            return ir_fail(err, "\"history\" must be a list of pairs of strings");
        add_message(out, "user", question);
        add_message(out, "assistant", answer);
    }
    return true;
}

static bool read_alpaca(struct recorded_conversation *out, const json_t *record,
                        struct ir_error *err)
{
    if (!record_require_string(record, "instruction", err) ||
        !record_require_string(record, "output", err) ||
        (record_member(record, "input") && !record_require_string(record, "input", err)) ||
        !add_history(out, record_member(record, "history"), err))
        return false;
    const char *input = ir_json_text(record, "input");
    json_t *question =
        json_sprintf("%s%s%s", ir_json_text(record, "instruction"), *input ? "\n\n" : "", input);
    add_message(out, "user", question);
    add_message(out, "assistant", record_member(record, "output"));
    json_decref(question);
    return true;
}

static bool read_pair(struct recorded_conversation *out, const json_t *record, struct ir_error *err)
{
    if (!json_is_array(record_member(record, "prompt"))) {
        out->dialect = "prompts and completions, as conversations";
        if (!record_require_string(record, "prompt", err) ||
            !record_require_string(record, "completion", err))
            return false;
        add_message(out, "user", record_member(record, "prompt"));
        add_message(out, "assistant", record_member(record, "completion"));
        return true;
    }
    out->dialect = "TRL's prompts and completions";
    if (!add_turns(out, record, "prompt", err))
        return false;
    out->first_counted = json_array_size(out->messages);
    return add_turns(out, record, "completion", err);
}

static bool read_messages(struct recorded_conversation *out, const json_t *record,
                          struct ir_error *err)
{
    if (record_member(record, "messages")) {
        out->dialect = "messages";
        return add_turns(out, record, "messages", err);
    }
    if (record_member(record, "conversations")) {
        out->dialect = "ShareGPT conversations";
        return add_turns(out, record, "conversations", err);
    }
    if (record_member(record, "instruction") && !record_member(record, "completion")) {
        out->dialect = "Alpaca instructions";
        return read_alpaca(out, record, err);
    }
    bool is_pair = record_member(record, "completion") ||
                   (record_member(record, "prompt") && !record_member(record, "text"));
    return !is_pair || read_pair(out, record, err);
}

/* Tables store a member whose shape varies as JSON in a string. */
static bool read_nested(const json_t *record, const char *key, json_type type, json_t **out,
                        struct ir_error *err)
{
    json_t *value = record_member(record, key);
    if (!value || (json_is_string(value) && !json_string_length(value)))
        return true;
    *out =
        json_is_string(value) ? json_loads(json_string_value(value), 0, NULL) : json_incref(value);
    return (*out && json_typeof(*out) == type) ||
           ir_fail(err, "\"%s\" must be %s", key, type == JSON_ARRAY ? "a list" : "an object");
}

bool record_read_conversation(const json_t *record, struct recorded_conversation *out,
                              struct ir_error *err)
{
    *out = (struct recorded_conversation){.messages = json_array()};
    if (!read_messages(out, record, err))
        return false;
    if (!out->dialect)
        return true;
    add_system(out, record);
    return (out->messages || ir_fail_memory(err)) &&
           read_nested(record, "tools", JSON_ARRAY, &out->tools, err) &&
           read_nested(record, "chat_template_kwargs", JSON_OBJECT, &out->variables, err);
}

void recorded_conversation_fini(struct recorded_conversation *conversation)
{
    json_decref(conversation->messages);
    json_decref(conversation->tools);
    json_decref(conversation->variables);
}

#include "tools/lm/chat/render.h"

#include "ir/format/json.h"

/* The turn of an assistant is in a generation block, so that training can count the loss there. */
#define TURNS(header, content, footer, after, cue)                                   \
    "{% for m in messages %}{{ " header " }}"                                        \
    "{% if m.role == 'assistant' %}"                                                 \
    "{% generation %}{{ " content " + " footer " }}{% endgeneration %}"              \
    "{% else %}{{ " content " + " footer " }}{% endif %}{{ " after " }}{% endfor %}" \
    "{% if add_generation_prompt %}{{ " cue " }}{% endif %}"

#define CHATML_HEADER(role) "'<|im_start|>' + " role " + '\\n'"
#define LLAMA3_HEADER(role) "'<|start_header_id|>' + " role " + '<|end_header_id|>\\n\\n'"

static const struct {
    const char *name, *source;
    const char *tokens[2]; /* A model's own template is of this format if it has both. */
} builtins[] = {
    {"chatml",
     TURNS(CHATML_HEADER("m.role"), "m.content", "'<|im_end|>'", "'\\n'",
           CHATML_HEADER("'assistant'")),
     {"<|im_start|>", "<|im_end|>"}},
    {"llama3",
     "<|begin_of_text|>" TURNS(LLAMA3_HEADER("m.role"), "m.content | trim", "'<|eot_id|>'", "''",
                               LLAMA3_HEADER("'assistant'")),
     {"<|start_header_id|>", "<|eot_id|>"}},
    /* The space after the cue belongs to the reply's first token. */
    {"plain",
     TURNS("m.role | capitalize + ':' if m.role != 'system'",
           "(' ' if m.role != 'system' else '') + m.content | trim", "'\\n'", "''", "'Assistant:'"),
     {NULL, NULL}},
};

const char *chat_choose_template(const char *name, const char *own)
{
    for (size_t i = 0; i < IR_COUNT_OF(builtins); i++) {
        if (strcmp(name, builtins[i].name) != 0)
            continue;
        const char *const *tokens = builtins[i].tokens;
        bool is_own = own && tokens[0] && strstr(own, tokens[0]) && strstr(own, tokens[1]) &&
                      !strstr(own, "<|im_sep|>");
        return is_own ? own : builtins[i].source;
    }
    return NULL;
}

/* transformers drops the members that are null, and gives a turn's reasoning both of the names
 * that templates look for. */
static json_t *normalize(const json_t *message)
{
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    json_t *reasoning = NULL, *out = json_object(), *value;
    for (size_t i = 0; i < IR_COUNT_OF(names) && (!reasoning || json_is_null(reasoning)); i++)
        reasoning = json_object_get(message, names[i]);
    bool reasons = reasoning && !json_is_null(reasoning);
    if (reasons)
        out = ir_json_with(out, "thinking", json_incref(reasoning));
    const char *key;
    json_object_foreach((json_t *)message, key, value) if (!json_is_null(value)) out =
        ir_json_with(out, key, json_incref(value));
    return reasons ? ir_json_with(out, names[0], json_incref(reasoning)) : out;
}

static bool check_objects(const json_t *list, const char *what, struct ir_error *err)
{
    if (!json_is_array(list))
        return ir_fail(err, "the %ss must be a list", what);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_object(json_array_get(list, i)))
            return ir_fail(err, "%s %zu must be an object", what, i + 1);
    return true;
}

bool chat_render(const struct jinja_template *layout, const struct chat_conversation *conversation,
                 struct jinja_output *out, struct ir_error *err)
{
    static const char *const roles[] = {"system",   "user",    "assistant",   "tool",  "developer",
                                        "function", "ipython", "observation", "model", NULL};
    *out = (struct jinja_output){0};
    if (!check_objects(conversation->messages, "message", err) ||
        (conversation->tools && !check_objects(conversation->tools, "tool", err)))
        return false;

    json_t *messages = json_array();
    for (size_t i = 0; i < json_array_size(conversation->messages); i++)
        messages =
            ir_json_with_item(messages, normalize(json_array_get(conversation->messages, i)));
    json_t *data = json_pack("{so sO? sO? sb}", "messages", messages, "tools", conversation->tools,
                             "documents", json_object_get(conversation->variables, "documents"),
                             "add_generation_prompt", conversation->add_generation_prompt);
    struct jinja_input input = {conversation->variables, data, "role", roles};
    bool ok = data ? jinja_render(layout, &input, out, err) : ir_fail_memory(err);
    json_decref(data);
    return ok;
}

#include "tools/lm/chat/layout.h"

#include "ir/format/json.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>

const struct jinja_template *chat_layout_template(const struct chat_layout *layout,
                                                  const struct chat_conversation *conversation)
{
    return conversation->tools && layout->for_tools ? layout->for_tools : layout->parsed;
}

bool chat_layout_render(const struct chat_layout *layout,
                        const struct chat_conversation *conversation, struct jinja_output *out,
                        struct ir_error *err)
{
    *out = (struct jinja_output){0};
    struct chat_conversation whole = *conversation;
    json_t *variables = json_copy(layout->conventions->special_tokens);
    bool ok = variables && (!conversation->variables ||
                            json_object_update(variables, (json_t *)conversation->variables) == 0);
    whole.variables = variables;
    ok = ok ? chat_render(chat_layout_template(layout, conversation), &whole, out, err)
            : ir_fail_memory(err);
    json_decref(variables);
    return ok;
}

bool chat_layout_encode(const struct chat_layout *layout, const char *text, const uint8_t *marks,
                        size_t length, struct token_list *out, struct ir_error *err)
{
    bool *guarded = malloc(length + 1);
    if (!guarded)
        return ir_fail_memory(err);
    for (size_t i = 0; i < length; i++)
        guarded[i] = marks[i] & JINJA_FROM_DATA;
    bool ok = tokenizer_encode_guarded(layout->tokenizer, text, length, guarded, layout->framing,
                                       out, err);
    free(guarded);
    return ok;
}

bool chat_layout_tokenize(const struct chat_layout *layout,
                          const struct chat_conversation *conversation, struct token_list *out,
                          struct ir_error *err)
{
    struct jinja_output text;
    bool ok = chat_layout_render(layout, conversation, &text, err) &&
              chat_layout_encode(layout, text.text, text.marks, text.length, out, err);
    jinja_output_fini(&text);
    return ok;
}

/* What the template writes after an assistant's content, up to the end or to a user's next message.
 * The caller frees it. NULL if that is only white space, or if the template refuses. */
static char *text_after_reply(const struct chat_layout *layout, bool goes_on)
{
    json_t *messages = json_pack("[{ss ss} {ss ss}]", "role", "user", "content", "Hello", "role",
                                 "assistant", "content", CHAT_PLACEHOLDER);
    if (goes_on)
        messages = ir_json_with_item(
            messages, json_pack("{ss ss}", "role", "user", "content", CHAT_PLACEHOLDER));
    struct jinja_output out;
    bool ok = chat_layout_render(layout, &(struct chat_conversation){.messages = messages}, &out,
                                 &(struct ir_error){0});
    const char *reply = ok ? strstr(out.text, CHAT_PLACEHOLDER) : NULL;
    const char *after = reply ? reply + strlen(CHAT_PLACEHOLDER) : "";
    size_t length = strcspn(after, "\1");
    length -= utf8_trailing_space(after, length);
    char *found = length ? strndup(after, length) : NULL;
    jinja_output_fini(&out);
    json_decref(messages);
    return found;
}

/* Where nothing closes a turn, the start of the user's next one does. */
static void find_end_of_turn(struct chat_layout *layout)
{
    char *text = text_after_reply(layout, false);
    layout->end_of_turn = text = text ? text : text_after_reply(layout, true);
    layout->end_of_turn_id = -1;
    size_t space = text ? utf8_leading_space(text, strlen(text)) : 0;
    size_t length =
        text ? tokenizer_added_at(layout->tokenizer, text + space, &layout->end_of_turn_id) : 0;
    if (length) {
        memmove(text, text + space, length);
        text[length] = '\0';
    }
}

static struct jinja_template *parse(const char *source, struct ir_error *err)
{
    return jinja_parse("chat template", source, strlen(source), err);
}

static bool choose(struct chat_layout *layout, const char *name, struct ir_error *err)
{
    const char *own = layout->conventions->chat_template,
               *tools = layout->conventions->tool_template;
    const char *plain = chat_choose_template("plain", NULL);
    layout->source = name ? chat_choose_template(name, own) : own ? own : plain;
    if (!layout->source)
        return ir_fail(err, "no built-in chat template is called '%s'", name);
    layout->framing = strcmp(layout->source, plain) == 0 ? TOKENS_FRAMED : TOKENS_BARE;
    return (layout->parsed = parse(layout->source, err)) &&
           (layout->source != own || !tools || (layout->for_tools = parse(tools, err)));
}

struct chat_layout *chat_layout_open(const char *name, const struct conventions *conventions,
                                     struct tokenizer *tokenizer, struct ir_error *err)
{
    struct chat_layout *layout = calloc(1, sizeof *layout);
    if (!layout) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    *layout = (struct chat_layout){.tokenizer = tokenizer, .conventions = conventions};
    if (!choose(layout, name, err)) {
        chat_layout_close(layout);
        return NULL;
    }
    find_end_of_turn(layout);
    return layout;
}

void chat_layout_close(struct chat_layout *layout)
{
    if (!layout)
        return;
    jinja_destroy(layout->parsed);
    jinja_destroy(layout->for_tools);
    free(layout->end_of_turn);
    free(layout);
}

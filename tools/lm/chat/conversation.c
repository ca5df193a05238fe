#include "tools/lm/chat/conversation.h"

#include "ir/format/json.h"
#include "ir/support/vec.h"
#include "tools/lm/chat/template.h"

struct chat_layout {
    struct chat_template template;
    struct tokenizer *tokenizer;
};

struct chat_layout *chat_layout_open(const char *name, struct conventions *conventions,
                                     struct tokenizer *tokenizer, struct ir_error *err)
{
    static const char *const names[] = {"auto", "chatml", "llama3", "plain"};
    size_t format = 0;
    while (name && format < IR_COUNT_OF(names) && strcmp(name, names[format]) != 0)
        format++;
    struct chat_layout *layout = calloc(1, sizeof *layout);
    if (!layout)
        (void)ir_fail_memory(err);
    else if (format == IR_COUNT_OF(names))
        ir_error_set(err, "there is no chat template called '%s'", name);
    else if (chat_template_choose(&layout->template, (enum chat_format)format, conventions, err))
        return layout->tokenizer = tokenizer, layout;
    free(layout);
    return NULL;
}

void chat_layout_close(struct chat_layout *layout)
{
    free(layout);
}

int32_t chat_end_of_turn(const struct chat_layout *layout, const char **out_text)
{
    int32_t id = tokenizer_find(layout->tokenizer, layout->template.end_of_turn);
    *out_text = id < 0 ? layout->template.end_of_turn : NULL;
    return id;
}

bool chat_encode_prompt(const struct chat_layout *layout, const struct conversation *conversation,
                        struct token_list *out, struct ir_error *err)
{
    IR_VEC(char *) turns = {0};
    const char *system = NULL;
    bool ok = (!conversation->tools && !conversation->variables) ||
              ir_fail(err, "tools and template variables are not implemented");
    for (size_t i = 0; ok && i < json_array_size(conversation->messages); i++) {
        const json_t *message = json_array_get(conversation->messages, i);
        const char *role = ir_json_text(message, "role"), *content;
        ok = ir_json_string(message, "content", &content, err);
        if (ok && i == 0 && strcmp(role, "system") == 0)
            system = content;
        else if (ok && strcmp(role, turns.count % 2 ? "assistant" : "user") != 0)
            ok = ir_fail(err, "the user's and the assistant's messages must alternate");
        else if (ok)
            ok = ir_vec_push(&turns, (char *)content) || ir_fail_memory(err);
    }
    struct ir_text text = {0};
    chat_template_render(&layout->template, system, turns.items, turns.count, &text);
    enum token_framing framing =
        layout->template.format == CHAT_PLAIN ? TOKENS_FRAMED : TOKENS_BARE;
    ok = ok && (!text.failed || ir_fail_memory(err)) &&
         tokenizer_encode(layout->tokenizer, text.bytes, text.length, framing, out, err);
    ir_text_fini(&text);
    free(turns.items);
    return ok;
}

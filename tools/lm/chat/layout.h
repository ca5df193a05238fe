/* A model's chat template with the tokenizer that it writes for: from a conversation to ids. */
#ifndef TOOLS_LM_CHAT_LAYOUT_H
#define TOOLS_LM_CHAT_LAYOUT_H

#include "tools/lm/chat/render.h"
#include "tools/lm/tokenizer/conventions.h"

struct chat_layout {
    struct tokenizer *tokenizer;
    const struct conventions *conventions;
    const char *source;
    struct jinja_template *parsed, *for_tools; /* The second is NULL if the first serves. */
    enum token_framing framing;

    /* What the model writes when it has answered, which no config need list. Its text is NULL if
     * the template shows none, and its id is -1 unless it is one token. */
    char *end_of_turn;
    int32_t end_of_turn_id;
};

/* `name` is that of a built-in template, or NULL for the model's own; a model with none gets
 * "plain". Keeps the conventions and the tokenizer. NULL on failure. */
struct chat_layout *chat_layout_open(const char *name, const struct conventions *conventions,
                                     struct tokenizer *tokenizer, struct ir_error *err);
void chat_layout_close(struct chat_layout *layout); /* Takes NULL. */

const struct jinja_template *chat_layout_template(const struct chat_layout *layout,
                                                  const struct chat_conversation *conversation);

/* As chat_render, with the tokenizer's special tokens among the variables. */
bool chat_layout_render(const struct chat_layout *layout,
                        const struct chat_conversation *conversation, struct jinja_output *out,
                        struct ir_error *err);

/* Appends the ids of some rendered text. Special tokens that came from the messages stay text. */
bool chat_layout_encode(const struct chat_layout *layout, const char *text, const uint8_t *marks,
                        size_t length, struct token_list *out, struct ir_error *err);

/* Both of those. */
bool chat_layout_tokenize(const struct chat_layout *layout,
                          const struct chat_conversation *conversation, struct token_list *out,
                          struct ir_error *err);

/* A message's content that no template holds, and so can be found in what one writes. */
#define CHAT_PLACEHOLDER "\1?"

#endif

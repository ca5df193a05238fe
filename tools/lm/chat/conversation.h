/* From a conversation to the ids that a model reads, by its chat template. */
#ifndef TOOLS_LM_CHAT_CONVERSATION_H
#define TOOLS_LM_CHAT_CONVERSATION_H

#include "tools/lm/tokenizer/conventions.h"

#include <jansson.h>

struct conversation {
    json_t *messages;          /* A list of objects. */
    json_t *tools, *variables; /* A list and an object, or NULL. */
};

/* A template, with the tokenizer that it writes for. */
struct chat_layout;

/* `name` is that of a built-in template, or NULL for the model's own; a model with none gets
 * "plain". Keeps the conventions and the tokenizer. NULL on failure. */
struct chat_layout *chat_layout_open(const char *name, struct conventions *conventions,
                                     struct tokenizer *tokenizer, struct ir_error *err);
void chat_layout_close(struct chat_layout *layout); /* Takes NULL. */

/* What the model writes when it has answered: a token's id, or else -1, and in `out_text` a text or
 * NULL. No config need list that token. */
int32_t chat_end_of_turn(const struct chat_layout *layout, const char **out_text);

/* Appends the ids that ask for the assistant's next turn. */
bool chat_encode_prompt(const struct chat_layout *layout, const struct conversation *conversation,
                        struct token_list *out, struct ir_error *err);

#endif

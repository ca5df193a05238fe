/* What a model folder says about its texts, outside tokenizer.json. */
#ifndef TOOLS_LM_TOKENIZER_CONVENTIONS_H
#define TOOLS_LM_TOKENIZER_CONVENTIONS_H

#include "tools/lm/tokenizer/tokenizer.h"

#include <jansson.h>

#define CHAT_TEMPLATE_FILE "chat_template.jinja"

/* Zeroed conventions are safe to finish. */
struct conventions {
    int32_t start_id;          /* What an empty text begins with; -1 if nothing says. */
    struct token_list end_ids; /* Every id that any of the files says ends a text. */
    int32_t end_id;            /* The one to write: the tokenizer's, or else the first; or -1. */
    json_t *special_tokens;    /* Their texts, by names such as "bos_token". */
    const char *chat_template; /* Jinja, or NULL. */
    const char *tool_template; /* Another for conversations with tools, or NULL. */
    json_t *generation_config; /* Or NULL. */
    struct ir_arena arena;
};

/* From config.json, generation_config.json, tokenizer_config.json and chat_template.jinja, any of
 * which may be absent. */
bool conventions_read(struct conventions *out, const char *folder,
                      const struct tokenizer *tokenizer, struct ir_error *err);
void conventions_fini(struct conventions *conventions);

/* Takes the chat_template.jinja of another folder, such as an adapter's, if it has one. */
bool conventions_take_template(struct conventions *conventions, const char *folder,
                               struct ir_error *err);

/* False when memory runs out. */
bool conventions_add_end(struct conventions *conventions, int32_t id);
bool conventions_ends_text(const struct conventions *conventions, int32_t id);

#endif

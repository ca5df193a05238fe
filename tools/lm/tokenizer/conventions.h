/* What a model folder says about its texts, outside tokenizer.json. */
#ifndef TOOLS_LM_TOKENIZER_CONVENTIONS_H
#define TOOLS_LM_TOKENIZER_CONVENTIONS_H

#include "tools/lm/tokenizer/tokenizer.h"

#include <jansson.h>

/* Zeroed conventions are safe to finish. */
struct conventions {
    int32_t start_id;          /* What an empty text begins with; -1 if nothing says. */
    struct token_list end_ids; /* Every id that any of the files says ends a text. */
    const char *start_token;   /* As text, or NULL. */
    const char *chat_template; /* Jinja, or NULL. */
    json_t *generation_config; /* Or NULL. */
    struct ir_arena arena;
};

/* From config.json, generation_config.json, tokenizer_config.json and chat_template.jinja, any of
 * which may be absent. */
bool conventions_read(struct conventions *out, const char *folder,
                      const struct tokenizer *tokenizer, struct ir_error *err);
void conventions_fini(struct conventions *conventions);

/* False when memory runs out. */
bool conventions_add_end(struct conventions *conventions, int32_t id);
bool conventions_ends_text(const struct conventions *conventions, int32_t id);

#endif

/* tokenizer_config.json, and what transformers' AutoTokenizer lets it change in tokenizer.json. */
#ifndef TOOLS_LM_TOKENIZER_SETTINGS_H
#define TOOLS_LM_TOKENIZER_SETTINGS_H

#include "ir/support/error.h"

#include <jansson.h>

/* The file's object, which is empty if there is none. In an older folder, special_tokens_map.json
 * is laid over it. NULL on failure. */
json_t *tokenizer_settings_read(const char *folder, struct ir_error *err);

/* The text of a token that a setting gives, as a string or in older files an object; or NULL. */
const char *tokenizer_settings_text(const json_t *token);

/* Whether a setting, such as "bos_token", names one special token. */
bool tokenizer_settings_names_token(const char *key, const json_t *value);

/* Edits the object of a folder's tokenizer.json. */
bool tokenizer_settings_apply(json_t *tokenizer, json_t *settings, const char *folder,
                              struct ir_error *err);

#endif

/* Finds the folder that a MODEL argument means. */
#ifndef TOOLS_LM_HUB_HUB_H
#define TOOLS_LM_HUB_HUB_H

#include "ir/support/error.h"

enum hub_need { HUB_TOKENIZER, HUB_MODEL /* The tokenizer too. */, HUB_ADAPTER };

/* A folder stands for itself. A hub name, "owner/name" or "owner/name@revision", is looked up in
 * the Hugging Face cache. If what is needed is not there, the standard client fetches it, and
 * reports on stderr; without a client the error gives the command. NULL on failure. */
const char *hub_resolve(struct ir_arena *arena, const char *name, enum hub_need need,
                        struct ir_error *err);

#endif

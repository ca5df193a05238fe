/* What stands behind struct anelm_model, and what the files of the public functions share. */
#ifndef TOOLS_LM_API_HANDLE_H
#define TOOLS_LM_API_HANDLE_H

#include "tools/lm/anelm.h"
#include "tools/lm/chat/layout.h"
#include "tools/lm/inference/reply.h"
#include "tools/lm/lora/adapter_set.h"

#include <pthread.h>

struct anelm_model {
    pthread_mutex_t lock; /* Recursive, for callbacks. */
    int open_calls;

    struct anelm_options options; /* With copies of its strings. */
    struct anelm_info info;
    struct anelm_sampling suggested;
    struct anelm_device prefill, decode;

    struct lm_model model;
    struct lm_compression compression;
    struct tokenizer *tokenizer;
    struct conventions conventions;
    struct chat_layout *layout; /* NULL until messages need it. */
    struct lora_adapter_set *adapters;
    const char *default_adapter;
    struct lm_session *session; /* NULL until the model is loaded. */

    /* The last results. */
    struct token_list tokenized;
    struct ir_text detokenized;
    struct reply reply;
    struct ir_arena arena;
};

/* Returns `status`, having given the caller the cause of a failure. */
enum anelm_status lm_report(enum anelm_status status, const struct ir_error *cause,
                            struct anelm_error *err);

/* Around the work of each public function. The first fails, having told the caller why, while
 * another thread has the model; or in a callback, if the function `runs` the model. The second does
 * as lm_report. */
bool lm_enter(struct anelm_model *model, bool runs, struct anelm_error *err);
enum anelm_status lm_leave(struct anelm_model *model, enum anelm_status status,
                           const struct ir_error *cause, struct anelm_error *err);

/* For a function that was given NULL. `arguments` names those that may be at fault. */
enum anelm_status lm_report_null(const char *function, const char *arguments,
                                 struct anelm_error *err);

/* Loads the model if need be, and switches to an adapter as a request names it. */
enum anelm_status lm_prepare(struct anelm_model *model, const char *adapter, struct ir_error *err);

/* Appends a prompt's ids, each of which the model knows. */
bool lm_encode_prompt(struct anelm_model *model, const struct anelm_prompt *prompt,
                      struct token_list *out, struct ir_error *err);

/* Fails unless the ids are in the model's vocabulary. `source` starts the message. */
bool lm_check_tokens(const struct anelm_model *model, const char *source, const int32_t *tokens,
                     size_t count, struct ir_error *err);

static inline bool lm_is_conversation(const struct anelm_prompt *prompt)
{
    return prompt->messages || prompt->messages_json;
}

#endif

/* Continues a prompt, token by token. */
#ifndef TOOLS_LM_INFERENCE_REPLY_H
#define TOOLS_LM_INFERENCE_REPLY_H

#include "tools/lm/inference/sampler.h"
#include "tools/lm/inference/session.h"
#include "tools/lm/tokenizer/conventions.h"

#include <signal.h>

struct replier {
    struct lm_session *session;
    struct sampler *sampler;
    const struct tokenizer *tokenizer;
    const struct conventions *conventions;
    int64_t max_tokens;
    const char *const *stops; /* UTF-8, and not empty. The text ends before the first to appear. */
    size_t stop_count;
    bool ignores_end;    /* Goes on past an end-of-text token. */
    bool continues_text; /* So a space that the reply starts with is kept. */

    /* Optional. `emit` gets whole characters, and never the beginning of a stop string. It returns
     * 0, or an errno that ends the reply. */
    int (*emit)(void *user, const char *text, size_t length);
    void *user;
    const volatile sig_atomic_t *interrupted;
};

enum reply_end {
    REPLY_END_OF_TEXT,
    REPLY_STOP_STRING,
    REPLY_MAX_TOKENS,
    REPLY_CONTEXT_FULL,
    REPLY_INTERRUPTED,
};

struct reply {
    struct token_list tokens; /* With the one that ended the text. */
    struct ir_text text;      /* Without special tokens. */
    size_t emitted_bytes;
    int emit_errno;
    enum reply_end end;
    int64_t prefill_tokens, decode_tokens; /* Those that went through the model. */
    double prefill_seconds, decode_seconds;
    uint64_t decode_dispatches;
};

/* Of a prompt, which is not empty, only what the session has not already seen is run. Finish the
 * reply either way. */
bool reply_generate(const struct replier *replier, const struct token_list *prompt,
                    struct reply *out, struct ir_error *err);
void reply_fini(struct reply *reply);

#endif

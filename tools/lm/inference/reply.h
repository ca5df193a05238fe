/* Continues a prompt, token by token. */
#ifndef TOOLS_LM_INFERENCE_REPLY_H
#define TOOLS_LM_INFERENCE_REPLY_H

#include "tools/lm/inference/session.h"
#include "tools/lm/sampler/sampler.h"
#include "tools/lm/tokenizer/conventions.h"

struct replier {
    struct lm_session *session;
    const struct tokenizer *tokenizer;
    const struct conventions *conventions;
    int64_t vocabulary;
    const struct anelm_request *request; /* Checked, and with a seed. Its prompt is not read. */
    /* For a turn of a conversation, what the model writes when it has answered: a token's id, or
     * else -1 and a text. Any other prompt has -1 and NULL. */
    int32_t end_of_turn_id;
    const char *end_of_turn;
    bool continues_text; /* So a space that the reply starts with is kept. */
};

/* A zeroed reply is safe to finish. */
struct reply {
    struct anelm_reply public; /* Points into the members below. */
    struct token_list prompt, tokens;
    struct ir_text text;
};

/* Fills in a reply that holds just its prompt, which is not empty and fits in the context. */
bool reply_generate(const struct replier *replier, struct reply *reply, struct ir_error *err);
void reply_fini(struct reply *reply);

#endif

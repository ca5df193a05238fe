/* A model that is compiled and loaded, with the tokens that it has seen so far. */
#ifndef TOOLS_LM_INFERENCE_SESSION_H
#define TOOLS_LM_INFERENCE_SESSION_H

#include "runtime/anert.h"
#include "tools/lm/compression/compression.h"

enum { LM_DEFAULT_CONTEXT = 2048 };

struct lm_session;

/* Zeroed options are the defaults. The callbacks are kept until the session closes. */
struct lm_session_options {
    struct anert_device_options device;
    const char *prefill_backend;   /* For runs of several tokens; NULL is the device's. */
    int64_t context;               /* 0 is LM_DEFAULT_CONTEXT, or the model's limit if less. */
    bool no_cache;                 /* Compiles afresh, and leaves nothing on disk. */
    const struct lm_param *params; /* Besides the model's. */
    size_t param_count;
    struct lm_compression *compression; /* Optional. */
    /* Called only while compiling, with a fraction that ends at 1. Gets `device.user`. */
    void (*progress)(void *user, const char *stage, double fraction);
};

struct lm_session_info {
    struct anert_device_info prefill, decode; /* Of one device, unless the back ends differ. */
    int64_t context, capacity;                /* The second is the KV cache's, for now. */
    bool compiled;                            /* False when the artifacts came from the cache. */
    double activation_peak;                   /* As measured when they were compiled. */
    double stream_scale;
    int64_t weight_bytes; /* On disk. */
};

/* Compiles, unless the cache has the artifacts. Keeps `model`; one with no checkpoint gets made-up
 * weights. NULL on failure. */
struct lm_session *lm_session_open(const struct lm_model *model,
                                   const struct lm_session_options *options, struct ir_error *err);
void lm_session_close(struct lm_session *session); /* Takes NULL. */

struct lm_session_info lm_session_info(const struct lm_session *session);

/* The number of tokens seen, and those tokens. */
int64_t lm_session_position(const struct lm_session *session);
const int32_t *lm_session_tokens(const struct lm_session *session);

/* Lets the KV cache grow to hold so many tokens. A run does this by itself, but a long text that
 * comes in several runs would then pass through every capacity. */
bool lm_session_reserve(struct lm_session *session, int64_t tokens, struct ir_error *err);

/* Forgets the tokens from `position` on. */
void lm_session_rewind(struct lm_session *session, int64_t position);

/* Takes one token or more, and returns the logits of what follows the last: one for each id, all
 * finite, the caller's to change until the next call. NULL on failure, as when the context is too
 * short or an id is out of range; the position is then as it was. */
float *lm_session_feed(struct lm_session *session, const int32_t *tokens, int64_t count,
                       struct ir_error *err);

/* The same, but even a single token goes to the prefill back end. */
float *lm_session_prefill(struct lm_session *session, const int32_t *tokens, int64_t count,
                          struct ir_error *err);

/* The same in blocks of one size, from a position that lm_session_reuse or whole blocks have left.
 * A token's rounding depends on the run that it is part of, and a block is always the same run. */
float *lm_session_prefill_blocks(struct lm_session *session, const int32_t *tokens, int64_t count,
                                 struct ir_error *err);

/* Rewinds to the end of what the session shares with a prompt, short of the prompt's last token.
 * With `whole_blocks` it keeps only whole blocks of lm_session_prefill_blocks. */
void lm_session_reuse(struct lm_session *session, const int32_t *prompt, int64_t count,
                      bool whole_blocks);

/* Receives the logits of what follows tokens[index]. */
typedef void lm_logits_sink(void *user, int64_t index, const float *logits);

/* As lm_session_prefill, with the logits after every token, in order. */
bool lm_session_score(struct lm_session *session, const int32_t *tokens, int64_t count,
                      lm_logits_sink *sink, void *user, struct ir_error *err);

/* For an input that the params added to the graph, such as an adapter's matrices: the buffer in
 * use, which starts as zeros. The caller releases it before the session closes. NULL on failure. */
struct anert_buffer *lm_session_buffer(struct lm_session *session, const char *input,
                                       struct ir_error *err);

/* Makes every later run read that input from `buffer`. What was worked out with the old values
 * stays until a rewind. */
bool lm_session_bind(struct lm_session *session, const char *input, struct anert_buffer *buffer,
                     struct ir_error *err);

#endif

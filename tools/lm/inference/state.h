/* What stands behind a session's handle. */
#ifndef TOOLS_LM_INFERENCE_STATE_H
#define TOOLS_LM_INFERENCE_STATE_H

#include "tools/lm/inference/device.h"

struct lm_session {
    const struct lm_model *model;
    struct lm_plan plan;
    struct lm_artifacts artifacts;

    /* Decode has the first device, and prefill the last. Each has a KV cache of its own. */
    struct lm_device devices[2];
    int device_count;
    void (*progress)(void *user, const char *stage, double fraction);
    void *user;

    int64_t weight_bytes;
    int64_t context, position;
    int64_t in_blocks; /* So many of the first tokens went through lm_session_prefill_blocks. */
    int32_t *tokens;
    float *logits; /* For one token. */
    void *scratch; /* For a bucket's ids, its stream, or one layer's new keys. */
    struct ir_arena arena;
};

static inline struct lm_device *lm_decode_device(struct lm_session *session)
{
    return &session->devices[0];
}

static inline struct lm_device *lm_prefill_device(struct lm_session *session)
{
    return &session->devices[session->device_count - 1];
}

#endif

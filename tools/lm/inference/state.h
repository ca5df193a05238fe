/* What stands behind a session's handle. */
#ifndef TOOLS_LM_INFERENCE_STATE_H
#define TOOLS_LM_INFERENCE_STATE_H

#include "tools/lm/inference/device_session.h"

struct lm_session {
    const struct lm_model *model;
    struct lm_plan plan;
    struct lm_artifacts artifacts;

    /* Decode has the first lane, and prefill the last. Each has a KV cache of its own. */
    struct lm_lane lanes[2];
    int lane_count;

    int64_t context, position;
    int32_t *tokens;
    float *logits; /* For one token. */
    void *scratch; /* For a bucket's ids, its stream, or one layer's new keys. */
    struct ir_arena arena;
};

static inline struct lm_lane *lm_decode_lane(struct lm_session *session)
{
    return &session->lanes[0];
}

static inline struct lm_lane *lm_prefill_lane(struct lm_session *session)
{
    return &session->lanes[session->lane_count - 1];
}

#endif

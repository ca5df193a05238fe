/* One device's share of a session: its models, which load when first needed, and the inputs that
 * all its steps have in common. The chief of those is the KV cache. */
#ifndef TOOLS_LM_INFERENCE_DEVICE_SESSION_H
#define TOOLS_LM_INFERENCE_DEVICE_SESSION_H

#include "tools/lm/inference/artifacts.h"

struct lm_shared_input {
    const char *name;
    struct anert_buffer *buffer;
};

/* A zeroed device session is safe to close. */
struct lm_device_session {
    struct anert_device *device;
    struct lm_artifacts *artifacts;
    const struct lm_plan *plan;
    struct anert_model *steps[LM_MAX_BUCKETS];
    struct anert_model *narrow_head, *wide_head;
    IR_VEC(struct lm_shared_input) shared; /* Known once a step has been loaded. */
    struct ir_map shared_by_name;
};

/* Keeps `artifacts` and `plan`, and does not look at them before the first load. */
bool lm_device_session_open(struct lm_device_session *out,
                            const struct anert_device_options *options,
                            struct lm_artifacts *artifacts, const struct lm_plan *plan,
                            struct ir_error *err);

/* Lets go of all but the device. */
void lm_device_session_unload(struct lm_device_session *device_session);
void lm_device_session_close(struct lm_device_session *device_session);

bool lm_device_session_is(const struct lm_device_session *device_session, const char *backend);

/* Each returns NULL on failure. The wide head takes LM_SCORED_TOKENS. */
struct anert_model *lm_device_session_step(struct lm_device_session *device_session, int bucket,
                                           struct ir_error *err);
struct anert_model *lm_device_session_head(struct lm_device_session *device_session, bool wide,
                                           struct ir_error *err);
struct lm_shared_input *lm_device_session_input(struct lm_device_session *device_session,
                                                const char *name, struct ir_error *err);

/* Binds a shared input in every step, and in those that load later. */
bool lm_device_session_bind(struct lm_device_session *device_session, const char *name,
                            struct anert_buffer *buffer, struct ir_error *err);

#endif

/* One device's share of a session: its models, which load when first needed, and the inputs that
 * all its steps have in common. The chief of those is the KV cache. */
#ifndef TOOLS_LM_INFERENCE_DEVICE_H
#define TOOLS_LM_INFERENCE_DEVICE_H

#include "tools/lm/inference/artifacts.h"

struct lm_shared_input {
    const char *name;
    struct anert_buffer *buffer;
};

/* A zeroed device is safe to close. */
struct lm_device {
    struct anert_device *handle;
    struct lm_artifacts *artifacts;
    const struct lm_plan *plan;
    struct anert_model *steps[LM_MAX_BUCKETS];
    struct anert_model *narrow_head, *wide_head;
    IR_VEC(struct lm_shared_input) shared; /* Known once a step has been loaded. */
    struct ir_map shared_by_name;
};

/* Keeps `artifacts` and `plan`, and does not look at them before the first load. */
bool lm_device_open(struct lm_device *out, const struct anert_device_options *options,
                    struct lm_artifacts *artifacts, const struct lm_plan *plan,
                    struct ir_error *err);

/* Lets go of all but the handle. */
void lm_device_unload(struct lm_device *device);
void lm_device_close(struct lm_device *device);

bool lm_device_is(const struct lm_device *device, const char *backend);

/* Each returns NULL on failure. The wide head takes LM_SCORED_TOKENS. */
struct anert_model *lm_device_step(struct lm_device *device, int bucket, struct ir_error *err);
struct anert_model *lm_device_head(struct lm_device *device, bool wide, struct ir_error *err);
struct lm_shared_input *lm_device_input(struct lm_device *device, const char *name,
                                        struct ir_error *err);

/* Binds a shared input in every step, and in those that load later. */
bool lm_device_bind(struct lm_device *device, const char *name, struct anert_buffer *buffer,
                    struct ir_error *err);

#endif

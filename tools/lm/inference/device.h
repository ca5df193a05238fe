/* One device's share of a session: the step of its tier and the head, each with a size for every
 * count of tokens, and the step's inputs that last from run to run. The chief of those is the KV
 * cache. */
#ifndef TOOLS_LM_INFERENCE_DEVICE_H
#define TOOLS_LM_INFERENCE_DEVICE_H

#include "tools/lm/inference/artifacts.h"

enum { LM_CACHE_TOKEN_AXIS = 2 };

/* A zeroed device is safe to close. */
struct lm_device {
    struct anert_device *handle;
    struct lm_artifacts *artifacts;
    const struct lm_tier *tier;  /* NULL until lm_device_move_up. */
    enum lm_processor processor; /* Whose steps it runs, even if "auto" later falls back. */
    struct anert_model *step, *head;
};

/* Keeps `artifacts`, and does not look at them before the first load. */
bool lm_device_open(struct lm_device *out, const struct anert_device_options *options,
                    struct lm_artifacts *artifacts, struct ir_error *err);

/* Lets go of all but the handle. */
void lm_device_unload(struct lm_device *device);
void lm_device_close(struct lm_device *device);

bool lm_device_is(const struct lm_device *device, const char *backend);

static inline const struct lm_buckets *lm_device_buckets(const struct lm_device *device)
{
    return &device->tier->buckets[device->processor];
}

/* Loads a tier's step, at the size of a bucket, unless the device has that tier or a higher one.
 * The cache's first `kept_tokens` and the other inputs move over. After a failure all is as it was.
 */
bool lm_device_move_up(struct lm_device *device, const struct lm_tier *tier, int bucket,
                       int64_t kept_tokens, struct ir_error *err);

/* Each selects a size, which loads its programs on first use. NULL on failure. The head takes one
 * token, or LM_SCORED_TOKENS if it is wide. */
struct anert_model *lm_device_step(struct lm_device *device, int bucket, struct ir_error *err);
struct anert_model *lm_device_head(struct lm_device *device, bool wide, struct ir_error *err);

#endif

/* New weights for a loaded model. */
#ifndef RUNTIME_SCHEDULE_SWAP_H
#define RUNTIME_SCHEDULE_SWAP_H

#include "runtime/schedule/model.h"

/* A store like the artifact's, with the given weights in place of its own. NULL on failure. */
struct ir_store *rt_bind_weights(const struct anert_device *device,
                                 const struct rt_artifact *artifact,
                                 const struct anert_weights *weights, struct ir_error *err);

static inline bool rt_weights_given(const struct anert_weights *weights)
{
    return weights->path || weights->count > 0;
}

/* anert_model_set_weights, for all the sizes of a model or for none. */
enum anert_status rt_swap_weights(struct rt_model *sizes, size_t size_count,
                                  const struct anert_weights *weights, enum anert_swap way,
                                  enum anert_swap *out_way, struct ir_error *err);

#endif

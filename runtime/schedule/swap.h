/* New weights for a loaded model. */
#ifndef RUNTIME_SCHEDULE_SWAP_H
#define RUNTIME_SCHEDULE_SWAP_H

#include "runtime/schedule/model.h"

/* A store like the artifact's, with the given weights in place of its own. NULL on failure. */
struct ir_store *rt_bind_weights(const struct rt_artifact *artifact,
                                 const struct anert_weights *weights, struct ir_error *err);

#endif

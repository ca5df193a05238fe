/* New weights for a loaded model. */
#ifndef RUNTIME_SWAP_H
#define RUNTIME_SWAP_H

#include "runtime/model.h"

/* A store like `old`, with the given weights in place of its own. NULL on failure. */
struct ir_store *rt_bind_weights(const struct ir_store *old, const struct anert_weights *weights,
                                 struct ir_error *err);

/* Whether the device computes with the weights that a reload gives it. Some are reported to take
 * the call and keep the old ones, so this tries it, once for each route in a process. */
enum anert_status rt_probe_reload(struct anert_device *device, bool *out_works,
                                  struct ir_error *err);

#endif

/* What the caller holds: a model at each of its sizes, one of which is selected. */
#ifndef RUNTIME_SCHEDULE_SIZES_H
#define RUNTIME_SCHEDULE_SIZES_H

#include "runtime/schedule/model.h"

struct anert_model {
    struct anert_device *device; /* Held. */
    struct rt_files files;
    struct rt_model *sizes; /* One for each of the files' artifacts. */
    size_t size_count;
    struct rt_model *selected; /* Always built. */
};

/* Sets up the sizes of a model whose files have been read, and selects one. Finalize it whatever
 * the result. */
enum anert_status rt_sizes_init(struct anert_model *model,
                                const struct anert_model_options *options, struct ir_error *err);
void rt_sizes_fini(struct anert_model *model);

enum anert_status rt_sizes_select(struct anert_model *model, size_t index, struct ir_error *err);
enum anert_status rt_sizes_fit(struct anert_model *model, const struct anert_shape *shapes,
                               size_t count, struct ir_error *err);

#endif

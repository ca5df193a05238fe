/* A model's compiled graphs: a step for each tier and processor, with a size for each bucket, and a
 * head for one token and for many. They lie in one entry of the cache, and share its blob files. */
#ifndef TOOLS_LM_INFERENCE_ARTIFACTS_H
#define TOOLS_LM_INFERENCE_ARTIFACTS_H

#include "tools/lm/cache/cache.h"
#include "tools/lm/inference/plan.h"
#include "tools/lm/inference/session.h"
#include "tools/lm/model/compiler.h"

/* Zeroed artifacts are safe to close. */
struct lm_artifacts {
    struct cache_entry entry;
    bool compiled; /* By this process. */
    int64_t dim;
    double activation_peak, stream_scale;
};

/* Finds them in the cache, or compiles them. Close them either way. */
bool lm_artifacts_open(struct lm_artifacts *out, const struct lm_model *model,
                       const struct lm_plan *plan, const struct lm_session_options *options,
                       struct ir_error *err);
void lm_artifacts_close(struct lm_artifacts *artifacts);

/* Their MIL files. NULL when memory runs out. */
const char *lm_artifacts_step(struct lm_artifacts *artifacts, const struct lm_tier *tier,
                              enum lm_processor processor);
const char *lm_artifacts_head(struct lm_artifacts *artifacts);

/* The size of their blob files. */
int64_t lm_artifacts_weight_bytes(const struct lm_artifacts *artifacts);

/* Compiles just enough, at `path`, to measure what lm_artifacts has as its activation_peak. */
bool lm_probe_peak(const struct lm_model *model, const char *path, int threads, double *out_peak,
                   struct ir_error *err);

/* For compiling those graphs by other means; as lm_compiler_create and lm_compile_graph. */
struct anec_compiler *lm_inference_compiler(const struct lm_model *model, int64_t capacity,
                                            struct ir_error *err);
struct anec_model *lm_inference_graph(struct anec_compiler *compiler, const char *graph,
                                      int64_t tokens);

#endif

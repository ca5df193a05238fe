/* The shapes in which a model is compiled, and the choice among them for a run of tokens. */
#ifndef TOOLS_LM_INFERENCE_PLAN_H
#define TOOLS_LM_INFERENCE_PLAN_H

#include "tools/lm/model/model.h"

enum { LM_MAX_BUCKETS = 5, LM_SCORED_TOKENS = 64 /* For each run of the wide head. */ };

struct lm_plan {
    int64_t capacity; /* Of the KV cache: at least the context. */
    int64_t layers_per_kernel;
    int64_t buckets[LM_MAX_BUCKETS]; /* The tokens that each step takes, rising from 1. */
    int bucket_count;
    bool for_cpu_alone; /* It passes over the engine's limits on size. */
};

struct lm_plan lm_plan_for(const struct lm_model *model, int64_t context);

/* The bucket to run next on the CPU, where padding costs as much as tokens do. */
int lm_plan_cheapest_bucket(const struct lm_plan *plan, int64_t tokens_left);

/* The one bucket that the engine uses for every prefill. There each program costs a compile and a
 * copy of the weights, and padding costs little. */
int lm_plan_engine_bucket(const struct lm_plan *plan);

/* The bucket for blocks on the CPU: wide enough to pay for a pass over the weights. */
int lm_plan_block_bucket(const struct lm_plan *plan);

/* The fp16 bytes of one layer's projections. */
int64_t lm_layer_bytes(const struct lm_model *model);

#endif

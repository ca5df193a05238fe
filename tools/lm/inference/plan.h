/* The shapes in which a model is compiled, and the choice among them for a run of tokens. */
#ifndef TOOLS_LM_INFERENCE_PLAN_H
#define TOOLS_LM_INFERENCE_PLAN_H

#include "tools/lm/model/model.h"

enum {
    LM_MAX_BUCKETS = 5,
    LM_MOST_TOKENS = 256, /* In any bucket. */
    LM_MAX_TIERS = 6,
    LM_ENGINE_LANES = 16,   /* For one token. No report shows a layer working at a width of 1. */
    LM_SCORED_TOKENS = 64,  /* For each run of the widest head. */
    LM_ENGINE_AXIS = 16384, /* The longest that every chip takes whole. */
};

enum lm_processor { LM_CPU, LM_ENGINE, LM_PROCESSOR_COUNT };

/* The tokens that each size of a step takes, rising. The first is for a single token. */
struct lm_buckets {
    int64_t tokens[LM_MAX_BUCKETS];
    int count;
    int block; /* The one for lm_session_prefill_blocks, which is alike in every tier. */
};

/* One capacity of the KV cache. On the CPU padding costs as much as tokens do, so it has many
 * buckets. The engine has two, since each costs it a compile and a copy of the weights. */
struct lm_tier {
    int64_t capacity;
    struct lm_buckets buckets[LM_PROCESSOR_COUNT];
};

/* The engine reads the whole cache for each token, so a session starts in the lowest tier and moves
 * up as its text grows. Up to LM_ENGINE_AXIS the plan does not depend on the context. */
struct lm_plan {
    struct lm_tier tiers[LM_MAX_TIERS];
    int tier_count;
    int64_t layers_per_kernel;
    bool for_cpu_alone; /* It passes over the engine's limits on size. */
};

struct lm_plan lm_plan_for(const struct lm_model *model, int64_t context);

/* The lowest that holds so many tokens, or else the highest. */
const struct lm_tier *lm_plan_tier(const struct lm_plan *plan, int64_t tokens);

/* The bucket to run next on the CPU. */
int lm_cheapest_bucket(const struct lm_buckets *buckets, int64_t tokens_left);

/* The fp16 bytes of one layer's projections. */
int64_t lm_layer_bytes(const struct lm_model *model);

#endif

#include "tools/lm/inference/plan.h"

#include "ir/support/integers.h"

enum {
    ROW = 32, /* A port's rows are padded to a multiple of this. */
    ENGINE_TOKENS = 128,
    LEAST_CAPACITY = 256,
    GROWTH = 4,             /* From tier to tier. Each costs the engine its compiles again. */
    WEIGHT_PASS_TOKENS = 8, /* A pass over the weights takes about as long as this many tokens. */
};

/* Well within the 2 GB of the weight-size rule. */
#define KERNEL_BYTES INT64_C(1500000000)

int64_t lm_layer_bytes(const struct lm_model *model)
{
    double bytes = 0;
    for (size_t i = 0; i < model->projections.count; i++)
        bytes += 2 * (double)model->projections.items[i].inputs *
                 (double)model->projections.items[i].outputs;
    return bytes < 0x1p56 ? (int64_t)bytes : INT64_C(1) << 56;
}

static int64_t top_capacity(const struct lm_model *model, int64_t context)
{
    int64_t capacity = LM_ENGINE_AXIS;
    while (capacity < context)
        capacity *= 2;
    return ir_min(capacity, ir_round_up(model->context_limit, ROW));
}

/* As few kernels as will do, of even sizes. */
static int64_t choose_layers_per_kernel(const struct lm_model *model)
{
    int64_t most = KERNEL_BYTES / lm_layer_bytes(model);
    return most ? ir_div_up(model->layers, ir_div_up(model->layers, most)) : 1;
}

/* A program's surfaces all take the size of its largest port, and two programs share a surface only
 * if they agree on its size. So no bucket's stream may outgrow one layer's keys. */
static bool shares_the_cache(const struct lm_model *model, int64_t capacity, int64_t tokens)
{
    return tokens <= capacity &&
           ir_div_up(model->dim * tokens, capacity) <= model->kv_heads * model->head_size;
}

static void add_tier(struct lm_plan *plan, const struct lm_model *model, int64_t capacity)
{
    struct lm_buckets cpu = {{1, 8, ROW, 128, LM_MOST_TOKENS}, .count = 3, .block = 2};
    while (cpu.count < LM_MAX_BUCKETS && shares_the_cache(model, capacity, cpu.tokens[cpu.count]))
        cpu.count++;
    int64_t wide = shares_the_cache(model, capacity, ENGINE_TOKENS) ? ENGINE_TOKENS : ROW;
    struct lm_tier tier = {
        capacity,
        {[LM_CPU] = cpu, [LM_ENGINE] = {{LM_ENGINE_LANES, wide}, .count = 2, .block = 1}}};
    plan->tiers[plan->tier_count++] = tier;
}

struct lm_plan lm_plan_for(const struct lm_model *model, int64_t context)
{
    struct lm_plan plan = {.layers_per_kernel = choose_layers_per_kernel(model)};
    int64_t top = top_capacity(model, context), capacity = LEAST_CAPACITY;
    while (capacity < top && !shares_the_cache(model, capacity, ENGINE_TOKENS))
        capacity *= 2;
    for (; capacity < top && capacity <= LM_ENGINE_AXIS; capacity *= GROWTH)
        add_tier(&plan, model, capacity);
    add_tier(&plan, model, top);
    return plan;
}

const struct lm_tier *lm_plan_tier(const struct lm_plan *plan, int64_t tokens)
{
    int tier = 0;
    while (tier + 1 < plan->tier_count && plan->tiers[tier].capacity < tokens)
        tier++;
    return &plan->tiers[tier];
}

/* Either one padded run takes the rest, or whole runs leave a remainder to the smaller buckets. */
static int64_t least_cost(const struct lm_buckets *buckets, int bucket, int64_t tokens,
                          int *out_first)
{
    int64_t size = buckets->tokens[bucket], run = size + WEIGHT_PASS_TOKENS;
    int64_t padded = ir_div_up(tokens, size) * run;
    *out_first = bucket;
    if (bucket == 0 || tokens % size == 0)
        return padded;
    int next;
    int64_t divided = tokens / size * run + least_cost(buckets, bucket - 1, tokens % size, &next);
    if (padded <= divided)
        return padded;
    *out_first = tokens < size ? next : bucket;
    return divided;
}

int lm_cheapest_bucket(const struct lm_buckets *buckets, int64_t tokens_left)
{
    int first;
    least_cost(buckets, buckets->count - 1, tokens_left, &first);
    return first;
}

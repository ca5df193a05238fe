#include "tools/lm/inference/plan.h"

#include "ir/support/integers.h"

enum {
    ROW = 32,              /* A port's rows are padded to a multiple of this. */
    LEAST_CAPACITY = 1024, /* Shorter contexts share one set of artifacts. */
    ENGINE_TOKENS = 128,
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

static int64_t choose_capacity(const struct lm_model *model, int64_t context)
{
    int64_t capacity = LEAST_CAPACITY, most = ir_round_up(model->context_limit, ROW);
    while (capacity < context)
        capacity *= 2;
    return ir_min(capacity, most);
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

struct lm_plan lm_plan_for(const struct lm_model *model, int64_t context)
{
    static const int64_t sizes[LM_MAX_BUCKETS] = {1, 8, ROW, ENGINE_TOKENS, 256};
    struct lm_plan plan = {.capacity = choose_capacity(model, context),
                           .layers_per_kernel = choose_layers_per_kernel(model)};
    for (int i = 0; i < LM_MAX_BUCKETS; i++)
        if (sizes[i] <= ROW || shares_the_cache(model, plan.capacity, sizes[i]))
            plan.buckets[plan.bucket_count++] = sizes[i];
    return plan;
}

/* Either one padded run takes the rest, or whole runs leave a remainder to the smaller buckets. */
static int64_t least_cost(const struct lm_plan *plan, int bucket, int64_t tokens, int *out_first)
{
    int64_t size = plan->buckets[bucket], run = size + WEIGHT_PASS_TOKENS;
    int64_t padded = ir_div_up(tokens, size) * run;
    *out_first = bucket;
    if (bucket == 0 || tokens % size == 0)
        return padded;
    int next;
    int64_t divided = tokens / size * run + least_cost(plan, bucket - 1, tokens % size, &next);
    if (padded <= divided)
        return padded;
    *out_first = tokens < size ? next : bucket;
    return divided;
}

int lm_plan_cheapest_bucket(const struct lm_plan *plan, int64_t tokens_left)
{
    int first;
    least_cost(plan, plan->bucket_count - 1, tokens_left, &first);
    return first;
}

static int widest_bucket(const struct lm_plan *plan, int64_t most_tokens)
{
    int bucket = plan->bucket_count - 1;
    while (plan->buckets[bucket] > most_tokens)
        bucket--;
    return bucket;
}

int lm_plan_engine_bucket(const struct lm_plan *plan)
{
    return widest_bucket(plan, ENGINE_TOKENS);
}

int lm_plan_block_bucket(const struct lm_plan *plan)
{
    return widest_bucket(plan, ROW);
}

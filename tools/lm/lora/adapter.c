/* An adapter in memory. */
#include "tools/lm/lora/adapter.h"

#include <math.h>
#include <stdio.h>

bool lora_adapter_init(struct lora_adapter *out, const struct lm_model *model, struct ir_error *err)
{
    *out = (struct lora_adapter){.model = model};
    out->updates = ir_arena_array(&out->arena, (size_t)model->layers * model->projections.count,
                                  sizeof *out->updates);
    return out->updates || ir_fail_memory(err);
}

void lora_adapter_fini(struct lora_adapter *adapter)
{
    ir_arena_fini(&adapter->arena);
    *adapter = (struct lora_adapter){0};
}

struct lora_update *lora_adapter_add(struct lora_adapter *adapter, int64_t layer, size_t projection,
                                     int64_t rank, struct ir_error *err)
{
    const struct lm_projection *sizes = &adapter->model->projections.items[projection];
    float *a = ir_arena_array(&adapter->arena, (size_t)(rank * sizes->inputs), sizeof *a);
    float *b = ir_arena_array(&adapter->arena, (size_t)(rank * sizes->outputs), sizeof *b);
    if (!a || !b) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    struct lora_update *update = lora_update_at(adapter, layer, projection);
    *update = (struct lora_update){.rank = rank, .scale = 1, .a = a, .b = b};
    if (rank > adapter->rank)
        adapter->rank = rank;
    return update;
}

double lora_scale(double alpha, int64_t rank, bool stabilized)
{
    return alpha / (stabilized ? sqrt((double)rank) : (double)rank);
}

struct lora_module_name lora_module_name(const struct lm_model *model, int64_t layer,
                                         size_t projection)
{
    struct lora_module_name name;
    snprintf(name.text, sizeof name.text, "%s.%lld.%s", model->family->layer_prefix,
             (long long)layer, model->projections.items[projection].name);
    return name;
}

/* A low-rank adapter for one model, and the folder in which the peft library keeps one. */
#ifndef TOOLS_LM_LORA_ADAPTER_H
#define TOOLS_LM_LORA_ADAPTER_H

#include "tools/lm/model/model.h"

#define LORA_CONFIG_FILE "adapter_config.json"
#define LORA_WEIGHTS_FILE "adapter_model.safetensors"

enum { LORA_RANK_LIMIT = 4096 };

/* Adds scale * B(Ax) to a projection of x. */
struct lora_update {
    int64_t rank; /* 0 for a projection that is left alone. */
    double scale;
    float *a; /* [rank, inputs] */
    float *b; /* [rank, outputs], which is the transpose of B. */
};

/* A zeroed adapter is safe to finalize. */
struct lora_adapter {
    const struct lm_model *model;
    struct lora_update *updates; /* For each layer, one for each of the model's projections. */
    int64_t rank;                /* The largest. */
    const char *base;            /* The model that its config names, or NULL. */
    struct ir_arena arena;
};

/* An adapter that changes nothing. Keeps `model`. Finalize it whatever the result. */
bool lora_adapter_init(struct lora_adapter *out, const struct lm_model *model,
                       struct ir_error *err);
void lora_adapter_fini(struct lora_adapter *adapter);

static inline struct lora_update *lora_update_at(const struct lora_adapter *adapter, int64_t layer,
                                                 size_t projection)
{
    return &adapter->updates[(size_t)layer * adapter->model->projections.count + projection];
}

/* Gives a projection matrices of zeros. NULL on failure. */
struct lora_update *lora_adapter_add(struct lora_adapter *adapter, int64_t layer, size_t projection,
                                     int64_t rank, struct ir_error *err);

/* What alpha comes to: alpha / rank, or when rank-stabilized (rsLoRA) alpha / sqrt(rank). */
double lora_scale(double alpha, int64_t rank, bool stabilized);

/* A projection's name in transformers, such as "model.layers.3.mlp.up_proj". */
struct lora_module_name {
    char text[128];
};

struct lora_module_name lora_module_name(const struct lm_model *model, int64_t layer,
                                         size_t projection);

/* Initializes `out` from a folder. Refuses by name what is not plain LoRA on projections, and an
 * adapter that does not fit the model. */
bool lora_adapter_read(struct lora_adapter *out, const struct lm_model *model, const char *folder,
                       struct ir_error *err);

/* The model that an adapter's folder names as its base. NULL if it names none, or if the folder is
 * no adapter's, or is a model's too. */
const char *lora_base_of(struct ir_arena *arena, const char *folder);

/* Writes both files into a folder that exists. Every layer must have the same updates, all of the
 * adapter's rank and of the scale that `alpha` and `stabilized` give. */
bool lora_adapter_write(const struct lora_adapter *adapter, double alpha, bool stabilized,
                        const char *folder, struct ir_error *err);

#endif

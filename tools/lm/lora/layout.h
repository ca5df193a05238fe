/* Where each matrix lies in a layer's adapter input. families/adapter.gir is the other side. */
#ifndef TOOLS_LM_LORA_LAYOUT_H
#define TOOLS_LM_LORA_LAYOUT_H

#include "tools/lm/lora/adapter.h"

#define LORA_INPUT_PREFIX "adapter."

enum { LORA_PARAM_COUNT = 6 };

/* In elements from the start of the input. */
struct lora_place {
    bool present;
    int64_t a, b;
};

struct lora_layout {
    const struct lm_model *model;
    int64_t rank;
    int64_t count;             /* Of elements in a layer's input. */
    struct lora_place *places; /* One for each of the model's projections. */
    struct lm_param params[LORA_PARAM_COUNT];
};

/* `targets` marks one projection or more; NULL is all. The graph multiplies by `scale`. Everything
 * lives in the arena. */
bool lora_layout_init(struct lora_layout *out, const struct lm_model *model, const bool *targets,
                      int64_t rank, double scale, struct ir_arena *arena, struct ir_error *err);

struct lora_input_name {
    char text[32];
};

struct lora_input_name lora_input_name(int64_t layer);

/* Fills a layer's input for a graph whose own scale is 1, with the adapter's scale times `scale`
 * folded in, and with zeros up to the layout's rank. Fails for an update beyond fp16. */
bool lora_pack(const struct lora_layout *layout, const struct lora_adapter *adapter, int64_t layer,
               double scale, float *out, struct ir_error *err);

#endif

/* An adapter_config.json, and what the peft library makes of it for each module. */
#ifndef TOOLS_LM_LORA_PEFT_CONFIG_H
#define TOOLS_LM_LORA_PEFT_CONFIG_H

#include "ir/format/json.h"

/* Refuses by name any setting that is not plain LoRA. NULL on failure. */
json_t *peft_config_read(const char *path, struct ir_error *err);

struct peft_choice {
    int64_t rank; /* 0 for a module that is not a target. */
    double scale;
};

/* For a projection of a layer, by its full name. */
bool peft_choose(const json_t *config, const char *module, int64_t layer, struct peft_choice *out,
                 struct ir_error *err);

/* Whether `tail` is one or more whole parts at the end of a module's name. */
bool peft_name_ends_with(const char *module, const char *tail);

/* Whether a module is a target when the config names none. */
bool peft_is_default_target(const char *module);

#endif

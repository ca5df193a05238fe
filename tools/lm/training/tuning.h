/* Training an adapter: the trainer's tensors are its packed matrices, and the base stays fixed. */
#ifndef TOOLS_LM_TRAINING_TUNING_H
#define TOOLS_LM_TRAINING_TUNING_H

#include "tools/lm/lora/adapter.h"
#include "tools/lm/training/trainer.h"

struct lora_tuning;

struct lora_tuning_options {
    int64_t rank;
    double alpha;    /* 0 is twice the rank. */
    bool stabilized; /* rsLoRA. */
    /* Separated by commas: ends of projections' names ("q_proj", "mlp.c_proj"), "attention", "ffn"
     * or "all-linear". NULL is peft's choice for the family. */
    const char *targets;
};

/* Keeps `model`. NULL on failure. */
struct lora_tuning *lora_tuning_create(const struct lm_model *model,
                                       const struct lora_tuning_options *options,
                                       struct ir_error *err);
void lora_tuning_destroy(struct lora_tuning *tuning); /* After its trainer. Takes NULL. */

/* For trainer_options. */
const struct trainer_adapter *lora_tuning_adapter(const struct lora_tuning *tuning);

/* The options with their defaults filled in. A checkpoint fits only if these are the same. */
const struct lora_tuning_options *lora_tuning_options(const struct lora_tuning *tuning);

/* Fills a new trainer's tensors as peft would: A is uniform within 1 / sqrt(inputs), and B is 0. */
void lora_tuning_initialize(const struct lora_tuning *tuning, struct trainer *trainer,
                            uint64_t seed);

/* The options that hold just what an adapter has. The targets lie in the arena, or are NULL when
 * memory runs out. */
struct lora_tuning_options lora_tuning_options_of(const struct lora_adapter *adapter,
                                                  struct ir_arena *arena);

/* After lora_tuning_initialize, makes the tensors do what the adapter does. Fails if it has a
 * higher rank, or a projection that is no target. */
bool lora_tuning_start_from(const struct lora_tuning *tuning, struct trainer *trainer,
                            const struct lora_adapter *adapter, struct ir_error *err);

/* Writes a PEFT adapter into a folder that exists. `base` is the model as the user named it. */
bool lora_tuning_export(const struct lora_tuning *tuning, const struct trainer *trainer,
                        const char *base, const char *folder, struct ir_error *err);

#endif

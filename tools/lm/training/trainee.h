/* What is trained and what is exported: the whole model, or an adapter for it. Its users need not
 * tell the two apart. */
#ifndef TOOLS_LM_TRAINING_TRAINEE_H
#define TOOLS_LM_TRAINING_TRAINEE_H

#include "tools/lm/training/origin.h"
#include "tools/lm/training/tuning.h"

/* A zeroed trainee is safe to finalize. */
struct trainee {
    struct trainer *trainer;
    struct lora_tuning *tuning; /* NULL when the model itself is trained. */
    const struct origin *origin;
};

/* With the tensors that a new run starts from. A rank of 0 trains the model itself. Keeps `origin`.
 * Finalize it either way. */
bool trainee_init(struct trainee *out, const struct origin *origin, struct trainer_options options,
                  const struct lora_tuning_options *lora, struct ir_error *err);
void trainee_fini(struct trainee *trainee);

/* Makes the folder a Hugging Face model, or a PEFT adapter for the model called `base`. */
bool trainee_export(const struct trainee *trainee, const char *base, const char *folder,
                    struct ir_error *err);

#endif

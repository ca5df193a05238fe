/* What is trained and what is exported: the whole model, or an adapter for it. Nothing else in the
 * command tells the two apart. */
#ifndef TOOLS_LM_TRAINING_TRAINEE_H
#define TOOLS_LM_TRAINING_TRAINEE_H

#include "tools/anelm/train/settings.h"
#include "tools/lm/training/origin.h"
#include "tools/lm/training/trainer.h"

/* A zeroed product is safe to finalize. */
struct product {
    struct trainer *trainer;
    struct lora_tuning *tuning; /* NULL when the model itself is trained. */
    const struct origin *origin;
};

/* With the tensors that a new run starts from. Keeps `origin`. Finalize it either way. */
bool product_init(struct product *out, const struct origin *origin,
                  const struct train_settings *settings, struct ir_error *err);
void product_fini(struct product *product);

/* Makes the folder a Hugging Face model, or a PEFT adapter for the model called `base`. */
bool product_export(const struct product *product, const char *base, const char *folder,
                    struct ir_error *err);

#endif

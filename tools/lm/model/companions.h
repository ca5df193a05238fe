/* The files of a model folder besides its weights: config, tokenizer, chat template and licence. */
#ifndef TOOLS_LM_MODEL_COMPANIONS_H
#define TOOLS_LM_MODEL_COMPANIONS_H

#include "tools/lm/model/model.h"

/* Copies them into a folder that exists. */
bool lm_copy_companions(const struct lm_model *model, const char *folder, struct ir_error *err);

#endif

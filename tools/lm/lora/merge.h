/* Folds an adapter into its model's weights. */
#ifndef TOOLS_LM_LORA_MERGE_H
#define TOOLS_LM_LORA_MERGE_H

#include "tools/lm/lora/adapter.h"

/* Writes a model folder whose tensors have the names and element types of the model's. `scale`
 * multiplies the adapter's own. The folder must be new or empty, and appears whole or not at all.
 */
bool lora_merge(const struct lora_adapter *adapter, double scale, const char *folder,
                struct ir_error *err);

#endif

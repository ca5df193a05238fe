/* Holds a checkpoint against the weights of the graphs that are to be written. */
#ifndef COMPILER_OUTPUT_WEIGHTS_H
#define COMPILER_OUTPUT_WEIGHTS_H

#include "compiler/output/form.h"
#include "ir/manifest/manifest.h"

enum ir_weight_origin output_weight_origin(const struct output_options *options,
                                           const struct ir_op *weight);

/* Reports the weights that the checkpoint lacks or has in another shape, those that seem misspelt,
 * and as a remark the tensors that no graph uses. False after an error. */
bool output_check_weights(const struct output_model *models, size_t count,
                          const struct output_options *options);

#endif

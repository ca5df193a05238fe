/* What all output forms do about weights. */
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

/* Fails if one compile would store more than the limit. */
bool output_check_total_size(double total_bytes, struct ir_error *err);

/* Adds to a count of the bytes that have been stored, and now and then pages the checkpoint out, so
 * that it is never resident as a whole. */
void output_page_out(const struct output_options *options, uint64_t *count, uint64_t more_bytes);

#endif

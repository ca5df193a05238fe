/* Chooses the next token from a model's logits. */
#ifndef TOOLS_LM_SAMPLER_SAMPLER_H
#define TOOLS_LM_SAMPLER_SAMPLER_H

#include "ir/support/error.h"
#include "tools/lm/anelm.h"

/* The settings that take the likeliest token. */
struct anelm_sampling sampler_defaults(void);

/* Fails, naming the setting, if one is out of its range. */
bool sampler_check(const struct anelm_sampling *settings, struct ir_error *err);

struct sampler;

/* The seed is taken as it stands. NULL when memory runs out. */
struct sampler *sampler_create(const struct anelm_sampling *settings, int32_t vocabulary_size);
void sampler_destroy(struct sampler *sampler);

/* `history` holds ids of the vocabulary, and ends with this sampler's earlier choices. Fails if the
 * logits are not finite, but for -inf. */
bool sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                    size_t history_count, int32_t *out_token, struct ir_error *err);

/* Gives the `count` likeliest ids, from the likeliest down, or all if there are fewer. */
size_t sampler_rank(struct sampler *sampler, const float *logits, size_t count, int32_t *out_ids);

/* What to take off a logit to make it a log-probability. */
double log_sum_exp(const float *logits, int64_t count);

#endif

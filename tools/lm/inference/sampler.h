/* Chooses the next token from a model's logits. */
#ifndef TOOLS_LM_INFERENCE_SAMPLER_H
#define TOOLS_LM_INFERENCE_SAMPLER_H

#include "ir/support/error.h"

#include <stdint.h>

/* Applied as transformers does: the penalty, the temperature, top-k, then top-p. */
struct sampling {
    double repeat_penalty; /* Weakens the tokens of the history; 1 leaves them alone. */
    double temperature;    /* 0 takes the likeliest token. */
    int64_t top_k;         /* 0 keeps every token. */
    double top_p;          /* 1 keeps every token. */
    int64_t seed;
};

struct sampler;

/* NULL when memory runs out. */
struct sampler *sampler_create(const struct sampling *settings, int32_t vocabulary_size);
void sampler_destroy(struct sampler *sampler);

/* `history` holds ids of the vocabulary. Fails if the logits are not finite, but for -inf. */
bool sampler_choose(struct sampler *sampler, const float *logits, const int32_t *history,
                    size_t history_count, int32_t *out_token, struct ir_error *err);

#endif

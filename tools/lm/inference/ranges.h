/* Measuring how large a model's residual stream gets, and choosing the scale that fits it in fp16.
 */
#ifndef TOOLS_LM_INFERENCE_RANGES_H
#define TOOLS_LM_INFERENCE_RANGES_H

#include "tools/lm/model/model.h"

enum { LM_PROBE_TOKENS = 8 };

/* Runs the step at `path`, which was compiled with MEASURE for LM_PROBE_TOKENS, in fp32. */
bool lm_measure_peak(const struct lm_model *model, const char *path, int threads, double *out_peak,
                     struct ir_error *err);

/* A power of two, at most 1. */
double lm_stream_scale_for(double peak);

#endif

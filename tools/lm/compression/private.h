/* What the two stages of calibration share. */
#ifndef TOOLS_LM_COMPRESSION_PRIVATE_H
#define TOOLS_LM_COMPRESSION_PRIVATE_H

#include "tools/lm/compression/calibration.h"
#include "tools/lm/model/status.h"

#include <stdlib.h>

struct calibration {
    struct lm_compression *compression;
    const struct lm_model *model;
    const struct lm_calibration_options *options;
    struct anert_device *device;
    int64_t window; /* The text is cut into windows of so many tokens. */
    struct token_list text;
    struct ir_arena arena;
    struct ir_error *err;
};

/* calibration.c */

void calibration_report(const struct calibration *c, const char *stage, double fraction);

/* Set up for the model on `cpu`. NULL on failure. */
struct anec_compiler *calibration_compiler(const struct calibration *c);

/* Compiles the graph `run` of a built-in file, and loads it. NULL on failure. */
struct anert_model *calibration_load(struct calibration *c, struct anec_compiler *compiler,
                                     const char *file);

/* Copy a part of an output out, or of an input in. */
bool calibration_read(const struct calibration *c, struct anert_model *graph, const char *output,
                      struct anert_slice slice, enum anert_dtype dtype, void *data,
                      size_t size_bytes);
bool calibration_write(const struct calibration *c, struct anert_model *graph, const char *input,
                       struct anert_slice slice, enum anert_dtype dtype, const void *data,
                       size_t size_bytes);

/* sampling.c: fills the text with windows that the model writes. */
bool calibration_sample_text(struct calibration *c);

/* statistics.c: runs the text, and gives the compression its files. */
bool calibration_gather_statistics(struct calibration *c);

#endif

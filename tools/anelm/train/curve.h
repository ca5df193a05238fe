/* The loss curve. */
#ifndef TOOLS_ANELM_TRAIN_CURVE_H
#define TOOLS_ANELM_TRAIN_CURVE_H

#include "ir/support/error.h"

#include <stdint.h>

/* Draws a log's steps, up to `last_step`, as an SVG file whose size does not grow with them. */
bool curve_write(const char *path, const char *log_path, int64_t last_step, struct ir_error *err);

#endif

/* Calibration: running text through the model on `cpu`, to learn what each matrix is multiplied by.
 * The compiler then rounds the matrix so that its products stay right, rather than its elements.
 * The results do not depend on the number of threads. */
#ifndef TOOLS_LM_COMPRESSION_CALIBRATION_H
#define TOOLS_LM_COMPRESSION_CALIBRATION_H

#include "tools/lm/compression/compression.h"

struct lm_calibration_options {
    const char *folder; /* For files, whose names all start with LM_CALIBRATION_PREFIX. */
    int threads;
    void (*progress)(void *user, const char *stage, double fraction); /* Optional. */
    void *user;
};

#define LM_CALIBRATION_PREFIX "calibration"

/* Does nothing if the compression, which may be NULL, needs no statistics. Otherwise its files must
 * stay until the last compile that it is applied to has been written. */
bool lm_calibrate(struct lm_compression *compression, const struct lm_calibration_options *options,
                  struct ir_error *err);

#endif

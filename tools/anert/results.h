/* Measurements as text and as JSON, and against a baseline, which is that JSON in a file. */
#ifndef TOOLS_ANERT_RESULTS_H
#define TOOLS_ANERT_RESULTS_H

#include "ir/format/json.h"
#include "tools/anert/measure.h"

/* What a model's throughput is a share of. */
struct peak {
    double tflops; /* 0 for none. */
    bool measured;
};

/* Each line starts with the back end. */
void results_print_model(const struct session *session, const struct measurement *measurement,
                         struct peak peak);
void results_print_point(const struct session *session, const struct measurement *measurement);

/* These return NULL when memory runs out. */
json_t *results_device_json(const struct session *session);
json_t *results_json(const struct session *session, const struct measurement *measurement,
                     struct peak peak);

/* NULL, with the reason printed, unless the file holds what `anert bench` wrote. */
json_t *results_read_baseline(const char *command, const char *path);

/* Warns of each median run time that has grown by more than `percent`. */
void results_compare(const char *command, const json_t *results, const json_t *baseline,
                     double percent);

#endif

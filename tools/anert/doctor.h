/* The parts of anert doctor. Its report is a JSON object, which docs/first-run-on-a-mac.md
 * describes. */
#ifndef TOOLS_ANERT_DOCTOR_H
#define TOOLS_ANERT_DOCTOR_H

#include <jansson.h>

/* Steps are what touches Apple's frameworks: these two, and each probe and workload by its
 * name. */
#define DOCTOR_STEP_SYMBOLS "symbols"
#define DOCTOR_STEP_OPEN "open"

/* Takes a step in this process, and prints its result as one line. `scratch` is the folder for a
 * workload's files, or NULL. */
void doctor_take_step(const char *route, const char *step, const char *scratch);

/* Takes a step in a child. If that gives no result, the object has an "error". */
json_t *doctor_ask(const char *route, const char *step, double limit_seconds);

/* The step that runs a workload. */
json_t *doctor_run_workload(const char *route, const char *name, const char *scratch);

/* The result of a step that failed. */
json_t *doctor_failure(const char *message);

/* A string of text that need not be UTF-8. */
json_t *doctor_string(const char *text);

/* Why a device did not open, without the words that the report has anyway. `route` may be NULL. */
const char *doctor_reason(const char *message, const char *route);

void doctor_print(const json_t *report);

#endif

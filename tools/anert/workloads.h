/* The models that anert doctor runs on each route: two whole layers, and each form that anec
 * writes. */
#ifndef TOOLS_ANERT_WORKLOADS_H
#define TOOLS_ANERT_WORKLOADS_H

#include "tools/anert/builtin.h"

#include <stddef.h>

#define WORKLOAD_FORM_PREFIX "form-"

/* NULL after the last. */
const char *workload_name(size_t index);

/* Compiles the workload of that name as anec would for the route. */
bool workload_compile(struct builtin *builtin, const char *name, const char *route,
                      struct ir_error *err);

#endif

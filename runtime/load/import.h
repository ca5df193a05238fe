/* For the back ends that compute on the CPU: a function as a graph, and its weights. */
#ifndef RUNTIME_LOAD_IMPORT_H
#define RUNTIME_LOAD_IMPORT_H

#include "ir/mil/import.h"
#include "runtime/backend.h"

/* As mil_import, over the source's blob. */
bool rt_import(const struct rt_source *source, struct mil_import *out_import, struct ir_error *err);

/* A weight's elements in that blob, where they may not be aligned. */
bool rt_find_weight(const struct rt_source *source, const struct mil_weight *weight,
                    const void **out_data, struct ir_error *err);

#endif

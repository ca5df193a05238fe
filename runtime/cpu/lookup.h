/* Gathers entries of a table, or adds to them. */
#ifndef RUNTIME_CPU_LOOKUP_H
#define RUNTIME_CPU_LOOKUP_H

#include "runtime/cpu/node.h"

/* A scatter's result already holds a copy of its table. Fails for an id that is out of range. */
bool cpu_lookup_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err);

#endif

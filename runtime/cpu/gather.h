/* Looks up entries of a table. */
#ifndef RUNTIME_CPU_GATHER_H
#define RUNTIME_CPU_GATHER_H

#include "runtime/cpu/node.h"

/* Fails for an id that is out of range. */
bool cpu_gather_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err);

#endif

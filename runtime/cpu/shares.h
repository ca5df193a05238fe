/* Hands out tasks so that a thread gets the same part of one tensor after another, and so finds it
 * in its own cache. */
#ifndef RUNTIME_CPU_SHARES_H
#define RUNTIME_CPU_SHARES_H

#include "runtime/cpu/machine.h"

/* As ir_pool_run. Each thread starts on a run of tasks of its own, and then helps the others. */
void cpu_run_in_shares(const struct cpu_machine *machine, ir_task *task, const void *job,
                       int64_t count);

#endif

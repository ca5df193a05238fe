#include "runtime/cpu/shares.h"

#include <stdatomic.h>

enum { MOST_SHARES = 64 };

struct share {
    _Alignas(CPU_LINE_BYTES) _Atomic int64_t next;
    int64_t end;
};

struct sharing {
    ir_task *task;
    const void *job;
    int count;
    struct share *shares;
};

static void work_through(const void *argument, int64_t index, int thread)
{
    (void)index;
    const struct sharing *sharing = argument;
    for (int turn = 0; turn < sharing->count; turn++) {
        struct share *share = &sharing->shares[(thread + turn) % sharing->count];
        for (int64_t task; share->next < share->end && (task = share->next++) < share->end;)
            sharing->task(sharing->job, task, thread);
    }
}

void cpu_run_in_shares(const struct cpu_machine *machine, ir_task *task, const void *job,
                       int64_t count)
{
    struct share shares[MOST_SHARES];
    int takers = (int)ir_min(count, machine->thread_count);
    struct sharing sharing = {task, job, (int)ir_min(takers, MOST_SHARES), shares};
    for (int i = 0; i < sharing.count; i++) {
        atomic_init(&shares[i].next, i * count / sharing.count);
        shares[i].end = (i + 1) * count / sharing.count;
    }
    ir_pool_run(machine->pool, work_through, &sharing, takers);
}

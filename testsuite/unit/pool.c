// RUN: %self
/* The pool runs each task once, with far more threads than cores, and after they fall asleep. */
#include "ir/support/pool.h"
#include "testsuite/support/check.h"

#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 9, TASKS = 40, ROUNDS = 2000 };

struct tally {
    int by_task[TASKS];
    int by_thread[THREADS];
    bool needs_worker;
    atomic_bool worker_came;
};

/* Plain counts: a task that ran twice at once, or a thread number in use twice, is a data race. */
static void count(const void *job, int64_t index, int thread)
{
    struct tally *tally = (struct tally *)job;
    if (tally->needs_worker && thread > 0)
        tally->worker_came = true;
    while (tally->needs_worker && !tally->worker_came)
        usleep(1000);
    tally->by_task[index]++;
    tally->by_thread[thread]++;
}

int main(void)
{
    struct ir_error err;
    struct ir_pool *pool = ir_pool_create(THREADS, &err);
    REQUIRE(pool);
    for (int round = 0; round < ROUNDS; round++) {
        struct tally tally = {.needs_worker = round % 500 == TASKS - 1};
        int tasks = round % 500 % TASKS;
        if (tally.needs_worker)
            usleep(30000);
        ir_pool_run(pool, count, &tally, tasks);

        int total = 0;
        for (int thread = 0; thread < THREADS; thread++)
            total += tally.by_thread[thread];
        CHECK_INT(total, tasks);
        for (int task = 0; task < TASKS; task++)
            CHECK_INT(tally.by_task[task], task < tasks);
        if (tally.needs_worker)
            CHECK(tally.by_thread[0] < tasks);
    }
    ir_pool_destroy(pool);
    CHECK(ir_core_count() >= 1);
    return check_status();
}

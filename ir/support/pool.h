/* Threads that share out numbered tasks. The caller works too, and tasks are claimed one at a
 * time, so a thread that has lost its core delays only the task that it holds. */
#ifndef IR_SUPPORT_POOL_H
#define IR_SUPPORT_POOL_H

#include "ir/support/error.h"

#include <stddef.h>
#include <stdint.h>

/* `thread` is below the pool's thread count, and is for choosing scratch memory alone. */
typedef void ir_task(const void *job, int64_t index, int thread);

/* The cores that this process may use. */
int ir_core_count(void);

/* `thread_count` includes the caller. NULL on failure. */
struct ir_pool *ir_pool_create(int thread_count, struct ir_error *err);
void ir_pool_destroy(struct ir_pool *pool);

/* Returns once tasks 0 to count - 1 have run. One call at a time, and none from within a task. */
void ir_pool_run(struct ir_pool *pool, ir_task *task, const void *job, int64_t count);

/* Names memory that a later job will read in equal parts, one for each thread in order. Threads
 * fetch the start of theirs into the cache while they wait. It is only a hint, and may outlive the
 * memory. Naming the same memory again changes nothing. */
void ir_pool_prefetch(struct ir_pool *pool, const void *bytes, size_t size_bytes);

#endif

/* Lets a host program run on the CPU while the engine goes on with kernels that do not need it.
 * One does so at a time. Buffers are locked and unlocked on the caller's thread alone. */
#ifndef RUNTIME_SCHEDULE_OVERLAP_H
#define RUNTIME_SCHEDULE_OVERLAP_H

#include "runtime/schedule/model.h"

#include <pthread.h>

struct rt_overlap {
    struct rt_launch *launch; /* NULL while nothing runs. */
    pthread_t thread;
    enum anert_status status;
    struct ir_error error;
};

/* Whether an action must wait until a host program has ended. */
bool rt_overlap_blocks(const struct rt_launch *running, const struct rt_action *action);

/* Whether an action runs a host program that the next one need not wait for. */
bool rt_overlap_pays(const struct rt_action *action, const struct rt_action *next);

/* Where no thread can be had, the program has ended when this returns. */
enum anert_status rt_overlap_start(struct rt_overlap *overlap, struct rt_launch *launch,
                                   struct ir_error *err);

/* Returns once nothing runs. Passes on `status`, unless that is success and the program failed. */
enum anert_status rt_overlap_wait(struct rt_overlap *overlap, enum anert_status status,
                                  struct ir_error *err);

#endif

#include "runtime/schedule/overlap.h"

#include "ir/support/clock.h"

#include <math.h>

bool rt_overlap_blocks(const struct rt_launch *running, const struct rt_action *action)
{
    if (action->launch && action->launch->processor == running->processor)
        return true;
    for (size_t port = 0; port < rt_launch_port_count(running); port++) {
        const struct rt_slot *slot = running->slots[port];
        /* Two may read plain memory at once. A device's buffer is locked for the host meanwhile. */
        bool exclusive = port >= running->source.input_count || slot->buffer->form.owner;
        if (rt_action_writes(action, slot) || (exclusive && rt_action_reads(action, slot)))
            return true;
    }
    return false;
}

bool rt_overlap_pays(const struct rt_action *action, const struct rt_action *next)
{
    const struct rt_launch *launch = action->launch;
    return launch && launch->processor != launch->context->engine &&
           !rt_overlap_blocks(launch, next);
}

static void *compute(void *argument)
{
    struct rt_overlap *overlap = argument;
    overlap->status = rt_launch_compute(overlap->launch, &overlap->error);
    return NULL;
}

enum anert_status rt_overlap_start(struct rt_overlap *overlap, struct rt_launch *launch,
                                   struct ir_error *err)
{
    enum anert_status status = rt_launch_begin(launch, err);
    if (status != ANERT_OK)
        return status;
    overlap->launch = launch;
    if (pthread_create(&overlap->thread, NULL, compute, overlap) == 0)
        return ANERT_OK;
    overlap->launch = NULL;
    return rt_launch_end(launch, rt_launch_compute(launch, err), err);
}

enum anert_status rt_overlap_wait(struct rt_overlap *overlap, enum anert_status status,
                                  struct ir_error *err)
{
    struct rt_launch *launch = overlap->launch;
    if (!launch)
        return status;
    double start = ir_seconds();
    pthread_join(overlap->thread, NULL);
    overlap->launch = NULL;
    launch->context->device->info.waiting_seconds += fmin(ir_seconds() - start, launch->seconds);
    enum anert_status own = rt_launch_end(launch, overlap->status, &overlap->error);
    if (status != ANERT_OK || own == ANERT_OK)
        return status;
    *err = overlap->error;
    return own;
}

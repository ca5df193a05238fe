/* The programs that a device has loaded. Launches with one key share a program, and when there is
 * no room for another, the one that has waited longest makes way.
 *
 * Each load, run or swap advances the device's clock and stamps the programs that it needs. Those
 * are never evicted: a model that pushed out its own programs would compile on every run. */
#ifndef RUNTIME_PROGRAMS_CACHE_H
#define RUNTIME_PROGRAMS_CACHE_H

#include "runtime/programs/launch.h"

struct rt_loaded {
    struct rt_loaded *next, **link; /* In the device's list, which has the newest first. */
    struct ir_digest key;
    struct rt_processor *processor;
    struct rt_program *program;
    bool host;
    bool has_run;
    const struct ir_blob_image *borrowed; /* Held. */
    struct rt_launch *users;
    uint64_t last_needed, last_reloaded;
};

/* Stamps the program for a revision of a launch, if there is one. */
struct rt_loaded *rt_cache_find(const struct rt_launch *launch, const struct rt_revision *revision);

/* Finds or loads the program for a revision of a launch, and leaves the launch on the old one. */
enum anert_status rt_cache_load(struct rt_launch *launch, const struct rt_revision *revision,
                                struct rt_loaded **out_loaded, struct ir_error *err);

/* Gives the launch's program the weights of a revision, in place, and so for all its users. A
 * failure unloads the program. */
enum anert_status rt_cache_reload(struct rt_launch *launch, const struct rt_revision *revision,
                                  struct ir_error *err);

/* Moves a launch to another program, or with NULL to none. */
void rt_cache_assign(struct rt_launch *launch, struct rt_loaded *loaded);

/* Unloads programs that no launch uses: those stamped at this time, or all but a few of the ones
 * that would cost a compile to get back, or all. */
void rt_cache_sweep(struct anert_device *device);
void rt_cache_trim(struct anert_device *device);
void rt_cache_clear(struct anert_device *device);

#endif

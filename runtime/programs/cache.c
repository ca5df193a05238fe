#include "runtime/programs/cache.h"

#include "ir/support/clock.h"

#include <search.h>
#include <stdlib.h>

/* Programs that are kept after their models have gone. They hold memory on the device. */
#define MAX_IDLE_PROGRAMS 16

void rt_cache_assign(struct rt_launch *launch, struct rt_loaded *loaded)
{
    if (launch->loaded == loaded)
        return;
    if (launch->loaded) {
        rt_launch_unbind(launch);
        *launch->user_link = launch->next_user;
        if (launch->next_user)
            launch->next_user->user_link = launch->user_link;
    }
    launch->loaded = loaded;
    if (loaded) {
        launch->next_user = loaded->users;
        if (launch->next_user)
            launch->next_user->user_link = &launch->next_user;
        launch->user_link = &loaded->users;
        loaded->users = launch;
    }
}

static int compare_programs(const void *a, const void *b)
{
    const struct rt_loaded *first = a, *second = b;
    if (first->processor != second->processor)
        return first->processor < second->processor ? -1 : 1;
    return strcmp(first->key.hex, second->key.hex);
}

/* A program that is left out, for want of memory or since another has its key, is not shared. */
static void index_program(struct anert_device *device, struct rt_loaded *loaded)
{
    tsearch(loaded, &device->programs_by_key, compare_programs);
}

static void unindex_program(struct anert_device *device, struct rt_loaded *loaded)
{
    struct rt_loaded *const *found = tfind(loaded, &device->programs_by_key, compare_programs);
    if (found && *found == loaded)
        tdelete(loaded, &device->programs_by_key, compare_programs);
}

static void set_weights(struct anert_device *device, struct rt_loaded *loaded,
                        const struct rt_revision *revision)
{
    const struct ir_blob_image *old = loaded->borrowed;
    unindex_program(device, loaded);
    loaded->key = revision->key;
    index_program(device, loaded);
    loaded->borrowed = loaded->processor->backend->copies_weights ? NULL : revision->image;
    if (loaded->borrowed)
        ir_store_hold(loaded->borrowed);
    if (old)
        ir_store_drop(old);
}

static void unload(struct anert_device *device, struct rt_loaded *loaded)
{
    while (loaded->users)
        rt_cache_assign(loaded->users, NULL);
    unindex_program(device, loaded);
    *loaded->link = loaded->next;
    if (loaded->next)
        loaded->next->link = loaded->link;
    loaded->processor->backend->unload(loaded->processor->device, loaded->program);
    if (loaded->borrowed)
        ir_store_drop(loaded->borrowed);
    device->info.loaded_programs -= !loaded->host;
    free(loaded);
}

/* A program that no model uses goes before any other. */
static bool goes_before(const struct rt_loaded *a, const struct rt_loaded *b)
{
    if (!a->users != !b->users)
        return !a->users;
    return a->last_needed < b->last_needed;
}

static bool evict_one(struct anert_device *device)
{
    struct rt_loaded *victim = NULL;
    for (struct rt_loaded *loaded = device->programs; loaded; loaded = loaded->next) {
        if (!loaded->host && loaded->last_needed < device->clock &&
            (!victim || goes_before(loaded, victim)))
            victim = loaded;
    }
    if (!victim)
        return false;
    unload(device, victim);
    device->info.evictions++;
    return true;
}

static enum anert_status load_with_room(struct rt_launch *launch, const struct rt_source *source,
                                        struct rt_program **out_program, struct ir_error *err)
{
    struct anert_device *device = launch->context->device;
    const struct rt_processor *processor = launch->processor;
    int limit = source->host ? 0 : device->options.max_programs;
    enum anert_status status;
    do {
        if (limit && device->info.loaded_programs >= limit)
            status = rt_fail(err, ANERT_PROGRAM_BUDGET,
                             "more programs are needed at once than the limit of %d", limit);
        else
            status = processor->backend->load(processor->device, source, out_program, err);
    } while (status == ANERT_PROGRAM_BUDGET && evict_one(device));
    return status;
}

static void count_load(struct anert_device_info *info, const struct rt_program *program,
                       double seconds)
{
    info->loaded_programs++;
    if (!program->compiled)
        return;
    info->compiles++;
    info->compile_seconds += program->compile_seconds > 0 ? program->compile_seconds : seconds;
}

static enum anert_status add_program(struct rt_launch *launch, const struct rt_revision *revision,
                                     struct rt_loaded **out_loaded, struct ir_error *err)
{
    struct anert_device *device = launch->context->device;
    struct rt_loaded *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return rt_fail_memory(err);
    struct rt_source source = rt_launch_source(launch, revision);
    double start = ir_seconds();
    enum anert_status status = load_with_room(launch, &source, &loaded->program, err);
    if (status != ANERT_OK) {
        free(loaded);
        return status;
    }
    loaded->processor = launch->processor;
    loaded->host = source.host;
    loaded->last_needed = device->clock;
    set_weights(device, loaded, revision);
    loaded->next = device->programs;
    if (loaded->next)
        loaded->next->link = &loaded->next;
    loaded->link = &device->programs;
    *out_loaded = device->programs = loaded;
    if (!loaded->host)
        count_load(&device->info, loaded->program, ir_seconds() - start);
    return ANERT_OK;
}

/* The model's buffers are made once, so every later program must want what the first did. */
static enum anert_status adopt_layouts(struct rt_launch *launch, const struct rt_layout *layouts,
                                       struct ir_error *err)
{
    size_t count = rt_launch_port_count(launch);
    if (!launch->layouts) {
        launch->layouts = ir_arena_copy(launch->context->arena, layouts, count * sizeof *layouts);
        return launch->layouts ? ANERT_OK : rt_fail_memory(err);
    }
    for (size_t i = 0; i < count; i++) {
        const struct rt_layout *old = &launch->layouts[i];
        if (old->dtype != layouts[i].dtype || old->size_bytes != layouts[i].size_bytes ||
            old->row_stride_bytes != layouts[i].row_stride_bytes)
            return rt_fail(err, ANERT_FAILED, "the layout of port '%s' has changed",
                           launch->source.ports[i].name);
    }
    return ANERT_OK;
}

struct rt_loaded *rt_cache_find(const struct rt_launch *launch, const struct rt_revision *revision)
{
    struct anert_device *device = launch->context->device;
    struct rt_loaded wanted = {.key = revision->key, .processor = launch->processor};
    struct rt_loaded *const *found = tfind(&wanted, &device->programs_by_key, compare_programs);
    if (!found)
        return NULL;
    (*found)->last_needed = device->clock;
    return *found;
}

enum anert_status rt_cache_load(struct rt_launch *launch, const struct rt_revision *revision,
                                struct rt_loaded **out_loaded, struct ir_error *err)
{
    *out_loaded = rt_cache_find(launch, revision);
    enum anert_status status =
        *out_loaded ? ANERT_OK : add_program(launch, revision, out_loaded, err);
    if (status == ANERT_OK) {
        launch->placement = (*out_loaded)->program->placement;
        status = adopt_layouts(launch, (*out_loaded)->program->layouts, err);
    }
    if (status != ANERT_OK)
        ir_error_prefix(err, "loading '%s' on %s", launch->source.function->name,
                        launch->processor->backend->name);
    return status;
}

enum anert_status rt_cache_reload(struct rt_launch *launch, const struct rt_revision *revision,
                                  struct ir_error *err)
{
    struct anert_device *device = launch->context->device;
    struct rt_loaded *loaded = launch->loaded;
    for (struct rt_launch *user = loaded->users; user; user = user->next_user)
        rt_launch_unbind(user);
    struct rt_source source = rt_launch_source(launch, revision);
    const struct rt_processor *processor = launch->processor;
    enum anert_status status =
        processor->backend->reload(processor->device, loaded->program, &source, err);
    if (status == ANERT_OK)
        status = adopt_layouts(launch, loaded->program->layouts, err);
    if (status != ANERT_OK) {
        ir_error_prefix(err, "reloading '%s' on %s", source.function->name,
                        processor->backend->name);
        unload(device, loaded);
        return status;
    }
    set_weights(device, loaded, revision);
    loaded->last_reloaded = device->clock;
    device->info.reloads += !loaded->host;
    return ANERT_OK;
}

void rt_cache_sweep(struct anert_device *device)
{
    for (struct rt_loaded *loaded = device->programs, *next; loaded; loaded = next) {
        next = loaded->next;
        if (!loaded->users && loaded->last_needed == device->clock)
            unload(device, loaded);
    }
}

/* The list has the newest first, so those are the ones that stay. */
void rt_cache_trim(struct anert_device *device)
{
    int kept = 0;
    for (struct rt_loaded *loaded = device->programs, *next; loaded; loaded = next) {
        next = loaded->next;
        bool costly = loaded->processor->backend->compiles_left && !loaded->borrowed;
        if (!loaded->users && (!costly || ++kept > MAX_IDLE_PROGRAMS))
            unload(device, loaded);
    }
}

void rt_cache_clear(struct anert_device *device)
{
    while (device->programs)
        unload(device, device->programs);
}

/* Nothing makes Core ML use the engine, and it moves work to the CPU without a word. From macOS
 * 14.4 on, its compute plan says where each op goes. */
#include "runtime/ane/coreml/coreml.h"

#include "ir/support/text.h"

#include <pthread.h>
#include <stdio.h>

/* Core ML may look at the block after it has called it, so there is one, and it lasts. */
static struct {
    pthread_mutex_t asker, mutex;
    pthread_cond_t answer;
    struct coreml_block block;
    objc_id (*retain)(objc_id object);
    bool answered;
    objc_id plan;
} request = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
             .answer = PTHREAD_COND_INITIALIZER};

/* Runs on a thread of Core ML's. */
static void take_plan(const struct coreml_block *block, objc_id plan, objc_id error)
{
    (void)block, (void)error;
    pthread_mutex_lock(&request.mutex);
    request.plan = plan ? request.retain(plan) : NULL;
    request.answered = true;
    pthread_cond_signal(&request.answer);
    pthread_mutex_unlock(&request.mutex);
}

/* The caller releases the plan. */
static objc_id load_plan(const struct coreml_device *device, objc_id url)
{
    const struct coreml_api *api = &device->api;
    pthread_mutex_lock(&request.asker);
    if (!request.block.isa) {
        request.block = ane_coreml_block(api, (void (*)(void))take_plan, NULL);
        request.retain = api->objc.retain;
    }
    const struct objc_method *method = &api->methods[COREML_LOAD_PLAN];
    OBJC_METHOD(&api->objc, void, objc_id, objc_sel, objc_id, objc_id, void *)
    (method->class, method->selector, url, device->configuration, &request.block);
    pthread_mutex_lock(&request.mutex);
    while (!request.answered)
        pthread_cond_wait(&request.answer, &request.mutex);
    request.answered = false;
    objc_id plan = request.plan;
    pthread_mutex_unlock(&request.mutex);
    pthread_mutex_unlock(&request.asker);
    return plan;
}

static void note_kind(struct rt_placement *placement, const char *kind)
{
    char *kinds = placement->cpu_op_kinds;
    size_t length = strlen(kinds), room = sizeof placement->cpu_op_kinds - length;
    if (!strstr(kinds, kind) && strlen(kind) + sizeof ", " <= room)
        snprintf(kinds + length, room, "%s%s", length ? ", " : "", kind);
}

static void place_op(const struct coreml_api *api, objc_id plan, objc_id op,
                     struct rt_placement *placement)
{
    const struct objc *objc = &api->objc;
    const char *name = ane_objc_text(objc, ane_objc_get(objc, op, "operatorName"));
    const char *kind = !name               ? ""
                       : strchr(name, '.') ? strchr(name, '.') + 1
                                           : name; /* "ios18.conv" */
    if (ir_has_prefix(kind, "const"))
        return;
    objc_id usage = OBJC_METHOD(objc, objc_id, objc_id, objc_sel,
                                objc_id)(plan, api->methods[COREML_USAGE].selector, op);
    objc_id processor = ane_objc_get(objc, usage, "preferredComputeDevice");
    if (!processor) {
        placement->unplaced_ops++;
    } else if (ane_objc_is_a(objc, processor, api->engine_class)) {
        placement->engine_ops++;
    } else {
        placement->cpu_ops++;
        note_kind(placement, kind);
    }
}

void ane_coreml_read_plan(const struct coreml_device *device, const char *path,
                          struct rt_placement *out)
{
    const struct coreml_api *api = &device->api;
    const struct objc *objc = &api->objc;
    if (!api->methods[COREML_LOAD_PLAN].selector || !api->methods[COREML_USAGE].selector ||
        !api->engine_class)
        return;
    objc_id url = ane_coreml_url(api, path);
    objc_id plan = url ? load_plan(device, url) : NULL;
    objc_id program = ane_objc_get(objc, ane_objc_get(objc, plan, "modelStructure"), "program");
    objc_id function = ane_objc_value(objc, ane_objc_get(objc, program, "functions"), "main");
    objc_id ops = ane_objc_get(objc, ane_objc_get(objc, function, "block"), "operations");
    size_t count = ane_objc_count(objc, ops);
    if (count)
        *out = (struct rt_placement){0};
    for (size_t i = 0; i < count; i++)
        place_op(api, plan, ane_objc_item(objc, ops, i), out);
    ane_coreml_release(api, plan);
}

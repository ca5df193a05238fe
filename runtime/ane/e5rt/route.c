/* The e5rt route's device, its buffers, and compiling.
 *
 * ANEForge reports that a new process can open a bundle that another compiled, with
 * e5rt_program_library_create, but that no op can be made of it. So every load compiles, into a
 * folder of its own that goes when the program does. */
#include "runtime/ane/e5rt/e5rt.h"

#include "ir/support/file.h"
#include "runtime/ane/budget.h"

#include <inttypes.h>
#include <stdlib.h>

/* With the CPU's or the GPU's bit as well, the runtime could fall back to them in silence. */
#define ENGINE_ALONE 4
#define PLAIN_BUFFER 0

static struct e5rt_api *api_of(struct ane_device *device)
{
    return &((struct e5rt_device *)device)->api;
}

static void look_up(struct ane_device *device, struct ane_lookup *lookup)
{
    ane_e5rt_look_up(api_of(device), lookup);
}

static enum anert_status open_device(struct ane_device *base, struct ir_error *err)
{
    return ane_staging_init_temporary(&((struct e5rt_device *)base)->staging, err) ? ANERT_OK
                                                                                   : ANERT_FAILED;
}

static void close_device(struct ane_device *base)
{
    ane_staging_release(&((struct e5rt_device *)base)->staging);
}

static void buffer_destroy(struct ane_device *device, struct rt_buffer *buffer)
{
    ane_e5rt_release(api_of(device)->buffer_release, &((struct e5rt_buffer *)buffer)->handle);
    free(buffer);
}

static enum anert_status buffer_create(struct ane_device *device, size_t size_bytes,
                                       struct rt_buffer **out_buffer, struct ir_error *err)
{
    const struct e5rt_api *api = api_of(device);
    struct e5rt_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return rt_fail_memory(err);
    buffer->base.size_bytes = size_bytes;
    enum anert_status status =
        E5RT_CALL(api, err, buffer_alloc, &buffer->handle, size_bytes, PLAIN_BUFFER);
    E5RT_THEN(status, api, err, buffer_data, buffer->handle, &buffer->base.data);
    if (status == ANERT_OK && !buffer->base.data)
        status = rt_fail(err, ANERT_FAILED, "an e5rt buffer has no address");
    if (status != ANERT_OK) {
        buffer_destroy(device, &buffer->base);
        return status;
    }
    memset(buffer->base.data, 0, size_bytes);
    *out_buffer = &buffer->base;
    return ANERT_OK;
}

static enum anert_status compile(struct ane_device *device, struct e5rt_program *program,
                                 const char *text_path, const char *cache, struct ir_error *err)
{
    const struct e5rt_api *api = api_of(device);
    void *config = NULL, *compiler = NULL, *options = NULL;
    enum anert_status status = E5RT_CALL(api, err, config_create, &config);
    E5RT_THEN(status, api, err, config_set_cache, config, cache);
    E5RT_THEN(status, api, err, compiler_create, &compiler, config);
    E5RT_THEN(status, api, err, options_create, &options);
    E5RT_THEN(status, api, err, options_set_devices, options, ENGINE_ALONE);
    if (status == ANERT_OK && api->options_set_force)
        api->options_set_force(options, 1);
    if (status == ANERT_OK && api->options_set_segmenter)
        api->options_set_segmenter(options, "graph");

    if (status == ANERT_OK &&
        (status = ane_begin_compile(device, &program->base, err)) == ANERT_OK) {
        status = E5RT_CALL(api, err, compile, compiler, text_path, options, &program->library);
        ane_end_compile(&program->base, status == ANERT_OK);
    }
    if (status == ANERT_OK)
        status = ane_e5rt_check_placement(cache, err);
    E5RT_THEN(status, api, err, library_function, program->library, "main", &program->function);
    if (status == ANERT_OK)
        status = ane_e5rt_open_first(api, program, err);

    ane_e5rt_release(api->options_release, &options);
    ane_e5rt_release(api->compiler_release, &compiler);
    ane_e5rt_release(api->config_release, &config);
    return status;
}

static enum anert_status load(struct ane_device *base, struct ane_program *loading,
                              struct ane_bundle *bundle, struct ir_error *err)
{
    struct e5rt_device *device = (struct e5rt_device *)base;
    struct e5rt_program *program = (struct e5rt_program *)loading;
    struct ir_arena *arena = &loading->arena;
    program->folder =
        ir_arena_printf(arena, "%s/%" PRIu64, device->staging.folder, device->folder_count++);
    const char *source = ir_path_join(arena, program->folder, "source");
    const char *cache = ir_path_join(arena, program->folder, "cache");
    const char *text_path = ir_path_join(arena, source, ANE_TEXT_FILE);
    if (arena->failed)
        return rt_fail_memory(err);
    if (!ane_bundle_write(bundle, source, err) || !ir_make_folders(cache, NULL, err))
        return ANERT_FAILED;
    return compile(base, program, text_path, cache, err);
}

static void unload(struct ane_device *device, struct ane_program *loaded)
{
    const struct e5rt_api *api = api_of(device);
    struct e5rt_program *program = (struct e5rt_program *)loaded;
    ane_e5rt_close_operation((struct e5rt_device *)device, program->own);
    ane_e5rt_release(api->function_release, &program->function);
    ane_e5rt_release(api->library_release, &program->library);
    ir_remove_tree(program->folder);
}

const struct ane_route ane_route_e5rt = {
    .name = "e5rt",
    .rules = IR_ROUTE_E5RT,
    .device_bytes = sizeof(struct e5rt_device),
    .program_bytes = sizeof(struct e5rt_program),
    .look_up = look_up,
    .open = open_device,
    .close = close_device,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .free_slot = ane_e5rt_free_slot,
    .load = load,
    .unload = unload,
    .unbind = ane_e5rt_unbind,
    .run = ane_e5rt_run,
};

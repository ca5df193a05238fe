/* Compiling, loading and unloading a model.
 *
 * Despite the class's name, the compiler service reads files, from a temporary folder that is named
 * after the model's text and weights. Every process with that model shares the folder, and an
 * unload deletes it, so each step here holds its lock. */
#include "runtime/ane/in_memory/in_memory.h"

#include "runtime/ane/budget.h"

static enum anert_status create_model(struct in_memory_device *device,
                                      struct in_memory_program *program,
                                      const struct ane_bundle *bundle, struct ir_error *err)
{
    const struct ane_api *api = &device->api;
    objc_id model = bundle->text.failed ? NULL : ane_api_create_model(api, bundle);
    if (!model)
        return rt_fail(err, ANERT_FAILED, "cannot create an _ANEInMemoryModel");
    const char *identifier = ane_objc_text(&api->objc, ane_api_get(api, model, ANE_IDENTIFIER));
    if (!identifier)
        return rt_fail(err, ANERT_FAILED, "the _ANEInMemoryModel has no identifier");
    if (!ane_staging_init(&program->staging, device->temporary_folder, identifier, err) ||
        !ane_staging_lock(&program->staging, err))
        return ANERT_FAILED;
    program->model = api->objc.retain(model);
    return ANERT_OK;
}

/* Creates the model and locks its folder. After a reload, the system's cache may hold other weights
 * under the model's identifier, so a reload marks it; and we then take another, which a newline at
 * the end of the text gives. */
static enum anert_status claim_model(struct in_memory_device *device,
                                     struct in_memory_program *program, struct ane_bundle *bundle,
                                     struct ir_error *err)
{
    for (;; program->extra_newlines++) {
        enum anert_status status = create_model(device, program, bundle, err);
        if (status != ANERT_OK || !ane_staging_is_marked(&program->staging))
            return status;
        ane_staging_release(&program->staging);
        device->api.objc.release(program->model);
        program->model = NULL;
        ir_text_putc(&bundle->text, '\n');
    }
}

/* The engine can be short of resources for a moment, so a load gets a second try. */
static enum anert_status load(const struct ane_api *api, struct in_memory_program *program,
                              struct ir_error *err)
{
    enum anert_status status = ane_api_perform(api, program->model, ANE_LOAD, NULL, err);
    if (status != ANERT_OK) {
        ane_system()->sleep(ANE_LOAD_RETRY_SECONDS);
        status = ane_api_perform(api, program->model, ANE_LOAD, NULL, err);
    }
    program->loaded = status == ANERT_OK;
    return status;
}

static enum anert_status compile(struct in_memory_device *device, struct in_memory_program *program,
                                 const struct ane_bundle *bundle, struct ir_error *err)
{
    if (!ane_bundle_write(bundle, program->staging.folder, err))
        return ANERT_FAILED;
    enum anert_status status = ane_begin_compile(&device->base, &program->base, err);
    if (status != ANERT_OK)
        return status;
    status = ane_api_perform(&device->api, program->model, ANE_COMPILE, NULL, err);
    ane_end_compile(&program->base, status == ANERT_OK);
    return status;
}

static enum anert_status compile_and_load(struct in_memory_device *device,
                                          struct in_memory_program *program,
                                          const struct ane_bundle *bundle, struct ir_error *err)
{
    const struct ane_api *api = &device->api;
    if (ane_api_ask(api, program->model, ANE_IS_COMPILED, false)) {
        if (device->base.reuse) {
            enum anert_status status = load(api, program, err);
            if (status == ANERT_OK || status == ANERT_PROGRAM_BUDGET)
                return status;
        }
        ane_api_purge(api, program->model);
    }
    enum anert_status status = compile(device, program, bundle, err);
    return status == ANERT_OK ? load(api, program, err) : status;
}

enum anert_status ane_in_memory_load(struct ane_device *base, struct ane_program *loading,
                                     struct ane_bundle *bundle, struct ir_error *err)
{
    struct in_memory_device *device = (struct in_memory_device *)base;
    struct in_memory_program *program = (struct in_memory_program *)loading;
    const struct ane_api *api = &device->api;
    void *pool = api->objc.push_pool();
    enum anert_status status = claim_model(device, program, bundle, err);
    if (status == ANERT_OK)
        status = compile_and_load(device, program, bundle, err);
    if (status == ANERT_OK &&
        !ane_read_attributes(&api->objc, ane_api_get(api, program->model, ANE_ATTRIBUTES), loading,
                             err))
        status = ANERT_FAILED;
    ane_staging_release(&program->staging);
    api->objc.pop_pool(pool);
    return status;
}

void ane_in_memory_unload(struct ane_device *base, struct ane_program *loaded)
{
    const struct ane_api *api = &((struct in_memory_device *)base)->api;
    struct in_memory_program *program = (struct in_memory_program *)loaded;
    if (!program->model)
        return;
    /* Nothing can be done about a failure here, and the program must go even without the lock. */
    struct ir_error ignored;
    void *pool = api->objc.push_pool();
    ane_staging_lock(&program->staging, &ignored);
    if (program->loaded)
        ane_api_perform(api, program->model, ANE_UNLOAD, NULL, &ignored);
    if (program->rewritten) {
        ane_api_purge(api, program->model);
        if (!ane_api_ask(api, program->model, ANE_IS_COMPILED, true))
            ane_staging_unmark(&program->staging);
    }
    ane_staging_release(&program->staging);
    api->objc.release(program->model);
    api->objc.pop_pool(pool);
}

/* Delta compilation: unload, put other weights where the old ones were, and load. */
static enum anert_status rewrite(const struct ane_api *api, struct in_memory_program *program,
                                 const struct ane_bundle *bundle, struct ir_error *err)
{
    if (!ane_staging_lock(&program->staging, err) || !ane_staging_mark(&program->staging, err))
        return ANERT_FAILED;
    program->rewritten = true;
    enum anert_status status = ane_api_perform(api, program->model, ANE_UNLOAD, NULL, err);
    if (status != ANERT_OK)
        return status;
    program->loaded = false;
    if (!ane_bundle_write(bundle, program->staging.folder, err))
        return ANERT_FAILED;
    return load(api, program, err);
}

enum anert_status ane_in_memory_reload(struct ane_device *base, struct ane_program *loaded,
                                       struct ane_bundle *bundle, struct ir_error *err)
{
    const struct ane_api *api = &((struct in_memory_device *)base)->api;
    struct in_memory_program *program = (struct in_memory_program *)loaded;
    if (!api->methods[ANE_PURGE].selector || !api->methods[ANE_IS_COMPILED].selector)
        return rt_fail(err, ANERT_UNAVAILABLE,
                       "a reload needs compiledModelExists and purgeCompiledModel, and this "
                       "system's _ANEInMemoryModel lacks one");
    for (size_t i = 0; i < program->extra_newlines; i++)
        ir_text_putc(&bundle->text, '\n');
    void *pool = api->objc.push_pool();
    enum anert_status status =
        bundle->text.failed ? rt_fail_memory(err) : rewrite(api, program, bundle, err);
    ane_staging_release(&program->staging);
    api->objc.pop_pool(pool);
    return status;
}

#include "runtime/schedule/fallback.h"

#include "ir/support/text.h"
#include "runtime/anert_ane.h"
#include "runtime/programs/processor.h"

/* Some programs load and then fail on their first run, by when the caller's data would lie in the
 * route's buffers. So where there is a way back, each runs once on zeros. */
static enum anert_status try_kernels(struct rt_model *model, struct ir_error *err)
{
    struct anert_device_info counts = model->device->info;
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->actions.count; i++) {
        struct rt_launch *launch = model->actions.items[i].launch;
        if (!launch || launch->source.host || launch->loaded->has_run)
            continue;
        status = rt_launch_run(launch, err);
        launch->loaded->has_run = status == ANERT_OK;
    }
    model->device->info = counts;
    return status;
}

static enum anert_status build_on(struct rt_model *model, struct rt_processor *engine,
                                  struct ir_error *err)
{
    enum anert_status status = rt_model_build(model, engine, err);
    if (status == ANERT_OK && model->device->falls_back && engine->device->route)
        status = try_kernels(model, err);
    if (status != ANERT_OK)
        rt_model_unbuild(model);
    return status;
}

/* The route whose rules the model was compiled for, if that is one route and it works here. */
static struct rt_processor *first_choice(const struct rt_model *model)
{
    struct anert_device *device = model->device;
    size_t index = rt_route_index(ir_route_name(model->artifact->target.route));
    struct rt_processor *processor;
    struct ir_error ignored;
    bool may_choose = device->engine.device->route && !device->route_is_fixed;
    if (may_choose && anert_route_name(index) &&
        rt_device_route(device, index, &processor, &ignored) == ANERT_OK)
        return processor;
    return &device->engine;
}

/* The first route that works and is not in the set `tried`, or else the CPU. */
static enum anert_status next_choice(struct anert_device *device, unsigned tried,
                                     struct rt_processor **out_processor, struct ir_error *err)
{
    /* Those ahead of the engine's did not open. */
    size_t index = rt_route_index(device->engine.device->route);
    for (; !device->route_is_fixed && anert_route_name(index); index++) {
        if (!(tried >> index & 1) && rt_device_route(device, index, out_processor, err) == ANERT_OK)
            return ANERT_OK;
    }
    return rt_device_host(device, out_processor, err);
}

static void name_other_choices(const char *refusing, struct ir_error *err)
{
    struct ir_text choices = {0};
    for (size_t i = 0; anert_route_name(i); i++) {
        if (strcmp(anert_route_name(i), refusing) != 0)
            ir_text_printf(&choices, "--route %s, ", anert_route_name(i));
    }
    struct ir_error cause = *err;
    ir_error_set(err,
                 "%.1800s\nnote: that was the %s route; the other choices are %s--backend cpu, and "
                 "--backend auto, which tries each in turn",
                 cause.message, refusing, ir_text_string(&choices));
    ir_text_fini(&choices);
}

/* A device that has only the CPU says so in its description, and names no op. */
static void warn_of_cpu_ops(const struct rt_model *model)
{
    for (size_t i = 0; i < model->launch_count; i++) {
        const char *kinds = model->launches[i].placement.cpu_op_kinds;
        if (!*kinds)
            continue;
        struct anert_model_info info = rt_model_info(model);
        rt_warn(model->device,
                "%s: Core ML runs %zu of the kernels' %zu ops on the CPU, such as %s",
                model->artifact->path, info.cpu_ops,
                info.engine_ops + info.cpu_ops + info.unplaced_ops, kinds);
        return;
    }
}

enum anert_status rt_build_with_fallback(struct rt_model *model, struct rt_processor *first,
                                         struct ir_error *err)
{
    struct anert_device *device = model->device;
    struct rt_processor *engine = first ? first : first_choice(model);
    struct ir_error reason;
    ir_error_set(&reason, "%s is made for that route", model->artifact->path);
    for (unsigned tried = 0;;) {
        enum anert_status status = build_on(model, engine, err);
        const char *route = engine->device->route;
        if (status == ANERT_OK) {
            rt_device_note_use(device, engine, reason.message);
            warn_of_cpu_ops(model);
        }
        if (!route || (status != ANERT_REFUSED && status != ANERT_FAILED))
            return status;
        if (!device->falls_back) {
            name_other_choices(route, err);
            return status;
        }
        struct ir_error refusal = *err;
        /* What Core ML will not take, with the CPU to help, the engine alone will not. */
        tried |= model->artifact->mixed ? ~0U : 1U << rt_route_index(route);
        if ((status = next_choice(device, tried, &engine, err)) != ANERT_OK)
            return status;
        ir_error_set(&reason, "the %s route refused %s", route, model->artifact->path);
        if (engine->device->route)
            rt_warn(device, "%s, so the %s route is next: %s", reason.message,
                    engine->device->route, refusal.message);
        else
            rt_warn(device, "%s, so it runs on the CPU: %s", reason.message, refusal.message);
    }
}

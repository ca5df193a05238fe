/* Runs the passes that the settings choose, with the caller's observer and the numeric check. */
#include "compiler/analysis/numerics.h"
#include "compiler/driver/driver.h"

#include <stdlib.h>

struct watch {
    struct anec_model *model;
    anec_observer *observer;
    void *user;
    struct numerics numerics;
};

static bool tell_observer(struct watch *watch, const struct pass_event *event, bool finished)
{
    struct anec_pass_event told = {event->pass->name, finished, event->changed, event->seconds};
    return !watch->observer || watch->observer(watch->user, watch->model, &told);
}

static bool before_pass(void *user, const struct pass_event *event)
{
    return tell_observer(user, event, false);
}

static bool after_pass(void *user, const struct pass_event *event)
{
    struct watch *watch = user;
    struct anec_compiler *compiler = watch->model->compiler;
    return tell_observer(watch, event, true) &&
           (!compiler->verify_numerics ||
            numerics_after_pass(&watch->numerics, event, &compiler->diags));
}

static struct pass_options driver_pass_options(struct anec_compiler *compiler)
{
    return (struct pass_options){
        .target = &compiler->target,
        .diags = &compiler->diags,
        .optimize = !compiler->unoptimized,
        .verify_each = compiler->verify_each,
        .weight_inputs = compiler->weight_inputs.items,
        .weight_input_count = compiler->weight_inputs.count,
    };
}

static bool is_disabled(const struct anec_compiler *compiler, const struct pass *pass)
{
    for (size_t i = 0; i < compiler->disabled_passes.count; i++)
        if (compiler->disabled_passes.items[i] == pass)
            return true;
    return false;
}

static bool run_list(struct watch *watch, struct pass_list list)
{
    struct anec_compiler *compiler = watch->model->compiler;
    struct pass_options options = driver_pass_options(compiler);
    options.before = before_pass;
    options.after = after_pass;
    options.user = watch;
    int errors_before = compiler->diags.error_count;
    if (compiler->verify_numerics)
        numerics_begin(&watch->numerics, watch->model->graph, &compiler->diags);
    bool ok = compiler->diags.error_count == errors_before &&
              pass_run(watch->model->graph, list, &options);
    numerics_fini(&watch->numerics);
    return ok && compiler->diags.error_count == errors_before;
}

bool anec_run_passes(struct anec_model *model, anec_observer *observer, void *user)
{
    struct anec_compiler *compiler = model->compiler;
    struct pass_list chosen = pass_standard_pipeline;
    if (compiler->passes_chosen)
        chosen = (struct pass_list){compiler->passes.items, compiler->passes.count};

    IR_VEC(const struct pass *) enabled = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < chosen.count; i++)
        if (!is_disabled(compiler, chosen.passes[i]))
            ok = ir_vec_push(&enabled, chosen.passes[i]) || driver_out_of_memory(compiler);

    struct watch watch = {.model = model, .observer = observer, .user = user};
    struct pass_list list = {enabled.items, enabled.count};
    ok = ok && run_list(&watch, list);
    model->prepared = ok && pass_list_prepares(list);
    free(enabled.items);
    return ok;
}

bool driver_prepare(struct anec_model *model)
{
    struct pass_options options = driver_pass_options(model->compiler);
    model->prepared = model->prepared || pass_prepare_for_emission(model->graph, &options);
    return model->prepared;
}

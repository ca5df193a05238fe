/* Runs the passes that the settings choose, with the caller's observer and the numeric check. */
#include "compiler/analysis/numerics.h"
#include "compiler/driver/driver.h"
#include "passes/pass.h"

#include <stdlib.h>

struct watch {
    struct anec_model *model;
    anec_observer *observer;
    void *user;
    const struct pass_compression *compression;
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
    if (compiler->verify_numerics && event->pass == &pass_compress && event->changed) {
        /* It changes the results on purpose, so later passes are held to the new ones. */
        numerics_fini(&watch->numerics);
        watch->numerics = (struct numerics){0};
        numerics_begin(&watch->numerics, event->graph, &compiler->diags);
    }
    return tell_observer(watch, event, true) &&
           (!compiler->verify_numerics ||
            numerics_after_pass(&watch->numerics, event, &compiler->diags));
}

static struct pass_options pass_options_of(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    return (struct pass_options){
        .target = driver_target(model),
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
    struct pass_options options = pass_options_of(watch->model);
    options.before = before_pass;
    options.after = after_pass;
    options.user = watch;
    options.compression = watch->compression;
    int errors_before = compiler->diags.error_count;
    if (compiler->verify_numerics)
        numerics_begin(&watch->numerics, watch->model->graph, &compiler->diags);
    bool ok = compiler->diags.error_count == errors_before &&
              pass_run(watch->model->graph, list, &options);
    numerics_fini(&watch->numerics);
    return ok && compiler->diags.error_count == errors_before;
}

static bool ends_with(struct pass_list list, struct pass_list end)
{
    if (list.count < end.count)
        return false;
    for (size_t i = 0; i < end.count; i++)
        if (list.passes[list.count - end.count + i] != end.passes[i])
            return false;
    return true;
}

bool anec_run_passes(struct anec_model *model, anec_observer *observer, void *user)
{
    if (!model)
        return false;
    struct anec_compiler *compiler = model->compiler;
    struct pass_list chosen = *model->form->pipeline;
    if (compiler->passes_chosen)
        chosen = (struct pass_list){compiler->passes.items, compiler->passes.count};

    IR_VEC(const struct pass *) enabled = {0};
    struct pass_compression compression;
    bool ok = driver_prepare_compression(model, &compression);
    for (size_t i = 0; ok && i < chosen.count; i++)
        if (!is_disabled(compiler, chosen.passes[i]))
            ok = ir_vec_push(&enabled, chosen.passes[i]) || driver_out_of_memory(compiler);

    struct pass_list list = {enabled.items, enabled.count};
    model->is_in_passes = true;
    for (size_t i = 0; ok && i < model->sizes.count; i++) {
        model->graph = model->sizes.items[i].graph;
        ok = run_list(&(struct watch){model, observer, user, .compression = &compression}, list) ||
             driver_note_size(model, model->sizes.items[i].label);
    }
    model->is_in_passes = false;
    model->graph = model->sizes.items[0].graph;
    model->finished = ok && ends_with(list, *model->form->finish);
    free(enabled.items);
    return ok;
}

bool driver_finish(struct anec_model *model)
{
    struct pass_options options = pass_options_of(model);
    for (size_t i = 0; !model->finished && i < model->sizes.count; i++)
        if (!pass_run(model->sizes.items[i].graph, *model->form->finish, &options))
            return false;
    return model->finished = true;
}

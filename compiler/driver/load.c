/* From a file or a text to a model, to a verdict, or all the way to files. */
#include "compiler/analysis/prediction.h"
#include "compiler/driver/driver.h"
#include "compiler/frontend/mil/foreign.h"
#include "compiler/output/package/package.h"
#include "ir/manifest/manifest.h"

#include <stdlib.h>

static struct ir_target target_for(const struct anec_compiler *compiler, enum ir_route usual_route)
{
    struct ir_target target = compiler->target;
    if (!compiler->route_chosen)
        target.route = usual_route;
    return target;
}

const struct ir_target *driver_target(struct anec_model *model)
{
    model->target = target_for(model->compiler, model->usual_route);
    return &model->target;
}

static struct frontend_options options_for(struct anec_compiler *compiler,
                                           const struct ir_target *target)
{
    return (struct frontend_options){.target = target,
                                     .name_chips = compiler->all_targets,
                                     .graph = compiler->graph,
                                     .defines = compiler->defines,
                                     .shapes = compiler->shapes,
                                     .imports = compiler->imports,
                                     .diags = &compiler->diags};
}

static bool apply_aliases(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    for (size_t i = 0; i < compiler->aliases.count; i++) {
        const struct frontend_binding *alias = &compiler->aliases.items[i];
        const struct ir_named_array *tensor = ir_checkpoint_find(&model->weights, alias->text);
        struct ir_error err;
        if (!tensor)
            return driver_fail(compiler, "there is no tensor named '%s' for '%s' to read",
                               alias->text, alias->name);
        if (!ir_checkpoint_add_alias(&model->weights, alias->name, tensor, &err))
            return driver_fail(compiler, "%s", err.message);
    }
    return true;
}

static bool open_weights(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    for (size_t i = 0; i < compiler->weight_paths.count; i++) {
        struct ir_error err;
        if (!driver_add_weights(&model->weights, compiler->weight_paths.items[i], compiler->graph,
                                &err))
            return driver_fail(compiler, "%s", err.message);
    }
    return apply_aliases(model);
}

static struct anec_model *load(struct anec_compiler *compiler, const struct driver_input *input,
                               const struct output_form *form, enum ir_route usual_route)
{
    struct anec_model *model = malloc(sizeof *model);
    if (!model) {
        driver_out_of_memory(compiler);
        return NULL;
    }
    *model = (struct anec_model){compiler, input->frontend, form, .usual_route = usual_route};
    struct frontend_options options = options_for(compiler, driver_target(model));
    options.as_given = &model->as_given;
    if (!open_weights(model) || !driver_load_sizes(model, &input->input, &options)) {
        anec_unload(model);
        return NULL;
    }
    model->graph = model->sizes.items[0].graph;
    if (!model->as_given.known)
        prediction_find_departures(model->graph, options.target, &model->as_given);
    model->has_weights = compiler->weight_paths.count > 0 || model->weights.tensors.count > 0;
    return model;
}

static bool is_artifact(const struct frontend_input *input)
{
    struct ir_arena arena = {0};
    struct ir_manifest *sizes;
    size_t count;
    struct ir_error ignored;
    const char *manifest =
        ir_path_has_suffix(input->path, ".mil") ? ir_manifest_path(&arena, input->path) : NULL;
    bool found = manifest && ir_path_kind(manifest) == IR_PATH_FILE &&
                 ir_manifest_read_sizes(&sizes, &count, manifest, &ignored);
    if (found)
        ir_manifests_destroy(sizes, count);
    ir_arena_fini(&arena);
    return found;
}

/* A package has the signature of the model as its author wrote it, and no other ports. */
static bool suits_package(struct anec_compiler *compiler, const struct frontend_input *input)
{
    if (compiler->weight_inputs.count)
        return driver_fail(compiler, "--weight-inputs is for an artifact; a package holds all of "
                                     "its weights");
    if (!compiler->graph && is_artifact(input))
        return driver_fail(compiler,
                           "%s is an artifact, whose programs have ports of their own in place of "
                           "the model's inputs and outputs; write the package from the model's "
                           "source, or choose one program with --graph",
                           input->path);
    return true;
}

static struct anec_model *load_for_writing(struct anec_compiler *compiler,
                                           const struct driver_input *input,
                                           const struct output_form *form)
{
    form = form ? form : &output_artifact;
    if (form == &output_package && !suits_package(compiler, &input->input))
        return NULL;
    return load(compiler, input, form, form->route);
}

struct anec_model *anec_load_text(struct anec_compiler *compiler, const char *name,
                                  const char *text, size_t size_bytes)
{
    if (!driver_given(compiler, name) || !driver_given(compiler, text))
        return NULL;
    struct driver_input input = driver_text_input(name, text, size_bytes);
    return load_for_writing(compiler, &input, compiler->form);
}

struct anec_model *anec_load_file(struct anec_compiler *compiler, const char *path)
{
    struct driver_input input;
    if (!driver_given(compiler, path) || !driver_open_input(compiler, path, &input))
        return NULL;
    struct anec_model *model = load_for_writing(compiler, &input, compiler->form);
    ir_file_close(&input.file);
    return model;
}

void anec_unload(struct anec_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < model->sizes.count; i++)
        ir_graph_destroy(model->sizes.items[i].graph);
    free(model->sizes.items);
    ir_checkpoint_fini(&model->weights);
    statistics_fini(&model->statistics);
    ir_departures_fini(&model->as_given);
    ir_text_fini(&model->text);
    free(model);
}

/* The generic target has the rules of every chip, so one compile serves `--target all`. */
static bool check_compiled(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    bool compiled = anec_run_passes(model, NULL, NULL) && driver_finish(model), ok = compiled;
    for (size_t i = 0; compiled && i < model->sizes.count; i++)
        ok &= foreign_check_graph(model->sizes.items[i].graph, driver_target(model),
                                  compiler->all_targets, &compiler->diags) ||
              driver_note_size(model, model->sizes.items[i].label);
    prediction_note(&model->as_given, compiled ? model->graph : NULL, driver_target(model),
                    &compiler->diags);
    return ok;
}

/* A model that is checked as it is written is compiled in silence, to see what that would mend. */
static void predict(struct anec_compiler *compiler, const struct driver_input *input,
                    const struct ir_target *target)
{
    struct ir_diags diags = compiler->diags;
    compiler->diags = (struct ir_diags){0};
    struct anec_model *model =
        load(compiler, input, driver_form_for_route(target->route), target->route);
    bool compiled = model && model->as_given.list.count > 0 && anec_run_passes(model, NULL, NULL) &&
                    driver_finish(model);
    compiler->diags = diags;
    if (model)
        prediction_note(&model->as_given, compiled ? model->graph : NULL, target, &compiler->diags);
    anec_unload(model);
}

static bool check(struct anec_compiler *compiler, const struct driver_input *input,
                  enum anec_scrutiny scrutiny)
{
    const struct frontend *frontend = input->frontend;
    struct ir_target target =
        target_for(compiler, driver_is_for_coreml(input) ? IR_ROUTE_COREML : IR_ROUTE_PRIVATE);
    struct frontend_options options = options_for(compiler, &target);
    if (scrutiny != ANEC_SYNTAX && scrutiny != ANEC_RULES)
        return driver_fail(compiler, "unknown scrutiny %d", (int)scrutiny);
    if (scrutiny == ANEC_SYNTAX && frontend->check_syntax)
        return frontend->check_syntax(&input->input, &options);
    if (scrutiny == ANEC_RULES && frontend->check_rules) {
        bool ok = frontend->check_rules(&input->input, &options);
        predict(compiler, input, &target);
        return ok;
    }

    struct anec_model *model =
        load(compiler, input, driver_form_for_route(target.route), target.route);
    bool ok = model && (scrutiny == ANEC_SYNTAX || check_compiled(model));
    anec_unload(model);
    return ok;
}

bool anec_check_text(struct anec_compiler *compiler, const char *name, const char *text,
                     size_t size_bytes, enum anec_scrutiny scrutiny)
{
    if (!driver_given(compiler, name) || !driver_given(compiler, text))
        return false;
    struct driver_input input = driver_text_input(name, text, size_bytes);
    return check(compiler, &input, scrutiny);
}

bool anec_check_file(struct anec_compiler *compiler, const char *path, enum anec_scrutiny scrutiny)
{
    struct driver_input input;
    if (!driver_given(compiler, path) || !driver_open_input(compiler, path, &input))
        return false;
    bool ok = check(compiler, &input, scrutiny);
    ir_file_close(&input.file);
    return ok;
}

/* Closes the input as soon as it is loaded, since a large one would hold memory to the end. */
static bool compile(struct anec_compiler *compiler, struct driver_input *input,
                    const char *output_path)
{
    const struct output_form *form = driver_form_for(compiler, output_path);
    struct anec_model *model = form ? load_for_writing(compiler, input, form) : NULL;
    ir_file_close(&input->file);
    bool ok = anec_run_passes(model, NULL, NULL) && anec_write(model, output_path);
    anec_unload(model);
    return ok;
}

bool anec_compile_file(struct anec_compiler *compiler, const char *path, const char *output_path)
{
    struct driver_input input;
    return driver_given(compiler, path) && driver_given(compiler, output_path) &&
           driver_open_input(compiler, path, &input) && compile(compiler, &input, output_path);
}

bool anec_compile_text(struct anec_compiler *compiler, const char *name, const char *text,
                       size_t size_bytes, const char *output_path)
{
    if (!driver_given(compiler, name) || !driver_given(compiler, text) ||
        !driver_given(compiler, output_path))
        return false;
    struct driver_input input = driver_text_input(name, text, size_bytes);
    return compile(compiler, &input, output_path);
}

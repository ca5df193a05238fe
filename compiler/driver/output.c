/* A model as files, or as text. */
#include "compiler/analysis/cost.h"
#include "compiler/analysis/prediction.h"
#include "compiler/driver/driver.h"
#include "compiler/output/artifact/artifact.h"
#include "compiler/output/compressed.h"
#include "ir/print/print.h"

#include <stdlib.h>

typedef IR_VEC(struct output_model) output_models;

/* The file of a `weights` line is opened late, so that a graph can be studied without it. */
bool driver_open_weights(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    const struct ir_graph *graph = model->graph;
    struct ir_error err;
    if (!model->has_weights && graph->weights_path) {
        if (!driver_add_weights(&model->weights, graph->weights_path, graph->name, &err)) {
            ir_report(&compiler->diags, IR_ERROR, (struct ir_loc){.source = graph->loc.source},
                      "cannot read the file of the 'weights' line: %s", err.message);
            return false;
        }
        model->has_weights = true;
    }
    return true;
}

static bool prepare_options(struct anec_model *model, struct output_options *out)
{
    struct anec_compiler *compiler = model->compiler;
    if (!driver_open_weights(model))
        return false;
    bool has_tensors = model->has_weights || model->has_statistics;
    *out = (struct output_options){.target = driver_target(model),
                                   .opset_chosen = compiler->opset_chosen,
                                   .weights = has_tensors ? &model->weights : NULL,
                                   .partial_weights =
                                       model->frontend->brings_weights || !model->has_weights,
                                   .diags = &compiler->diags};
    return true;
}

static bool add_sizes(output_models *list, struct anec_model *model, const char *path)
{
    struct anec_compiler *compiler = model->compiler;
    const struct output_form *form = driver_form_for(compiler, path);
    if (form && form != model->form)
        return driver_fail(compiler,
                           "%s: the model was loaded to be written as %s; set ANEC_OUTPUT_SUFFIX "
                           "to \"%s\" before loading it",
                           path, model->form->suffix, form->suffix);
    if (!form || !driver_finish(model))
        return false;
    for (size_t i = 0; i < model->sizes.count; i++) {
        const struct driver_size *size = &model->sizes.items[i];
        if (!ir_vec_push(list, (struct output_model){size->graph, path, size->label}))
            return driver_out_of_memory(compiler);
    }
    return true;
}

bool anec_write_together(struct anec_model *const *models, const char *const *output_paths,
                         size_t count)
{
    if (count == 0 || !models || !models[0])
        return count == 0;
    struct anec_compiler *compiler = models[0]->compiler;
    struct output_options options;
    output_models list = {0};
    bool ok = driver_given(compiler, output_paths) && prepare_options(models[0], &options);
    for (size_t i = 0; ok && i < count; i++)
        ok = driver_given(compiler, models[i]) && driver_given(compiler, output_paths[i]) &&
             (models[i]->form == models[0]->form ||
              driver_fail(compiler, "models that are written together must have one form")) &&
             add_sizes(&list, models[i], output_paths[i]);
    ok = ok && models[0]->form->write(list.items, list.count, &options);
    free(list.items);
    return ok;
}

bool anec_write(struct anec_model *model, const char *output_path)
{
    return model && driver_given(model->compiler, output_path) &&
           anec_write_together(&model, &output_path, 1);
}

static bool render(struct anec_model *model, struct ir_text *mil, struct ir_text *manifest)
{
    struct output_options options;
    if (model->form != &output_artifact)
        return driver_fail(model->compiler, "a model for %s has no MIL text and no manifest",
                           model->form->suffix);
    return prepare_options(model, &options) && driver_finish(model) &&
           artifact_print(&(struct output_model){.graph = model->graph, .path = "model.mil"}, 1,
                          &options, mil, manifest);
}

static bool report_compressed(struct anec_model *model, struct ir_text *out)
{
    bool has_any = false;
    ir_for_each_op (op, model->graph->derived)
        has_any |= ir_opcode_is(op->opcode, IR_OP_COMPRESSED);
    struct output_options options;
    struct ir_error err;
    return !has_any || (prepare_options(model, &options) &&
                        (output_report_compressed(model->graph, &options, out, &err) ||
                         driver_fail(model->compiler, "%s", err.message)));
}

static bool print_reports(struct anec_model *model, struct ir_text *out)
{
    if (!driver_finish(model))
        return false;
    for (size_t i = 0; i < model->sizes.count; i++) {
        if (model->sizes.items[i].label)
            ir_text_printf(out, "%sAt the size %s:\n", i ? "\n" : "", model->sizes.items[i].label);
        cost_report(model->sizes.items[i].graph, driver_target(model), out);
    }
    if (!report_compressed(model, out))
        return false;
    ir_text_putc(out, '\n');
    prediction_report(&model->as_given, model->graph, driver_target(model), out);
    return true;
}

static bool print(struct anec_model *model, enum anec_format format, struct ir_text *out)
{
    if (model->sizes.count > 1 && !model->is_in_passes && format != ANEC_COST_REPORT)
        return driver_fail(model->compiler,
                           "--sizes makes several graphs, and text shows one; write the model with "
                           "-o, or choose a size with -D");
    switch (format) {
    case ANEC_MIL:
        return render(model, out, NULL);
    case ANEC_GIR:
        ir_print(model->graph, out);
        return true;
    case ANEC_JSON:
        return render(model, NULL, out);
    case ANEC_DOT:
        ir_print_dot(model->graph, out);
        return true;
    case ANEC_COST_REPORT:
        return print_reports(model, out);
    }
    return driver_fail(model->compiler, "unknown format %d", (int)format);
}

const char *anec_print(struct anec_model *model, enum anec_format format)
{
    if (!model)
        return NULL;
    struct ir_text *out = &model->text;
    ir_text_fini(out);
    if (!print(model, format, out) || (out->failed && !driver_out_of_memory(model->compiler)))
        return NULL;
    return ir_text_string(out);
}

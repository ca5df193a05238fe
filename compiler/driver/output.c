/* A model as files, or as text. */
#include "compiler/analysis/cost.h"
#include "compiler/driver/driver.h"
#include "compiler/frontend/mil/foreign.h"
#include "compiler/output/artifact/artifact.h"
#include "ir/manifest/graph_json.h"
#include "ir/print/print.h"

#include <stdlib.h>

/* The file of a `weights` line is opened only now, so that a graph can be studied without it. */
static bool prepare_artifact(struct anec_model *model, struct artifact_options *out)
{
    struct anec_compiler *compiler = model->compiler;
    const struct ir_graph *graph = model->graph;
    struct ir_error err;
    if (!model->has_weights && graph->weights_path) {
        if (!foreign_add_weights(&model->weights, graph->weights_path, graph->name, &err)) {
            ir_report(&compiler->diags, IR_ERROR, (struct ir_loc){.source = graph->loc.source},
                      "cannot read the file of the 'weights' line: %s", err.message);
            return false;
        }
        model->has_weights = true;
    }
    *out = (struct artifact_options){.target = &compiler->target,
                                     .weights = model->has_weights ? &model->weights : NULL,
                                     .partial_weights = model->is_foreign,
                                     .diags = &compiler->diags};
    return driver_prepare(model);
}

bool anec_write_together(struct anec_model *const *models, const char *const *mil_paths,
                         size_t count)
{
    if (count == 0)
        return true;
    struct artifact_model *parts = calloc(count, sizeof *parts);
    if (!parts)
        return driver_out_of_memory(models[0]->compiler);
    struct artifact_options options;
    bool ok = prepare_artifact(models[0], &options);
    for (size_t i = 0; ok && i < count; i++) {
        ok = driver_prepare(models[i]);
        parts[i] = (struct artifact_model){models[i]->graph, mil_paths[i]};
    }
    ok = ok && artifact_write(parts, count, &options);
    free(parts);
    return ok;
}

bool anec_write(struct anec_model *model, const char *mil_path)
{
    return anec_write_together(&model, &mil_path, 1);
}

static bool render(struct anec_model *model, struct ir_text *mil, struct ir_text *manifest)
{
    struct artifact_options options;
    return prepare_artifact(model, &options) &&
           artifact_render(&(struct artifact_model){model->graph, "model.mil"}, &options, mil,
                           manifest);
}

static void drop_trailing(struct ir_text *text, char c)
{
    text->length -= text->length && text->bytes[text->length - 1] == c;
}

/* The manifest, reopened for one more member. */
static bool print_json(struct anec_model *model, struct ir_text *out)
{
    if (!render(model, NULL, out))
        return false;
    for (const char *closer = "\n}\n"; *closer; closer++)
        drop_trailing(out, *closer);
    ir_text_puts(out, ",\n  \"ir\": ");
    struct ir_error err;
    if (!ir_graph_write_json(model->graph, out, &err))
        return driver_fail(model->compiler, "%s", err.message);
    drop_trailing(out, '\n');
    ir_text_puts(out, "\n}\n");
    return true;
}

static bool print(struct anec_model *model, enum anec_format format, struct ir_text *out)
{
    switch (format) {
    case ANEC_MIL:
        return render(model, out, NULL);
    case ANEC_GIR:
        ir_print(model->graph, out);
        return true;
    case ANEC_JSON:
        return print_json(model, out);
    case ANEC_DOT:
        ir_print_dot(model->graph, out);
        return true;
    case ANEC_COST_REPORT:
        if (!driver_prepare(model))
            return false;
        cost_report(model->graph, &model->compiler->target, out);
        return true;
    }
    return driver_fail(model->compiler, "unknown format %d", (int)format);
}

const char *anec_print(struct anec_model *model, enum anec_format format)
{
    struct ir_text *out = &model->text;
    ir_text_fini(out);
    if (!print(model, format, out) || (out->failed && !driver_out_of_memory(model->compiler)))
        return NULL;
    return ir_text_string(out);
}

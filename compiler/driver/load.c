/* From a file or a text to a model, or to a verdict. */
#include "compiler/driver/driver.h"
#include "compiler/frontend/mil/foreign.h"
#include "compiler/output/artifact/artifact.h"
#include "ir/limits.h"
#include "ir/support/encoding.h"

#include <stdlib.h>

struct input {
    const char *name;
    struct ir_file file;
};

static bool read_input(struct anec_compiler *compiler, const char *path, struct input *out)
{
    struct ir_error err;
    if (ir_path_kind(path) == IR_PATH_FOLDER) { /* As a .mlmodelc is. */
        path = ir_path_join(&compiler->strings, path, "model.mil");
        if (!path)
            return driver_out_of_memory(compiler);
    }
    out->name = strcmp(path, "-") == 0 ? "<stdin>" : path;
    size_t max_bytes = ir_path_has_suffix(path, ".gir") ? IR_MAX_GIR_BYTES : IR_MAX_MIL_BYTES;
    return (ir_file_check_size(path, max_bytes, &err) &&
            ir_file_map_text(&out->file, path, &err)) ||
           driver_fail(compiler, "%s", err.message);
}

static struct gir_options gir_options_of(const struct anec_compiler *compiler)
{
    return (struct gir_options){compiler->graph, compiler->defines.items, compiler->defines.count,
                                compiler->imports.items, compiler->imports.count};
}

static bool apply_aliases(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    for (size_t i = 0; i < compiler->aliases.count; i++) {
        const struct gir_named_text *alias = &compiler->aliases.items[i];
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
        if (!foreign_add_weights(&model->weights, compiler->weight_paths.items[i], compiler->graph,
                                 &err))
            return driver_fail(compiler, "%s", err.message);
        model->has_weights = true;
    }
    return apply_aliases(model);
}

static bool load_foreign(struct anec_model *model, const struct foreign_input *input)
{
    struct anec_compiler *compiler = model->compiler;
    if (!open_weights(model))
        return false;
    model->graph = foreign_load(input, compiler->graph, &model->weights, &compiler->diags);
    model->is_foreign = true;
    model->has_weights = model->weights.tensors.count > 0;
    return model->graph != NULL;
}

static bool load_gir(struct anec_model *model, const struct foreign_input *input)
{
    struct anec_compiler *compiler = model->compiler;
    struct gir_options options = gir_options_of(compiler);
    model->graph =
        gir_load_text(input->path, input->text, input->size_bytes, &options, &compiler->diags);
    return model->graph && open_weights(model);
}

struct anec_model *anec_load_text(struct anec_compiler *compiler, const char *name,
                                  const char *text, size_t size_bytes)
{
    struct anec_model *model = calloc(1, sizeof *model);
    if (!model) {
        driver_out_of_memory(compiler);
        return NULL;
    }
    model->compiler = compiler;
    struct foreign_input input = {name, text, size_bytes};
    if (foreign_is_mil(&input) ? load_foreign(model, &input) : load_gir(model, &input))
        return model;
    anec_unload(model);
    return NULL;
}

struct anec_model *anec_load_file(struct anec_compiler *compiler, const char *path)
{
    struct input input;
    if (!read_input(compiler, path, &input))
        return NULL;
    struct anec_model *model =
        anec_load_text(compiler, input.name, input.file.bytes, input.file.size_bytes);
    ir_file_close(&input.file);
    return model;
}

void anec_unload(struct anec_model *model)
{
    if (!model)
        return;
    ir_graph_destroy(model->graph);
    ir_checkpoint_fini(&model->weights);
    ir_text_fini(&model->text);
    free(model);
}

static bool check_gir(struct anec_compiler *compiler, const struct foreign_input *input)
{
    /* The generic target has the rules of every chip, so one compile serves `--target all`. */
    struct anec_model *model =
        anec_load_text(compiler, input->path, input->text, input->size_bytes);
    bool ok = model && anec_run_passes(model, NULL, NULL) && driver_prepare(model) &&
              foreign_check_graph(model->graph, &compiler->target, compiler->all_targets,
                                  &compiler->diags);
    anec_unload(model);
    return ok;
}

bool anec_check_text(struct anec_compiler *compiler, const char *name, const char *text,
                     size_t size_bytes, enum anec_scrutiny scrutiny)
{
    struct foreign_input input = {name, text, size_bytes};
    struct gir_options options = gir_options_of(compiler);
    if (!foreign_is_mil(&input))
        return scrutiny == ANEC_SYNTAX
                   ? gir_check_text(name, text, size_bytes, &options, &compiler->diags)
                   : check_gir(compiler, &input);
    return scrutiny == ANEC_SYNTAX
               ? foreign_parse(&input, &compiler->diags)
               : foreign_check(&input, &compiler->target, compiler->all_targets, &compiler->diags);
}

bool anec_check_file(struct anec_compiler *compiler, const char *path, enum anec_scrutiny scrutiny)
{
    struct input input;
    if (!read_input(compiler, path, &input))
        return false;
    bool ok =
        anec_check_text(compiler, input.name, input.file.bytes, input.file.size_bytes, scrutiny);
    ir_file_close(&input.file);
    return ok;
}

static bool finish(struct anec_model *model, const char *mil_path)
{
    bool ok = model && anec_run_passes(model, NULL, NULL) && anec_write(model, mil_path);
    anec_unload(model);
    return ok;
}

bool anec_compile_file(struct anec_compiler *compiler, const char *path, const char *mil_path)
{
    return finish(anec_load_file(compiler, path), mil_path);
}

bool anec_compile_text(struct anec_compiler *compiler, const char *name, const char *text,
                       size_t size_bytes, const char *mil_path)
{
    return finish(anec_load_text(compiler, name, text, size_bytes), mil_path);
}

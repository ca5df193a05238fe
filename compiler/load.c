/* From a file or a text to a model, or to a verdict. */
#include "compiler/artifact.h"
#include "compiler/driver.h"

#include <stdlib.h>

struct input {
    const char *name;
    struct ir_file file;
};

static bool read_input(struct anec_compiler *compiler, const char *path, struct input *out)
{
    struct ir_error err;
    out->name = strcmp(path, "-") == 0 ? "<stdin>" : path;
    return ir_file_read(&out->file, path, &err) || driver_fail(compiler, "%s", err.message);
}

static struct gir_options gir_options_of(const struct anec_compiler *compiler)
{
    return (struct gir_options){compiler->graph, compiler->defines.items, compiler->defines.count,
                                compiler->imports.items, compiler->imports.count};
}

static bool open_weights(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    for (size_t i = 0; i < compiler->weight_paths.count; i++) {
        struct ir_error err;
        if (!ir_checkpoint_add_path(&model->weights, compiler->weight_paths.items[i], &err))
            return driver_fail(compiler, "%s", err.message);
        model->has_weights = true;
    }
    return true;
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
    struct gir_options options = gir_options_of(compiler);
    model->graph = gir_load_text(name, text, size_bytes, &options, &compiler->diags);
    if (model->graph && open_weights(model))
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

bool anec_check_text(struct anec_compiler *compiler, const char *name, const char *text,
                     size_t size_bytes, enum anec_scrutiny scrutiny)
{
    struct gir_options options = gir_options_of(compiler);
    if (scrutiny == ANEC_SYNTAX)
        return gir_check_text(name, text, size_bytes, &options, &compiler->diags);
    struct anec_model *model = anec_load_text(compiler, name, text, size_bytes);
    bool ok = model && anec_run_passes(model, NULL, NULL) && anec_print(model, ANEC_MIL);
    anec_unload(model);
    return ok;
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

bool anec_compile_string(struct anec_compiler *compiler, const char *name, const char *text,
                         const char *mil_path)
{
    return finish(anec_load_text(compiler, name, text, strlen(text)), mil_path);
}

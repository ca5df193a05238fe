/* MLModel: compiling a package to a folder of MIL text and weights, and loading that. */
#include "testsuite/standin/apple/coreml.h"

#include "ir/mil/package.h"
#include "ir/mil/text/print.h"
#include "runtime/ane/bundle.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define UNITS_CPU_ONLY 0
#define UNITS_CPU_AND_ENGINE 3

/* A configuration's bytes are set once its units are, which are its number. */
METHOD(set_units)
{
    insist(arguments[0].number == UNITS_CPU_ONLY || arguments[0].number == UNITS_CPU_AND_ENGINE,
           "with the GPU allowed, work that is not on the engine may not be on the CPU");
    self->number = (int64_t)arguments[0].number;
    object_set_bytes(self, "", 0);
    return number_word(0);
}

static bool has_engine(void)
{
    return !setting("machine");
}

bool coreml_may_use_engine(const struct object *configuration)
{
    insist(configuration->bytes, "a configuration has the default units, which include the GPU");
    return has_engine() && configuration->number == UNITS_CPU_AND_ENGINE;
}

METHOD(list_devices)
{
    struct object *devices = object_adopt(make(ARRAY), make(ML_CPU));
    return object_word(has_engine() ? object_adopt(devices, make(ML_ENGINE)) : devices);
}

bool coreml_read_compiled(struct engine_files *out, const char *folder)
{
    bool whole = engine_read_files(out, folder) &&
                 (out->blob.size_bytes || !strstr(out->text.bytes, "BLOBFILE"));
    out->from_core_ml = true;
    if (!whole)
        engine_close_files(out);
    return whole;
}

static void check_ports(const struct mil_port *ports, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const struct mil_type *type = ports[i].var->type;
        insist(type->kind == MIL_TENSOR && type->rank >= 1 && type->rank <= IR_MAX_ENGINE_RANK &&
                   (type->scalar == IR_STORE_F16 || type->scalar == IR_STORE_F32 ||
                    type->scalar == IR_STORE_I32),
               "'%s' cannot be an MLMultiArray", ports[i].var->name);
    }
}

static void unpack(const char *path, const char *folder)
{
    struct mil_package package;
    struct ir_arena arena = {0};
    struct ir_file blob = {0};
    struct ir_error err;
    insist(ir_path_has_suffix(path, ".mlpackage"), "%s is not named as a package", path);
    insist(mil_package_read(&package, path, &err), "%s", err.message);
    const struct mil_block *body = &package.program->functions->body;
    check_ports(body->inputs, body->input_count);
    check_ports(body->outputs, body->output_count);
    ir_file_read(&blob,
                 ir_path_join(&arena, ir_path_folder(&arena, package.model_path), ANE_BLOB_FILE),
                 &err);
    struct ane_bundle bundle = {.blob = (char *)blob.bytes, .blob_bytes = blob.size_bytes};
    mil_print(&bundle.text, package.program);
    insist(ane_bundle_write(&bundle, folder, &err), "%s", err.message);
    ir_text_fini(&bundle.text);
    ir_file_close(&blob);
    ir_arena_fini(&arena);
    mil_package_fini(&package);
}

METHOD(compile)
{
    static int count;
    struct object *url = make(URL);
    const struct object *folder =
        make_string("%s/model_%d_%d.mlmodelc", temporary_folder(), (int)getpid(), count++);
    object_set_bytes(url, folder->bytes, folder->size_bytes);
    unpack(arguments[0].object->bytes, url->bytes);
    struct engine_files files;
    struct ir_error err;
    insist(coreml_read_compiled(&files, url->bytes), "a package lacks its weights");
    bool compiled = engine_compile(&files, "compileModelAtURL:error:", &err);
    engine_close_files(&files);
    if (compiled)
        return object_word(url);
    ir_remove_tree(url->bytes);
    return fail_with(arguments[1].objects, CORE_ML_ERROR "\"compiler error: %s\"", err.message);
}

/* A model's state points at its program, and its bytes are its path. */
const struct engine_program *coreml_program(const struct object *model)
{
    insist(ir_path_kind(model->bytes) == IR_PATH_FOLDER,
           "a loaded model's folder has been removed");
    return *(struct engine_program **)model->state;
}

static void finalize_model(struct object *model)
{
    engine_unload(*(struct engine_program **)model->state);
}

METHOD(load)
{
    const struct object *url = arguments[0].object;
    insist(ir_path_has_suffix(url->bytes, ".mlmodelc"), "only a compiled model can be loaded");
    coreml_may_use_engine(arguments[1].object);
    struct engine_files files;
    if (call_fails("modelWithContentsOfURL:configuration:error:") ||
        !coreml_read_compiled(&files, url->bytes))
        return fail_with(arguments[2].objects, CORE_ML_ERROR "\"Unable to load model\"");
    struct object *model = make(ML_MODEL);
    struct engine_program **program = model->state = allocate(sizeof(void *));
    *program = engine_load(&files, "coreml", 1);
    model->finalize = finalize_model;
    object_set_bytes(model, url->bytes, url->size_bytes);
    engine_close_files(&files);
    return object_word(model);
}

/* clang-format off */
const struct method coreml_model_methods[] = {
    {'-', ML_CONFIGURATION, "setComputeUnits:", set_units, {ANY_WORD}, true},
    {'+', ML_MODEL, "availableComputeDevices", list_devices, {0}, false},
    {'+', ML_MODEL, "compileModelAtURL:error:", compile, {URL, ERROR_SLOT}, false},
    {'+', ML_MODEL, "modelWithContentsOfURL:configuration:error:", load, {URL, ML_CONFIGURATION, ERROR_SLOT}, false},
    {0},
};
/* clang-format on */

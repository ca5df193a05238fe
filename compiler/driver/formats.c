/* The formats that anec reads and writes, and the choice among them. */
#include "compiler/driver/driver.h"
#include "compiler/frontend/onnx/onnx.h"
#include "compiler/output/package/package.h"
#include "ir/format/foreign.h"
#include "ir/limits.h"
#include "ir/support/encoding.h"

#include <strings.h>

/* An input that none of them recognises is taken for the first. */
static const struct frontend *const frontends[] = {&frontend_gir, &frontend_mil, &frontend_package,
                                                   &frontend_onnx};

/* Likewise for an output with some other suffix. */
static const struct output_form *const forms[] = {&output_artifact, &output_package};

/* MIL text under such a name would only fail later, in someone else's tool. */
static const char *const unwritten_suffixes[] = {
    ".mlmodelc",    ".mlmodel", ".aimodel", ".hwx",    ".onnx", ".ort", ".gguf",
    ".pt",          ".pth",     ".pt2",     ".pte",    ".pb",   ".h5",  ".npz",
    ".safetensors", ".tflite",  ".keras",   ".engine", ".mlir", ".zip", ".gz"};

/* A folder's name may come with a slash, as a shell completes it. */
static bool has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path), suffix_length = strlen(suffix);
    while (length > 0 && path[length - 1] == '/')
        length--;
    return length >= suffix_length &&
           strncasecmp(path + length - suffix_length, suffix, suffix_length) == 0;
}

static const struct frontend *frontend_by_suffix(const char *path)
{
    for (size_t i = 0; i < IR_COUNT_OF(frontends); i++)
        if (has_suffix(path, frontends[i]->suffix))
            return frontends[i];
    return NULL;
}

static const struct frontend *frontend_by_contents(const struct frontend_input *input)
{
    for (size_t i = 0; i < IR_COUNT_OF(frontends); i++)
        if (frontends[i]->is_folder == !input->bytes && frontends[i]->recognise &&
            frontends[i]->recognise(input))
            return frontends[i];
    return NULL;
}

struct driver_input driver_text_input(const char *name, const char *text, size_t size_bytes)
{
    struct driver_input out = {frontend_by_suffix(name), {name, text, size_bytes, false}, {0}};
    if (!out.frontend || out.frontend->is_folder)
        out.frontend = frontend_by_contents(&out.input);
    if (!out.frontend)
        out.frontend = frontends[0];
    return out;
}

static bool open_file(struct anec_compiler *compiler, const char *path, struct driver_input *out)
{
    const struct frontend *named = frontend_by_suffix(path);
    struct ir_error err;
    struct ir_file file;
    if (named && named->is_folder)
        return driver_fail(compiler, "%s: %s", path,
                           ir_path_kind(path) == IR_PATH_MISSING
                               ? "no such folder"
                               : "this is a file, but a model of that kind is a folder");
    if (!ir_file_check_size(path, named ? named->max_bytes : IR_MAX_MIL_BYTES, &err) ||
        !(named && !named->is_text ? ir_file_map : ir_file_map_text)(&file, path, &err))
        return driver_fail(compiler, "%s", err.message);
    *out = driver_text_input(strcmp(path, "-") == 0 ? "<stdin>" : path,
                             file.bytes ? file.bytes : "", file.size_bytes);
    out->file = file;
    out->input.is_file = !out->frontend->is_text && ir_path_kind(path) == IR_PATH_FILE;
    return true;
}

bool driver_open_input(struct anec_compiler *compiler, const char *path, struct driver_input *out)
{
    struct ir_error err;
    if (!ir_check_not_foreign(path, &err))
        return driver_fail(compiler, "%s", err.message);
    if (ir_path_kind(path) != IR_PATH_FOLDER)
        return open_file(compiler, path, out);
    *out = (struct driver_input){frontend_by_suffix(path), {.path = path}, {0}};
    if (!out->frontend || !out->frontend->is_folder)
        out->frontend = frontend_by_contents(&out->input);
    if (out->frontend)
        return true;
    /* A .mlmodelc, or an artifact's folder. */
    const char *inner = ir_path_join(&compiler->strings, path, "model.mil");
    if (!inner)
        return driver_out_of_memory(compiler);
    return open_file(compiler, inner, out);
}

bool driver_is_for_coreml(const struct driver_input *input)
{
    return input->frontend->is_for_coreml ||
           strstr(input->input.path, ".mlmodelc/model.mil") != NULL;
}

bool driver_add_weights(struct ir_checkpoint *weights, const char *path, const char *graph,
                        struct ir_error *err)
{
    const struct frontend *frontend = frontend_by_suffix(path);
    return frontend && frontend->add_weights ? frontend->add_weights(weights, path, graph, err)
                                             : ir_checkpoint_add_path(weights, path, err);
}

const struct output_form *driver_form_for(struct anec_compiler *compiler, const char *path)
{
    for (size_t i = 0; i < IR_COUNT_OF(forms); i++)
        if (has_suffix(path, forms[i]->suffix))
            return forms[i];
    for (size_t i = 0; i < IR_COUNT_OF(unwritten_suffixes); i++) {
        if (!has_suffix(path, unwritten_suffixes[i]))
            continue;
        struct ir_text choices = {0};
        for (size_t j = 0; j < IR_COUNT_OF(forms); j++)
            ir_text_printf(&choices, "%s%s", j ? " or " : "", forms[j]->suffix);
        driver_fail(compiler, "%s: anec does not write %s; end the name with %s", path,
                    unwritten_suffixes[i], ir_text_string(&choices));
        ir_text_fini(&choices);
        return NULL;
    }
    return forms[0];
}

const struct output_form *driver_form_for_route(enum ir_route route)
{
    for (size_t i = 0; i < IR_COUNT_OF(forms); i++)
        if (forms[i]->route == route)
            return forms[i];
    return forms[0];
}

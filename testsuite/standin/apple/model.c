/* _ANEInMemoryModel and its descriptor, with the staging folder that they expect. */
#include "testsuite/standin/apple/model.h"

#include "ir/support/digest.h"
#include "ir/support/file.h"
#include "runtime/ane/staging.h"
#include "testsuite/standin/apple/cache.h"

#include <stdio.h>

#define MAX_COMPILES 119
#define COMPILER_ERROR "Error Domain=com.apple.appleneuralengine.compiler "

/* A descriptor's children are its text and perhaps its weights, and its bytes are the identifier.
 * A model's child is its descriptor, and its bytes are the staging folder. */
struct model {
    struct engine_program *program;
    bool unload_failed;
};

static const char *identifier_of(const struct object *model)
{
    return child(model, 0)->bytes;
}

const struct engine_program *model_program(const struct object *model)
{
    return ((const struct model *)model->state)->program;
}

METHOD(new_descriptor)
{
    struct object *text = arguments[0].object, *weights = arguments[1].object;
    insist(strlen(text->bytes) == text->size_bytes, "the MIL text holds a zero byte");
    struct object *descriptor = object_adopt(make(DESCRIPTOR), text);
    struct ir_digest of_weights = ir_digest_of("", 0);
    if (weights->children.count) {
        insist(weights->children.count == 2, "there is more than one weight file");
        struct object *entry = expect(dictionary_get(weights, BLOB_PATH), DICTIONARY, BLOB_PATH);
        insist(entry->children.count, "a weight file's entry is empty");
        struct object *data =
            expect(child(entry, dictionary_key_at(entry, 0) + 1), DATA, "an entry's first value");
        object_adopt(descriptor, data);
        of_weights = ir_digest_of(data->bytes, data->size_bytes);
    }
    /* As long as the real one, which is three hashes of 64 digits. */
    struct ir_digest of_text = ir_digest_of(text->bytes, text->size_bytes);
    struct object *identifier =
        make_string("%1$s%1$s_%2$s%2$s_%3$064d", of_text.hex, of_weights.hex, 0);
    object_set_bytes(descriptor, identifier->bytes, identifier->size_bytes);
    return object_word(descriptor);
}

static void finalize_model(struct object *object)
{
    struct model *model = object->state;
    insist(!model->program || model->unload_failed, "a model is released while loaded");
    if (model->program)
        engine_unload(model->program);
}

METHOD(new_model)
{
    struct object *model = object_adopt(make(MODEL), arguments[0].object);
    struct object *folder = make_string("%s/%s", temporary_folder(), identifier_of(model));
    object_set_bytes(model, folder->bytes, folder->size_bytes);
    model->state = allocate(sizeof(struct model));
    model->finalize = finalize_model;
    return object_word(model);
}

METHOD(identifier)
{
    return object_word(make_string("%s", identifier_of(self)));
}

static bool same_bytes(const struct ir_file *file, const struct object *data)
{
    return file->size_bytes == data->size_bytes &&
           memcmp(file->bytes, data->bytes, data->size_bytes) == 0;
}

METHOD(compile)
{
    static int compile_count;
    struct object **error = arguments[2].objects;
    const struct object *descriptor = child(self, 0);
    insist(!model_program(self), "a model is compiled while loaded");
    insist(++compile_count <= MAX_COMPILES, "this process has compiled too often");
    if (setting_is("pace", "slow"))
        ane_native_system.sleep(0.01);

    struct engine_files files;
    struct ir_error err;
    bool staged =
        engine_read_files(&files, self->bytes) && same_bytes(&files.text, child(descriptor, 0)) &&
        (descriptor->children.count == 1 || same_bytes(&files.blob, child(descriptor, 1)));
    if (staged && engine_compile(&files, "compileWithQoS:options:error:", &err)) {
        ir_file_write(make_string("%s/net.plist", self->bytes)->bytes, "", 0, &err);
        cache_put(identifier_of(self), &files);
        return number_word(true);
    }
    engine_close_files(&files);
    if (!staged)
        return fail_with(error, COMPILER_ERROR "Code=10 \"verifyBundleAtPath: invalid model\"");
    return fail_with(error,
                     COMPILER_ERROR "Code=1 \"_ANECompiler : ANECCompile() FAILED\" "
                                    "UserInfo={NSUnderlyingError=%s}",
                     err.message);
}

static bool has_other_weights_staged(const struct object *model)
{
    const struct object *descriptor = child(model, 0);
    struct engine_files files;
    bool other = engine_read_files(&files, model->bytes) && descriptor->children.count > 1 &&
                 !same_bytes(&files.blob, child(descriptor, 1));
    engine_close_files(&files);
    return other;
}

METHOD(load)
{
    struct model *model = self->state;
    insist(!model->program, "a model is loaded twice");
    /* The real one, too, can fail and leave the error slot empty. */
    if (call_fails("loadWithQoS:options:error:"))
        return number_word(false);
    if (!cache_get(identifier_of(self)))
        return fail_with(arguments[2].objects, "the model has not been compiled");
    struct engine_files staged;
    if (setting_is("reload", "honoured") && engine_read_files(&staged, self->bytes))
        cache_put(identifier_of(self), &staged);
    if (setting_is("reload", "refused") && has_other_weights_staged(self))
        return fail_with(arguments[2].objects, "the staged weights are not the model's");
    model->program = engine_load(cache_get(identifier_of(self)), "in-memory",
                                 engine_has_rule(IR_RULE_ROW_STRIDE) ? IR_ROW_ALIGNMENT_BYTES : 1);
    if (!model->program)
        return fail_with(arguments[2].objects, "no ANE resources (transient; retry)");
    return number_word(true);
}

METHOD(unload)
{
    struct model *model = self->state;
    insist(model->program, "a model is unloaded that is not loaded");
    if ((model->unload_failed = call_fails("unloadWithQoS:error:")))
        return fail_with(arguments[1].objects, "the unload was made to fail");
    engine_unload(model->program);
    model->program = NULL;
    ir_remove_tree(self->bytes);
    return number_word(true);
}

METHOD(is_compiled)
{
    return number_word(cache_get(identifier_of(self)) != NULL);
}

METHOD(purge)
{
    cache_drop(identifier_of(self));
    return number_word(0);
}

static struct object *live_entry(const struct engine_port *port)
{
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {
        {"Batches", port->batches},
        {"Channels", port->channels + setting_is("report", "misshapen")},
        {"Depth", 1},
        {"Height", port->height},
        {"Width", port->width},
        {"Interleave", setting_is("report", "interleaved") ? 4 : 1},
        {"BatchStride", (int64_t)port->batch_stride},
        {"DepthStride", (int64_t)port->batch_stride},
        {"PlaneStride", (int64_t)port->plane_stride},
        {"RowStride", (int64_t)port->row_stride},
    };
    struct object *entry = make(DICTIONARY);
    struct object *name = make_string("%s%s%s", setting_is("report", "renamed") ? "tensor_" : "",
                                      port->name, port->output ? "@output" : "");
    dictionary_put(entry, "Name", name);
    dictionary_put(entry, "Symbol", name);
    dictionary_put(entry, "Type", make_string("Float%zu", 8 * ir_dtype_bytes(port->type.dtype)));
    for (size_t i = 0; i < IR_COUNT_OF(numbers); i++)
        dictionary_put(entry, numbers[i].key, make_number(numbers[i].value));
    return entry;
}

/* The live list is in declared order, and only the symbols are in that of a request. */
static void describe_side(const struct engine_program *program, bool output, struct object *network,
                          struct object *description)
{
    struct object *live = make(ARRAY), *symbols = make(ARRAY);
    for (size_t i = 0; i < program->port_count; i++) {
        if (program->ports[i].output == output && !program->ports[i].dropped)
            object_adopt(live, live_entry(&program->ports[i]));
    }
    for (size_t index = 0; index < live->children.count; index++) {
        for (size_t i = 0, at = 0; i < program->port_count; i++) {
            const struct engine_port *port = &program->ports[i];
            if (port->output != output || port->dropped)
                continue;
            if (request_index(program, port) == index)
                object_adopt(symbols, dictionary_get(child(live, at), "Symbol"));
            at++;
        }
    }
    dictionary_put(network, output ? "LiveOutputList" : "LiveInputList", live);
    dictionary_put(description,
                   output ? "kANEFModelOutputSymbolsArrayKey" : "kANEFModelInputSymbolsArrayKey",
                   symbols);
}

METHOD(attributes)
{
    insist(model_program(self), "a model is asked for its attributes before it is loaded");
    if (setting_is("report", "none"))
        return object_word(make_string("not even a dictionary"));
    struct object *network = make(DICTIONARY), *description = make(DICTIONARY);
    describe_side(model_program(self), false, network, description);
    describe_side(model_program(self), true, network, description);
    struct object *all = make(DICTIONARY);
    dictionary_put(all, "NetworkStatusList", object_adopt(make(ARRAY), network));
    dictionary_put(all, "ANEFModelDescription", description);
    return object_word(all);
}

METHOD(has_engine)
{
    return number_word(!setting_is("machine", "virtual"));
}

/* clang-format off */
const struct method model_methods[] = {
    {'+', DESCRIPTOR, "modelWithMILText:weights:optionsPlist:", new_descriptor, {DATA, DICTIONARY, NIL}, false},
    {'+', MODEL, "inMemoryModelWithDescriptor:", new_model, {DESCRIPTOR}, false},
    {'-', MODEL, "hexStringIdentifier", identifier, {0}, false},
    {'-', MODEL, "compileWithQoS:options:error:", compile, {QOS, DICTIONARY, ERROR_SLOT}, false},
    {'-', MODEL, "loadWithQoS:options:error:", load, {QOS, DICTIONARY, ERROR_SLOT}, false},
    {'-', MODEL, "unloadWithQoS:error:", unload, {QOS, ERROR_SLOT}, false},
    {'-', MODEL, "compiledModelExists", is_compiled, {0}, false},
    {'-', MODEL, "purgeCompiledModel", purge, {0}, true},
    {'-', MODEL, "modelAttributes", attributes, {0}, false},
    {'+', DEVICE_INFO, "hasANE", has_engine, {0}, false},
    {0},
};
/* clang-format on */

/* Files are told by their magic numbers, and folders by a file in them. The first row that fits
 * counts. */
#include "ir/format/foreign.h"

#include "ir/format/bytes.h"
#include "ir/support/file.h"
#include "ir/support/text.h"

#define FROM_PYTORCH                                                                       \
    "export the model with torch.onnx.export, or save its weights with safetensors.torch." \
    "save_file"
#define UNPACK "unpack it first"

static const struct {
    size_t offset;
    const char *magic;
    const char *suffix; /* Of the name, where the magic does not settle it. */
    const char *what, *advice;
} files[] = {
    {0, "GGUF", "", "a GGUF file",
     "use the model that it was converted from, as a folder of safetensors files"},
    {0, "PK\3\4", ".npz", "a zip archive of NumPy arrays",
     "save one array with numpy.save, or weights with safetensors.numpy.save_file"},
    {0, "PK\3\4", ".keras", "a Keras model", "export it to ONNX"},
    {0, "PK\3\4", ".zip", "a zip archive", UNPACK},
    {0, "PK\3\4", "", "a zip archive, such as PyTorch saves", FROM_PYTORCH},
    {0, "\x80\2", "", "a Python pickle, such as PyTorch saved of old", FROM_PYTORCH},
    {0, "\x80\4\x95", "", "a Python pickle", FROM_PYTORCH},
    {0, "\x80\5\x95", "", "a Python pickle", FROM_PYTORCH},
    {4, "TFL3", "", "a TensorFlow Lite model", "convert it to ONNX with tf2onnx"},
    {4, "ET12", "", "an ExecuTorch program", "export the model with torch.onnx.export"},
    {4, "ORTM", "", "a model in ONNX Runtime's own format", "use the .onnx that it was made from"},
    {0, "\x89HDF", "", "an HDF5 file, such as Keras saves", "export the model to ONNX"},
    {0, "\x08", ".mlmodel", "a Core ML model of the older kind, or one part of a package",
     "give the whole .mlpackage, which coremltools makes with convert_to=\"mlprogram\""},
    {0, "\x1f\x8b", "", "compressed with gzip", UNPACK},
    {0, "\x28\xb5\x2f\xfd", "", "compressed with zstd", UNPACK},
    {0, "\xfd\x37zXZ", "", "compressed with xz", UNPACK},
    {4, "1AY&SY", "", "compressed with bzip2", UNPACK},
    {257, "ustar", ".tar", "a tar archive", UNPACK},
    {0, "<!DOCTYPE html", "", "a web page", "download the file itself, by its raw link"},
    {0, "<!doctype html", "", "a web page", "download the file itself, by its raw link"},
    {0, "<html", "", "a web page", "download the file itself, by its raw link"},
};

static const struct {
    const char *holds, *lacks;
    const char *what, *advice;
} folders[] = {
    {"adapters.safetensors", "adapter_model.safetensors", "an mlx-lm adapter",
     "merge it into its model with mlx_lm.fuse, or use an adapter in PEFT's format"},
    {"model.espresso.net", "model.mil", "a compiled Core ML model of the older kind",
     "convert its source again with coremltools, with convert_to=\"mlprogram\""},
    {"saved_model.pb", "model.mil", "a TensorFlow SavedModel", "convert it to ONNX with tf2onnx"},
};

bool ir_check_bytes_not_foreign(const char *name, const void *bytes, size_t size_bytes,
                                struct ir_error *err)
{
    if (ir_is_lfs_pointer(bytes, size_bytes))
        return ir_fail(err, IR_LFS_POINTER_MESSAGE);
    for (size_t i = 0; i < IR_COUNT_OF(files); i++) {
        size_t at = files[i].offset;
        if (at < size_bytes &&
            ir_starts_with((const char *)bytes + at, size_bytes - at, files[i].magic) &&
            ir_path_has_suffix(name ? name : "", files[i].suffix))
            return ir_fail(err, "this is %s; %s", files[i].what, files[i].advice);
    }
    return true;
}

static bool check_file(const char *path, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_map(&file, path, &(struct ir_error){0}))
        return true;
    bool ok = ir_check_bytes_not_foreign(path, file.bytes, file.size_bytes, err);
    ir_file_close(&file);
    return ok;
}

static bool holds(const char *folder, const char *name)
{
    struct ir_arena arena = {0};
    const char *path = ir_path_join(&arena, folder, name);
    bool found = path && ir_path_kind(path) == IR_PATH_FILE;
    ir_arena_fini(&arena);
    return found;
}

static bool check_folder(const char *path, struct ir_error *err)
{
    for (size_t i = 0; i < IR_COUNT_OF(folders); i++) {
        if (holds(path, folders[i].holds) && !holds(path, folders[i].lacks))
            return ir_fail(err, "this is %s; %s", folders[i].what, folders[i].advice);
    }
    return true;
}

static bool check_url(const char *path, struct ir_error *err)
{
    static const char *const hubs[] = {"huggingface.co/", "www.huggingface.co/", "hf.co/", "hf://"};
    const char *host = ir_has_prefix(path, "https://") || ir_has_prefix(path, "http://")
                           ? strchr(path, ':') + strlen("://")
                           : path;
    for (size_t i = 0; i < IR_COUNT_OF(hubs); i++) {
        if (!ir_has_prefix(host, hubs[i]))
            continue;
        const char *name = host + strlen(hubs[i]);
        size_t length = strcspn(name, "/?#");
        length +=
            name[length] == '/' && name[length + 1] ? 1 + strcspn(name + length + 1, "/?#") : 0;
        return ir_fail(err,
                       "this is a URL on the Hugging Face hub; download it with 'hf download "
                       "%.*s', and give the path that this prints, or to anelm the name '%.*s'",
                       (int)length, name, (int)length, name);
    }
    return host == path || ir_fail(err, "this is a URL; download the file, and give its path");
}

bool ir_check_not_foreign(const char *path, struct ir_error *err)
{
    enum ir_path_kind kind = ir_path_kind(path);
    bool ok = kind == IR_PATH_FILE     ? check_file(path, err)
              : kind == IR_PATH_FOLDER ? check_folder(path, err)
                                       : check_url(path, err);
    return ok || ir_fail_in(err, "%s", path);
}

/* A safetensors file is an 8-byte length, a JSON header of that length, and the data:
 *
 *   {"w": {"dtype": "F16", "shape": [2, 3], "data_offsets": [0, 12]}, "__metadata__": {...}}
 *
 * A sharded checkpoint adds an index, whose "weight_map" gives each tensor's file. */
#include "ir/format/safetensors.h"

#include "ir/format/bytes.h"
#include "ir/format/foreign.h"
#include "ir/format/json.h"
#include "ir/limits.h"

#include <inttypes.h>
#include <stdlib.h>

#define LENGTH_BYTES 8
#define DATA_ALIGNMENT 64
#define METADATA_KEY "__metadata__"
#define VERSION_KEY "anec_format"
#define VERSION "1"
#define WRITE_ELEMENTS (INT64_C(1) << 17)

bool ir_checkpoint_add_tensor(struct ir_checkpoint *checkpoint, const char *name,
                              const struct ir_tensor *tensor, struct ir_error *err)
{
    struct ir_named_array named = {
        .dtype = ir_encodings[tensor->storage].name,
        .array = {.storage = tensor->storage, .rank = tensor->type.rank, .data = tensor->data},
    };
    memcpy(named.array.dims, tensor->type.dims, sizeof tensor->type.dims);
    return ir_checkpoint_add_alias(checkpoint, name, &named, err);
}

static bool read_array(const json_t *json, const char *data, size_t data_bytes,
                       struct ir_named_array *out, struct ir_error *err)
{
    struct ir_ints shape;
    struct ir_ints range;
    if (!ir_json_string(json, "dtype", &out->dtype, err) ||
        !ir_json_ints(json, "shape", &shape, err) ||
        !ir_json_ints(json, "data_offsets", &range, err))
        return false;
    if (range.count != 2 || range.at[0] < 0 || range.at[1] < range.at[0])
        return ir_fail(err, "'data_offsets' must be a start and an end");
    if ((uint64_t)range.at[1] > data_bytes)
        return ir_fail(
            err, "the file is cut off: the data ends after %zu bytes, and this needs %" PRId64,
            data_bytes, range.at[1]);
    /* A dtype that we do not know is an error only in a tensor that is used. */
    out->array = (struct ir_array){.storage = ir_storage_from_safetensors(out->dtype),
                                   .rank = shape.count,
                                   .data = data + range.at[0]};
    memcpy(out->array.dims, shape.at, sizeof shape.at);
    int64_t count = ir_array_count(&out->array);
    int64_t size = range.at[1] - range.at[0];
    int64_t element_bytes = (int64_t)ir_storage_bytes(out->array.storage);
    return (count >= 0 && (!element_bytes || count * element_bytes == size)) ||
           ir_fail(err, "%" PRId64 " bytes do not match dtype %s and shape %s", size, out->dtype,
                   ir_spell_list(shape.at, shape.count).text);
}

static bool fail_foreign(const struct ir_file *file, const char *path, struct ir_error *err)
{
    if (!ir_check_bytes_not_foreign(path, file->bytes, file->size_bytes, err))
        return ir_fail_in(err, "not a safetensors file");
    if (ir_starts_with(file->bytes, file->size_bytes, "\x93NUMPY"))
        return ir_fail(err, "not a safetensors file: this is a .npy file");
    return ir_fail(err, "not a safetensors file%s", file->size_bytes ? "" : ": it is empty");
}

static bool check_version(const json_t *header, struct ir_error *err)
{
    const json_t *metadata = json_object_get(header, METADATA_KEY);
    const char *version = json_string_value(json_object_get(metadata, VERSION_KEY));
    return !version || strcmp(version, VERSION) == 0 ||
           ir_fail(err, "the file has format %s, and this release of anec reads format " VERSION,
                   version);
}

static bool read_tensors(struct ir_checkpoint *checkpoint, const struct ir_file *file,
                         const char *path, struct ir_error *err)
{
    if (file->size_bytes <= LENGTH_BYTES || file->bytes[LENGTH_BYTES] != '{')
        return fail_foreign(file, path, err);
    uint64_t header_bytes = ir_load_le(file->bytes, LENGTH_BYTES);
    if (header_bytes > file->size_bytes - LENGTH_BYTES)
        return ir_fail(err, "the file is cut off: it has %zu bytes, and its header takes %" PRIu64,
                       file->size_bytes, header_bytes);
    if (header_bytes > IR_MAX_JSON_BYTES)
        return ir_fail(err, "the header is larger than the limit of %d MiB",
                       IR_MAX_JSON_BYTES >> 20);
    json_error_t error;
    json_t *header =
        json_loadb(file->bytes + LENGTH_BYTES, header_bytes, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return ir_fail(err, "the header is not valid JSON: %s", error.text);

    size_t start = LENGTH_BYTES + header_bytes;
    bool ok = check_version(header, err);
    for (void *at = json_object_iter(header); ok && at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, METADATA_KEY) == 0)
            continue;
        struct ir_named_array tensor = {.path = path};
        ok = (read_array(json_object_iter_value(at), file->bytes + start, file->size_bytes - start,
                         &tensor, err) ||
              ir_fail_in(err, "tensor '%s'", name)) &&
             ((tensor.dtype = ir_arena_strdup(&checkpoint->arena, tensor.dtype)) ||
              ir_fail_memory(err)) &&
             ir_checkpoint_add_alias(checkpoint, name, &tensor, err);
    }
    json_decref(header);
    return ok;
}

/* `path` lives as long as the checkpoint, here and below. */
static bool add_file(struct ir_checkpoint *checkpoint, const char *path, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_map(&file, path, err))
        return false;
    if (!ir_vec_push(&checkpoint->files, file)) {
        ir_file_close(&file);
        return ir_fail_memory(err);
    }
    return read_tensors(checkpoint, &file, path, err) || ir_fail_in(err, "%s", path);
}

static bool add_shard(struct ir_checkpoint *checkpoint, const char *index_path, const char *name,
                      struct ir_error *err)
{
    const char *path = ir_path_of_part(&checkpoint->arena, index_path, name, err);
    return path &&
           (add_file(checkpoint, path, err) || ir_fail_in(err, "a shard is missing or damaged"));
}

static bool add_shards(struct ir_checkpoint *checkpoint, json_t *weight_map, const char *index_path,
                       struct ir_error *err)
{
    struct ir_map added = {0};
    bool ok = json_is_object(weight_map) ||
              ir_fail(err, "not an index of safetensors shards: it has no 'weight_map'");
    for (void *at = json_object_iter(weight_map); ok && at;
         at = json_object_iter_next(weight_map, at)) {
        const char *name = json_object_iter_key(at);
        const char *shard = json_string_value(json_object_iter_value(at));
        if (!shard || !ir_path_is_confined(shard))
            ok =
                ir_fail(err, "the shard of tensor '%s' must be a file in the index's folder", name);
        else if (!ir_map_get(&added, shard))
            ok = (ir_map_put(&added, shard, at) || ir_fail_memory(err)) &&
                 add_shard(checkpoint, index_path, shard, err);
        ok = ok && (ir_checkpoint_find(checkpoint, name) ||
                    ir_fail(err, "tensor '%s' is not in its shard, %s", name, shard));
    }
    ir_map_fini(&added);
    return ok;
}

static bool add_index(struct ir_checkpoint *checkpoint, const char *path, struct ir_error *err)
{
    json_t *index = ir_json_read_file(path, err);
    bool ok = index && (add_shards(checkpoint, json_object_get(index, "weight_map"), path, err) ||
                        ir_fail_in(err, "%s", path));
    json_decref(index);
    return ok;
}

/* The file that stands for a folder: the first of these that it holds exactly one of. */
static const char *choose_in_folder(struct ir_arena *arena, const char *folder,
                                    struct ir_error *err)
{
    static const struct {
        const char *text;
        bool is_suffix;
    } patterns[] = {
        {"model.safetensors", false},
        {"model.safetensors.index.json", false},
        {".safetensors.index.json", true},
        {".safetensors", true},
    };
    const char **names;
    if (!ir_list_folder(arena, folder, &names, err))
        return NULL;
    size_t count = 0;
    for (size_t i = 0; i < IR_COUNT_OF(patterns) && !count; i++) {
        const char *match = NULL;
        for (const char **name = names; *name; name++) {
            if (patterns[i].is_suffix ? ir_path_has_suffix(*name, patterns[i].text)
                                      : strcmp(*name, patterns[i].text) == 0) {
                match = *name;
                count++;
            }
        }
        if (count == 1)
            return match;
    }
    ir_error_set(err, "%s: the folder holds %s", folder,
                 count ? "several safetensors files and no one index; name the file"
                       : "no safetensors file");
    return NULL;
}

bool ir_checkpoint_add_path(struct ir_checkpoint *checkpoint, const char *path,
                            struct ir_error *err)
{
    struct ir_arena *arena = &checkpoint->arena;
    if (ir_path_kind(path) == IR_PATH_MISSING && !ir_check_not_foreign(path, err))
        return false;
    if (ir_path_kind(path) == IR_PATH_FOLDER) {
        const char *name = choose_in_folder(arena, path, err);
        if (!name)
            return false;
        path = ir_path_join(arena, path, name);
    } else {
        path = ir_arena_strdup(arena, path);
    }
    if (!path)
        return ir_fail_memory(err);
    if (!checkpoint->path)
        checkpoint->path = path;
    return ir_path_has_suffix(path, ".json") ? add_index(checkpoint, path, err)
                                             : add_file(checkpoint, path, err);
}

/* transformers loads a file only if its metadata names a framework that it knows. */
static json_t *make_header(const struct ir_safetensors_item *items, size_t count,
                           const char *version)
{
    json_t *header = json_pack("{s{ss ss*}}", METADATA_KEY, "format", "pt", VERSION_KEY, version);
    int64_t range[2] = {0, 0};
    for (size_t i = 0; header && i < count; i++) {
        const struct ir_type *type = &items[i].tensor.type;
        range[0] = range[1];
        range[1] += ir_type_count(type) * (int64_t)ir_storage_bytes(items[i].storage);
        json_t *item = json_pack(
            "{ss so so}", "dtype", ir_encodings[items[i].storage].safetensors_name, "shape",
            ir_json_from_ints(type->dims, type->rank), "data_offsets", ir_json_from_ints(range, 2));
        header = ir_json_with(header, items[i].name, item);
    }
    return header;
}

static bool write_header(struct ir_writer *writer, const struct ir_safetensors_item *items,
                         size_t count, const char *version, struct ir_error *err)
{
    json_t *header = make_header(items, count, version);
    bool distinct = !header || json_object_size(header) == count + 1;
    struct ir_text text = {0};
    ir_text_printf(&text, "%*s", LENGTH_BYTES, "");
    ir_json_append(&text, header);
    ir_text_printf(&text, "%*s", (int)(-text.length % DATA_ALIGNMENT), "");
    bool ok = ir_json_check_written(&text, err) &&
              (distinct || ir_fail(err, "%s: two tensors have one name", writer->path));
    if (ok)
        ir_store_le(text.bytes, LENGTH_BYTES, text.length - LENGTH_BYTES);
    ok = ok && ir_writer_write(writer, text.bytes, text.length, err);
    ir_text_fini(&text);
    return ok;
}

bool ir_safetensors_begin(struct ir_writer *writer, const struct ir_safetensors_item *items,
                          size_t count, struct ir_error *err)
{
    return write_header(writer, items, count, NULL, err);
}

bool ir_tensor_write(struct ir_writer *writer, const struct ir_tensor *tensor,
                     enum ir_storage storage, struct ir_error *err)
{
    if (storage == tensor->storage)
        return ir_writer_write(writer, tensor->data, ir_tensor_bytes(tensor), err);
    size_t element_bytes = ir_storage_bytes(storage);
    void *piece = malloc(WRITE_ELEMENTS * element_bytes);
    bool ok = piece || ir_fail_memory(err);
    for (int64_t first = 0, total = ir_tensor_count(tensor); ok && first < total;
         first += WRITE_ELEMENTS) {
        int64_t count = total - first < WRITE_ELEMENTS ? total - first : WRITE_ELEMENTS;
        ir_tensor_read(tensor, first, count, storage, piece);
        ok = ir_writer_write(writer, piece, (size_t)count * element_bytes, err);
    }
    free(piece);
    return ok;
}

static bool write_file(const char *path, const struct ir_safetensors_item *items, size_t count,
                       const char *version, struct ir_error *err)
{
    struct ir_writer writer;
    bool ok =
        ir_writer_open(&writer, path, err) && write_header(&writer, items, count, version, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = ir_tensor_write(&writer, &items[i].tensor, items[i].storage, err);
    ok = ok && ir_writer_commit(&writer, err);
    ir_writer_discard(&writer);
    return ok;
}

bool ir_safetensors_write(const char *path, const struct ir_safetensors_item *items, size_t count,
                          struct ir_error *err)
{
    return write_file(path, items, count, NULL, err);
}

bool ir_safetensors_write_versioned(const char *path, const struct ir_safetensors_item *items,
                                    size_t count, struct ir_error *err)
{
    return write_file(path, items, count, VERSION, err);
}

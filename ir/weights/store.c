/* Opens a model's blob files, and keeps each alive for as long as somebody holds it. */
#include "ir/weights/store_private.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Files are replaced by rename, and an inode is not reused while it is mapped. */
struct ir_store_file {
    struct ir_blob_image image; /* First, so that an image leads back to its file. */
    struct ir_file contents;
    size_t holders;
    dev_t device;
    ino_t inode;
    struct ir_store_file *next, **link; /* In a pool, or NULL. */
    char path[];
};

static struct ir_store_file *create_file(const char *path, struct ir_file contents,
                                         struct ir_error *err)
{
    struct ir_store_file *file = calloc(1, sizeof *file + strlen(path) + 1);
    if (!file) {
        ir_file_close(&contents);
        ir_error_set(err, "out of memory");
        return NULL;
    }
    memcpy(file->path, path, strlen(path) + 1);
    file->image = (struct ir_blob_image){file->path, contents.bytes, contents.size_bytes};
    file->contents = contents;
    file->holders = 1;
    return file;
}

const struct ir_blob_image *ir_store_wrap(const char *path, void *bytes, size_t size_bytes,
                                          struct ir_error *err)
{
    struct ir_store_file *file = create_file(path, (struct ir_file){bytes, size_bytes, false}, err);
    return file ? &file->image : NULL;
}

void ir_store_hold(const struct ir_blob_image *image)
{
    ((struct ir_store_file *)image)->holders++;
}

void ir_store_drop(const struct ir_blob_image *image)
{
    struct ir_store_file *file = (struct ir_store_file *)image;
    if (!file || --file->holders)
        return;
    if (file->link)
        *file->link = file->next;
    if (file->next)
        file->next->link = file->link;
    ir_file_close(&file->contents);
    free(file);
}

static const struct ir_blob_image *map_file(const char *path, struct ir_store_pool *pool,
                                            struct ir_error *err)
{
    struct stat status;
    bool pooled = pool && stat(path, &status) == 0;
    for (struct ir_store_file *file = pooled ? pool->first : NULL; file; file = file->next) {
        if (file->device == status.st_dev && file->inode == status.st_ino &&
            file->image.size_bytes == (size_t)status.st_size) {
            file->holders++;
            return &file->image;
        }
    }
    struct ir_file contents;
    struct ir_store_file *file =
        ir_file_map(&contents, path, err) ? create_file(path, contents, err) : NULL;
#ifdef MADV_HUGEPAGE
    /* Only a hint. Weights that come from the disk then arrive, and stay cached, in huge pages. */
    if (file && contents.mapped)
        (void)madvise((void *)contents.bytes, contents.size_bytes, MADV_HUGEPAGE);
#endif
    if (file && pooled && contents.mapped) {
        file->device = status.st_dev;
        file->inode = status.st_ino;
        file->next = pool->first;
        file->link = &pool->first;
        if (file->next)
            file->next->link = &file->next;
        pool->first = file;
    }
    return file ? &file->image : NULL;
}

struct ir_store *ir_store_create(const struct ir_manifest *manifest, struct ir_error *err)
{
    struct ir_store *store = calloc(1, sizeof *store);
    if (store) {
        store->manifest = manifest;
        store->images =
            ir_arena_array(&store->arena, manifest->blob_count + 1, sizeof(struct ir_blob_image *));
        store->pieces = ir_arena_array(&store->arena, manifest->entry_count + 1,
                                       sizeof(struct ir_blob_image *));
        store->origins =
            ir_arena_array(&store->arena, manifest->weight_count + 1, sizeof *store->origins);
    }
    if (!store || store->arena.failed) {
        ir_store_destroy(store);
        ir_error_set(err, "out of memory");
        return NULL;
    }
    for (size_t i = 0; i < manifest->weight_count; i++)
        store->origins[i] = manifest->weights[i].origin;
    return store;
}

void ir_store_destroy(struct ir_store *store)
{
    if (!store)
        return;
    for (size_t i = 0; store->images && i < store->manifest->blob_count; i++)
        ir_store_drop(store->images[i]);
    for (size_t i = 0; store->pieces && i < store->manifest->entry_count; i++)
        ir_store_drop(store->pieces[i]);
    ir_arena_fini(&store->arena);
    free(store);
}

static bool fail_in_entry(const struct ir_manifest_entry *entry, struct ir_error *err)
{
    const struct ir_op *op = entry->op;
    while (op && op->operand_count)
        op = ir_operand(op, 0);
    if (op && op->opcode == IR_WEIGHT)
        return ir_fail_in(err, "constant for weight '%s'", op->attrs->weight.name);
    return ir_fail_in(err, "constant %s", ir_spell_type(&entry->type).text);
}

static bool check_images(const struct ir_store *store, struct ir_error *err)
{
    const struct ir_manifest *manifest = store->manifest;
    for (size_t i = 0; i < manifest->entry_count; i++) {
        const struct ir_manifest_entry *entry = &manifest->entries[i];
        const struct ir_blob_image *image = store->images[entry->blob];
        const void *data;
        if (!ir_blob_find(image, entry->offset, ir_blob_storage_of(entry->storage),
                          (uint64_t)ir_type_count(&entry->type), &data, err))
            return fail_in_entry(entry, err);
        if (data != ir_store_entry(store, i)) {
            ir_error_set(err, "%s: the data does not follow the record at offset %" PRIu64,
                         image->path, entry->offset);
            return fail_in_entry(entry, err);
        }
    }
    for (size_t i = 0; i < manifest->blob_count; i++) {
        const struct ir_blob_image *image = store->images[i];
        if (image->size_bytes != manifest->blobs[i].size_bytes)
            return ir_fail(err, "%s: the file has %zu bytes, and the manifest says %" PRIu64,
                           image->path, image->size_bytes, manifest->blobs[i].size_bytes);
    }
    return true;
}

struct ir_store *ir_store_open(const struct ir_manifest *manifest, const char *mil_path,
                               struct ir_store_pool *pool, struct ir_error *err)
{
    struct ir_store *store = ir_store_create(manifest, err);
    bool ok = store != NULL;
    for (size_t i = 0; ok && i < manifest->blob_count; i++) {
        const char *path = ir_path_of_part(&store->arena, mil_path, manifest->blobs[i].path, err);
        ok = path && (store->images[i] = map_file(path, pool, err));
    }
    if (ok && check_images(store, err))
        return store;
    ir_store_destroy(store);
    return NULL;
}

bool ir_store_check_digests(const struct ir_store *store, struct ir_error *err)
{
    for (size_t i = 0; i < store->manifest->blob_count; i++) {
        const struct ir_blob_image *image = store->images[i];
        const char *expected = store->manifest->blobs[i].digest.hex;
        if (*expected && strcmp(ir_digest_of(image->bytes, image->size_bytes).hex, expected) != 0)
            return ir_fail(err,
                           "%s: the weights do not match the digest in their manifest: the file "
                           "is damaged or was edited; compile the model again",
                           image->path);
    }
    return true;
}

struct ir_store *ir_store_adopt(const struct ir_manifest *manifest, void *bytes,
                                struct ir_error *err)
{
    struct ir_store *store = ir_store_create(manifest, err);
    if (!store) {
        free(bytes);
        return NULL;
    }
    store->images[0] =
        ir_store_wrap(manifest->blobs[0].path, bytes, manifest->blobs[0].size_bytes, err);
    if (store->images[0] && check_images(store, err))
        return store;
    ir_store_destroy(store);
    return NULL;
}

bool ir_store_check_bound(const struct ir_store *store, struct ir_error *err)
{
    enum { MAX_NAMED = 4 };
    struct ir_text names = {0};
    size_t count = 0;
    for (size_t i = 0; i < store->manifest->weight_count; i++) {
        if (store->origins[i] == IR_WEIGHT_UNBOUND && count++ < MAX_NAMED)
            ir_text_printf(&names, "%s'%s'", count > 1 ? ", " : "",
                           store->manifest->weights[i].op->attrs->weight.name);
    }
    if (count > MAX_NAMED)
        ir_text_printf(&names, " and %zu more", count - MAX_NAMED);
    if (count)
        ir_error_set(err, "%s %s %s no values; %s", count > 1 ? "weights" : "weight",
                     ir_text_string(&names), count > 1 ? "have" : "has",
                     store->hint ? store->hint : "give a safetensors file with --weights");
    ir_text_fini(&names);
    return count == 0;
}

const struct ir_blob_image *ir_store_blob(const struct ir_store *store, size_t index)
{
    return store->images[index];
}

const struct ir_blob_image *ir_store_find_blob(const struct ir_store *store, const char *mil_path)
{
    const char *path;
    struct ir_error ignored;
    if (!ir_blob_relative_path(mil_path, &path, &ignored))
        return NULL;
    for (size_t i = 0; i < store->manifest->blob_count; i++) {
        if (strcmp(store->manifest->blobs[i].path, path) == 0)
            return store->images[i];
    }
    return NULL;
}

const void *ir_store_entry(const struct ir_store *store, size_t index)
{
    if (store->pieces[index])
        return store->pieces[index]->bytes;
    const struct ir_manifest_entry *entry = &store->manifest->entries[index];
    return (const char *)store->images[entry->blob]->bytes + entry->offset + IR_BLOB_RECORD_BYTES;
}

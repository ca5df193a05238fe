#include "compiler/frontend/mil/file.h"

#include "ir/format/blob.h"
#include "ir/limits.h"
#include "ir/manifest/manifest.h"
#include "ir/mil/text/parse.h"
#include "ir/support/folder.h"

#include <stdlib.h>

bool foreign_is_mil(const struct foreign_input *input)
{
    return ir_path_has_suffix(input->path, ".mil") ||
           (!ir_path_has_suffix(input->path, ".gir") &&
            mil_starts_with_program(input->text, input->size_bytes));
}

static bool open_package(struct foreign_file *file, const char *path, struct ir_diags *diags)
{
    struct ir_error err;
    if (!mil_package_read(&file->package, path, &err)) {
        ir_report(diags, IR_ERROR, (struct ir_loc){0}, "%s", err.message);
        return false;
    }
    file->program = file->package.program;
    file->path = file->package.model_path;
    return true;
}

bool foreign_open(struct foreign_file *file, const struct foreign_input *input,
                  struct ir_diags *diags)
{
    *file = (struct foreign_file){.path = input->path,
                                  .lock = input->text ? -1 : ir_hold_folder(input->path)};
    if (!input->text)
        return open_package(file, input->path, diags);
    if (input->size_bytes > IR_MAX_MIL_BYTES) {
        ir_report(diags, IR_ERROR, (struct ir_loc){0},
                  "%s: this is larger than the limit of %d MiB", input->path,
                  IR_MAX_MIL_BYTES >> 20);
        return false;
    }
    const struct ir_source *source =
        ir_source_create(&file->arena, input->path, input->text, input->size_bytes);
    if (file->arena.failed)
        ir_report(diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
    else
        file->program = mil_parse(source, diags);
    return file->program != NULL;
}

void foreign_close(struct foreign_file *file)
{
    for (size_t i = 0; i < file->mappings.count; i++)
        ir_file_close(&file->mappings.items[i]);
    free(file->mappings.items);
    if (file->package.program)
        mil_package_fini(&file->package);
    else
        mil_program_destroy(file->program);
    ir_unlock_folder(file->lock);
    ir_map_fini(&file->blob_index);
    ir_arena_fini(&file->arena);
}

bool foreign_parse(const struct foreign_input *input, struct ir_diags *diags)
{
    struct foreign_file file;
    bool ok = foreign_open(&file, input, diags);
    foreign_close(&file);
    return ok;
}

void foreign_mark_host_functions(struct foreign_file *file)
{
    const char *path = ir_manifest_path(&file->arena, file->path);
    struct ir_manifest *manifests;
    size_t count;
    struct ir_error ignored; /* Then it is some other JSON, or was written for another text. */
    if (file->package.program || !path || ir_path_kind(path) != IR_PATH_FILE ||
        !ir_manifest_read_sizes(&manifests, &count, path, &ignored))
        return;
    struct ir_map on_host = {0};
    bool matches = ir_manifest_check_mil(manifests, file->program, &ignored);
    for (struct ir_manifest *size = manifests; matches && size < manifests + count; size++) {
        for (size_t i = 0; i < size->program_count; i++) {
            if (!size->programs[i].on_engine)
                ir_map_put(&on_host, size->programs[i].function, size);
        }
    }
    mil_for_each_function (function, file->program)
        function->on_host = ir_map_get(&on_host, function->name) != NULL;
    ir_map_fini(&on_host);
    ir_manifests_destroy(manifests, count);
}

/* The image of a file that is absent has no path. */
static const struct ir_blob_image *find_image(struct foreign_file *file, const char *mil_path,
                                              struct ir_error *err)
{
    struct ir_blob_image *image = ir_map_get(&file->blob_index, mil_path);
    const char *relative;
    if (image || !ir_blob_relative_path(mil_path, &relative, err))
        return image;
    const char *path = ir_path_of_part(&file->arena, file->path, relative, err);
    if (!path)
        return NULL;
    struct ir_file mapping = {0};
    bool present = ir_path_kind(path) != IR_PATH_MISSING;
    if (present && !ir_file_map(&mapping, path, err))
        return NULL;

    image = ir_arena_alloc(&file->arena, sizeof *image);
    if (image && present)
        *image = (struct ir_blob_image){
            .path = path, .bytes = mapping.bytes, .size_bytes = mapping.size_bytes};
    if (!image || !ir_vec_push(&file->mappings, mapping))
        ir_file_close(&mapping);
    else if (ir_map_put(&file->blob_index, mil_path, image))
        return image;
    ir_error_set(err, "out of memory");
    return NULL;
}

static bool read_blob(void *user, const struct mil_blob *blob, const struct mil_type *type,
                      const void **out_data, struct ir_error *err)
{
    int64_t count = mil_type_count(type);
    *out_data = NULL;
    if (!ir_encodings[type->scalar].blob_code || count < 0)
        return ir_fail(err, "a blob cannot hold %s", mil_spell_type(type).text);
    const struct ir_blob_image *image = find_image(user, blob->path, err);
    return image && (!image->path || ir_blob_find(image, blob->offset, type->scalar,
                                                  (uint64_t)count, out_data, err));
}

struct mil_blob_reader foreign_blob_reader(struct foreign_file *file)
{
    return (struct mil_blob_reader){read_blob, file};
}

/* A model's functions may share one large blob file, which Apple's side would copy and hash for
 * each of them. So a bundle holds only the entries that its function reads. That also lets the
 * system's cache recognise the function when other weights have changed. */
#include "runtime/ane/bundle.h"

#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"
#include "ir/mil/text/print.h"
#include "ir/support/vec.h"

#include <stdlib.h>

struct entry {
    const void *data;
    enum ir_storage storage;
    uint64_t count, size_bytes;
    uint64_t old_offset, new_offset;
};

struct packer {
    struct ir_blob_image from;
    IR_VEC(struct entry *) entries;
    struct ir_map by_old_offset;
    struct ir_arena *arena;
    uint64_t size_bytes;
};

static struct entry *add_entry(struct packer *packer, const struct entry *found)
{
    struct entry *entry = ir_arena_copy(packer->arena, found, sizeof *found);
    if (!entry || !ir_vec_push(&packer->entries, entry))
        return NULL;
    struct ir_map_entry *slot =
        ir_map_insert(&packer->by_old_offset, &entry->old_offset, sizeof entry->old_offset);
    if (!slot)
        return NULL;
    slot->value = entry;
    entry->new_offset = ir_blob_next_offset(packer->size_bytes);
    packer->size_bytes = entry->new_offset + IR_BLOB_RECORD_BYTES + entry->size_bytes;
    return entry;
}

/* Points a constant at its place in the new file. */
static bool move_constant(struct packer *packer, struct mil_var *var, struct ir_error *err)
{
    if (!var->value || var->value->kind != MIL_BLOB)
        return true;
    struct mil_value *value = ir_arena_copy(packer->arena, var->value, sizeof *var->value);
    if (!value)
        return ir_fail_memory(err);
    struct entry found = {.storage = value->type->scalar,
                          .count = (uint64_t)mil_type_count(value->type),
                          .old_offset = value->blob.offset};
    if (!ir_blob_find(&packer->from, found.old_offset, found.storage, found.count, &found.data,
                      err))
        return ir_fail_in(err, "constant '%s'", var->name ? var->name : "(unnamed)");
    found.size_bytes = ir_storage_packed_bytes(found.storage, found.count);

    struct entry *entry =
        ir_map_find(&packer->by_old_offset, &found.old_offset, sizeof found.old_offset);
    if (!entry && !(entry = add_entry(packer, &found)))
        return ir_fail_memory(err);
    value->blob.offset = entry->new_offset;
    var->value = value;
    return true;
}

static bool move_constants(struct packer *packer, const struct mil_function *function,
                           struct ir_error *err)
{
    mil_for_each_statement (statement, &function->body) {
        for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
            struct mil_var *operand = statement->args[i].var;
            if (!operand->name && !move_constant(packer, operand, err))
                return false;
        }
        if (statement->result_count && !move_constant(packer, statement->results, err))
            return false;
    }
    return true;
}

static enum anert_status fill_blob(struct ane_bundle *bundle, const struct packer *packer,
                                   struct ir_error *err)
{
    if (!packer->entries.count)
        return ANERT_OK;
    bundle->blob_bytes = ir_blob_next_offset(packer->size_bytes);
    bundle->blob = calloc(1, bundle->blob_bytes);
    if (!bundle->blob)
        return rt_fail_memory(err);
    ir_blob_put_header(bundle->blob, (uint32_t)packer->entries.count);
    for (size_t i = 0; i < packer->entries.count; i++) {
        const struct entry *entry = packer->entries.items[i];
        ir_blob_put_record(bundle->blob, entry->new_offset, entry->storage, entry->count);
        memcpy(bundle->blob + entry->new_offset + IR_BLOB_RECORD_BYTES, entry->data,
               entry->size_bytes);
    }
    return ANERT_OK;
}

/* `copy` is ours to change. */
static enum anert_status pack(struct ane_bundle *bundle, struct mil_program *copy,
                              struct rt_blob blob, struct ir_error *err)
{
    struct packer packer = {.from = {"the weight file", blob.bytes, blob.size_bytes},
                            .arena = &copy->arena,
                            .size_bytes = IR_BLOB_HEADER_BYTES};
    enum anert_status status = move_constants(&packer, copy->functions, err)
                                   ? fill_blob(bundle, &packer, err)
                                   : ANERT_INVALID;
    free(packer.entries.items);
    ir_map_fini(&packer.by_old_offset);
    if (status != ANERT_OK)
        return status;
    mil_print(&bundle->text, copy);
    return bundle->text.failed ? rt_fail_memory(err) : ANERT_OK;
}

struct mil_program *ane_parse_text(struct ir_arena *arena, const struct ir_text *text,
                                   struct ir_error *err)
{
    struct ir_source *file =
        text->failed ? NULL : ir_source_create(arena, ANE_TEXT_FILE, text->bytes, text->length);
    if (!file) {
        ir_error_set(err, "out of memory");
        return NULL;
    }
    struct ir_diags diags = ir_diags_into_error(err);
    return mil_parse(file, &diags);
}

enum anert_status ane_bundle_init(struct ane_bundle *out, const struct rt_source *source,
                                  struct ir_error *err)
{
    *out = (struct ane_bundle){.swapped = source->swapped};
    struct ir_text alone = {0};
    mil_print_alone(&alone, source->mil, source->function, ANE_BLOB_PATH);
    struct ir_arena arena = {0};
    struct mil_program *copy = ane_parse_text(&arena, &alone, err);
    enum anert_status status = copy ? pack(out, copy, source->blob, err) : ANERT_FAILED;
    if (copy)
        mil_program_destroy(copy);
    ir_arena_fini(&arena);
    ir_text_fini(&alone);
    return status;
}

void ane_bundle_fini(struct ane_bundle *bundle)
{
    ir_text_fini(&bundle->text);
    free(bundle->blob);
}

bool ane_bundle_write(const struct ane_bundle *bundle, const char *folder, struct ir_error *err)
{
    struct ir_arena arena = {0};
    const char *blob_folder = ir_path_join(&arena, folder, ANE_BLOB_FOLDER);
    const char *text_path = ir_path_join(&arena, folder, ANE_TEXT_FILE);
    const char *blob_path = ir_path_join(&arena, folder, ANE_BLOB_FILE);
    bool ok = (!arena.failed || ir_fail_memory(err)) && ir_make_folders(blob_folder, NULL, err) &&
              ir_file_write(text_path, bundle->text.bytes, bundle->text.length, err) &&
              (!bundle->blob || ir_file_write(blob_path, bundle->blob, bundle->blob_bytes, err));
    ir_arena_fini(&arena);
    return ok || ir_fail_in(err, "cannot stage the program for Apple's compiler");
}

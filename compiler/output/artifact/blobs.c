/* Streams the entries into their files. */
#include "compiler/output/artifact/internal.h"

struct stream {
    struct ir_blob_writer writer;
    bool failed;
};

static bool append(void *user, const void *bytes, size_t size_bytes, struct ir_error *err)
{
    struct stream *stream = user;
    stream->failed = !ir_blob_append(&stream->writer, bytes, size_bytes, err);
    return !stream->failed;
}

static bool write_slot(struct artifact *a, const struct artifact_slot *slot, struct stream *stream)
{
    struct ir_deriver *deriver = slot->owner->deriver;
    if (!ir_deriver_select(deriver, slot->op, &a->err) ||
        !ir_blob_begin(&stream->writer, ir_blob_storage_of(slot->storage),
                       (uint64_t)ir_type_count(&slot->type), &a->err))
        return false;
    const struct ir_op *weight;
    for (size_t i = 0; (weight = ir_deriver_weight(deriver, i)); i++) {
        if (output_weight_origin(a->options, weight) == IR_WEIGHT_UNBOUND)
            return append(stream, NULL, artifact_slot_bytes(slot), &a->err);
    }
    if (slot->storage != ir_storage_of(slot->type.dtype) &&
        !output_watch_loss(&a->losses, deriver, slot->op, &a->err))
        return false;
    if (ir_deriver_run(deriver, slot->storage, (struct ir_byte_sink){append, stream}, &a->err))
        return true;
    weight = ir_deriver_weight(deriver, 0);
    if (!stream->failed)
        a->err_loc = weight ? weight->loc : slot->op->loc;
    return false;
}

/* The keys tell apart files of equal bytes, such as two whose weights are still unbound. */
static void name_file(struct artifact_file *file, const struct ir_blob_writer *writer)
{
    if (!writer->has_holes)
        file->digest = ir_digester_result(writer->digester);
    for (size_t i = 0; i < file->slots.count; i++) {
        const struct ir_digest *key = &file->slots.items[i]->key;
        ir_digester_add(writer->digester, key->hex, sizeof key->hex);
    }
    ir_digester_add(writer->digester, &file->for_ports, sizeof file->for_ports);
    memcpy(strrchr(file->mil_path, '-') + 1, ir_digester_result(writer->digester).hex,
           ARTIFACT_NAME_DIGITS);
}

bool artifact_write_blob(struct artifact *a, struct artifact_file *file)
{
    struct stream stream = {0};
    struct ir_writer *writer = file->writer.path ? &file->writer : NULL;
    struct ir_digester *digester = ir_digester_create();
    if (!digester)
        return ir_fail_memory(&a->err);
    bool ok =
        ir_blob_writer_init(&stream.writer, writer, digester, (uint32_t)file->slots.count, &a->err);
    uint64_t unpaged_bytes = 0;
    for (size_t i = 0; ok && i < file->slots.count; i++) {
        ok = write_slot(a, file->slots.items[i], &stream);
        output_page_out(a->options, &unpaged_bytes, ir_type_bytes(&file->slots.items[i]->type));
    }
    ok = ok && ir_blob_flush(&stream.writer, &a->err);
    if (ok)
        name_file(file, &stream.writer);
    ir_blob_writer_fini(&stream.writer);
    ir_digester_destroy(digester);
    return ok;
}

/* Checks the checkpoint against the graph's weights, and streams the entries into their files. */
#include "compiler/output/artifact/internal.h"

#define MAX_REPORTED 8

enum ir_weight_origin artifact_weight_origin(const struct artifact *a, const struct ir_op *weight)
{
    if (a->options->weights && ir_checkpoint_find(a->options->weights, weight->attrs->weight.name))
        return IR_WEIGHT_FROM_CHECKPOINT;
    return weight->attrs->weight.init == IR_INIT_NONE ? IR_WEIGHT_UNBOUND : IR_WEIGHT_FROM_INIT;
}

/* A checkpoint that gives nothing is more likely the wrong one than meant to be ignored. */
static void warn_if_unused(const struct artifact *a, const struct ir_graph *graph)
{
    const struct ir_op *first = NULL;
    ir_for_each_op (op, graph->sources) {
        if (op->opcode != IR_WEIGHT)
            continue;
        if (artifact_weight_origin(a, op) == IR_WEIGHT_FROM_CHECKPOINT)
            return;
        first = first ? first : op;
    }
    struct ir_error why;
    if (first &&
        !ir_checkpoint_require(a->options->weights, first->attrs->weight.name, first->type, &why))
        ir_report(a->options->diags, IR_WARNING, first->loc,
                  "the checkpoint has none of the graph's weights: %s", why.message);
}

static bool needs_checkpoint(const struct artifact *a, const struct ir_op *weight)
{
    enum ir_weight_origin origin = artifact_weight_origin(a, weight);
    return origin == IR_WEIGHT_FROM_CHECKPOINT ||
           (origin == IR_WEIGHT_UNBOUND && !a->options->partial_weights);
}

bool artifact_check_weights(const struct artifact *a, const struct artifact_unit *unit)
{
    struct ir_diags *diags = a->options->diags;
    int errors_before = diags->error_count;
    if (!a->options->weights)
        return true;
    ir_for_each_op (op, unit->graph->sources) {
        struct ir_error why;
        if (op->opcode != IR_WEIGHT || !needs_checkpoint(a, op) ||
            ir_checkpoint_require(a->options->weights, op->attrs->weight.name, op->type, &why))
            continue;
        if (diags->error_count - errors_before == MAX_REPORTED) {
            ir_report(diags, IR_NOTE, op->loc, "more weights do not match, from '%s' on",
                      op->attrs->weight.name);
            break;
        }
        ir_report(diags, IR_ERROR, op->loc, "%s", why.message);
    }
    if (diags->error_count == errors_before)
        warn_if_unused(a, unit->graph);
    return diags->error_count == errors_before;
}

/* The checkpoint is paged out after this much is written, so it is never resident as a whole. */
enum { PAGE_OUT_BYTES = 16 << 20 };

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
        !ir_blob_begin(&stream->writer, ir_blob_storage_of(slot->type.dtype),
                       (uint64_t)ir_type_count(&slot->type), &a->err))
        return false;
    const struct ir_op *weight;
    for (size_t i = 0; (weight = ir_deriver_weight(deriver, i)); i++) {
        if (artifact_weight_origin(a, weight) == IR_WEIGHT_UNBOUND)
            return append(stream, NULL, ir_type_bytes(&slot->type), &a->err);
    }
    if (ir_deriver_run(deriver, slot->type.dtype, (struct ir_byte_sink){append, stream}, &a->err))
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
    bool ok = ir_blob_writer_init(&stream.writer, writer, (uint32_t)file->slots.count, &a->err);
    uint64_t paged_out_at = 0;
    for (size_t i = 0; ok && i < file->slots.count; i++) {
        ok = write_slot(a, file->slots.items[i], &stream);
        if (a->options->weights && stream.writer.size_bytes - paged_out_at >= PAGE_OUT_BYTES) {
            ir_checkpoint_page_out(a->options->weights);
            paged_out_at = stream.writer.size_bytes;
        }
    }
    if (ok)
        name_file(file, &stream.writer);
    ir_blob_writer_fini(&stream.writer);
    return ok;
}

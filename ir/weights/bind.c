/* Binds new weights: every entry that depends on one is derived again, into a copy of its file or,
 * if it feeds a port, into memory of its own. The other weights that such an entry reads come from
 * their `init` if they still have those values, or from an entry that holds them as they are. */
#include "ir/weights/derive.h"
#include "ir/weights/store_private.h"

#include <stdlib.h>

#define IMAGE_ALIGNMENT 64

struct binding {
    const struct ir_store *old;
    const struct ir_checkpoint *fresh;
    struct ir_checkpoint values; /* The fresh weights, and the old ones that entries hold. */
    struct ir_map origins;       /* In the old store, by name. */
    struct ir_deriver *deriver;
    bool *is_stale; /* By entry. */
    struct ir_error *err;
};

static const char *name_of(const struct ir_op *weight)
{
    return weight->attrs->weight.name;
}

static enum ir_weight_origin old_origin(const struct binding *b, const struct ir_op *weight)
{
    return *(const enum ir_weight_origin *)ir_map_get(&b->origins, name_of(weight));
}

static bool add_fresh_weights(struct binding *b, struct ir_store *store)
{
    const struct ir_manifest *manifest = store->manifest;
    for (size_t i = 0; i < manifest->weight_count; i++) {
        const struct ir_op *weight = manifest->weights[i].op;
        const char *name = name_of(weight);
        if (!ir_map_put(&b->origins, name, &b->old->origins[i]))
            return ir_fail_memory(b->err);
        store->origins[i] = b->old->origins[i];
        if (ir_checkpoint_find(b->fresh, name)) {
            const struct ir_named_array *tensor =
                ir_checkpoint_require(b->fresh, name, weight->type, b->err);
            if (!tensor || !ir_checkpoint_add_alias(&b->values, name, tensor, b->err))
                return false;
            store->origins[i] = IR_WEIGHT_FROM_CHECKPOINT;
        } else if (store->origins[i] == IR_WEIGHT_UNBOUND && !store->hint) {
            struct ir_error why;
            ir_checkpoint_require(b->fresh, name, weight->type, &why);
            store->hint = ir_arena_strdup(&store->arena, why.message);
        }
    }
    if (b->values.tensors.count)
        return true;
    if (!manifest->weight_count)
        return ir_fail(b->err, "the model has no named weights to bind");
    ir_checkpoint_require(b->fresh, name_of(manifest->weights[0].op), manifest->weights[0].op->type,
                          b->err);
    return ir_fail_in(b->err, "none of the model's weights is among those given");
}

static bool add_stored_weights(struct binding *b)
{
    const struct ir_manifest *manifest = b->old->manifest;
    for (size_t i = 0; i < manifest->entry_count; i++) {
        const struct ir_manifest_entry *entry = &manifest->entries[i];
        const struct ir_op *op = entry->op;
        if (!op || op->opcode != IR_WEIGHT || old_origin(b, op) != IR_WEIGHT_FROM_CHECKPOINT ||
            ir_checkpoint_find(b->fresh, name_of(op)))
            continue;
        /* Of two copies, the one in fp32 gives the very results of a fresh compile. */
        bool is_exact = entry->type.dtype == IR_F32 && ir_dtype_is_float(op->type->dtype);
        if (!is_exact &&
            (entry->type.dtype != op->type->dtype || ir_checkpoint_find(&b->values, name_of(op))))
            continue;
        struct ir_tensor stored =
            ir_tensor_borrow(op->type, entry->storage, ir_store_entry(b->old, i));
        if (!ir_checkpoint_add_tensor(&b->values, name_of(op), &stored, b->err))
            return false;
    }
    return true;
}

static bool find_stale_entries(struct binding *b, struct ir_store *store)
{
    const struct ir_manifest *manifest = b->old->manifest;
    for (size_t i = 0; i < manifest->entry_count; i++) {
        if (!manifest->entries[i].op)
            continue;
        if (!ir_deriver_select(b->deriver, manifest->entries[i].op, b->err) ||
            !ir_deriver_charge(b->deriver, b->err))
            return false;
        const struct ir_op *fresh = NULL;
        const struct ir_op *lacking = NULL;
        const struct ir_op *moments = NULL;
        const struct ir_op *weight;
        for (size_t j = 0; (weight = ir_deriver_weight(b->deriver, j)); j++) {
            if (ir_checkpoint_find(b->fresh, name_of(weight)))
                fresh = weight;
            else if (!ir_checkpoint_find(&b->values, name_of(weight)) &&
                     old_origin(b, weight) != IR_WEIGHT_FROM_INIT)
                *(ir_weight_is_moments(weight) ? &moments : &lacking) = weight;
        }
        if (fresh && lacking)
            return ir_fail(
                b->err,
                "cannot bind weight '%s' without '%s': the model stores only a value that is "
                "derived from both, so give both",
                name_of(fresh), name_of(lacking));
        if (fresh && moments && !store->uncalibrated)
            store->uncalibrated = name_of(fresh);
        b->is_stale[i] = fresh != NULL;
    }
    return true;
}

static bool derive_entry(struct binding *b, const struct ir_manifest_entry *entry, void *out)
{
    return ir_deriver_select(b->deriver, entry->op, b->err) &&
           ir_deriver_fill(b->deriver, entry->storage, out, b->err);
}

static const struct ir_blob_image *derive_piece(struct binding *b,
                                                const struct ir_manifest_entry *entry)
{
    size_t size_bytes = ir_type_bytes(&entry->type);
    void *bytes = NULL;
    bool ok = posix_memalign(&bytes, IMAGE_ALIGNMENT, size_bytes) == 0 || ir_fail_memory(b->err);
    if (ok && derive_entry(b, entry, bytes))
        return ir_store_wrap(b->old->images[entry->blob]->path, bytes, size_bytes, b->err);
    free(bytes);
    return NULL;
}

/* No program needs the ports' file whole, so their entries are replaced one by one, and a swap
 * costs only as much as the weights that it brings. */
static bool rebuild_pieces(struct binding *b, struct ir_store *store)
{
    const struct ir_manifest *manifest = store->manifest;
    for (size_t step = 0; step < manifest->step_count; step++) {
        size_t i = manifest->steps[step].entry;
        if (manifest->steps[step].kind != IR_STEP_LOAD || store->pieces[i])
            continue;
        if (b->is_stale[i]) {
            b->is_stale[i] = false;
            if (!(store->pieces[i] = derive_piece(b, &manifest->entries[i])))
                return false;
        } else if ((store->pieces[i] = b->old->pieces[i])) {
            ir_store_hold(store->pieces[i]);
        }
    }
    return true;
}

/* Fills `bytes` with a file whose entries are those from `first` to before `end`. */
static bool fill_image(struct binding *b, const struct ir_blob_image *old, size_t first, size_t end,
                       char *bytes)
{
    size_t done = 0;
    for (size_t i = first; i <= end; i++) {
        if (i < end && !b->is_stale[i])
            continue;
        const struct ir_manifest_entry *entry = i < end ? &b->old->manifest->entries[i] : NULL;
        size_t unchanged_end = entry ? entry->offset + IR_BLOB_RECORD_BYTES : old->size_bytes;
        memcpy(bytes + done, (const char *)old->bytes + done, unchanged_end - done);
        if (entry && !derive_entry(b, entry, bytes + unchanged_end))
            return false;
        done = unchanged_end + (entry ? ir_entry_bytes(entry) : 0);
    }
    return true;
}

static const struct ir_blob_image *rebuild_image(struct binding *b, const struct ir_blob_image *old,
                                                 size_t first, size_t end)
{
    if (!memchr(b->is_stale + first, true, end - first)) {
        ir_store_hold(old);
        return old;
    }
    void *bytes = NULL;
    if ((posix_memalign(&bytes, IMAGE_ALIGNMENT, old->size_bytes) == 0 || ir_fail_memory(b->err)) &&
        fill_image(b, old, first, end, bytes))
        return ir_store_wrap(old->path, bytes, old->size_bytes, b->err);
    free(bytes);
    return NULL;
}

static bool rebuild_images(struct binding *b, struct ir_store *store)
{
    const struct ir_manifest *manifest = store->manifest;
    size_t end = 0;
    for (size_t blob = 0; blob < manifest->blob_count; blob++) {
        size_t first = end;
        while (end < manifest->entry_count && manifest->entries[end].blob == blob)
            end++;
        store->images[blob] = rebuild_image(b, b->old->images[blob], first, end);
        if (!store->images[blob])
            return false;
    }
    return true;
}

struct ir_store *ir_store_bind(const struct ir_store *old, const struct ir_checkpoint *checkpoint,
                               struct ir_error *err)
{
    struct ir_store *store = ir_store_create(old->manifest, err);
    struct binding b = {.old = old, .fresh = checkpoint, .err = err};
    bool ok = store && add_fresh_weights(&b, store) && add_stored_weights(&b);
    if (ok) {
        b.deriver = ir_deriver_create(old->manifest->derivation, &b.values);
        b.is_stale = calloc(old->manifest->entry_count + 1, sizeof *b.is_stale);
        ok = ((b.deriver && b.is_stale) || ir_fail_memory(err)) && find_stale_entries(&b, store) &&
             rebuild_pieces(&b, store) && rebuild_images(&b, store);
    }
    free(b.is_stale);
    ir_deriver_destroy(b.deriver);
    ir_map_fini(&b.origins);
    ir_checkpoint_fini(&b.values);
    if (ok)
        return store;
    ir_store_destroy(store);
    return NULL;
}

const char *ir_store_uncalibrated(const struct ir_store *store)
{
    return store->uncalibrated;
}

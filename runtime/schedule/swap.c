/* A swap is a transaction. It makes a new store, then gets each program that reads a changed weight
 * ready beside or in place of the old one, and only then moves the model over, which cannot fail.
 * Weights that are ports need no program: the next run copies them in. */
#include "runtime/schedule/swap.h"

#include "ir/support/suggest.h"
#include "runtime/type.h"

#include <stdlib.h>

/* What becomes of one launch. */
struct change {
    struct rt_revision revision;
    struct rt_loaded *replacement; /* NULL if its program stays as it is. */
    bool reloaded;
};

/* What becomes of one size. One that is not built has no launches. */
struct swap {
    struct rt_model *model;
    struct ir_store *store;
    struct change *changes; /* For each launch. */
    enum anert_swap way, taken;
};

static bool add_weight(struct ir_checkpoint *checkpoint, const struct anert_weight *weight,
                       struct ir_error *err)
{
    if (!weight->name || !weight->data)
        return ir_fail(err, "a weight lacks its name or its data");
    struct ir_type type;
    if (!rt_ir_type(&weight->type, &type, err))
        return ir_fail_in(err, "weight '%s'", weight->name);
    struct ir_tensor tensor = ir_tensor_borrow(&type, ir_storage_of(type.dtype), weight->data);
    return ir_checkpoint_add_tensor(checkpoint, weight->name, &tensor, err);
}

static bool fail_unknown(const struct ir_manifest *manifest, const char *name, struct ir_error *err)
{
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < manifest->weight_count; i++)
        ir_suggest(&suggestion, manifest->weights[i].op->attrs->weight.name);
    if (suggestion.best)
        return ir_fail(err, "the model has no weight '%s'; did you mean '%s'?", name,
                       suggestion.best);
    return ir_fail(err, "the model has no weight '%s'", name);
}

/* A file may hold more than one model needs. A tensor in memory that no weight takes is a mistake,
 * which would leave the weight that was meant at its old values. */
static bool check_names(const struct ir_manifest *manifest, const struct anert_weights *weights,
                        struct ir_error *err)
{
    struct ir_map known = {0};
    bool ok = true;
    for (size_t i = 0; ok && weights->count && i < manifest->weight_count; i++)
        ok = ir_map_put(&known, manifest->weights[i].op->attrs->weight.name,
                        &manifest->weights[i]) ||
             ir_fail_memory(err);
    for (size_t i = 0; ok && i < weights->count; i++) {
        const char *name = weights->tensors[i].name;
        ok = ir_map_get(&known, name) || fail_unknown(manifest, name, err);
    }
    ir_map_fini(&known);
    return ok;
}

struct ir_store *rt_bind_weights(const struct anert_device *device,
                                 const struct rt_artifact *artifact,
                                 const struct anert_weights *weights, struct ir_error *err)
{
    struct ir_checkpoint checkpoint = {0};
    bool ok = (!weights->count || rt_check_given(weights->tensors, "the array of tensors", err)) &&
              (!weights->path || ir_checkpoint_add_path(&checkpoint, weights->path, err));
    for (size_t i = 0; ok && i < weights->count; i++)
        ok = add_weight(&checkpoint, &weights->tensors[i], err);
    ok = ok && check_names(artifact->manifest, weights, err);
    struct ir_store *store = ok ? ir_store_bind(artifact->store, &checkpoint, err) : NULL;
    ir_checkpoint_fini(&checkpoint);
    if (store && ir_store_uncalibrated(store))
        rt_warn(
            device,
            "weight '%s' was calibrated, but its new values come without statistics, so they "
            "are rounded to the nearest entries, which loses more; compile again with --calibrate",
            ir_store_uncalibrated(store));
    return store;
}

/* A program may be rewritten only if all that use it, or are about to, want the same new weights.
 */
static bool is_private(const struct swap *swap, size_t index)
{
    const struct rt_launch *launch = &swap->model->launches[index];
    for (const struct rt_launch *user = launch->loaded->users; user; user = user->next_user) {
        if (user->context != launch->context || user->blob != launch->blob)
            return false;
    }
    for (size_t i = 0; i < index; i++) {
        if (swap->changes[i].replacement == launch->loaded)
            return false;
    }
    return true;
}

static enum anert_status choose_reload(const struct swap *swap, size_t index, bool *out_reload,
                                       struct ir_error *err)
{
    const struct rt_launch *launch = &swap->model->launches[index];
    const struct rt_processor *processor = launch->processor;
    *out_reload = swap->way != ANERT_SWAP_RECOMPILE && processor->backend->reload &&
                  launch->loaded && is_private(swap, index) &&
                  !rt_cache_find(launch, &swap->changes[index].revision);
    return *out_reload ? processor->backend->can_reload(processor->device, out_reload, err)
                       : ANERT_OK;
}

static void note_way(struct swap *swap, size_t index, enum anert_swap way)
{
    /* Loading a host program again costs next to nothing, however it is done. */
    if (swap->model->launches[index].source.host)
        way = ANERT_SWAP_RELOAD;
    if (way > swap->taken)
        swap->taken = way;
}

static enum anert_status prepare(struct swap *swap, size_t index, struct ir_error *err)
{
    struct rt_launch *launch = &swap->model->launches[index];
    struct change *change = &swap->changes[index];
    if (!rt_launch_revision(launch, swap->store, &change->revision, err))
        return ANERT_INVALID;
    if (strcmp(change->revision.key.hex, launch->revision.key.hex) == 0)
        return ANERT_OK;
    if (swap->way == ANERT_SWAP_INPUTS)
        return rt_fail(err, ANERT_INVALID,
                       "the new weights are compiled into '%s'; to make them inputs, compile the "
                       "model with --weight-inputs",
                       launch->source.function->name);
    bool reload;
    enum anert_status status = choose_reload(swap, index, &reload, err);
    if (status != ANERT_OK)
        return status;
    change->reloaded = reload && rt_cache_reload(launch, &change->revision, err) == ANERT_OK;
    if (change->reloaded) {
        change->replacement = launch->loaded;
    } else {
        if (reload)
            rt_warn(swap->model->device, "recompiling, since a reload failed: %s", err->message);
        status = rt_cache_load(launch, &change->revision, &change->replacement, err);
        reload =
            status == ANERT_OK && change->replacement->last_reloaded == swap->model->device->clock;
    }
    note_way(swap, index, reload ? ANERT_SWAP_RELOAD : ANERT_SWAP_RECOMPILE);
    return status;
}

/* A program that will not take its old weights back is unloaded, and the next run loads it anew. */
static void roll_back(const struct swap *swap)
{
    for (size_t i = 0; swap->changes && i < swap->model->launch_count; i++) {
        struct rt_launch *launch = &swap->model->launches[i];
        struct ir_error ignored;
        if (swap->changes[i].reloaded && launch->loaded)
            rt_cache_reload(launch, &launch->revision, &ignored);
    }
}

/* Leaves the old store in the swap. */
static void commit(struct swap *swap)
{
    struct rt_model *model = swap->model;
    struct ir_store *old = model->artifact->store;
    for (size_t i = 0; i < model->launch_count; i++) {
        model->launches[i].revision = swap->changes[i].revision;
        if (swap->changes[i].replacement)
            rt_cache_assign(&model->launches[i], swap->changes[i].replacement);
    }
    for (size_t i = 0; i < model->actions.count; i++) {
        struct rt_action *action = &model->actions.items[i];
        if (action->kind == RT_ACTION_FILL)
            action->stale |=
                ir_store_entry(old, action->entry) != ir_store_entry(swap->store, action->entry);
    }
    model->artifact->store = swap->store;
    swap->store = old;
}

static enum anert_status prepare_size(struct swap *swap, const struct anert_weights *weights,
                                      struct ir_error *err)
{
    swap->store = rt_bind_weights(swap->model->device, swap->model->artifact, weights, err);
    if (!swap->store)
        return ANERT_INVALID;
    swap->changes = calloc(swap->model->launch_count + 1, sizeof *swap->changes);
    enum anert_status status = swap->changes ? ANERT_OK : rt_fail_memory(err);
    for (size_t i = 0; status == ANERT_OK && i < swap->model->launch_count; i++)
        status = prepare(swap, i, err);
    return status;
}

static enum anert_status transact(struct swap *swaps, size_t count,
                                  const struct anert_weights *weights, struct ir_error *err)
{
    struct anert_device *device = swaps->model->device;
    device->clock++;
    for (size_t i = 0; i < count; i++)
        rt_model_claim_programs(swaps[i].model);
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < count; i++)
        status = prepare_size(&swaps[i], weights, err);
    for (size_t i = 0; i < count; i++) {
        if (status == ANERT_OK)
            commit(&swaps[i]);
        else
            roll_back(&swaps[i]);
    }
    rt_cache_sweep(device);
    return status;
}

enum anert_status rt_swap_weights(struct rt_model *sizes, size_t size_count,
                                  const struct anert_weights *weights, enum anert_swap way,
                                  enum anert_swap *out_way, struct ir_error *err)
{
    if (!rt_check_given(weights, "the set of weights", err))
        return ANERT_INVALID;
    if ((unsigned)way > ANERT_SWAP_RECOMPILE)
        return rt_fail(err, ANERT_INVALID, "%d is not a way to swap", (int)way);
    struct swap *swaps = calloc(size_count, sizeof *swaps);
    if (!swaps)
        return rt_fail_memory(err);
    for (size_t i = 0; i < size_count; i++)
        swaps[i] = (struct swap){.model = &sizes[i], .way = way};
    enum anert_status status = transact(swaps, size_count, weights, err);
    enum anert_swap taken = ANERT_SWAP_INPUTS;
    for (size_t i = 0; i < size_count; i++) {
        taken = swaps[i].taken > taken ? swaps[i].taken : taken;
        if (swaps[i].store)
            ir_store_destroy(swaps[i].store);
        free(swaps[i].changes);
    }
    free(swaps);
    if (status == ANERT_OK && out_way)
        *out_way = taken;
    return status;
}

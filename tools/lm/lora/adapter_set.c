/* Adapters on a device, and switching between them by binding their buffers. */
#include "tools/lm/lora/adapter_set.h"

#include "ir/support/text.h"
#include "tools/lm/hub/hub.h"
#include "tools/lm/lora/layout.h"

#include <stdlib.h>

struct slot {
    const char *name, *folder;
    struct lora_adapter adapter;   /* Until it is on the device. */
    struct anert_buffer **buffers; /* One for each layer. */
};

struct lora_adapter_set {
    const struct lm_model *model;
    struct lora_layout layout; /* Of rank 0 in an adapter set that takes no adapters. */
    double scale;
    struct lm_session *session;
    IR_VEC(struct slot) slots; /* The first is LORA_OFF, whose buffers are zeros. */
    size_t selected;
    struct ir_arena arena;
};

static bool find_slot(const struct lora_adapter_set *set, const char *name, size_t *out_index)
{
    for (*out_index = 0; *out_index < set->slots.count; ++*out_index) {
        const struct slot *slot = &set->slots.items[*out_index];
        if (strcmp(slot->name, name) == 0 || (slot->folder && strcmp(slot->folder, name) == 0))
            return true;
    }
    return false;
}

static struct slot *push_slot(struct lora_adapter_set *set, const char *name, struct ir_error *err)
{
    size_t taken;
    if (find_slot(set, name, &taken)) {
        ir_error_set(err, "the adapter name '%s' is taken; give another, as in NAME=DIR", name);
        return NULL;
    }
    struct slot slot = {.name = ir_arena_strdup(&set->arena, name)};
    slot.buffers =
        ir_arena_array(&set->arena, (size_t)set->model->layers, sizeof(struct anert_buffer *));
    if (slot.name && slot.buffers && ir_vec_push(&set->slots, slot))
        return &set->slots.items[set->slots.count - 1];
    (void)ir_fail_memory(err);
    return NULL;
}

static void pop_slot(struct lora_adapter_set *set)
{
    struct slot *slot = &set->slots.items[--set->slots.count];
    for (int64_t layer = 0; layer < set->model->layers; layer++)
        anert_buffer_release(slot->buffers[layer]);
    lora_adapter_fini(&slot->adapter);
}

/* A folder with '=' in its own name is not split. */
static const char *folder_in(const char *spelling)
{
    const char *equals = strchr(spelling, '=');
    bool named = equals && equals > spelling && ir_path_kind(spelling) == IR_PATH_MISSING;
    return named ? equals + 1 : spelling;
}

static const char *name_in(struct ir_arena *arena, const char *spelling)
{
    const char *folder = folder_in(spelling);
    if (folder != spelling)
        return ir_arena_strndup(arena, spelling, (size_t)(folder - spelling) - 1);
    size_t length = strlen(folder);
    while (length > 1 && folder[length - 1] == '/')
        length--;
    const char *trimmed = ir_arena_strndup(arena, folder, length);
    return trimmed ? ir_path_name(trimmed) : NULL;
}

/* Adds a slot, which is the caller's to remove if reading fails. */
static bool read_slot(struct lora_adapter_set *set, const char *spelling, struct ir_error *err)
{
    const char *name = name_in(&set->arena, spelling);
    const char *given = ir_arena_strdup(&set->arena, folder_in(spelling));
    if (!name || !given)
        return ir_fail_memory(err);
    struct slot *slot = push_slot(set, name, err);
    const char *folder = slot ? hub_resolve(&set->arena, given, HUB_ADAPTER, err) : NULL;
    if (!folder)
        return false;
    slot->folder = given;
    return lora_adapter_read(&slot->adapter, set->model, folder, err);
}

static bool check_rank(const char *label, int64_t rank, int64_t max_rank, struct ir_error *err)
{
    return rank <= max_rank ||
           ir_fail(err, "%s has rank %lld, but the model takes at most %lld; use --max-rank %lld",
                   label, (long long)rank, (long long)max_rank, (long long)rank);
}

static bool fill(struct lora_adapter_set *set, const struct lora_adapter_set_options *options,
                 struct ir_error *err)
{
    if (!push_slot(set, LORA_OFF, err))
        return false;
    if (!options->adapter_count && !options->max_rank)
        return true;
    /* Few distinct ranks mean few compiles, and most adapters share the default's. */
    int64_t rank = options->max_rank ? options->max_rank : LORA_DEFAULT_MAX_RANK;
    for (size_t i = 0; i < options->adapter_count; i++) {
        if (!read_slot(set, options->adapters[i], err))
            return false;
        const struct slot *slot = &set->slots.items[i + 1];
        while (!options->max_rank && rank < slot->adapter.rank)
            rank *= 2;
        if (!check_rank(slot->folder, slot->adapter.rank, rank, err))
            return false;
    }
    return lora_layout_init(&set->layout, set->model, NULL, rank, 1, &set->arena, err);
}

struct lora_adapter_set *lora_adapter_set_create(const struct lm_model *model,
                                                 const struct lora_adapter_set_options *options,
                                                 struct ir_error *err)
{
    struct lora_adapter_set *set = calloc(1, sizeof *set);
    if (!set) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    set->model = model;
    set->scale = options->scale;
    if (fill(set, options, err))
        return set;
    lora_adapter_set_destroy(set);
    return NULL;
}

void lora_adapter_set_destroy(struct lora_adapter_set *set)
{
    if (!set)
        return;
    while (set->slots.count)
        pop_slot(set);
    free(set->slots.items);
    ir_arena_fini(&set->arena);
    free(set);
}

void lora_adapter_set_params(const struct lora_adapter_set *set, struct lm_session_options *options)
{
    options->params = set->layout.params;
    options->param_count = set->layout.rank ? LORA_PARAM_COUNT : 0;
}

static bool upload_layer(const struct lora_adapter_set *set, const struct lora_adapter *adapter,
                         int64_t layer, float *packed, struct anert_buffer **out_buffer,
                         struct ir_error *err)
{
    struct anert_error cause;
    struct anert_buffer *zeros = set->slots.items[0].buffers[layer];
    size_t size_bytes = (size_t)set->layout.count * sizeof *packed;
    if (!lora_pack(&set->layout, adapter, layer, set->scale, packed, err))
        return false;
    if (anert_buffer_create_like(zeros, out_buffer, &cause) != ANERT_OK ||
        anert_buffer_write(*out_buffer, NULL, ANERT_F32, packed, size_bytes, &cause) != ANERT_OK)
        return ir_fail(err, "%s", cause.message);
    return true;
}

static bool upload(const struct lora_adapter_set *set, struct slot *slot,
                   const struct lora_adapter *adapter, struct ir_error *err)
{
    const char *label = slot->folder ? slot->folder : slot->name;
    if (!check_rank(label, adapter->rank, set->layout.rank, err))
        return false;
    float *packed = malloc((size_t)set->layout.count * sizeof *packed);
    bool ok = packed || ir_fail_memory(err);
    for (int64_t layer = 0; ok && layer < set->model->layers; layer++)
        ok = upload_layer(set, adapter, layer, packed, &slot->buffers[layer], err);
    free(packed);
    return ok || ir_fail_in(err, "%s", label);
}

/* For a slot that read_slot has filled. */
static bool move_to_device(const struct lora_adapter_set *set, struct slot *slot,
                           struct ir_error *err)
{
    bool ok = upload(set, slot, &slot->adapter, err);
    lora_adapter_fini(&slot->adapter);
    return ok;
}

static bool bind_slot(const struct lora_adapter_set *set, size_t index, struct ir_error *err)
{
    for (int64_t layer = 0; layer < set->model->layers; layer++) {
        if (!lm_session_bind(set->session, lora_input_name(layer).text,
                             set->slots.items[index].buffers[layer], err))
            return false;
    }
    return true;
}

static bool switch_to(struct lora_adapter_set *set, size_t index, struct ir_error *err)
{
    if (index == set->selected)
        return true;
    if (!bind_slot(set, index, err)) {
        struct ir_error ignored; /* Buffers that were bound before need nothing new. */
        bind_slot(set, set->selected, &ignored);
        return false;
    }
    set->selected = index;
    lm_session_rewind(set->session, 0);
    return true;
}

bool lora_adapter_set_attach(struct lora_adapter_set *set, struct lm_session *session,
                             struct ir_error *err)
{
    set->session = session;
    if (!set->layout.rank)
        return true;
    struct anert_buffer **zeros = set->slots.items[0].buffers;
    for (int64_t layer = 0; layer < set->model->layers; layer++) {
        zeros[layer] = lm_session_buffer(session, lora_input_name(layer).text, err);
        if (!zeros[layer])
            return false;
    }
    for (size_t i = 1; i < set->slots.count; i++) {
        if (!move_to_device(set, &set->slots.items[i], err))
            return false;
    }
    return switch_to(set, set->slots.count > 1 ? 1 : 0, err);
}

bool lora_adapter_set_add(struct lora_adapter_set *set, const char *name,
                          const struct lora_adapter *adapter, struct ir_error *err)
{
    struct slot *slot = push_slot(set, name, err);
    if (!slot)
        return false;
    if (upload(set, slot, adapter, err))
        return true;
    pop_slot(set);
    return false;
}

static bool refuse_name(const struct lora_adapter_set *set, const char *name, struct ir_error *err)
{
    struct ir_text names = {0};
    for (size_t i = 0; i < set->slots.count; i++)
        ir_text_printf(&names, "%s%s", i ? ", " : "", set->slots.items[i].name);
    ir_error_set(err, "no adapter or folder is called '%s'; the choices are %s", name,
                 ir_text_string(&names));
    ir_text_fini(&names);
    return false;
}

bool lora_adapter_set_check_name(const struct lora_adapter_set *set, const char *name,
                                 struct ir_error *err)
{
    size_t index;
    return find_slot(set, name, &index) || refuse_name(set, name, err);
}

bool lora_adapter_set_select(struct lora_adapter_set *set, const char *name, struct ir_error *err)
{
    size_t index;
    if (find_slot(set, name, &index))
        return switch_to(set, index, err);
    if (!set->layout.rank)
        return ir_fail(err, "the model was opened with no room for an adapter; start again with "
                            "--adapter or --max-rank");
    if (!strpbrk(name, "/=") && ir_path_kind(name) == IR_PATH_MISSING)
        return refuse_name(set, name, err);
    bool ok = read_slot(set, name, err) && move_to_device(set, &set->slots.items[index], err) &&
              switch_to(set, index, err);
    if (!ok && set->slots.count > index)
        pop_slot(set);
    return ok;
}

const char *lora_adapter_set_selected(const struct lora_adapter_set *set)
{
    return set->slots.items[set->selected].name;
}

int64_t lora_adapter_set_max_rank(const struct lora_adapter_set *set)
{
    return set->layout.rank;
}

const char *lora_adapter_set_name(const struct lora_adapter_set *set, size_t index)
{
    return index < set->slots.count ? set->slots.items[index].name : NULL;
}

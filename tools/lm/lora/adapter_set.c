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

struct lora_rack {
    const struct lm_model *model;
    struct lora_layout layout; /* Of rank 0 in a rack that takes no adapters. */
    double scale;
    struct lm_session *session;
    IR_VEC(struct slot) slots; /* The first is LORA_OFF, whose buffers are zeros. */
    size_t selected;
    struct ir_arena arena;
};

static bool find_slot(const struct lora_rack *rack, const char *name, size_t *out_index)
{
    for (*out_index = 0; *out_index < rack->slots.count; ++*out_index) {
        const struct slot *slot = &rack->slots.items[*out_index];
        if (strcmp(slot->name, name) == 0 || (slot->folder && strcmp(slot->folder, name) == 0))
            return true;
    }
    return false;
}

static struct slot *push_slot(struct lora_rack *rack, const char *name, struct ir_error *err)
{
    size_t taken;
    if (find_slot(rack, name, &taken)) {
        ir_error_set(err, "the adapter name '%s' is taken; give another, as in NAME=DIR", name);
        return NULL;
    }
    struct slot slot = {.name = ir_arena_strdup(&rack->arena, name)};
    slot.buffers =
        ir_arena_array(&rack->arena, (size_t)rack->model->layers, sizeof(struct anert_buffer *));
    if (slot.name && slot.buffers && ir_vec_push(&rack->slots, slot))
        return &rack->slots.items[rack->slots.count - 1];
    (void)ir_fail_memory(err);
    return NULL;
}

static void pop_slot(struct lora_rack *rack)
{
    struct slot *slot = &rack->slots.items[--rack->slots.count];
    for (int64_t layer = 0; layer < rack->model->layers; layer++)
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
static bool read_slot(struct lora_rack *rack, const char *spelling, struct ir_error *err)
{
    const char *name = name_in(&rack->arena, spelling);
    const char *given = ir_arena_strdup(&rack->arena, folder_in(spelling));
    if (!name || !given)
        return ir_fail_memory(err);
    struct slot *slot = push_slot(rack, name, err);
    const char *folder = slot ? hub_resolve(&rack->arena, given, HUB_ADAPTER, err) : NULL;
    if (!folder)
        return false;
    slot->folder = given;
    return lora_adapter_read(&slot->adapter, rack->model, folder, err);
}

static bool check_rank(const char *label, int64_t rank, int64_t max_rank, struct ir_error *err)
{
    return rank <= max_rank ||
           ir_fail(err, "%s has rank %lld, but the model takes at most %lld; use --max-rank %lld",
                   label, (long long)rank, (long long)max_rank, (long long)rank);
}

static bool fill(struct lora_rack *rack, const struct lora_rack_options *options,
                 struct ir_error *err)
{
    if (!push_slot(rack, LORA_OFF, err))
        return false;
    if (!options->adapter_count && !options->max_rank)
        return true;
    /* Few distinct ranks mean few compiles, and most adapters share the default's. */
    int64_t rank = options->max_rank ? options->max_rank : LORA_DEFAULT_MAX_RANK;
    for (size_t i = 0; i < options->adapter_count; i++) {
        if (!read_slot(rack, options->adapters[i], err))
            return false;
        const struct slot *slot = &rack->slots.items[i + 1];
        while (!options->max_rank && rank < slot->adapter.rank)
            rank *= 2;
        if (!check_rank(slot->folder, slot->adapter.rank, rank, err))
            return false;
    }
    return lora_layout_init(&rack->layout, rack->model, NULL, rank, 1, &rack->arena, err);
}

struct lora_rack *lora_rack_create(const struct lm_model *model,
                                   const struct lora_rack_options *options, struct ir_error *err)
{
    struct lora_rack *rack = calloc(1, sizeof *rack);
    if (!rack) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    rack->model = model;
    rack->scale = options->scale;
    if (fill(rack, options, err))
        return rack;
    lora_rack_destroy(rack);
    return NULL;
}

void lora_rack_destroy(struct lora_rack *rack)
{
    if (!rack)
        return;
    while (rack->slots.count)
        pop_slot(rack);
    free(rack->slots.items);
    ir_arena_fini(&rack->arena);
    free(rack);
}

void lora_rack_params(const struct lora_rack *rack, struct lm_session_options *options)
{
    options->params = rack->layout.params;
    options->param_count = rack->layout.rank ? LORA_PARAM_COUNT : 0;
}

static bool upload_layer(const struct lora_rack *rack, const struct lora_adapter *adapter,
                         int64_t layer, float *packed, struct anert_buffer **out_buffer,
                         struct ir_error *err)
{
    struct anert_error cause;
    struct anert_buffer *zeros = rack->slots.items[0].buffers[layer];
    size_t size_bytes = (size_t)rack->layout.count * sizeof *packed;
    if (!lora_pack(&rack->layout, adapter, layer, rack->scale, packed, err))
        return false;
    if (anert_buffer_create_like(zeros, out_buffer, &cause) != ANERT_OK ||
        anert_buffer_write(*out_buffer, NULL, ANERT_F32, packed, size_bytes, &cause) != ANERT_OK)
        return ir_fail(err, "%s", cause.message);
    return true;
}

static bool upload(const struct lora_rack *rack, struct slot *slot,
                   const struct lora_adapter *adapter, struct ir_error *err)
{
    const char *label = slot->folder ? slot->folder : slot->name;
    if (!check_rank(label, adapter->rank, rack->layout.rank, err))
        return false;
    float *packed = malloc((size_t)rack->layout.count * sizeof *packed);
    bool ok = packed || ir_fail_memory(err);
    for (int64_t layer = 0; ok && layer < rack->model->layers; layer++)
        ok = upload_layer(rack, adapter, layer, packed, &slot->buffers[layer], err);
    free(packed);
    return ok || ir_fail_in(err, "%s", label);
}

/* For a slot that read_slot has filled. */
static bool move_to_device(const struct lora_rack *rack, struct slot *slot, struct ir_error *err)
{
    bool ok = upload(rack, slot, &slot->adapter, err);
    lora_adapter_fini(&slot->adapter);
    return ok;
}

static bool bind_slot(const struct lora_rack *rack, size_t index, struct ir_error *err)
{
    for (int64_t layer = 0; layer < rack->model->layers; layer++) {
        if (!lm_session_bind(rack->session, lora_input_name(layer).text,
                             rack->slots.items[index].buffers[layer], err))
            return false;
    }
    return true;
}

static bool switch_to(struct lora_rack *rack, size_t index, struct ir_error *err)
{
    if (index == rack->selected)
        return true;
    if (!bind_slot(rack, index, err)) {
        struct ir_error ignored; /* Buffers that were bound before need nothing new. */
        bind_slot(rack, rack->selected, &ignored);
        return false;
    }
    rack->selected = index;
    lm_session_rewind(rack->session, 0);
    return true;
}

bool lora_rack_attach(struct lora_rack *rack, struct lm_session *session, struct ir_error *err)
{
    rack->session = session;
    if (!rack->layout.rank)
        return true;
    struct anert_buffer **zeros = rack->slots.items[0].buffers;
    for (int64_t layer = 0; layer < rack->model->layers; layer++) {
        zeros[layer] = lm_session_buffer(session, lora_input_name(layer).text, err);
        if (!zeros[layer])
            return false;
    }
    for (size_t i = 1; i < rack->slots.count; i++) {
        if (!move_to_device(rack, &rack->slots.items[i], err))
            return false;
    }
    return switch_to(rack, rack->slots.count > 1 ? 1 : 0, err);
}

bool lora_rack_add(struct lora_rack *rack, const char *name, const struct lora_adapter *adapter,
                   struct ir_error *err)
{
    struct slot *slot = push_slot(rack, name, err);
    if (!slot)
        return false;
    if (upload(rack, slot, adapter, err))
        return true;
    pop_slot(rack);
    return false;
}

static bool refuse_name(const struct lora_rack *rack, const char *name, struct ir_error *err)
{
    struct ir_text names = {0};
    for (size_t i = 0; i < rack->slots.count; i++)
        ir_text_printf(&names, "%s%s", i ? ", " : "", rack->slots.items[i].name);
    ir_error_set(err, "no adapter or folder is called '%s'; the choices are %s", name,
                 ir_text_string(&names));
    ir_text_fini(&names);
    return false;
}

bool lora_rack_select(struct lora_rack *rack, const char *name, struct ir_error *err)
{
    size_t index;
    if (find_slot(rack, name, &index))
        return switch_to(rack, index, err);
    if (!rack->layout.rank)
        return ir_fail(err, "the model was opened with no room for an adapter; start again with "
                            "--adapter or --max-rank");
    if (!strpbrk(name, "/=") && ir_path_kind(name) == IR_PATH_MISSING)
        return refuse_name(rack, name, err);
    bool ok = read_slot(rack, name, err) && move_to_device(rack, &rack->slots.items[index], err) &&
              switch_to(rack, index, err);
    if (!ok && rack->slots.count > index)
        pop_slot(rack);
    return ok;
}

const char *lora_rack_selected(const struct lora_rack *rack)
{
    return rack->slots.items[rack->selected].name;
}

int64_t lora_rack_max_rank(const struct lora_rack *rack)
{
    return rack->layout.rank;
}

const char *lora_rack_name(const struct lora_rack *rack, size_t index)
{
    return index < rack->slots.count ? rack->slots.items[index].name : NULL;
}

/* Decides which entries the blob files hold, and where. Values with one key share an entry, so the
 * layout is the same under any weights. */
#include "compiler/output/artifact/internal.h"
#include "compiler/output/keys.h"

#include <stdlib.h>

#define ENGINE_LIMIT_BYTES UINT64_C(2000000000) /* weight-size */
#define MAX_STEM_BYTES 64
#define MAX_KEPT_ELEMENTS 32768

/* What is known of a static op. */
struct facts {
    bool charged;   /* The work of deriving it has been counted. */
    size_t kept_in; /* The last batch that has a copy of this weight. */
};

/* A need, reduced to what decides the stored bytes. */
struct item {
    struct artifact_need need;
    const struct ir_op *op;
    struct ir_digest key;
    struct artifact_slot *slot;
};

struct layout {
    struct artifact *a;
    struct artifact_unit *unit;
    struct output_derivation *derivations;
    struct facts *facts;       /* By op id. */
    IR_VEC(struct item) items; /* Those that go into one file together. */
    size_t batch;              /* Counts such sets of items, from 1. */
};

static bool add_item(struct layout *l, struct artifact_need need)
{
    const struct ir_op *op = output_stored_op(need.value, need.storage);
    struct ir_digest key = output_stored_key(l->derivations, op, need.storage);
    return ir_vec_push(&l->items, (struct item){need, op, key, NULL});
}

static bool is_small_vector(const struct ir_type *type)
{
    int long_axes = 0;
    for (int axis = 0; axis < type->rank; axis++)
        long_axes += type->dims[axis] > 1;
    return long_axes <= 1 && ir_type_count(type) <= MAX_KEPT_ELEMENTS;
}

/* Selects an item's value in the deriver, and counts its work unless that has been done. */
static bool select_item(struct layout *l, const struct ir_op *op)
{
    bool charged = l->facts[op->id].charged;
    l->facts[op->id].charged = true;
    if (ir_deriver_select(l->unit->deriver, op, &l->a->err) &&
        (charged || ir_deriver_charge(l->unit->deriver, &l->a->err)))
        return true;
    l->a->err_loc = op->loc;
    return false;
}

/* Keeps a copy of each gain or bias that is folded into another weight, so that the other can be
 * replaced by itself. */
static bool add_kept_weights(struct layout *l)
{
    struct ir_deriver *deriver = l->unit->deriver;
    l->batch++;
    for (size_t i = 0, count = l->items.count; i < count; i++) {
        if (!select_item(l, l->items.items[i].op))
            return false;
        if (l->items.items[i].op->opcode == IR_NONZEROS) /* Its vector is no gain. */
            continue;
        const struct ir_op *weight;
        for (size_t j = 0;
             ir_deriver_weight(deriver, 1) && (weight = ir_deriver_weight(deriver, j)); j++) {
            struct facts *facts = &l->facts[weight->id];
            if (facts->kept_in == l->batch)
                continue;
            facts->kept_in = l->batch;
            if (ir_dtype_is_float(weight->type->dtype) && is_small_vector(weight->type) &&
                !ir_weight_is_moments(weight) &&
                !add_item(l, (struct artifact_need){weight, IR_STORE_F32, NULL}))
                return false;
        }
    }
    return true;
}

static struct ir_type stored_type(const struct item *item)
{
    struct ir_type type = *item->need.value->type;
    if (ir_storage_is_float(item->need.storage))
        type.dtype = ir_storage_dtype(item->need.storage);
    return type;
}

/* The name must be safe in a MIL string and on any file system. */
char *artifact_blob_path(struct ir_arena *arena, const char *model_path)
{
    const char *name = ir_path_name(model_path);
    size_t length = strlen(name) - (ir_path_has_suffix(name, ".mil") ? strlen(".mil") : 0);
    char *stem = ir_arena_strndup(arena, name, length < MAX_STEM_BYTES ? length : MAX_STEM_BYTES);
    if (!stem)
        return NULL;
    for (char *at = stem; *at; at++) {
        bool is_letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');
        if (!is_letter && !strchr(at == stem ? "0123456789" : "0123456789-.", *at))
            *at = '_';
    }
    return ir_arena_printf(arena,
                           IR_BLOB_PATH_PREFIX ARTIFACT_BLOB_FOLDER "/%s-%0*d" ARTIFACT_BLOB_SUFFIX,
                           *stem ? stem : "model", ARTIFACT_NAME_DIGITS, 0);
}

static struct artifact_file *add_file(struct artifact *a, bool for_ports)
{
    struct artifact_file *file = ir_arena_alloc(&a->arena, sizeof *file);
    if (!file)
        return NULL;
    file->index = a->files.count;
    file->for_ports = for_ports;
    file->size_bytes = IR_BLOB_HEADER_BYTES;
    file->mil_path = artifact_blob_path(&a->arena, a->units[0].mil_path);
    return file->mil_path && ir_vec_push(&a->files, file) ? file : NULL;
}

/* An upper bound: it counts an item that comes twice twice, and a full gap ahead of each record. */
static uint64_t growth_bytes(const struct layout *l, const struct artifact_file *file)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < l->items.count; i++) {
        const struct artifact_need *need = &l->items.items[i].need;
        uint64_t count = (uint64_t)ir_type_count(need->value->type);
        if (!ir_map_get(&file->slots_by_key, l->items.items[i].key.hex))
            bytes +=
                UINT64_C(2) * IR_BLOB_RECORD_BYTES + ir_storage_packed_bytes(need->storage, count);
    }
    return bytes;
}

/* Of the files that have room for the items, the one that holds most of them already. */
static struct artifact_file *choose_file(const struct layout *l, bool for_ports)
{
    uint64_t limit =
        l->a->options->blob_limit_bytes ? l->a->options->blob_limit_bytes : ENGINE_LIMIT_BYTES;
    struct artifact_file *best = NULL;
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < l->a->files.count; i++) {
        struct artifact_file *file = l->a->files.items[i];
        uint64_t growth = file->for_ports == for_ports ? growth_bytes(l, file) : UINT64_MAX;
        if (growth < least && (for_ports || !growth || file->size_bytes + growth <= limit)) {
            best = file;
            least = growth;
        }
    }
    return best ? best : add_file(l->a, for_ports);
}

static struct artifact_slot *add_slot(struct layout *l, struct artifact_file *file,
                                      const struct item *item)
{
    struct artifact_slot *slot = ir_arena_alloc(&l->a->arena, sizeof *slot);
    if (!slot)
        return NULL;
    *slot = (struct artifact_slot){.key = item->key,
                                   .file = file,
                                   .offset = ir_blob_next_offset(file->size_bytes),
                                   .type = stored_type(item),
                                   .storage = item->need.storage,
                                   .owner = l->unit,
                                   .op = item->op};
    file->size_bytes = slot->offset + IR_BLOB_RECORD_BYTES + artifact_slot_bytes(slot);
    return ir_map_put(&file->slots_by_key, slot->key.hex, slot) && ir_vec_push(&file->slots, slot)
               ? slot
               : NULL;
}

static bool place_item(struct layout *l, struct artifact_file *file, struct item *item)
{
    struct artifact_slot *slot = ir_map_get(&file->slots_by_key, item->key.hex);
    item->slot = slot = slot ? slot : add_slot(l, file, item);
    if (!slot)
        return false;
    if (item->need.blob)
        *item->need.blob = (struct mil_blob){file->mil_path, slot->offset};
    if (slot->last_user == l->unit)
        return true;
    slot->last_user = l->unit;
    return ir_vec_push(
        &l->unit->uses,
        (struct artifact_use){slot, l->derivations[item->op->id].has_weights ? item->op : NULL});
}

static bool place_items(struct layout *l, bool for_ports)
{
    if (!l->items.count)
        return true;
    struct artifact_file *file = add_kept_weights(l) ? choose_file(l, for_ports) : NULL;
    bool ok = file != NULL;
    for (size_t i = 0; ok && i < l->items.count; i++)
        ok = place_item(l, file, &l->items.items[i]);
    return ok;
}

/* Until it is placed, a BLOBFILE's offset is the index of its need. */
bool artifact_note_need(struct artifact_unit *unit, const struct ir_op *value,
                        enum ir_storage storage, struct mil_blob *blob)
{
    *blob = (struct mil_blob){.offset = unit->needs.count};
    return ir_vec_push(&unit->needs, (struct artifact_need){value, storage, blob});
}

static bool add_value(struct layout *l, const struct mil_value *value)
{
    return value->kind != MIL_BLOB || add_item(l, l->unit->needs.items[value->blob.offset]);
}

/* The parts of a compressed constant are written in place. */
static bool place_function(struct layout *l, const struct mil_function *function)
{
    l->items.count = 0;
    mil_for_each_statement (statement, &function->body) {
        if (statement->opcode == MIL_CONST && !add_value(l, statement->results->value))
            return false;
        uint32_t count = statement->arg_count + statement->attr_count;
        for (uint32_t i = 0; i < count && mil_is_constant(statement); i++)
            if (!statement->args[i].var->name && !add_value(l, statement->args[i].var->value))
                return false;
    }
    return place_items(l, false);
}

static bool is_loaded(const struct ir_op *value)
{
    ir_for_each_use (use, value) {
        enum ir_opcode user = use->user->opcode;
        if (user == IR_PORT_IN || user == IR_OUTPUT || use->user->region->kind == IR_REGION_GLUE)
            return ir_is_static(value);
    }
    return false;
}

/* Weights that the schedule loads get a file of their own, so that replacing them leaves the
 * files of the functions alone, and with them the compiled programs. */
static bool place_loaded(struct layout *l, bool with_weights)
{
    const struct ir_region *regions[] = {l->unit->graph->sources, l->unit->graph->derived};
    l->items.count = 0;
    for (size_t i = 0; i < IR_COUNT_OF(regions); i++) {
        ir_for_each_op (op, regions[i]) {
            if (l->derivations[op->id].has_weights == with_weights && is_loaded(op) &&
                !add_item(l, (struct artifact_need){op, ir_storage_of(op->type->dtype), NULL}))
                return false;
        }
    }
    size_t count = l->items.count;
    if (!place_items(l, with_weights))
        return false;
    for (size_t i = 0; i < count; i++)
        l->unit->loaded[l->items.items[i].need.value->id] = l->items.items[i].slot;
    return true;
}

static bool check_total_size(struct artifact *a, const struct ir_graph *graph)
{
    double total_bytes = 0;
    for (size_t i = 0; i < a->files.count; i++)
        total_bytes += (double)a->files.items[i]->size_bytes;
    if (output_check_total_size(total_bytes, &a->err))
        return true;
    a->err_loc = graph->loc;
    return false;
}

bool artifact_lay_out(struct artifact *a, struct artifact_unit *unit)
{
    size_t op_count = unit->graph->op_id_limit + 1;
    struct layout l = {.a = a, .unit = unit, .facts = calloc(op_count, sizeof *l.facts)};
    unit->loaded = calloc(op_count, sizeof(struct artifact_slot *));
    unit->deriver = ir_deriver_create(unit->graph, a->options->weights);
    l.derivations = output_derivations(unit->graph);
    bool ok = l.facts && l.derivations && unit->loaded && unit->deriver;
    mil_for_each_function (function, unit->mil)
        ok = ok && place_function(&l, function);
    ok = ok && place_loaded(&l, false) && place_loaded(&l, true);
    free(l.facts);
    free(l.items.items);
    free(l.derivations);
    if (!ok && !a->err.message[0])
        return ir_fail_memory(&a->err);
    return ok && check_total_size(a, unit->graph);
}

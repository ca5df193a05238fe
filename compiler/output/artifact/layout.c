/* Decides which entries the blob files hold, and where.
 *
 * Two values share an entry when they are derived alike: by the same ops, from the same named
 * weights and from equal constants. Weights that merely have equal values stay apart, since either
 * can be replaced later. No value is looked at, so the layout is the same under any weights. */
#include "compiler/output/artifact/internal.h"

#include "ir/limits.h"

#include <stdlib.h>

#define ENGINE_LIMIT_BYTES UINT64_C(2000000000) /* weight-size */
#define MAX_STEM_BYTES 64
#define MAX_KEPT_ELEMENTS 32768

/* What is known of a static op. */
struct facts {
    struct ir_digest key;
    bool has_weights;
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
    struct facts *facts; /* By op id. */
    struct ir_text scratch;
    IR_VEC(struct item) items; /* Those that go into one file together. */
    size_t batch;              /* Counts such sets of items, from 1. */
};

static void add_int(struct ir_text *text, int64_t value)
{
    ir_text_append(text, (const char *)&value, sizeof value);
}

static void add_ints(struct ir_text *text, const int64_t *items, int count)
{
    add_int(text, count);
    ir_text_append(text, (const char *)items, (size_t)count * sizeof *items);
}

static void add_digest(struct ir_text *text, struct ir_digest digest)
{
    ir_text_append(text, digest.hex, sizeof digest.hex);
}

static struct ir_digest take_digest(struct ir_text *text)
{
    struct ir_digest digest = ir_digest_of(ir_text_string(text), text->length);
    text->length = 0;
    return digest;
}

static struct ir_digest digest_constant(const struct ir_op *constant)
{
    return ir_digest_of(constant->attrs->constant.data, ir_type_bytes(constant->type));
}

static void add_attr(struct ir_text *text, const struct ir_op *op, const struct ir_attr_info *field)
{
    const void *at = ir_attr_field(op->attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
    case IR_ATTR_REAL:
        ir_text_append(text, at, sizeof(int64_t));
        break;
    case IR_ATTR_BOOL:
        add_int(text, *(const bool *)at);
        break;
    case IR_ATTR_INTS:
        add_ints(text, ((const struct ir_ints *)at)->at, ((const struct ir_ints *)at)->count);
        break;
    case IR_ATTR_STRING:
        ir_text_append(text, *(const char *const *)at, strlen(*(const char *const *)at) + 1);
        break;
    case IR_ATTR_CHOICE:
        add_int(text, *(const int *)at);
        break;
    case IR_ATTR_DTYPE:
    case IR_ATTR_TYPE:
        break; /* The result's type says the same. */
    case IR_ATTR_DATA:
        add_digest(text, digest_constant(op));
        break;
    }
}

static void learn_facts(struct layout *l, const struct ir_region *region)
{
    ir_for_each_op (op, region) {
        const struct ir_op_info *info = &ir_op_table[op->opcode];
        struct facts *facts = &l->facts[op->id];
        facts->has_weights = op->opcode == IR_WEIGHT;
        ir_text_puts(&l->scratch, info->name);
        add_int(&l->scratch, op->type->dtype);
        add_ints(&l->scratch, op->type->dims, op->type->rank);
        for (int i = 0; i < info->attrs->count; i++)
            add_attr(&l->scratch, op, &info->attrs->fields[i]);
        for (int i = 0; i < op->operand_count; i++) {
            const struct facts *operand = &l->facts[ir_operand(op, i)->id];
            add_digest(&l->scratch, operand->key);
            facts->has_weights |= operand->has_weights;
        }
        facts->key = take_digest(&l->scratch);
    }
}

/* An entry has no shape, and storing it converts it. */
static const struct ir_op *strip(const struct ir_op *op, enum ir_dtype dtype)
{
    while (op->opcode == IR_RESHAPE ||
           (op->opcode == IR_CAST && op->type->dtype == dtype && ir_dtype_is_float(dtype)))
        op = ir_operand(op, 0);
    return op;
}

static bool add_item(struct layout *l, struct artifact_need need)
{
    const struct ir_op *op = strip(need.value, need.dtype);
    add_digest(&l->scratch, op->opcode == IR_CONST ? digest_constant(op) : l->facts[op->id].key);
    add_int(&l->scratch, op->type->dtype);
    add_int(&l->scratch, need.dtype);
    return ir_vec_push(&l->items, (struct item){need, op, take_digest(&l->scratch), NULL});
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
        const struct ir_op *weight;
        for (size_t j = 0;
             ir_deriver_weight(deriver, 1) && (weight = ir_deriver_weight(deriver, j)); j++) {
            struct facts *facts = &l->facts[weight->id];
            if (facts->kept_in == l->batch)
                continue;
            facts->kept_in = l->batch;
            if (ir_dtype_is_float(weight->type->dtype) && is_small_vector(weight->type) &&
                !add_item(l, (struct artifact_need){weight, IR_F32, NULL}))
                return false;
        }
    }
    return true;
}

static struct ir_type stored_type(const struct item *item)
{
    struct ir_type type = *item->need.value->type;
    type.dtype = item->need.dtype;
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
        struct ir_type type = stored_type(&l->items.items[i]);
        if (!ir_map_get(&file->slots_by_key, l->items.items[i].key.hex))
            bytes += UINT64_C(2) * IR_BLOB_RECORD_BYTES + ir_type_bytes(&type);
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
                                   .owner = l->unit,
                                   .op = item->op};
    file->size_bytes = slot->offset + IR_BLOB_RECORD_BYTES + ir_type_bytes(&slot->type);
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
        (struct artifact_use){slot, l->facts[item->op->id].has_weights ? item->op : NULL});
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
bool artifact_note_need(struct artifact_unit *unit, const struct ir_op *value, enum ir_dtype dtype,
                        struct mil_blob *blob)
{
    *blob = (struct mil_blob){.offset = unit->needs.count};
    return ir_vec_push(&unit->needs, (struct artifact_need){value, dtype, blob});
}

static bool place_function(struct layout *l, const struct mil_function *function)
{
    l->items.count = 0;
    mil_for_each_statement (statement, &function->body) {
        const struct mil_value *value =
            statement->opcode == MIL_CONST ? statement->results->value : NULL;
        if (value && value->kind == MIL_BLOB &&
            !add_item(l, l->unit->needs.items[value->blob.offset]))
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
            if (l->facts[op->id].has_weights == with_weights && is_loaded(op) &&
                !add_item(l, (struct artifact_need){op, op->type->dtype, NULL}))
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
    if (total_bytes <= IR_MAX_BLOB_BYTES)
        return true;
    a->err_loc = graph->loc;
    return ir_fail(&a->err, "the weights take %.0f GiB, which is more than the limit of %d GiB",
                   total_bytes / (1 << 30), (int)(IR_MAX_BLOB_BYTES >> 30));
}

bool artifact_lay_out(struct artifact *a, struct artifact_unit *unit)
{
    size_t op_count = unit->graph->op_id_limit + 1;
    struct layout l = {.a = a, .unit = unit, .facts = calloc(op_count, sizeof *l.facts)};
    unit->loaded = calloc(op_count, sizeof(struct artifact_slot *));
    unit->deriver = ir_deriver_create(unit->graph, a->options->weights);
    bool ok = l.facts && unit->loaded && unit->deriver;
    if (ok) {
        learn_facts(&l, unit->graph->sources);
        learn_facts(&l, unit->graph->derived);
    }
    mil_for_each_function (function, unit->mil)
        ok = ok && place_function(&l, function);
    ok = ok && place_loaded(&l, false) && place_loaded(&l, true) && !l.scratch.failed;
    free(l.facts);
    free(l.items.items);
    ir_text_fini(&l.scratch);
    if (!ok && !a->err.message[0])
        return ir_fail_memory(&a->err);
    return ok && check_total_size(a, unit->graph);
}

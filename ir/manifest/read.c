/* Reads a manifest. It is user input, so whatever the runtime relies on is checked here. Each list
 * is read after those that it points into. */
#include "ir/format/blob.h"
#include "ir/format/json.h"
#include "ir/manifest/graph_json.h"
#include "ir/manifest/manifest.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define MAX_FILE_BYTES (INT64_C(1) << 48)

struct reader {
    struct ir_manifest *m;
    struct ir_error *err;
    struct ir_arena scratch;
    struct ir_op **ops; /* The list "derivation". */
    size_t op_count;
    const struct ir_op *last_weight;
    bool *is_set;        /* By tensor, as the schedule goes. */
    struct ir_map names; /* The items of the last list, by name. */
};

/* Reads one item into `out`, which follows the `index` items before it. */
typedef bool read_item(struct reader *r, const json_t *json, size_t index, void *out);

/* Returns the items, or NULL on failure. `out_count` grows as they are read. */
static void *read_list(struct reader *r, const json_t *object, const char *key, size_t item_bytes,
                       read_item *read, size_t *out_count)
{
    const json_t *list;
    if (!ir_json_list(object, key, &list, r->err))
        return NULL;
    char *items = ir_arena_array(&r->m->arena, json_array_size(list) + 1, item_bytes);
    if (!items) {
        ir_error_set(r->err, "out of memory");
        return NULL;
    }
    ir_map_fini(&r->names);
    for (size_t i = 0; i < json_array_size(list); *out_count = ++i) {
        if (!read(r, json_array_get(list, i), i, items + i * item_bytes)) {
            ir_error_prefix(r->err, "%s[%zu]", key, i);
            return NULL;
        }
    }
    return items;
}

#define READ_LIST(r, object, key, items, count, read) \
    (((items) = read_list(r, object, key, sizeof(__typeof__(*(items))), read, &(count))) != NULL)

static bool keep(struct reader *r, const char *text, const char **out)
{
    *out = ir_arena_strdup(&r->m->arena, text);
    return *out || ir_fail_memory(r->err);
}

static bool read_string(struct reader *r, const json_t *object, const char *key, const char **out)
{
    return ir_json_string(object, key, out, r->err) && keep(r, *out, out);
}

/* A string that no other item of the list has, and the first member of its item. */
static bool read_name(struct reader *r, const json_t *object, const char *key, const char **out)
{
    if (!read_string(r, object, key, out))
        return false;
    if (ir_map_get(&r->names, *out))
        return ir_fail(r->err, "'%s' is listed twice", *out);
    return ir_map_put(&r->names, *out, (void *)out) || ir_fail_memory(r->err);
}

static bool read_digest(struct reader *r, const json_t *object, const char *key,
                        struct ir_digest *out)
{
    const char *hex;
    if (!ir_json_string(object, key, &hex, r->err))
        return false;
    if (strlen(hex) != sizeof out->hex - 1 || hex[strspn(hex, "0123456789abcdef")])
        return ir_fail(r->err, "'%s' must be %zu hexadecimal digits", key, sizeof out->hex - 1);
    memcpy(out->hex, hex, sizeof out->hex);
    return true;
}

static bool read_label(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    return json_is_string(json) ? keep(r, json_string_value(json), out)
                                : ir_fail(r->err, "expected a string");
}

static bool read_call(struct reader *r, const json_t *json, size_t index, void *out)
{
    struct ir_manifest_call *call = out;
    int64_t line, column;
    if (!read_string(r, json, "func", &call->callee) ||
        !ir_json_index(json, "source", r->m->source_count, &call->source, r->err) ||
        !ir_json_int(json, "line", 0, UINT32_MAX, &line, r->err) ||
        !ir_json_int(json, "column", 0, UINT32_MAX, &column, r->err))
        return false;
    call->line = (uint32_t)line;
    call->column = (uint32_t)column;
    call->caller = IR_NO_CALL;
    return !json_object_get(json, "caller") ||
           ir_json_index(json, "caller", index, &call->caller, r->err);
}

static bool read_tensor(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    return ir_json_type(json, out, r->err);
}

static bool read_value(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_manifest_value *value = out;
    struct ir_type type;
    return read_name(r, json, "name", &value->name) && ir_json_type(json, &type, r->err) &&
           ir_json_index(json, "tensor", r->m->tensor_count, &value->tensor, r->err) &&
           (ir_type_equal(&type, &r->m->tensors[value->tensor]) ||
            ir_fail(r->err, "it is %s, but its tensor is %s", ir_spell_type(&type).text,
                    ir_spell_type(&r->m->tensors[value->tensor]).text));
}

static bool read_input(struct reader *r, const json_t *json, size_t index, void *out)
{
    const json_t *state = json_object_get(json, "state");
    ((struct ir_manifest_value *)out)->state = json_is_true(state);
    return read_value(r, json, index, out) &&
           (!state || json_is_boolean(state) || ir_fail(r->err, "'state' must be true or false"));
}

static bool check_states(struct reader *r)
{
    const struct ir_manifest *m = r->m;
    bool ok = true;
    for (size_t i = 0; ok && i < m->input_count; i++) {
        const struct ir_manifest_value *input = &m->inputs[i];
        const struct ir_manifest_value *next = ir_map_get(&r->names, input->name);
        ok = !input->state ||
             (next && ir_type_equal(&m->tensors[input->tensor], &m->tensors[next->tensor])) ||
             ir_fail(r->err, "the state '%s' needs an output of its name and type", input->name);
    }
    return ok;
}

static bool read_port(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_manifest_port *port = out;
    if (!read_name(r, json, "port", &port->name) || !read_string(r, json, "value", &port->value) ||
        !ir_json_type(json, &port->type, r->err))
        return false;
    int64_t row = port->type.rank ? port->type.dims[port->type.rank - 1] : 1;
    if (!ir_json_int(json, "width", 1, row, &port->width, r->err) ||
        !ir_json_int(json, "surface_bytes", 0, MAX_FILE_BYTES, &port->surface_bytes, r->err) ||
        !ir_json_index(json, "tensor", r->m->tensor_count, &port->tensor, r->err))
        return false;
    const struct ir_type *tensor = &r->m->tensors[port->tensor];
    if (ir_type_count(&port->type) / row * port->width != ir_type_count(tensor))
        return ir_fail(r->err, "a port %s of width %" PRId64 " cannot carry %s",
                       ir_spell_type(&port->type).text, port->width, ir_spell_type(tensor).text);
    return !port->surface_bytes || (size_t)port->surface_bytes >= ir_type_bytes(&port->type) ||
           ir_fail(r->err, "'surface_bytes' is too small for %s", ir_spell_type(&port->type).text);
}

static bool read_program(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_manifest_program *p = out;
    int device;
    if (!ir_json_choice(json, "device", ir_device_names, &device, r->err))
        return false;
    p->on_engine = device != 0;
    return read_string(r, json, "function", &p->function) &&
           read_string(r, json, "name", &p->name) &&
           read_string(r, json, "locations", &p->locations) &&
           (!json_object_get(json, "calls") || read_string(r, json, "calls", &p->calls)) &&
           READ_LIST(r, json, "inputs", p->inputs, p->input_count, read_port) &&
           READ_LIST(r, json, "outputs", p->outputs, p->output_count, read_port) &&
           (p->output_count || ir_fail(r->err, "'outputs' is empty"));
}

static bool read_op(struct reader *r, const json_t *json, size_t index, void *out)
{
    struct ir_op **op = out;
    *op = ir_static_op_from_json(r->m->derivation, json, op - index, index, r->err);
    return *op != NULL;
}

static const struct ir_op *next_weight(const struct reader *r)
{
    const struct ir_op *op =
        r->last_weight ? r->last_weight->next : r->m->derivation->sources->first;
    while (op && op->opcode != IR_WEIGHT)
        op = op->next;
    return op;
}

static bool read_weight(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    const char *name;
    int origin;
    if (!ir_json_string(json, "name", &name, r->err) ||
        !ir_json_choice(json, "origin", ir_weight_origin_names, &origin, r->err))
        return false;
    const struct ir_op *op = next_weight(r);
    if (!op || strcmp(op->attrs->weight.name, name) != 0)
        return ir_fail(r->err, "'%s' is not the next weight in 'derivation'", name);
    if (origin == IR_WEIGHT_FROM_INIT && op->attrs->weight.init == IR_INIT_NONE)
        return ir_fail(r->err, "'%s' has no init", name);
    *(struct ir_manifest_weight *)out =
        (struct ir_manifest_weight){op, (enum ir_weight_origin)origin};
    r->last_weight = op;
    return true;
}

static bool read_blob(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_manifest_blob *blob = out;
    int64_t size;
    if (!read_name(r, json, "path", &blob->path) ||
        (json_object_get(json, "digest") && !read_digest(r, json, "digest", &blob->digest)) ||
        !ir_json_int(json, "bytes", IR_BLOB_HEADER_BYTES, MAX_FILE_BYTES, &size, r->err))
        return false;
    blob->size_bytes = (uint64_t)size;
    return ir_path_is_confined(blob->path) ||
           ir_fail(r->err, "the path '%s' must stay inside the model's folder", blob->path);
}

static uint64_t entry_end(const struct ir_manifest_entry *entry)
{
    return entry->offset + IR_BLOB_RECORD_BYTES + ir_entry_bytes(entry);
}

static bool read_storage(struct reader *r, const json_t *json, struct ir_manifest_entry *entry)
{
    const char *name;
    entry->storage = ir_storage_of(entry->type.dtype);
    if (!json_object_get(json, "storage"))
        return true;
    if (!read_string(r, json, "storage", &name))
        return false;
    for (enum ir_storage row = 0; row < IR_STORAGE_COUNT; row++) {
        const struct ir_encoding *encoding = &ir_encodings[row];
        if (strcmp(name, encoding->name) == 0 && encoding->blob_code && encoding->bits <= 8 &&
            !ir_storage_is_float(row) && !ir_dtype_is_float(entry->type.dtype)) {
            entry->storage = row;
            return true;
        }
    }
    return ir_fail(r->err, "%s cannot be stored as '%s'", ir_spell_type(&entry->type).text, name);
}

static bool read_entry(struct reader *r, const json_t *json, size_t index, void *out)
{
    struct ir_manifest_entry *entry = out;
    int64_t offset;
    if (!ir_json_index(json, "blob", r->m->blob_count, &entry->blob, r->err) ||
        !ir_json_int(json, "offset", IR_BLOB_HEADER_BYTES, MAX_FILE_BYTES, &offset, r->err) ||
        !ir_json_type(json, &entry->type, r->err) || !read_storage(r, json, entry))
        return false;
    entry->offset = (uint64_t)offset;
    if (ir_blob_next_offset(entry->offset) != entry->offset)
        return ir_fail(r->err, "'offset' must be a multiple of 64");
    if (entry_end(entry) > r->m->blobs[entry->blob].size_bytes)
        return ir_fail(r->err, "it reaches past the end of %s", r->m->blobs[entry->blob].path);
    if (index && (entry[-1].blob == entry->blob ? entry_end(entry - 1) > entry->offset
                                                : entry[-1].blob > entry->blob))
        return ir_fail(r->err, "it must lie after the entry before it");

    size_t position;
    if (!json_object_get(json, "derivation"))
        return true;
    if (!ir_json_index(json, "derivation", r->op_count, &position, r->err))
        return false;
    entry->op = r->ops[position];
    return ir_type_count(entry->op->type) == ir_type_count(&entry->type) ||
           ir_fail(r->err, "it is %s, but its derivation gives %s",
                   ir_spell_type(&entry->type).text, ir_spell_type(entry->op->type).text);
}

static bool read_compressed(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_compressed_weight *weight = out;
    int64_t elements, bytes, error = -1;
    if (!read_string(r, json, "name", &weight->name) ||
        !read_string(r, json, "form", &weight->form) ||
        !ir_json_int(json, "elements", 1, MAX_FILE_BYTES, &elements, r->err) ||
        !ir_json_int(json, "bytes", 0, MAX_FILE_BYTES, &bytes, r->err) ||
        (json_object_get(json, "error_ppm") &&
         !ir_json_int(json, "error_ppm", 0, INT64_MAX, &error, r->err)))
        return false;
    weight->elements = (uint64_t)elements;
    weight->size_bytes = (uint64_t)bytes;
    weight->error = error < 0 ? NAN : (double)error / 1e6;
    weight->product_error = NAN;
    return true;
}

static bool use_tensor(struct reader *r, size_t tensor)
{
    return r->is_set[tensor] || ir_fail(r->err, "tensor %zu is read before it is set", tensor);
}

static bool set_tensor(struct reader *r, size_t tensor)
{
    if (r->is_set[tensor])
        return ir_fail(r->err, "tensor %zu is set twice", tensor);
    r->is_set[tensor] = true;
    return true;
}

static bool read_run(struct reader *r, const json_t *json, struct ir_manifest_step *step)
{
    if (!ir_json_index(json, "program", r->m->program_count, &step->program, r->err))
        return false;
    const struct ir_manifest_program *program = &r->m->programs[step->program];
    bool ok = true;
    for (size_t i = 0; ok && i < program->input_count; i++)
        ok = use_tensor(r, program->inputs[i].tensor);
    for (size_t i = 0; ok && i < program->output_count; i++)
        ok = set_tensor(r, program->outputs[i].tensor);
    return ok;
}

static bool read_load(struct reader *r, const json_t *json, struct ir_manifest_step *step)
{
    if (!ir_json_index(json, "entry", r->m->entry_count, &step->entry, r->err))
        return false;
    const struct ir_type *entry = &r->m->entries[step->entry].type;
    if (r->m->entries[step->entry].storage != ir_storage_of(entry->dtype))
        return ir_fail(r->err, "entry %zu is packed, so only a program can read it", step->entry);
    const struct ir_type *result = &r->m->tensors[step->result];
    return (entry->dtype == result->dtype && ir_type_count(entry) == ir_type_count(result)) ||
           ir_fail(r->err, "an entry %s cannot give %s", ir_spell_type(entry).text,
                   ir_spell_type(result).text);
}

static bool read_operand(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    *(size_t *)out = (size_t)json_integer_value(json);
    return ir_json_is_index(json, r->m->tensor_count)
               ? use_tensor(r, *(size_t *)out)
               : ir_fail(r->err, "expected the index of a tensor");
}

/* A join or a part: either way, the operands are like the result but for one axis. */
static bool read_glue(struct reader *r, const json_t *json, struct ir_manifest_step *step)
{
    const struct ir_type *result = &r->m->tensors[step->result];
    if (!READ_LIST(r, json, "operands", step->operands, step->operand_count, read_operand) ||
        !ir_json_int(json, "axis", 0, result->rank - 1, &step->axis, r->err))
        return false;
    int64_t wanted = result->dims[step->axis];
    int64_t total = 0;
    for (size_t i = 0; i < step->operand_count; i++) {
        struct ir_type operand = r->m->tensors[step->operands[i]];
        total += operand.dims[step->axis];
        operand.dims[step->axis] = wanted;
        if (!ir_type_equal(&operand, result))
            return ir_fail(r->err, "tensor %zu does not fit the result, %s", step->operands[i],
                           ir_spell_type(result).text);
    }
    if (step->kind == IR_STEP_JOIN)
        return total == wanted ||
               ir_fail(r->err, "the operands do not add up to %s", ir_spell_type(result).text);
    return (step->operand_count == 1 || ir_fail(r->err, "a part has one operand")) &&
           ir_json_int(json, "start", 0, total - wanted, &step->start, r->err);
}

static bool read_step(struct reader *r, const json_t *json, size_t index, void *out)
{
    (void)index;
    struct ir_manifest_step *step = out;
    int kind;
    if (!ir_json_choice(json, "step", ir_step_names, &kind, r->err))
        return false;
    step->kind = (enum ir_step_kind)kind;
    if (step->kind == IR_STEP_RUN)
        return read_run(r, json, step);
    return ir_json_index(json, "result", r->m->tensor_count, &step->result, r->err) &&
           (step->kind == IR_STEP_LOAD ? read_load(r, json, step) : read_glue(r, json, step)) &&
           set_tensor(r, step->result);
}

static bool read_schedule(struct reader *r, const json_t *json)
{
    struct ir_manifest *m = r->m;
    r->is_set = ir_arena_array(&r->scratch, m->tensor_count + 1, sizeof *r->is_set);
    if (!r->is_set)
        return ir_fail_memory(r->err);
    for (size_t i = 0; i < m->input_count; i++) {
        if (!set_tensor(r, m->inputs[i].tensor))
            return ir_fail_in(r->err, "inputs[%zu]", i);
    }
    if (!READ_LIST(r, json, "schedule", m->steps, m->step_count, read_step))
        return false;
    for (size_t i = 0; i < m->tensor_count; i++) {
        if (!r->is_set[i])
            return ir_fail(r->err, "the schedule never sets tensor %zu", i);
    }
    return true;
}

static bool read_weights(struct reader *r, const json_t *json)
{
    struct ir_manifest *m = r->m;
    m->derivation = ir_graph_create("derivation");
    return (m->derivation || ir_fail_memory(r->err)) &&
           READ_LIST(r, json, "derivation", r->ops, r->op_count, read_op) &&
           READ_LIST(r, json, "weights", m->weights, m->weight_count, read_weight) &&
           (!next_weight(r) ||
            ir_fail(r->err, "'weights' lacks '%s'", next_weight(r)->attrs->weight.name)) &&
           READ_LIST(r, json, "blobs", m->blobs, m->blob_count, read_blob) &&
           READ_LIST(r, json, "entries", m->entries, m->entry_count, read_entry) &&
           (!json_object_get(json, "compressed") ||
            READ_LIST(r, json, "compressed", m->compressed, m->compressed_count, read_compressed));
}

static bool check_format(const json_t *json, struct ir_error *err)
{
    int64_t format;
    if (!ir_json_int(json, "format", 1, INT64_MAX, &format, err))
        return ir_fail_in(err, "not an anec manifest");
    return format <= IR_MANIFEST_FORMAT ||
           ir_fail(err,
                   "the manifest has format %" PRId64
                   ", which is newer than the format %d that this "
                   "version reads; upgrade anec, or compile the model again",
                   format, IR_MANIFEST_FORMAT);
}

static bool read_all(struct reader *r, const json_t *json)
{
    struct ir_manifest *m = r->m;
    return read_string(r, json, "graph", &m->graph_name) &&
           read_digest(r, json, "mil_digest", &m->mil_digest) &&
           read_string(r, json, "target", &m->target) &&
           (!json_object_get(json, "route") || read_string(r, json, "route", &m->route)) &&
           READ_LIST(r, json, "allowed_rules", m->allowed_rules, m->allowed_rule_count,
                     read_label) &&
           READ_LIST(r, json, "sources", m->sources, m->source_count, read_label) &&
           (!json_object_get(json, "calls") ||
            READ_LIST(r, json, "calls", m->calls, m->call_count, read_call)) &&
           READ_LIST(r, json, "tensors", m->tensors, m->tensor_count, read_tensor) &&
           READ_LIST(r, json, "inputs", m->inputs, m->input_count, read_input) &&
           READ_LIST(r, json, "outputs", m->outputs, m->output_count, read_value) &&
           check_states(r) &&
           READ_LIST(r, json, "programs", m->programs, m->program_count, read_program) &&
           (m->program_count || ir_fail(r->err, "'programs' is empty")) && read_weights(r, json) &&
           read_schedule(r, json);
}

static bool read_model(struct ir_manifest *out, const json_t *json, bool is_size,
                       struct ir_error *err)
{
    struct reader r = {.m = out, .err = err};
    bool ok = (!is_size || read_string(&r, json, "size", &out->size)) && read_all(&r, json);
    ir_map_fini(&r.names);
    ir_arena_fini(&r.scratch);
    return ok;
}

/* One MIL text serves all sizes, and a caller feeds them all alike. */
static bool check_size(const struct ir_manifest *size, const struct ir_manifest *first,
                       struct ir_error *err)
{
    bool alike = size->input_count == first->input_count &&
                 size->output_count == first->output_count &&
                 strcmp(size->mil_digest.hex, first->mil_digest.hex) == 0;
    return alike || ir_fail(err, "its digest, or its number of inputs or outputs, is not that of "
                                 "the first size");
}

static bool read_sizes(struct ir_manifest **out, size_t *out_count, const json_t *json,
                       struct ir_error *err)
{
    bool has_sizes =
        json_integer_value(json_object_get(json, "format")) > 1 && json_object_get(json, "sizes");
    const json_t *list = NULL;
    if (has_sizes && !ir_json_list(json, "sizes", &list, err))
        return false;
    size_t count = has_sizes ? json_array_size(list) : 1;
    if (!count)
        return ir_fail(err, "'sizes' is empty");
    struct ir_manifest *sizes = *out = calloc(count, sizeof **out);
    if (!sizes)
        return ir_fail_memory(err);
    *out_count = count;
    if (!has_sizes)
        return read_model(sizes, json, false, err);
    for (size_t i = 0; i < count; i++) {
        if (!read_model(&sizes[i], json_array_get(list, i), true, err) ||
            !check_size(&sizes[i], sizes, err))
            return ir_fail_in(err, "sizes[%zu]", i);
    }
    return true;
}

bool ir_manifest_read_sizes(struct ir_manifest **out, size_t *out_count, const char *path,
                            struct ir_error *err)
{
    *out = NULL;
    *out_count = 0;
    json_t *json = ir_json_read_file(path, err);
    bool ok = json && ((check_format(json, err) && read_sizes(out, out_count, json, err)) ||
                       ir_fail_in(err, "%s", path));
    json_decref(json);
    if (!ok) {
        ir_manifests_destroy(*out, *out_count);
        *out = NULL;
        *out_count = 0;
    }
    return ok;
}

bool ir_manifest_read(struct ir_manifest *out, const char *path, struct ir_error *err)
{
    *out = (struct ir_manifest){0};
    struct ir_manifest *sizes;
    size_t count;
    if (!ir_manifest_read_sizes(&sizes, &count, path, err))
        return false;
    if (count == 1)
        *out = *sizes;
    ir_manifests_destroy(sizes, count == 1 ? 0 : count);
    return count == 1 || ir_fail(err, "%s: the model has %zu sizes, and not one", path, count);
}

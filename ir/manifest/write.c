/* Writes a manifest with one item of each list to a line. Only one item exists as JSON at a time.
 */
#include "ir/format/json.h"
#include "ir/manifest/graph_json.h"
#include "ir/manifest/manifest.h"

#include <stdlib.h>

struct writer {
    const struct ir_manifest *manifest;
    struct ir_text *out;
    int indent;          /* Of the members. */
    uint32_t *positions; /* In the list "derivation", by op id. */
};

static json_t *with_int(json_t *object, const char *key, uint64_t value)
{
    return ir_json_with(object, key, json_integer((json_int_t)value));
}

static void write_key(struct writer *w, const char *key)
{
    ir_text_printf(w->out, ",\n%*s\"%s\": ", w->indent, "", key);
}

static void write_member(struct writer *w, const char *key, json_t *value)
{
    write_key(w, key);
    ir_json_append(w->out, value);
}

static void write_labels(struct writer *w, const char *key, const char *const *labels, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = ir_json_with_item(list, ir_json_from_label(labels[i]));
    write_member(w, key, list);
}

static void write_list(struct writer *w, const char *key, size_t count,
                       json_t *(*item)(const struct writer *w, size_t index))
{
    write_key(w, key);
    ir_text_putc(w->out, '[');
    for (size_t i = 0; i < count; i++)
        ir_json_append_line(w->out, i, w->indent + 2, item(w, i));
    ir_text_putc(w->out, ']');
}

static json_t *value_json(const struct writer *w, const struct ir_manifest_value *value)
{
    json_t *json = ir_json_with_type(json_pack("{ss}", "name", value->name),
                                     &w->manifest->tensors[value->tensor]);
    json = with_int(json, "tensor", value->tensor);
    return value->state ? ir_json_with(json, "state", json_true()) : json;
}

static json_t *input_json(const struct writer *w, size_t index)
{
    return value_json(w, &w->manifest->inputs[index]);
}

static json_t *output_json(const struct writer *w, size_t index)
{
    return value_json(w, &w->manifest->outputs[index]);
}

static json_t *tensor_json(const struct writer *w, size_t index)
{
    return ir_json_with_type(json_object(), &w->manifest->tensors[index]);
}

static void write_ports(struct writer *w, const char *key, const struct ir_manifest_port *ports,
                        size_t count)
{
    ir_text_printf(w->out, ",\n%*s\"%s\": [", w->indent + 3, "", key);
    for (size_t i = 0; i < count; i++) {
        json_t *json = json_pack("{ss so}", "port", ports[i].name, "value",
                                 ir_json_from_label(ports[i].value));
        json = ir_json_with_type(json, &ports[i].type);
        json = with_int(json, "surface_bytes", (uint64_t)ports[i].surface_bytes);
        json = with_int(json, "width", (uint64_t)ports[i].width);
        ir_json_append_line(w->out, i, w->indent + 5, with_int(json, "tensor", ports[i].tensor));
    }
    ir_text_putc(w->out, ']');
}

static void write_programs(struct writer *w)
{
    write_key(w, "programs");
    ir_text_putc(w->out, '[');
    for (size_t i = 0; i < w->manifest->program_count; i++) {
        const struct ir_manifest_program *program = &w->manifest->programs[i];
        ir_text_printf(w->out, "%s\n%*s{\"function\": ", i ? "," : "", w->indent + 2, "");
        ir_json_append(w->out, json_string(program->function));
        ir_text_printf(w->out,
                       ", \"device\": \"%s\", \"name\": ", ir_device_names[program->on_engine]);
        ir_json_append(w->out, ir_json_from_label(program->name));
        write_ports(w, "inputs", program->inputs, program->input_count);
        write_ports(w, "outputs", program->outputs, program->output_count);
        /* These grow with the graph and need no escapes, so they go round jansson. */
        ir_text_printf(w->out, ",\n%*s\"locations\": \"", w->indent + 3, "");
        ir_text_puts(w->out, program->locations);
        if (program->calls) {
            ir_text_printf(w->out, "\",\n%*s\"calls\": \"", w->indent + 3, "");
            ir_text_puts(w->out, program->calls);
        }
        ir_text_puts(w->out, "\"}");
    }
    ir_text_putc(w->out, ']');
}

static json_t *call_json(const struct writer *w, size_t index)
{
    const struct ir_manifest_call *call = &w->manifest->calls[index];
    json_t *json = json_pack("{so sI sI sI}", "func", ir_json_from_label(call->callee), "source",
                             (json_int_t)call->source, "line", (json_int_t)call->line, "column",
                             (json_int_t)call->column);
    return call->caller == IR_NO_CALL ? json : with_int(json, "caller", call->caller);
}

static json_t *step_json(const struct writer *w, size_t index)
{
    const struct ir_manifest_step *step = &w->manifest->steps[index];
    json_t *json = json_pack("{ss}", "step", ir_step_names[step->kind]);
    if (step->kind == IR_STEP_RUN)
        return with_int(json, "program", step->program);
    json = with_int(json, "result", step->result);
    if (step->kind == IR_STEP_LOAD)
        return with_int(json, "entry", step->entry);
    json_t *operands = json_array();
    for (size_t i = 0; i < step->operand_count; i++)
        operands = ir_json_with_item(operands, json_integer((json_int_t)step->operands[i]));
    json = with_int(ir_json_with(json, "operands", operands), "axis", (uint64_t)step->axis);
    return step->kind == IR_STEP_PART ? with_int(json, "start", (uint64_t)step->start) : json;
}

static json_t *weight_json(const struct writer *w, size_t index)
{
    const struct ir_manifest_weight *weight = &w->manifest->weights[index];
    return json_pack("{ss ss}", "name", weight->op->attrs->weight.name, "origin",
                     ir_weight_origin_names[weight->origin]);
}

static json_t *blob_json(const struct writer *w, size_t index)
{
    const struct ir_manifest_blob *blob = &w->manifest->blobs[index];
    return json_pack("{ss sI ss*}", "path", blob->path, "bytes", (json_int_t)blob->size_bytes,
                     "digest", *blob->digest.hex ? blob->digest.hex : NULL);
}

static bool is_packed(const struct ir_manifest_entry *entry)
{
    return entry->storage != ir_storage_of(entry->type.dtype);
}

static json_t *entry_json(const struct writer *w, size_t index)
{
    const struct ir_manifest_entry *entry = &w->manifest->entries[index];
    json_t *json = with_int(with_int(json_object(), "blob", entry->blob), "offset", entry->offset);
    json = ir_json_with_type(json, &entry->type);
    if (is_packed(entry))
        json = ir_json_with(json, "storage", json_string(ir_encodings[entry->storage].name));
    return entry->op ? with_int(json, "derivation", w->positions[entry->op->id]) : json;
}

static json_t *compressed_json(const struct writer *w, size_t index)
{
    const struct ir_compressed_weight *weight = &w->manifest->compressed[index];
    json_t *json =
        json_pack("{so ss}", "name", ir_json_from_label(weight->name), "form", weight->form);
    json = with_int(with_int(json, "elements", weight->elements), "bytes", weight->size_bytes);
    return weight->error >= 0 && weight->error < 1e6
               ? with_int(json, "error_ppm", (uint64_t)(weight->error * 1e6 + 0.5))
               : json;
}

static void write_derivation(struct writer *w, const bool *needed)
{
    const struct ir_graph *graph = w->manifest->derivation;
    const struct ir_region *regions[] = {graph->sources, graph->derived};
    uint32_t count = 0;
    write_key(w, "derivation");
    ir_text_putc(w->out, '[');
    for (size_t i = 0; i < IR_COUNT_OF(regions); i++) {
        ir_for_each_op (op, regions[i]) {
            if (!needed[op->id])
                continue;
            ir_json_append_line(w->out, count, w->indent + 2, ir_op_to_json(op, w->positions));
            w->positions[op->id] = count++;
        }
    }
    ir_text_putc(w->out, ']');
}

static void write_all(struct writer *w, const bool *needed)
{
    const struct ir_manifest *m = w->manifest;
    write_member(w, "graph", ir_json_from_label(m->graph_name));
    write_member(w, "mil_digest", json_string(m->mil_digest.hex));
    write_member(w, "target", json_string(m->target));
    if (m->route)
        write_member(w, "route", json_string(m->route));
    write_labels(w, "allowed_rules", m->allowed_rules, m->allowed_rule_count);
    write_labels(w, "sources", m->sources, m->source_count);
    if (m->call_count)
        write_list(w, "calls", m->call_count, call_json);
    write_list(w, "inputs", m->input_count, input_json);
    write_list(w, "outputs", m->output_count, output_json);
    write_list(w, "tensors", m->tensor_count, tensor_json);
    write_programs(w);
    write_list(w, "schedule", m->step_count, step_json);
    write_list(w, "weights", m->weight_count, weight_json);
    write_derivation(w, needed);
    write_list(w, "blobs", m->blob_count, blob_json);
    write_list(w, "entries", m->entry_count, entry_json);
    if (m->compressed_count)
        write_list(w, "compressed", m->compressed_count, compressed_json);
}

/* Appends the members that follow an object's first. */
static bool write_model(const struct ir_manifest *manifest, int indent, struct ir_text *out)
{
    struct writer w = {manifest, out, indent,
                       calloc(manifest->derivation->op_id_limit + 1, sizeof(uint32_t))};
    bool *needed = ir_manifest_needed_ops(manifest);
    bool ok = w.positions && needed;
    if (ok)
        write_all(&w, needed);
    free(needed);
    free(w.positions);
    return ok;
}

static bool write_sizes(const struct ir_manifest *sizes, size_t count, struct ir_text *out)
{
    bool ok = true;
    ir_text_puts(out, ",\n  \"sizes\": [");
    for (size_t i = 0; ok && i < count; i++) {
        ir_text_printf(out, "%s\n    {\"size\": ", i ? "," : "");
        ir_json_append(out, ir_json_from_label(sizes[i].size));
        ok = write_model(&sizes[i], 5, out);
        ir_text_putc(out, '}');
    }
    ir_text_putc(out, ']');
    return ok;
}

/* A reader of format 1 ignores what it does not know, so it must not get what changes a result.
 * 0 when memory runs out. */
static int oldest_format(const struct ir_manifest *manifest)
{
    bool *needed = ir_manifest_needed_ops(manifest);
    if (!needed)
        return 0;
    bool is_new = manifest->size != NULL;
    for (size_t i = 0; i < manifest->input_count; i++)
        is_new |= manifest->inputs[i].state;
    for (size_t i = 0; i < manifest->entry_count; i++)
        is_new |= is_packed(&manifest->entries[i]);
    ir_for_each_op (op, manifest->derivation->derived)
        is_new = is_new || (needed[op->id] && !ir_op_is_of_format_1(op));
    free(needed);
    return is_new ? 2 : 1;
}

bool ir_manifest_write(const struct ir_manifest *sizes, size_t count, const struct ir_graph *graph,
                       struct ir_text *out, struct ir_error *err)
{
    int format = oldest_format(sizes);
    ir_text_printf(out, "{\n  \"format\": %d", format);
    bool ok =
        (format && (sizes->size ? write_sizes(sizes, count, out) : write_model(sizes, 2, out))) ||
        ir_fail_memory(err);
    if (ok && graph) {
        ir_text_puts(out, ",\n  \"ir\": ");
        ok = ir_graph_write_json(graph, out, err);
    }
    ir_text_puts(out, "\n}\n");
    return ok && ir_json_check_written(out, err);
}

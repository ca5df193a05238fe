/* Makes a model's manifest: the tensors outside the programs, the schedule, and the entries.
 * Allocation failures are gathered in the manifest's arena. */
#include "compiler/output/artifact/internal.h"
#include "compiler/output/artifact/places.h"

#include <stdlib.h>

#define NEW_ARRAY(d, items, count) \
    (((items) = ir_arena_array(&(d)->m.arena, (count) + 1, sizeof(__typeof__(*(items))))) != NULL)

struct describer {
    struct artifact *a;
    struct artifact_unit *unit;
    struct ir_manifest m;
    size_t *tensor_ids;  /* By op id: 1 more than the index of its tensor, or 0. */
    const char **labels; /* By op id: the caller's name for it, or NULL. */
    IR_VEC(struct ir_type) tensors;
    IR_VEC(struct ir_manifest_step) steps;
    struct artifact_places places;
};

static size_t count_ops(const struct ir_region *region, enum ir_opcode opcode)
{
    size_t count = 0;
    ir_for_each_op (op, region)
        count += op->opcode == opcode;
    return count;
}

static void add_step(struct describer *d, struct ir_manifest_step step)
{
    d->m.arena.failed |= !ir_vec_push(&d->steps, step);
}

/* A static value is loaded ahead of the first step that reads it. */
static size_t tensor_of(struct describer *d, const struct ir_op *op)
{
    if (!d->tensor_ids[op->id]) {
        size_t index = d->tensors.count;
        d->m.arena.failed |= !ir_vec_push(&d->tensors, *op->type);
        d->tensor_ids[op->id] = index + 1;
        if (ir_is_static(op))
            add_step(d, (struct ir_manifest_step){.kind = IR_STEP_LOAD,
                                                  .entry = d->unit->loaded[op->id]->entry,
                                                  .result = index});
    }
    return d->tensor_ids[op->id] - 1;
}

/* The name of an output passes back to the ports that it is joined from. */
static void label_outputs(struct describer *d)
{
    const struct ir_graph *graph = d->unit->graph;
    ir_for_each_op_reverse (op, graph->outputs)
        d->labels[ir_operand(op, 0)->id] = op->attrs->output.name;
    for (const struct ir_region *region = graph->outputs; region; region = region->prev) {
        if (region->kind != IR_REGION_GLUE)
            continue;
        ir_for_each_op_reverse (op, region) {
            for (int i = 0; i < op->operand_count; i++) {
                const char **label = &d->labels[ir_operand(op, i)->id];
                *label = *label ? *label : d->labels[op->id];
            }
        }
    }
}

static const char *label_of(struct describer *d, const struct ir_op *op)
{
    for (const struct ir_op *at = op; at; at = ir_operand(at, 0)) {
        if (at->opcode == IR_INPUT)
            return at->attrs->input.name;
        if (at->opcode == IR_WEIGHT)
            return at->attrs->weight.name;
        if (d->labels[at->id] || at->name)
            return d->labels[at->id] ? d->labels[at->id] : at->name;
        if (ir_region_is_program(at->region) && at->opcode != IR_PORT_OUT)
            break;
    }
    return ir_arena_printf(&d->m.arena, "t%zu", tensor_of(d, op));
}

static struct ir_manifest_port describe_port(struct describer *d, const struct ir_op *op)
{
    const struct ir_op *operand = ir_operand(op, 0);
    if (op->opcode == IR_PORT_OUT) {
        size_t tensor = tensor_of(d, op);
        return (struct ir_manifest_port){op->attrs->port_out.name,
                                         label_of(d, op),
                                         *operand->type,
                                         tensor,
                                         op->attrs->port_out.width,
                                         op->attrs->port_out.surface_bytes};
    }
    const struct ir_ints *view = &op->attrs->port_in.view;
    size_t tensor = tensor_of(d, operand);
    return (struct ir_manifest_port){op->attrs->port_in.name,
                                     label_of(d, operand),
                                     *op->type,
                                     tensor,
                                     view->count ? view->at[view->count - 1] : 1,
                                     op->attrs->port_in.surface_bytes};
}

static void describe_program(struct describer *d)
{
    size_t index = d->m.program_count++;
    const struct artifact_program *from = &d->unit->programs.items[index];
    struct ir_manifest_program *program = &d->m.programs[index];
    program->function = from->function->name;
    program->name = from->region->name ? from->region->name : from->lowered->name;
    program->on_engine = from->region->kind == IR_REGION_KERNEL;
    artifact_place_program(&d->places, from->lowered, program);
    if (!NEW_ARRAY(d, program->inputs, from->lowered->body.input_count) ||
        !NEW_ARRAY(d, program->outputs, from->lowered->body.output_count))
        return;
    ir_for_each_op (op, from->region) {
        if (op->opcode == IR_PORT_IN)
            program->inputs[program->input_count++] = describe_port(d, op);
        else if (op->opcode == IR_PORT_OUT)
            program->outputs[program->output_count++] = describe_port(d, op);
    }
    add_step(d, (struct ir_manifest_step){.kind = IR_STEP_RUN, .program = index});
}

static void describe_glue(struct describer *d, const struct ir_op *op)
{
    struct ir_manifest_step step = {.kind = IR_STEP_JOIN, .axis = op->attrs->concat.axis};
    if (op->opcode == IR_PART)
        step = (struct ir_manifest_step){
            .kind = IR_STEP_PART, .axis = op->attrs->slice.axis, .start = op->attrs->slice.start};
    if (!NEW_ARRAY(d, step.operands, (size_t)op->operand_count))
        return;
    for (int i = 0; i < op->operand_count; i++)
        step.operands[step.operand_count++] = tensor_of(d, ir_operand(op, i));
    step.result = tensor_of(d, op);
    add_step(d, step);
}

static void describe_op(struct describer *d, const struct ir_op *op)
{
    struct ir_manifest *m = &d->m;
    if (op->opcode == IR_INPUT)
        m->inputs[m->input_count++] = (struct ir_manifest_value){
            op->attrs->input.name, tensor_of(d, op), op->attrs->input.state};
    else if (op->opcode == IR_OUTPUT)
        m->outputs[m->output_count++] = (struct ir_manifest_value){
            op->attrs->output.name, tensor_of(d, ir_operand(op, 0)), false};
    else if (op->region->kind == IR_REGION_GLUE)
        describe_glue(d, op);
}

static bool describe_schedule(struct describer *d)
{
    const struct ir_graph *graph = d->unit->graph;
    struct ir_manifest *m = &d->m;
    if (!NEW_ARRAY(d, m->inputs, count_ops(graph->sources, IR_INPUT)) ||
        !NEW_ARRAY(d, m->outputs, count_ops(graph->outputs, IR_OUTPUT)) ||
        !NEW_ARRAY(d, m->programs, d->unit->programs.count))
        return false;
    label_outputs(d);
    ir_for_each_region (region, graph) {
        if (ir_region_is_program(region)) {
            describe_program(d);
            continue;
        }
        ir_for_each_op (op, region)
            describe_op(d, op);
    }
    m->tensors = d->tensors.items;
    m->tensor_count = d->tensors.count;
    m->steps = d->steps.items;
    m->step_count = d->steps.count;
    m->sources = d->places.sources.items;
    m->source_count = d->places.sources.count;
    m->calls = d->places.calls.items;
    m->call_count = d->places.calls.count;
    return true;
}

static int compare_uses(const void *a, const void *b)
{
    const struct artifact_slot *x = ((const struct artifact_use *)a)->slot;
    const struct artifact_slot *y = ((const struct artifact_use *)b)->slot;
    if (x->file != y->file)
        return x->file->index < y->file->index ? -1 : 1;
    return (x->offset > y->offset) - (x->offset < y->offset);
}

static bool describe_entries(struct describer *d)
{
    struct ir_manifest *m = &d->m;
    struct artifact_use *uses = d->unit->uses.items;
    m->entry_count = d->unit->uses.count;
    if (!NEW_ARRAY(d, m->blobs, d->a->files.count) || !NEW_ARRAY(d, m->entries, m->entry_count))
        return false;
    if (uses)
        qsort(uses, m->entry_count, sizeof *uses, compare_uses);
    for (size_t i = 0; uses && i < m->entry_count; i++) {
        struct artifact_slot *slot = uses[i].slot;
        const struct artifact_file *file = slot->file;
        if (i == 0 || file != uses[i - 1].slot->file)
            m->blobs[m->blob_count++] =
                (struct ir_manifest_blob){artifact_file_path(file), file->size_bytes, file->digest};
        m->entries[i] = (struct ir_manifest_entry){slot->type, uses[i].op, m->blob_count - 1,
                                                   slot->offset, slot->storage};
        slot->entry = i;
    }
    return true;
}

static bool describe_weights(struct describer *d)
{
    struct ir_manifest *m = &d->m;
    const struct ir_region *sources = d->unit->graph->sources;
    bool *needed = ir_manifest_needed_ops(m);
    bool ok = needed && NEW_ARRAY(d, m->weights, count_ops(sources, IR_WEIGHT));
    ir_for_each_op (op, sources) {
        if (ok && op->opcode == IR_WEIGHT && needed[op->id])
            m->weights[m->weight_count++] =
                (struct ir_manifest_weight){op, output_weight_origin(d->a->options, op)};
    }
    free(needed);
    return ok;
}

static bool describe_target(struct describer *d)
{
    const struct ir_target *target = d->a->options->target;
    struct ir_manifest *m = &d->m;
    m->target = ir_chip_name(target->chip);
    m->route = target->route == IR_ROUTE_PRIVATE ? NULL : ir_route_name(target->route);
    if (!NEW_ARRAY(d, m->allowed_rules, IR_RULE_COUNT))
        return false;
    for (int rule = 0; rule < IR_RULE_COUNT; rule++) {
        if (ir_target_allows(target, (enum ir_rule)rule))
            m->allowed_rules[m->allowed_rule_count++] = ir_rule_table[rule].name;
    }
    return true;
}

static bool describe_size(struct describer *d, struct artifact *a, struct artifact_unit *unit,
                          struct ir_digest mil_digest)
{
    /* The graph holds the derivations already, so this manifest borrows it, and only reads it. */
    *d = (struct describer){
        .a = a,
        .unit = unit,
        .m = {.graph_name = unit->graph->name,
              .mil_digest = mil_digest,
              .size = unit->size,
              .derivation = (struct ir_graph *)unit->graph},
        .places.arena = &d->m.arena,
        .tensor_ids = calloc(unit->graph->op_id_limit + 1, sizeof *d->tensor_ids),
        .labels = (const char **)calloc(unit->graph->op_id_limit + 1, sizeof *d->labels),
    };
    return d->tensor_ids && d->labels && describe_target(d) && describe_entries(d) &&
           describe_weights(d) && describe_schedule(d) &&
           output_list_compressed(unit->graph, a->options->target, &a->losses, &d->m.arena,
                                  &d->m.compressed, &d->m.compressed_count) &&
           !d->m.arena.failed;
}

static void describer_fini(struct describer *d)
{
    free(d->tensor_ids);
    free((void *)d->labels);
    free(d->tensors.items);
    free(d->steps.items);
    artifact_places_fini(&d->places);
    ir_arena_fini(&d->m.arena);
}

bool artifact_describe(struct artifact *a, struct artifact_unit *unit, struct ir_digest mil_digest,
                       struct ir_text *out)
{
    size_t count = unit->size_count;
    struct describer *describers = ir_arena_array(&a->arena, count, sizeof *describers);
    struct ir_manifest *sizes = ir_arena_array(&a->arena, count, sizeof *sizes);
    bool ok = describers && sizes;
    for (size_t i = 0; ok && i < count; i++) {
        ok = describe_size(&describers[i], a, &unit[i], mil_digest);
        sizes[i] = describers[i].m;
    }
    ok = ok ? ir_manifest_write(sizes, count, a->with_ir ? unit->graph : NULL, out, &a->err)
            : ir_fail_memory(&a->err);
    for (size_t i = 0; describers && i < count; i++)
        describer_fini(&describers[i]);
    return ok;
}

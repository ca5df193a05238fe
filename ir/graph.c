#include "ir/graph.h"

#include "ir/limits.h"
#include "ir/support/integers.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

const void *ir_intern(struct ir_graph *graph, const void *bytes, size_t size_bytes)
{
    void *copy = ir_map_find(&graph->interned, bytes, size_bytes);
    if (copy)
        return copy;
    copy = ir_arena_strndup(&graph->arena, bytes, size_bytes);
    struct ir_map_entry *entry = copy ? ir_map_insert(&graph->interned, copy, size_bytes) : NULL;
    if (!entry) {
        graph->arena.failed = true;
        return NULL;
    }
    return entry->value = copy;
}

/* Interning compares bytes, so these copy what counts into zeroed memory and leave the rest. */
static void copy_type(struct ir_type *zeroed, const struct ir_type *type)
{
    zeroed->dtype = type->dtype;
    zeroed->rank = type->rank;
    memcpy(zeroed->dims, type->dims, (size_t)type->rank * sizeof *type->dims);
}

static void copy_field(struct ir_graph *graph, union ir_attrs *zeroed, const union ir_attrs *attrs,
                       const struct ir_attr_info *field)
{
    void *to = ir_attr_field(zeroed, field);
    const void *from = ir_attr_field(attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
    case IR_ATTR_REAL:
        memcpy(to, from, sizeof(int64_t));
        break;
    case IR_ATTR_BOOL:
        *(bool *)to = *(const bool *)from;
        break;
    case IR_ATTR_CHOICE:
        *(int *)to = *(const int *)from;
        break;
    case IR_ATTR_DTYPE:
        *(enum ir_dtype *)to = *(const enum ir_dtype *)from;
        break;
    case IR_ATTR_INTS: {
        const struct ir_ints *list = from;
        struct ir_ints *copy = to;
        copy->count = list->count;
        memcpy(copy->at, list->at, (size_t)list->count * sizeof *list->at);
        break;
    }
    case IR_ATTR_STRING: {
        const char *string = *(const char *const *)from;
        *(const char **)to = ir_intern(graph, string, strlen(string));
        break;
    }
    case IR_ATTR_TYPE:
        copy_type(to, from);
        break;
    case IR_ATTR_DATA:
        zeroed->constant.data =
            ir_intern(graph, attrs->constant.data, ir_type_bytes(&attrs->constant.type));
        break;
    }
}

static const struct ir_type *intern_type(struct ir_graph *graph, const struct ir_type *type)
{
    struct ir_type plain;
    memset(&plain, 0, sizeof plain);
    copy_type(&plain, type);
    struct ir_census *census = &graph->census;
    census->dtypes[type->dtype] = true;
    census->highest_rank = (int)ir_max(census->highest_rank, type->rank);
    for (int i = 0; i < type->rank; i++)
        census->longest_axis = ir_max(census->longest_axis, type->dims[i]);
    return ir_intern(graph, &plain, sizeof plain);
}

/* Attributes are large, so they are allocated in batches, which keeps the ops close together. */
static union ir_attrs *keep_attrs(struct ir_graph *graph, const union ir_attrs *attrs)
{
    enum { LARGEST_BATCH = 128 };
    if (graph->spare_attr_count == 0) {
        int64_t count = ir_min((int64_t)graph->attrs.count / 8 + 1, LARGEST_BATCH);
        graph->spare_attrs = ir_arena_array(&graph->arena, (size_t)count, sizeof *attrs);
        if (!graph->spare_attrs)
            return NULL;
        graph->spare_attr_count = (size_t)count;
    }
    graph->spare_attr_count--;
    return memcpy(graph->spare_attrs++, attrs, sizeof *attrs);
}

/* Most of the union is zeros, which need not be hashed. */
static size_t significant_bytes(const union ir_attrs *attrs)
{
    static const char zeros[sizeof(int64_t)];
    size_t size = sizeof *attrs;
    while (size > sizeof zeros &&
           !memcmp((const char *)attrs + size - sizeof zeros, zeros, sizeof zeros))
        size -= sizeof zeros;
    return size;
}

static const union ir_attrs *intern_attrs(struct ir_graph *graph, const struct ir_attr_set *set,
                                          const union ir_attrs *attrs)
{
    if (set->count == 0)
        return NULL;
    union ir_attrs plain;
    memset(&plain, 0, sizeof plain);
    for (int i = 0; i < set->count; i++)
        copy_field(graph, &plain, attrs, &set->fields[i]);
    size_t size_bytes = significant_bytes(&plain);
    union ir_attrs *kept = ir_map_find(&graph->attrs, &plain, size_bytes);
    if (kept)
        return kept;
    kept = keep_attrs(graph, &plain);
    struct ir_map_entry *entry = kept ? ir_map_insert(&graph->attrs, kept, size_bytes) : NULL;
    graph->arena.failed |= !entry;
    return entry ? entry->value = kept : NULL;
}

struct ir_region *ir_region_create(struct ir_graph *graph, enum ir_region_kind kind,
                                   const char *name, struct ir_region *before)
{
    struct ir_region *region = ir_arena_alloc(&graph->arena, sizeof *region);
    if (!region || (name && !(region->name = ir_intern(graph, name, strlen(name)))))
        return NULL;
    region->kind = kind;
    region->id = graph->region_id_limit++;
    region->next = before;
    if (before) {
        region->prev = before->prev;
        before->prev = region;
    }
    if (region->prev)
        region->prev->next = region;
    return region;
}

void ir_region_erase(struct ir_region *region)
{
    assert(!region->first && region->prev && region->next);
    region->prev->next = region->next;
    region->next->prev = region->prev;
}

struct ir_graph *ir_graph_create(const char *name)
{
    struct ir_graph *graph = calloc(1, sizeof *graph);
    if (!graph)
        return NULL;
    graph->name = ir_arena_strdup(&graph->arena, name);
    graph->outputs = ir_region_create(graph, IR_REGION_OUTPUTS, NULL, NULL);
    graph->derived = ir_region_create(graph, IR_REGION_DERIVED, NULL, graph->outputs);
    graph->sources = ir_region_create(graph, IR_REGION_SOURCES, NULL, graph->derived);

    /* An input, so that nothing takes it for a value known at compile time. */
    union ir_attrs attrs = {.input = {"<error>", .type = {.dtype = IR_F16}}};
    graph->poison = ir_op_create(graph, IR_INPUT, NULL, 0, &attrs, &attrs.input.type);
    if (graph->arena.failed) {
        ir_graph_destroy(graph);
        return NULL;
    }
    return graph;
}

void ir_graph_destroy(struct ir_graph *graph)
{
    if (!graph)
        return;
    ir_map_fini(&graph->interned);
    ir_map_fini(&graph->attrs);
    ir_arena_fini(&graph->arena);
    free(graph);
}

struct ir_spelling ir_graph_failure(const struct ir_graph *graph)
{
    struct ir_spelling why = {"out of memory"};
    if (graph->op_id_limit > IR_MAX_OPS)
        snprintf(why.text, sizeof why.text, "the graph grows to more than %d ops", IR_MAX_OPS);
    else if (graph->arena.total_bytes > IR_MAX_GRAPH_BYTES)
        snprintf(why.text, sizeof why.text, "the graph grows to more than %zu MiB",
                 IR_MAX_GRAPH_BYTES >> 20);
    return why;
}

void ir_use_set(struct ir_use *use, struct ir_op *value)
{
    if (use->value) {
        *use->link = use->next;
        if (use->next)
            use->next->link = use->link;
    }
    use->value = value;
    if (!value)
        return;
    use->next = value->uses;
    use->link = &value->uses;
    if (use->next)
        use->next->link = &use->next;
    value->uses = use;
}

struct ir_op *ir_op_create(struct ir_graph *graph, enum ir_opcode opcode,
                           struct ir_op *const *operands, int operand_count,
                           const union ir_attrs *attrs, const struct ir_type *type)
{
    if (graph->op_id_limit > IR_MAX_OPS || graph->arena.total_bytes > IR_MAX_GRAPH_BYTES)
        graph->arena.failed = true;
    if (graph->arena.failed)
        return NULL;
    struct ir_op *op =
        ir_arena_alloc(&graph->arena, sizeof *op + (size_t)operand_count * sizeof *op->operands);
    if (!op)
        return NULL;
    bool like_first = operand_count > 0 && ir_type_equal(type, operands[0]->type);
    op->type = like_first ? operands[0]->type : intern_type(graph, type);
    op->attrs = intern_attrs(graph, ir_op_table[opcode].attrs, attrs);
    if (graph->arena.failed)
        return NULL;
    graph->census.opcodes[opcode] = true;
    op->opcode = opcode;
    op->id = graph->op_id_limit++;
    op->operand_count = operand_count;
    for (int i = 0; i < operand_count; i++) {
        op->operands[i].user = op;
        ir_use_set(&op->operands[i], operands[i]);
    }
    return op;
}

void ir_op_amend(struct ir_graph *graph, struct ir_op *op, const union ir_attrs *attrs)
{
    const union ir_attrs *interned = intern_attrs(graph, ir_op_table[op->opcode].attrs, attrs);
    if (!graph->arena.failed)
        op->attrs = interned;
}

static void unlink_op(struct ir_op *op)
{
    if (!op->region)
        return;
    *(op->prev ? &op->prev->next : &op->region->first) = op->next;
    *(op->next ? &op->next->prev : &op->region->last) = op->prev;
    op->region = NULL;
}

void ir_op_move(struct ir_op *op, struct ir_region *region, struct ir_op *before)
{
    assert(op != before && (!before || before->region == region));
    unlink_op(op);
    op->region = region;
    op->next = before;
    op->prev = before ? before->prev : region->last;
    *(op->prev ? &op->prev->next : &region->first) = op;
    *(before ? &before->prev : &region->last) = op;
}

void ir_op_erase(struct ir_op *op)
{
    assert(!op->uses);
    for (int i = 0; i < op->operand_count; i++)
        ir_use_set(&op->operands[i], NULL);
    unlink_op(op);
}

void ir_replace(struct ir_op *old, struct ir_op *replacement)
{
    if (old == replacement)
        return;
    while (old->uses)
        ir_use_set(old->uses, replacement);
    if (!replacement->name && replacement->opcode != IR_CONST)
        replacement->name = old->name;
}

bool ir_is_splat(const struct ir_op *value, double *out_number)
{
    if (!value || value->opcode != IR_CONST)
        return false;
    /* All elements are equal exactly when the data equals itself shifted by one. */
    const char *data = value->attrs->constant.data;
    size_t step = ir_dtype_bytes(value->type->dtype);
    *out_number = ir_load_element(value->type->dtype, data, 0);
    return memcmp(data, data + step, ir_type_bytes(value->type) - step) == 0;
}

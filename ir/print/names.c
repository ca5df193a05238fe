#include "ir/print/op.h"
#include "ir/print/spell.h"

struct namer {
    struct ir_names *names;
    struct ir_map taken;
    struct ir_map counters; /* From a stem to the last number that followed it. */
    struct ir_text scratch;
};

static bool needs_name(const struct ir_op *op)
{
    if (op->opcode != IR_CONST || !op->uses)
        return op->opcode != IR_OUTPUT;
    ir_for_each_use (use, op)
        if (!ir_is_written_inline(use->user, (int)(use - use->user->operands)))
            return true;
    return false;
}

/* Borrows the name. */
static bool claim(struct namer *n, const struct ir_op *op, const char *name, size_t length)
{
    struct ir_map_entry *entry = ir_map_insert(&n->taken, name, length);
    if (!entry)
        n->names->arena.failed = true;
    if (!entry || entry->value)
        return false;
    entry->value = n;
    n->names->by_id[op->id] = name;
    return true;
}

static void claim_if_plain(struct namer *n, const struct ir_op *op, const char *name)
{
    if (!n->names->by_id[op->id] && name && ir_is_plain_name(name) && needs_name(op))
        claim(n, op, name, strlen(name));
}

static const char *wanted_name(const struct ir_op *op)
{
    if (op->name)
        return op->name;
    if (op->opcode == IR_INPUT)
        return op->attrs->input.name;
    return op->opcode == IR_WEIGHT ? op->attrs->weight.name : NULL;
}

static bool claim_scratch(struct namer *n, const struct ir_op *op)
{
    const char *name = ir_text_string(&n->scratch);
    size_t length = n->scratch.length;
    if (!ir_is_plain_name(name) || ir_map_find(&n->taken, name, length))
        return false;
    name = ir_arena_strndup(&n->names->arena, name, length);
    return name && claim(n, op, name, length);
}

static int64_t *counter_for_scratch(struct namer *n)
{
    struct ir_arena *arena = &n->names->arena;
    int64_t *counter = ir_map_get(&n->counters, ir_text_string(&n->scratch));
    if (counter)
        return counter;
    const char *stem = ir_arena_strdup(arena, ir_text_string(&n->scratch));
    counter = ir_arena_alloc(arena, sizeof *counter);
    arena->failed |= !stem || !ir_map_put(&n->counters, stem, counter);
    return counter;
}

/* `h.0/q` becomes h_0_q, a second `x` becomes x_1, and values with no name become t1, t2, ... */
static void invent(struct namer *n, const struct ir_op *op)
{
    const char *wanted = wanted_name(op);
    n->scratch.length = 0;
    if (!wanted || (*wanted >= '0' && *wanted <= '9'))
        ir_text_putc(&n->scratch, 't');
    if (wanted) {
        for (; *wanted; wanted++)
            ir_text_append(&n->scratch, ir_is_name_character(*wanted) ? wanted : "_", 1);
        if (claim_scratch(n, op))
            return;
        ir_text_putc(&n->scratch, '_');
    }
    size_t stem_length = n->scratch.length;
    int64_t *counter = counter_for_scratch(n);
    while (counter && !n->names->arena.failed && !n->scratch.failed && !n->names->by_id[op->id]) {
        n->scratch.length = stem_length;
        ir_text_int(&n->scratch, ++*counter);
        claim_scratch(n, op);
    }
}

/* The caller's names come first, then the source's, and only then those that are made up. */
bool ir_names_assign(struct ir_names *names, const struct ir_graph *graph)
{
    *names = (struct ir_names){0};
    names->by_id = ir_arena_array(&names->arena, graph->op_id_limit, sizeof *names->by_id);
    if (!names->by_id)
        return false;
    struct namer n = {.names = names};
    ir_for_each_op (op, graph->sources)
        if (op->opcode == IR_INPUT)
            claim_if_plain(&n, op, op->attrs->input.name);
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            claim_if_plain(&n, op, op->name);
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            if (!names->by_id[op->id] && needs_name(op))
                invent(&n, op);
    bool ok = !names->arena.failed && !n.scratch.failed;
    ir_map_fini(&n.taken);
    ir_map_fini(&n.counters);
    ir_text_fini(&n.scratch);
    return ok;
}

/* Frames and names, and the limits that keep any input from exhausting time, memory or stack. */
#include "compiler/frontend/gir/elaborate.h"
#include "ir/limits.h"

enum { MAX_DEPTH = 2000, STEPS_PER_REPORT = 256, TEXT_BYTES_PER_STEP = 16 };

struct ir_loc gir_loc(const struct gir_elaborator *e, const struct gir_node *node)
{
    struct ir_loc loc = gir_locate(e->frame.source, node->offset, e->builder.loc.line);
    loc.call = e->frame.call;
    return loc;
}

struct gir_value gir_error(struct gir_elaborator *e, const struct gir_node *node,
                           const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(e->builder.diags, IR_ERROR, gir_loc(e, node), format, args);
    va_end(args);
    return GIR_ERROR;
}

bool gir_descend(struct gir_elaborator *e, const struct gir_node *node)
{
    if (e->depth == MAX_DEPTH) {
        gir_error(e, node, "expressions, blocks and calls are nested more than %d deep", MAX_DEPTH);
        e->unit->reporter.stopped = true;
    }
    bool running = gir_take_steps(e, node, 1);
    e->depth += running;
    return running;
}

/* A step is a small, bounded piece of work: an expression, a block, an item of a list. Whatever
 * takes longer takes more steps, so that the limit is one of time, and the same on any machine. */
bool gir_take_steps(struct gir_elaborator *e, const struct gir_node *node, size_t count)
{
    struct gir_reporter *reporter = &e->unit->reporter;
    size_t reports = (size_t)reporter->diags.error_count + (size_t)reporter->diags.warning_count;
    e->unit->steps += count;
    if (e->unit->steps + STEPS_PER_REPORT * reports > IR_MAX_STEPS && !reporter->stopped) {
        gir_error(e, node, "loops and calls unroll to more than %d steps", IR_MAX_STEPS);
        reporter->stopped = true;
    }
    return !reporter->stopped;
}

bool gir_spend_on_text(struct gir_elaborator *e, const struct gir_node *node, const char *text)
{
    return gir_take_steps(e, node, strlen(text) / TEXT_BYTES_PER_STEP);
}

bool gir_check_graph(struct gir_elaborator *e, const struct gir_node *node)
{
    if (!e->builder.graph->arena.failed)
        return true;
    gir_error(e, node, "%s", ir_graph_failure(e->builder.graph).text);
    e->unit->reporter.stopped = true;
    return false;
}

void *gir_allocate(struct gir_elaborator *e, const struct gir_node *node, size_t size_bytes)
{
    if (size_bytes > IR_MAX_VALUE_BYTES - e->unit->value_bytes) {
        gir_error(e, node,
                  "lists, strings and constants take more than %d MiB; large tensors "
                  "belong in weights",
                  IR_MAX_VALUE_BYTES >> 20);
        e->unit->reporter.stopped = true;
        return NULL;
    }
    e->unit->value_bytes += size_bytes;
    void *memory = ir_arena_alloc(&e->unit->arena, size_bytes);
    if (!memory)
        gir_out_of_memory(&e->unit->reporter);
    return memory;
}

struct gir_frame gir_enter_frame(struct gir_elaborator *e, const struct ir_source *source)
{
    struct gir_frame outer = e->frame;
    e->frame = (struct gir_frame){.id = ++e->unit->frame_count,
                                  .source = source,
                                  .call_depth = outer.call_depth + 1,
                                  .first_shadowed = e->shadowed.count};
    return outer;
}

void gir_leave_frame(struct gir_elaborator *e, const struct gir_frame *outer)
{
    while (e->shadowed.count > e->frame.first_shadowed) {
        const struct gir_shadowed *shadowed = &e->shadowed.items[--e->shadowed.count];
        shadowed->symbol->value = shadowed->value;
        shadowed->symbol->frame = shadowed->frame;
    }
    e->frame = *outer;
}

void gir_bind(struct gir_elaborator *e, struct gir_symbol *symbol, struct gir_value value)
{
    if (e->frame.func && symbol->frame != e->frame.id &&
        !ir_vec_push(&e->shadowed, (struct gir_shadowed){symbol, symbol->value, symbol->frame}))
        gir_out_of_memory(&e->unit->reporter);
    symbol->value = value;
    symbol->frame = e->frame.id;
}

static bool has_value(const struct gir_symbol *symbol, uint32_t frame)
{
    const struct gir_meanings *meanings = symbol->meanings;
    return symbol->frame == frame ||
           (meanings && (meanings->param || meanings->predefined.kind != GIR_IS_NOTHING));
}

static void report_unbound(struct gir_elaborator *e, const struct gir_node *name)
{
    const struct gir_symbol *symbol = name->symbol;
    if (symbol->meanings) {
        gir_error(e, name, "'%s' is something to call, and not a value", symbol->name);
        return;
    }
    gir_report_unknown(&e->unit->reporter, gir_loc(e, name),
                       gir_nearest(e->unit, symbol->name, has_value, e->frame.id),
                       "unknown name '%s'", symbol->name);
    if (e->frame.func && symbol->value.kind != GIR_IS_NOTHING)
        ir_report(e->builder.diags, IR_NOTE, gir_loc(e, e->frame.func),
                  "a func sees only its arguments and the params");
}

struct gir_value gir_look_up(struct gir_elaborator *e, const struct gir_node *name)
{
    struct gir_symbol *symbol = name->symbol;
    if (symbol->frame == e->frame.id)
        return symbol->value;
    if (has_value(symbol, e->frame.id))
        return symbol->meanings->param ? gir_param_value(e, symbol->meanings->param, name)
                                       : symbol->meanings->predefined;
    report_unbound(e, name);
    gir_bind(e, symbol, GIR_ERROR);
    return GIR_ERROR;
}

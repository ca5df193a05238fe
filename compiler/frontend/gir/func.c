/* Inlines a call of a func: its body runs in a frame that holds only its arguments. */
#include "compiler/frontend/gir/call.h"

enum { MAX_CALL_DEPTH = 256, STEPS_PER_CALL = 4, SEARCHED_PER_STEP = 8 };

/* The formals of a func follow its block. */
static const struct gir_node *formals_of(struct gir_place func)
{
    return func.node->first->next;
}

static void point_at_func(struct gir_elaborator *e, struct gir_place func)
{
    ir_report(e->builder.diags, IR_NOTE, gir_locate(func.source, func.node->offset, 0),
              "'%s' is declared here", func.node->symbol->name);
}

static void report_unknown(struct gir_elaborator *e, const struct gir_call *call,
                           const struct gir_node *named, struct gir_place func)
{
    struct ir_text words = {0};
    gir_for_each (formal, formals_of(func))
        ir_text_printf(&words, "%s ", formal->first->symbol->name);
    gir_report_unknown_argument(e, call, named, ir_text_string(&words), NULL);
    ir_text_fini(&words);
}

static bool place_named(struct gir_elaborator *e, const struct gir_call *call,
                        struct gir_argument named, struct gir_place func,
                        struct gir_argument *slots)
{
    gir_for_each (formal, formals_of(func)) {
        if (formal->first->symbol == named.node->symbol)
            return gir_fill_slot(e, slots, named);
        slots++;
    }
    report_unknown(e, call, named.node, func);
    return false;
}

static bool match_arguments(struct gir_elaborator *e, const struct gir_call *call,
                            struct gir_place func, struct gir_argument *slots, size_t slot_count)
{
    if (call->positional_count > slot_count) {
        gir_error(e, call->node, "'%s' takes %zu argument%s, found %zu", call->name, slot_count,
                  slot_count == 1 ? "" : "s", call->positional_count);
        return false;
    }
    for (size_t i = 0; i < call->count; i++) {
        if (i < call->positional_count)
            slots[i] = call->arguments[i];
        else if (!place_named(e, call, call->arguments[i], func, slots))
            return false;
    }
    gir_for_each (formal, formals_of(func)) {
        if (!slots++->node && !formal->first->next) {
            gir_error(e, call->node, "'%s' takes %zu argument%s, found %zu; '%s' is missing",
                      call->name, slot_count, slot_count == 1 ? "" : "s", call->count,
                      formal->first->symbol->name);
            return false;
        }
    }
    return true;
}

/* The slots are on the argument stack, which moves as it grows, so they go by index. */
static struct gir_value run_body(struct gir_elaborator *e, struct gir_place func,
                                 const struct ir_call *call, size_t slot)
{
    struct gir_frame outer = gir_enter_frame(e, func.source);
    e->frame.func = func.node;
    e->frame.call = call;
    gir_for_each (formal, formals_of(func)) {
        struct gir_argument given = e->arguments.items[slot++];
        struct gir_value value = given.node ? given.value : gir_evaluate(e, formal->first->next);
        gir_assign(e, formal->first, value, UINT32_MAX);
    }
    gir_run_block(e, func.node->first);
    struct gir_value result = e->unit->reporter.stopped ? GIR_ERROR : e->frame.result;
    gir_leave_frame(e, &outer);
    return result;
}

struct gir_value gir_inline_func(struct gir_elaborator *e, const struct gir_call *call,
                                 struct gir_place func)
{
    if (e->frame.call_depth > MAX_CALL_DEPTH) {
        gir_error(e, call->node,
                  "calls are nested more than %d deep; funcs are inlined, so a "
                  "recursion in '%s' must end at compile time",
                  MAX_CALL_DEPTH, call->name);
        e->unit->reporter.stopped = true;
    }
    size_t first_slot = e->arguments.count, slot_count = gir_count(formals_of(func));
    size_t searches = 1 + (call->count - call->positional_count) / SEARCHED_PER_STEP;
    if (!gir_take_steps(e, call->node, STEPS_PER_CALL + slot_count * searches) ||
        !gir_spend_on_text(e, call->node, call->name))
        return GIR_ERROR;
    for (size_t i = 0; i <= slot_count; i++)
        if (!gir_push_argument(e, (struct gir_argument){0}))
            return GIR_ERROR;
    struct gir_call moved = *call;
    moved.arguments = &e->arguments.items[first_slot - call->count];
    if (!match_arguments(e, &moved, func, &e->arguments.items[first_slot], slot_count)) {
        point_at_func(e, func);
        return GIR_ERROR;
    }

    struct ir_graph *graph = e->builder.graph;
    struct ir_call site = {ir_intern(graph, call->name, strlen(call->name)),
                           gir_loc(e, call->node)};
    const struct ir_call *kept = ir_arena_copy(&graph->arena, &site, sizeof site);
    return gir_check_graph(e, call->node) ? run_body(e, func, kept, first_slot) : GIR_ERROR;
}

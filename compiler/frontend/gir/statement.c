#include "compiler/frontend/gir/elaborate.h"

static bool has_type(struct gir_elaborator *e, const struct gir_node *binding,
                     struct gir_value value)
{
    if (binding->first->kind == GIR_TYPE && value.kind == GIR_IS_TENSOR &&
        ir_type_equal(value.tensor->type, binding->first->type))
        return true;
    struct ir_type declared;
    if (!gir_expect_type(e, gir_evaluate_argument(e, binding->first), "a value", &declared))
        return false;
    if (value.kind == GIR_IS_TENSOR && ir_type_equal(value.tensor->type, &declared))
        return true;
    if (value.kind != GIR_IS_ERROR)
        gir_error(e, binding->first, "'%s' is declared as %s, but is %s", binding->symbol->name,
                  ir_spell_type(&declared).text,
                  value.kind == GIR_IS_TENSOR ? ir_spell_type(value.tensor->type).text
                                              : gir_describe(value).text);
    return false;
}

static void name_op(struct gir_elaborator *e, const struct gir_node *node, struct gir_value value,
                    uint32_t first_new)
{
    const char *name = node->symbol->name;
    if (value.kind == GIR_IS_TENSOR && (value.tensor->id >= first_new || !value.tensor->name) &&
        gir_spend_on_text(e, node, name))
        value.tensor->name = ir_arena_strdup(&e->builder.graph->arena, name);
}

void gir_assign(struct gir_elaborator *e, const struct gir_node *binding, struct gir_value value,
                uint32_t first_new)
{
    if (binding->first && !has_type(e, binding, value))
        value = GIR_ERROR;
    name_op(e, binding, value, first_new);
    gir_bind(e, binding->symbol, value);
}

/* Several values, or a list, with one item for each of `count` names. */
static struct gir_value evaluate_several(struct gir_elaborator *e, const struct gir_node *values,
                                         uint32_t count)
{
    struct gir_value all = gir_evaluate_all(e, values, GIR_IS_SEVERAL);
    if (all.kind != GIR_IS_ERROR && all.count == 1 && all.items[0].kind == GIR_IS_LIST)
        all = all.items[0];
    if (all.kind == GIR_IS_ERROR || all.count == count)
        return all;
    return gir_error(e, values, "%u name%s on the left, but %u value%s on the right", count,
                     count == 1 ? "" : "s", all.count, all.count == 1 ? "" : "s");
}

static void run_assignment(struct gir_elaborator *e, const struct gir_node *node)
{
    uint32_t first_new = e->builder.graph->op_id_limit, count = 0;
    const struct gir_node *binding = node->first, *values = binding;
    for (; values->kind == GIR_BINDING; values = values->next)
        count++;
    if (count == 1 && !values->next) {
        gir_assign(e, binding, gir_evaluate(e, values), first_new);
        return;
    }
    struct gir_value all = evaluate_several(e, values, count);
    for (uint32_t i = 0; i < count; i++, binding = binding->next)
        gir_assign(e, binding, all.kind == GIR_IS_ERROR ? all : all.items[i], first_new);
}

/* After an error that leaves it unknown whether a statement runs, so is all that it would do. */
static void abandon(struct gir_elaborator *e, const struct gir_node *node)
{
    if (node->kind == GIR_BINDING || node->kind == GIR_FOR)
        gir_bind(e, node->symbol, GIR_ERROR);
    if (node->kind == GIR_RETURN) {
        e->frame.returned = true;
        e->frame.result = GIR_ERROR;
    }
    gir_for_each (child, node->first)
        if (child->kind >= GIR_BINDING)
            abandon(e, child);
}

static bool run_trip(struct gir_elaborator *e, const struct gir_node *loop, struct gir_value item)
{
    if (!gir_take_steps(e, loop, 1))
        return false;
    gir_bind(e, loop->symbol, item);
    gir_run_block(e, loop->first);
    return !e->frame.returned;
}

static bool run_loop(struct gir_elaborator *e, const struct gir_node *loop)
{
    const struct gir_node *over = loop->first->next;
    struct gir_argument first = gir_evaluate_argument(e, over);
    if (!over->next) {
        if (!gir_expect(e, first, GIR_IS_LIST, "a loop that has no '..'"))
            return false;
        for (uint32_t i = 0; i < first.value.count && run_trip(e, loop, first.value.items[i]);)
            i++;
        return true;
    }
    int64_t i, end;
    bool has_start = gir_expect_whole(e, first, "the start of a range", &i);
    if (!gir_expect_whole(e, gir_evaluate_argument(e, over->next), "the end of a range", &end) ||
        !has_start)
        return false;
    while (i < end && run_trip(e, loop, gir_number((double)i)))
        i++;
    return true;
}

static bool run_choice(struct gir_elaborator *e, const struct gir_node *node)
{
    while (node && node->kind == GIR_IF) {
        struct gir_argument condition = gir_evaluate_argument(e, node->first);
        if (condition.value.kind == GIR_IS_TENSOR) {
            gir_error(e, node->first,
                      "'if' chooses at compile time, so it cannot test a tensor; "
                      "use 'select'");
            return false;
        }
        if (!gir_expect(e, condition, GIR_IS_NUMBER, "a condition"))
            return false;
        const struct gir_node *body = node->first->next;
        node = condition.value.number != 0 ? body : body->next;
    }
    if (node)
        gir_run_block(e, node);
    return true;
}

static struct ir_region *open_program(struct gir_elaborator *e, const struct gir_node *node)
{
    const char *keyword = node->kind == GIR_HOST ? "host" : "kernel";
    if (e->block) {
        gir_error(e, node, "a '%s' block cannot stand inside another block", keyword);
        if (e->block->loc.source)
            ir_report(e->builder.diags, IR_NOTE, e->block->loc, "the outer block starts here");
        return NULL;
    }
    const struct gir_node *label = node->first->next;
    struct gir_value name = label ? gir_evaluate(e, label) : GIR_ERROR;
    e->loose = NULL;
    e->builder.loc = gir_loc(e, node);
    return gir_add_region(e, node->kind == GIR_HOST ? IR_REGION_HOST : IR_REGION_KERNEL,
                          name.kind == GIR_IS_STRING && *name.string ? name.string : NULL);
}

static bool run_region(struct gir_elaborator *e, const struct gir_node *node)
{
    struct ir_region *outer = e->block;
    struct ir_region *region =
        node->kind == GIR_DERIVED ? e->builder.graph->derived : open_program(e, node);
    if (!region)
        return false;
    e->block = region;
    gir_run_block(e, node->first);
    e->block = outer;
    return true;
}

static void add_output(struct gir_elaborator *e, const struct gir_node *node, const char *name,
                       struct gir_argument given)
{
    if (gir_expect(e, given, GIR_IS_TENSOR, "an output") && name)
        gir_emit(e, node, IR_OUTPUT, &given.value.tensor, 1, &(union ir_attrs){.output = {name}});
}

static void run_output(struct gir_elaborator *e, const struct gir_node *node)
{
    struct gir_value name = gir_evaluate(e, node->first);
    add_output(e, node->first, name.kind == GIR_IS_STRING ? name.string : NULL,
               gir_evaluate_argument(e, node->first->next));
}

static void return_from_graph(struct gir_elaborator *e, const struct gir_node *node)
{
    gir_for_each (item, node->first) {
        struct gir_argument given = gir_evaluate_argument(e, item);
        if (item->kind == GIR_NAME || item->kind == GIR_NAMED) {
            name_op(e, item, given.value, UINT32_MAX);
            add_output(e, item, item->symbol->name, given);
        } else if (given.value.kind != GIR_IS_ERROR) {
            gir_error(e, item, "an output needs a name, as in 'return y = ...'");
        }
    }
}

static void run_return(struct gir_elaborator *e, const struct gir_node *node)
{
    if (!e->frame.func) {
        return_from_graph(e, node);
    } else if (node->first) {
        struct gir_value all = gir_evaluate_all(e, node->first, GIR_IS_SEVERAL);
        e->frame.result = all.kind != GIR_IS_ERROR && all.count == 1 ? all.items[0] : all;
    }
    e->frame.returned = true;
    if (node->next)
        ir_report(e->builder.diags, IR_WARNING, gir_loc(e, node->next),
                  "this follows a 'return', so it never runs");
}

static void run_call(struct gir_elaborator *e, const struct gir_node *node)
{
    enum gir_value_kind kind = gir_evaluate_results(e, node).kind;
    if (kind != GIR_IS_NOTHING && kind != GIR_IS_ERROR)
        ir_report(e->builder.diags, IR_WARNING, gir_loc(e, node), "the result of '%s' is not used",
                  node->symbol->name);
}

static void run_statement(struct gir_elaborator *e, const struct gir_node *node)
{
    bool ran = true;
    if (node->kind == GIR_ASSIGN)
        run_assignment(e, node);
    else if (node->kind == GIR_CALL)
        run_call(e, node);
    else if (node->kind == GIR_OUTPUT)
        run_output(e, node);
    else if (node->kind == GIR_RETURN)
        run_return(e, node);
    else if (node->kind == GIR_FOR)
        ran = run_loop(e, node);
    else if (node->kind == GIR_IF)
        ran = run_choice(e, node);
    else if (node->kind == GIR_SKIPPED)
        ran = false;
    else
        ran = run_region(e, node);
    if (!ran)
        abandon(e, node);
}

void gir_run_block(struct gir_elaborator *e, const struct gir_node *block)
{
    if (!gir_descend(e, block))
        return;
    for (const struct gir_node *statement = block->first; ir_walk_reaches(statement, 1);
         statement = statement->next) {
        if (e->frame.returned || !gir_take_steps(e, statement, 1))
            break;
        run_statement(e, statement);
    }
    e->depth--;
}

/* Output, branches, loops and assignments. */
#include "tools/lm/jinja/run.h"

struct frame {
    struct jinja_machine *m;
    struct jinja_scope *scope;
    struct jinja_string *out;
};

enum flow { ONWARD, BREAK, CONTINUE };

static enum flow run_block(struct frame f, const struct jinja_node *block);

static struct jinja_value value_of(struct frame f, const struct jinja_node *node)
{
    return jinja_evaluate(f.m, f.scope, node);
}

static struct frame inner_frame(struct frame f)
{
    return (struct frame){f.m, jinja_scope_create(f.m, f.scope), f.out};
}

static void assign(struct frame f, const struct jinja_node *target, struct jinja_value value)
{
    if (target->kind == JINJA_NAME) {
        jinja_define(f.m, f.scope, target->text, value);
        return;
    }
    if (target->kind == JINJA_MEMBER) {
        struct jinja_value object = value_of(f, target->first);
        if (object.kind != JINJA_NAMESPACE)
            jinja_fail(f.m, "only a namespace can be given an attribute, and '%s' is %s",
                       target->first->text, jinja_kind_name(object));
        jinja_put(f.m, object.dict, jinja_text(f.m, jinja_literal(target->text)), value);
        return;
    }
    struct jinja_list items = jinja_iterate(f.m, value);
    size_t count = 0;
    jinja_enter(f.m);
    jinja_for_each(part, target->first) if (count++ < items.count)
        assign(f, part, items.items[count - 1]);
    jinja_leave(f.m);
    if (count != items.count)
        jinja_fail(f.m, "there are %zu values for %zu names", items.count, count);
}

static enum flow run_if(struct frame f, const struct jinja_node *node)
{
    const struct jinja_node *at = node->first;
    for (; at && at->next; at = at->next->next)
        if (jinja_truth(value_of(f, at)))
            return run_block(f, at->next);
    return at ? run_block(f, at) : ONWARD;
}

/* Each turn starts with none of the variables that the last one set. */
static void start_turn(struct frame turn, const struct jinja_node *target, struct jinja_value item)
{
    jinja_spend(turn.m, 1);
    turn.scope->variables.count = 0;
    assign(turn, target, item);
}

static enum flow run_for(struct frame f, const struct jinja_node *node, struct jinja_value over,
                         int64_t depth)
{
    const struct jinja_node *target = node->first, *condition = target->next->next;
    const struct jinja_node *body = condition->next, *otherwise = body->next;
    struct jinja_list all = jinja_iterate(f.m, over);
    struct jinja_list *items = jinja_collection(f.m, JINJA_LIST).list;
    struct frame turn = inner_frame(f);
    if (condition->kind == JINJA_BOOLEAN && condition->integer)
        *items = all, all.count = 0;
    for (size_t i = 0; i < all.count; i++) {
        start_turn(turn, target, all.items[i]);
        if (jinja_truth(value_of(turn, condition)))
            jinja_push(f.m, items, all.items[i]);
    }

    /* Jinja runs `else` unless some turn has reached the end of the body. */
    bool has_finished_a_turn = false;
    struct jinja_loop *loop = jinja_alloc(f.m, 1, sizeof *loop);
    *loop = (struct jinja_loop){items, .depth = depth, .node = node, .scope = f.scope};
    for (size_t i = 0; i < items->count; i++) {
        loop->index = i;
        start_turn(turn, target, items->items[i]);
        jinja_define(f.m, turn.scope, "loop", (struct jinja_value){JINJA_LOOP, .loop = loop});
        enum flow flow = run_block(turn, body);
        has_finished_a_turn |= flow == ONWARD;
        if (flow == BREAK)
            break;
    }
    return otherwise && !has_finished_a_turn ? run_block(inner_frame(f), otherwise) : ONWARD;
}

static enum flow run_with(struct frame f, const struct jinja_node *node)
{
    struct frame inner = inner_frame(f);
    jinja_for_each(binding, node->first->next)
        assign(inner, binding->first, value_of(f, binding->last));
    return run_block(inner, node->first);
}

static enum flow run_statement(struct frame f, const struct jinja_node *node)
{
    f.m->line = node->line;
    switch (node->kind) {
    case JINJA_IF:
        return run_if(f, node);
    case JINJA_FOR:
        return run_for(f, node, value_of(f, node->first->next), 0);
    case JINJA_WITH:
        return run_with(f, node);
    case JINJA_BREAK:
        return BREAK;
    case JINJA_CONTINUE:
        return CONTINUE;
    case JINJA_SET:
        assign(f, node->first, value_of(f, node->last));
        return ONWARD;
    case JINJA_MACRO:
        jinja_define(f.m, f.scope, node->text, value_of(f, node));
        return ONWARD;
    case JINJA_TEXT:
        jinja_append(f.m, f.out,
                     (struct jinja_string){.bytes = node->text, .length = node->length});
        return ONWARD;
    default:
        jinja_append_marked(f.m, f.out, jinja_str(f.m, value_of(f, node->first)),
                            node->kind == JINJA_GENERATION ? JINJA_IN_GENERATION : 0);
        return ONWARD;
    }
}

static enum flow run_block(struct frame f, const struct jinja_node *block)
{
    enum flow flow = ONWARD;
    jinja_enter(f.m);
    for (const struct jinja_node *node = block->first; node && flow == ONWARD; node = node->next)
        flow = run_statement(f, node);
    jinja_leave(f.m);
    return flow;
}

struct jinja_string jinja_capture(struct jinja_machine *m, struct jinja_scope *outer,
                                  const struct jinja_node *block)
{
    struct jinja_string out = {0};
    if (run_block(inner_frame((struct frame){m, outer, &out}), block) != ONWARD)
        jinja_fail(m, "'break' and 'continue' cannot leave a macro or a captured block");
    return out;
}

struct jinja_string jinja_recurse(struct jinja_machine *m, const struct jinja_loop *loop,
                                  struct jinja_value items)
{
    struct jinja_string out = {0};
    if (!loop->node->integer)
        jinja_fail(m, "only a loop that is marked 'recursive' can be called");
    if (run_for((struct frame){m, loop->scope, &out}, loop->node, items, loop->depth + 1) != ONWARD)
        jinja_fail(m, "'break' and 'continue' cannot leave a recursive loop");
    return out;
}

#include "passes/common/view.h"

#include "passes/common/derive.h"

enum { MAX_VIEWS = 8 }; /* Of one value. Further ones are built again for each reader. */

/* What cx->notes holds about a value. */
struct views {
    const struct ir_region *kernel;
    struct pass_view first;
};

struct pass_redirect {
    struct ir_use *use;
    struct ir_op *value;
    struct pass_redirect *next;
};

struct pass_trial pass_trial_begin(struct pass_context *cx, struct ir_region *kernel)
{
    return (struct pass_trial){cx, kernel, cx->graph->op_id_limit, .changed_before = cx->changed};
}

static void erase_unread(struct ir_region *region, uint32_t first_id, bool only_at_end)
{
    ir_for_each_op_reverse (op, region) {
        if (op->id < first_id && only_at_end)
            return;
        if (op->id >= first_id && !op->uses)
            ir_op_erase(op);
    }
}

void pass_trial_end(struct pass_trial *trial, bool keep)
{
    struct ir_graph *graph = trial->cx->graph;
    if (graph->arena.failed)
        return;
    for (struct pass_redirect *r = trial->redirects; keep && r; r = r->next)
        ir_use_set(r->use, r->value);
    erase_unread(trial->kernel, keep ? 0 : trial->first_new_id, false);
    erase_unread(graph->derived, trial->first_new_id, true);
    erase_unread(graph->sources, trial->first_new_id, true);
    trial->cx->changed = keep || trial->changed_before;
}

static struct views *noted(const struct pass_trial *trial, const struct ir_op *value)
{
    struct views *views = pass_table_get(&trial->cx->notes, value);
    return views && views->kernel == trial->kernel ? views : NULL;
}

static struct pass_view *note(struct pass_trial *trial, struct ir_op *value, struct pass_view view)
{
    struct views *views = pass_alloc(trial->cx, 1, sizeof *views);
    if (!views)
        return NULL;
    *views = (struct views){trial->kernel, view};
    pass_table_set(trial->cx, &trial->cx->notes, value, views);
    return &views->first;
}

struct pass_view *pass_views(struct pass_trial *trial, struct ir_op *value)
{
    struct views *views = noted(trial, value);
    if (views)
        return &views->first;
    return note(trial, value, (struct pass_view){value, pass_order_plain(value->type), NULL});
}

const struct pass_view *pass_replacing_view(const struct pass_trial *trial,
                                            const struct ir_op *value)
{
    const struct views *views = noted(trial, value);
    return views && views->first.stored != value ? &views->first : NULL;
}

void pass_replace_by_view(struct pass_trial *trial, struct ir_op *op, struct ir_op *stored,
                          const struct pass_order *order)
{
    if (stored->id >= trial->first_new_id && !stored->name)
        stored->name = op->name;
    note(trial, op, (struct pass_view){stored, *order, NULL});
}

bool pass_has_order(struct pass_trial *trial, struct ir_op *value, const struct pass_order *order)
{
    if (ir_is_static(value))
        return true;
    for (const struct pass_view *view = pass_views(trial, value); view; view = view->next)
        if (pass_orders_agree(&view->order, order))
            return true;
    return false;
}

static struct ir_op *reshaped(struct pass_context *cx, struct ir_op *x, struct ir_ints shape)
{
    struct ir_op *y = ir_reshape(cx->b, x, shape);
    return y == x ? x : pass_derive(cx, y);
}

static struct ir_op *reorder(struct pass_trial *trial, struct ir_op *x,
                             const struct pass_order *from, const struct pass_order *to)
{
    struct pass_context *cx = trial->cx;
    struct ir_ints shape, perm;
    if (pass_orders_agree(from, to))
        return x;
    if (!pass_order_route(from, to, &shape, &perm)) {
        struct pass_order flat = {IR_INTS(ir_type_count(x->type)), {1}};
        return reorder(trial, reorder(trial, x, from, &flat), &flat, to);
    }
    if (!ir_is_static(x))
        trial->transposed_elements += ir_type_count(x->type);
    return pass_derive(cx, ir_transpose(cx->b, reshaped(cx, x, shape), perm));
}

struct ir_op *pass_in_order(struct pass_trial *trial, struct ir_op *value,
                            const struct pass_order *order)
{
    struct pass_view *first = pass_views(trial, value);
    if (!first)
        return trial->cx->graph->poison;
    int count = 0;
    for (const struct pass_view *view = first; view; view = view->next, count++)
        if (pass_orders_agree(&view->order, order))
            return reshaped(trial->cx, view->stored, order->shape);

    struct ir_op *stored = reorder(trial, first->stored, &first->order, order);
    stored = reshaped(trial->cx, stored, order->shape);
    struct pass_view *view = count < MAX_VIEWS ? pass_alloc(trial->cx, 1, sizeof *view) : NULL;
    if (view) {
        *view = (struct pass_view){stored, *order, first->next};
        first->next = view;
    }
    return stored;
}

void pass_restore_for(struct pass_trial *trial, struct ir_use *use)
{
    struct pass_order plain = pass_order_plain(use->value->type);
    struct ir_op *value = pass_in_order(trial, use->value, &plain);
    struct pass_redirect *redirect = pass_alloc(trial->cx, 1, sizeof *redirect);
    if (!redirect)
        return;
    if (value->id >= trial->first_new_id && !value->name)
        value->name = use->value->name;
    *redirect = (struct pass_redirect){use, value, trial->redirects};
    trial->redirects = redirect;
}

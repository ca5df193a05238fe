/* The backward pass: which values need a gradient, in what order, and in which program. */
#include "passes/grad/grad.h"

#include "ir/support/vec.h"
#include "passes/grad/rules.h"

#include <fnmatch.h>
#include <stdlib.h>

enum { MAX_REPEATED_MOVES = 8 };

/* What is known of one forward value. */
struct adjoint {
    bool found;             /* It is among the pass's `ops`. */
    bool wanted;            /* The caller asked for its gradient. */
    bool active;            /* It depends on something whose gradient is wanted. */
    bool fixed;             /* It depends on weights and constants alone. */
    struct ir_op *gradient; /* The sum of its readers' shares so far. */
    struct ir_op *earlier;  /* The one before it, of the `ops` in its region. */
};

struct backward_pass {
    struct pass_context cx;
    const struct grad_request *request;
    IR_VEC(struct ir_op *)
    ops;                    /* Those that y may depend on a wanted value through, oldest first. */
    struct ir_map adjoints; /* By op id, or for a weight by its attributes, since each mention of it
                               is an op. */
    bool weights_on_host;
    struct ir_region *forward;  /* The program that is being undone. */
    struct ir_region *backward; /* Its mirror, once there is one. */
    struct ir_region *host;     /* Likewise, for the gradients of its weights. */
    struct adjoint spare;
};

static struct adjoint *adjoint_of(struct backward_pass *pass, const struct ir_op *value)
{
    struct ir_map_entry *entry =
        value->opcode == IR_WEIGHT
            ? ir_map_insert(&pass->adjoints, (const void *)&value->attrs, sizeof(void *))
            : ir_map_insert(&pass->adjoints, &value->id, sizeof value->id);
    if (!entry)
        pass_out_of_memory(&pass->cx);
    else if (!entry->value)
        entry->value = pass_alloc(&pass->cx, 1, sizeof(struct adjoint));
    return entry && entry->value ? entry->value : &pass->spare;
}

static const char *source_name(const struct ir_op *op)
{
    return op->opcode == IR_INPUT ? op->attrs->input.name : op->attrs->weight.name;
}

/* An input that the pattern matches is a weight that arrives through a port. */
static bool is_chosen_weight(const struct backward_pass *pass, const struct ir_op *op)
{
    return (op->opcode == IR_WEIGHT || op->opcode == IR_INPUT) && pass->request->weights &&
           ir_dtype_is_float(op->type->dtype) &&
           fnmatch(pass->request->weights, source_name(op), 0) == 0;
}

/* The value that an earlier backward pass made this copy of, or NULL. */
static struct ir_op *original_of(const struct backward_pass *pass, const struct ir_op *op)
{
    return ir_map_find(pass->request->copies, &op->id, sizeof op->id);
}

static void classify(struct backward_pass *pass, const struct ir_op *op)
{
    struct adjoint *adjoint = adjoint_of(pass, op);
    const struct ir_op *original = original_of(pass, op);
    adjoint->active |= original && adjoint_of(pass, original)->active;
    adjoint->fixed = op->opcode != IR_INPUT || is_chosen_weight(pass, op);
    adjoint->active |= is_chosen_weight(pass, op);
    for (int i = 0; i < op->operand_count; i++) {
        const struct adjoint *operand = adjoint_of(pass, ir_operand(op, i));
        adjoint->fixed &= operand->fixed;
        adjoint->active |= operand->active && ir_dtype_is_float(op->type->dtype);
    }
}

static struct ir_region *add_region(struct backward_pass *pass, enum ir_region_kind kind,
                                    const char *suffix)
{
    struct pass_context *cx = &pass->cx;
    const char *stem = pass->forward && pass->forward->name ? pass->forward->name : "derived";
    const char *name = ir_arena_printf(&cx->scratch, "%s_%s", stem, suffix);
    struct ir_region *region = ir_region_create(cx->graph, kind, name, cx->graph->outputs);
    if (!region) /* The graph has failed, so where ops go no longer matters. */
        return cx->graph->derived;
    region->loc = cx->b->loc;
    region->loose = kind == IR_REGION_KERNEL;
    return region;
}

/* Puts the cursor in the mirror of the forward program. What ran with the weights, or between
 * programs, is undone on the host. */
static void enter_backward(struct backward_pass *pass)
{
    if (!pass->backward) {
        bool engine = pass->forward && pass->forward->kind == IR_REGION_KERNEL;
        pass->backward = add_region(pass, engine ? IR_REGION_KERNEL : IR_REGION_HOST, "grad");
    }
    pass->cx.b->region = pass->backward;
}

static void enter_host(struct backward_pass *pass)
{
    enter_backward(pass); /* It comes first, since the host reads its gradients. */
    if (!pass->host)
        pass->host = pass->backward->kind == IR_REGION_HOST
                         ? pass->backward
                         : add_region(pass, IR_REGION_HOST, "weight_grad");
    pass->cx.b->region = pass->host;
}

/* Puts the cursor where the gradient of a value is worked out. */
static void enter_for(struct backward_pass *pass, const struct ir_op *value)
{
    if (pass->weights_on_host && adjoint_of(pass, value)->fixed)
        enter_host(pass);
    else
        enter_backward(pass);
}

static void accumulate(struct backward_pass *pass, const struct ir_op *value, struct ir_op *share)
{
    struct ir_builder *b = pass->cx.b;
    struct adjoint *adjoint = adjoint_of(pass, value);
    adjoint->gradient = adjoint->gradient ? ir_binary(b, IR_ADD, adjoint->gradient, share) : share;
}

static bool rearranges_input(const struct ir_op *value)
{
    for (int depth = 0; depth < MAX_REPEATED_MOVES; depth++) {
        if (value->opcode != IR_RESHAPE && value->opcode != IR_TRANSPOSE &&
            value->opcode != IR_SLICE)
            return false;
        value = ir_operand(value, 0);
        if (value->opcode == IR_INPUT)
            return true;
    }
    return false;
}

/* A port for a rearranged input, such as a transposed weight, would be a second copy of it. */
static struct ir_op *rearrange_again(const struct grad_step *s, struct ir_op *value)
{
    if (value->region == s->b->region || !rearranges_input(value))
        return value;
    struct ir_op *source = rearrange_again(s, ir_operand(value, 0));
    struct ir_op *copy = ir_build(s->b, value->opcode, &source, 1, value->attrs);
    struct ir_map_entry *entry = ir_map_insert(s->copies, &copy->id, sizeof copy->id);
    if (entry)
        entry->value = value;
    else
        pass_out_of_memory(s->cx);
    return copy;
}

struct ir_op *grad_forward(const struct grad_step *s, struct ir_op *value)
{
    value = rearrange_again(s, value);
    return s->wide && value->type->dtype == IR_F16 ? ir_cast(s->b, value, IR_F32) : value;
}

static struct ir_op *apply_rule(const struct grad_step *step)
{
    grad_rule *rule = grad_method_for(step->op->opcode).rule;
    if (rule)
        return rule(step);
    ir_report(step->b->diags, IR_ERROR, step->op->loc,
              "'%s' has no derivative; take 'grad' of the source, not of a compiled graph",
              ir_op_table[step->op->opcode].name);
    return step->b->graph->poison;
}

static void share_with_operand(struct backward_pass *pass, struct ir_op *op, int index,
                               struct ir_op *g)
{
    struct ir_op *value = ir_operand(op, index);
    struct grad_step step = {&pass->cx,
                             pass->cx.b,
                             op,
                             index,
                             g,
                             pass->weights_on_host && adjoint_of(pass, value)->fixed,
                             pass->request->copies};
    if (step.wide) {
        enter_host(pass);
        step.g = ir_cast(step.b, g, IR_F32);
    } else {
        enter_backward(pass);
    }
    if (op->opcode == IR_LOG && value->opcode == IR_SOFTMAX &&
        adjoint_of(pass, ir_operand(value, 0))->active && !adjoint_of(pass, value)->wanted)
        accumulate(pass, ir_operand(value, 0), grad_of_log_softmax(&step));
    else
        accumulate(pass, value, apply_rule(&step));
}

static void undo(struct backward_pass *pass, struct ir_op *op);

static void undo_expansion(struct backward_pass *pass, struct ir_op *op, grad_expansion *expand,
                           struct ir_op *g)
{
    enter_for(pass, op);
    struct ir_graph *graph = pass->cx.graph;
    struct ir_region *regions[] = {graph->sources, graph->derived, pass->cx.b->region};
    uint32_t first_id = graph->op_id_limit;
    struct ir_op *again = expand(&pass->cx, op);

    /* Operands come before their readers in the order of building, whatever region they are in. */
    uint32_t count = graph->op_id_limit - first_id;
    struct ir_op **built = pass_alloc_ops(&pass->cx, count);
    if (!built || again == graph->poison)
        return;
    for (size_t i = 0; i < IR_COUNT_OF(regions); i++)
        for (struct ir_op *at = regions[i]->last; at && at->id >= first_id; at = at->prev)
            built[at->id - first_id] = at;
    for (uint32_t i = 0; i < count; i++)
        if (built[i])
            classify(pass, built[i]);
    accumulate(pass, again, g);
    for (uint32_t i = count; i-- > 0;) {
        if (!built[i])
            continue;
        undo(pass, built[i]);
        adjoint_of(pass, built[i])->gradient = NULL; /* The pass will meet the derived ones. */
    }
}

static bool has_active_operand(struct backward_pass *pass, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (adjoint_of(pass, ir_operand(op, i))->active)
            return true;
    return false;
}

static void undo(struct backward_pass *pass, struct ir_op *op)
{
    struct ir_op *g = adjoint_of(pass, op)->gradient;
    if (!g || g == pass->cx.graph->poison)
        return;
    pass->cx.b->loc = op->loc;
    struct ir_op *original = original_of(pass, op);
    if (original) {
        if (adjoint_of(pass, original)->gradient)
            enter_for(pass, op);
        accumulate(pass, original, g);
        return;
    }
    grad_expansion *expansion = grad_method_for(op->opcode).expansion;
    if (expansion) {
        if (has_active_operand(pass, op))
            undo_expansion(pass, op, expansion, g);
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        if (adjoint_of(pass, ir_operand(op, i))->active)
            share_with_operand(pass, op, i, g);
}

/* Sorts the ops into a list for each region, newest first. Returns how many regions have one. */
static size_t list_by_region(struct backward_pass *pass, struct ir_map *newest)
{
    for (size_t i = 0; i < pass->ops.count; i++) {
        struct ir_op *op = pass->ops.items[i];
        if (op->region == pass->cx.graph->sources)
            continue;
        struct ir_map_entry *entry = ir_map_insert(newest, &op->region->id, sizeof op->region->id);
        if (!entry) {
            pass_out_of_memory(&pass->cx);
            return 0;
        }
        adjoint_of(pass, op)->earlier = entry->value;
        entry->value = op;
    }
    return newest->count;
}

static void enter_region(struct backward_pass *pass, struct ir_region *region,
                         struct ir_region *open)
{
    if (!pass->request->confined) {
        pass->backward = region == open ? open : NULL;
        pass->host = NULL;
    }
    pass->forward = region;
}

static void undo_regions(struct backward_pass *pass, struct ir_region *open)
{
    struct ir_graph *graph = pass->cx.graph;
    struct ir_map newest = {0};
    size_t left = list_by_region(pass, &newest);
    left -= left && ir_map_find(&newest, &graph->derived->id, sizeof graph->derived->id);
    for (struct ir_region *region = graph->outputs->prev;; region = region->prev) {
        region = left ? region : graph->derived;
        struct ir_op *op = ir_map_find(&newest, &region->id, sizeof region->id);
        left -= left && op;
        enter_region(pass, region, open);
        for (; op; op = adjoint_of(pass, op)->earlier)
            undo(pass, op);
        if (region == graph->derived)
            break;
    }
    ir_map_fini(&newest);
}

static void output_weight_gradients(struct backward_pass *pass)
{
    struct ir_builder *b = pass->cx.b;
    bool any = false;
    ir_for_each_op (op, pass->cx.graph->sources) {
        struct adjoint *adjoint = is_chosen_weight(pass, op) ? adjoint_of(pass, op) : NULL;
        if (!adjoint || !adjoint->gradient || !adjoint->active)
            continue;
        any = true;
        adjoint->active = false; /* For its other mentions. */
        struct ir_op *gradient = adjoint->gradient;
        if (gradient->type->dtype != IR_F32) {
            enter_host(pass);
            gradient = ir_cast(b, gradient, IR_F32);
        }
        ir_output(b, ir_arena_printf(&pass->cx.scratch, "grad.%s", source_name(op)), gradient);
    }
    if (!any)
        ir_report(b->diags, IR_ERROR, b->loc, "the value depends on no weight that matches '%s'",
                  pass->request->weights);
}

/* No value depends on one that was built after it. But a weight may have been mentioned before. */
static uint32_t oldest_that_matters(const struct grad_request *request)
{
    uint32_t oldest = request->weights ? 0 : UINT32_MAX;
    for (size_t i = 0; i < request->wrt_count; i++) {
        const struct ir_op *value = request->wrt[i];
        oldest = value->opcode == IR_WEIGHT ? 0 : value->id < oldest ? value->id : oldest;
    }
    return oldest;
}

static void reach(struct backward_pass *pass, struct ir_op *op, uint32_t oldest)
{
    if (!op || op->id < oldest || !op->region || adjoint_of(pass, op)->found)
        return;
    adjoint_of(pass, op)->found = true;
    if (op->opcode == IR_WEIGHT) /* This mention may be newer than a reader of another. */
        classify(pass, op);
    if (!ir_vec_push(&pass->ops, op))
        pass_out_of_memory(&pass->cx);
}

static int compare_ages(const void *a, const void *b)
{
    uint32_t x = (*(struct ir_op *const *)a)->id, y = (*(struct ir_op *const *)b)->id;
    return (x > y) - (x < y);
}

/* A graph may take many small gradients, so none looks at more of it than it must. */
static void find_ops(struct backward_pass *pass)
{
    const struct grad_request *request = pass->request;
    uint32_t oldest = oldest_that_matters(request);
    reach(pass, request->y, oldest);
    for (size_t i = 0; i < request->wrt_count; i++)
        reach(pass, request->wrt[i], oldest);
    for (size_t i = 0; i < pass->ops.count; i++) {
        const struct ir_op *op = pass->ops.items[i];
        reach(pass, original_of(pass, op), oldest);
        for (int j = 0; j < op->operand_count; j++)
            reach(pass, ir_operand(op, j), oldest);
    }
    if (pass->ops.count)
        qsort((void *)pass->ops.items, pass->ops.count, sizeof(struct ir_op *), compare_ages);
}

static void prepare(struct backward_pass *pass)
{
    const struct grad_request *request = pass->request;
    find_ops(pass);
    for (size_t i = 0; i < request->wrt_count; i++)
        adjoint_of(pass, request->wrt[i])->active = adjoint_of(pass, request->wrt[i])->wanted =
            true;
    for (size_t i = 0; i < pass->ops.count; i++)
        classify(pass, pass->ops.items[i]);

    /* A gradient that the caller goes on to use must not wait for a later host block. */
    pass->weights_on_host = request->weights && !adjoint_of(pass, request->y)->fixed;
    for (size_t i = 0; i < request->wrt_count; i++)
        pass->weights_on_host &= !adjoint_of(pass, request->wrt[i])->fixed;
    adjoint_of(pass, request->y)->gradient = request->dy;
}

struct ir_op *grad_fill(const struct ir_builder *b, struct ir_op *scalar,
                        const struct ir_type *shape)
{
    struct ir_builder weights = {b->graph, b->diags, b->graph->derived, NULL, b->loc};
    return grad_repeat_to(&weights, scalar, shape);
}

size_t grad_build(struct ir_builder *b, const struct grad_request *request, struct ir_op **out)
{
    struct backward_pass pass = {{.graph = b->graph, .b = b}, request, .backward = b->region};
    struct ir_loc loc = b->loc;
    prepare(&pass);
    undo_regions(&pass, b->region);

    b->loc = loc;
    for (size_t i = 0; i < request->wrt_count; i++) {
        struct ir_op *value = request->wrt[i];
        out[i] = adjoint_of(&pass, value)->gradient;
        if (!out[i])
            out[i] = grad_fill(b, ir_scalar(b, value->type->dtype, 0), value->type);
    }
    if (request->weights)
        output_weight_gradients(&pass);
    free((void *)pass.ops.items);
    ir_map_fini(&pass.adjoints);
    pass_context_fini(&pass.cx);
    return pass.ops.count;
}

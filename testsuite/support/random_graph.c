/* Grows a graph a recipe at a time. Each new op is evaluated at once, and a recipe is taken back if
 * it is invalid or makes a value that fp16 could not be expected to carry. */
#include "testsuite/support/random_graph.h"

#include "ir/eval/eval.h"
#include "ir/eval/flops.h"
#include "ir/print/print.h"
#include "ir/target/takes.h"
#include "ir/verify.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_ELEMENTS = 80000, OVERSIZED = 16384 + 5, PAST_EXACT = 2048 + 5, MOST_STEPS = 14 };
static const double largest_value = 100;
static const double most_flops = 4e7; /* Attention over PAST_EXACT tokens, with the least heads. */

int64_t generator_size(struct generator *g)
{
    static const int64_t sizes[] = {1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 12, 17, 32, 33};
    return sizes[generator_below(g, IR_COUNT_OF(sizes))];
}

static const char *new_name(struct generator *g, const char *stem)
{
    return ir_arena_printf(&g->b.graph->arena, "%s%d", stem, g->name_count++);
}

struct ir_op *generator_input(struct generator *g, struct ir_type type)
{
    return ir_input(&g->b, new_name(g, "x"), &type);
}

struct ir_op *generator_ids(struct generator *g, struct ir_type type)
{
    struct ir_error err;
    struct ir_op *input = generator_input(g, type);
    struct ir_tensor *ids = numerics_source(&g->numerics, input, &err);
    int64_t period = ir_tensor_count(ids) <= 64 ? ir_tensor_count(ids) : 1;
    ir_text_printf(&g->comments, "// VALUES %s =", input->attrs->input.name);
    for (int64_t i = 0; i < ir_tensor_count(ids); i++) {
        ir_tensor_set(ids, i, i < period ? 50247 + generator_below(g, 9) : ir_tensor_get(ids, 0));
        if (i < period)
            ir_text_printf(&g->comments, " %.0f", ir_tensor_get(ids, i));
    }
    ir_text_putc(&g->comments, '\n');
    return input;
}

struct ir_op *generator_weight(struct generator *g, struct ir_type type)
{
    union ir_attrs attrs = {.weight = {.name = new_name(g, "w."), .type = type}};
    return ir_build(&g->b, IR_WEIGHT, NULL, 0, &attrs);
}

static struct ir_op *new_constant(struct generator *g, struct ir_type type)
{
    static const double splats[] = {0, 1, 1, -1, 2, 0.5};
    struct ir_tensor values;
    struct ir_error err;
    REQUIRE(ir_tensor_create(&values, &type, ir_storage_of(type.dtype), &err));
    ir_random_fill(&g->random, &values, 1);
    if (generator_one_in(g, 2)) {
        double splat = splats[generator_below(g, ir_dtype_is_float(type.dtype) ? 6 : 2)];
        for (int64_t i = 0; i < ir_tensor_count(&values); i++)
            ir_tensor_set(&values, i, splat);
    }
    struct ir_op *constant = ir_constant(&g->b, &type, values.data);
    ir_tensor_release(&values);
    return constant;
}

struct ir_op *generator_operand(struct generator *g, struct ir_type type)
{
    struct ir_error err;
    if (!ir_type_check(&type, &err) || ir_type_count(&type) > MOST_ELEMENTS)
        return g->b.graph->poison;
    for (size_t i = g->pool.count; i-- > 0;)
        if (ir_type_equal(g->pool.items[i]->type, &type) && generator_one_in(g, 2))
            return g->pool.items[i];
    if (ir_type_count(&type) <= 64 && generator_one_in(g, 4))
        return new_constant(g, type);
    return generator_one_in(g, 2) && ir_dtype_is_float(type.dtype) ? generator_weight(g, type)
                                                                   : generator_input(g, type);
}

struct ir_op *generator_indices(struct generator *g, struct ir_type type)
{
    struct ir_op *ids = generator_operand(g, type);
    return ids->operand_count ? generator_input(g, type) : ids;
}

struct ir_op *generator_partner(struct generator *g, struct ir_type type)
{
    if (generator_one_in(g, 2))
        return generator_operand(g, type);
    struct ir_type small = {type.dtype, .rank = generator_below(g, type.rank + 1)};
    for (int axis = 0; axis < small.rank; axis++)
        small.dims[axis] = generator_one_in(g, 2) ? 1 : type.dims[type.rank - small.rank + axis];
    return generator_operand(g, small);
}

static struct ir_type random_type(struct generator *g)
{
    static const int ranks[] = {0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 4, 4, 4, 4, 4, 5, 6};
    struct ir_type type = {generator_one_in(g, 3) ? IR_F32 : IR_F16, .rank = 0};
    bool oversized = generator_one_in(g, 25);
    do {
        type.rank = ranks[generator_below(g, IR_COUNT_OF(ranks))];
        for (int axis = 0; axis < type.rank; axis++)
            type.dims[axis] = generator_size(g);
        if (type.rank == 4 && generator_one_in(g, 2))
            type.dims[0] = type.dims[2] = 1;
    } while (ir_type_count(&type) > (oversized ? 2 : 1500));
    if (oversized && type.rank)
        type.dims[generator_below(g, type.rank)] = generator_one_in(g, 2) ? OVERSIZED : PAST_EXACT;
    return type;
}

static bool is_within(const struct ir_tensor *value, double limit)
{
    for (int64_t i = 0, count = ir_tensor_count(value); i < count; i++)
        if (!(fabs(ir_tensor_get(value, i)) <= limit))
            return false;
    return true;
}

static bool evaluate(struct generator *g, const struct ir_op *op)
{
    struct ir_error err;
    struct ir_tensor operands[8], *value = &g->values.items[op->id];
    if (ir_type_count(op->type) > MOST_ELEMENTS || ir_op_flops(op) > most_flops ||
        (op->region->kind == IR_REGION_KERNEL && !ir_target_takes(&(struct ir_target){0}, op)))
        return false;
    if (op->opcode == IR_INPUT || op->opcode == IR_WEIGHT) {
        const struct ir_tensor *source = numerics_source(&g->numerics, op, &err);
        REQUIRE(source);
        *value = ir_tensor_share(source);
        return true;
    }
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = g->values.items[ir_operand(op, i)->id];
    return ir_eval_op(op, operands, NULL, value, &err) &&
           (op->opcode == IR_CONST || is_within(value, g->wild ? INFINITY : largest_value));
}

/* Evaluates the ops from `first_id` on, or erases them all. */
static bool settle(struct generator *g, uint32_t first_id, bool ok)
{
    struct ir_graph *graph = g->b.graph;
    struct ir_region *regions[] = {graph->sources, graph->derived, g->b.region};
    while (g->values.count < graph->op_id_limit)
        REQUIRE(ir_vec_push(&g->values, (struct ir_tensor){0}));
    ok = ok && ir_verify_placement(graph, &g->diags);
    for (size_t i = 0; i < IR_COUNT_OF(regions); i++)
        ir_for_each_op (op, regions[i])
            ok = ok && (op->id < first_id || g->values.items[op->id].data || evaluate(g, op));
    for (size_t i = IR_COUNT_OF(regions); !ok && i-- > 0;)
        ir_for_each_op_reverse (op, regions[i])
            if (op->id >= first_id)
                ir_op_erase(op);
    return ok;
}

/* Mostly the newest value, so that chains grow long. */
static struct ir_op *choose_value(struct generator *g)
{
    if (!g->pool.count || generator_one_in(g, 12))
        return generator_one_in(g, 4) ? generator_weight(g, random_type(g))
                                      : generator_input(g, random_type(g));
    size_t back = generator_one_in(g, 3) ? (size_t)generator_below(g, (int64_t)g->pool.count) : 0;
    return g->pool.items[g->pool.count - 1 - back];
}

static generator_recipe *choose_recipe(struct generator *g)
{
    if (generator_one_in(g, 4))
        return generator_edge_recipes[generator_below(g, generator_edge_recipe_count)];
    if (generator_one_in(g, 3))
        return generator_network_recipes[generator_below(g, generator_network_recipe_count)];
    return generator_recipes[generator_below(g, generator_recipe_count)];
}

/* Later recipes expect ordinary numbers, and take what is far below them for rounding. */
static bool is_ordinary(const struct ir_tensor *value)
{
    return is_within(value, largest_value) && !is_within(value, 0.01);
}

static void grow(struct generator *g)
{
    for (int attempt = 0; attempt < 20; attempt++) {
        uint32_t first_id = g->b.graph->op_id_limit;
        struct ir_op *x = choose_value(g);
        if (!ir_dtype_is_float(x->type->dtype))
            x = ir_cast(&g->b, x, IR_F16);
        g->diags.error_count = 0;
        g->wild = false;
        size_t comments_length = g->comments.length;
        struct ir_op *y = choose_recipe(g)(g, x);
        if (!settle(g, first_id, y != g->b.graph->poison && !g->diags.error_count)) {
            g->comments.length = comments_length;
            continue;
        }
        if (g->wild && !is_ordinary(&g->values.items[y->id])) {
            REQUIRE(ir_vec_push(&g->extremes, y));
            return;
        }
        /* An inner value that gets a second reader is the near miss of a fusion. */
        struct ir_op *inner = y->operand_count ? ir_operand(y, 0) : x;
        if (generator_one_in(g, 4) && !g->wild)
            REQUIRE(ir_vec_push(&g->pool, inner));
        REQUIRE(ir_vec_push(&g->pool, y));
        return;
    }
}

/* Loose ops are built in a host block, which takes any op, and whose braces are not printed. */
static void start_program(struct generator *g)
{
    static const char *const stems[] = {"loose", "loose", "loose", "k", "k", "h"};
    const char *stem = stems[generator_below(g, IR_COUNT_OF(stems))];
    if (g->b.region && !g->b.region->first)
        ir_region_erase(g->b.region);
    g->b.region = ir_region_create(g->b.graph, *stem == 'k' ? IR_REGION_KERNEL : IR_REGION_HOST,
                                   new_name(g, stem), g->b.graph->outputs);
    REQUIRE(g->b.region);
}

static void add_outputs(struct generator *g)
{
    for (size_t i = 0; i < g->pool.count; i++) {
        struct ir_op *value = g->pool.items[i];
        if (!value->uses || i + 1 == g->pool.count || generator_one_in(g, 8))
            ir_output(&g->b, new_name(g, "y"), value);
    }
    for (size_t i = 0; i < g->extremes.count; i++)
        ir_output(&g->b, new_name(g, "y"), g->extremes.items[i]);
}

static void print_graph(struct generator *g, struct ir_text *out)
{
    struct ir_text text = {0};
    ir_print(g->b.graph, &text);
    ir_text_puts(out, ir_text_string(&g->comments));
    bool loose = false;
    for (const char *line = ir_text_string(&text), *end; (end = strchr(line, '\n'));
         line = end + 1) {
        bool opens = ir_has_prefix(line, "  host loose");
        bool closes = loose && ir_has_prefix(line, "  }\n");
        loose = opens || (loose && !closes);
        if (!opens && !closes)
            ir_text_printf(out, "%.*s\n", (int)(end - line), line);
    }
    ir_text_fini(&text);
}

void random_graph(uint64_t seed, struct ir_text *out, bool *seen)
{
    struct generator g = {.random = ir_random_start(seed, "graph"), .numerics.seed = seed};
    g.b = (struct ir_builder){.graph = ir_graph_create("main"), .diags = &g.diags};
    REQUIRE(g.b.graph);
    start_program(&g);
    for (int steps = 1 + generator_below(&g, MOST_STEPS); steps > 0 || !g.pool.count; steps--) {
        if (generator_one_in(&g, 5))
            start_program(&g);
        grow(&g);
    }
    add_outputs(&g);
    if (!g.b.region->first)
        ir_region_erase(g.b.region);
    print_graph(&g, out);
    ir_for_each_region (region, g.b.graph)
        ir_for_each_op (op, region)
            seen[op->opcode] = true;

    for (size_t i = 0; i < g.values.count; i++)
        ir_tensor_release(&g.values.items[i]);
    free(g.values.items);
    free(g.pool.items);
    numerics_fini(&g.numerics);
    free(g.extremes.items);
    ir_text_fini(&g.comments);
    ir_graph_destroy(g.b.graph);
}

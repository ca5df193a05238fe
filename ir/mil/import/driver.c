/* Walks a function's inputs, statements and outputs, and reports those that are rejected. */
#include "ir/mil/import/importer.h"
#include "ir/mil/shapes.h"

#include <stdlib.h>

struct walk {
    struct mil_importer im;
    struct ir_diags refusals; /* The builder's. */
    void (*fault)(void *user, struct ir_loc loc, const char *message);
    void *user;
    struct ir_map unsupported;    /* The ops that have been reported as such. */
    struct mil_program *inferred; /* If set, unknown sizes are filled in, in its tree. */
    bool failed;
};

/* Keeps the first reason. The IR's rules for integers are narrower than MIL's, so a refusal proves
 * a statement wrong only where it is about floats. */
static void note_refusal(void *user, const struct ir_diag *diag)
{
    struct mil_importer *im = user;
    if (im->verdict)
        return;
    im->verdict = im->read_integers ? MIL_UNSUPPORTED : MIL_INVALID;
    ir_error_set(&im->reason, "%s", diag->message);
}

/* Imports a statement, or else an output. */
static bool attempt(struct mil_importer *im, const struct mil_statement *statement,
                    const struct mil_var *output)
{
    im->verdict = 0;
    if (setjmp(im->escape)) {
        im->b.region = im->body;
        return false;
    }
    if (statement)
        mil_import_statement(im, statement);
    else
        ir_output(&im->b, output->name, mil_value_of(im, output));
    return true;
}

/* Whether the IR has no type for a result, in which case its type rules prove nothing. */
static bool declares_foreign_type(const struct mil_statement *statement)
{
    struct ir_type type;
    struct ir_error err;
    for (uint32_t i = 0; i < statement->result_count; i++) {
        const struct mil_type *declared = statement->results[i].type;
        if (mil_type_count(declared) >= 0 && !mil_type_to_ir(declared, &type, &err))
            return true;
    }
    return false;
}

static void report(struct walk *w)
{
    struct mil_importer *im = &w->im;
    const char *op_name = im->statement->op_name;
    if (im->verdict == MIL_EMPTY) /* In a nested block. */
        im->verdict = MIL_UNSUPPORTED;
    if (im->verdict == MIL_INVALID && declares_foreign_type(im->statement))
        im->verdict = MIL_UNSUPPORTED;
    w->failed = true;
    if (!im->options) {
        if (im->verdict == MIL_INVALID)
            w->fault(w->user, im->b.loc, im->reason.message);
    } else if (im->verdict == MIL_INVALID || im->verdict == MIL_MALFORMED) {
        ir_report(im->options->diags, IR_ERROR, im->b.loc, "invalid MIL: %s", im->reason.message);
    } else if (im->verdict == MIL_UNSUPPORTED && !ir_map_get(&w->unsupported, op_name)) {
        ir_report(im->options->diags, IR_ERROR, im->b.loc, "cannot import '%s': %s", op_name,
                  im->reason.message);
        im->b.graph->arena.failed |= !ir_map_put(&w->unsupported, op_name, w);
    }
}

/* An `input` for a parameter; or for a rejected result, so that the statements after it are still
 * checked. */
static bool declare(struct mil_importer *im, const struct mil_var *var, struct ir_error *err)
{
    struct ir_type type;
    bool known = mil_type_to_ir(mil_held_type(var->type), &type, err);
    union ir_attrs attrs = {
        .input = {.name = var->name, .type = type, .state = var->type->kind == MIL_STATE}};
    im->values[var->id] = known ? ir_build(&im->b, IR_INPUT, NULL, 0, &attrs) : NULL;
    if (known)
        im->values[var->id]->name = ir_arena_strdup(&im->b.graph->arena, var->name);
    return known;
}

/* Gives the ops that were made since the last call to a statement. */
static void attribute_ops(struct mil_importer *im, const struct mil_statement *statement)
{
    struct ir_graph *graph = im->b.graph;
    while (im->statements.count < graph->op_id_limit && !graph->arena.failed)
        graph->arena.failed = !ir_vec_push(&im->statements, statement);
}

static void record_shapes(struct walk *w, const struct mil_statement *statement)
{
    for (uint32_t i = 0; w->inferred && i < statement->result_count; i++) {
        struct mil_var *var = &statement->results[i];
        const struct ir_op *value = w->im.values[var->id];
        if (!value || var->type->kind != MIL_TENSOR || !mil_type_is_flexible(var->type))
            continue;
        const struct mil_type *type = mil_type_with_dims(w->inferred, var->type, value->type->dims);
        var->type = type ? type : var->type;
        w->im.b.graph->arena.failed |= !type;
    }
}

static void walk_block(struct walk *w, const struct mil_block *block)
{
    struct mil_importer *im = &w->im;
    struct ir_error err;
    for (uint32_t i = 0; i < block->input_count; i++) {
        const struct mil_var *var = block->inputs[i].var;
        im->b.loc = block->inputs[i].loc;
        bool declared = declare(im, var, &err);
        if (im->options && (!declared || var->redefines)) {
            ir_report(im->options->diags, IR_ERROR, im->b.loc, "cannot import input '%s': %s",
                      var->name, declared ? "its name is taken" : err.message);
            w->failed = true;
        }
    }
    attribute_ops(im, NULL);
    mil_for_each_statement (statement, block) {
        for (const struct mil_block *inner = statement->blocks; inner && !im->options;
             inner = inner->next)
            walk_block(w, inner);
        if (attempt(im, statement, NULL)) {
            record_shapes(w, statement);
        } else if (im->verdict == MIL_EMPTY && im->statement == statement &&
                   statement->result_count == 1) {
            im->empty[statement->results[0].id] = true;
        } else {
            report(w);
            for (uint32_t i = 0; i < statement->result_count; i++)
                declare(im, &statement->results[i], &err);
        }
        attribute_ops(im, statement);
        if (im->scratch.total_bytes > 1 << 20)
            ir_arena_fini(&im->scratch);
    }
}

static void walk_outputs(struct walk *w, const struct mil_block *block)
{
    static const struct mil_statement returning = {.op_name = "return"};
    struct mil_importer *im = &w->im;
    im->statement = &returning;
    if (block->output_count == 0) {
        ir_report(im->options->diags, IR_ERROR, im->b.graph->loc,
                  "this function has no outputs; name its results after '->'");
        w->failed = true;
    }
    for (uint32_t i = 0; i < block->output_count; i++) {
        im->b.loc = block->outputs[i].loc;
        if (!attempt(im, NULL, block->outputs[i].var))
            report(w);
    }
    for (uint32_t i = 0; i < block->input_count; i++) {
        im->b.loc = block->inputs[i].loc;
        if (block->inputs[i].var->type->kind == MIL_STATE &&
            !attempt(im, NULL, block->inputs[i].var))
            report(w);
    }
    attribute_ops(im, NULL);
}

/* Such as the values of a topk that is read for its indices. */
static void erase_unused(struct ir_region *body)
{
    ir_for_each_op_reverse (op, body) {
        if (!op->uses)
            ir_op_erase(op);
    }
}

static bool begin_walk(struct walk *w, const struct mil_function *function)
{
    struct mil_importer *im = &w->im;
    w->refusals = (struct ir_diags){.receive = note_refusal, .user = im};
    im->opset = mil_opset_number(function);
    im->values = (struct ir_op **)calloc((size_t)function->var_count + 1, sizeof(void *));
    im->empty = calloc((size_t)function->var_count + 1, sizeof(bool));
    im->b = (struct ir_builder){.graph = ir_graph_create(function->name), .diags = &w->refusals};
    struct ir_graph *graph = im->b.graph;
    if (!graph || !im->values || !im->empty)
        return false;
    im->b.region = ir_region_create(graph, function->on_host ? IR_REGION_HOST : IR_REGION_KERNEL,
                                    function->name, graph->outputs);
    im->body = im->b.region;
    if (im->b.region)
        graph->loc = im->b.region->loc = function->loc;
    return im->b.region != NULL;
}

static void end_walk(struct walk *w)
{
    free((void *)w->im.values);
    free(w->im.empty);
    free(w->im.weights.items);
    free((void *)w->im.statements.items);
    ir_arena_fini(&w->im.scratch);
    ir_map_fini(&w->unsupported);
}

static void *keep(struct ir_graph *graph, const void *items, size_t size_bytes)
{
    return size_bytes ? ir_arena_copy(&graph->arena, items, size_bytes) : NULL;
}

bool mil_import(const struct mil_function *function, const struct mil_import_options *options,
                struct mil_import *out_import)
{
    struct walk w = {.im.options = options};
    struct mil_importer *im = &w.im;
    bool complete = begin_walk(&w, function);
    struct ir_graph *graph = im->b.graph;
    if (complete) {
        walk_block(&w, &function->body);
        walk_outputs(&w, &function->body);
        erase_unused(im->b.region);
        *out_import = (struct mil_import){
            .graph = graph,
            .body = im->b.region,
            .weights =
                keep(graph, im->weights.items, im->weights.count * sizeof(struct mil_weight)),
            .weight_count = im->weights.count,
            .statements = keep(graph, im->statements.items, im->statements.count * sizeof(void *)),
        };
        complete = !graph->arena.failed;
    }
    if (!complete)
        ir_report(options->diags, IR_ERROR, function->loc, "%s",
                  graph ? ir_graph_failure(graph).text : "out of memory");
    end_walk(&w);
    if (complete && !w.failed)
        return true;
    ir_graph_destroy(graph);
    *out_import = (struct mil_import){0};
    return false;
}

/* Imports the statements, and throws the graph away. False when memory runs out. */
static bool walk_body(struct walk *w, const struct mil_function *function)
{
    bool complete = begin_walk(w, function);
    if (complete) {
        walk_block(w, &function->body);
        complete = !w->im.b.graph->arena.failed;
    }
    end_walk(w);
    ir_graph_destroy(w->im.b.graph);
    return complete;
}

bool mil_check_types(const struct mil_function *function,
                     void (*fault)(void *user, struct ir_loc loc, const char *message), void *user)
{
    return walk_body(&(struct walk){.fault = fault, .user = user}, function);
}

bool mil_infer_shapes(struct mil_program *program, const struct mil_function *function,
                      struct ir_diags *diags)
{
    struct mil_import_options without_blobs = {diags, .allow_absent_blobs = true};
    struct walk w = {.im.options = &without_blobs, .inferred = program};
    bool complete = walk_body(&w, function);
    if (!complete)
        ir_report(diags, IR_ERROR, function->loc, "out of memory");
    return complete && !w.failed;
}

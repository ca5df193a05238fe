/* Walks a function's statements, hands each to its handler, and checks what comes back. */
#include "ir/eval/eval.h"
#include "ir/mil/import/importer.h"

#include <stdio.h>
#include <stdlib.h>

/* Ops on constants this small are worked out at once, since they may be shapes. */
#define MAX_FOLDED_ELEMENTS 64
#define MAX_FOLDED_OPERANDS 16

struct walk {
    struct mil_importer im;
    struct ir_diags refusals; /* The builder's. */
    void (*fault)(void *user, struct ir_loc loc, const char *message);
    void *user;
    struct ir_map unsupported; /* The ops that have been reported as such. */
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

void mil_reject(struct mil_importer *im, enum mil_verdict verdict, const char *format, ...)
{
    if (!im->verdict) {
        va_list args;
        va_start(args, format);
        vsnprintf(im->reason.message, sizeof im->reason.message, format, args);
        va_end(args);
        im->verdict = verdict;
    }
    longjmp(im->escape, 1);
}

struct ir_op *mil_import_none(struct mil_importer *im)
{
    mil_reject(im, MIL_UNSUPPORTED, "anec has nothing to turn this op into");
}

static mil_handler *const handlers[MIL_OPCODE_COUNT] = {
    [MIL_UNKNOWN_OP] = mil_import_none,
#define MIL_OP(id, name, opset, chip, import, parameters) [MIL_##id] = mil_import_##import,
#include "ir/mil/ops.def"
#undef MIL_OP
};

void mil_set_result(struct mil_importer *im, uint32_t index, struct ir_op *value)
{
    mil_built(im, value);
    struct ir_type declared = mil_result_type(im, index);
    const struct mil_var *var = &im->statement->results[index];
    if (!ir_type_equal(&declared, value->type)) {
        struct mil_type given = {MIL_TENSOR, mil_scalar_of(value->type->dtype), value->type->rank,
                                 .dims = value->type->dims};
        mil_reject(im, MIL_INVALID, "'%s' is declared %s, but '%s' gives %s", var->name,
                   mil_spell_type(var->type).text, im->statement->op_name,
                   mil_spell_type(&given).text);
    }
    if (!value->name && value->opcode != IR_INPUT)
        value->name = ir_arena_strdup(&im->b.graph->arena, var->name);
    im->values[var->id] = value;
}

static struct ir_op *evaluate(struct mil_importer *im, const struct ir_op *op)
{
    struct ir_tensor operands[MAX_FOLDED_OPERANDS], result = {0}, dense = {0};
    if (op->operand_count > MAX_FOLDED_OPERANDS || ir_type_count(op->type) > MAX_FOLDED_ELEMENTS)
        return NULL;
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *x = ir_operand(op, i);
        if (x->opcode != IR_CONST)
            return NULL;
        operands[i] =
            ir_tensor_borrow(x->type, ir_storage_of(x->type->dtype), x->attrs->constant.data);
    }
    struct ir_error err;
    struct ir_op *constant = NULL;
    if (ir_eval_op(op, operands, NULL, &result, &err) &&
        ir_tensor_convert(&result, ir_storage_of(op->type->dtype), &dense, &err))
        constant = ir_constant(&im->b, op->type, dense.data);
    ir_tensor_release(&result);
    ir_tensor_release(&dense);
    return constant;
}

static void fold_from(struct mil_importer *im, struct ir_op *first)
{
    for (struct ir_op *op = first, *next; op; op = next) {
        next = op->next;
        struct ir_op *constant = evaluate(im, op);
        if (!constant)
            continue;
        ir_replace(op, mil_built(im, constant));
        ir_op_erase(op);
        for (uint32_t i = 0; i < im->statement->result_count; i++) {
            struct ir_op **value = &im->values[im->statement->results[i].id];
            *value = *value == op ? constant : *value;
        }
    }
}

static void check_names(struct mil_importer *im)
{
    const struct mil_statement *statement = im->statement;
    for (uint32_t i = 0; i < statement->result_count; i++) {
        if (statement->results[i].redefines && im->options)
            mil_reject(im, MIL_MALFORMED, "'%s' is defined twice", statement->results[i].name);
    }
    struct mil_parameter parameter;
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const char *name = statement->args[i].name;
        if (name && mil_op_table[statement->opcode].parameters &&
            !mil_find_parameter(statement->opcode, name, &parameter))
            mil_reject(im, MIL_MALFORMED, "'%s' has no parameter '%s'", statement->op_name, name);
    }
}

static void import_statement(struct mil_importer *im)
{
    const struct mil_statement *statement = im->statement;
    check_names(im);
    if (statement->opcode == MIL_CONST) {
        if (statement->result_count != 1 || !statement->results[0].value)
            mil_reject(im, MIL_MALFORMED, "'const' needs one result and a 'val'");
        return;
    }
    struct ir_op *last = im->b.region->last;
    mil_set_result(im, 0, handlers[statement->opcode](im));
    for (uint32_t i = 1; i < statement->result_count; i++) {
        if (!im->values[statement->results[i].id])
            mil_reject(im, MIL_INVALID, "'%s' gives fewer results than the %u that are declared",
                       statement->op_name, statement->result_count);
    }
    fold_from(im, last ? last->next : im->b.region->first);
}

static void import_returned(struct mil_importer *im, const struct mil_port *port)
{
    ir_output(&im->b, port->var->name, mil_value_of(im, port->var));
}

/* Imports the current statement, or else an output. */
static bool attempt(struct mil_importer *im, const struct mil_port *output)
{
    im->verdict = 0;
    im->read_integers = false;
    if (setjmp(im->escape))
        return false;
    if (output)
        import_returned(im, output);
    else
        import_statement(im);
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
    bool known = mil_type_to_ir(var->type, &type, err);
    im->values[var->id] = known ? ir_input(&im->b, var->name, &type) : NULL;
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
        im->statement = statement;
        im->b.loc = statement->loc;
        if (!attempt(im, NULL)) {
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
        if (!attempt(im, &block->outputs[i]))
            report(w);
    }
    attribute_ops(im, NULL);
}

static bool begin_walk(struct walk *w, const struct mil_function *function)
{
    struct mil_importer *im = &w->im;
    w->refusals = (struct ir_diags){.receive = note_refusal, .user = im};
    im->opset = mil_opset_number(function);
    im->values = (struct ir_op **)calloc((size_t)function->var_count + 1, sizeof(void *));
    im->b = (struct ir_builder){.graph = ir_graph_create(function->name), .diags = &w->refusals};
    struct ir_graph *graph = im->b.graph;
    if (!graph || !im->values)
        return false;
    im->b.region = ir_region_create(graph, function->on_host ? IR_REGION_HOST : IR_REGION_KERNEL,
                                    function->name, graph->outputs);
    if (im->b.region)
        graph->loc = im->b.region->loc = function->loc;
    return im->b.region != NULL;
}

static void end_walk(struct walk *w)
{
    free((void *)w->im.values);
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

bool mil_check_types(const struct mil_function *function,
                     void (*fault)(void *user, struct ir_loc loc, const char *message), void *user)
{
    struct walk w = {.fault = fault, .user = user};
    bool complete = begin_walk(&w, function);
    if (complete) {
        walk_block(&w, &function->body);
        complete = !w.im.b.graph->arena.failed;
    }
    end_walk(&w);
    ir_graph_destroy(w.im.b.graph);
    return complete;
}

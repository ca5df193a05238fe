/* A whole graph as the one function of a package: its kernels and host blocks in their order, with
 * the caller's own inputs and outputs. Core ML has no scalars and no bools at a model's edge, so a
 * scalar comes and goes as [1], and a bool as int32. */
#include "ir/mil/lower/lowering.h"
#include "ir/mil/package.h"

#include <stdlib.h>

struct whole {
    struct mil_lowering l;
    struct ir_map names;  /* Of the ports, to their variables. */
    struct ir_map wanted; /* The graph's own names for them. */
    struct ir_map states; /* By the graph's name for them, to their variables. */
};

static void note(struct whole *w, struct ir_map *map, const char *name, void *value)
{
    if (!ir_map_put(map, name, value))
        mil_lower_fail(&w->l, "out of memory");
}

static char *with_suffix(struct whole *w, const char *name, const char *suffix)
{
    char *longer = ir_arena_printf(&w->l.program->arena, "%s%s", name, suffix);
    if (!longer)
        mil_lower_fail(&w->l, "out of memory");
    return longer;
}

/* The caller's name where MIL allows it, and else one that takes no other port's. */
static void name_port(struct whole *w, struct mil_var *var, const char *wanted)
{
    char *name = with_suffix(w, *wanted && (*wanted < '0' || *wanted > '9') ? "" : "var_", wanted);
    for (char *at = name; *at; at++) {
        if (!(*at >= 'a' && *at <= 'z') && !(*at >= 'A' && *at <= 'Z') && (*at < '0' || *at > '9'))
            *at = '_';
    }
    while (mil_is_reserved(name) || ir_map_get(&w->names, name) ||
           (strcmp(name, wanted) != 0 && ir_map_get(&w->wanted, name)))
        name = with_suffix(w, name, "_");
    var->name = name;
    note(w, &w->names, name, var);
}

static struct ir_type edge_type(const struct ir_type *type)
{
    struct ir_type edge = type->rank ? *type : (struct ir_type){type->dtype, 1, {1}};
    edge.dtype = type->dtype == IR_BOOL ? IR_I32 : type->dtype;
    return edge;
}

static struct mil_var *emit_unary(struct mil_lowering *l, enum mil_opcode opcode, const char *name,
                                  struct mil_var *x, const struct mil_type *type)
{
    mil_add_var(l, name, x);
    return mil_emit(l, opcode, l->args.count, type, mil_op_table[opcode].name);
}

static struct mil_var *convert(struct mil_lowering *l, struct mil_var *x, struct ir_type from,
                               const struct ir_type *to)
{
    if (from.dtype != to->dtype) {
        from.dtype = to->dtype;
        mil_add_string(l, "dtype", ir_encodings[ir_storage_of(to->dtype)].mil_name);
        x = emit_unary(l, MIL_CAST, "x", x, mil_lower_type(l, &from));
    }
    if (from.rank == to->rank)
        return x;
    mil_add_ints(l, "axes", &(struct ir_ints){1, {0}});
    return emit_unary(l, to->rank ? MIL_EXPAND_DIMS : MIL_SQUEEZE, "x", x, mil_lower_type(l, to));
}

static const struct mil_type *state_of(struct mil_lowering *l, const struct mil_type *tensor)
{
    const struct mil_type **members =
        (const struct mil_type **)mil_lower_alloc(l, 1, sizeof(void *));
    struct mil_type *state = mil_lower_alloc(l, 1, sizeof *state);
    *members = tensor;
    *state = (struct mil_type){.kind = MIL_STATE, .member_count = 1, .members = members};
    return state;
}

static void lower_input(struct whole *w, const struct ir_op *op)
{
    struct mil_lowering *l = &w->l;
    struct mil_block *body = &l->function->body;
    struct ir_type edge = edge_type(op->type);
    struct mil_var *var = mil_lower_alloc(l, 1, sizeof *var);
    *var = (struct mil_var){.type = mil_lower_type(l, &edge), .id = l->function->var_count++};
    name_port(w, var, op->attrs->input.name);
    body->inputs[body->input_count++] = (struct mil_port){.var = var, .loc = op->loc};
    if (op->attrs->input.state) {
        const struct mil_type *tensor = var->type;
        var->type = state_of(l, tensor);
        note(w, &w->states, op->attrs->input.name, var);
        var = op->uses ? emit_unary(l, MIL_READ_STATE, "input", var, tensor) : NULL;
    }
    l->vars[op->id] = op->uses ? convert(l, var, edge, op->type) : NULL;
}

static void lower_output(struct whole *w, const struct ir_op *op)
{
    struct mil_lowering *l = &w->l;
    struct mil_block *body = &l->function->body;
    struct ir_op *value = ir_operand(op, 0);
    struct ir_type edge = edge_type(value->type);
    struct mil_var *var = convert(l, mil_var_of(l, value), *value->type, &edge);
    struct mil_var *state = ir_map_get(&w->states, op->attrs->output.name);
    if (state) {
        mil_add_var(l, "data", var);
        ((struct mil_statement *)emit_unary(l, MIL_WRITE_STATE, "input", state, var->type)->def)
            ->result_count = 0;
        return;
    }
    /* An output is called after its variable, so each needs one of its own. */
    if (var->value || ir_map_get(&w->names, var->name) == var)
        var = emit_unary(l, MIL_IDENTITY, "x", var, var->type);
    name_port(w, var, op->attrs->output.name);
    var->use_count++;
    body->outputs[body->output_count++] = (struct mil_port){.var = var, .loc = op->loc};
}

/* Between the programs of an artifact these are the runtime's work. */
static struct mil_var *lower_glue(struct mil_lowering *l, const struct ir_op *op)
{
    if (op->opcode == IR_JOIN) {
        mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->concat.axis);
        mil_add_scalar(l, "interleave", IR_BOOL, false);
    } else {
        struct ir_ints size = ir_shape_of(op->type), begin = {.count = size.count};
        begin.at[op->attrs->slice.axis] = op->attrs->slice.start;
        mil_add_ints(l, "begin", &begin);
        mil_add_ints(l, "size", &size);
    }
    for (int i = 0; i < op->operand_count; i++)
        mil_add_operand(l, i ? NULL : op->opcode == IR_JOIN ? "values" : "x", ir_operand(op, i));
    return mil_emit(l, op->opcode == IR_JOIN ? MIL_CONCAT : MIL_SLICE_BY_SIZE, l->args.count,
                    mil_lower_type(l, op->type), ir_op_table[op->opcode].name);
}

/* A port may be called "relu_7". Every other name ends in a number, so an underscore sets it apart.
 */
static void yield_to_ports(struct whole *w)
{
    mil_for_each_statement (statement, &w->l.function->body) {
        for (uint32_t i = 0; i < statement->result_count; i++) {
            struct mil_var *var = &statement->results[i], *port;
            while ((port = ir_map_get(&w->names, var->name)) && port != var)
                var->name = with_suffix(w, var->name, "_");
        }
    }
}

static struct mil_port *new_ports(struct whole *w, const struct ir_region *region)
{
    size_t count = 0;
    ir_for_each_op (op, region) {
        if (op->opcode != IR_INPUT && op->opcode != IR_OUTPUT)
            continue;
        note(w, &w->wanted, op->opcode == IR_INPUT ? op->attrs->input.name : op->attrs->output.name,
             op);
        count++;
    }
    return mil_lower_alloc(&w->l, count, sizeof(struct mil_port));
}

static bool try_lower(struct whole *w, const struct ir_graph *graph)
{
    struct mil_lowering *l = &w->l;
    if (setjmp(l->escape))
        return false;
    mil_lower_begin(l, graph);
    l->program->functions = l->function = mil_lower_alloc(l, 1, sizeof *l->function);
    *l->function = (struct mil_function){
        .name = "main",
        .opset = ir_opset_name(l->options->target->opset),
        .loc = graph->loc,
        .on_host = true, /* Core ML itself gives the CPU what the engine does not take. */
        .body = {.inputs = new_ports(w, graph->sources), .outputs = new_ports(w, graph->outputs)},
    };
    l->link = &l->function->body.first;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region) {
            l->loc = op->loc;
            if (op->opcode == IR_INPUT)
                lower_input(w, op);
            else if (op->opcode == IR_OUTPUT)
                lower_output(w, op);
            else if (ir_opcode_is(op->opcode, IR_OP_GLUE))
                l->vars[op->id] = lower_glue(l, op);
            else if (!ir_is_static(op))
                l->vars[op->id] = mil_lower_op(l, op);
        }
    }
    yield_to_ports(w);
    return true;
}

struct mil_program *mil_package_lower(const struct ir_graph *graph,
                                      const struct mil_lower_options *options)
{
    struct whole w = {.l = {.options = options, .loc = graph->loc}};
    if (!try_lower(&w, graph)) {
        mil_program_destroy(w.l.program);
        w.l.program = NULL;
    }
    ir_map_fini(&w.names);
    ir_map_fini(&w.wanted);
    ir_map_fini(&w.states);
    ir_map_fini(&w.l.types);
    ir_map_fini(&w.l.constants);
    free((void *)w.l.vars);
    free(w.l.args.items);
    return w.l.program;
}

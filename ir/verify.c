#include "ir/verify.h"

#include <stdlib.h>

struct verifier {
    const struct ir_graph *graph;
    struct ir_diags *diags;
    struct ir_map inputs, weights, outputs, ports; /* Each from a name to the op that has it. */
    bool out_of_memory;
};

static const char *op_name(const struct ir_op *op)
{
    return ir_op_table[op->opcode].name;
}

/* What to call a value in a message. */
static const char *value_name(const struct ir_op *value)
{
    if (value->name)
        return value->name;
    return value->opcode == IR_INPUT ? value->attrs->input.name : op_name(value);
}

/* Records a name. Returns the op that had it before, if any. */
static struct ir_op *claim(struct verifier *v, struct ir_map *names, const char *name,
                           struct ir_op *op)
{
    struct ir_op *earlier = ir_map_get(names, name);
    if (!earlier && !ir_map_put(names, name, op))
        v->out_of_memory = true;
    return earlier;
}

static void check_distinct(struct verifier *v, struct ir_map *names, const char *what,
                           const char *name, struct ir_op *op)
{
    struct ir_op *earlier = claim(v, names, name, op);
    if (!earlier)
        return;
    ir_report(v->diags, IR_ERROR, op->loc, "there is already an %s named '%s'", what, name);
    ir_report(v->diags, IR_NOTE, earlier->loc, "the first one is here");
}

static void check_weight(struct verifier *v, struct ir_op *op)
{
    const char *name = op->attrs->weight.name;
    struct ir_op *earlier = claim(v, &v->weights, name, op);
    if (!earlier || earlier->attrs == op->attrs)
        return;
    if (earlier->type != op->type)
        ir_report(v->diags, IR_ERROR, op->loc, "weight '%s' is %s here, but was %s before", name,
                  ir_spell_type(op->type).text, ir_spell_type(earlier->type).text);
    else
        ir_report(v->diags, IR_ERROR, op->loc, "weight '%s' had another 'init' before", name);
    ir_report(v->diags, IR_NOTE, earlier->loc, "the first one is here");
}

static void check_name(struct verifier *v, struct ir_op *op)
{
    if (op->opcode == IR_INPUT)
        check_distinct(v, &v->inputs, "input", op->attrs->input.name, op);
    else if (op->opcode == IR_OUTPUT)
        check_distinct(v, &v->outputs, "output", op->attrs->output.name, op);
    else if (op->opcode == IR_PORT_IN)
        check_distinct(v, &v->ports, "input port", op->attrs->port_in.name, op);
    else if (op->opcode == IR_PORT_OUT)
        check_distinct(v, &v->ports, "output port", op->attrs->port_out.name, op);
    else if (op->opcode == IR_WEIGHT)
        check_weight(v, op);
}

/* Why an op cannot stand where it does, or NULL. */
static const char *misplacement(const struct ir_op *op)
{
    enum ir_region_kind kind = op->region->kind;
    if (ir_opcode_is(op->opcode, IR_OP_SOURCE) != (kind == IR_REGION_SOURCES) ||
        (op->opcode == IR_OUTPUT) != (kind == IR_REGION_OUTPUTS))
        return "is in the wrong region";
    if (ir_opcode_is(op->opcode, IR_OP_GLUE) != (kind == IR_REGION_GLUE) &&
        kind != IR_REGION_DERIVED)
        return kind == IR_REGION_GLUE ? "must stand in a kernel or a host block"
                                      : "runs between programs, so it cannot stand in a block";
    if (ir_opcode_is(op->opcode, IR_OP_PORT) && !ir_region_is_program(op->region))
        return "must stand in a kernel or a host block";
    if (ir_opcode_is(op->opcode, IR_OP_DERIVED_ONLY) && kind != IR_REGION_DERIVED)
        return "must stand in a 'weights' block";
    if (ir_opcode_is(op->opcode, IR_OP_HOST_ONLY) && kind == IR_REGION_KERNEL)
        return "runs only on the host, so it cannot stand in a kernel; move it to a 'host' block";
    return NULL;
}

/* The engine has no integers, and keeps bools only inside a program. */
static bool check_kernel_operand(struct verifier *v, const struct ir_op *op,
                                 const struct ir_op *value)
{
    enum ir_dtype dtype = value->type->dtype;
    bool inside = value->region == op->region;
    if (ir_dtype_is_float(dtype) || (dtype == IR_BOOL && (inside || ir_is_static(value))))
        return true;
    if (!inside && (op->opcode == IR_CAST || op->opcode == IR_PORT_IN))
        return true;
    if (!inside)
        ir_report(v->diags, IR_ERROR, op->loc,
                  "'%s' is %s, which cannot enter a kernel without a 'cast'; convert it with "
                  "cast(..., dtype=f16), or move this '%s' to a 'host' block",
                  value_name(value), ir_spell_type(value->type).text, op_name(op));
    else if (value->opcode == IR_CAST || value->opcode == IR_PORT_IN)
        ir_report(v->diags, IR_ERROR, op->loc,
                  "'%s' is %s, and the engine has no integers; move this '%s' to a 'host' block",
                  value_name(value), ir_spell_type(value->type).text, op_name(op));
    return false;
}

static bool check_operand(struct verifier *v, const struct ir_op *op, const struct ir_op *value)
{
    if (value == v->graph->poison)
        return true;
    bool inside = value->region == op->region;
    const char *problem = NULL;
    if (op->region->kind == IR_REGION_DERIVED && !ir_is_static(value))
        problem = "is known only at run time, so a 'weights' block cannot read it";
    else if (inside && op->opcode == IR_PORT_IN)
        problem = "is inside this program already, so it cannot enter through a port";
    else if (!inside && op->opcode == IR_PORT_OUT)
        problem = "is not computed by this program, so it cannot leave through its port";
    else if (inside && value->opcode == IR_PORT_OUT)
        problem = "has left this program through a port, so the program cannot read it";
    else
        return op->region->kind != IR_REGION_KERNEL || check_kernel_operand(v, op, value);
    ir_report(v->diags, IR_ERROR, op->loc, "'%s' %s", value_name(value), problem);
    return false;
}

static void check_placement(struct verifier *v, struct ir_op *op)
{
    check_name(v, op);
    const char *problem = misplacement(op);
    if (problem) {
        ir_report(v->diags, IR_ERROR, op->loc, "'%s' %s", op_name(op), problem);
        return;
    }
    for (int i = 0; i < op->operand_count; i++)
        if (!check_operand(v, op, ir_operand(op, i)))
            break;
}

static void check_state(struct verifier *v, const struct ir_op *input)
{
    const struct ir_op *output = ir_map_get(&v->outputs, input->attrs->input.name);
    if (!output || output->type != input->type)
        ir_report(v->diags, IR_ERROR, input->loc,
                  "state '%s' needs an output of that name and type, to give its next value",
                  input->attrs->input.name);
}

bool ir_verify_placement(const struct ir_graph *graph, struct ir_diags *diags)
{
    struct verifier v = {.graph = graph, .diags = diags};
    int errors_before = diags->error_count;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region)
            check_placement(&v, op);
        ir_map_fini(&v.ports);
    }
    bool complete = diags->error_count == 0 && !v.out_of_memory; /* An error may lose an output. */
    ir_for_each_op (op, graph->sources)
        if (complete && op->opcode == IR_INPUT && op->attrs->input.state)
            check_state(&v, op);
    if (v.out_of_memory)
        ir_report(diags, IR_ERROR, graph->loc, "out of memory");
    ir_map_fini(&v.inputs);
    ir_map_fini(&v.weights);
    ir_map_fini(&v.outputs);
    return diags->error_count == errors_before;
}

static bool check_links(const struct ir_region *region, const struct ir_op *op, const bool *defined,
                        struct ir_error *err)
{
    if (op->region != region || (op->prev ? op->prev->next : region->first) != op ||
        (op->next ? op->next->prev : region->last) != op)
        return ir_fail(err, "'%s' is badly linked into its region", op_name(op));
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_use *use = &op->operands[i];
        if (!use->value || use->user != op || *use->link != use)
            return ir_fail(err, "operand %d of '%s' is missing from its use list", i, op_name(op));
        if (!defined[use->value->id])
            return ir_fail(err, "'%s' reads '%s' before it is defined", op_name(op),
                           value_name(use->value));
    }
    ir_for_each_use (use, op)
        if (use->value != op || !use->user->region)
            return ir_fail(err, "the use list of '%s' holds a stale use", value_name(op));
    return true;
}

static bool check_type(const struct ir_op *op, struct ir_error *err)
{
    struct ir_op **operands = calloc((size_t)op->operand_count + 1, sizeof(struct ir_op *));
    if (!operands)
        return ir_fail_memory(err);
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = ir_operand(op, i);
    union ir_attrs attrs = op->attrs ? *op->attrs : (union ir_attrs){.range = {0}};
    struct ir_inference inference = {op->opcode, operands, op->operand_count, &attrs, .err = err};
    bool ok = ir_infer(&inference);
    free(operands);
    if (ok && !ir_type_equal(&inference.result, op->type))
        return ir_fail(err, "'%s' gives %s, but is recorded as %s", op_name(op),
                       ir_spell_type(&inference.result).text, ir_spell_type(op->type).text);
    return ok;
}

bool ir_verify(const struct ir_graph *graph, struct ir_diags *diags)
{
    bool *defined = calloc(graph->op_id_limit, sizeof *defined);
    if (!defined) {
        ir_report(diags, IR_ERROR, graph->loc, "out of memory");
        return false;
    }
    bool ok = true;
    ir_for_each_region (region, graph) {
        for (const struct ir_op *op = region->first; op && ok; op = op->next) {
            struct ir_error err;
            ok = check_links(region, op, defined, &err) && check_type(op, &err);
            if (!ok)
                ir_report(diags, IR_ERROR, op->loc, "invalid graph: %s", err.message);
            defined[op->id] = true;
        }
    }
    free(defined);
    return ok && ir_verify_placement(graph, diags);
}

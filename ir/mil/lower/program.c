/* Each program of a graph as a function, which runs from its port_in ops to its port_out ops. */
#include "ir/mil/lower/lowering.h"

#include <stdlib.h>

/* The engine's parser is said to need these keys, whatever their values. Ours are those that
 * programs which are known to run have used. */
static const char build_info[] =
    "{{\"coremlc-component-MIL\", \"3510.2.1\"}, {\"coremlc-version\", \"3505.4.1\"}}";

static void add_build_info(struct mil_lowering *l)
{
    static const struct mil_type string = {.scalar = IR_STORE_STRING};
    static const struct mil_type *const members[] = {&string, &string};
    static const struct mil_type dict = {.kind = MIL_DICT, .member_count = 2, .members = members};
    static const struct mil_value value = {&dict, MIL_VERBATIM, .verbatim = build_info};

    struct mil_var *var = mil_lower_alloc(l, 1, sizeof *var);
    *var = (struct mil_var){.type = &dict, .value = &value};
    l->program->attrs = mil_lower_alloc(l, 1, sizeof *l->program->attrs);
    l->program->attrs[l->program->attr_count++] = (struct mil_arg){"buildInfo", var};
}

bool mil_is_reserved(const char *name)
{
    static const char *const words[] = {"any",  "dict",  "false",  "func",  "list",
                                        "true", "state", "tensor", "tuple", "program"};
    for (size_t i = 0; i < IR_COUNT_OF(words); i++) {
        if (strcmp(name, words[i]) == 0)
            return true;
    }
    enum ir_storage scalar;
    return mil_scalar_from_name(name, strlen(name), &scalar);
}

/* A name that is taken gets the function's position as a suffix, or the next free number. */
static const char *claim_function_name(struct mil_lowering *l, const char *hint)
{
    const char *name = mil_lower_name(l, hint, -1);
    for (size_t number = l->function_names.count;
         mil_is_reserved(name) || ir_map_get(&l->function_names, name); number++)
        name = mil_lower_name(l, hint, (int64_t)number);
    mil_lower_entry(l, &l->function_names, name, strlen(name))->value = (void *)name;
    return name;
}

static void lower_port_in(struct mil_lowering *l, const struct ir_op *op)
{
    struct mil_block *body = &l->function->body;
    struct mil_var *var = mil_lower_alloc(l, 1, sizeof *var);
    *var = (struct mil_var){.name = op->attrs->port_in.name,
                            .type = mil_lower_type(l, op->type),
                            .id = l->function->var_count++};
    body->inputs[body->input_count++] = (struct mil_port){.var = var, .loc = op->loc};
    l->vars[op->id] = var;
}

/* A port is called after the variable that is returned. */
static void lower_port_out(struct mil_lowering *l, const struct ir_op *op)
{
    struct mil_block *body = &l->function->body;
    struct mil_var *var = l->vars[ir_operand(op, 0)->id];
    var->name = op->attrs->port_out.name;
    var->use_count++;
    body->outputs[body->output_count++] = (struct mil_port){.var = var, .loc = op->loc};
}

static struct mil_function *lower_function(struct mil_lowering *l, const struct ir_region *region,
                                           const char *name)
{
    size_t input_count = 0, output_count = 0;
    ir_for_each_op (op, region) {
        input_count += op->opcode == IR_PORT_IN;
        output_count += op->opcode == IR_PORT_OUT;
    }
    l->function = mil_lower_alloc(l, 1, sizeof *l->function);
    *l->function = (struct mil_function){
        .name = name,
        .opset = ir_opset_name(l->options->target->opset),
        .loc = region->loc.source || !region->first ? region->loc : region->first->loc,
        .on_host = region->kind == IR_REGION_HOST,
        .body.inputs = mil_lower_alloc(l, input_count, sizeof(struct mil_port)),
        .body.outputs = mil_lower_alloc(l, output_count, sizeof(struct mil_port)),
    };
    l->link = &l->function->body.first;
    ir_for_each_op (op, region) {
        l->loc = op->loc;
        if (op->opcode == IR_PORT_IN)
            lower_port_in(l, op);
        else if (op->opcode == IR_PORT_OUT)
            lower_port_out(l, op);
        else
            l->vars[op->id] = mil_lower_op(l, op);
    }
    ir_map_fini(&l->constants);
    l->constants = (struct ir_map){0};
    return l->function;
}

/* The only kernel, or failing that the only program. */
static const struct ir_region *main_program(const struct ir_graph *graph)
{
    const struct ir_region *kernel = NULL, *host = NULL;
    size_t kernel_count = 0, host_count = 0;
    ir_for_each_region (region, graph) {
        if (region->kind == IR_REGION_KERNEL) {
            kernel = region;
            kernel_count++;
        } else if (region->kind == IR_REGION_HOST) {
            host = region;
            host_count++;
        }
    }
    return kernel_count == 1 ? kernel : kernel_count == 0 && host_count == 1 ? host : NULL;
}

static bool try_lower(struct mil_lowering *l, const struct ir_graph *graph)
{
    if (setjmp(l->escape))
        return false;
    mil_lower_begin(l, graph);
    add_build_info(l);

    const struct ir_region *chief = main_program(graph);
    if (chief)
        claim_function_name(l, "main");
    struct mil_function **link = &l->program->functions;
    ir_for_each_region (region, graph) {
        if (!ir_region_is_program(region))
            continue;
        const char *hint = region->name                     ? region->name
                           : region->kind == IR_REGION_HOST ? "host"
                                                            : "kernel";
        *link = lower_function(l, region, region == chief ? "main" : claim_function_name(l, hint));
        link = &(*link)->next;
    }
    return true;
}

struct mil_program *mil_lower(const struct ir_graph *graph, const struct mil_lower_options *options)
{
    struct mil_lowering l = {.options = options, .loc = graph->loc};
    if (!try_lower(&l, graph)) {
        mil_program_destroy(l.program);
        l.program = NULL;
    }
    ir_map_fini(&l.types);
    ir_map_fini(&l.function_names);
    ir_map_fini(&l.constants);
    free((void *)l.vars);
    free(l.args.items);
    return l.program;
}

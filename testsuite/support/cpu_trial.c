#include "testsuite/support/cpu_trial.h"

#include "ir/eval/eval.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void trial_init(struct trial *trial, uint64_t seed)
{
    *trial = (struct trial){.random = ir_random_start(seed, "trial")};
    struct ir_graph *graph = ir_graph_create("trial");
    REQUIRE(graph);
    trial->b = (struct ir_builder){.graph = graph, .diags = &trial->diags};
    trial->b.region = ir_region_create(graph, IR_REGION_HOST, "main", graph->outputs);
}

void trial_fini(struct trial *trial)
{
    for (int port = 0; port < trial->port_count; port++)
        ir_tensor_release(&trial->tensors[port]);
    cpu_plan_fini(&trial->plan);
    ir_graph_destroy(trial->b.graph);
}

static struct ir_op *add_port(struct trial *trial, struct ir_op *op, enum ir_dtype stored)
{
    REQUIRE(trial->port_count < TRIAL_MAX_PORTS && op != trial->b.graph->poison);
    struct ir_tensor *tensor = &trial->tensors[trial->port_count];
    REQUIRE(ir_tensor_create(tensor, op->type, ir_storage_of(stored), &trial->err));
    ir_random_fill(&trial->random, tensor, 1);
    return trial->ports[trial->port_count++] = op;
}

struct ir_op *trial_input(struct trial *trial, enum ir_dtype dtype, struct ir_ints shape)
{
    struct ir_type type = ir_type_from_shape(dtype, &shape);
    return add_port(trial, ir_input(&trial->b, "x", &type), dtype);
}

struct ir_op *trial_output(struct trial *trial, struct ir_op *value)
{
    enum ir_dtype dtype = value->type->dtype;
    return add_port(trial, ir_output(&trial->b, "y", value), dtype == IR_F16 ? IR_F32 : dtype);
}

struct ir_tensor *trial_tensor(struct trial *trial, const struct ir_op *port)
{
    int index = 0;
    while (trial->ports[index] != port)
        index++;
    return &trial->tensors[index];
}

void trial_plan(struct trial *trial, struct cpu_machine *machine)
{
    struct cpu_binding *bindings = calloc(trial->b.graph->op_id_limit, sizeof *bindings);
    REQUIRE(bindings);
    for (int port = 0; port < trial->port_count; port++)
        bindings[trial->ports[port]->id] =
            (struct cpu_binding){.port = port,
                                 .dtype = ir_storage_dtype(trial->tensors[port].storage),
                                 .compressed = trial->compressed[port]};
    cpu_plan_fini(&trial->plan);
    REQUIRE(cpu_plan_init(&trial->plan, machine, trial->b.graph, bindings, &trial->err));
    free(bindings);
}

bool trial_run(struct trial *trial, struct cpu_machine *machine)
{
    void *ports[TRIAL_MAX_PORTS];
    for (int port = 0; port < trial->port_count; port++)
        ports[port] = trial->tensors[port].data;
    return cpu_plan_run(&trial->plan, machine, ports, &trial->err);
}

static bool give_input(void *user, const struct ir_op *op, struct ir_tensor *out,
                       struct ir_error *err)
{
    (void)err;
    *out = ir_tensor_share(trial_tensor(user, op));
    return true;
}

static bool compare_output(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                           const struct ir_tensor *wanted, struct ir_error *err)
{
    (void)operands;
    if (op->opcode != IR_OUTPUT)
        return true;
    double scale = 1;
    for (int64_t i = 0; i < ir_tensor_count(wanted); i++)
        if (isfinite(ir_tensor_get(wanted, i)))
            scale = fmax(scale, fabs(ir_tensor_get(wanted, i)));
    double tolerance = ir_dtype_is_float(op->type->dtype) ? 2e-5 * scale : 0;

    const struct ir_tensor *found = trial_tensor(user, op);
    for (int64_t i = 0; i < ir_tensor_count(wanted); i++) {
        double a = ir_tensor_get(found, i), b = ir_tensor_get(wanted, i);
        if (a != b && !(fabs(a - b) <= tolerance) && !(isnan(a) && isnan(b)))
            return ir_fail(err, "element %lld of '%s' %s is %.9g, not %.9g", (long long)i,
                           ir_op_table[ir_operand(op, 0)->opcode].name,
                           ir_spell_type(op->type).text, a, b);
    }
    return true;
}

bool trial_matches(struct trial *trial)
{
    struct ir_evaluation evaluation = {
        .source = give_input, .observe = compare_output, .user = trial};
    bool matches = ir_eval_graph(trial->b.graph, &evaluation, &trial->err);
    if (!matches)
        printf("%s\n", trial->err.message);
    return matches;
}

#include "tools/anert/sweep.h"

#include "ir/build.h"
#include "ir/diag/error.h"
#include "ir/eval/random.h"
#include "ir/format/blob.h"
#include "ir/mil/lower.h"
#include "ir/mil/text/print.h"
#include "ir/support/fp16.h"
#include "runtime/anert_ane.h"

#include <stdio.h>
#include <stdlib.h>

static const struct chain peak_chains[] = {{64, 64, 4},    {128, 128, 8},  {256, 256, 8},
                                           {512, 256, 8},  {512, 256, 32}, {512, 512, 64},
                                           {768, 1024, 64}};
static const struct chain dispatch_chains[] = {{32, 32, 1}};

/* Reports differ on whether on-chip memory must hold the whole program or only each operand, so the
 * working set grows once through the weights and once through the activations. */
static const struct chain weight_chains[] = {{256, 64, 1},  {512, 64, 1},  {1024, 64, 1},
                                             {2048, 64, 1}, {3072, 64, 1}, {4096, 64, 1},
                                             {5120, 64, 1}, {6144, 64, 1}};
static const struct chain activation_chains[] = {{256, 256, 4},  {256, 1024, 4}, {256, 2048, 4},
                                                 {256, 4096, 4}, {256, 8192, 4}, {256, 16384, 4}};

const struct sweep sweeps[SWEEP_COUNT] = {
    [SWEEP_PEAK] = {"peak", peak_chains, IR_COUNT_OF(peak_chains)},
    [SWEEP_DISPATCH] = {"dispatch", dispatch_chains, IR_COUNT_OF(dispatch_chains)},
    [SWEEP_WEIGHTS] = {"weights", weight_chains, IR_COUNT_OF(weight_chains)},
    [SWEEP_ACTIVATIONS] = {"activations", activation_chains, IR_COUNT_OF(activation_chains)},
};

/* A chain as the runtime takes it. */
struct program {
    struct ir_graph *graph;
    struct mil_program *mil;
    struct ir_text text;
    struct anert_weight *weights;
    size_t weight_count;
    uint16_t *values;
};

static void build_chain(struct ir_builder *b, struct chain chain)
{
    struct ir_ints shape = IR_INTS(1, chain.channels, 1, chain.width);
    struct ir_type type = ir_type_from_shape(IR_F16, &shape);
    char name[16];
    union ir_attrs in = {.port_in = {"i000", IR_F16, shape, chain.width, .surface_bytes = 0}};
    union ir_attrs out = {.port_out = {"o000", IR_F16, shape, chain.width, .surface_bytes = 0}};
    union ir_attrs weight = {
        .weight = {.name = name, .type = {IR_F16, 4, {chain.channels, chain.channels, 1, 1}}}};

    struct ir_op *x = ir_input(b, "x", &type);
    x = ir_build(b, IR_PORT_IN, &x, 1, &in);
    for (int i = 0; i < chain.depth; i++) {
        snprintf(name, sizeof name, "w%d", i);
        x = ir_binary(b, IR_CONV, x, ir_build(b, IR_WEIGHT, NULL, 0, &weight));
    }
    ir_output(b, "y", ir_build(b, IR_PORT_OUT, &x, 1, &out));
}

/* The runtime lays out the weights of a model that has no files, so any offset will do. */
static bool place_anywhere(void *user, struct ir_op *value, enum ir_dtype dtype,
                           struct mil_blob *blob)
{
    (void)user, (void)value, (void)dtype;
    *blob = (struct mil_blob){IR_BLOB_PATH_PREFIX "weights/weight.bin", IR_BLOB_HEADER_BYTES};
    return true;
}

static bool write_text(struct program *program, struct chain chain, struct ir_error *err)
{
    struct ir_graph *graph = program->graph = ir_graph_create("main");
    struct ir_diags diags = ir_diags_into_error(err);
    struct ir_builder b = {.graph = graph, .diags = &diags};
    b.region = graph ? ir_region_create(graph, IR_REGION_KERNEL, "main", graph->outputs) : NULL;
    if (!b.region)
        return ir_fail_memory(err);
    build_chain(&b, chain);
    if (graph->arena.failed)
        return ir_fail_memory(err);
    struct anert_machine machine;
    anert_machine_describe(&machine);
    struct ir_target target = {.opset = ir_opset_for_macos(machine.macos_major)};
    struct mil_lower_options options = {&target, &diags, place_anywhere, NULL};
    program->mil = diags.error_count ? NULL : mil_lower(graph, &options);
    if (!program->mil)
        return false;
    mil_print(&program->text, program->mil);
    return !program->text.failed || ir_fail_memory(err);
}

/* Each layer sees the same random numbers from a different start, so no two are equal. Their
 * variance of 1 / channels keeps activations near 1, clear of overflow and of denormals. */
static bool make_weights(struct program *program, struct chain chain, struct ir_error *err)
{
    size_t count = (size_t)chain.channels * (size_t)chain.channels + (size_t)chain.depth;
    program->values = malloc(count * sizeof *program->values);
    program->weights = calloc((size_t)chain.depth, sizeof *program->weights);
    if (!program->values || !program->weights)
        return ir_fail_memory(err);
    struct ir_random random = ir_random_start(0, "weights");
    double span = sqrt(12.0 / chain.channels);
    for (size_t i = 0; i < count; i++)
        program->values[i] = ir_f16_from_double((ir_random_uniform(&random) - 0.5) * span);
    mil_for_each_statement (statement, &program->mil->functions->body) {
        const struct mil_var *result = statement->results;
        if (!result->value || result->value->kind != MIL_BLOB)
            continue;
        size_t layer = program->weight_count++;
        program->weights[layer] =
            (struct anert_weight){result->name,
                                  {ANERT_F16, 2, {chain.channels, chain.channels}},
                                  program->values + layer};
    }
    return true;
}

static bool load_chain(struct session *session, struct chain chain, struct measurement *measurement)
{
    struct program program = {0};
    struct ir_error cause;
    bool ok = write_text(&program, chain, &cause) && make_weights(&program, chain, &cause);
    if (ok) {
        struct anert_model_options options = {
            .weights = {.tensors = program.weights, .count = program.weight_count}};
        struct anert_error err;
        struct stopwatch stopwatch = measure_start(session);
        enum anert_status status =
            anert_model_load_text(session->device, measurement->name, program.text.bytes,
                                  program.text.length, &options, &session->model, &err);
        measure_load(session, stopwatch, measurement);
        ok = session_check(session, status, &err);
    } else {
        cli_error(session->command, "%s", cause.message);
    }
    free(program.values);
    free(program.weights);
    ir_text_fini(&program.text);
    if (program.mil)
        mil_program_destroy(program.mil);
    if (program.graph)
        ir_graph_destroy(program.graph);
    return ok;
}

bool sweep_measure(const struct session *session, const struct sweep *sweep, size_t index,
                   const struct measure_effort *effort, struct measurement *out)
{
    struct chain chain = sweep->chains[index];
    double elements = (double)chain.channels * (chain.depth * chain.channels + 2 * chain.width);
    *out = (struct measurement){.working_set_bytes = elements * sizeof(uint16_t)};
    snprintf(out->name, sizeof out->name, "%s %dx%dx%d", sweep->name, chain.channels, chain.width,
             chain.depth);
    struct session own = {.command = session->command,
                          .options = &(struct session_options){.random = true},
                          .device = session->device};
    bool ok = load_chain(&own, chain, out) && session_gather_inputs(&own) &&
              measure_runs(&own, effort, out);
    own.device = NULL;
    session_fini(&own);
    return ok;
}

static double work_of(struct chain chain)
{
    return (double)chain.channels * chain.channels * chain.width * chain.depth;
}

bool sweep_next_fits(const struct sweep *sweep, size_t last, const struct measurement *measurement,
                     double seconds)
{
    double growth = work_of(sweep->chains[last + 1]) / work_of(sweep->chains[last]);
    return measurement->phases[PHASE_RUN].min * growth < seconds * 1e3;
}

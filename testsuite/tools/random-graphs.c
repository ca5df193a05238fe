/* The property test: crosschecks seeded random graphs, and cuts down any that fails. */
#include "compiler/output/package/package.h"
#include "ir/print/print.h"
#include "ir/verify.h"
#include "testsuite/support/crosscheck.h"
#include "testsuite/support/random_graph.h"
#include "tools/cli/cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* A few runs with noise may miss that rounding can tip a near tie, so a mismatch gets many more. */
enum { SECOND_LOOK_RUNS = 64 };

struct options {
    int64_t first, count;
    bool print, no_shrinking, ends_only;
};

static const struct cli_flag flags[] = {
    {"--first", "SEED", CLI_COUNT, offsetof(struct options, first), "where to start (default: 0)"},
    {"--count", "N", CLI_COUNT, offsetof(struct options, count), "how many graphs (default: 100)"},
    {"--print", NULL, CLI_SWITCH, offsetof(struct options, print), "print each before its check"},
    {"--no-shrinking", NULL, CLI_SWITCH, offsetof(struct options, no_shrinking),
     "report failures without their graphs"},
    {"--ends-only", NULL, CLI_SWITCH, offsetof(struct options, ends_only),
     "check the back ends' results alone, which is several times as fast"},
    {0},
};

static const struct cli_command command = {
    .name = "random-graphs",
    .operands = "",
    .summary = "Checks that passes and back ends keep the results of random graphs.",
    .groups = (const struct cli_group[]){{"options", flags}, {0}},
};

/* Seeds take turns at the settings, with the default ones most often. */
static void configure(struct crosscheck *check, uint64_t seed)
{
    check->seed = seed;
    check->extra_runs = 0;
    check->no_optimization = seed % 5 == 4;
    check->target = (struct ir_target){.chip = seed % 2 ? (enum ir_chip)(seed / 2 % 6) : 0};
    check->form = seed % 11 < 3 ? &output_package : &output_artifact;
    check->passes = *check->form->pipeline;
    check->target.route = seed % 11 == 10  ? IR_ROUTE_COREML
                          : seed % 11 == 9 ? IR_ROUTE_E5RT
                                           : check->form->route;
    if (seed % 7 == 6) {
        ir_target_allow(&check->target, IR_RULE_CONCAT);
        ir_target_allow(&check->target, IR_RULE_GELU);
    }
}

static void print_case(const struct crosscheck *check, struct ir_text *text)
{
    printf("// check-numbers --seed=%" PRIu64 " --target=%s --route=%s%s%s%s\n%s\n", check->seed,
           ir_chip_name(check->target.chip), ir_route_name(check->target.route),
           check->form == &output_package ? " --package" : "", check->no_optimization ? " -O0" : "",
           ir_target_allows(&check->target, IR_RULE_CONCAT) ? " --allow=concat,gelu" : "",
           ir_text_string(text));
    fflush(stdout);
}

static void erase_unused(struct ir_graph *graph)
{
    for (struct ir_region *region = graph->outputs->prev, *prev; region; region = prev) {
        prev = region->prev;
        ir_for_each_op_reverse (op, region)
            if (!op->uses)
                ir_op_erase(op);
        if (ir_region_is_program(region) && !region->first)
            ir_region_erase(region);
    }
}

enum cut { CUT_TO_INPUT, CUT_TO_OPERAND, CUT_AFTER, CUT_COUNT };

static bool cut_at(struct ir_builder *b, struct ir_op *op, enum cut cut)
{
    struct ir_graph *graph = b->graph;
    if (op->opcode == IR_OUTPUT && cut == CUT_AFTER && graph->outputs->first->next) {
        ir_op_erase(op);
    } else if (op->opcode == IR_OUTPUT || !op->operand_count) {
        return false;
    } else if (cut == CUT_TO_INPUT) {
        const char *name =
            ir_arena_printf(&graph->arena, "cut%" PRIu32 "_%" PRIu32, op->id, graph->op_id_limit);
        ir_replace(op, ir_input(b, name, op->type));
    } else if (cut == CUT_TO_OPERAND && ir_operand(op, 0)->type == op->type) {
        ir_replace(op, ir_operand(op, 0));
    } else if (cut == CUT_AFTER) {
        ir_for_each_op (output, graph->outputs)
            ir_op_erase(output);
        ir_output(b, "y", op);
    }
    return true;
}

static int count_work(const struct ir_graph *graph)
{
    int count = 0;
    for (const struct ir_region *region = graph->derived; region; region = region->next)
        ir_for_each_op (op, region)
            count++;
    return count;
}

/* Keeps the comments that give values to the inputs that are left. */
static void print_with_comments(const struct ir_graph *graph, const char *text, struct ir_text *out)
{
    static const char opening[] = "// VALUES ";
    for (; ir_has_prefix(text, opening); text = strchr(text, '\n') + 1) {
        const char *name = text + strlen(opening);
        ir_for_each_op (op, graph->sources)
            if (op->opcode == IR_INPUT && ir_has_prefix(name, op->attrs->input.name) &&
                name[strlen(op->attrs->input.name)] == ' ')
                ir_text_append(out, text, strcspn(text, "\n") + 1);
    }
    ir_print(graph, out);
}

/* Prints the graph after one numbered cut, if that makes it smaller. False past the last cut. */
static bool print_smaller(struct ir_text *text, uint32_t number, struct ir_text *out)
{
    struct ir_diags diags = {0};
    struct ir_graph *graph = gir_load_text("", ir_text_string(text), text->length, NULL, &diags);
    if (!graph)
        return false;
    struct ir_builder b = {.graph = graph, .diags = &diags};
    struct ir_op *place = NULL;
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            place = op->id == number / CUT_COUNT ? op : place;
    bool more = number / CUT_COUNT < graph->op_id_limit;
    int before = count_work(graph);
    if (place && cut_at(&b, place, (enum cut)(number % CUT_COUNT))) {
        erase_unused(graph);
        if (count_work(graph) < before && ir_verify_placement(graph, &diags))
            print_with_comments(graph, ir_text_string(text), out);
    }
    ir_graph_destroy(graph);
    return more;
}

/* A wrong number is no failure once the compiler has warned of it, or sim has of an overflow. */
static bool is_excused(const struct crosscheck *check, const struct ir_error *err)
{
    return (check->compiler_warned || check->backend_warned) &&
           (strstr(err->message, "' differ; ") || strstr(err->message, "which overflows fp16"));
}

/* A package cannot hold every graph, and the writer says what Core ML would not load. */
static bool is_unfit_for_package(const struct ir_error *err)
{
    return ir_has_prefix(err->message, "emission: ") &&
           (strstr(err->message, " 5 axes") || strstr(err->message, "Core ML needs a constant"));
}

/* Keeps each cut after which the same stage still fails. */
static void shrink(struct crosscheck check, struct ir_text *text, struct ir_error *err)
{
    for (uint32_t number = 0, more = true; more; number++) {
        struct ir_text smaller = {0};
        struct ir_error other;
        more = print_smaller(text, number, &smaller);
        if (smaller.length &&
            !crosscheck_run(&check, "random.gir", ir_text_string(&smaller), &other) &&
            !is_excused(&check, &other) && !is_unfit_for_package(&other) &&
            strncmp(other.message, err->message, strcspn(err->message, ":") + 1) == 0) {
            ir_text_fini(text);
            *text = smaller;
            *err = other;
            number = UINT32_MAX;
        } else {
            ir_text_fini(&smaller);
        }
    }
}

struct tally {
    int failures, compiler_warnings, backend_warnings, excused, excused_by_sim, second_looks, unfit;
    bool *seen; /* By opcode. */
};

static void check_seed(const struct options *options, struct crosscheck *check, struct tally *tally)
{
    struct ir_text text = {0};
    random_graph(check->seed, &text, tally->seen);
    if (options->print)
        print_case(check, &text);

    struct ir_error err;
    bool ok = crosscheck_run(check, "random.gir", ir_text_string(&text), &err);
    check->extra_runs = SECOND_LOOK_RUNS;
    if (!ok && !check->compiler_warned &&
        crosscheck_run(check, "random.gir", ir_text_string(&text), &err)) {
        tally->second_looks++;
        ok = true;
    }
    tally->compiler_warnings += check->compiler_warned;
    tally->backend_warnings += check->backend_warned && !check->compiler_warned;
    tally->excused += !ok && is_excused(check, &err);
    tally->excused_by_sim += !ok && is_excused(check, &err) && !check->compiler_warned;
    tally->unfit += !ok && is_unfit_for_package(&err);
    ok = ok || is_excused(check, &err) || is_unfit_for_package(&err);
    tally->failures += !ok;
    if (!ok && !options->no_shrinking)
        shrink(*check, &text, &err);
    if (!ok)
        printf("seed %" PRIu64 " fails in %s\n", check->seed, err.message);
    if (!ok && !options->no_shrinking)
        print_case(check, &text);
    ir_text_fini(&text);
    fflush(stdout);
}

static int check_seeds(const struct options *options)
{
    static const char *const backends[] = {"sim", "cpu"};
    struct crosscheck check = {
        .whole_pipeline = true,
        .ends_only = options->ends_only,
        .backends = backends,
        .backend_count = IR_COUNT_OF(backends),
    };
    bool *seen = calloc((size_t)ir_opcode_count, sizeof *seen);
    if (!seen)
        return cli_error(command.name, "out of memory");
    struct tally tally = {.seen = seen};
    for (int64_t seed = options->first; seed < options->first + options->count; seed++) {
        configure(&check, (uint64_t)seed);
        check_seed(options, &check, &tally);
    }
    printf("%d of %" PRId64 " graphs fail\n", tally.failures, options->count);
    printf("%d got a warning from the compiler, of which %d are wrong\n", tally.compiler_warnings,
           tally.excused - tally.excused_by_sim);
    printf("%d more got one from sim, of which %d are wrong\n", tally.backend_warnings,
           tally.excused_by_sim);
    printf("%d were refused as packages\n", tally.unfit);
    printf("%d needed more runs with noise to explain\n", tally.second_looks);
    printf("%.0f%% of output elements were checked\n",
           100.0 * (double)check.checked_count / (double)check.element_count);
    printf("ops that no graph had:");
    for (int opcode = 0; opcode < ir_opcode_count; opcode++)
        if (!seen[opcode])
            printf(" %s", ir_op_table[opcode].name);
    printf("\n");
    free(seen);
    return tally.failures ? CLI_FAILURE : CLI_SUCCESS;
}

int main(int argc, char **argv)
{
    struct options options = {.count = 100};
    struct cli_arguments arguments;
    if (cli_parse(&command, argc, argv, &options, &arguments))
        arguments.exit_code = check_seeds(&options);
    ir_arena_fini(&arguments.arena);
    return cli_finish(command.name, arguments.exit_code);
}

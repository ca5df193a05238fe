/* Runs a GIR test for its numbers. crosscheck.h says what is compared, and annotations.h how a test
 * gives values of its own. */
#include "compiler/output/package/package.h"
#include "ir/support/file.h"
#include "testsuite/support/crosscheck.h"
#include "tools/cli/cli.h"

#include <stdio.h>

struct options {
    struct cli_list passes, disabled, allowed, defines, backends;
    const char *target, *route, *graph;
    int64_t seed;
    bool no_optimization, package, split, print;
};

#define FIELD(name) offsetof(struct options, name)

static const struct cli_flag flags[] = {
    {"--passes", "A,B", CLI_NAMES, FIELD(passes), "as for anec; then no back end runs by default"},
    {"--disable-pass", "A", CLI_NAMES, FIELD(disabled), "as for anec"},
    {"-O0", NULL, CLI_SWITCH, FIELD(no_optimization), "as for anec"},
    {"--target", "CHIP", CLI_STRING, FIELD(target), "as for anec"},
    {"--route", "ROUTE", CLI_STRING, FIELD(route), "as for anec"},
    {"--allow", "RULE", CLI_NAMES, FIELD(allowed), "as for anec"},
    {"-D", "NAME=VALUE", CLI_LIST, FIELD(defines), "as for anec"},
    {"--graph", "NAME", CLI_STRING, FIELD(graph), "as for anec"},
    {"--split-input-file", NULL, CLI_SWITCH, FIELD(split), "as for anec"},
    {"--package", NULL, CLI_SWITCH, FIELD(package), "write a package, and not an artifact"},
    {"--backends", "A,B", CLI_NAMES, FIELD(backends), "where to run (default: sim,cpu), or none"},
    {"--seed", "N", CLI_COUNT, FIELD(seed), "for the values that the file does not give"},
    {"--print", NULL, CLI_SWITCH, FIELD(print), "print the start of each output"},
    {0},
};

static const struct cli_command command = {
    .name = "check-numbers",
    .operands = "FILE.gir",
    .summary = "Checks that passes and back ends keep a graph's results.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const struct cli_group[]){{"options", flags}, {0}},
};

static bool is_listed(const struct cli_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], name) == 0)
            return true;
    return false;
}

static bool choose_passes(const struct options *options, const struct pass_list *standard,
                          struct ir_arena *arena, struct pass_list *out, struct ir_error *err)
{
    for (size_t i = 0; i < options->disabled.count; i++)
        if (!pass_find(options->disabled.items[i]))
            return ir_fail(err, "unknown pass '%s'", options->disabled.items[i]);
    bool chosen = options->passes.items != NULL;
    size_t count = chosen ? options->passes.count : standard->count;
    const struct pass **passes = ir_arena_array(arena, count + 1, sizeof(const struct pass *));
    if (!passes)
        return ir_fail_memory(err);
    *out = (struct pass_list){passes, 0};
    for (size_t i = 0; i < count; i++) {
        const struct pass *pass =
            chosen ? pass_find(options->passes.items[i]) : standard->passes[i];
        if (!pass)
            return ir_fail(err, "unknown pass '%s'", options->passes.items[i]);
        if (!is_listed(&options->disabled, pass->name))
            passes[out->count++] = pass;
    }
    return true;
}

static bool choose_target(const struct options *options, struct ir_target *out,
                          struct ir_error *err)
{
    for (size_t i = 0; i < options->allowed.count; i++) {
        enum ir_rule rule;
        if (!ir_rule_from_name(options->allowed.items[i], &rule, err))
            return false;
        ir_target_allow(out, rule);
    }
    return (!options->target || ir_chip_from_name(options->target, &out->chip, err)) &&
           (!options->route || ir_route_from_name(options->route, &out->route, err));
}

static bool choose_params(const struct options *options, struct ir_arena *arena,
                          struct gir_options *out, struct ir_error *err)
{
    struct gir_named_text *defines =
        ir_arena_array(arena, options->defines.count + 1, sizeof *defines);
    if (!defines)
        return ir_fail_memory(err);
    for (size_t i = 0; i < options->defines.count; i++) {
        const char *define = options->defines.items[i], *equals = strchr(define, '=');
        if (!equals)
            return ir_fail(err, "expected NAME=VALUE, found '%s'", define);
        defines[i].name = ir_arena_strndup(arena, define, (size_t)(equals - define));
        defines[i].text = equals + 1;
    }
    *out = (struct gir_options){options->graph, defines, .define_count = options->defines.count};
    return true;
}

static bool configure(const struct options *options, struct ir_arena *arena,
                      struct crosscheck *check, struct ir_error *err)
{
    check->form = options->package ? &output_package : &output_artifact;
    check->target.route = check->form->route;
    check->no_optimization = options->no_optimization;
    check->whole_pipeline = !options->passes.items;
    check->seed = (uint64_t)options->seed;
    check->print = options->print;
    if (options->backends.items && !is_listed(&options->backends, "none")) {
        check->backends = options->backends.items;
        check->backend_count = options->backends.count;
    } else if (!options->backends.items && check->whole_pipeline) {
        crosscheck_use_usual_backends(check);
    }
    return choose_passes(options, check->form->pipeline, arena, &check->passes, err) &&
           choose_target(options, &check->target, err) &&
           choose_params(options, arena, &check->gir, err);
}

/* Blank lines stand in for the parts before this one, so that its lines keep their numbers. */
static bool check_part(struct crosscheck *check, const char *path, const char *file,
                       const char *start, const char *end)
{
    struct ir_text part = {0}, log = {0};
    for (const char *at = file; at < start; at++)
        if (*at == '\n')
            ir_text_putc(&part, '\n');
    size_t line = part.length + 1;
    ir_text_append(&part, start, (size_t)(end - start));
    struct ir_error err;
    check->log = &log;
    check->element_count = check->checked_count = 0;
    bool ok = crosscheck_run(check, path, ir_text_string(&part), &err);
    if (ok && !check->checked_count && !strstr(ir_text_string(&part), "// EXPECT"))
        ok = ir_fail(&err, "no result is stable enough to check; give VALUES that suit the graph");
    fputs(ir_text_string(&log), stdout);
    if (!ok)
        fprintf(stderr, "%s:%zu: error: %s\n", path, line, err.message);
    check->log = NULL;
    ir_text_fini(&part);
    ir_text_fini(&log);
    return ok;
}

static int check_file(const struct options *options, const char *path, struct ir_arena *arena)
{
    struct crosscheck check = {0};
    struct ir_file file;
    struct ir_error err;
    if (!configure(options, arena, &check, &err) || !ir_file_read(&file, path, &err))
        return cli_error(command.name, "%s", err.message);
    bool ok = true;
    for (const char *start = file.bytes, *end; *start; start = *end ? end + 1 : end) {
        end = options->split ? strstr(start, "\n// -----") : NULL;
        end = end ? end : start + strlen(start);
        ok &= check_part(&check, path, file.bytes, start, end);
    }
    ir_file_close(&file);
    return ok ? CLI_SUCCESS : CLI_FAILURE;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct cli_arguments arguments;
    if (cli_parse(&command, argc, argv, &options, &arguments))
        arguments.exit_code = check_file(&options, arguments.operands.items[0], &arguments.arena);
    ir_arena_fini(&arguments.arena);
    return cli_finish(command.name, arguments.exit_code);
}

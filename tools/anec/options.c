#include "tools/anec/options.h"

#include "ir/support/file.h"

#include <string.h>

#define AT(field) offsetof(struct options, field)

static const struct cli_flag compile_flags[] = {
    {"-o, --output", "OUT", CLI_STRING, AT(output),
     "Write OUT: a .mlpackage, or MIL with the manifest and the weights beside it. Without it, or "
     "with '-', the text alone goes to stdout."},
    {"--emit", "mil|gir|json|dot", CLI_CHOICE, AT(emit),
     "What to write. The default follows the suffix of OUT, and is otherwise mil."},
    {"--weights", "FILE", CLI_LIST, AT(weights),
     "Take values from a safetensors file, an index of shards, or a folder. May be repeated."},
    {"--weight-inputs", "PATTERN", CLI_LIST, AT(weight_inputs),
     "Feed the weights that match through ports, so that they can change with no new compile."},
    {"--compress", "FORM[=PATTERN]", CLI_LIST, AT(compress),
     "Store all large weights, or those that match, as int8, lut8, lut6, lut4 or none. May be "
     "repeated; the later wins."},
    {"--calibrate", "[NAME=]FILE", CLI_LIST, AT(calibrate),
     "Choose the lut forms' values by sample inputs, from a .npy or safetensors file. May be "
     "repeated."},
    {"-D", "NAME=VALUE", CLI_LIST, AT(defines), "Override a param, or set a named dimension."},
    {"--shape", "INPUT=SHAPE", CLI_LIST, AT(shapes),
     "Fix a flexible input's shape, as in x=1x3x224x224. A size may be a name that -D or --sizes "
     "sets."},
    {"--sizes", "NAME=SIZE,...", CLI_LIST, AT(sizes),
     "Write one model for several values of a param or name, over one copy of the weights."},
    {"--graph", "NAME", CLI_STRING, AT(graph), "Choose a graph, or a function of a MIL file."},
    {"--target", "CHIP", CLI_STRING, AT(target),
     "generic (the default, which suits every chip), m1 to m6, a14 to a19, or with --check, all."},
    {"--route", "private|e5rt|in-memory|coreml", CLI_STRING, AT(route),
     "Whose rules apply. The default is coreml for a package, and to check a model that was made "
     "for Core ML; otherwise private, which has the rules of e5rt and in-memory."},
    {"--opset", "ios18|ios17|ios16", CLI_STRING, AT(opset), "The dialect of MIL to write."},
    {"--allow", "RULE", CLI_NAMES, AT(allowed),
     "Lift one of the target's rules, or with 'disputed', all that are in dispute."},
    {"-Werror", NULL, CLI_SWITCH, AT(warnings_are_errors), "Treat warnings as errors."},
    {0},
};

static const struct cli_flag pass_flags[] = {
    {"-O0", NULL, CLI_SWITCH, AT(unoptimized), "Do only what legality needs."},
    {"--passes", "PASS,...", CLI_NAMES, AT(passes), "Run these in place of the standard passes."},
    {"--disable-pass", "PASS,...", CLI_NAMES, AT(disabled_passes), "Skip these passes."},
    {"--list-passes", NULL, CLI_SWITCH, AT(list_passes), "Name and describe the passes."},
    {"--dump-before", "PASS|all", CLI_NAMES, AT(dump_before), "Print the graph ahead of a pass."},
    {"--dump-after", "PASS|all", CLI_NAMES, AT(dump_after), "Print the graph after a pass."},
    {"--dump-changed", NULL, CLI_SWITCH, AT(dump_changed),
     "Dump only after a pass that changed something. Alone, it means --dump-after=all."},
    {"--dump-dir", "DIR", CLI_STRING, AT(dump_dir),
     "Write dumps as numbered .gir files, and not to stderr. Alone, it means --dump-after=all."},
    {"--time-passes", NULL, CLI_SWITCH, AT(time_passes), "Show the time that each step takes."},
    {"--remarks", NULL, CLI_SWITCH, AT(remarks),
     "Say what each pass did, and why a fusion did not fire."},
    {0},
};

static const struct cli_flag check_flags[] = {
    {"--syntax-only", NULL, CLI_SWITCH, AT(syntax_only),
     "Check the grammar, and for GIR the names and types too."},
    {"--check", NULL, CLI_SWITCH, AT(check), "List each breach of the target's rules."},
    {"--explain", "RULE|all", CLI_STRING, AT(explain), "Give a rule's symptom, fix and evidence."},
    {"--report", NULL, CLI_SWITCH, AT(report), "Show what each program costs."},
    {"--verify-each", NULL, CLI_SWITCH, AT(verify_each), "Verify the graph after every pass."},
    {"--verify-numerics", NULL, CLI_SWITCH, AT(verify_numerics),
     "Evaluate the graph after every pass, and name the first that changes a result."},
    {"--verify-diagnostics", NULL, CLI_SWITCH, AT(verify_diagnostics),
     "Succeed if the diagnostics are those of the '// expected-error {{text}}' comments."},
    {"--split-input-file", NULL, CLI_SWITCH, AT(split_input_file),
     "Treat each part between '// -----' lines as a file of its own."},
    {0},
};

static const struct cli_group groups[] = {
    {"Compiling", compile_flags}, {"Passes", pass_flags}, {"Checking", check_flags}, {0}};

static const char *pass_at(size_t index)
{
    const char *name, *summary;
    return anec_pass_at(index, &name, &summary) ? name : NULL;
}

static const struct cli_words words[] = {{"PASS", pass_at}, {0}};

static const struct cli_command command = {
    .name = "anec",
    .operands = "FILE",
    .summary =
        "Compiles a graph for the Apple Neural Engine. FILE is GIR, ONNX, a .mlpackage, MIL, a "
        ".mlmodelc folder, or - for stdin.",
    .max_operands = 1,
    .groups = groups,
    .words = words,
};

static int format_for_suffix(const char *path)
{
    if (ir_path_has_suffix(path, ".gir"))
        return ANEC_GIR;
    if (ir_path_has_suffix(path, ".json"))
        return ANEC_JSON;
    return ir_path_has_suffix(path, ".dot") ? ANEC_DOT : ANEC_MIL;
}

static const char *find_conflict(const struct options *o)
{
    if (!o->input && !o->list_passes && !o->explain)
        return "no input file";
    if (o->output && !*o->output)
        return "-o needs a file name";
    if (o->dump_dir && !*o->dump_dir)
        return "--dump-dir needs a folder name";
    if ((o->syntax_only || o->check) && (o->output || o->emit >= 0))
        return "--syntax-only and --check write nothing, so they take neither -o nor --emit";
    if (o->syntax_only && (o->check || o->report))
        return "--syntax-only stops before --check or --report could run";
    if (o->check && o->report)
        return "--check and --report are separate runs";
    if (o->split_input_file && o->output && o->emit == ANEC_MIL)
        return "--split-input-file makes several models, which cannot share one -o";
    return NULL;
}

static int check_dump(const char *typed)
{
    struct ir_suggestion suggestion = {.typed = typed};
    for (size_t i = 0; pass_at(i); i++) {
        if (strcmp(typed, pass_at(i)) == 0 || strcmp(typed, "all") == 0)
            return CLI_SUCCESS;
        ir_suggest(&suggestion, pass_at(i));
    }
    return cli_unknown(command.name, "pass", &suggestion);
}

static int check_dumps(struct cli_list names)
{
    int exit_code = CLI_SUCCESS;
    for (size_t i = 0; exit_code == CLI_SUCCESS && i < names.count; i++)
        exit_code = check_dump(names.items[i]);
    return exit_code;
}

static int check(struct options *options)
{
    if (options->output && strcmp(options->output, "-") == 0) {
        options->output = NULL;
        options->emit = options->emit < 0 ? ANEC_MIL : options->emit;
    }
    if (options->output && options->emit < 0)
        options->emit = format_for_suffix(options->output);
    const char *conflict = find_conflict(options);
    if (conflict)
        return cli_usage_error(command.name, "%s", conflict);
    for (size_t i = 0; i < options->defines.count; i++) {
        const char *define = options->defines.items[i];
        if (*define == '=' || !strchr(define, '='))
            return cli_usage_error(command.name, "-D takes NAME=VALUE, found '%s'", define);
    }
    int exit_code = check_dumps(options->dump_before);
    return exit_code == CLI_SUCCESS ? check_dumps(options->dump_after) : exit_code;
}

bool options_parse(int argc, char **argv, struct options *out, struct cli_arguments *arguments)
{
    *out = (struct options){.emit = -1};
    if (!cli_parse(&command, argc, argv, out, arguments))
        return false;
    out->input = arguments->operands.count ? arguments->operands.items[0] : NULL;
    arguments->exit_code = check(out);
    return arguments->exit_code == CLI_SUCCESS;
}

static bool set_each(struct anec_compiler *compiler, enum anec_setting setting,
                     struct cli_list list)
{
    for (size_t i = 0; i < list.count; i++)
        if (!anec_set(compiler, setting, list.items[i]))
            return false;
    return true;
}

static bool define_each(struct anec_compiler *compiler, struct cli_list defines)
{
    struct ir_arena names = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < defines.count; i++) {
        size_t length = strcspn(defines.items[i], "=");
        const char *name = ir_arena_strndup(&names, defines.items[i], length);
        ok = name && anec_define(compiler, name, defines.items[i] + length + 1);
    }
    ir_arena_fini(&names);
    return ok;
}

bool options_apply(const struct options *o, struct anec_compiler *compiler)
{
    const bool switches[] = {
        [ANEC_NO_OPTIMIZATION] = o->unoptimized,
        [ANEC_WARNINGS_ARE_ERRORS] = o->warnings_are_errors,
        [ANEC_REMARKS] = o->remarks || o->verify_diagnostics,
        [ANEC_VERIFY_EACH] = o->verify_each,
        [ANEC_VERIFY_NUMERICS] = o->verify_numerics,
    };
    for (size_t i = 0; i < IR_COUNT_OF(switches); i++)
        if (switches[i] && !anec_enable(compiler, (enum anec_switch)i))
            return false;
    return (!o->graph || anec_set(compiler, ANEC_GRAPH, o->graph)) &&
           (!o->target || anec_set(compiler, ANEC_TARGET, o->target)) &&
           (!o->route || anec_set(compiler, ANEC_ROUTE, o->route)) &&
           (!o->opset || anec_set(compiler, ANEC_OPSET, o->opset)) &&
           (!o->passes.items || anec_set(compiler, ANEC_PASS, "")) &&
           set_each(compiler, ANEC_PASS, o->passes) &&
           set_each(compiler, ANEC_DISABLE_PASS, o->disabled_passes) &&
           set_each(compiler, ANEC_ALLOW, o->allowed) &&
           set_each(compiler, ANEC_WEIGHTS, o->weights) &&
           set_each(compiler, ANEC_WEIGHT_INPUTS, o->weight_inputs) &&
           set_each(compiler, ANEC_COMPRESS, o->compress) &&
           set_each(compiler, ANEC_CALIBRATE, o->calibrate) &&
           set_each(compiler, ANEC_SHAPE, o->shapes) && set_each(compiler, ANEC_SIZES, o->sizes) &&
           (!o->output || anec_set(compiler, ANEC_OUTPUT_SUFFIX, o->output)) &&
           define_each(compiler, o->defines);
}

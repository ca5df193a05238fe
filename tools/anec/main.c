/* anec: the compiler's command. */
#include "ir/support/encoding.h"
#include "ir/support/pages.h"
#include "ir/target/target.h"
#include "tools/anec/expect.h"
#include "tools/anec/trace.h"

#include <stdio.h>
#include <sys/stat.h>

#define PROGRAM "anec"
#define PART_MARK "// -----"

struct session {
    struct options options;
    struct anec_compiler *compiler;
    struct trace trace;
    struct expectations *expectations; /* Under --verify-diagnostics, while a part is compiled. */
    struct ir_text gathered;           /* For the file of -o, which waits for the last part. */
    bool has_printed;
};

/* A file, or if `text` is not NULL, a text that stands for it. */
struct input {
    const char *path, *text;
    size_t size_bytes;
};

static void show_diagnostic(void *user, const struct anec_diagnostic *diagnostic)
{
    struct session *s = user;
    if (s->expectations)
        expectations_match(s->expectations, diagnostic);
    else
        fprintf(stderr, "%s%s", diagnostic->path ? "" : PROGRAM ": ", diagnostic->text);
}

static bool show(struct session *s, const char *text, bool to_stdout)
{
    if (!text)
        return false;
    const char *mark = s->has_printed && s->options.split_input_file ? PART_MARK "\n" : "";
    s->has_printed = true;
    if (to_stdout) {
        fputs(mark, stdout);
        fputs(text, stdout);
    } else {
        ir_text_puts(&s->gathered, mark);
        ir_text_puts(&s->gathered, text);
    }
    return true;
}

/* A device or a pipe takes the text alone: there is nothing beside it for a manifest. */
static bool writes_model(const struct options *o)
{
    return o->output && o->emit == ANEC_MIL && ir_path_kind(o->output) != IR_PATH_SPECIAL;
}

static bool emit(struct session *s, struct anec_model *model)
{
    const struct options *o = &s->options;
    if (writes_model(o))
        return anec_write(model, o->output);
    if (o->emit >= 0)
        return show(s, anec_print(model, (enum anec_format)o->emit), !o->output);
    if (o->verify_diagnostics)
        return anec_print(model, ANEC_MIL) != NULL;
    return o->report || show(s, anec_print(model, ANEC_MIL), true);
}

static bool compile(struct session *s, struct input input)
{
    trace_begin_step(&s->trace);
    struct anec_model *model =
        input.text ? anec_load_text(s->compiler, input.path, input.text, input.size_bytes)
                   : anec_load_file(s->compiler, input.path);
    trace_end_step(&s->trace, "(load)");
    bool ok = model && anec_run_passes(model, trace_pass, &s->trace);
    if (ok) {
        trace_begin_step(&s->trace);
        ok = emit(s, model);
        trace_end_step(&s->trace, "(emit)");
    }
    if (ok && s->options.report)
        ok = show(s, anec_print(model, ANEC_COST_REPORT), true);
    anec_unload(model);
    return ok;
}

static bool process(struct session *s, struct input input)
{
    if (!s->options.syntax_only && !s->options.check)
        return compile(s, input);
    enum anec_scrutiny scrutiny = s->options.check ? ANEC_RULES : ANEC_SYNTAX;
    return input.text
               ? anec_check_text(s->compiler, input.path, input.text, input.size_bytes, scrutiny)
               : anec_check_file(s->compiler, input.path, scrutiny);
}

static bool process_part(struct session *s, struct input part)
{
    if (!s->options.verify_diagnostics)
        return process(s, part);
    struct expectations expectations = {.path = part.path};
    expectations_read(&expectations, part.text, part.size_bytes);
    s->expectations = &expectations;
    process(s, part);
    s->expectations = NULL;
    return expectations_finish(&expectations);
}

static bool is_part_mark(const char *line)
{
    line += strspn(line, " \t");
    return strncmp(line, PART_MARK, strlen(PART_MARK)) == 0 &&
           strchr("\n", line[strlen(PART_MARK) + strspn(line + strlen(PART_MARK), " \t\r")]);
}

/* Empty lines stand for the parts before, so that each part keeps its line numbers. */
static bool process_parts(struct session *s, const char *name, const struct ir_file *file)
{
    struct ir_text part = {0};
    size_t line_count = 0;
    bool ok = true;
    for (const char *line = file->bytes, *end = line + file->size_bytes; line;) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        bool at_mark = s->options.split_input_file && is_part_mark(line);
        ir_text_append(&part, line, (size_t)((newline ? newline + 1 : end) - line));
        line_count++;
        if (at_mark || !newline) {
            const char *text = ir_text_string(&part);
            ok &= !part.failed && process_part(s, (struct input){name, text, part.length});
            part.length = 0;
            for (size_t i = 0; i < line_count; i++)
                ir_text_putc(&part, '\n');
        }
        line = newline ? newline + 1 : NULL;
    }
    ir_text_fini(&part);
    return ok;
}

static int process_input(struct session *s)
{
    const struct options *o = &s->options;
    struct ir_error err;
    bool ok;
    if (o->split_input_file || o->verify_diagnostics) {
        struct ir_file file;
        if (!ir_file_read_text(&file, o->input, &err))
            return cli_error(PROGRAM, "%s", err.message);
        ok = process_parts(s, strcmp(o->input, "-") == 0 ? "<stdin>" : o->input, &file);
        ir_file_close(&file);
    } else {
        ok = process(s, (struct input){.path = o->input});
    }
    if (!ok || !o->output || writes_model(o))
        return ok ? CLI_SUCCESS : CLI_FAILURE;
    if (s->gathered.failed)
        return cli_error(PROGRAM, "out of memory");
    struct ir_arena scratch = {0};
    const char *folder = ir_path_folder(&scratch, o->output);
    ok = ir_make_folders(folder ? folder : ".", NULL, &err) &&
         ir_file_write(o->output, ir_text_string(&s->gathered), s->gathered.length, &err);
    ir_arena_fini(&scratch);
    return ok ? CLI_SUCCESS : cli_error(PROGRAM, "%s", err.message);
}

static bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 &&
           (S_ISREG(a.st_mode) || S_ISDIR(a.st_mode)) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* A folder as the output, unless it is a package, stands for model.mil in it. */
static int settle_output(struct options *o, struct ir_arena *arena)
{
    static const char *const names[] = {[ANEC_MIL] = "model.mil",
                                        [ANEC_GIR] = "model.gir",
                                        [ANEC_JSON] = "model.json",
                                        [ANEC_DOT] = "model.dot"};
    if (!o->output)
        return CLI_SUCCESS;
    bool is_package =
        ir_path_has_suffix(o->output, ".mlpackage") || ir_path_has_suffix(o->output, ".mlpackage/");
    if (is_package && !writes_model(o))
        return cli_usage_error(PROGRAM, "--emit makes a text, which cannot be a .mlpackage");
    if (!is_package &&
        (ir_path_has_suffix(o->output, "/") || ir_path_kind(o->output) == IR_PATH_FOLDER))
        o->output = ir_path_join(arena, o->output, names[o->emit]);
    const char *inner = ir_path_join(arena, o->input, "model.mil");
    if (!o->output || !inner)
        return cli_error(PROGRAM, "out of memory");
    if (is_same_file(o->input, o->output) || is_same_file(inner, o->output))
        return cli_usage_error(PROGRAM, "-o would overwrite the input, %s", o->output);
    return CLI_SUCCESS;
}

static int list_passes(void)
{
    const char *name, *summary;
    for (size_t i = 0; anec_pass_at(i, &name, &summary); i++)
        printf("%-18s %s\n", name, summary);
    return CLI_SUCCESS;
}

static int explain(const char *name)
{
    struct ir_text text = {0};
    struct ir_error err;
    enum ir_rule rule;
    if (strcmp(name, "all") == 0)
        ir_document_rules(&text);
    else if (ir_rule_from_name(name, &rule, &err))
        ir_explain_rule(&text, rule);
    else
        return cli_usage_error(PROGRAM, "%s", err.message);
    fputs(ir_text_string(&text), stdout);
    ir_text_fini(&text);
    return CLI_SUCCESS;
}

static int run(struct session *s, struct ir_arena *arena)
{
    if (s->options.list_passes)
        return list_passes();
    if (s->options.explain)
        return explain(s->options.explain);
    s->compiler = anec_create(show_diagnostic, s);
    if (!s->compiler)
        return cli_error(PROGRAM, "out of memory");
    if (!options_apply(&s->options, s->compiler))
        return CLI_USAGE;
    int exit_code = settle_output(&s->options, arena);
    return exit_code == CLI_SUCCESS ? process_input(s) : exit_code;
}

int main(int argc, char **argv)
{
    cli_start();
    ir_pages_hurry();
    struct session s = {.trace = {.options = &s.options}};
    struct cli_arguments arguments;
    if (options_parse(argc, argv, &s.options, &arguments))
        arguments.exit_code = run(&s, &arguments.arena);
    trace_finish(&s.trace);
    anec_destroy(s.compiler);
    ir_text_fini(&s.gathered);
    ir_arena_fini(&arguments.arena);
    return cli_finish(PROGRAM, arguments.exit_code);
}

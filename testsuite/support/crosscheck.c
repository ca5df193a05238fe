/* The stages of a crosscheck, in the order in which a model meets them. */
#include "testsuite/support/crosscheck.h"

#include "compiler/analysis/numerics.h"
#include "compiler/output/artifact/artifact.h"
#include "ir/diag/error.h"
#include "ir/eval/engine.h"
#include "ir/print/print.h"
#include "runtime/anert.h"
#include "testsuite/support/annotations.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_PRINTED = 64 };

struct session {
    struct crosscheck *check;
    struct ir_error *err;
    struct ir_diags diags;
    struct ir_graph *graph;
    struct annotations annotations;
    struct numerics numerics;
    struct ir_checkpoint weights;
    IR_VEC(const char *) input_names;
    struct ir_text halfway; /* A dump from after one of the passes. */
    const char *stage;
    struct ir_arena arena;
};

static bool set_source(struct session *s, const struct ir_op *op)
{
    const char *name = op->opcode == IR_INPUT ? op->attrs->input.name : op->attrs->weight.name;
    struct ir_tensor *tensor = numerics_source(&s->numerics, op, s->err);
    const struct annotation *values = annotations_find(&s->annotations, ANNOTATION_VALUES, name);
    if (!tensor || (values && !annotation_fill(values, s->check->seed, tensor, s->err)))
        return false;
    if (op->opcode == IR_WEIGHT)
        return ir_checkpoint_add_tensor(&s->weights, name, tensor, s->err);
    return ir_vec_push(&s->input_names, name) || ir_fail_memory(s->err);
}

static void print_output(const struct session *s, const char *name, const struct ir_tensor *value)
{
    if (!s->check->print || !s->check->log)
        return;
    ir_text_printf(s->check->log, "%s: %s =", s->stage, name);
    for (int64_t i = 0; i < ir_tensor_count(value) && i < MOST_PRINTED; i++)
        ir_text_printf(s->check->log, " %.5g", ir_tensor_get(value, i));
    ir_text_putc(s->check->log, '\n');
}

static bool check_output(struct session *s, const struct numerics_output *output,
                         const struct ir_tensor *value)
{
    print_output(s, output->name, value);
    const struct annotation *on_sim =
        annotations_find(&s->annotations, ANNOTATION_EXPECT_SIM, output->name);
    if (on_sim && strcmp(s->stage, "sim") == 0)
        return annotation_check(on_sim, value, s->err);
    /* A Mac may show the engine's fault, or leave the op to its CPU. */
    if (on_sim && strcmp(s->stage, "ane") == 0 && annotation_check(on_sim, value, s->err))
        return true;
    const struct annotation *expected =
        annotations_find(&s->annotations, ANNOTATION_EXPECT, output->name);
    return (!expected || annotation_check(expected, value, s->err)) &&
           numerics_check_output(output, value, s->err);
}

static bool record_source(struct session *s)
{
    ir_for_each_op (op, s->graph->sources)
        if (op->opcode != IR_CONST && !set_source(s, op))
            return false;
    s->numerics.extra_runs = s->check->extra_runs;
    s->numerics.underflow =
        ir_engine_arithmetic(&s->check->target).flush_denormals ? IR_F16_MIN_NORMAL : 0x1p-24;
    if (!numerics_record(&s->numerics, s->graph, s->err))
        return false;
    for (size_t i = 0; i < s->numerics.outputs.count; i++) {
        const struct numerics_output *output = &s->numerics.outputs.items[i];
        if (!check_output(s, output, &output->value))
            return false;
        s->check->element_count += ir_tensor_count(&output->value);
        s->check->checked_count += numerics_checked_count(output);
    }
    for (size_t i = 0; i < s->annotations.list.count; i++)
        if (!s->annotations.list.items[i].used)
            return ir_fail(s->err, "a comment names '%s', which the graph does not have",
                           s->annotations.list.items[i].name);
    return true;
}

static struct ir_graph *load_dump(struct session *s, struct ir_text *dump)
{
    return gir_load_text("dump.gir", ir_text_string(dump), dump->length, NULL, &s->diags);
}

static bool prints_as(struct session *s, const struct ir_graph *graph, struct ir_text *dump)
{
    struct ir_text text = {0};
    ir_print(graph, &text);
    const char *old = ir_text_string(dump), *new = ir_text_string(&text);
    size_t at = 0, line = 0;
    for (; old[at] && old[at] == new[at]; at++)
        line = old[at] == '\n' ? at + 1 : line;
    bool ok = old[at] == new[at] || ir_fail(s->err, "the dump changes from\n%.*s\nto\n%.*s",
                                            (int)strcspn(old + line, "\n"), old + line,
                                            (int)strcspn(new + line, "\n"), new + line);
    ir_text_fini(&text);
    return ok;
}

static bool check_round_trip(struct session *s)
{
    struct ir_text dump = {0};
    ir_print(s->graph, &dump);
    struct ir_graph *copy = load_dump(s, &dump);
    bool ok = copy && prints_as(s, copy, &dump) && numerics_check_graph(&s->numerics, copy, s->err);
    if (copy)
        ir_graph_destroy(copy);
    ir_text_fini(&dump);
    return ok || ir_fail_in(s->err, "printed and parsed");
}

static bool before_pass(void *user, const struct pass_event *event)
{
    ((struct session *)user)->stage = event->pass->name;
    return true;
}

static bool after_pass(void *user, const struct pass_event *event)
{
    struct session *s = user;
    if (!s->check->ends_only && event->position == s->check->seed % s->check->passes.count)
        ir_print(s->graph, &s->halfway);
    return !event->changed || s->check->ends_only ||
           (numerics_check_graph(&s->numerics, s->graph, s->err) && check_round_trip(s));
}

static struct pass_options options_of(struct session *s)
{
    return (struct pass_options){
        .target = &s->check->target,
        .diags = &s->diags,
        .optimize = !s->check->no_optimization,
        .verify_each = !s->check->ends_only,
    };
}

static bool run_passes(struct session *s)
{
    struct pass_options options = options_of(s);
    options.before = before_pass;
    options.after = after_pass;
    options.user = s;
    return pass_run(s->graph, s->check->passes, &options);
}

static bool recompile(struct session *s, struct ir_text *dump, bool is_final)
{
    struct pass_options options = options_of(s);
    struct output_options emission = {.target = &s->check->target, .diags = &s->diags};
    const struct output_form *form = s->check->form;
    struct ir_graph *copy = load_dump(s, dump);
    if (!copy)
        return false;
    bool ok = pass_run(copy, s->check->passes, &options) &&
              (!is_final || prints_as(s, copy, dump)) && pass_run(copy, *form->finish, &options) &&
              numerics_check_graph(&s->numerics, copy, s->err) &&
              (form != &output_artifact ||
               artifact_print(&(struct output_model){.graph = copy}, 1, &emission, NULL, NULL));
    ir_graph_destroy(copy);
    return ok;
}

static bool run_pipeline_again(struct session *s)
{
    struct ir_text dump = {0};
    ir_print(s->graph, &dump);
    s->stage = "second run of the pipeline";
    bool ok = recompile(s, &dump, s->check->form == &output_artifact);
    ir_text_fini(&dump);
    if (!ok || !s->halfway.length)
        return ok;
    const struct pass *last = s->check->passes.passes[s->check->seed % s->check->passes.count];
    s->stage = ir_arena_printf(&s->arena, "pipeline on the dump after %s", last->name);
    return recompile(s, &s->halfway, false);
}

static void log_warning(void *user, const char *message)
{
    const struct session *s = user;
    s->check->backend_warned = true;
    if (s->check->log)
        ir_text_printf(s->check->log, "%s: warning: %s\n", s->stage, message);
}

static bool succeeded(struct session *s, enum anert_status status, const struct anert_error *err)
{
    return status == ANERT_OK || ir_fail(s->err, "%s", err->message);
}

/* A package has int32 in place of bool. */
static enum ir_dtype callers_dtype(const struct session *s, enum ir_dtype dtype)
{
    return dtype == IR_BOOL && s->check->form != &output_artifact ? IR_I32 : dtype;
}

static bool write_input(struct session *s, struct anert_model *model, const char *name)
{
    const struct ir_tensor *given = ir_map_get(&s->numerics.inputs, name);
    enum ir_dtype dtype = callers_dtype(s, given->type.dtype);
    struct anert_error err;
    struct ir_tensor x;
    if (!ir_tensor_convert(given, ir_storage_of(dtype), &x, s->err))
        return false;
    enum anert_status status =
        anert_model_write(model, name, (enum anert_dtype)dtype, x.data, ir_tensor_bytes(&x), &err);
    ir_tensor_release(&x);
    return succeeded(s, status, &err);
}

static bool read_output(struct session *s, struct anert_model *model,
                        const struct numerics_output *output)
{
    struct anert_error err;
    struct ir_tensor value;
    enum ir_dtype dtype =
        output->value.type.dtype == IR_F16 ? IR_F32 : callers_dtype(s, output->value.type.dtype);
    if (!ir_tensor_create(&value, &output->value.type, ir_storage_of(dtype), s->err))
        return false;
    enum anert_status status = anert_model_read(model, output->name, (enum anert_dtype)dtype,
                                                value.data, ir_tensor_bytes(&value), &err);
    bool ok = succeeded(s, status, &err) && check_output(s, output, &value);
    ir_tensor_release(&value);
    return ok;
}

static bool run_model(struct session *s, struct anert_model *model)
{
    struct anert_error err;
    for (size_t i = 0; i < s->input_names.count; i++)
        if (!write_input(s, model, s->input_names.items[i]))
            return false;
    /* A second run shows whether the first left anything behind. */
    for (int run = 0; run < (strcmp(s->stage, "sim") == 0 ? 1 : 2); run++)
        if (!succeeded(s, anert_model_run(model, &err), &err))
            return false;
    for (size_t i = 0; i < s->numerics.outputs.count; i++)
        if (!read_output(s, model, &s->numerics.outputs.items[i]))
            return false;
    return true;
}

static bool run_backend(struct session *s, const char *backend, const char *path)
{
    struct anert_device_options options = {
        .backend = backend, .threads = s->check->ends_only, .warn = log_warning, .user = s};
    struct anert_error err;
    struct anert_device *device;
    struct anert_model *model;
    s->stage = backend;
    if (!succeeded(s, anert_device_open(&options, &device, &err), &err))
        return false;
    bool ok = succeeded(s, anert_model_load(device, path, NULL, &model, &err), &err);
    if (ok) {
        ok = run_model(s, model);
        anert_model_destroy(model);
    }
    anert_device_close(device);
    return ok;
}

static void remove_tree(struct ir_arena *arena, const char *path)
{
    const char **names;
    struct ir_error ignored;
    if (ir_path_kind(path) == IR_PATH_FOLDER && ir_list_folder(arena, path, &names, &ignored))
        for (; *names; names++)
            remove_tree(arena, ir_path_join(arena, path, *names));
    remove(path);
}

static bool emit_and_run(struct session *s)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = ir_path_join(&s->arena, temporary ? temporary : "/tmp", "crosscheck-XXXXXX");
    s->stage = "emission";
    if (!folder || !mkdtemp(folder))
        return ir_fail(s->err, "cannot make a temporary folder");
    struct pass_options options = options_of(s);
    const struct output_form *form = s->check->form;
    struct output_model model = {
        .graph = s->graph, .path = ir_arena_printf(&s->arena, "%s/model%s", folder, form->suffix)};
    struct output_options emission = {
        .target = &s->check->target, .weights = &s->weights, .diags = &s->diags};
    bool ok = pass_run(s->graph, *form->finish, &options) &&
              (s->check->ends_only || numerics_check_graph(&s->numerics, s->graph, s->err)) &&
              form->write(&model, 1, &emission);
    for (size_t i = 0; ok && i < s->check->backend_count; i++)
        ok = run_backend(s, s->check->backends[i], model.path);
    remove_tree(&s->arena, folder);
    return ok;
}

void crosscheck_use_usual_backends(struct crosscheck *check)
{
    static const char *const backends[] = {"sim", "cpu", "ane"};
    const char *tested = getenv("ANEC_TEST_BACKEND");
    check->backends = backends;
    check->backend_count = tested && strcmp(tested, "ane") == 0 ? 3 : 2;
}

bool crosscheck_run(struct crosscheck *check, const char *path, const char *text,
                    struct ir_error *err)
{
    struct session s = {check, err, ir_diags_into_error(err), .numerics.seed = check->seed,
                        .stage = "source"};
    check->gir.target = &check->target;
    check->backend_warned = false;
    s.graph = gir_load_text(path, text, strlen(text), &check->gir, &s.diags);
    bool ok = s.graph && annotations_read(&s.annotations, text, err) && record_source(&s) &&
              (check->ends_only || check_round_trip(&s)) && run_passes(&s) &&
              (!check->whole_pipeline || check->ends_only || run_pipeline_again(&s)) &&
              (!check->backend_count || emit_and_run(&s));
    check->compiler_warned = s.diags.warning_count > 0;
    if (!ok)
        ir_error_prefix(err, "%s", s.stage);
    ir_checkpoint_fini(&s.weights);
    numerics_fini(&s.numerics);
    annotations_fini(&s.annotations);
    ir_text_fini(&s.halfway);
    free(s.input_names.items);
    ir_arena_fini(&s.arena);
    if (s.graph)
        ir_graph_destroy(s.graph);
    return ok;
}

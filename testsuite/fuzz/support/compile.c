/* Beyond not crashing, the compiler must explain each failure, keep its graph valid after each
 * pass, and read back the GIR, the MIL and the package that it writes. */
#include "compiler/driver/driver.h"
#include "compiler/output/artifact/artifact.h"
#include "ir/diag/error.h"
#include "ir/eval/flops.h"
#include "ir/verify.h"
#include "testsuite/fuzz/support/fuzz.h"

/* Weights are worked out only where that is quick. */
#define MAX_STATIC_WORK 1e6

static void keep_error(void *user, const struct anec_diagnostic *diagnostic)
{
    fuzz_touch(diagnostic->text, strlen(diagnostic->text));
    if (diagnostic->severity == ANEC_ERROR)
        ir_error_set(user, "%s", diagnostic->text);
}

static bool writes_package(struct fuzz_input source)
{
    return fuzz_choose(source, "form", 3) == 0;
}

static struct anec_compiler *create_compiler(struct fuzz_input source, struct ir_error *err)
{
    static const char *const routes[] = {"private", "private", "e5rt", "coreml"};
    static const char *const forms[] = {"int8", "lut4"};
    static const char *const targets[] = {"generic", "generic", "m1", "m4"};
    static const char *const rules[] = {"concat", "gelu"};
    struct anec_compiler *compiler = anec_create(keep_error, err);
    anec_set(compiler, ANEC_TARGET, targets[fuzz_choose(source, "target", IR_COUNT_OF(targets))]);
    if (writes_package(source))
        anec_set(compiler, ANEC_OUTPUT_SUFFIX, ".mlpackage");
    else
        anec_set(compiler, ANEC_ROUTE, routes[fuzz_choose(source, "route", IR_COUNT_OF(routes))]);
    if (fuzz_choose(source, "compress", 8) == 0)
        anec_set(compiler, ANEC_COMPRESS, forms[fuzz_choose(source, "bits", IR_COUNT_OF(forms))]);
    if (fuzz_choose(source, "opset", 8) == 0)
        anec_set(compiler, ANEC_OPSET, "ios16");
    if (fuzz_choose(source, "allow", 8) == 0)
        anec_set(compiler, ANEC_ALLOW, rules[fuzz_choose(source, "rule", IR_COUNT_OF(rules))]);
    if (!writes_package(source) && fuzz_choose(source, "weight inputs", 8) == 0)
        anec_set(compiler, ANEC_WEIGHT_INPUTS, "*");
    if (fuzz_choose(source, "optimization", 8) == 0)
        anec_enable(compiler, ANEC_NO_OPTIMIZATION);
    anec_enable(compiler, ANEC_REMARKS);
    return compiler;
}

static bool verify(void *user, struct anec_model *model, const struct anec_pass_event *event)
{
    struct ir_error err;
    struct ir_diags diags = ir_diags_into_error(&err);
    (void)user;
    if (event->changed && !ir_verify(model->graph, &diags))
        fuzz_fail(event->pass, err.message);
    return true;
}

static double static_work(const struct ir_graph *graph)
{
    double work = 0;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region)
            work += ir_is_static(op) ? (double)ir_type_count(op->type) + ir_op_flops(op) : 0;
    }
    return work;
}

/* A graph that the passes have grown may be too large to be a source. */
static bool is_past_a_limit(const struct ir_error *err)
{
    return strstr(err->message, "more than") != NULL;
}

static bool read_back(struct anec_model *model, enum anec_format format)
{
    const char *text = anec_print(model, format);
    if (!text)
        return false;
    struct ir_error err = {0};
    struct anec_compiler *reader = anec_create(keep_error, &err);
    const char *name = fuzz_path(format == ANEC_MIL ? "printed.mil" : "printed.gir");
    bool ok = anec_check_text(reader, name, text, strlen(text), ANEC_SYNTAX);
    FUZZ_REQUIRE(ok || is_past_a_limit(&err), err.message);
    anec_destroy(reader);
    return true;
}

static bool write_package(struct anec_model *model)
{
    const char *path = fuzz_path("written.mlpackage");
    if (!anec_write(model, path))
        return false;
    struct ir_error err = {0};
    struct anec_compiler *reader = anec_create(keep_error, &err);
    FUZZ_REQUIRE(anec_check_file(reader, path, ANEC_SYNTAX) || is_past_a_limit(&err), err.message);
    anec_destroy(reader);
    return true;
}

static bool emit(struct anec_model *model, struct fuzz_input source)
{
    struct anec_compiler *compiler = model->compiler;
    bool is_quick = static_work(model->graph) <= MAX_STATIC_WORK;
    if (writes_package(source))
        return !is_quick || write_package(model);
    if (!is_quick) {
        struct output_options options = {.target = &compiler->target, .diags = &compiler->diags};
        return artifact_print(&(struct output_model){.graph = model->graph}, 1, &options, NULL,
                              NULL);
    }
    enum anec_format format = fuzz_choose(source, "format", ANEC_COST_REPORT + 1);
    if (format == ANEC_MIL || format == ANEC_GIR)
        return read_back(model, ANEC_MIL) && read_back(model, ANEC_GIR);
    return anec_print(model, format) && anec_print(model, ANEC_MIL);
}

/* Takes the model, which may be NULL, and its compiler. */
static void finish(struct anec_compiler *compiler, struct anec_model *model,
                   struct fuzz_input source, const struct ir_error *err)
{
    bool ok = model && anec_run_passes(model, verify, NULL) && emit(model, source);
    FUZZ_REQUIRE(ok == !err->message[0], err->message);
    anec_unload(model);
    anec_destroy(compiler);
}

void fuzz_compile_file(const char *path, struct fuzz_input input)
{
    struct ir_error err = {0};
    struct anec_compiler *compiler = create_compiler(input, &err);
    finish(compiler, anec_load_file(compiler, path), input, &err);
}

void fuzz_compile(const char *name, struct fuzz_input source)
{
    struct ir_error err = {0};
    struct anec_compiler *compiler = create_compiler(source, &err);
    /* A copy of the exact size shows any read past the end. */
    char *text = memcpy(malloc(source.size_bytes), source.bytes, source.size_bytes);
    if (ir_path_has_suffix(name, ".mil"))
        anec_check_text(compiler, fuzz_path(name), text, source.size_bytes, ANEC_RULES);
    err.message[0] = '\0';
    struct anec_model *model = anec_load_text(compiler, fuzz_path(name), text, source.size_bytes);
    free(text);
    finish(compiler, model, source, &err);
}

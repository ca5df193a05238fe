#include "tools/lm/model/compiler.h"

#include "ir/support/text.h"
#include "runtime/anert.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *text;
    size_t size_bytes;
} sources[] = {
#include "tools/lm/gir_files.inc"
};

static void keep_first_error(void *user, const struct anec_diagnostic *diagnostic)
{
    struct ir_error *err = user;
    if (diagnostic->severity != ANEC_ERROR || err->message[0])
        return;
    if (diagnostic->path && diagnostic->line)
        ir_error_set(err, "%s (%s:%u)", diagnostic->message, diagnostic->path, diagnostic->line);
    else
        ir_error_set(err, "%s", diagnostic->message);
}

static bool add_sources(struct anec_compiler *compiler, const struct lm_family *family)
{
    char import[64];
    snprintf(import, sizeof import, "import \"%s.gir\"\n", family->name);
    bool ok = anec_add_import(compiler, "family.gir", import);
    for (size_t i = 0; ok && i < IR_COUNT_OF(sources); i++)
        ok = anec_add_import(compiler, sources[i].name, sources[i].text);
    return ok;
}

static bool add_weights(struct anec_compiler *compiler, const struct lm_model *model)
{
    bool ok = anec_set(compiler, ANEC_WEIGHTS, model->folder);
    for (size_t i = 0; ok && i < model->aliases.count; i++)
        ok = anec_alias_weight(compiler, model->aliases.items[i].name,
                               model->aliases.items[i].stored_name);
    return ok;
}

struct anec_compiler *lm_compiler_create(const struct lm_model *model, bool with_weights,
                                         struct ir_error *err)
{
    err->message[0] = '\0';
    struct anec_compiler *compiler = anec_create(keep_first_error, err);
    bool ok = compiler ? anec_set(compiler, ANEC_OPSET, anert_opset()) &&
                             add_sources(compiler, model->family)
                       : ir_fail_memory(err);
    for (size_t i = 0; ok && i < model->params.count; i++)
        ok = anec_define(compiler, model->params.items[i].name, model->params.items[i].value);
    if (ok && (!with_weights || add_weights(compiler, model)))
        return compiler;
    anec_destroy(compiler);
    return NULL;
}

bool lm_define_number(struct anec_compiler *compiler, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    return anec_define(compiler, name, text);
}

bool lm_define_sizes(struct anec_compiler *compiler, const char *name, const int64_t *values,
                     size_t count)
{
    if (count == 1)
        return lm_define_number(compiler, name, (double)values[0]);
    struct ir_text text = {0};
    ir_text_puts(&text, name);
    for (size_t i = 0; i < count; i++) {
        ir_text_putc(&text, i ? ',' : '=');
        ir_text_int(&text, values[i]);
    }
    bool ok = anec_set(compiler, ANEC_SIZES, text.failed ? NULL : ir_text_string(&text));
    ir_text_fini(&text);
    return ok;
}

bool lm_lift_size_limits(struct anec_compiler *compiler)
{
    return anec_set(compiler, ANEC_ALLOW, "axis-limit") &&
           anec_set(compiler, ANEC_ALLOW, "channel-limit");
}

bool lm_lift_form_rules(struct anec_compiler *compiler)
{
    static const char *const rules[] = {"unit-contraction",  "shared-output", "runtime-conv-weight",
                                        "constant-dividend", "both-flags",    "tile"};
    bool ok = true;
    for (size_t i = 0; ok && i < IR_COUNT_OF(rules); i++)
        ok = anec_set(compiler, ANEC_ALLOW, rules[i]);
    return ok;
}

struct anec_model *lm_load_graph(struct anec_compiler *compiler, const char *file,
                                 const char *graph)
{
    if (!anec_set(compiler, ANEC_GRAPH, graph))
        return NULL;
    for (size_t i = 0; i < IR_COUNT_OF(sources); i++)
        if (strcmp(sources[i].name, file) == 0)
            return anec_load_text(compiler, file, sources[i].text, sources[i].size_bytes);
    return anec_load_file(compiler, file);
}

struct anec_model *lm_compile_graph(struct anec_compiler *compiler, const char *file,
                                    const char *graph)
{
    struct anec_model *model = lm_load_graph(compiler, file, graph);
    if (model && anec_run_passes(model, NULL, NULL))
        return model;
    anec_unload(model);
    return NULL;
}

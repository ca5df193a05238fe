/* The compiler's handle: its settings, and the way from diagnostics to the caller's handler. */
#include "compiler/driver/driver.h"
#include "ir/diag/render.h"
#include "ir/support/suggest.h"

#include <stdlib.h>

static void deliver(void *user, const struct ir_diag *diag)
{
    static const enum anec_severity severities[] = {[IR_ERROR] = ANEC_ERROR,
                                                    [IR_WARNING] = ANEC_WARNING,
                                                    [IR_REMARK] = ANEC_REMARK,
                                                    [IR_NOTE] = ANEC_NOTE};
    struct anec_compiler *compiler = user;
    struct ir_text text = {0};
    ir_render_alone(&text, diag);
    struct anec_diagnostic diagnostic = {
        .severity = severities[diag->severity],
        .path = diag->loc.source ? diag->loc.source->path : NULL,
        .line = diag->loc.line,
        .column = diag->loc.column,
        .message = diag->message,
        .text = text.failed ? diag->message : ir_text_string(&text),
    };
    compiler->handler(compiler->user, &diagnostic);
    ir_text_fini(&text);
    ir_note_calls(diag, deliver, compiler);
}

const char *anec_version(void)
{
    return ANEC_VERSION;
}

struct anec_compiler *anec_create(anec_handler *handler, void *user)
{
    struct anec_compiler *compiler = malloc(sizeof *compiler);
    if (compiler)
        *compiler = (struct anec_compiler){handler, user,
                                           .diags = {handler ? deliver : NULL, .user = compiler}};
    return compiler;
}

void anec_destroy(struct anec_compiler *compiler)
{
    if (!compiler)
        return;
    free(compiler->defines.items);
    free(compiler->shapes.items);
    free(compiler->sizes.items);
    free(compiler->imports.items);
    free(compiler->aliases.items);
    free(compiler->weight_paths.items);
    free(compiler->weight_inputs.items);
    free(compiler->passes.items);
    free(compiler->disabled_passes.items);
    free(compiler->compress_rules.items);
    free((void *)compiler->calibration_paths.items);
    statistics_fini(&compiler->statistics);
    ir_arena_fini(&compiler->strings);
    free(compiler);
}

bool driver_fail(struct anec_compiler *compiler, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(&compiler->diags, IR_ERROR, (struct ir_loc){0}, format, args);
    va_end(args);
    return false;
}

bool driver_out_of_memory(struct anec_compiler *compiler)
{
    return driver_fail(compiler, "out of memory");
}

bool driver_refuse_null(struct anec_compiler *compiler, const char *function, const char *argument)
{
    return compiler && driver_fail(compiler, "%s was given NULL for '%s'", function, argument);
}

bool anec_pass_at(size_t index, const char **out_name, const char **out_summary)
{
    if (index >= pass_registry.count)
        return false;
    if (out_name)
        *out_name = pass_registry.passes[index]->name;
    if (out_summary)
        *out_summary = pass_registry.passes[index]->summary;
    return true;
}

static const struct pass *find_pass(struct anec_compiler *compiler, const char *name)
{
    const struct pass *pass = pass_find(name);
    if (pass)
        return pass;
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < pass_registry.count; i++)
        ir_suggest(&suggestion, pass_registry.passes[i]->name);
    if (suggestion.best)
        driver_fail(compiler, "unknown pass '%s'; did you mean '%s'?", name, suggestion.best);
    else
        driver_fail(compiler, "unknown pass '%s'; --list-passes names them", name);
    return NULL;
}

static bool choose_pass(struct anec_compiler *compiler, const char *name)
{
    const struct pass *pass = *name ? find_pass(compiler, name) : NULL;
    if (*name && !pass)
        return false;
    compiler->passes_chosen = true;
    return !pass || ir_vec_push(&compiler->passes, pass) || driver_out_of_memory(compiler);
}

static bool disable_pass(struct anec_compiler *compiler, const char *name)
{
    const struct pass *pass = find_pass(compiler, name);
    return pass &&
           (ir_vec_push(&compiler->disabled_passes, pass) || driver_out_of_memory(compiler));
}

static bool set_target(struct anec_compiler *compiler, const char *name)
{
    struct ir_error err;
    bool all = strcmp(name, "all") == 0;
    if (!ir_chip_from_name(all ? "generic" : name, &compiler->target.chip, &err))
        return driver_fail(compiler, "%s", err.message);
    compiler->all_targets = all;
    return true;
}

static bool allow_rule(struct anec_compiler *compiler, const char *name)
{
    struct ir_error err;
    enum ir_rule rule;
    if (strcmp(name, "disputed") == 0)
        ir_target_allow_disputed(&compiler->target);
    else if (ir_rule_from_name(name, &rule, &err))
        ir_target_allow(&compiler->target, rule);
    else
        return driver_fail(compiler, "%s", err.message);
    return true;
}

static bool add_binding(struct anec_compiler *compiler, frontend_bindings *bindings,
                        const char *name, size_t name_length, const char *text)
{
    struct frontend_binding binding = {ir_arena_strndup(&compiler->strings, name, name_length),
                                       ir_arena_strdup(&compiler->strings, text)};
    return (binding.name && binding.text && ir_vec_push(bindings, binding)) ||
           driver_out_of_memory(compiler);
}

/* An imported name may hold an equals sign, and a list of sizes does not. */
static bool add_pair(struct anec_compiler *compiler, frontend_bindings *bindings, const char *pair,
                     const char *usage)
{
    const char *equals = strrchr(pair, '=');
    if (!equals || equals == pair)
        return driver_fail(compiler, "%s, found '%s'", usage, pair);
    return add_binding(compiler, bindings, pair, (size_t)(equals - pair), equals + 1);
}

bool anec_set(struct anec_compiler *compiler, enum anec_setting setting, const char *value)
{
    if (!driver_given(compiler, value))
        return false;
    struct ir_error err;
    const char *kept = ir_arena_strdup(&compiler->strings, value);
    if (!kept)
        return driver_out_of_memory(compiler);
    switch (setting) {
    case ANEC_GRAPH:
        compiler->graph = kept;
        return true;
    case ANEC_TARGET:
        return set_target(compiler, value);
    case ANEC_OPSET:
        if (!ir_opset_from_name(value, &compiler->target.opset, &err))
            return driver_fail(compiler, "%s", err.message);
        return compiler->opset_chosen = true;
    case ANEC_ALLOW:
        return allow_rule(compiler, value);
    case ANEC_WEIGHTS:
        return ir_vec_push(&compiler->weight_paths, kept) || driver_out_of_memory(compiler);
    case ANEC_WEIGHT_INPUTS:
        return ir_vec_push(&compiler->weight_inputs, kept) || driver_out_of_memory(compiler);
    case ANEC_PASS:
        return choose_pass(compiler, value);
    case ANEC_DISABLE_PASS:
        return disable_pass(compiler, value);
    case ANEC_ROUTE:
        if (!ir_route_from_name(value, &compiler->target.route, &err))
            return driver_fail(compiler, "%s", err.message);
        return compiler->route_chosen = true;
    case ANEC_SHAPE:
        return add_pair(compiler, &compiler->shapes, value, "--shape takes INPUT=1x3x224x224");
    case ANEC_SIZES:
        return add_pair(compiler, &compiler->sizes, value, "--sizes takes NAME=32,128,512");
    case ANEC_COMPRESS:
        return driver_add_compress_rule(compiler, kept);
    case ANEC_CALIBRATE:
        return ir_vec_push(&compiler->calibration_paths, kept) || driver_out_of_memory(compiler);
    case ANEC_OUTPUT_SUFFIX:
        return (compiler->form = driver_form_for(compiler, value)) != NULL;
    }
    return driver_fail(compiler, "unknown setting %d", (int)setting);
}

bool anec_enable(struct anec_compiler *compiler, enum anec_switch which)
{
    if (!compiler)
        return false;
    bool *const switches[] = {
        [ANEC_NO_OPTIMIZATION] = &compiler->unoptimized,
        [ANEC_WARNINGS_ARE_ERRORS] = &compiler->diags.warnings_are_errors,
        [ANEC_REMARKS] = &compiler->diags.remarks,
        [ANEC_VERIFY_EACH] = &compiler->verify_each,
        [ANEC_VERIFY_NUMERICS] = &compiler->verify_numerics,
    };
    if ((size_t)which >= IR_COUNT_OF(switches))
        return driver_fail(compiler, "unknown switch %d", (int)which);
    *switches[which] = true;
    return true;
}

bool anec_define(struct anec_compiler *compiler, const char *name, const char *value)
{
    return driver_given(compiler, name) && driver_given(compiler, value) &&
           add_binding(compiler, &compiler->defines, name, strlen(name), value);
}

bool anec_alias_weight(struct anec_compiler *compiler, const char *name, const char *stored_name)
{
    return driver_given(compiler, name) && driver_given(compiler, stored_name) &&
           add_binding(compiler, &compiler->aliases, name, strlen(name), stored_name);
}

bool anec_add_import(struct anec_compiler *compiler, const char *name, const char *text)
{
    return driver_given(compiler, name) && driver_given(compiler, text) &&
           add_binding(compiler, &compiler->imports, name, strlen(name), text);
}

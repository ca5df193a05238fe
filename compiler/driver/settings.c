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
    free(compiler->imports.items);
    free(compiler->aliases.items);
    free(compiler->weight_paths.items);
    free(compiler->weight_inputs.items);
    free(compiler->passes.items);
    free(compiler->disabled_passes.items);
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

bool anec_pass_at(size_t index, const char **out_name, const char **out_summary)
{
    if (index >= pass_registry.count)
        return false;
    *out_name = pass_registry.passes[index]->name;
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
    if (!ir_rule_from_name(name, &rule, &err))
        return driver_fail(compiler, "%s", err.message);
    ir_target_allow(&compiler->target, rule);
    return true;
}

bool anec_set(struct anec_compiler *compiler, enum anec_setting setting, const char *value)
{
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
        return ir_opset_from_name(value, &compiler->target.opset, &err) ||
               driver_fail(compiler, "%s", err.message);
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
    }
    return driver_fail(compiler, "unknown setting %d", (int)setting);
}

bool anec_enable(struct anec_compiler *compiler, enum anec_switch which)
{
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

static bool keep(struct anec_compiler *compiler, const char *name, const char *text,
                 struct gir_named_text *out)
{
    out->name = ir_arena_strdup(&compiler->strings, name);
    out->text = ir_arena_strdup(&compiler->strings, text);
    return out->name && out->text;
}

bool anec_define(struct anec_compiler *compiler, const char *name, const char *value)
{
    struct gir_named_text define;
    return (keep(compiler, name, value, &define) && ir_vec_push(&compiler->defines, define)) ||
           driver_out_of_memory(compiler);
}

bool anec_alias_weight(struct anec_compiler *compiler, const char *name, const char *stored_name)
{
    struct gir_named_text alias;
    return (keep(compiler, name, stored_name, &alias) && ir_vec_push(&compiler->aliases, alias)) ||
           driver_out_of_memory(compiler);
}

bool anec_add_import(struct anec_compiler *compiler, const char *name, const char *text)
{
    struct gir_named_text import;
    return (keep(compiler, name, text, &import) && ir_vec_push(&compiler->imports, import)) ||
           driver_out_of_memory(compiler);
}

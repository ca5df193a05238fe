/* --compress, and calibration from samples that the caller has gathered. */
#include "compiler/driver/driver.h"
#include "passes/compress/reader.h"

bool driver_add_compress_rule(struct anec_compiler *compiler, const char *text)
{
    static const struct {
        const char *name;
        enum ir_storage form;
    } forms[] = {{"int8", IR_STORE_SCALED8},
                 {"lut8", IR_STORE_LUT8},
                 {"lut6", IR_STORE_LUT6},
                 {"lut4", IR_STORE_LUT4},
                 {"none", IR_STORE_F16}};
    size_t length = strcspn(text, "=");
    const char *pattern = text[length] ? text + length + 1 : NULL;
    for (size_t i = 0; i < IR_COUNT_OF(forms) && (!pattern || *pattern); i++)
        if (strlen(forms[i].name) == length && strncmp(text, forms[i].name, length) == 0)
            return ir_vec_push(&compiler->compress_rules,
                               (struct compress_rule){forms[i].form, pattern}) ||
                   driver_out_of_memory(compiler);
    return driver_fail(compiler,
                       "--compress takes int8, lut8, lut6, lut4 or none, and may add =PATTERN; "
                       "found '%s'",
                       text);
}

bool anec_add_samples(struct anec_compiler *compiler, const char *const *weights,
                      size_t weight_count, const float *x, int64_t inputs, int64_t count)
{
    struct ir_error err;
    bool ok = driver_given(compiler, weights) && driver_given(compiler, x);
    for (size_t i = 0; ok && i < weight_count; i++)
        ok = driver_given(compiler, weights[i]);
    return ok &&
           (statistics_add(&compiler->statistics, weights, weight_count, x, inputs, count, &err) ||
            driver_fail(compiler, "%s", err.message));
}

bool anec_save_statistics(struct anec_compiler *compiler, const char *path)
{
    struct ir_error err;
    return driver_given(compiler, path) && (statistics_save(&compiler->statistics, path, &err) ||
                                            driver_fail(compiler, "%s", err.message));
}

/* Whether a rule names any weight that could be compressed. */
static bool matches_a_weight(const struct ir_graph *graph, const struct compress_rule *rule)
{
    struct pass_compression alone = {rule, .rule_count = 1};
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region) {
            for (int i = 0, axis; i < op->operand_count && ir_region_is_program(region); i++) {
                const struct ir_op *value = compress_candidate(op, i, &axis);
                if (value && compress_rule_for(&alone, compress_name_of(value)))
                    return true;
            }
        }
    }
    return false;
}

static void warn_of_idle_settings(struct anec_model *model)
{
    struct anec_compiler *compiler = model->compiler;
    struct ir_loc loc = {.source = model->graph->loc.source};
    bool has_palettes = false;
    for (size_t i = 0; i < compiler->compress_rules.count; i++) {
        const struct compress_rule *rule = &compiler->compress_rules.items[i];
        has_palettes |= ir_encodings[rule->form].grouping == IR_GROUPING_PALETTE;
        if (rule->pattern && !matches_a_weight(model->graph, rule))
            ir_report(&compiler->diags, IR_WARNING, loc,
                      "no weight that can be compressed matches '%s'; --report lists them",
                      rule->pattern);
    }
    if (compiler->calibration_paths.count && !has_palettes)
        ir_report(&compiler->diags, IR_WARNING, loc,
                  "--calibrate has no effect without --compress lut4, lut6 or lut8");
}

bool driver_prepare_compression(struct anec_model *model, struct pass_compression *out)
{
    struct anec_compiler *compiler = model->compiler;
    struct ir_error err;
    int errors_before = compiler->diags.error_count;
    *out = (struct pass_compression){compiler->compress_rules.items, compiler->compress_rules.count,
                                     &model->weights};
    warn_of_idle_settings(model);
    return compiler->diags.error_count == errors_before &&
           (!out->rule_count ||
            (driver_open_weights(model) &&
             (driver_calibrate(model, out, &err) || driver_fail(compiler, "%s", err.message))));
}

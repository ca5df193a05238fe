/* --compress and --calibrate. */
#include "compiler/driver/driver.h"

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

static bool add_statistics(struct anec_model *model, struct ir_error *err)
{
    const struct anec_compiler *compiler = model->compiler;
    const struct ir_checkpoint *moments = &compiler->statistics.moments;
    bool ok = true;
    for (size_t i = 0; ok && i < compiler->calibration_paths.count; i++)
        ok = ir_checkpoint_add_path(&model->weights, compiler->calibration_paths.items[i], err);
    for (size_t i = 0; ok && i < moments->tensors.count; i++)
        ok = ir_checkpoint_add_alias(&model->weights, moments->tensors.items[i]->name,
                                     moments->tensors.items[i], err);
    model->has_statistics = compiler->calibration_paths.count || moments->tensors.count;
    return ok;
}

bool driver_prepare_compression(struct anec_model *model, struct pass_compression *out)
{
    struct anec_compiler *compiler = model->compiler;
    struct ir_error err;
    *out = (struct pass_compression){compiler->compress_rules.items, compiler->compress_rules.count,
                                     &model->weights};
    if (!out->rule_count && !compiler->calibration_paths.count)
        return true;
    return driver_open_weights(model) &&
           (add_statistics(model, &err) || driver_fail(compiler, "%s", err.message));
}

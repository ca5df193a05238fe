/* The rules are those of peft 0.22: check_target_module_exists and get_pattern_key. */
#include "tools/lm/lora/peft_config.h"

#include "tools/lm/lora/adapter.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <strings.h>

enum { DEFAULT_RANK = 8, DEFAULT_ALPHA = 8 };

/* Settings that this file reads, and then those that have no effect on a trained adapter's output.
 * fan_in_fan_out is one of the latter: peft corrects it to suit each module. */
static const char *const understood[] = {
    "peft_type",
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "bias",
    "init_lora_weights",

    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "task_type",
    "peft_version",
    "inference_mode",
    "lora_dropout",
    "fan_in_fan_out",
    "megatron_core",
    "qalora_group_size",
    "runtime_config",
    "ensure_weight_tying",
    "eva_config",
    "corda_config",
    "astra_config",
    "lora_ga_config",
    "loftq_config",
    "unsloth_fixed",
    NULL,
};

/* The ways to start an adapter that leave the base weights, and the formula, as they are. */
static const char *const plain_starts[] = {"gaussian", "eva", "orthogonal", NULL};

static const struct {
    const char *key, *feature;
} features[] = {
    {"use_dora", "DoRA"},
    {"use_qalora", "QA-LoRA"},
    {"lora_bias", "a bias on B"},
    {"modules_to_save", "replacing whole modules"},
    {"trainable_token_indices", "replacing rows of the embedding"},
    {"layer_replication", "repeating layers"},
    {"target_parameters", "adapting bare parameters"},
    {"alora_invocation_tokens", "Activated LoRA"},
};

static bool is_among(const char *text, const char *const *list)
{
    while (*list && strcmp(text, *list) != 0)
        list++;
    return *list != NULL;
}

static bool is_unset(const json_t *value)
{
    return !value || json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value)) ||
           (json_is_string(value) && !json_string_length(value));
}

/* NULL for a setting that is absent or switched off. */
static json_t *setting(const json_t *config, const char *key)
{
    json_t *value = json_object_get(config, key);
    return is_unset(value) ? NULL : value;
}

/* Several settings take one value or a list of them. */
static const json_t *item_at(const json_t *value, size_t index)
{
    if (json_is_array(value))
        return json_array_get(value, index);
    return index == 0 ? value : NULL;
}

static bool is_rank(const json_t *value)
{
    return ir_json_is_index(value, LORA_RANK_LIMIT + 1) && json_integer_value(value) > 0;
}

static bool is_number(const json_t *value)
{
    return json_is_number(value);
}

static bool is_name(const json_t *value)
{
    return json_is_string(value);
}

static bool is_layer(const json_t *value)
{
    return json_is_integer(value);
}

static bool is_switch(const json_t *value)
{
    return json_is_boolean(value);
}

enum form { ONE, ONE_OR_LIST, TABLE };

static const struct shape {
    const char *key;
    enum form form;
    bool (*accepts)(const json_t *value);
    const char *expected;
} shapes[] = {
    {"r", ONE, is_rank, "a whole number from 1 to 4096"},
    {"lora_alpha", ONE, is_number, "a number"},
    {"use_rslora", ONE, is_switch, "true or false"},
    {"bias", ONE, is_name, "a string"},
    {"rank_pattern", TABLE, is_rank, "an object of whole numbers from 1 to 4096"},
    {"alpha_pattern", TABLE, is_number, "an object of numbers"},
    {"target_modules", ONE_OR_LIST, is_name, "a string or a list of strings"},
    {"exclude_modules", ONE_OR_LIST, is_name, "a string or a list of strings"},
    {"layers_pattern", ONE_OR_LIST, is_name, "a string or a list of strings"},
    {"layers_to_transform", ONE_OR_LIST, is_layer, "a whole number or a list of them"},
};

static bool has_shape(json_t *value, const struct shape *shape)
{
    if (shape->form == ONE)
        return shape->accepts(value);
    bool ok = shape->form != TABLE || json_is_object(value);
    if (shape->form == TABLE) {
        const char *key;
        json_t *member;
        json_object_foreach(value, key, member) ok = ok && shape->accepts(member);
        return ok;
    }
    for (size_t i = 0; item_at(value, i); i++)
        ok = ok && shape->accepts(item_at(value, i));
    return ok;
}

static bool check_shapes(const json_t *config, struct ir_error *err)
{
    for (size_t i = 0; i < IR_COUNT_OF(shapes); i++) {
        json_t *value = setting(config, shapes[i].key);
        if (value && !has_shape(value, &shapes[i]))
            return ir_fail(err, "'%s' must be %s", shapes[i].key, shapes[i].expected);
    }
    return true;
}

static bool refuse_setting(const char *key, struct ir_error *err)
{
    for (size_t i = 0; i < IR_COUNT_OF(features); i++) {
        if (strcmp(key, features[i].key) == 0)
            return ir_fail(err, "'%s' is set, and %s is not implemented", key, features[i].feature);
    }
    return ir_fail(err, "'%s' is set, and is not implemented", key);
}

/* peft gains settings with each release, always off by default. So an unknown one is harmless while
 * it is off, and is refused otherwise. */
static bool check_plain_lora(json_t *config, struct ir_error *err)
{
    const char *type;
    if (!ir_json_string(config, "peft_type", &type, err))
        return false;
    if (strcmp(type, "LORA") != 0)
        return ir_fail(err, "'peft_type' is %s, and only LORA is implemented", type);
    const char *key;
    json_t *value;
    json_object_foreach(config, key, value)
    {
        if (!is_unset(value) && !is_among(key, understood))
            return refuse_setting(key, err);
    }
    const char *bias = json_string_value(setting(config, "bias"));
    if (bias && strcmp(bias, "none") != 0)
        return ir_fail(err, "'bias' is \"%s\", and trained biases are not implemented", bias);
    const char *start = json_string_value(setting(config, "init_lora_weights"));
    if (start && !is_among(start, plain_starts))
        return ir_fail(err,
                       "'init_lora_weights' is \"%s\", which is not implemented; where it changed "
                       "the base weights, peft's path_initial_model_for_weight_conversion saves "
                       "the adapter as plain LoRA",
                       start);
    return true;
}

json_t *peft_config_read(const char *path, struct ir_error *err)
{
    json_t *config = ir_json_read_file(path, err);
    if (!config || (check_plain_lora(config, err) && check_shapes(config, err)))
        return config;
    ir_error_prefix(err, "%s", path);
    json_decref(config);
    return NULL;
}

/* The questions about one module. After a failure, the answers mean nothing. */
struct query {
    const json_t *config;
    const char *module;
    struct ir_error *err;
    bool failed;
};

/* Whether the whole name matches the user's expression with ours before and after it. */
static bool matches(struct query *q, const char *before, const char *pattern, const char *after)
{
    struct ir_text source = {0};
    ir_text_printf(&source, "%s(?:%s)%s", before, pattern, after);
    int status;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)ir_text_string(&source), PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_ENDANCHORED, &status, &offset, NULL);
    pcre2_match_data *match = source.failed ? NULL : pcre2_match_data_create(1, NULL);
    if (!match)
        status = PCRE2_ERROR_NOMEMORY;
    else if (code)
        status = pcre2_match(code, (PCRE2_SPTR)q->module, PCRE2_ZERO_TERMINATED, 0, 0, match, NULL);
    if (!code || status < PCRE2_ERROR_NOMATCH) {
        PCRE2_UCHAR cause[128];
        pcre2_get_error_message(status, cause, sizeof cause);
        ir_error_set(q->err, "cannot use the regular expression \"%s\": %s", pattern, cause);
        q->failed = true;
    }
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    ir_text_fini(&source);
    return status >= 0;
}

bool peft_name_ends_with(const char *module, const char *tail)
{
    size_t length = strlen(module), tail_length = strlen(tail);
    if (tail_length > length || strcmp(module + length - tail_length, tail) != 0)
        return false;
    return tail_length == length || module[length - tail_length - 1] == '.';
}

bool peft_is_default_target(const char *module)
{
    return peft_name_ends_with(module, "c_attn") || peft_name_ends_with(module, "q_proj") ||
           peft_name_ends_with(module, "v_proj") || peft_name_ends_with(module, "qkv_proj");
}

/* A string is a regular expression, and a list holds ends of names. */
static bool is_named(struct query *q, const json_t *names)
{
    if (json_is_string(names))
        return matches(q, "", json_string_value(names), "");
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (peft_name_ends_with(q->module, json_string_value(json_array_get(names, i))))
            return true;
    }
    return false;
}

static bool is_named_in_full(const struct query *q, const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(q->module, json_string_value(json_array_get(names, i))) == 0)
            return true;
    }
    return false;
}

static bool is_in_chosen_layer(struct query *q, int64_t layer)
{
    const json_t *layers = setting(q->config, "layers_to_transform");
    const json_t *patterns = setting(q->config, "layers_pattern");
    if (!layers)
        return true;
    bool listed = false, numbered = !patterns;
    for (size_t i = 0; item_at(layers, i); i++)
        listed |= json_integer_value(item_at(layers, i)) == layer;
    for (size_t i = 0; item_at(patterns, i); i++)
        numbered |=
            matches(q, "(?:.*\\.)?", json_string_value(item_at(patterns, i)), "\\.\\d+\\..*");
    return listed && numbered;
}

static bool is_target(struct query *q, int64_t layer)
{
    const json_t *targets = setting(q->config, "target_modules");
    if (is_named(q, setting(q->config, "exclude_modules")))
        return false;
    if (json_is_string(targets))
        return strcasecmp(json_string_value(targets), "all-linear") == 0 || is_named(q, targets);
    if (is_named_in_full(q, targets))
        return true;
    return (targets ? is_named(q, targets) : peft_is_default_target(q->module)) &&
           is_in_chosen_layer(q, layer);
}

/* The first pattern that matches the end of the name wins, in the file's order. */
static double number_for(struct query *q, const char *patterns, const char *key, double fallback)
{
    json_t *table = setting(q->config, patterns), *value;
    const char *pattern;
    json_object_foreach(table, pattern, value)
    {
        if (matches(q, "(?:.*\\.)?", pattern, ""))
            return json_number_value(value);
    }
    value = setting(q->config, key);
    return value ? json_number_value(value) : fallback;
}

bool peft_choose(const json_t *config, const char *module, int64_t layer, struct peft_choice *out,
                 struct ir_error *err)
{
    struct query q = {.config = config, .module = module, .err = err};
    *out = (struct peft_choice){0};
    if (is_target(&q, layer)) {
        double alpha = number_for(&q, "alpha_pattern", "lora_alpha", DEFAULT_ALPHA);
        out->rank = (int64_t)number_for(&q, "rank_pattern", "r", DEFAULT_RANK);
        out->scale = lora_scale(alpha, out->rank, setting(config, "use_rslora") != NULL);
    }
    return !q.failed;
}

#include "tools/lm/model/config.h"

#include <stdio.h>

void config_fail(struct lm_config_reader *r, const char *format, ...)
{
    if (r->failed)
        return;
    r->failed = true;
    va_list args;
    va_start(args, format);
    vsnprintf(r->err->message, sizeof r->err->message, format, args);
    va_end(args);
}

const json_t *config_find(const struct lm_config_reader *r, const char *key)
{
    const json_t *value = json_object_get(r->object, key);
    return json_is_null(value) ? NULL : value;
}

bool config_has(const struct lm_config_reader *r, const char *key)
{
    return json_object_get(r->object, key) != NULL;
}

int64_t config_size(struct lm_config_reader *r, const char *key, int64_t fallback)
{
    const json_t *value = config_find(r, key);
    if (!value && fallback != CONFIG_REQUIRED)
        return fallback;
    double size = json_number_value(value);
    if (size >= 1 && size <= CONFIG_MAX_SIZE && size == (double)(int64_t)size)
        return (int64_t)size;
    if (value)
        config_fail(r, "'%s' must be a whole number from 1 to %d", key, CONFIG_MAX_SIZE);
    else
        config_fail(r, "'%s' is missing", key);
    return 1;
}

double config_positive(struct lm_config_reader *r, const char *key, double fallback)
{
    const json_t *value = config_find(r, key);
    if (!value && fallback != CONFIG_REQUIRED)
        return fallback;
    if (json_number_value(value) > 0)
        return json_number_value(value);
    config_fail(r, "'%s' %s", key, value ? "must be a number above 0" : "is missing");
    return 1;
}

bool config_flag(struct lm_config_reader *r, const char *key, bool fallback)
{
    const json_t *value = config_find(r, key);
    if (value && !json_is_boolean(value))
        config_fail(r, "'%s' must be true or false", key);
    return value ? json_is_true(value) : fallback;
}

const char *config_string(struct lm_config_reader *r, const char *key, const char *fallback)
{
    const json_t *value = config_find(r, key);
    if (value && !json_is_string(value))
        config_fail(r, "'%s' must be a string", key);
    return json_is_string(value) ? json_string_value(value) : fallback;
}

void config_refuse(struct lm_config_reader *r, const char *key, const char *instead)
{
    char *value = json_dumps(config_find(r, key), JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
    config_fail(r, "%s %.200s is not implemented%s%s", key, value ? value : "",
                instead ? "; anelm takes " : "", instead ? instead : "");
    free(value);
}

void config_define_string(struct lm_config_reader *r, const char *name, const char *value)
{
    struct lm_param param = {name, ir_arena_strdup(&r->model->arena, value)};
    if (!param.value || !ir_vec_push(&r->model->params, param))
        config_fail(r, "out of memory");
}

void config_define(struct lm_config_reader *r, const char *name, double value)
{
    char text[32];
    snprintf(text, sizeof text, "%.17g", value);
    config_define_string(r, name, text);
}

void config_define_by_layer(struct lm_config_reader *r, const char *name, config_layer_test *test)
{
    struct ir_text list = {0};
    for (int64_t layer = 0; layer < r->model->layers && !r->failed; layer++)
        ir_text_printf(&list, "%c%d", layer ? ',' : '[', test(r, layer));
    ir_text_putc(&list, ']');
    config_define_string(r, name, ir_text_string(&list));
    if (list.failed)
        config_fail(r, "out of memory");
    ir_text_fini(&list);
}

static void add_projection(struct lm_config_reader *r, struct lm_projection projection)
{
    if (!ir_vec_push(&r->model->projections, projection))
        config_fail(r, "out of memory");
}

void config_add_projection(struct lm_config_reader *r, const char *name, int64_t inputs,
                           int64_t outputs)
{
    add_projection(r, (struct lm_projection){name, inputs, outputs, false});
}

void config_add_sibling(struct lm_config_reader *r, const char *name, int64_t outputs)
{
    size_t count = r->model->projections.count;
    int64_t inputs = count ? r->model->projections.items[count - 1].inputs : 0;
    add_projection(r, (struct lm_projection){name, inputs, outputs, true});
}

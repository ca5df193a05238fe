#include "tools/lm/tokenizer/conventions.h"

#include "ir/format/json.h"
#include "ir/support/file.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>

bool conventions_ends_text(const struct conventions *conventions, int32_t id)
{
    for (size_t i = 0; i < conventions->end_ids.count; i++) {
        if (conventions->end_ids.items[i] == id)
            return true;
    }
    return false;
}

bool conventions_add_end(struct conventions *conventions, int32_t id)
{
    return id < 0 || conventions_ends_text(conventions, id) ||
           ir_vec_push(&conventions->end_ids, id);
}

/* Null and -1 both stand for no id. */
static bool read_id(const json_t *value, const char *key, int32_t *out, struct ir_error *err)
{
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    *out = id < 0 ? -1 : (int32_t)id;
    return !value || json_is_null(value) || (json_is_integer(value) && id <= INT32_MAX) ||
           ir_fail(err, "'%s' must be a token's id", key);
}

static bool read_config(struct conventions *out, const json_t *json,
                        const struct tokenizer *tokenizer, struct ir_error *err)
{
    (void)tokenizer;
    int32_t id;
    if (!read_id(json_object_get(json, "bos_token_id"), "bos_token_id", &id, err))
        return false;
    if (out->start_id < 0)
        out->start_id = id;
    const json_t *ends = json_object_get(json, "eos_token_id");
    bool is_list = json_is_array(ends);
    for (size_t i = 0; i < (is_list ? json_array_size(ends) : 1); i++) {
        if (!read_id(is_list ? json_array_get(ends, i) : ends, "eos_token_id", &id, err))
            return false;
        if (!conventions_add_end(out, id))
            return ir_fail_memory(err);
    }
    return true;
}

static bool read_generation_config(struct conventions *out, const json_t *json,
                                   const struct tokenizer *tokenizer, struct ir_error *err)
{
    return ((out->generation_config = json_deep_copy(json)) || ir_fail_memory(err)) &&
           read_config(out, json, tokenizer, err);
}

/* A token is a string, or in older files an object. */
static const char *token_text(const json_t *json, const char *key)
{
    const json_t *token = json_object_get(json, key);
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

/* A template is a string, or the one called "default" in a list. */
static const char *template_text(const json_t *json)
{
    for (size_t i = 0; i < json_array_size(json); i++) {
        const json_t *item = json_array_get(json, i);
        const char *name = json_string_value(json_object_get(item, "name"));
        if (name && strcmp(name, "default") == 0)
            return json_string_value(json_object_get(item, "template"));
    }
    return json_string_value(json);
}

static bool read_tokenizer_config(struct conventions *out, const json_t *json,
                                  const struct tokenizer *tokenizer, struct ir_error *err)
{
    const char *start = token_text(json, "bos_token"), *end = token_text(json, "eos_token");
    const char *source = template_text(json_object_get(json, "chat_template"));
    if (start && out->start_id < 0)
        out->start_id = tokenizer_find(tokenizer, start);
    return ((!start || (out->start_token = ir_arena_strdup(&out->arena, start))) &&
            (!source || (out->chat_template = ir_arena_strdup(&out->arena, source))) &&
            (!end || conventions_add_end(out, tokenizer_find(tokenizer, end)))) ||
           ir_fail_memory(err);
}

static bool read_template_file(struct conventions *out, const char *folder, struct ir_error *err)
{
    const char *path = ir_path_join(&out->arena, folder, "chat_template.jinja");
    if (!path || ir_path_kind(path) == IR_PATH_MISSING)
        return path || ir_fail_memory(err);
    struct ir_text text = {0};
    bool ok = utf8_read_file(path, &text, err) &&
              ((out->chat_template = ir_arena_strdup(&out->arena, ir_text_string(&text))) ||
               ir_fail_memory(err));
    ir_text_fini(&text);
    return ok;
}

bool conventions_read(struct conventions *out, const char *folder,
                      const struct tokenizer *tokenizer, struct ir_error *err)
{
    static const struct {
        const char *name;
        bool (*read)(struct conventions *out, const json_t *json, const struct tokenizer *tokenizer,
                     struct ir_error *err);
    } files[] = {
        {"generation_config.json", read_generation_config},
        {"config.json", read_config},
        {"tokenizer_config.json", read_tokenizer_config},
    };
    *out = (struct conventions){.start_id = -1};
    for (size_t i = 0; i < IR_COUNT_OF(files); i++) {
        const char *path = ir_path_join(&out->arena, folder, files[i].name);
        if (!path)
            return ir_fail_memory(err);
        if (ir_path_kind(path) == IR_PATH_MISSING)
            continue;
        json_t *json = ir_json_read_file(path, err);
        bool ok = json && (files[i].read(out, json, tokenizer, err) || ir_fail_in(err, "%s", path));
        json_decref(json);
        if (!ok)
            return false;
    }
    if (out->start_id < 0 && out->end_ids.count)
        out->start_id =
            out->end_ids.items[0]; /* In training, a text followed the end of another. */
    return read_template_file(out, folder, err);
}

void conventions_fini(struct conventions *conventions)
{
    free(conventions->end_ids.items);
    json_decref(conventions->generation_config);
    ir_arena_fini(&conventions->arena);
}

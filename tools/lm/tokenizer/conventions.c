#include "tools/lm/tokenizer/conventions.h"

#include "ir/format/json.h"
#include "ir/support/file.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/settings.h"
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

static bool read_ids(struct conventions *out, const json_t *json, struct ir_error *err)
{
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

/* `out_json` receives the file's object, or NULL if there is no such file. */
static bool read_config(struct conventions *out, const char *folder, const char *name,
                        json_t **out_json, struct ir_error *err)
{
    const char *path = ir_path_join(&out->arena, folder, name);
    if (!path || ir_path_kind(path) == IR_PATH_MISSING)
        return path || ir_fail_memory(err);
    return (*out_json = ir_json_read_file(path, err)) &&
           (read_ids(out, *out_json, err) || ir_fail_in(err, "%s", path));
}

static bool read_tokens(struct conventions *out, json_t *settings,
                        const struct tokenizer *tokenizer)
{
    const char *key;
    const json_t *value;
    out->special_tokens = json_object();
    json_object_foreach(settings, key, value)
    {
        if (tokenizer_settings_names_token(key, value))
            out->special_tokens =
                ir_json_with(out->special_tokens, key, json_string(tokenizer_settings_text(value)));
    }
    const char *start = ir_json_text(out->special_tokens, "bos_token");
    const char *end = ir_json_text(out->special_tokens, "eos_token");
    if (*start && out->start_id < 0)
        out->start_id = tokenizer_find(tokenizer, start);
    int32_t end_id = *end ? tokenizer_find(tokenizer, end) : -1;
    if (!out->special_tokens || !conventions_add_end(out, end_id))
        return false;
    int32_t first_end = out->end_ids.count ? out->end_ids.items[0] : -1;
    out->end_id = end_id >= 0 ? end_id : first_end;
    if (out->start_id < 0)
        out->start_id = first_end; /* In training, a text followed the end of another. */
    return true;
}

/* In the settings, the templates are one string or a list of named ones. */
static const char *template_called(const json_t *templates, const char *name)
{
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *item = json_array_get(templates, i);
        if (strcmp(ir_json_text(item, "name"), name) == 0)
            return json_string_value(json_object_get(item, "template"));
    }
    return strcmp(name, "default") == 0 ? json_string_value(templates) : NULL;
}

/* A file of its own wins over the settings. */
static bool read_template(struct ir_arena *arena, const char *path, const char *in_settings,
                          const char **out, struct ir_error *err)
{
    if (!path)
        return ir_fail_memory(err);
    struct ir_text text = {0};
    bool is_file = ir_path_kind(path) != IR_PATH_MISSING;
    bool ok = !is_file || utf8_read_file(path, &text, err);
    const char *source = is_file ? ir_text_string(&text) : in_settings;
    ok = ok &&
         (!source || !*source || (*out = ir_arena_strdup(arena, source)) || ir_fail_memory(err));
    ir_text_fini(&text);
    return ok;
}

static bool read_templates(struct conventions *out, const char *folder, const json_t *settings,
                           struct ir_error *err)
{
    struct ir_arena *arena = &out->arena;
    const json_t *templates = json_object_get(settings, "chat_template");
    return read_template(arena, ir_path_join(arena, folder, CHAT_TEMPLATE_FILE),
                         template_called(templates, "default"), &out->chat_template, err) &&
           read_template(arena,
                         ir_path_join(arena, folder, "additional_chat_templates/tool_use.jinja"),
                         template_called(templates, "tool_use"), &out->tool_template, err);
}

bool conventions_read(struct conventions *out, const char *folder,
                      const struct tokenizer *tokenizer, struct ir_error *err)
{
    *out = (struct conventions){.start_id = -1, .end_id = -1};
    json_t *config = NULL, *settings = NULL;
    bool ok = read_config(out, folder, "generation_config.json", &out->generation_config, err) &&
              read_config(out, folder, "config.json", &config, err) &&
              (settings = tokenizer_settings_read(folder, err)) &&
              (read_tokens(out, settings, tokenizer) || ir_fail_memory(err)) &&
              read_templates(out, folder, settings, err);
    json_decref(config);
    json_decref(settings);
    return ok;
}

bool conventions_take_template(struct conventions *conventions, const char *folder,
                               struct ir_error *err)
{
    struct ir_arena *arena = &conventions->arena;
    return read_template(arena, ir_path_join(arena, folder, CHAT_TEMPLATE_FILE), NULL,
                         &conventions->chat_template, err);
}

void conventions_fini(struct conventions *conventions)
{
    free(conventions->end_ids.items);
    json_decref(conventions->generation_config);
    json_decref(conventions->special_tokens);
    ir_arena_fini(&conventions->arena);
}

/* The rules are those of transformers 5, which ignores add_bos_token and add_eos_token wherever
 * there is a tokenizer.json. */
#include "tools/lm/tokenizer/settings.h"

#include "ir/format/json.h"
#include "ir/support/file.h"
#include "ir/support/map.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/component.h"

#include <stdlib.h>

#define SPACE_MARK "\xe2\x96\x81"

static json_t *read_if_there(const char *folder, const char *name, struct ir_error *err)
{
    struct ir_arena arena = {0};
    const char *path = ir_path_join(&arena, folder, name);
    json_t *object = NULL;
    if (path && ir_path_kind(path) != IR_PATH_MISSING)
        object = ir_json_read_file(path, err);
    else if (!path || !(object = json_object()))
        (void)ir_fail_memory(err);
    ir_arena_fini(&arena);
    return object;
}

json_t *tokenizer_settings_read(const char *folder, struct ir_error *err)
{
    json_t *settings = read_if_there(folder, "tokenizer_config.json", err);
    if (!settings || json_object_get(settings, "added_tokens_decoder"))
        return settings;
    json_t *older = read_if_there(folder, "special_tokens_map.json", err);
    bool ok = older && (json_object_update(settings, older) == 0 || ir_fail_memory(err));
    json_decref(older);
    if (ok)
        return settings;
    json_decref(settings);
    return NULL;
}

const char *tokenizer_settings_text(const json_t *token)
{
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

bool tokenizer_settings_names_token(const char *key, const json_t *value)
{
    return ir_path_has_suffix(key, "_token") && tokenizer_settings_text(value);
}

/* Added tokens */

struct additions {
    json_t *list; /* The tokenizer's added_tokens. */
    struct ir_map by_content;
    const json_t *vocabulary;
    json_int_t next_id;
    bool failed;
};

static void note(struct additions *a, json_t *token)
{
    json_int_t id = json_integer_value(json_object_get(token, "id"));
    a->next_id = id >= a->next_id && id < INT32_MAX ? id + 1 : a->next_id;
    a->failed |= !ir_map_put(&a->by_content, ir_json_text(token, "content"), token);
}

/* A new token has its id in the vocabulary, or else the next that is free. */
static json_t *find_or_add(struct additions *a, const char *content)
{
    json_t *token = ir_map_get(&a->by_content, content);
    if (token)
        return token;
    const json_t *id = json_object_get(a->vocabulary, content);
    token = json_pack("{ss sI sb}", "content", content, "id",
                      id ? json_integer_value(id) : a->next_id, "special", true);
    if (json_array_append_new(a->list, token) != 0) {
        a->failed = true;
        return NULL;
    }
    note(a, token);
    return token;
}

static void add_described(struct additions *a, const json_t *described)
{
    static const char *const flags[] = {"special", "normalized", "lstrip", "rstrip", "single_word"};
    json_t *token = find_or_add(a, ir_json_text(described, "content"));
    for (size_t i = 0; token && i < IR_COUNT_OF(flags); i++) {
        json_t *flag = json_object_get(described, flags[i]);
        if (flag)
            a->failed |= json_object_set(token, flags[i], flag) != 0;
        else
            json_object_del(token, flags[i]);
    }
}

struct numbered {
    long id;
    const json_t *token;
};

static int by_id(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

static void add_numbered(struct additions *a, json_t *decoder)
{
    IR_VEC(struct numbered) sorted = {0};
    const char *id;
    const json_t *token;
    json_object_foreach(decoder, id, token)
    {
        if (*ir_json_text(token, "content"))
            a->failed |= !ir_vec_push(&sorted, (struct numbered){strtol(id, NULL, 10), token});
    }
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, by_id);
    for (size_t i = 0; i < sorted.count; i++)
        add_described(a, sorted.items[i].token);
    free(sorted.items);
}

static void add_special(struct additions *a, const json_t *named)
{
    const char *text = tokenizer_settings_text(named);
    if (text && *text)
        find_or_add(a, text);
}

/* The usual names go first, in transformers' order, since that decides the ids of new tokens. */
static void add_named(struct additions *a, json_t *settings)
{
    static const char *const usual[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                        "pad_token", "cls_token", "mask_token"};
    static const char *const lists[] = {"extra_special_tokens", "additional_special_tokens"};
    for (size_t i = 0; i < IR_COUNT_OF(usual); i++)
        add_special(a, json_object_get(settings, usual[i]));
    const char *key;
    const json_t *value;
    json_object_foreach(settings, key, value)
    {
        if (tokenizer_settings_names_token(key, value))
            add_special(a, value);
    }
    for (size_t i = 0; i < IR_COUNT_OF(lists); i++) {
        json_t *list = json_object_get(settings, lists[i]);
        json_object_foreach(list, key, value) add_special(a, value);
        for (size_t k = 0; k < json_array_size(list); k++)
            add_special(a, json_array_get(list, k));
    }
}

static bool add_tokens(json_t *tokenizer, json_t *settings)
{
    if (!json_is_array(json_object_get(tokenizer, "added_tokens")) &&
        json_object_set_new(tokenizer, "added_tokens", json_array()) != 0)
        return false;
    struct additions a = {.list = json_object_get(tokenizer, "added_tokens")};
    a.vocabulary = json_object_get(json_object_get(tokenizer, "model"), "vocab");
    a.next_id = (json_int_t)json_object_size(a.vocabulary);
    for (size_t i = 0; i < json_array_size(a.list); i++)
        note(&a, json_array_get(a.list, i));
    add_numbered(&a, json_object_get(settings, "added_tokens_decoder"));
    add_named(&a, settings);
    ir_map_fini(&a.by_content);
    return !a.failed;
}

/* The space before a text */

/* For these families AutoTokenizer takes the file as it is, whatever class the settings name. */
static bool overrules_class(const char *folder)
{
    static const char *const types[] = {"mistral", "phi3", "qwen2", "smollm3"};
    json_t *config = read_if_there(folder, "config.json", &(struct ir_error){0});
    bool found = false;
    for (size_t i = 0; i < IR_COUNT_OF(types); i++)
        found |= strcmp(ir_json_text(config, "model_type"), types[i]) == 0;
    json_decref(config);
    return found;
}

/* Some byte-level files name Llama's class too, and even set byte_fallback. */
static bool is_sentencepiece(const json_t *tokenizer)
{
    static const struct {
        const char *key, *list_key;
    } parts[] = {{"pre_tokenizer", "pretokenizers"},
                 {"post_processor", "processors"},
                 {"decoder", "decoders"}};
    for (size_t i = 0; i < IR_COUNT_OF(parts); i++) {
        const json_t *part = json_object_get(tokenizer, parts[i].key);
        if (component_includes(part, parts[i].list_key, "ByteLevel"))
            return false;
    }
    return json_is_true(json_object_get(json_object_get(tokenizer, "model"), "byte_fallback"));
}

/* With `legacy`, the text after each special token starts with a space too. */
static bool space_as_llama(json_t *tokenizer, const json_t *settings)
{
    bool prefixes = !json_is_false(json_object_get(settings, "add_prefix_space"));
    const char *scheme = json_is_true(json_object_get(settings, "legacy")) ? "always" : "first";
    json_t *splitter = json_pack("{ss ss ss sb}", "type", "Metaspace", "replacement", SPACE_MARK,
                                 "prepend_scheme", prefixes ? scheme : "never", "split", false);
    json_t *decoder = json_pack("{ss s[{ss s{ss} ss} {ss} {ss} {ss ss si si}]}", "type", "Sequence",
                                "decoders", "type", "Replace", "pattern", "String", SPACE_MARK,
                                "content", " ", "type", "ByteFallback", "type", "Fuse", "type",
                                "Strip", "content", " ", "start", prefixes, "stop", 0);
    json_object_del(tokenizer, "normalizer");
    bool ok = json_object_set_new(tokenizer, "pre_tokenizer", splitter) == 0;
    return json_object_set_new(tokenizer, "decoder", decoder) == 0 && ok;
}

static bool set_spacing(json_t *tokenizer, json_t *settings, const char *folder)
{
    const char *class = ir_json_text(settings, "tokenizer_class");
    json_t *splitter = json_object_get(tokenizer, "pre_tokenizer");
    json_t *prefixes = json_object_get(settings, "add_prefix_space");
    if (ir_has_prefix(class, "LlamaTokenizer") && is_sentencepiece(tokenizer) &&
        !overrules_class(folder))
        return space_as_llama(tokenizer, settings);
    if (ir_has_prefix(class, "GPT2Tokenizer") && json_is_boolean(prefixes) &&
        strcmp(ir_json_text(splitter, "type"), "ByteLevel") == 0 && !overrules_class(folder))
        return json_object_set(splitter, "add_prefix_space", prefixes) == 0;
    return true;
}

bool tokenizer_settings_apply(json_t *tokenizer, json_t *settings, const char *folder,
                              struct ir_error *err)
{
    return (add_tokens(tokenizer, settings) && set_spacing(tokenizer, settings, folder)) ||
           ir_fail_memory(err);
}

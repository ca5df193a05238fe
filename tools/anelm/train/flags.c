#include "tools/anelm/train/flags.h"

#include <math.h>

union value {
    struct cli_list list;
    bool on;
    const char *string;
    int64_t count;
    double real;
    int choice;
};

static const struct {
    size_t size_bytes;
    union value unset;
} kinds[] = {
    [CLI_SWITCH] = {sizeof(bool), {.on = false}},
    [CLI_STRING] = {sizeof(const char *), {.string = NULL}},
    [CLI_LIST] = {sizeof(struct cli_list), {.list = {0}}},
    [CLI_NAMES] = {sizeof(struct cli_list), {.list = {0}}},
    [CLI_COUNT] = {sizeof(int64_t), {.count = -1}},
    [CLI_REAL] = {sizeof(double), {.real = NAN}},
    [CLI_CHOICE] = {sizeof(int), {.choice = -1}},
};

static union value get(const struct cli_flag *flag, const void *options)
{
    union value value = {.list = {0}};
    memcpy(&value, (const char *)options + flag->offset, kinds[flag->kind].size_bytes);
    return value;
}

static void set(const struct cli_flag *flag, void *options, union value value)
{
    memcpy((char *)options + flag->offset, &value, kinds[flag->kind].size_bytes);
}

static bool is_set(const struct cli_flag *flag, const void *options)
{
    return memcmp((const char *)options + flag->offset, &kinds[flag->kind].unset,
                  kinds[flag->kind].size_bytes) != 0;
}

static const char *key_of(const struct cli_flag *flag)
{
    return flag->names + strlen("--");
}

/* The word at an index of "a|b|c"; NULL past the last. */
static json_t *choice_to_json(const char *choices, int index)
{
    for (; index > 0; index--) {
        if (!(choices = strchr(choices, '|')))
            return NULL;
        choices++;
    }
    return json_stringn(choices, strcspn(choices, "|"));
}

static int choice_from_json(const char *choices, const json_t *json)
{
    json_t *word;
    for (int i = 0; (word = choice_to_json(choices, i)); i++) {
        bool found = json_equal(word, json);
        json_decref(word);
        if (found)
            return i;
    }
    return -1;
}

static json_t *list_to_json(struct cli_list list)
{
    json_t *json = json_array();
    for (size_t i = 0; i < list.count; i++)
        json = ir_json_with_item(json, ir_json_from_label(list.items[i]));
    return json;
}

static struct cli_list list_from_json(const json_t *json, struct ir_arena *arena)
{
    struct cli_list list = {ir_arena_array(arena, json_array_size(json) + 1, sizeof(char *)), 0};
    for (size_t i = 0; list.items && i < json_array_size(json); i++) {
        const char *item = json_string_value(json_array_get(json, i));
        list.items[list.count++] = ir_arena_strdup(arena, item ? item : "");
    }
    return list;
}

static json_t *to_json(const struct cli_flag *flag, union value value)
{
    switch (flag->kind) {
    case CLI_SWITCH:
        return json_boolean(value.on);
    case CLI_STRING:
        return ir_json_from_label(value.string);
    case CLI_COUNT:
        return json_integer(value.count);
    case CLI_REAL:
        return json_real(value.real);
    case CLI_CHOICE:
        return choice_to_json(flag->value, value.choice);
    case CLI_LIST:
    case CLI_NAMES:
        return list_to_json(value.list);
    }
    return NULL;
}

static union value from_json(const struct cli_flag *flag, const json_t *json,
                             struct ir_arena *arena)
{
    switch (flag->kind) {
    case CLI_SWITCH:
        return (union value){.on = json_is_true(json)};
    case CLI_STRING:
        if (!json_is_string(json))
            break;
        return (union value){.string = ir_arena_strdup(arena, json_string_value(json))};
    case CLI_COUNT:
        return (union value){.count = json_integer_value(json) < 0 ? -1 : json_integer_value(json)};
    case CLI_REAL:
        return (union value){.real = json_number_value(json)};
    case CLI_CHOICE:
        return (union value){.choice = choice_from_json(flag->value, json)};
    case CLI_LIST:
    case CLI_NAMES:
        return (union value){.list = list_from_json(json, arena)};
    }
    return kinds[flag->kind].unset;
}

void flags_unset(const struct cli_flag *flags, void *options)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++)
        set(flag, options, kinds[flag->kind].unset);
}

json_t *flags_save(const struct cli_flag *flags, const void *options, json_t *object)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        if (is_set(flag, options))
            object = ir_json_with(object, key_of(flag), to_json(flag, get(flag, options)));
    }
    return object;
}

/* As it would be typed. */
static void spell(struct ir_text *out, const json_t *json)
{
    if (json_is_number(json))
        ir_text_printf(out, "%.15g", json_number_value(json));
    if (json_is_string(json))
        ir_text_puts(out, json_string_value(json));
    for (size_t i = 0; i < json_array_size(json); i++) {
        ir_text_puts(out, i ? " and " : "");
        spell(out, json_array_get(json, i));
    }
}

static void report_conflict(const struct cli_flag *flag, const json_t *given, const json_t *saved,
                            struct ir_error *err)
{
    struct ir_text text = {0};
    ir_text_printf(&text, "%s%s", flag->names, flag->value ? " " : "");
    spell(&text, given);
    ir_text_puts(&text, " conflicts with the run, which was started ");
    ir_text_puts(&text, saved ? "with " : "without it");
    spell(&text, saved);
    ir_error_set(err, "%s; leave the flag out, or start a new run", ir_text_string(&text));
    ir_text_fini(&text);
}

bool flags_agree(const struct cli_flag *flags, const void *options, const json_t *saved,
                 struct ir_error *err)
{
    bool ok = true;
    for (const struct cli_flag *flag = flags; ok && flag->names; flag++) {
        if (!is_set(flag, options))
            continue;
        json_t *given = to_json(flag, get(flag, options));
        const json_t *old = json_object_get(saved, key_of(flag));
        ok = json_equal(given, old);
        if (!ok)
            report_conflict(flag, given, old, err);
        json_decref(given);
    }
    return ok;
}

void flags_restore(const struct cli_flag *flags, void *options, const json_t *saved,
                   struct ir_arena *arena)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        const json_t *old = json_object_get(saved, key_of(flag));
        if (old && !is_set(flag, options))
            set(flag, options, from_json(flag, old, arena));
    }
}

void flags_default(const struct cli_flag *flags, void *options, const void *defaults)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        if (!is_set(flag, options))
            set(flag, options, get(flag, defaults));
    }
}

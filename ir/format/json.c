#include "ir/format/json.h"

#include "ir/format/foreign.h"
#include "ir/limits.h"
#include "ir/support/encoding.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

/* Of a string, a number or a bare word; anything else is one byte. */
static size_t token_length(const char *text, size_t length)
{
    size_t i = 1;
    if (*text == '"') {
        while (i < length && text[i] != '"')
            i += text[i] == '\\' ? 2 : 1;
        return i < length ? i + 1 : length;
    }
    while (is_in_word(*text) && i < length && is_in_word(text[i]))
        i++;
    return i;
}

static bool is_non_finite(const char *word, size_t length)
{
    static const char *const names[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < IR_COUNT_OF(names); i++) {
        if (length == strlen(names[i]) && memcmp(word, names[i], length) == 0)
            return true;
    }
    return false;
}

static bool is_huge_integer(const char *word, size_t length)
{
    static const char largest[] = "9223372036854775807";
    size_t sign = *word == '-', digits = length - sign;
    for (size_t i = sign; i < length; i++) {
        if (!isdigit((unsigned char)word[i]))
            return false;
    }
    return digits > strlen(largest) ||
           (digits == strlen(largest) && memcmp(word + sign, largest, digits) > 0);
}

bool ir_json_respell_python(const char *text, size_t length, struct ir_text *out)
{
    size_t copied = 0;
    for (size_t at = 0, size; at < length; at += size) {
        size = token_length(text + at, length - at);
        bool non_finite = is_non_finite(text + at, size);
        if (!non_finite && !is_huge_integer(text + at, size))
            continue;
        ir_text_append(out, text + copied, at - copied);
        ir_text_puts(out, non_finite ? "{\"__float__\": \"" : "");
        ir_text_append(out, text + at, size);
        ir_text_puts(out, non_finite ? "\"}" : ".0");
        copied = at + size;
    }
    if (copied)
        ir_text_append(out, text + copied, length - copied);
    return copied > 0;
}

static json_t *parse(const char *text, size_t length, json_error_t *error)
{
    json_t *json = json_loadb(text, length, 0, error);
    struct ir_text respelt = {0};
    if (!json && ir_json_respell_python(text, length, &respelt) && !respelt.failed)
        json = json_loadb(ir_text_string(&respelt), respelt.length, 0, error);
    ir_text_fini(&respelt);
    return json;
}

json_t *ir_json_read_file(const char *path, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_check_size(path, IR_MAX_JSON_BYTES, err) || !ir_file_map_text(&file, path, err))
        return NULL;
    json_error_t error;
    json_t *json = parse(file.bytes, file.size_bytes, &error);
    if (!json && !ir_check_bytes_not_foreign(path, file.bytes, file.size_bytes, err))
        ir_error_prefix(err, "%s", path);
    else if (!json)
        ir_error_set(err, "%s:%d:%d: invalid JSON: %s", path, error.line, error.column, error.text);
    else if (!json_is_object(json))
        ir_error_set(err, "%s: expected a JSON object", path);
    ir_file_close(&file);
    if (json_is_object(json))
        return json;
    json_decref(json);
    return NULL;
}

static bool fail_member(const json_t *object, const char *key, const char *expected,
                        struct ir_error *err)
{
    if (!json_object_get(object, key))
        return ir_fail(err, "'%s' is missing", key);
    return ir_fail(err, "'%s' must be %s", key, expected);
}

bool ir_json_int(const json_t *object, const char *key, int64_t min, int64_t max, int64_t *out,
                 struct ir_error *err)
{
    const json_t *value = json_object_get(object, key);
    *out = json_integer_value(value);
    if (!json_is_integer(value))
        return fail_member(object, key, "an integer", err);
    return (min <= *out && *out <= max) ||
           ir_fail(err, "'%s' is %" PRId64 ", and must be from %" PRId64 " to %" PRId64, key, *out,
                   min, max);
}

bool ir_json_index(const json_t *object, const char *key, size_t count, size_t *out,
                   struct ir_error *err)
{
    int64_t index;
    if (!ir_json_int(object, key, 0, INT64_MAX, &index, err))
        return false;
    *out = (size_t)index;
    return *out < count || ir_fail(err, "'%s' is %zu, in a list of %zu", key, *out, count);
}

bool ir_json_is_index(const json_t *value, size_t count)
{
    return json_is_integer(value) && (uint64_t)json_integer_value(value) < count;
}

bool ir_json_string(const json_t *object, const char *key, const char **out, struct ir_error *err)
{
    *out = json_string_value(json_object_get(object, key));
    return *out || fail_member(object, key, "a string", err);
}

bool ir_json_list(const json_t *object, const char *key, const json_t **out, struct ir_error *err)
{
    *out = json_object_get(object, key);
    return json_is_array(*out) || fail_member(object, key, "a list", err);
}

bool ir_json_ints(const json_t *object, const char *key, struct ir_ints *out, struct ir_error *err)
{
    const json_t *list;
    if (!ir_json_list(object, key, &list, err))
        return false;
    if (json_array_size(list) > IR_COUNT_OF(out->at))
        return ir_fail(err, "'%s' has more than %zu items", key, IR_COUNT_OF(out->at));
    *out = (struct ir_ints){.count = (int)json_array_size(list)};
    for (int i = 0; i < out->count; i++) {
        const json_t *item = json_array_get(list, (size_t)i);
        if (!json_is_integer(item))
            return fail_member(object, key, "a list of integers", err);
        out->at[i] = json_integer_value(item);
    }
    return true;
}

bool ir_json_dtype(const json_t *object, const char *key, enum ir_dtype *out, struct ir_error *err)
{
    const char *name;
    return ir_json_string(object, key, &name, err) &&
           (ir_dtype_from_name(name, out) ||
            fail_member(object, key, "f16, f32, i32 or bool", err));
}

bool ir_json_choice(const json_t *object, const char *key, const char *const *choices, int *out,
                    struct ir_error *err)
{
    const char *name;
    if (!ir_json_string(object, key, &name, err))
        return false;
    for (*out = 0; choices[*out]; ++*out) {
        if (strcmp(choices[*out], name) == 0)
            return true;
    }
    struct ir_text list = {0};
    for (int i = 0; choices[i]; i++)
        ir_text_printf(&list, "%s%s", i ? ", " : "", choices[i]);
    ir_error_set(err, "'%s' is '%s', and must be one of: %s", key, name, ir_text_string(&list));
    ir_text_fini(&list);
    return false;
}

bool ir_json_type(const json_t *object, struct ir_type *out, struct ir_error *err)
{
    enum ir_dtype dtype;
    struct ir_ints shape;
    if (!ir_json_dtype(object, "dtype", &dtype, err) || !ir_json_ints(object, "shape", &shape, err))
        return false;
    if (shape.count > IR_MAX_RANK)
        return ir_fail(err, "'shape' has more than %d axes", IR_MAX_RANK);
    *out = ir_type_from_shape(dtype, &shape);
    return ir_type_check(out, err);
}

json_t *ir_json_from_ints(const int64_t *items, int count)
{
    json_t *list = json_array();
    for (int i = 0; i < count; i++)
        list = ir_json_with_item(list, json_integer(items[i]));
    return list;
}

json_t *ir_json_from_label(const char *text)
{
    json_t *json = json_string(text);
    char *ascii = json ? NULL : strdup(text);
    if (!ascii)
        return json;
    for (char *at = ascii; *at; at++) {
        if ((unsigned char)*at > 127)
            *at = '?';
    }
    json = json_string(ascii);
    free(ascii);
    return json;
}

json_t *ir_json_with(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new_nocheck(object, key, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

json_t *ir_json_with_type(json_t *object, const struct ir_type *type)
{
    object = ir_json_with(object, "dtype", json_string(ir_dtype_name(type->dtype)));
    return ir_json_with(object, "shape", ir_json_from_ints(type->dims, type->rank));
}

json_t *ir_json_with_item(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

/* JSON lets a string hold U+0080 to U+009F, U+2028 and U+2029 as they are. But Python ends a line
 * at three of them, and a terminal obeys others. jansson passes whole characters. */
static int append_escaped(const char *bytes, size_t size_bytes, void *out)
{
    const unsigned char *utf8 = (const unsigned char *)bytes;
    size_t done = 0;
    for (size_t i = 1; i < size_bytes; i++) {
        bool is_control = utf8[i - 1] == 0xC2 && utf8[i] < 0xA0;
        bool is_separator = i > 1 && utf8[i - 2] == 0xE2 && utf8[i - 1] == 0x80 &&
                            (utf8[i] == 0xA8 || utf8[i] == 0xA9);
        if (!is_control && !is_separator)
            continue;
        ir_text_append(out, bytes + done, i - (is_control ? 1 : 2) - done);
        ir_text_printf(out, "\\u%04X", is_control ? utf8[i] : 0x2000 | (utf8[i] & 0x3F));
        done = i + 1;
    }
    ir_text_append(out, bytes + done, size_bytes - done);
    return 0;
}

void ir_json_append_borrowed(struct ir_text *out, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, append_escaped, out, flags | JSON_ENCODE_ANY) != 0)
        out->failed = true;
}

void ir_json_append(struct ir_text *out, json_t *value)
{
    ir_json_append_borrowed(out, value, 0);
    json_decref(value);
}

void ir_json_append_line(struct ir_text *out, size_t index, int indent, json_t *value)
{
    ir_text_puts(out, index ? ",\n" : "\n");
    for (int i = 0; i < indent; i++)
        ir_text_putc(out, ' ');
    ir_json_append(out, value);
}

bool ir_json_check_written(const struct ir_text *text, struct ir_error *err)
{
    return !text->failed ||
           ir_fail(err, "cannot write JSON: a name is not UTF-8, or memory ran out");
}

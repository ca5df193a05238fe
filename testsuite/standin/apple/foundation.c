/* Foundation's strings, data, numbers, collections and errors. */
#include "testsuite/standin/apple/objc.h"

#include "ir/support/text.h"

static struct object *make_text(enum kind kind, const char *format, va_list args) IR_PRINTF(2, 0);

static struct object *make_text(enum kind kind, const char *format, va_list args)
{
    struct ir_text text = {0};
    ir_text_vprintf(&text, format, args);
    struct object *object = make(kind);
    object_set_bytes(object, ir_text_string(&text), text.length);
    ir_text_fini(&text);
    return object;
}

struct object *make_string(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    struct object *string = make_text(STRING, format, args);
    va_end(args);
    return string;
}

union word fail_with(struct object **slot, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    *slot = make_text(ERROR, format, args);
    va_end(args);
    return number_word(false);
}

struct object *make_number(int64_t value)
{
    struct object *number = make(NUMBER);
    number->number = value;
    return number;
}

void dictionary_put(struct object *dictionary, const char *key, struct object *value)
{
    object_adopt(object_adopt(dictionary, make_string("%s", key)), value);
}

struct object *dictionary_get(const struct object *dictionary, const char *key)
{
    for (size_t i = 0; i < dictionary->children.count; i += 2) {
        if (strcmp(child(dictionary, i)->bytes, key) == 0)
            return child(dictionary, i + 1);
    }
    return NULL;
}

size_t dictionary_key_at(const struct object *dictionary, size_t position)
{
    return setting_is("keys", "as-given") ? 2 * position
                                          : dictionary->children.count - 2 * (position + 1);
}

EXPORT struct object *NSTemporaryDirectory(void)
{
    ENTER();
    return call_fails(__func__) ? NULL : make_string("%s/", temporary_folder());
}

METHOD(new_string)
{
    insist(arguments[0].text, "a string is made of NULL");
    return object_word(make_string("%s", arguments[0].text));
}

METHOD(new_data)
{
    struct object *data = make(DATA);
    object_set_bytes(data, arguments[0].text, arguments[1].number);
    return object_word(data);
}

METHOD(new_number)
{
    return object_word(make_number((int64_t)arguments[0].number));
}

METHOD(new_array)
{
    struct object *array = make(ARRAY);
    for (size_t i = 0; i < arguments[1].number; i++)
        object_adopt(array, expect(arguments[0].objects[i], NO_KIND, "an array"));
    return object_word(array);
}

METHOD(new_empty_dictionary)
{
    return object_word(make(DICTIONARY));
}

METHOD(new_dictionary)
{
    struct object *dictionary = make(DICTIONARY);
    for (size_t i = 0; i < arguments[2].number; i++) {
        object_adopt(dictionary, expect(arguments[1].objects[i], STRING, "a dictionary's key"));
        object_adopt(dictionary, expect(arguments[0].objects[i], NO_KIND, "a dictionary's value"));
    }
    return object_word(dictionary);
}

METHOD(is_kind_of)
{
    return number_word(self->kind == arguments[0].object->number);
}

METHOD(utf8)
{
    return (union word){.text = self->bytes};
}

METHOD(integer)
{
    return number_word((uintptr_t)self->number);
}

METHOD(count)
{
    return number_word(self->children.count);
}

METHOD(item)
{
    insist(arguments[0].number < self->children.count, "an index is beyond its array");
    return object_word(child(self, arguments[0].number));
}

METHOD(value)
{
    return object_word(dictionary_get(self, arguments[0].object->bytes));
}

METHOD(keys)
{
    struct object *array = make(ARRAY);
    for (size_t i = 0; i < self->children.count / 2; i++)
        object_adopt(array, child(self, dictionary_key_at(self, i)));
    return object_word(array);
}

METHOD(description)
{
    return object_word(make_string("%s", self->bytes));
}

/* Serves `alloc` too; an `init` then gives the object its contents. */
METHOD(new_object)
{
    struct object *object = object_create((enum kind)self->number);
    object->holds = 1;
    return object_word(object);
}

METHOD(new_url)
{
    insist(arguments[0].object->bytes[0] == '/', "a file's URL needs an absolute path");
    struct object *url = make(URL);
    object_set_bytes(url, arguments[0].object->bytes, arguments[0].object->size_bytes);
    return object_word(url);
}

const struct method foundation_methods[] = {
    {'+', NO_KIND, "new", new_object, {0}, false},
    {'+', NO_KIND, "alloc", new_object, {0}, false},
    {'+', URL, "fileURLWithPath:", new_url, {STRING}, false},
    {'-', URL, "fileSystemRepresentation", utf8, {0}, true},
    {'+', STRING, "stringWithUTF8String:", new_string, {ANY_WORD}, false},
    {'+', DATA, "dataWithBytes:length:", new_data, {ANY_WORD, ANY_WORD}, false},
    {'+', NUMBER, "numberWithUnsignedLong:", new_number, {ANY_WORD}, false},
    {'+', ARRAY, "arrayWithObjects:count:", new_array, {ANY_WORD, ANY_WORD}, false},
    {'+', DICTIONARY, "dictionary", new_empty_dictionary, {0}, false},
    {'+', DICTIONARY, "dictionaryWithObjects:forKeys:count:", new_dictionary, {ANY_WORD}, false},
    {'-', NO_KIND, "isKindOfClass:", is_kind_of, {CLASS}, true},
    {'-', STRING, "UTF8String", utf8, {0}, false},
    {'-', NUMBER, "longLongValue", integer, {0}, true},
    {'-', ARRAY, "count", count, {0}, true},
    {'-', ARRAY, "objectAtIndex:", item, {ANY_WORD}, true},
    {'-', DICTIONARY, "objectForKey:", value, {STRING}, false},
    {'-', DICTIONARY, "allKeys", keys, {0}, false},
    {'-', ERROR, "description", description, {0}, false},
    {0},
};

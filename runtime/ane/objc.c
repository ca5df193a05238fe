#include "runtime/ane/objc.h"

#define AT(member) offsetof(struct objc, member), ANE_REQUIRED

static const struct ane_symbol runtime_symbols[] = {
    {"objc_msgSend", AT(send)},
    {"objc_getClass", AT(find_class)},
    {"sel_registerName", AT(selector)},
    {"class_getClassMethod", AT(class_method)},
    {"class_getInstanceMethod", AT(instance_method)},
    {"objc_autoreleasePoolPush", AT(push_pool)},
    {"objc_autoreleasePoolPop", AT(pop_pool)},
    {"objc_retain", AT(retain)},
    {"objc_release", AT(release)},
    {0},
};

static const struct ane_symbol foundation_symbols[] = {
    {"NSTemporaryDirectory", AT(temporary_folder)},
    {0},
};

static const char *const class_names[OBJC_CLASSES] = {"NSString", "NSData", "NSNumber", "NSArray",
                                                      "NSDictionary"};

void ane_objc_look_up(struct objc *objc, struct ane_lookup *lookup)
{
    ane_lookup_library(lookup, "/usr/lib/libobjc.A.dylib", runtime_symbols, objc);
    ane_lookup_library(lookup, "/System/Library/Frameworks/Foundation.framework/Foundation",
                       foundation_symbols, objc);
    for (int i = 0; objc->find_class && i < OBJC_CLASSES; i++) {
        if (!(objc->classes[i] = objc->find_class(class_names[i])))
            ane_lookup_miss(lookup, ANE_REQUIRED, "%s", class_names[i]);
    }
}

void ane_objc_find_methods(const struct objc *objc, const struct objc_method_name *names,
                           struct objc_method *out, size_t count, struct ane_lookup *lookup)
{
    for (const struct objc_method_name *name = names; name < names + count; name++, out++) {
        objc_id class = objc->find_class(name->class);
        objc_sel selector = objc->selector(name->selector);
        if (class &&
            (name->kind == '+' ? objc->class_method : objc->instance_method)(class, selector))
            *out = (struct objc_method){class, selector};
        else
            ane_lookup_miss(lookup, name->need, "%c[%s %s]", name->kind, name->class,
                            name->selector);
    }
}

objc_id ane_objc_string(const struct objc *objc, const char *text)
{
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, const char *)(
        objc->classes[OBJC_STRING], objc->selector("stringWithUTF8String:"), text);
}

objc_id ane_objc_data(const struct objc *objc, const void *bytes, size_t size_bytes)
{
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, const void *, unsigned long)(
        objc->classes[OBJC_DATA], objc->selector("dataWithBytes:length:"), bytes, size_bytes);
}

objc_id ane_objc_number(const struct objc *objc, size_t value)
{
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, unsigned long)(
        objc->classes[OBJC_NUMBER], objc->selector("numberWithUnsignedLong:"), value);
}

static bool all_present(const objc_id *objects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!objects[i])
            return false;
    }
    return true;
}

objc_id ane_objc_array(const struct objc *objc, const objc_id *items, size_t count)
{
    if (!all_present(items, count))
        return NULL;
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, const objc_id *, unsigned long)(
        objc->classes[OBJC_ARRAY], objc->selector("arrayWithObjects:count:"), items, count);
}

objc_id ane_objc_dictionary(const struct objc *objc, const objc_id *keys, const objc_id *values,
                            size_t count)
{
    objc_id class = objc->classes[OBJC_DICTIONARY];
    if (!count)
        return ane_objc_get(objc, class, "dictionary");
    if (!all_present(keys, count) || !all_present(values, count))
        return NULL;
    objc_sel selector = objc->selector("dictionaryWithObjects:forKeys:count:");
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, const objc_id *, const objc_id *,
                       unsigned long)(class, selector, values, keys, count);
}

objc_id ane_objc_get(const struct objc *objc, objc_id receiver, const char *selector)
{
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel)(receiver, objc->selector(selector));
}

bool ane_objc_is_a(const struct objc *objc, objc_id object, objc_id class)
{
    return object && class &&
           OBJC_METHOD(objc, bool, objc_id, objc_sel,
                       objc_id)(object, objc->selector("isKindOfClass:"), class);
}

static bool is_a(const struct objc *objc, objc_id object, enum objc_class class)
{
    return ane_objc_is_a(objc, object, objc->classes[class]);
}

const char *ane_objc_text(const struct objc *objc, objc_id string)
{
    if (!is_a(objc, string, OBJC_STRING))
        return NULL;
    return OBJC_METHOD(objc, const char *, objc_id, objc_sel)(string, objc->selector("UTF8String"));
}

int64_t ane_objc_integer(const struct objc *objc, objc_id number)
{
    if (!is_a(objc, number, OBJC_NUMBER))
        return -1;
    return OBJC_METHOD(objc, long long, objc_id, objc_sel)(number, objc->selector("longLongValue"));
}

size_t ane_objc_count(const struct objc *objc, objc_id array)
{
    if (!is_a(objc, array, OBJC_ARRAY))
        return 0;
    return OBJC_METHOD(objc, unsigned long, objc_id, objc_sel)(array, objc->selector("count"));
}

objc_id ane_objc_item(const struct objc *objc, objc_id array, size_t index)
{
    if (index >= ane_objc_count(objc, array))
        return NULL;
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel,
                       unsigned long)(array, objc->selector("objectAtIndex:"), index);
}

objc_id ane_objc_value(const struct objc *objc, objc_id dictionary, const char *key)
{
    objc_id name = is_a(objc, dictionary, OBJC_DICTIONARY) ? ane_objc_string(objc, key) : NULL;
    if (!name)
        return NULL;
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel,
                       objc_id)(dictionary, objc->selector("objectForKey:"), name);
}

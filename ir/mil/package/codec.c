#include "ir/mil/package/codec.h"

#include <stdio.h>
#include <stdlib.h>

/* An empty message takes two bytes in a file, and about this much more when it is unpacked. */
enum { MAX_GROWTH = 128, SLACK_BYTES = 4096 };

void package_fail(struct package_codec *codec, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    (void)vsnprintf(codec->err->message, sizeof codec->err->message, format, args);
    va_end(args);
    if (codec->doing)
        ir_error_prefix(codec->err, "%s", codec->doing);
    longjmp(codec->escape, 1);
}

void *package_must(struct package_codec *codec, const void *memory)
{
    if (!memory)
        package_fail(codec, "out of memory");
    return (void *)memory;
}

void *package_array(struct package_codec *codec, struct ir_arena *arena, size_t count,
                    size_t item_bytes)
{
    return package_must(codec, ir_arena_array(arena, count ? count : 1, item_bytes));
}

void *package_message(struct package_codec *codec, struct ir_arena *arena,
                      const ProtobufCMessageDescriptor *descriptor)
{
    void *message = package_array(codec, arena, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

struct allowance {
    struct ir_arena *arena;
    size_t bytes;
};

static void *allocate(void *user, size_t size_bytes)
{
    struct allowance *allowance = user;
    if (size_bytes > allowance->bytes)
        return NULL;
    allowance->bytes -= size_bytes;
    return ir_arena_alloc(allowance->arena, size_bytes ? size_bytes : 1);
}

static void leave(void *user, void *memory)
{
    (void)user, (void)memory;
}

void *package_unpack(struct package_codec *codec, struct ir_arena *arena,
                     const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData bytes)
{
    enum { MAX_BYTES = INT32_MAX };
    size_t most = bytes.len * MAX_GROWTH + SLACK_BYTES;
    struct allowance allowance = {arena, most < MAX_BYTES ? most : MAX_BYTES};
    ProtobufCAllocator allocator = {allocate, leave, &allowance};
    void *message = protobuf_c_message_unpack(descriptor, &allocator, bytes.len, bytes.data);
    if (!message && !arena->failed)
        package_fail(codec, "the file is damaged or cut off: a protobuf %s does not parse",
                     descriptor->short_name);
    return package_must(codec, message);
}

ProtobufCBinaryData package_pack(struct package_codec *codec, struct ir_arena *arena,
                                 const void *message)
{
    ProtobufCBinaryData bytes = {protobuf_c_message_get_packed_size(message), NULL};
    bytes.data = package_array(codec, arena, bytes.len, 1);
    protobuf_c_message_pack(message, bytes.data);
    return bytes;
}

const char *package_identifier(struct package_codec *codec, const char *name)
{
    const char *at = name;
    while ((*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') || *at == '_' ||
           (at > name && ((*at >= '0' && *at <= '9') || *at == '@')))
        at++;
    if (*at || at == name)
        package_fail(codec, "'%.100s' is not a name that MIL allows", name);
    return name;
}

void package_index_features(struct package_codec *codec, struct ir_map *out,
                            const Coreml__Description *description, const char *function,
                            bool inputs)
{
    ir_map_fini(out);
    if (!description)
        return;
    Coreml__Feature **features = inputs ? description->inputs : description->outputs;
    size_t count = inputs ? description->n_inputs : description->n_outputs;
    for (size_t i = 0; i < description->n_functions; i++) {
        const Coreml__Signature *signature = description->functions[i];
        if (strcmp(signature->name, function ? function : description->default_function) == 0) {
            features = inputs ? signature->inputs : signature->outputs;
            count = inputs ? signature->n_inputs : signature->n_outputs;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (features[i]->type && !ir_map_put(out, features[i]->name, features[i]))
            package_fail(codec, "out of memory");
    }
}

/* The order of a map means nothing in protobuf, and differs from one save to the next. The key is
 * at the same place in every kind of entry. */
static int compare_entries(const void *a, const void *b)
{
    size_t offset = offsetof(Coreml__ValueEntry, key);
    return strcmp(*(char *const *)(*(const char *const *)a + offset),
                  *(char *const *)(*(const char *const *)b + offset));
}

void package_sort_map(void *entries, size_t count)
{
    if (count)
        qsort(entries, count, sizeof(void *), compare_entries);
}

Coreml__Operand *package_sole_operand(const Coreml__Operation *op, const char *key)
{
    for (size_t i = 0; i < op->n_inputs; i++) {
        const Coreml__Argument *argument = op->inputs[i]->value;
        if (strcmp(op->inputs[i]->key, key) == 0 && argument && argument->n_operands == 1)
            return argument->operands[0];
    }
    return NULL;
}

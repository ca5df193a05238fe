/* protobuf-c copies every `bytes` field, and most of a model is in those. So it is given an outline
 * of the message: the fields that the schema knows, with each `bytes` replaced by its address. */
#include "compiler/frontend/onnx/file.h"
#include "ir/limits.h"
#include "ir/support/text.h"

#define MAX_FIELDS IR_SCALED(8000000)

enum { LENGTH_BYTES = 5 };

struct outliner {
    struct onnx_file *file;
    struct ir_text outline;
    struct ir_error *err;
};

static bool take(struct onnx_span *rest, uint64_t size_bytes, struct onnx_span *out)
{
    if (size_bytes > rest->size_bytes)
        return false;
    *out = (struct onnx_span){rest->bytes, (size_t)size_bytes};
    *rest = (struct onnx_span){rest->bytes + size_bytes, rest->size_bytes - (size_t)size_bytes};
    return true;
}

static bool take_varint(struct onnx_span *rest, uint64_t *out)
{
    struct onnx_span byte;
    *out = 0;
    for (int shift = 0; shift < 64 && take(rest, 1, &byte); shift += 7) {
        *out |= (uint64_t)(*byte.bytes & 0x7f) << shift;
        if (!(*byte.bytes & 0x80))
            return true;
    }
    return false;
}

static bool take_payload(struct onnx_span *rest, uint64_t key, struct onnx_span *out)
{
    uint64_t number;
    *out = (struct onnx_span){rest->bytes, 0};
    switch (key & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return take_varint(rest, &number);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        return take(rest, 8, out);
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        return take(rest, 4, out);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return take_varint(rest, &number) && take(rest, number, out);
    default:
        return false;
    }
}

/* A varint of fixed length, so that it can be filled in afterwards. */
static void store_varint(char *at, size_t number)
{
    for (int i = 0; i < LENGTH_BYTES; i++, number >>= 7)
        at[i] = (char)((number & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static bool outline_message(struct outliner *o, const ProtobufCMessageDescriptor *descriptor,
                            struct onnx_span rest);

static bool outline_field(struct outliner *o, const ProtobufCFieldDescriptor *field,
                          struct onnx_span payload)
{
    char head[2 * LENGTH_BYTES] = {0};
    store_varint(head, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    ir_text_append(&o->outline, head, sizeof head);
    size_t start = o->outline.length;
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        ir_text_append(&o->outline, (const char *)&payload, sizeof payload);
    else if (!outline_message(o, field->descriptor, payload))
        return false;
    if (o->outline.failed)
        return ir_fail_memory(o->err);
    store_varint(o->outline.bytes + start - LENGTH_BYTES, o->outline.length - start);
    return true;
}

static bool fail_damaged(struct ir_error *err)
{
    return ir_fail(err, "this is not an ONNX model, or it is damaged or cut short");
}

/* The schema bounds the depth of this recursion. */
static bool outline_message(struct outliner *o, const ProtobufCMessageDescriptor *descriptor,
                            struct onnx_span rest)
{
    while (rest.size_bytes) {
        const char *start = rest.bytes;
        struct onnx_span payload;
        uint64_t key;
        if (!take_varint(&rest, &key) || key < 8 || key > UINT32_MAX ||
            !take_payload(&rest, key, &payload))
            return fail_damaged(o->err);
        if (++o->file->field_count > MAX_FIELDS)
            return ir_fail(o->err, "the model has more than %d protobuf fields", MAX_FIELDS);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(key >> 3));
        if (!field)
            continue;
        if (field->type == PROTOBUF_C_TYPE_STRING && memchr(payload.bytes, 0, payload.size_bytes))
            return fail_damaged(o->err);
        if (field->type != PROTOBUF_C_TYPE_BYTES && field->type != PROTOBUF_C_TYPE_MESSAGE)
            ir_text_append(&o->outline, start, (size_t)(rest.bytes - start));
        else if ((key & 7) == PROTOBUF_C_WIRE_TYPE_VARINT)
            return fail_damaged(o->err);
        else if (!outline_field(o, field, payload))
            return false;
    }
    return true;
}

/* One byte of a list of integers can become eight. */
static void *allocate(void *user, size_t size_bytes)
{
    struct onnx_file *file = user;
    if (file->arena.total_bytes + size_bytes <= IR_MAX_GRAPH_BYTES + 8 * file->size_bytes)
        return ir_arena_alloc(&file->arena, size_bytes);
    file->arena.failed = true;
    return NULL;
}

static void leave_to_arena(void *user, void *pointer)
{
    (void)user;
    (void)pointer;
}

void *onnx_unpack(struct onnx_file *file, const ProtobufCMessageDescriptor *descriptor,
                  struct onnx_span span, struct ir_error *err)
{
    struct outliner o = {file, .err = err};
    ProtobufCMessage *message = NULL;
    if (outline_message(&o, descriptor, span)) {
        ProtobufCAllocator allocator = {allocate, leave_to_arena, file};
        const uint8_t *outline = (const uint8_t *)ir_text_string(&o.outline);
        if (!o.outline.failed)
            message = protobuf_c_message_unpack(descriptor, &allocator, o.outline.length, outline);
        if (o.outline.failed || file->arena.failed)
            ir_error_set(err, "out of memory");
        else if (!message)
            fail_damaged(err);
    }
    ir_text_fini(&o.outline);
    return message;
}

struct onnx_span onnx_span_of(ProtobufCBinaryData field)
{
    struct onnx_span span = {"", 0};
    if (field.len == sizeof span)
        memcpy(&span, field.data, sizeof span);
    return span;
}

/* What reading and writing a package share: protobuf messages in arenas, and Core ML's numbers. As
 * in the parser of text, a failure jumps back to the entry point. */
#ifndef IR_MIL_PACKAGE_CODEC_H
#define IR_MIL_PACKAGE_CODEC_H

#include "ir/mil/package.h"
#include "ir/mil/package/coreml.pb-c.h"
#include "ir/support/vec.h"

#include <setjmp.h>

#define PACKAGE_MANIFEST "Manifest.json"
#define PACKAGE_DATA "Data"

enum {
    PACKAGE_OPSET_OFFSET = 10,       /* Opset CoreML7 is ios17, */
    PACKAGE_VERSION_OFFSET = 9,      /* and needs version 8 of the specification. */
    PACKAGE_SCRATCH_BYTES = 1 << 16, /* Operations are forgotten when they have taken this much. */
};

struct package_codec {
    jmp_buf escape;
    struct ir_error *err;
    const char *doing; /* Such as "op 'x' (conv)", for errors; or NULL. */
};

_Noreturn void package_fail(struct package_codec *codec, const char *format, ...) IR_PRINTF(2, 3);

/* Passes on what an arena gave, or fails for want of memory. */
void *package_must(struct package_codec *codec, const void *memory);

/* Zeroed, and never NULL. */
void *package_array(struct package_codec *codec, struct ir_arena *arena, size_t count,
                    size_t item_bytes);

void *package_message(struct package_codec *codec, struct ir_arena *arena,
                      const ProtobufCMessageDescriptor *descriptor);

/* The memory that this takes is bounded by a multiple of the message's size. */
void *package_unpack(struct package_codec *codec, struct ir_arena *arena,
                     const ProtobufCMessageDescriptor *descriptor, ProtobufCBinaryData bytes);

ProtobufCBinaryData package_pack(struct package_codec *codec, struct ir_arena *arena,
                                 const void *message);

/* Sorts the entries of any map by their keys. */
void package_sort_map(void *entries, size_t count);

/* The operand of a parameter that has just one, or NULL. */
Coreml__Operand *package_sole_operand(const Coreml__Operation *op, const char *key);

/* Fails unless MIL allows the name, and returns it. */
const char *package_identifier(struct package_codec *codec, const char *name);

/* Fills a map, by name, with the features that describe a function's inputs, or its outputs. The
 * description may be NULL, and so may `function`, for the default one. */
void package_index_features(struct package_codec *codec, struct ir_map *out,
                            const Coreml__Description *description, const char *function,
                            bool inputs);

#endif

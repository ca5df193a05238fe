/* How elements are stored, in memory and in files. That is apart from the type of a value: an f16
 * weight may lie in its checkpoint as BF16, and in a blob as 4-bit indices into a table. Only the
 * functions here lead from one to the other; a cast never does. */
#ifndef IR_ENCODING_H
#define IR_ENCODING_H

#include "ir/type.h"

/* A row of encoding.def. */
enum ir_storage {
#define ENCODING(id, ...) IR_STORE_##id,
#include "ir/encoding.def"
#undef ENCODING
    IR_STORAGE_COUNT
};

enum ir_number_kind {
    IR_NUMBER_FLOAT,
    IR_NUMBER_SIGNED,
    IR_NUMBER_UNSIGNED,
    IR_NUMBER_BOOL,
    IR_NUMBER_OTHER,
};

/* What a stored number stands for: itself, a multiple of its group's scale, or an entry of its
 * group's table. */
enum ir_grouping { IR_GROUPING_PLAIN, IR_GROUPING_SCALED, IR_GROUPING_PALETTE };

struct ir_encoding {
    const char *name; /* Its id, by which manifests know it. */
    enum ir_number_kind kind;
    int bits;
    enum ir_grouping grouping;
    int group_rows; /* Output channels that share a scale or a table. */
    const char *mil_name;
    uint32_t blob_code;
    int32_t package_code;
    const char *safetensors_name, *npy_name;
};

extern const struct ir_encoding ir_encodings[IR_STORAGE_COUNT];

/* The plain encoding that a format knows by this name or code, or IR_STORE_UNKNOWN. */
enum ir_storage ir_storage_from_mil(const char *name, size_t length);
enum ir_storage ir_storage_from_safetensors(const char *name);
enum ir_storage ir_storage_from_npy(const char *name, size_t length);
enum ir_storage ir_storage_from_blob(uint64_t code);
enum ir_storage ir_storage_from_package(int32_t code);

/* The plain encoding of such integers, and the one that packs indices into bytes. Either may be
 * IR_STORE_UNKNOWN. */
enum ir_storage ir_storage_of_codes(int bits, bool is_signed);
enum ir_storage ir_storage_in_bytes(int bits);

/* The bits of an index into a table. */
static inline int ir_index_bits(int64_t entries)
{
    return entries > 1 ? 64 - __builtin_clzll((uint64_t)entries - 1) : 0;
}

/* The encoding that holds a type's elements as they are. */
static inline enum ir_storage ir_storage_of(enum ir_dtype dtype)
{
    switch (dtype) {
    case IR_F16:
        return IR_STORE_F16;
    case IR_F32:
        return IR_STORE_F32;
    case IR_I32:
        return IR_STORE_I32;
    case IR_BOOL:
        break;
    }
    return IR_STORE_BOOL;
}

/* The type in which such numbers are computed: f32 for any float but F16, and i32 for integers. */
enum ir_dtype ir_storage_dtype(enum ir_storage storage);

static inline bool ir_storage_is_float(enum ir_storage storage)
{
    return ir_encodings[storage].kind == IR_NUMBER_FLOAT;
}

/* Of one element; 0 where that is less than a byte. */
static inline size_t ir_storage_bytes(enum ir_storage storage)
{
    return (size_t)ir_encodings[storage].bits / 8;
}

static inline uint64_t ir_storage_packed_bytes(enum ir_storage storage, uint64_t count)
{
    return (count * (uint64_t)ir_encodings[storage].bits + 7) / 8;
}

/* One number of an array at any address. A store rounds a float to nearest, and an integer towards
 * zero and into its range. */
double ir_storage_load(enum ir_storage storage, const void *data, int64_t index);
void ir_storage_store(enum ir_storage storage, void *data, int64_t index, double value);

#endif

/* The table of encodings, and single elements of each. */
#include "ir/encoding.h"

#include <math.h>
#include <string.h>

const struct ir_encoding ir_encodings[IR_STORAGE_COUNT] = {
#define ENCODING(id, kind, bits, grouping, ...) \
    [IR_STORE_##id] = {#id, IR_NUMBER_##kind, bits, IR_GROUPING_##grouping, __VA_ARGS__},
#include "ir/encoding.def"
#undef ENCODING
};

static bool is_named(const char *known, const char *name, size_t length)
{
    return known && strlen(known) == length && memcmp(known, name, length) == 0;
}

/* The plain rows end at IR_STORE_UNKNOWN, so each of these searches stops there. */
enum ir_storage ir_storage_from_mil(const char *name, size_t length)
{
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN && !is_named(ir_encodings[row].mil_name, name, length))
        row++;
    return row;
}

enum ir_storage ir_storage_from_safetensors(const char *name)
{
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN &&
           !is_named(ir_encodings[row].safetensors_name, name, strlen(name)))
        row++;
    return row;
}

enum ir_storage ir_storage_from_npy(const char *name, size_t length)
{
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN && !is_named(ir_encodings[row].npy_name, name, length))
        row++;
    return row;
}

enum ir_storage ir_storage_from_blob(uint64_t code)
{
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN && (!code || ir_encodings[row].blob_code != code))
        row++;
    return row;
}

enum ir_storage ir_storage_from_package(int32_t code)
{
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN && ir_encodings[row].package_code != code)
        row++;
    return row;
}

enum ir_storage ir_storage_of_codes(int bits, bool is_signed)
{
    enum ir_number_kind kind = is_signed ? IR_NUMBER_SIGNED : IR_NUMBER_UNSIGNED;
    enum ir_storage row = 0;
    while (row < IR_STORE_UNKNOWN &&
           (ir_encodings[row].kind != kind || ir_encodings[row].bits != bits))
        row++;
    return row;
}

enum ir_storage ir_storage_in_bytes(int bits)
{
    for (enum ir_storage row = IR_STORE_U1_BYTES; row <= IR_STORE_U6_BYTES; row++)
        if (ir_encodings[row].bits == bits)
            return row;
    return bits == 8 ? IR_STORE_U8 : IR_STORE_UNKNOWN;
}

enum ir_dtype ir_storage_dtype(enum ir_storage storage)
{
    if (ir_storage_is_float(storage))
        return storage == IR_STORE_F16 ? IR_F16 : IR_F32;
    return storage == IR_STORE_BOOL ? IR_BOOL : IR_I32;
}

static uint64_t load_bits(int width, const uint8_t *bytes, int64_t index)
{
    int64_t first = index * width;
    uint64_t bits = 0;
    for (int64_t byte = (first + width - 1) / 8; byte >= first / 8; byte--)
        bits = bits << 8 | bytes[byte];
    return bits >> (first % 8) & (UINT64_MAX >> (64 - width));
}

static void store_bits(int width, uint8_t *bytes, int64_t index, uint64_t bits)
{
    int64_t first = index * width;
    uint64_t mask = (UINT64_MAX >> (64 - width)) << (first % 8);
    bits <<= first % 8;
    for (int64_t byte = first / 8; mask; byte++, mask >>= 8, bits >>= 8)
        bytes[byte] =
            (uint8_t)((mask & 0xff) == 0xff ? bits : (bytes[byte] & ~mask) | (bits & mask));
}

/* E5M2 is the upper half of an f16. E4M3 has no infinity, and one NaN of each sign. */
static double f8_to_double(enum ir_storage storage, uint64_t bits)
{
    if (storage == IR_STORE_F8_E5M2)
        return ir_load_element(IR_F16, &(uint16_t){(uint16_t)(bits << 8)}, 0);
    int exponent = (int)(bits >> 3 & 15), fraction = (int)(bits & 7);
    double size = exponent ? ldexp(8 + fraction, exponent - 10) : ldexp(fraction, -9);
    return (bits & 0x7f) == 0x7f ? NAN : bits >> 7 ? -size : size;
}

static uint64_t f8_from_double(enum ir_storage storage, double value)
{
    uint64_t best = 0;
    double size = fmin(fabs(value), 1 << 16);
    for (uint64_t bits = 1; bits < 0x7f; bits++) {
        double gain =
            fabs(f8_to_double(storage, best) - size) - fabs(f8_to_double(storage, bits) - size);
        if (gain > 0 || (gain == 0 && bits % 2 == 0) || f8_to_double(storage, bits) == fabs(value))
            best = bits;
    }
    return isnan(value) ? 0x7f : best | (signbit(value) ? 0x80 : 0);
}

static bool holds_own_dtype(enum ir_storage storage)
{
    return ir_storage_of(ir_storage_dtype(storage)) == storage;
}

double ir_storage_load(enum ir_storage storage, const void *data, int64_t index)
{
    if (holds_own_dtype(storage))
        return ir_load_element(ir_storage_dtype(storage), data, index);
    const struct ir_encoding *encoding = &ir_encodings[storage];
    uint64_t bits = load_bits(encoding->bits, data, index);
    if (storage == IR_STORE_BF16) {
        float value;
        memcpy(&value, &(uint32_t){(uint32_t)bits << 16}, sizeof value);
        return value;
    }
    if (storage == IR_STORE_F64) {
        double value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
    if (encoding->kind == IR_NUMBER_FLOAT)
        return f8_to_double(storage, bits);
    int spare = 64 - encoding->bits;
    return encoding->kind == IR_NUMBER_SIGNED ? (double)((int64_t)(bits << spare) >> spare)
                                              : (double)bits;
}

static uint64_t bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

static uint64_t integer_from_double(const struct ir_encoding *encoding, double value)
{
    bool is_signed = encoding->kind == IR_NUMBER_SIGNED;
    double end = ldexp(1, encoding->bits - is_signed);
    if (value >= end)
        return UINT64_MAX >> (64 - encoding->bits + is_signed);
    if (value < 0)
        return is_signed ? (uint64_t)(int64_t)fmax(value, -end) : 0;
    return isnan(value) ? 0 : (uint64_t)value;
}

void ir_storage_store(enum ir_storage storage, void *data, int64_t index, double value)
{
    if (holds_own_dtype(storage)) {
        ir_store_element(ir_storage_dtype(storage), data, index, value);
        return;
    }
    const struct ir_encoding *encoding = &ir_encodings[storage];
    uint64_t bits;
    if (storage == IR_STORE_BF16)
        bits = bf16_from_float((float)value);
    else if (storage == IR_STORE_F64)
        memcpy(&bits, &value, sizeof bits);
    else if (encoding->kind == IR_NUMBER_FLOAT)
        bits = f8_from_double(storage, value);
    else
        bits = integer_from_double(encoding, value);
    store_bits(encoding->bits, data, index, bits);
}

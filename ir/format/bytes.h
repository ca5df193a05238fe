/* What the binary formats have in common. */
#ifndef IR_FORMAT_BYTES_H
#define IR_FORMAT_BYTES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Tensors go between files and memory as they are. */
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "anec needs a little-endian processor");

static inline uint64_t ir_load_le(const void *at, size_t size_bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size_bytes; i++)
        value |= (uint64_t)((const unsigned char *)at)[i] << (8 * i);
    return value;
}

static inline void ir_store_le(void *at, size_t size_bytes, uint64_t value)
{
    for (size_t i = 0; i < size_bytes; i++)
        ((unsigned char *)at)[i] = (unsigned char)(value >> (8 * i));
}

static inline bool ir_starts_with(const void *bytes, size_t size_bytes, const char *prefix)
{
    return size_bytes >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

#define IR_LFS_POINTER_MESSAGE \
    "this is a Git LFS pointer, not the data; fetch that with 'git lfs pull'"

static inline bool ir_is_lfs_pointer(const void *bytes, size_t size_bytes)
{
    return ir_starts_with(bytes, size_bytes, "version https://git-lfs");
}

#endif

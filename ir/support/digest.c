#include "ir/support/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static struct ir_digest spell(XXH128_hash_t hash)
{
    struct ir_digest digest = {{0}};
    for (int i = 0; i < 32; i++)
        digest.hex[i] =
            "0123456789abcdef"[(i < 16 ? hash.high64 : hash.low64) >> (60 - i % 16 * 4) & 15];
    return digest;
}

uint64_t ir_hash(const void *bytes, size_t size_bytes)
{
    return XXH3_64bits(bytes, size_bytes);
}

struct ir_digest ir_digest_of(const void *bytes, size_t size_bytes)
{
    return spell(XXH3_128bits(bytes, size_bytes));
}

struct ir_digester *ir_digester_create(void)
{
    XXH3_state_t *state = XXH3_createState();
    if (state)
        XXH3_128bits_reset(state);
    return (struct ir_digester *)state;
}

void ir_digester_add(struct ir_digester *digester, const void *bytes, size_t size_bytes)
{
    XXH3_128bits_update((XXH3_state_t *)digester, bytes, size_bytes);
}

struct ir_digest ir_digester_result(const struct ir_digester *digester)
{
    return spell(XXH3_128bits_digest((const XXH3_state_t *)digester));
}

void ir_digester_destroy(struct ir_digester *digester)
{
    XXH3_freeState((XXH3_state_t *)digester);
}

/* The integer kernels for any little-endian processor. */
#include "runtime/cpu/kernels/integer/sets.h"

#define SET cpu_integer_portable
#define SET_NAME "portable"
#define TARGET
#define LANES 4
#define BYTE_PARTS false
#define BIAS 0
#define STREAMS_PARTS false
#define PATCH_ROWS 4
#define PATCH_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef int32_t svec __attribute__((vector_size(4 * LANES)));

struct decoder {
    int bits;
    const int8_t *table;
};

INLINE struct decoder decoder_for(enum form form, int bits)
{
    return (struct decoder){.bits = form == INDICES_OF_4 ? 4 : bits};
}

INLINE void load_table(enum form form, struct decoder *d, const int8_t *table)
{
    (void)form;
    d->table = table;
}

INLINE uvec decode(enum form form, const struct decoder *d, const uint8_t *from)
{
    uvec weights;
    int8_t found[sizeof weights];
    for (int64_t half = 0; half < 2 && form != NUMBERS; half++) {
        uint64_t eight = 0;
        memcpy(&eight, from + half * d->bits, form == INDICES_OF_4 ? 4 : sizeof eight);
        UNROLLED
        for (int i = 0; i < 8; i++, eight >>= d->bits)
            found[8 * half + i] = d->table[eight & ((1U << d->bits) - 1)];
    }
    memcpy(&weights, form == NUMBERS ? (const void *)from : found, sizeof weights);
    return weights;
}

/* `bits` signed bits of each lane, from the `first` up. */
INLINE svec field(uvec lanes, int first, int bits)
{
    return (svec)(lanes << (32 - first - bits)) >> (32 - bits);
}

INLINE uvec dot(int part, uvec sums, uvec w, uvec x)
{
    return sums + (uvec)(field(w, 8 * part, 8) * field(x, 0, 16) +
                         field(w, 8 * part + 16, 8) * field(x, 16, 16));
}

INLINE four_floats sum_lanes(const vec four[4])
{
    four_floats sums = {0};
    for (int i = 0; i < 4; i++)
        sums[i] = four[i][0] + four[i][1] + four[i][2] + four[i][3];
    return sums;
}

#include "runtime/cpu/kernels/integer/set.h"

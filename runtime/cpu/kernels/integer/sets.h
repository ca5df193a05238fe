/* The sets of integer kernels.
 *
 * A lane of 32 bits holds four weights. Their four activations take two such lanes, called parts:
 * the high bytes and the low bytes where the processor has a dot product of bytes, and otherwise
 * the even and the odd activations, as 16-bit words.
 *
 * A set is a file that defines the layer below, and then includes "set.h":
 *
 *   SET, SET_NAME, TARGET, LANES   as in ../sets.h
 *   vec, uvec                      vectors of float and of uint32_t
 *   BYTE_PARTS                     whether the parts are bytes
 *   BIAS                           128 where weights must be unsigned to be multiplied, or else 0
 *   STREAMS_PARTS                  whether its processors read four runs of memory faster than one
 *   PATCH_ROWS, PATCH_VECTORS      the piece of a product that fits in registers
 *   struct decoder, decoder_for    what `decode` holds in registers for codes of some width
 *   load_table(form, decoder, t)   gives it a table
 *   decode(form, decoder, from)    the next 4 * LANES weights, with the bias
 *   dot(part, sums, w, x)          adds the products of each lane's weights with one part
 *   sum_lanes(four)                the sum of the lanes of each of four vectors
 */
#ifndef RUNTIME_CPU_KERNELS_INTEGER_SETS_H
#define RUNTIME_CPU_KERNELS_INTEGER_SETS_H

#include "runtime/cpu/kernels/integer/kernels.h"
#include "runtime/cpu/kernels/sets.h"

#include <string.h>

/* The kinds of code that have loops of their own. */
enum form { NUMBERS, INDICES_OF_4, INDICES_UP_TO_6, INDICES_OF_8 };

static inline int table_bytes(enum form form)
{
    return (const int[]){[INDICES_OF_4] = 16, [INDICES_UP_TO_6] = 64, [INDICES_OF_8] = 256}[form];
}

typedef float four_floats __attribute__((vector_size(16)));

extern const struct cpu_integer_kernels cpu_integer_avx512, cpu_integer_avx2, cpu_integer_neon,
    cpu_integer_portable;

#endif

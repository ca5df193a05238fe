/* The inner loops of products with a compressed weight, which work in integers.
 *
 * Weights are 8-bit numbers, or indices into a table of such numbers. Activations are rounded to
 * 16 bits, over a power of two for each token and span of the depth. That is finer than fp16 near
 * the span's largest value, and leaves room for the outliers that 8 bits would lose the rest to.
 * The sums are exact. A span with an infinity or a NaN gives sums that are not finite. */
#ifndef RUNTIME_CPU_KERNELS_INTEGER_KERNELS_H
#define RUNTIME_CPU_KERNELS_INTEGER_KERNELS_H

#include "runtime/cpu/kernels/kernels.h"

enum {
    CPU_CODE_GRAIN = 64, /* Spans start at multiples of this, and are padded to one. */
    /* Bytes after a row's codes that may be read, to no effect. None are for whole grains of codes
     * of 4 or 8 bits. */
    CPU_CODE_OVERREAD = 128,
    /* The longest spans, within which no sum outgrows 32 bits. */
    CPU_LINE_SPAN = 2048,
    CPU_PANEL_SPAN = 512,
    CPU_CODE_BLOCK_STRIDE = CPU_PANEL_SPAN + CPU_CODE_GRAIN,
};

/* Some rows of a weight from the start of a span. */
struct cpu_codes {
    const uint8_t *data;
    int64_t rows, row_bytes;
    int bits;
    const int8_t *table; /* Of the first group of rows; NULL where the codes are the numbers. */
    int64_t group_rows, table_stride;
};

/* A table for codes of under 4 bits is repeated to this length. */
static inline int cpu_table_length(int bits)
{
    return bits < 4 ? 64 : 1 << bits;
}

/* What a span comes to when rounded: that of one token, and that of CPU_LANES tokens. */
static inline int64_t cpu_line_bytes(int64_t depth)
{
    return 2 * (ir_round_up(depth, CPU_CODE_GRAIN) + CPU_LINE_BYTES);
}

static inline int64_t cpu_panel_bytes(int64_t depth)
{
    return 2 * (CPU_LANES * ir_round_up(depth, 4) + CPU_LINE_BYTES);
}

struct cpu_integer_kernels {
    const char *name;

    /* For one token. `from` is padded with zeros to CPU_CODE_GRAIN. */
    void (*round_line)(void *line, const float *from, int64_t depth);

    /* c[row] += factor * (that row of the codes, times the line). */
    void (*stream)(float *c, const struct cpu_codes *codes, const void *line, int64_t depth,
                   float factor);

    /* For CPU_LANES tokens, which are the columns of `from`. Its rows are padded with zeros to a
     * multiple of 4. */
    void (*round_panel)(void *panel, struct cpu_tile from, int64_t depth);

    /* Into rows of a block, CPU_CODE_BLOCK_STRIDE apart. */
    void (*unpack)(uint8_t *block, const struct cpu_codes *codes, int64_t depth);

    /* c = factor * block * panels, or with `add` c += that. It rounds `rows` and `cols` up, to
     * divisors of CPU_BLOCK_ROWS and CPU_LANES. */
    void (*multiply)(struct cpu_tile c, const uint8_t *block, const void *panels, int64_t rows,
                     int64_t cols, int64_t depth, float factor, bool add,
                     const struct cpu_prefetch *next);
};

/* The fastest that this processor has within the family of a set of float kernels. */
const struct cpu_integer_kernels *cpu_integer_kernels_for(const struct cpu_kernels *kernels);

#endif

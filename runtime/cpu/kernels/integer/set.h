/* Makes a set of integer kernels from the layer that the including file defines; see sets.h. */
#include "runtime/cpu/kernels/trickle.h"

enum {
    VECTOR_CODES = 4 * LANES,
    SUMS = BYTE_PARTS ? 2 : 1, /* For each result. */
    STREAM_ROWS = 4,
    STREAM_AHEAD_BYTES = 6144,
    PART_AHEAD_BYTES = 768,
    TRICKLE_QUADS = 32, /* Steps of a blocked product between prefetches. */
};

typedef int32_t ivec __attribute__((vector_size(4 * LANES)));

/* Rounded activations: one token's along the lanes, or a token in each lane. Sums wrap around, and
 * are right again once the bias has been taken off. */
struct rounded {
    vec unit;
    uvec bias_sums;
    uvec parts[][2];
};

INLINE vec load_floats(const float *from)
{
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void add_quads(uvec sums[SUMS], uvec weights, const uvec parts[2])
{
    sums[0] = dot(0, sums[0], weights, parts[0]);
    sums[SUMS - 1] = dot(1, sums[SUMS - 1], weights, parts[1]);
}

INLINE uvec join_sums(const uvec sums[SUMS])
{
    return BYTE_PARTS ? (sums[0] << 8) + sums[SUMS - 1] : sums[0];
}

INLINE vec total_of(const uvec sums[SUMS], const struct rounded *x)
{
    return __builtin_convertvector((ivec)(join_sums(sums) - x->bias_sums), vec);
}

INLINE void sum_bias(struct rounded *x, int64_t steps)
{
    uvec sums[SUMS] = {0};
    for (int64_t step = 0; BIAS && step < steps; step++)
        add_quads(sums, (uvec){0} + BIAS * 0x01010101U, x->parts[step]);
    x->bias_sums = join_sums(sums);
}

/* Magnitudes are compared by their bits, in which a NaN is the largest. */
INLINE ivec largest_of(const float *from, int64_t count, int64_t stride)
{
    ivec top = (ivec)((vec){0} + 0x1p-100F);
    for (int64_t i = 0; i < count; i++) {
        ivec next = (ivec)load_floats(from + i * stride) & INT32_MAX;
        for (int lane = 0; lane < LANES; lane++)
            top[lane] = next[lane] > top[lane] ? next[lane] : top[lane];
    }
    return top;
}

/* The power of two over which `top` is at most 32605, so that its high byte can be rounded up. */
INLINE vec unit_for(ivec top)
{
    return (vec)((ivec)((vec)top * (1.005F * 0x1p-14F)) & 0x7f800000);
}

/* Leaves the integer in the low 16 bits. */
INLINE uvec round_floats(const float *from, vec inverse_unit)
{
    return (uvec)(load_floats(from) * inverse_unit + 0x1.8p23F);
}

/* The low byte counts as signed, so the high one is rounded. */
INLINE uvec byte_part(int part, uvec integers)
{
    return (part ? integers : (integers + 128) >> 8) & 255;
}

/* Into a quarter of each part. */
INLINE void narrow(uvec parts[2], int quarter, uvec integers)
{
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    typedef uint16_t words __attribute__((vector_size(LANES)));
    typedef uint64_t pairs __attribute__((vector_size(4 * LANES)));
    UNROLLED
    for (int part = 0; part < 2; part++) {
        bytes piece = BYTE_PARTS
                          ? __builtin_convertvector(byte_part(part, integers), bytes)
                          : (bytes) __builtin_convertvector((pairs)integers >> 32 * part, words);
        memcpy((bytes *)&parts[part] + quarter, &piece, sizeof piece);
    }
}

static TARGET void round_line(void *line, const float *from, int64_t depth)
{
    struct rounded *x = line;
    int64_t steps = ir_div_up(depth, VECTOR_CODES);
    ivec tops = largest_of(from, 4 * steps, LANES);
    int32_t top = 0;
    for (int lane = 0; lane < LANES; lane++)
        top = tops[lane] > top ? tops[lane] : top;
    x->unit = unit_for((ivec){0} + top);
    vec inverse = 1.0F / x->unit;
    for (int64_t step = 0; step < steps; step++) {
        UNROLLED
        for (int quarter = 0; quarter < 4; quarter++, from += LANES)
            narrow(x->parts[step], quarter, round_floats(from, inverse));
    }
    sum_bias(x, steps);
}

INLINE uvec interleave(int part, const uvec four[4])
{
    if (!BYTE_PARTS)
        return (four[part] & 0xffff) | four[2 + part] << 16;
    return byte_part(part, four[0]) | byte_part(part, four[1]) << 8 |
           byte_part(part, four[2]) << 16 | byte_part(part, four[3]) << 24;
}

/* Panels are cut into vectors, which follow each other. */
INLINE struct rounded *vector_at(const void *panels, int64_t quads, int64_t index)
{
    return (struct rounded *)((const uvec *)panels + index * (2 + 2 * quads));
}

static TARGET void round_panel(void *panel, struct cpu_tile from, int64_t depth)
{
    int64_t quads = ir_div_up(depth, 4);
    for (int64_t col = 0; col < CPU_LANES; col += LANES) {
        struct rounded *x = vector_at(panel, quads, col / LANES);
        x->unit = unit_for(largest_of(from.data + col, depth, from.stride));
        vec inverse = 1.0F / x->unit;
        for (int64_t quad = 0; quad < quads; quad++) {
            uvec four[4];
            UNROLLED
            for (int i = 0; i < 4; i++)
                four[i] = round_floats(cpu_tile_at(from, 4 * quad + i, col).data, inverse);
            x->parts[quad][0] = interleave(0, four);
            x->parts[quad][1] = interleave(1, four);
        }
        sum_bias(x, quads);
    }
}

/* Calls a function with the form of some codes as a constant, so each form gets its own loop. */
#define WITH_FORM(codes, function, ...)             \
    do {                                            \
        if (!(codes)->table)                        \
            function(NUMBERS, __VA_ARGS__);         \
        else if ((codes)->bits == 4)                \
            function(INDICES_OF_4, __VA_ARGS__);    \
        else if ((codes)->bits < 8)                 \
            function(INDICES_UP_TO_6, __VA_ARGS__); \
        else                                        \
            function(INDICES_OF_8, __VA_ARGS__);    \
    } while (0)

INLINE int64_t step_bytes(enum form form, const struct cpu_codes *codes)
{
    int bits = form == INDICES_UP_TO_6 ? codes->bits : 8;
    return VECTOR_CODES / 8 * (form == INDICES_OF_4 ? 4 : bits);
}

/* Takes the next table, for the rows from `row` to the one returned. */
INLINE int64_t enter_group(enum form form, struct decoder *decoder, struct cpu_codes *codes,
                           int64_t row)
{
    if (form == NUMBERS)
        return codes->rows;
    load_table(form, decoder, codes->table);
    codes->table += codes->table_stride;
    cpu_prefetch_line((const char *)codes->table + 4 * codes->table_stride);
    return ir_min(row + codes->group_rows, codes->rows);
}

INLINE void add_totals(float *c, const vec totals[STREAM_ROWS], int64_t count, float factor)
{
    four_floats results = sum_lanes(totals) * factor, before;
    if (count == STREAM_ROWS) {
        memcpy(&before, c, sizeof before);
        results += before;
        memcpy(c, &results, sizeof results);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        c[i] += results[i];
}

/* A row from each of four parts, which are `part` rows apart. */
INLINE void stream_across(enum form form, float *c, const struct cpu_codes *codes,
                          const struct decoder *decoders, const struct rounded *x, int64_t steps,
                          float factor, int64_t part, int64_t row)
{
    const uint8_t *from = codes->data + row * codes->row_bytes;
    int64_t apart_bytes = part * codes->row_bytes;
    uvec sums[STREAM_ROWS][SUMS] = {0};
    for (int64_t step = 0; step < steps; step++, from += step_bytes(form, codes)) {
        /* A step is less than a cache line, so the parts take turns at being fetched. */
        int64_t turns = CPU_LINE_BYTES / step_bytes(form, codes);
        const char *ahead =
            (const char *)from + (step & (turns - 1)) * apart_bytes + PART_AHEAD_BYTES;
        UNROLLED
        for (int i = 0; i < STREAM_ROWS; i++) {
            if (i % turns == 0)
                cpu_prefetch_line(ahead + i * apart_bytes);
            add_quads(sums[i], decode(form, &decoders[i], from + i * apart_bytes), x->parts[step]);
        }
    }
    vec totals[STREAM_ROWS];
    UNROLLED
    for (int i = 0; i < STREAM_ROWS; i++)
        totals[i] = total_of(sums[i], x);
    four_floats results = sum_lanes(totals) * factor;
    UNROLLED
    for (int i = 0; i < STREAM_ROWS; i++)
        c[row + i * part] += results[i];
}

/* Reads four equal parts of the rows side by side, and returns how many rows that came to. Each
 * result is the same to the bit as from one run. */
INLINE int64_t stream_parts(enum form form, float *c, const struct cpu_codes *codes,
                            const struct rounded *x, int64_t steps, float factor)
{
    int64_t group_rows = form == NUMBERS ? 1 : codes->group_rows;
    int64_t groups = codes->rows / group_rows / STREAM_ROWS, part = groups * group_rows;
    struct decoder decoders[STREAM_ROWS];
    for (int64_t group = 0; group < groups; group++) {
        UNROLLED
        for (int i = 0; i < STREAM_ROWS; i++) {
            decoders[i] = decoder_for(form, codes->bits);
            if (form != NUMBERS)
                load_table(form, &decoders[i],
                           codes->table + (i * groups + group) * codes->table_stride);
        }
        for (int64_t row = group * group_rows; row < (group + 1) * group_rows; row++)
            stream_across(form, c, codes, decoders, x, steps, factor, part, row);
    }
    return STREAM_ROWS * part;
}

/* One row after another and by one instruction, which is how newer processors fetch memory best.
 * Four rows share the work of adding up their lanes. */
INLINE void stream_as(enum form form, float *c, struct cpu_codes codes, const struct rounded *x,
                      int64_t depth, float factor)
{
    struct decoder decoder = decoder_for(form, codes.bits);
    int64_t steps = ir_div_up(depth, VECTOR_CODES), bytes = step_bytes(form, &codes), row = 0;
    vec totals[STREAM_ROWS] = {0};
    factor *= x->unit[0];
    if (STREAMS_PARTS && (form == NUMBERS || form == INDICES_OF_4))
        row = stream_parts(form, c, &codes, x, steps, factor);
    if (form != NUMBERS)
        codes.table += row / codes.group_rows * codes.table_stride;
    while (row < codes.rows) {
        for (int64_t end = enter_group(form, &decoder, &codes, row); row < end; row++) {
            const uint8_t *from = codes.data + row * codes.row_bytes;
            uvec sums[SUMS] = {0};
            for (int64_t step = 0; step < steps; step++, from += bytes) {
                cpu_prefetch_line((const char *)from + STREAM_AHEAD_BYTES);
                add_quads(sums, decode(form, &decoder, from), x->parts[step]);
            }
            int64_t place = row & (STREAM_ROWS - 1);
            totals[place] = total_of(sums, x);
            if (place == STREAM_ROWS - 1 || row == codes.rows - 1)
                add_totals(c + row - place, totals, place + 1, factor);
        }
    }
}

static TARGET void stream(float *c, const struct cpu_codes *codes, const void *line, int64_t depth,
                          float factor)
{
    WITH_FORM(codes, stream_as, c, *codes, line, depth, factor);
}

INLINE void unpack_as(enum form form, uint8_t *block, struct cpu_codes codes, int64_t depth)
{
    struct decoder decoder = decoder_for(form, codes.bits);
    for (int64_t row = 0; row < codes.rows;) {
        for (int64_t end = enter_group(form, &decoder, &codes, row); row < end; row++) {
            const uint8_t *from = codes.data + row * codes.row_bytes;
            for (int64_t k = 0; k < depth; k += VECTOR_CODES, from += step_bytes(form, &codes)) {
                uvec weights = decode(form, &decoder, from);
                memcpy(block + row * CPU_CODE_BLOCK_STRIDE + k, &weights, sizeof weights);
            }
        }
    }
}

static TARGET void unpack(uint8_t *block, const struct cpu_codes *codes, int64_t depth)
{
    WITH_FORM(codes, unpack_as, block, *codes, depth);
}

/* The heart of a blocked product. `vectors` is a constant wherever it is used. */
INLINE void multiply_patch(int vectors, struct cpu_tile c, const uint8_t *block, const void *panels,
                           int64_t quads, float factor, bool add, struct trickle *next)
{
    uvec sums[PATCH_ROWS][PATCH_VECTORS][SUMS] = {0};
    for (int64_t quad = 0; quad < quads;) {
        trickle(next);
        for (int64_t end = ir_min(quad + TRICKLE_QUADS, quads); quad < end; quad++) {
            UNROLLED
            for (int64_t i = 0; i < PATCH_ROWS; i++) {
                uint32_t weights;
                memcpy(&weights, block + i * CPU_CODE_BLOCK_STRIDE + 4 * quad, sizeof weights);
                UNROLLED
                for (int j = 0; j < vectors; j++)
                    add_quads(sums[i][j], (uvec){0} + weights,
                              vector_at(panels, quads, j)->parts[quad]);
            }
        }
    }
    UNROLLED
    for (int64_t j = 0; j < vectors; j++) {
        const struct rounded *x = vector_at(panels, quads, j);
        UNROLLED
        for (int i = 0; i < PATCH_ROWS; i++) {
            float *to = c.data + i * c.stride + j * LANES;
            vec result = total_of(sums[i][j], x) * (x->unit * factor);
            if (add)
                result += load_floats(to);
            memcpy(to, &result, sizeof result);
        }
    }
}

static TARGET void multiply(struct cpu_tile c, const uint8_t *block, const void *panels,
                            int64_t rows, int64_t cols, int64_t depth, float factor, bool add,
                            const struct cpu_prefetch *prefetch)
{
    int64_t quads = ir_div_up(depth, 4), vectors = ir_div_up(cols, LANES);
    int64_t patches = ir_div_up(rows, PATCH_ROWS) * ir_div_up(vectors, PATCH_VECTORS);
    struct trickle next = trickle_start(prefetch, patches * ir_div_up(quads, TRICKLE_QUADS));
    for (int64_t j = 0; j < vectors;) {
        bool is_whole = j + PATCH_VECTORS <= vectors;
        const void *x = vector_at(panels, quads, j);
        for (int64_t row = 0; row < rows; row += PATCH_ROWS) {
            struct cpu_tile to = cpu_tile_at(c, row, j * LANES);
            const uint8_t *weights = block + row * CPU_CODE_BLOCK_STRIDE;
            if (is_whole)
                multiply_patch(PATCH_VECTORS, to, weights, x, quads, factor, add, &next);
            else
                multiply_patch(1, to, weights, x, quads, factor, add, &next);
        }
        j += is_whole ? PATCH_VECTORS : 1;
    }
}

const struct cpu_integer_kernels SET = {
    .name = SET_NAME,
    .round_line = round_line,
    .stream = stream,
    .round_panel = round_panel,
    .unpack = unpack,
    .multiply = multiply,
};

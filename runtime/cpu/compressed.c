#include "runtime/cpu/compressed.h"

#include <math.h>
#include <string.h>

int64_t cpu_entry_count(const struct rt_compressed *weight)
{
    return weight->rows / weight->group_rows << ir_encodings[weight->storage].bits;
}

bool cpu_compressed_fits(const struct rt_compressed *weight)
{
    for (int64_t i = 0; weight->tables && i < cpu_entry_count(weight); i++)
        if (!isfinite(weight->tables[i]))
            return false;
    return weight->columns * ir_encodings[weight->storage].bits % 8 == 0;
}

/* The least power of two over which no entry rounds to more than 8 bits. */
static float unit_of(const float *entries, int64_t count)
{
    float top = 0x1p-100F;
    for (int64_t i = 0; i < count; i++) {
        float size = entries[i] < 0 ? entries[i] * (-127.0F / 128) : entries[i];
        top = size > top ? size : top;
    }
    int exponent;
    (void)frexpf(top / 127.25F, &exponent);
    return ldexpf(1, exponent);
}

static bool are_multiples(const float *entries, int64_t count, float unit)
{
    for (int64_t i = 0; i < count; i++)
        if ((float)(int)(entries[i] / unit) * unit != entries[i])
            return false;
    return true;
}

static void fill_planes(int8_t *table, int planes, int bits, const float *entries, float unit)
{
    int length = cpu_table_length(bits);
    for (int i = 0; i < length; i++) {
        float entry = entries[i & ((1 << bits) - 1)] / unit;
        int fixed = planes > 1 ? (int)lrintf(entry * 256) : (int)entry * 256;
        int high = (fixed + 128) >> 8;
        table[i] = (int8_t)high;
        if (planes > 1)
            table[length + i] = (int8_t)(fixed - 256 * high);
    }
}

/* One unit for all the tables saves a scale for each row. */
static void convert_tables(struct ir_arena *arena, struct cpu_compressed *to,
                           const struct rt_compressed *from)
{
    int64_t groups = from->rows / from->group_rows, entries = INT64_C(1) << to->bits;
    float shared = unit_of(from->tables, cpu_entry_count(from));
    bool shares = are_multiples(from->tables, cpu_entry_count(from), shared);
    for (int64_t group = 0; !shares && group < groups; group++) {
        const float *table = from->tables + group * entries;
        if (!are_multiples(table, entries, unit_of(table, entries)))
            to->planes = 2;
    }
    int64_t group_bytes = (int64_t)to->planes * cpu_table_length(to->bits);
    int8_t *tables = ir_arena_array(arena, (size_t)groups, (size_t)group_bytes);
    float *scales = shares ? NULL : ir_arena_array(arena, (size_t)to->rows, sizeof *scales);
    for (int64_t group = 0; group < groups && !arena->failed; group++) {
        const float *table = from->tables + group * entries;
        float unit = shares ? shared : unit_of(table, entries);
        fill_planes(tables + group * group_bytes, to->planes, to->bits, table, unit);
        for (int64_t row = 0; scales && row < from->group_rows; row++)
            scales[group * from->group_rows + row] = unit;
    }
    to->group_rows = from->group_rows;
    to->tables = tables;
    to->scale = shares ? shared : 1;
    to->row_scales = scales;
}

static void copy_scales(struct ir_arena *arena, struct cpu_compressed *to, const float *scales)
{
    size_t size_bytes = (size_t)to->rows * sizeof *scales;
    if (memcmp(scales, scales + 1, size_bytes - sizeof *scales) == 0)
        to->scale = scales[0];
    else
        to->row_scales = ir_arena_copy(arena, scales, size_bytes);
}

static void copy_tail(struct ir_arena *arena, struct cpu_compressed *weight)
{
    bool has_whole_vectors = weight->bits == 8 || weight->bits == 4;
    has_whole_vectors &= weight->row_bytes * 8 / weight->bits % CPU_CODE_GRAIN == 0;
    int64_t rows = ir_min(weight->rows, ir_div_up(CPU_CODE_OVERREAD, weight->row_bytes));
    rows = has_whole_vectors ? 0 : rows;
    size_t size_bytes = (size_t)(rows * weight->row_bytes);
    uint8_t *tail = ir_arena_alloc(arena, size_bytes + CPU_CODE_OVERREAD);
    weight->tail_row = weight->rows - rows;
    weight->tail = tail;
    if (tail)
        memcpy(tail, weight->codes + weight->tail_row * weight->row_bytes, size_bytes);
}

const struct cpu_compressed *cpu_compressed_create(struct ir_arena *arena,
                                                   const struct rt_compressed *weight)
{
    int bits = ir_encodings[weight->storage].bits;
    struct cpu_compressed result = {.codes = weight->codes,
                                    .rows = weight->rows,
                                    .row_bytes = weight->columns * bits / 8,
                                    .bits = bits,
                                    .planes = 1,
                                    .group_rows = weight->rows,
                                    .scale = 1};
    if (weight->tables)
        convert_tables(arena, &result, weight);
    else
        copy_scales(arena, &result, weight->scales);
    copy_tail(arena, &result);
    return ir_arena_copy(arena, &result, sizeof result);
}

struct cpu_codes cpu_compressed_codes(const struct cpu_compressed *weight, int plane, int64_t row,
                                      int64_t end, int64_t k)
{
    int64_t group = row / weight->group_rows, length = cpu_table_length(weight->bits);
    bool in_tail = row >= weight->tail_row;
    const uint8_t *data = in_tail ? weight->tail + (row - weight->tail_row) * weight->row_bytes
                                  : weight->codes + row * weight->row_bytes;
    if (!in_tail)
        end = ir_min(end, weight->tail_row);
    if (row % weight->group_rows)
        end = ir_min(end, (group + 1) * weight->group_rows);
    return (struct cpu_codes){
        .data = data + k * weight->bits / 8,
        .rows = end - row,
        .row_bytes = weight->row_bytes,
        .bits = weight->bits,
        .table = weight->tables ? weight->tables + (group * weight->planes + plane) * length : NULL,
        .group_rows = weight->group_rows,
        .table_stride = weight->planes * length};
}

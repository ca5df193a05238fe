/* A block of b's columns is converted into panels that fit the second-level cache. A few rows of a
 * at a time then meet each panel, with their tile of sums in registers. */
#include "ir/eval/gemm.h"

#include "ir/eval/engine.h"
#include "ir/eval/family.h"
#include "ir/eval/simd.h"

#include <math.h>
#include <stdlib.h>

/* Fusing changes no result here, since the products are exact. */
#ifdef __clang__
#pragma STDC FP_CONTRACT ON
#else
#pragma GCC optimize("fp-contract=fast")
#endif

enum { LANES = 8, TILE_ROWS = 6, TILE_COLUMNS = 2 * LANES, BLOCK_FLOATS = 96 * 1024 };

typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t masks __attribute__((vector_size(4 * LANES)));
typedef float four_floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef double four_doubles __attribute__((vector_size(32)));

struct tile {
    float at[TILE_ROWS][TILE_COLUMNS];
};

struct work {
    const struct ir_product *product;
    const struct ir_arithmetic *arithmetic;
    float *rows;          /* [TILE_ROWS, depth] */
    float *panels;        /* [panel, depth, TILE_COLUMNS] */
    float *panel_squares; /* For each panel, the largest sum of squares down a column. */
    float *stage; /* [TILE_COLUMNS, depth] or one row of a block, on its way into the panels. */
};

IR_INLINE void sum_in_double(struct tile *tile, const float *rows, const float *panel,
                             int64_t depth)
{
    for (int column = 0; column < TILE_COLUMNS; column += 8) {
        four_doubles left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
        for (int64_t k = 0; k < depth; k++) {
            const float *b = panel + k * TILE_COLUMNS + column;
            four_doubles b_left = {b[0], b[1], b[2], b[3]}, b_right = {b[4], b[5], b[6], b[7]};
#pragma GCC unroll 6
            for (int r = 0; r < TILE_ROWS; r++) {
                double a = rows[r * depth + k];
                left[r] += a * b_left;
                right[r] += a * b_right;
            }
        }
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++) {
            four_floats *out = (four_floats *)&tile->at[r][column];
            out[0] = __builtin_convertvector(left[r], four_floats);
            out[1] = __builtin_convertvector(right[r], four_floats);
        }
    }
}

IR_INLINE void sum_in_float(struct tile *tile, const float *rows, const float *panel, int64_t depth)
{
    floats left[TILE_ROWS] = {0}, right[TILE_ROWS] = {0};
    for (int64_t k = 0; k < depth; k++) {
        const floats *b = (const floats *)(panel + k * TILE_COLUMNS);
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++) {
            left[r] += rows[r * depth + k] * b[0];
            right[r] += rows[r * depth + k] * b[1];
        }
    }
#pragma GCC unroll 6
    for (int r = 0; r < TILE_ROWS; r++) {
        floats *out = (floats *)tile->at[r];
        out[0] = left[r];
        out[1] = right[r];
    }
}

IR_INLINE void zero_nans(floats *x)
{
    masks magnitude = (masks)*x & INT32_MAX;
    *x = (floats)((masks)*x & (magnitude <= 0x7f800000));
}

/* The same with the engine's rules at every step: no NaN, and infinity from the limit on. */
IR_INLINE void sum_under_limit(struct tile *tile, const float *rows, const float *panel,
                               int64_t depth)
{
    for (int column = 0; column < TILE_COLUMNS; column += LANES) {
        floats sums[TILE_ROWS] = {0};
        for (int64_t k = 0; k < depth; k++) {
#pragma GCC unroll 6
            for (int r = 0; r < TILE_ROWS; r++) {
                floats sum =
                    rows[r * depth + k] * *(const floats *)(panel + k * TILE_COLUMNS + column);
                zero_nans(&sum);
                sum += sums[r];
                zero_nans(&sum);
                masks over = (floats)((masks)sum & INT32_MAX) >= IR_ENGINE_SUM_LIMIT;
                sums[r] = (floats)(((masks)sum | (over & 0x7f800000)) & ~(over & 0x007fffff));
            }
        }
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++)
            *(floats *)&tile->at[r][column] = sums[r];
    }
}

IR_INLINE float largest_row_squares(const float *rows, int64_t depth)
{
    floats sums[TILE_ROWS] = {0};
    int64_t whole = depth & -LANES;
    for (int64_t k = 0; k < whole; k += LANES) {
#pragma GCC unroll 6
        for (int r = 0; r < TILE_ROWS; r++) {
            floats x = *(const floats *)(rows + r * depth + k);
            sums[r] += x * x;
        }
    }
    float largest = 0;
#pragma GCC unroll 6
    for (int r = 0; r < TILE_ROWS; r++) {
        float sum = 0;
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[r][lane];
        for (int64_t k = whole; k < depth; k++)
            sum += rows[r * depth + k] * rows[r * depth + k];
        largest = sum > largest ? sum : largest;
    }
    return largest;
}

IR_INLINE float largest_column_squares(const float *panel, int64_t depth)
{
    floats left = {0}, right = {0};
    for (int64_t k = 0; k < depth; k++) {
        const floats *b = (const floats *)(panel + k * TILE_COLUMNS);
        left += b[0] * b[0];
        right += b[1] * b[1];
    }
    float largest = 0;
    for (int lane = 0; lane < LANES; lane++)
        largest = fmaxf(largest, fmaxf(left[lane], right[lane]));
    return largest;
}

static void read_floats(const struct work *w, const struct ir_matrix *matrix, int64_t first,
                        int64_t count, float *out)
{
    const char *from =
        (const char *)matrix->data + (size_t)first * ir_storage_bytes(matrix->storage);
    ir_convert(IR_STORE_F32, out, matrix->storage, from, (size_t)count);
    if (w->arithmetic->engine && w->arithmetic->flush_denormals)
        ir_engine_flush(out, count);
}

static void pack_panels(const struct work *w, int64_t first, int64_t count)
{
    const struct ir_product *p = w->product;
    int64_t padded = (count + TILE_COLUMNS - 1) & -TILE_COLUMNS;
    if (p->b.transposed) {
        for (int64_t j = 0; j < count; j += TILE_COLUMNS) {
            int64_t used = ir_min(count - j, TILE_COLUMNS) * p->depth;
            read_floats(w, &p->b, (first + j) * p->depth, used, w->stage);
            memset(w->stage + used, 0, (size_t)(TILE_COLUMNS * p->depth - used) * sizeof(float));
            ir_transpose_matrix(w->panels + j * p->depth, TILE_COLUMNS, w->stage, p->depth,
                                TILE_COLUMNS, p->depth, sizeof(float));
        }
        return;
    }
    memset(w->stage + count, 0, (size_t)(padded - count) * sizeof(float));
    for (int64_t k = 0; k < p->depth; k++) {
        read_floats(w, &p->b, k * p->columns + first, count, w->stage);
        for (int64_t j = 0; j < count; j += TILE_COLUMNS)
            memcpy(w->panels + j * p->depth + k * TILE_COLUMNS, w->stage + j,
                   TILE_COLUMNS * sizeof(float));
    }
}

static void store_tile(const struct ir_product *p, const struct tile *tile, int64_t row,
                       int64_t column)
{
    int64_t width = ir_min(p->columns - column, TILE_COLUMNS);
    for (int64_t r = 0; r < ir_min(p->rows - row, TILE_ROWS); r++) {
        float *to = p->out + (row + r) * p->out_stride + column;
        if (width == TILE_COLUMNS)
            memcpy(to, tile->at[r], sizeof tile->at[r]);
        else
            memcpy(to, tile->at[r], (size_t)width * sizeof(float));
    }
}

/* No partial sum exceeds the product of its vectors' lengths, so most tiles need no checks. The
 * margin covers the rounding of the lengths. */
IR_INLINE void multiply_block(const struct work *w, int64_t first, int64_t count)
{
    const float safe_squares = 0.9F * IR_ENGINE_SUM_LIMIT * IR_ENGINE_SUM_LIMIT;
    const struct ir_product *p = w->product;
    int64_t depth = p->depth;
    bool engine = w->arithmetic->engine;
    for (int64_t j = 0; engine && j < count; j += TILE_COLUMNS)
        w->panel_squares[j / TILE_COLUMNS] = largest_column_squares(w->panels + j * depth, depth);

    for (int64_t i = 0; i < p->rows; i += TILE_ROWS) {
        int64_t used = ir_min(p->rows - i, TILE_ROWS) * depth;
        read_floats(w, &p->a, i * depth, used, w->rows);
        memset(w->rows + used, 0, (size_t)(TILE_ROWS * depth - used) * sizeof(float));
        float row_squares = engine ? largest_row_squares(w->rows, depth) : 0;
        for (int64_t j = 0; j < count; j += TILE_COLUMNS) {
            struct tile tile;
            const float *panel = w->panels + j * depth;
            if (!engine)
                sum_in_double(&tile, w->rows, panel, depth);
            else if (row_squares * w->panel_squares[j / TILE_COLUMNS] < safe_squares)
                sum_in_float(&tile, w->rows, panel, depth);
            else
                sum_under_limit(&tile, w->rows, panel, depth);
            store_tile(p, &tile, i, first + j);
        }
    }
}

IR_WIDE static void multiply_block_wide(const struct work *w, int64_t first, int64_t count)
{
    multiply_block(w, first, count);
}

static void multiply_block_plain(const struct work *w, int64_t first, int64_t count)
{
    multiply_block(w, first, count);
}

static bool multiply(const struct ir_product *p, const struct ir_arithmetic *arithmetic,
                     struct ir_error *err)
{
    int64_t panel_count = 1 + ir_min(BLOCK_FLOATS / p->depth, p->columns - 1) / TILE_COLUMNS;
    int64_t width = panel_count * TILE_COLUMNS, stage_count = TILE_COLUMNS * p->depth + width;
    float *memory = NULL;
    size_t count = (size_t)((width + TILE_ROWS) * p->depth + stage_count + panel_count);
    if (posix_memalign((void **)&memory, 64, count * sizeof *memory))
        return ir_fail_memory(err);
    struct work w = {p, arithmetic, .panels = memory, .stage = memory + width * p->depth};
    w.rows = w.stage + stage_count;
    w.panel_squares = w.rows + TILE_ROWS * p->depth;

    for (int64_t first = 0; first < p->columns; first += width) {
        int64_t used = ir_min(p->columns - first, width);
        pack_panels(&w, first, used);
        (ir_simd_is_wide() ? multiply_block_wide : multiply_block_plain)(&w, first, used);
    }
    for (int64_t i = 0; arithmetic->engine && arithmetic->flush_denormals && i < p->rows; i++)
        ir_engine_flush(p->out + i * p->out_stride, p->columns);
    free(memory);
    return true;
}

bool ir_gemm(const struct ir_product *product, const struct ir_arithmetic *arithmetic,
             struct ir_error *err)
{
    if (!product->a.transposed)
        return multiply(product, arithmetic, err);
    struct ir_product p = *product;
    size_t element_bytes = ir_storage_bytes(p.a.storage);
    void *upright = malloc((size_t)(p.rows * p.depth) * element_bytes);
    if (!upright)
        return ir_fail_memory(err);
    ir_transpose_matrix(upright, p.depth, p.a.data, p.rows, p.depth, p.rows, element_bytes);
    p.a.data = upright;
    bool ok = multiply(&p, arithmetic, err);
    free(upright);
    return ok;
}

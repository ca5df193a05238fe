#include "ir/eval/moments.h"

#include "ir/eval/panel.h"

#include <string.h>

enum { CHUNK_SAMPLES = 256 };

struct block {
    float *triangle;
    const float *x;
    int64_t size, count;
};

/* One task has IR_PANEL_LANES columns of the triangle. */
static void add_columns(const void *job, int64_t task, int thread)
{
    (void)thread;
    const struct block *block = job;
    int64_t first = task * IR_PANEL_LANES, lanes = ir_min(IR_PANEL_LANES, block->size - first);
    ir_panel_row panel[CHUNK_SAMPLES], sums[IR_PANEL_ROWS];
    for (int64_t start = 0; start < block->count; start += CHUNK_SAMPLES) {
        int64_t depth = ir_min(CHUNK_SAMPLES, block->count - start);
        ir_panel_fill(panel, block->x + first * block->count + start, block->count, lanes, depth);
        for (int64_t top = first; top < block->size; top += IR_PANEL_ROWS) {
            int64_t rows = ir_min(IR_PANEL_ROWS, block->size - top);
            ir_panel_product(sums, block->x + top * block->count + start, block->count, rows,
                             panel[0], depth);
            for (int64_t row = top; row < top + rows; row++) {
                float *out = block->triangle + ir_triangle(row) + first;
                for (int64_t lane = 0, end = ir_min(lanes, row - first + 1); lane < end; lane++)
                    out[lane] += sums[row - top][lane];
            }
        }
    }
}

void ir_moments_add(float *moments, const float *x, int64_t columns, int64_t count,
                    struct ir_pool *pool)
{
    int64_t size = ir_moment_block(columns);
    for (int64_t first = 0; first < columns; first += size, moments += ir_triangle(size)) {
        struct block block = {moments, x + first * count, ir_min(size, columns - first), count};
        int64_t tasks = ir_div_up(block.size, IR_PANEL_LANES);
        if (pool)
            ir_pool_run(pool, add_columns, &block, tasks);
        for (int64_t task = 0; !pool && task < tasks; task++)
            add_columns(&block, task, 0);
    }
}

static double weigh_block(const float *triangle, ir_panel_row *panel, int64_t size)
{
    float halves[IR_PANEL_ROWS][IR_MAX_MOMENT_BLOCK];
    ir_panel_row sums[IR_PANEL_ROWS];
    double total = 0;
    for (int64_t top = 0; top < size; top += IR_PANEL_ROWS) {
        int64_t end = ir_min(top + IR_PANEL_ROWS, size);
        for (int64_t row = top; row < end; row++) {
            float *half = halves[row - top];
            memcpy(half, triangle + ir_triangle(row), (size_t)row * sizeof *half);
            memset(half + row, 0, (size_t)(end - row) * sizeof *half);
            half[row] = triangle[ir_triangle(row) + row] / 2;
        }
        ir_panel_product(sums, halves[0], IR_MAX_MOMENT_BLOCK, end - top, panel[0], end);
        for (int64_t row = top; row < end; row++)
            for (int lane = 0; lane < IR_PANEL_LANES; lane++)
                total += 2.0 * sums[row - top][lane] * panel[row][lane];
    }
    return total;
}

double ir_moments_weigh(const float *moments, const float *rows, int64_t row_count, int64_t columns)
{
    ir_panel_row panel[IR_MAX_MOMENT_BLOCK];
    int64_t size = ir_moment_block(columns);
    double total = 0;
    for (int64_t first = 0; first < columns; first += size, moments += ir_triangle(size)) {
        ir_panel_fill(panel, rows + first, columns, row_count, ir_min(size, columns - first));
        total += weigh_block(moments, panel, ir_min(size, columns - first));
    }
    return total;
}

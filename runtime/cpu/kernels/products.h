/* Kernels for matrix products. */

enum {
    PANEL_COLS = PANEL_VECTORS * LANES,
    LINE_BYTES = 64,
    STREAM_ROWS = 2,     /* Rows of `a` that share each read of `b`. */
    STREAM_AHEAD = 1024, /* Elements between a read and its prefetch, in each line. */
    STREAM_LINES = 4,    /* Rows or columns of `b` that are read side by side. */
};

/* The heart of a blocked product: `rows` by PANEL_COLS sums, held in registers. */
INLINE void multiply_panel(int rows, struct cpu_tile c, const float *a, const float *b,
                           int64_t depth, bool add)
{
    vec sums[PANEL_ROWS][PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k++) {
        UNROLLED
        for (int64_t i = 0; i < rows; i++) {
            vec factor = v_splat(a[i * CPU_BLOCK_STRIDE + k]);
            UNROLLED
            for (int64_t j = 0; j < PANEL_VECTORS; j++)
                sums[i][j] = v_fma(factor, v_load(b + k * PANEL_COLS + j * LANES), sums[i][j]);
        }
    }
    UNROLLED
    for (int64_t i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < PANEL_VECTORS; j++) {
            float *to = c.data + i * c.stride + j * LANES;
            v_store(to, add ? v_load(to) + sums[i][j] : sums[i][j]);
        }
    }
}

/* Into the L2 cache, which can wait for many more lines at once than L1. */
INLINE void prefetch(const void *data, int64_t offset_bytes)
{
    __builtin_prefetch((const char *)data + offset_bytes, 0, 2);
}

INLINE void prefetch_runs(struct cpu_prefetch *next, int64_t count)
{
    for (; count > 0 && next->count > 0; count--) {
        for (int64_t byte = 0; byte < next->run_bytes; byte += LINE_BYTES)
            prefetch(next->first, byte);
        if (--next->count > 0)
            next->first += next->stride_bytes;
    }
}

static TARGET void multiply(struct cpu_tile c, const float *a, const float *b, int64_t rows,
                            int64_t cols, int64_t depth, bool add, struct cpu_prefetch next)
{
    int64_t panel_count = cpu_div_up(rows, PANEL_ROWS) * cpu_div_up(cols, PANEL_COLS);
    int64_t runs_per_panel = cpu_div_up(next.count, panel_count);
    for (int64_t col = 0; col < cols; col += PANEL_COLS) {
        for (int64_t row = 0; row < rows; row += PANEL_ROWS) {
            struct cpu_tile to = cpu_tile_at(c, row, col);
            const float *left = a + row * CPU_BLOCK_STRIDE;
            const float *right = b + col * depth;
            prefetch_runs(&next, runs_per_panel);
            if (rows - row > PANEL_ROWS * 2 / 3)
                multiply_panel(PANEL_ROWS, to, left, right, depth, add);
            else if (rows - row > PANEL_ROWS / 3)
                multiply_panel(PANEL_ROWS * 2 / 3, to, left, right, depth, add);
            else
                multiply_panel(PANEL_ROWS / 3, to, left, right, depth, add);
        }
    }
}

/* Dot products of `rows` rows of `a` with `lines` dense columns of `b`, `apart` columns apart. */
INLINE void dot_lines(bool half, int rows, int lines, struct cpu_tile c, struct cpu_tile a,
                      struct cpu_matrix b, int64_t apart, int64_t depth)
{
    vec sums[STREAM_ROWS][STREAM_LINES] = {0};
    int64_t step = apart * b.col_stride;
    int64_t ahead = cpu_div_up(STREAM_AHEAD, depth) * b.col_stride;
    int64_t k = 0;
    for (; k + LANES <= depth; k += LANES) {
        UNROLLED
        for (int j = 0; j < lines; j++) {
            if (k % CPU_LANES == 0)
                prefetch(b.data, (j * step + k + ahead) * (half ? 2 : 4));
            vec line = v_read(half, b.data, j * step + k);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][j] = v_fma(v_load(a.data + i * a.stride + k), line, sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < lines; j++)
            if (k < depth)
                sums[i][j] += v_first(v_load(a.data + i * a.stride + k), depth - k, 0) *
                              v_read_some(half, b.data, j * step + k, depth - k);
        vec totals = v_sum_four(sums[i]);
        UNROLLED
        for (int j = 0; j < lines; j++)
            c.data[i * c.stride + j * apart] += totals[j * LANES / 4];
    }
}

/* Adds `lines` dense rows of `b`, scaled by elements of `a`, to `rows` rows of `c`. */
INLINE void add_lines(bool half, int rows, int lines, struct cpu_tile c, struct cpu_tile a,
                      struct cpu_matrix b, int64_t cols)
{
    vec factors[STREAM_ROWS][STREAM_LINES];
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < lines; j++)
            factors[i][j] = v_splat(a.data[i * a.stride + j]);
    }
    int64_t ahead = cpu_div_up(STREAM_AHEAD, cols) * STREAM_LINES;
    for (int64_t col = 0; col < cols; col += LANES) {
        vec line[STREAM_LINES];
        UNROLLED
        for (int j = 0; j < lines; j++)
            prefetch(b.data, ((j + ahead) * b.row_stride + col) * (half ? 2 : 4));
        UNROLLED
        for (int j = 0; j < lines; j++)
            line[j] = col + LANES <= cols
                          ? v_read(half, b.data, j * b.row_stride + col)
                          : v_read_some(half, b.data, j * b.row_stride + col, cols - col);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            float *to = c.data + i * c.stride + col;
            vec sum = v_load(to);
            UNROLLED
            for (int j = 0; j < lines; j++)
                sum = v_fma(factors[i][j], line[j], sum);
            v_store(to, sum);
        }
    }
}

/* Each line of `b` comes from memory for the first rows, and from the cache for the rest. */
INLINE void dot_all_rows(bool half, int lines, struct cpu_tile c, struct cpu_tile a,
                         struct cpu_matrix b, int64_t rows, int64_t apart, int64_t depth)
{
    int64_t row = 0;
    for (; row + STREAM_ROWS <= rows; row += STREAM_ROWS)
        dot_lines(half, STREAM_ROWS, lines, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b,
                  apart, depth);
    for (; row < rows; row++)
        dot_lines(half, 1, lines, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b, apart, depth);
}

INLINE void add_all_rows(bool half, int lines, struct cpu_tile c, struct cpu_tile a,
                         struct cpu_matrix b, int64_t rows, int64_t cols)
{
    int64_t row = 0;
    for (; row + STREAM_ROWS <= rows; row += STREAM_ROWS)
        add_lines(half, STREAM_ROWS, lines, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b,
                  cols);
    for (; row < rows; row++)
        add_lines(half, 1, lines, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b, cols);
}

/* Columns that are read side by side lie far apart, so that the processor sees a few long
 * sequential streams, which is what it prefetches best. */
INLINE void stream_columns(bool half, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                           int64_t rows, int64_t cols, int64_t depth)
{
    int64_t apart = cols / STREAM_LINES;
    for (int64_t col = 0; col < apart; col++)
        dot_all_rows(half, STREAM_LINES, cpu_tile_at(c, 0, col), a, cpu_matrix_at(b, 0, col), rows,
                     apart, depth);
    for (int64_t col = apart * STREAM_LINES; col < cols; col++)
        dot_all_rows(half, 1, cpu_tile_at(c, 0, col), a, cpu_matrix_at(b, 0, col), rows, 0, depth);
}

INLINE void stream_rows(bool half, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                        int64_t rows, int64_t cols, int64_t depth)
{
    int64_t k = 0;
    for (; k + STREAM_LINES <= depth; k += STREAM_LINES)
        add_all_rows(half, STREAM_LINES, c, cpu_tile_at(a, 0, k), cpu_matrix_at(b, k, 0), rows,
                     cols);
    for (; k < depth; k++)
        add_all_rows(half, 1, c, cpu_tile_at(a, 0, k), cpu_matrix_at(b, k, 0), rows, cols);
}

static TARGET void stream(struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b, int64_t rows,
                          int64_t cols, int64_t depth)
{
    if (b.row_stride == 1 && b.dtype == IR_F16)
        stream_columns(true, c, a, b, rows, cols, depth);
    else if (b.row_stride == 1)
        stream_columns(false, c, a, b, rows, cols, depth);
    else if (b.dtype == IR_F16)
        stream_rows(true, c, a, b, rows, cols, depth);
    else
        stream_rows(false, c, a, b, rows, cols, depth);
}

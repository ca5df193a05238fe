/* Streamed products whose lines are short and fp16, as the keys and values of one head are. There
 * `stream` would spend most of its time on adding up lanes, and on sums that lie in memory. `rows`
 * and `vectors` are constants wherever they are used. */

enum {
    HALF_BYTES = 2,
    LONGEST_SHORT_LINE = 256,
    SHORT_LINES_AHEAD = 24, /* For prefetching. */
    MIXED_VECTORS = 4,      /* Of each row of `c`, held in registers. */
};

/* The products with four columns, a quarter of a vector apart. Each column's partial sums are in
 * every fourth lane. A column past the last repeats that. */
INLINE void dot_four(int rows, vec sums[STREAM_ROWS], struct cpu_tile a, struct cpu_matrix b,
                     int64_t col, int64_t cols, int64_t depth)
{
    int64_t first[4];
    vec four[STREAM_ROWS][4] = {0};
    UNROLLED
    for (int j = 0; j < 4; j++)
        first[j] = ir_min(col + j * LANES / 4, cols - 1) * b.col_stride;
    for (int64_t k = 0; k < depth; k += LANES) {
        UNROLLED
        for (int j = 0; j < 4; j++) {
            vec line = v_read(true, b.data, first[j] + k);
            UNROLLED
            for (int i = 0; i < rows; i++)
                four[i][j] = v_fma(v_load(a.data + i * a.stride + k), line, four[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++)
        sums[i] = v_halve(false, v_halve(false, four[i][0], four[i][2]),
                          v_halve(false, four[i][1], four[i][3]));
}

/* Where the lines are columns: a vector of dot products at a time. */
INLINE void dot_short_lines(int rows, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                            int64_t cols, int64_t depth)
{
    for (int64_t col = 0; col < cols; col += LANES) {
        for (int64_t ahead = col + SHORT_LINES_AHEAD; ahead < col + SHORT_LINES_AHEAD + LANES;
             ahead++)
            cpu_prefetch_bytes((const char *)b.data + ahead * b.col_stride * HALF_BYTES,
                               depth * HALF_BYTES);
        vec sums[LANES / 4][STREAM_ROWS];
        for (int j = 0; j < LANES / 4; j++)
            dot_four(rows, sums[j], a, b, col + j, cols, depth);
        UNROLLED
        for (int i = 0; i < rows; i++) {
            UNROLLED
            for (int count = LANES / 8; count > 0; count /= 2) {
                UNROLLED
                for (int j = 0; j < count; j++)
                    sums[j][i] = v_halve(false, sums[j][i], sums[j + count][i]);
            }
            float *to = c.data + i * c.stride + col;
            v_store(to, v_load(to) + sums[0][i]);
        }
    }
}

/* Where the lines are rows: some vectors of each row of `c`. */
INLINE void mix_short_lines(int rows, int vectors, struct cpu_tile c, struct cpu_tile a,
                            struct cpu_matrix b, int64_t depth)
{
    vec sums[STREAM_ROWS][MIXED_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k++) {
        cpu_prefetch_bytes((const char *)b.data +
                               (k + SHORT_LINES_AHEAD) * b.row_stride * HALF_BYTES,
                           (int64_t)vectors * LANES * HALF_BYTES);
        UNROLLED
        for (int64_t j = 0; j < vectors; j++) {
            vec line = v_read(true, b.data, k * b.row_stride + j * LANES);
            UNROLLED
            for (int i = 0; i < rows; i++)
                sums[i][j] = v_fma(v_splat(a.data[i * a.stride + k]), line, sums[i][j]);
        }
    }
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < vectors; j++) {
            float *to = c.data + i * c.stride + j * LANES;
            v_store(to, v_load(to) + sums[i][j]);
        }
    }
}

INLINE void stream_short_rows(int rows, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                              int64_t cols, int64_t depth)
{
    if (b.row_stride == 1) {
        dot_short_lines(rows, c, a, b, cols, depth);
        return;
    }
    int64_t col = 0, width = (int64_t)MIXED_VECTORS * LANES;
    for (; col + width <= cols; col += width)
        mix_short_lines(rows, MIXED_VECTORS, cpu_tile_at(c, 0, col), a, cpu_matrix_at(b, 0, col),
                        depth);
    for (; col < cols; col += LANES)
        mix_short_lines(rows, 1, cpu_tile_at(c, 0, col), a, cpu_matrix_at(b, 0, col), depth);
}

static TARGET void stream_short(struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                                int64_t rows, int64_t cols, int64_t depth,
                                enum cpu_prefetch_strategy strategy)
{
    int64_t length = b.row_stride == 1 ? depth : cols, row = 0;
    if (length % LANES || length > LONGEST_SHORT_LINE || b.dtype != IR_F16) {
        stream(c, a, b, rows, cols, depth, strategy);
        return;
    }
    UNROLLED
    for (int count = STREAM_ROWS; count > 0; count--)
        for (; row + count <= rows; row += count)
            stream_short_rows(count, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b, cols,
                              depth);
}

/* Kernels for matrix products. */

enum {
    PANEL_COLS = PANEL_VECTORS * LANES,
    TRICKLE_DEPTH = 16,  /* Steps of a blocked product between prefetches. */
    STREAM_ROWS = 2,     /* Rows of `a` that share each read of `b`. */
    SHORT_LINE = 512,    /* Up to this many elements, lines are prefetched, */
    STREAM_AHEAD = 1024, /* this many elements ahead. */
    STREAM_LINES = 4,    /* Rows or columns of `b` that are read side by side. */
};

/* Goes through a prefetch a few cache lines at a time. Many at once would stall the arithmetic. */
struct trickle {
    const struct cpu_runs *runs, *end;
    int64_t run, byte;
    int64_t lines_at_a_time;
};

INLINE struct trickle trickle_start(const struct cpu_prefetch *prefetch, int64_t times)
{
    int64_t lines = 0;
    for (int i = 0; i < prefetch->count; i++)
        lines += prefetch->at[i].count * cpu_div_up(prefetch->at[i].run_bytes, CPU_LINE_BYTES);
    return (struct trickle){prefetch->at, prefetch->at + prefetch->count,
                            .lines_at_a_time = cpu_div_up(lines, times)};
}

INLINE void trickle(struct trickle *t)
{
    for (int64_t line = 0; line < t->lines_at_a_time && t->runs < t->end; line++) {
        cpu_prefetch_line(t->runs->first + t->run * t->runs->stride_bytes + t->byte);
        if ((t->byte += CPU_LINE_BYTES) < t->runs->run_bytes)
            continue;
        t->byte = 0;
        if (++t->run == t->runs->count) {
            t->run = 0;
            t->runs++;
        }
    }
}

/* The heart of a blocked product: `rows` by PANEL_COLS sums, held in registers. */
INLINE void multiply_panel(int rows, struct cpu_tile c, const float *a, const float *b,
                           int64_t depth, bool add, struct trickle *next)
{
    vec sums[PANEL_ROWS][PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < depth;) {
        trickle(next);
        for (int64_t end = cpu_min(k + TRICKLE_DEPTH, depth); k < end; k++) {
            UNROLLED
            for (int64_t i = 0; i < rows; i++) {
                vec factor = v_splat(a[i * CPU_BLOCK_STRIDE + k]);
                UNROLLED
                for (int64_t j = 0; j < PANEL_VECTORS; j++)
                    sums[i][j] = v_fma(factor, v_load(b + k * PANEL_COLS + j * LANES), sums[i][j]);
            }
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

static TARGET void multiply(struct cpu_tile c, const float *a, const float *b, int64_t rows,
                            int64_t cols, int64_t depth, bool add,
                            const struct cpu_prefetch *prefetch)
{
    int64_t panel_count = cpu_div_up(rows, PANEL_ROWS) * cpu_div_up(cols, PANEL_COLS);
    struct trickle next = trickle_start(prefetch, panel_count * cpu_div_up(depth, TRICKLE_DEPTH));
    for (int64_t col = 0; col < cols; col += PANEL_COLS) {
        for (int64_t row = 0; row < rows; row += PANEL_ROWS) {
            struct cpu_tile to = cpu_tile_at(c, row, col);
            const float *left = a + row * CPU_BLOCK_STRIDE;
            const float *right = b + col * depth;
            if (rows - row > PANEL_ROWS * 2 / 3)
                multiply_panel(PANEL_ROWS, to, left, right, depth, add, &next);
            else if (rows - row > PANEL_ROWS / 3)
                multiply_panel(PANEL_ROWS * 2 / 3, to, left, right, depth, add, &next);
            else
                multiply_panel(PANEL_ROWS / 3, to, left, right, depth, add, &next);
        }
    }
}

/* One step of a streamed product: `rows` rows of `a`, with `lines` dense lines of `b`. The first
 * three fields are constants wherever it is used, so each use compiles to a loop of its own. */
struct step {
    bool half;
    int rows, lines;
    int64_t length; /* Of a line. */
    int64_t apart;  /* The lines are this many lines apart. */
};

/* Where the lines are columns: a dot product for each element of `c`. */
INLINE void dot_lines(struct step step, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b)
{
    vec sums[STREAM_ROWS][STREAM_LINES] = {0};
    int64_t k = 0;
    for (; k + LANES <= step.length; k += LANES) {
        UNROLLED
        for (int j = 0; j < step.lines; j++) {
            vec line = v_read(step.half, b.data, j * step.apart * b.col_stride + k);
            UNROLLED
            for (int i = 0; i < step.rows; i++)
                sums[i][j] = v_fma(v_load(a.data + i * a.stride + k), line, sums[i][j]);
        }
    }
    int64_t rest = step.length - k;
    UNROLLED
    for (int i = 0; i < step.rows; i++) {
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            if (rest)
                sums[i][j] +=
                    v_first(v_load(a.data + i * a.stride + k), rest, 0) *
                    v_read_some(step.half, b.data, j * step.apart * b.col_stride + k, rest);
        vec totals = v_sum_four(sums[i]);
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            c.data[i * c.stride + j * step.apart] += totals[j * LANES / 4];
    }
}

/* Where the lines are rows: adds them to the rows of `c`, scaled by elements of `a`. */
INLINE void add_lines(struct step step, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b)
{
    vec factors[STREAM_ROWS][STREAM_LINES];
    UNROLLED
    for (int i = 0; i < step.rows; i++) {
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            factors[i][j] = v_splat(a.data[i * a.stride + j * step.apart]);
    }
    for (int64_t col = 0; col < step.length; col += LANES) {
        vec line[STREAM_LINES];
        int64_t rest = step.length - col;
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            line[j] = rest >= LANES ? v_read(step.half, b.data, j * step.apart * b.row_stride + col)
                                    : v_read_some(step.half, b.data,
                                                  j * step.apart * b.row_stride + col, rest);
        UNROLLED
        for (int i = 0; i < step.rows; i++) {
            float *to = c.data + i * c.stride + col;
            vec sum = v_load(to);
            UNROLLED
            for (int j = 0; j < step.lines; j++)
                sum = v_fma(factors[i][j], line[j], sum);
            v_store(to, sum);
        }
    }
}

INLINE void take_step(bool by_columns, struct step step, struct cpu_tile c, struct cpu_tile a,
                      struct cpu_matrix b, int64_t row, int64_t line)
{
    if (by_columns)
        dot_lines(step, cpu_tile_at(c, row, line), cpu_tile_at(a, row, 0),
                  cpu_matrix_at(b, 0, line));
    else
        add_lines(step, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, line),
                  cpu_matrix_at(b, line, 0));
}

/* The lines come from memory for the first rows, and from the cache for the rest. */
INLINE void step_down_rows(bool by_columns, struct step step, struct cpu_tile c, struct cpu_tile a,
                           struct cpu_matrix b, int64_t rows, int64_t line)
{
    int64_t row = 0;
    for (step.rows = STREAM_ROWS; row + STREAM_ROWS <= rows; row += STREAM_ROWS)
        take_step(by_columns, step, c, a, b, row, line);
    for (step.rows = 1; row < rows; row++)
        take_step(by_columns, step, c, a, b, row, line);
}

INLINE void prefetch_lines(struct step step, const char *lines, int64_t stride, int64_t line)
{
    int64_t size = step.half ? 2 : 4;
    for (int j = 0; j < STREAM_LINES; j++)
        cpu_prefetch_bytes(lines + (line + j * step.apart) * stride * size, step.length * size);
}

/* Lines that are read side by side lie far apart, so the processor sees a few long sequential
 * streams. Its own prefetcher follows those best, and hints would only slow it. Short lines mean
 * gaps or a small matrix, where it does need them. */
INLINE void stream_lines(bool by_columns, bool half, struct cpu_tile c, struct cpu_tile a,
                         struct cpu_matrix b, int64_t rows, int64_t cols, int64_t depth)
{
    int64_t line_count = by_columns ? cols : depth,
            stride = by_columns ? b.col_stride : b.row_stride;
    struct step step = {half, .length = by_columns ? depth : cols,
                        .apart = line_count / STREAM_LINES};
    int64_t ahead = STREAM_AHEAD / step.length;
    int64_t prefetched = step.length <= SHORT_LINE ? 0 : step.apart;
    step.lines = STREAM_LINES;
    for (int64_t line = 0; line < step.apart; line++) {
        for (; prefetched < cpu_min(line + ahead, step.apart); prefetched++)
            prefetch_lines(step, b.data, stride, prefetched);
        step_down_rows(by_columns, step, c, a, b, rows, line);
    }
    step.lines = 1;
    for (int64_t line = step.apart * STREAM_LINES; line < line_count; line++)
        step_down_rows(by_columns, step, c, a, b, rows, line);
}

static TARGET void stream(struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b, int64_t rows,
                          int64_t cols, int64_t depth)
{
    if (b.row_stride == 1 && b.dtype == IR_F16)
        stream_lines(true, true, c, a, b, rows, cols, depth);
    else if (b.row_stride == 1)
        stream_lines(true, false, c, a, b, rows, cols, depth);
    else if (b.dtype == IR_F16)
        stream_lines(false, true, c, a, b, rows, cols, depth);
    else
        stream_lines(false, false, c, a, b, rows, cols, depth);
}

/* Kernels for matrix products. */
#include "runtime/cpu/kernels/trickle.h"

enum {
    PANEL_COLS = PANEL_VECTORS * LANES,
    PATCH_ROWS = 6,
    TRICKLE_DEPTH = 32,  /* Steps of a blocked product between prefetches. */
    STREAM_ROWS = 3,     /* Rows of `a` that share each read of `b`. */
    SHORT_LINE = 512,    /* Up to this many elements, whole lines are prefetched, */
    STREAM_AHEAD = 1024, /* this many elements ahead. */
    STREAM_LINES = 4,    /* Rows or columns of `b` that are read side by side, */
    WIDE_LINES = 8,      /* or this many at the wide strategy. */
    WIDE_HINT_BYTES = 1024,
    FAR_HINT_BYTES = 8192,
    PAGE_BYTES = 4096, /* The processor's own prefetcher stops at the end of one. */
};

/* The sums that a blocked product holds in registers. Both fields are constants wherever it is
 * used. */
struct patch {
    int rows, vectors;
};

/* A block's operands, and how they are multiplied. */
struct factors {
    struct cpu_tile a;
    struct cpu_panels b;
    int64_t rows, depth;
    bool add;
};

INLINE void add_products(struct patch patch, vec *sums, const float *const *a, int64_t k,
                         const float *b, int64_t panel_stride)
{
    UNROLLED
    for (int64_t i = 0; i < patch.rows; i++) {
        vec factor = v_splat(a[i][k]);
        UNROLLED
        for (int64_t j = 0; j < patch.vectors; j++) {
            const float *line = b + j / PANEL_VECTORS * panel_stride + j % PANEL_VECTORS * LANES;
            sums[i * patch.vectors + j] = v_fma(factor, v_load(line), sums[i * patch.vectors + j]);
        }
    }
}

/* The heart of a blocked product. Meanwhile the patches of a block share out the fetching of the
 * packed panels that follow theirs, since a deep operand outgrows the L2 cache. */
INLINE void multiply_patch(struct patch patch, struct cpu_tile c, const struct factors *f,
                           int64_t row, struct trickle *next)
{
    vec sums[PATCH_ROWS * PATCH_VECTORS] = {0};
    bool add = f->add;
    const float *a[PATCH_ROWS], *b = f->b.data;
    UNROLLED
    for (int64_t i = 0; i < patch.rows; i++)
        a[i] = f->a.data + ir_min(row + i, f->rows - 1) * f->a.stride;
    int64_t stride = f->b.stride, panel_stride = f->b.panel_stride;
    int64_t bytes_per_step = patch.vectors * (int64_t)sizeof(vec);
    const char *coming =
        (const char *)b + bytes_per_step * f->depth * (CPU_BLOCK_ROWS + row) / CPU_BLOCK_ROWS;
    for (int64_t k = 0; k < f->depth;) {
        trickle(next);
        for (int64_t end = ir_min(f->depth, k + TRICKLE_DEPTH); k < end; k++, b += stride) {
            cpu_prefetch_line(coming + k * (bytes_per_step * patch.rows / CPU_BLOCK_ROWS));
            add_products(patch, sums, a, k, b, panel_stride);
        }
    }
    UNROLLED
    for (int64_t i = 0; i < patch.rows; i++) {
        UNROLLED
        for (int64_t j = 0; j < patch.vectors; j++) {
            float *to = c.data + (row + i) * c.stride + j * LANES;
            vec sum = sums[i * patch.vectors + j];
            v_store(to, add ? v_load(to) + sum : sum);
        }
    }
}

INLINE void multiply_columns(int vectors, struct cpu_tile c, const struct factors *f,
                             struct trickle *next)
{
    for (int64_t row = 0; row < f->rows; row += PATCH_ROWS) {
        if (f->rows - row > 4)
            multiply_patch((struct patch){PATCH_ROWS, vectors}, c, f, row, next);
        else if (f->rows - row > 2)
            multiply_patch((struct patch){4, vectors}, c, f, row, next);
        else
            multiply_patch((struct patch){2, vectors}, c, f, row, next);
    }
}

/* A function for each width, so that each has all the registers to itself. */
#define MULTIPLY_COLUMNS(vectors)                                         \
    static TARGET __attribute__((noinline)) void multiply_##vectors(      \
        struct cpu_tile c, const struct factors *f, struct trickle *next) \
    {                                                                     \
        if ((vectors) <= PATCH_VECTORS)                                   \
            multiply_columns(vectors, c, f, next);                        \
    }

MULTIPLY_COLUMNS(1)
MULTIPLY_COLUMNS(2)
MULTIPLY_COLUMNS(3)
MULTIPLY_COLUMNS(4)

static TARGET void multiply(struct cpu_tile c, struct cpu_tile a, struct cpu_panels b, int64_t rows,
                            int64_t cols, int64_t depth, bool add,
                            const struct cpu_prefetch *prefetch)
{
    static void (*const by_width[])(struct cpu_tile, const struct factors *, struct trickle *) = {
        multiply_1, multiply_2, multiply_3, multiply_4};
    int64_t patches = ir_div_up(rows, PATCH_ROWS) * ir_div_up(cols, PATCH_VECTORS * (int64_t)LANES);
    struct trickle next = trickle_start(prefetch, patches * ir_div_up(depth, TRICKLE_DEPTH));
    struct factors f = {a, b, rows, depth, add};
    for (int64_t col = 0; col < cols; col += PATCH_VECTORS * (int64_t)LANES) {
        f.b.data = b.data + col / PANEL_COLS * b.panel_stride;
        by_width[ir_min(ir_div_up(cols - col, LANES), PATCH_VECTORS) - 1](cpu_tile_at(c, 0, col),
                                                                          &f, &next);
    }
}

/* One step of a streamed product: `rows` rows of `a`, with `lines` dense lines of `b`. The first
 * four fields are constants wherever it is used, so each use compiles to a loop of its own. */
struct step {
    bool by_columns, half;
    int rows, lines;
    int hint_bytes;         /* How far ahead each line is prefetched, or 0. */
    int64_t length;         /* Of a line. */
    int64_t at[WIDE_LINES]; /* Which lines they are. */
};

INLINE void dot_vectors(struct step step, vec sums[][WIDE_LINES], struct cpu_tile a,
                        struct cpu_matrix b, int64_t k)
{
    UNROLLED
    for (int j = 0; j < step.lines; j++) {
        vec line = v_read(step.half, b.data, step.at[j] * b.col_stride + k);
        UNROLLED
        for (int i = 0; i < step.rows; i++)
            sums[i][j] = v_fma(v_load(a.data + i * a.stride + k), line, sums[i][j]);
    }
}

/* Where the lines are columns: a dot product for each element of `c`. */
INLINE void dot_lines(struct step step, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b)
{
    vec sums[STREAM_ROWS][WIDE_LINES] = {0};
    int64_t size = step.half ? 2 : 4, per_fetch = CPU_LINE_BYTES / size, k = 0;
    for (; step.hint_bytes && k + per_fetch <= step.length; k += per_fetch) {
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            cpu_prefetch_line((const char *)b.data + (step.at[j] * b.col_stride + k) * size +
                              step.hint_bytes);
        UNROLLED
        for (int64_t part = 0; part < per_fetch; part += LANES)
            dot_vectors(step, sums, a, b, k + part);
    }
    for (; k + LANES <= step.length; k += LANES)
        dot_vectors(step, sums, a, b, k);
    int64_t rest = step.length - k;
    UNROLLED
    for (int i = 0; i < step.rows; i++) {
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            if (rest)
                sums[i][j] += v_first(v_load(a.data + i * a.stride + k), rest, 0) *
                              v_read_some(step.half, b.data, step.at[j] * b.col_stride + k, rest);
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            c.data[i * c.stride + step.at[j]] += v_sum_four(sums[i] + j - j % 4)[j % 4 * LANES / 4];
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
            factors[i][j] = v_splat(a.data[i * a.stride + step.at[j]]);
    }
    for (int64_t col = 0; col < step.length; col += LANES) {
        vec line[STREAM_LINES];
        int64_t rest = step.length - col;
        UNROLLED
        for (int j = 0; j < step.lines; j++)
            line[j] = rest >= LANES
                          ? v_read(step.half, b.data, step.at[j] * b.row_stride + col)
                          : v_read_some(step.half, b.data, step.at[j] * b.row_stride + col, rest);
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

/* The lines come from memory for the first rows, and from the cache for the rest. */
INLINE void step_down_rows(struct step step, struct cpu_tile c, struct cpu_tile a,
                           struct cpu_matrix b, int64_t rows)
{
    int64_t row = 0;
    UNROLLED
    for (step.rows = STREAM_ROWS; step.rows > 0; step.rows--) {
        for (; row + step.rows <= rows; row += step.rows) {
            if (step.by_columns)
                dot_lines(step, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b);
            else
                add_lines(step, cpu_tile_at(c, row, 0), cpu_tile_at(a, row, 0), b);
        }
    }
}

/* The lines are cut into parts that are read side by side, so the processor sees a few long
 * sequential streams. Short lines mean gaps or a small matrix, where its own prefetcher needs help.
 * Hinted streams start at different lines of their parts, and wrap around: the parts are often
 * whole pages apart, and would otherwise all wait for a new page at once. */
INLINE void stream_lines(struct step step, struct cpu_tile c, struct cpu_tile a,
                         struct cpu_matrix b, int64_t rows, int64_t cols, int64_t depth)
{
    int64_t line_count = step.by_columns ? cols : depth, size = step.half ? 2 : 4;
    int64_t stride_bytes = (step.by_columns ? b.col_stride : b.row_stride) * size;
    step.length = step.by_columns ? depth : cols;
    int64_t part = line_count / step.lines, rest = part * step.lines;
    int64_t ahead = STREAM_AHEAD / step.length;
    int64_t prefetched = step.length <= SHORT_LINE && !step.hint_bytes ? 0 : part;
    int64_t stagger =
        step.hint_bytes && part >= step.lines && part * stride_bytes % (PAGE_BYTES / 2) == 0;
    for (int64_t line = 0; line < part; line++) {
        for (; prefetched < ir_min(line + ahead, part); prefetched++)
            for (int j = 0; j < step.lines; j++)
                cpu_prefetch_bytes((const char *)b.data + (j * part + prefetched) * stride_bytes,
                                   step.length * size);
        UNROLLED
        for (int j = 0; j < step.lines; j++) {
            int64_t within = line + stagger * (step.lines - 1 - j);
            step.at[j] = j * part + (within < part ? within : within - part);
        }
        step_down_rows(step, c, a, b, rows);
    }
    step.lines = 1;
    step.hint_bytes = 0;
    for (step.at[0] = rest; step.at[0] < line_count; step.at[0]++)
        step_down_rows(step, c, a, b, rows);
}

INLINE void stream_as(bool half, struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b,
                      int64_t rows, int64_t cols, int64_t depth,
                      enum cpu_prefetch_strategy strategy)
{
    int hint_bytes = strategy == CPU_PREFETCH_WIDE ? WIDE_HINT_BYTES : 0;
    struct step by_rows = {false, half, .lines = STREAM_LINES};
    struct step by_columns = {true, half, .lines = STREAM_LINES, .hint_bytes = hint_bytes};
    struct step wide = {true, half, .lines = WIDE_LINES, .hint_bytes = WIDE_HINT_BYTES};
    struct step far = {true, half, .lines = 1, .hint_bytes = FAR_HINT_BYTES};
    if (b.row_stride != 1)
        stream_lines(by_rows, c, a, b, rows, cols, depth);
    else if (strategy == CPU_PREFETCH_WIDE && rows == 1)
        stream_lines(wide, c, a, b, 1, cols, depth);
    else if (strategy == CPU_PREFETCH_FAR && rows == 1)
        stream_lines(far, c, a, b, 1, cols, depth);
    else
        stream_lines(by_columns, c, a, b, rows, cols, depth);
}

static TARGET void stream(struct cpu_tile c, struct cpu_tile a, struct cpu_matrix b, int64_t rows,
                          int64_t cols, int64_t depth, enum cpu_prefetch_strategy strategy)
{
    if (b.dtype == IR_F16)
        stream_as(true, c, a, b, rows, cols, depth, strategy);
    else
        stream_as(false, c, a, b, rows, cols, depth, CPU_PREFETCH_PLAIN);
}

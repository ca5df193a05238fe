/* Kernels that read a conv's windows. A vector of places covers one row of the output or several.
 * What a tap sees of each such row is evenly spaced in the input, so it takes one masked load. That
 * is worked out once for a tap, and then serves every channel. */

/* Lane i of the mask stands for element base + i * stride of a plane. */
struct tap {
    int count;
    int64_t stride, lowest_base, highest_base;
    int64_t bases[LANES];
    ivec masks[LANES];
};

/* The first of a vector's places. */
struct places {
    int64_t down, across, count;
};

INLINE struct places places_at(const struct cpu_windows *w, int64_t col, int64_t end)
{
    return (struct places){col / w->across.places, col % w->across.places,
                           ir_min(LANES, end - col)};
}

INLINE void add_run(struct tap *tap, int64_t base, int64_t first_lane, int64_t end_lane)
{
    ivec mask = (ivec)v_first((vec) ~(ivec){0}, end_lane, 0) &
                ~(ivec)v_first((vec) ~(ivec){0}, first_lane, 0);
    if (tap->count > 0 && tap->bases[tap->count - 1] == base) {
        tap->masks[tap->count - 1] |= mask;
        return;
    }
    tap->lowest_base = tap->count ? ir_min(tap->lowest_base, base) : base;
    tap->highest_base = tap->count ? ir_max(tap->highest_base, base) : base;
    tap->bases[tap->count] = base;
    tap->masks[tap->count++] = mask;
}

INLINE void find_tap(struct tap *tap, const struct cpu_windows *w, struct places at,
                     int64_t tap_down, int64_t tap_across)
{
    int64_t stride = tap->stride = w->across.stride, width = w->across.size;
    tap->count = 0;
    tap->lowest_base = tap->highest_base = 0;
    for (int64_t lane = 0, run; lane < at.count; lane += run, at.down++, at.across = 0) {
        run = ir_min(at.count - lane, w->across.places - at.across);
        int64_t y = w->down.origin + at.down * w->down.stride + tap_down * w->down.dilation;
        int64_t x = w->across.origin + at.across * stride + tap_across * w->across.dilation;
        if (y < 0 || y >= w->down.size || x >= width)
            continue;
        int64_t first = x >= 0 ? 0 : stride == 1 ? -x : ir_div_up(-x, stride);
        int64_t end = x + (run - 1) * stride < width ? run
                      : stride == 1                  ? width - x
                                                     : ir_div_up(width - x, stride);
        if (first < end)
            add_run(tap, y * width + x - lane * stride, lane + first, lane + end);
    }
}

/* The even lanes of a, then those of b: a zip, repeated until one more would undo it. */
INLINE vec v_even(vec a, vec b)
{
    UNROLLED
    for (int width = 1; width < LANES; width *= 2) {
        vec low = v_zip_low(a, b);
        b = v_zip_high(a, b);
        a = low;
    }
    return a;
}

static TARGET vec read_tap_by_lanes(const struct tap *tap, const float *plane)
{
    float lanes[LANES] = {0};
    for (int run = 0; run < tap->count; run++)
        for (int lane = 0; lane < LANES; lane++)
            if (tap->masks[run][lane])
                lanes[lane] = plane[tap->bases[run] + lane * tap->stride];
    return v_load(lanes);
}

/* `start` is where the plane lies among `total` elements, which a whole load must not leave. */
INLINE vec read_tap(const struct tap *tap, const float *planes, int64_t start, int64_t total)
{
    if (tap->stride > 2 || start + tap->lowest_base < 0 ||
        start + tap->highest_base + LANES * tap->stride > total)
        return read_tap_by_lanes(tap, planes + start);
    ivec seen = {0};
    for (int run = 0; run < tap->count; run++) {
        const float *from = planes + (start + tap->bases[run]);
        vec line = tap->stride == 1 ? v_load(from) : v_even(v_load(from), v_load(from + LANES));
        seen |= (ivec)line & tap->masks[run];
    }
    return (vec)seen;
}

static TARGET void load_windows(struct cpu_tile to, const float *planes,
                                const struct cpu_windows *w, struct cpu_window_range range)
{
    int64_t taps = w->down.taps * w->across.taps, plane = w->down.size * w->across.size;
    int64_t total = w->channels * plane;
    for (int64_t col = 0; col < range.cols; col += LANES) {
        struct places at = places_at(w, range.col + col, range.col + range.cols);
        int64_t channel = range.row / taps, down = range.row % taps / w->across.taps;
        int64_t across = range.row % w->across.taps;
        for (int64_t first = 0; first < ir_min(taps, range.rows); first++) {
            struct tap tap;
            find_tap(&tap, w, at, down, across);
            for (int64_t row = first, start = channel * plane; row < range.rows;
                 row += taps, start += plane)
                v_store(to.data + row * to.stride + col, read_tap(&tap, planes, start, total));
            if (++across == w->across.taps)
                across = 0, down++;
            if (down == w->down.taps)
                down = 0, channel++;
        }
    }
}

static TARGET void depthwise(struct cpu_tile c, struct cpu_tile filters, int64_t first_tap,
                             int64_t tap_count, const float *planes, const struct cpu_windows *w,
                             struct cpu_window_range range)
{
    int64_t plane = w->down.size * w->across.size, total = w->channels * plane;
    int64_t starts[CPU_BLOCK_ROWS];
    for (int64_t row = 0; row < range.rows; row++)
        starts[row] = (range.row + row) / w->multiplier * plane;
    for (int64_t col = 0; col < range.cols; col += LANES) {
        struct places at = places_at(w, range.col + col, range.col + range.cols);
        int64_t down = first_tap / w->across.taps, across = first_tap % w->across.taps;
        for (int64_t k = 0; k < tap_count; k++) {
            struct tap tap;
            find_tap(&tap, w, at, down, across);
            for (int64_t row = 0; row < range.rows; row++) {
                float *sum = c.data + row * c.stride + col;
                v_store(sum, v_fma(v_splat(filters.data[row * filters.stride + k]),
                                   read_tap(&tap, planes, starts[row], total),
                                   first_tap + k ? v_load(sum) : (vec){0}));
            }
            if (++across == w->across.taps)
                across = 0, down++;
        }
    }
}

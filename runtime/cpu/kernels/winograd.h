/* The three transforms of Winograd's F(4x4, 3x3), with the points 0, 1, -1, 2, -2 and infinity, as
 * in Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Each is applied down a
 * square and then across it. Vectors run along the channels. */

enum { SIDE = CPU_SQUARE_PIXELS };

INLINE void transform_pixels(vec out[SIDE], const vec d[SIDE])
{
    vec even = v_fma(d[2], v_splat(-4), d[4]), odd = v_fma(d[1], v_splat(-4), d[3]);
    vec wide_even = d[4] - d[2], wide_odd = d[3] - d[1];
    out[0] = v_fma(d[0] - d[2], v_splat(4), wide_even);
    out[1] = even + odd;
    out[2] = even - odd;
    out[3] = v_fma(wide_odd, v_splat(2), wide_even);
    out[4] = v_fma(wide_odd, v_splat(-2), wide_even);
    out[5] = v_fma(wide_odd, v_splat(-4), d[5] - d[3]);
}

INLINE void transform_taps(vec out[SIDE], vec left, vec middle, vec right)
{
    vec even = (left + right) * (-1.0F / 6);
    vec wide_even = v_fma(right, v_splat(4), left) * (1.0F / 24);
    out[0] = left * 0.25F;
    out[1] = v_fma(middle, v_splat(-1.0F / 6), even);
    out[2] = v_fma(middle, v_splat(1.0F / 6), even);
    out[3] = v_fma(middle, v_splat(1.0F / 12), wide_even);
    out[4] = v_fma(middle, v_splat(-1.0F / 12), wide_even);
    out[5] = right;
}

INLINE void transform_sums(vec out[CPU_SQUARE_PLACES], const vec m[SIDE])
{
    vec even = m[1] + m[2], odd = m[1] - m[2], wide_even = m[3] + m[4], wide_odd = m[3] - m[4];
    out[0] = m[0] + even + wide_even;
    out[1] = v_fma(wide_odd, v_splat(2), odd);
    out[2] = v_fma(wide_even, v_splat(4), even);
    out[3] = v_fma(wide_odd, v_splat(8), odd) + m[5];
}

/* `pixels` has an entry for each point, and `offset` says where the results go in their tiles. */
INLINE void load_square_vector(const struct cpu_points *to, int64_t offset,
                               const float *const *pixels, int64_t col)
{
    vec half_way[SIDE][SIDE], line[SIDE], points[SIDE];
    for (int x = 0; x < SIDE; x++) {
        UNROLLED
        for (int y = 0; y < SIDE; y++)
            line[y] = v_load(pixels[y * SIDE + x] + col);
        transform_pixels(half_way[x], line);
    }
    for (int y = 0; y < SIDE; y++) {
        UNROLLED
        for (int x = 0; x < SIDE; x++)
            line[x] = half_way[x][y];
        transform_pixels(points, line);
        UNROLLED
        for (int x = 0; x < SIDE; x++)
            v_store(to->at[y * SIDE + x] + offset + col, points[x]);
    }
}

static TARGET void winograd_pixels(const struct cpu_points *to, struct cpu_matrix image,
                                   const struct cpu_windows *w, struct cpu_window_range range)
{
    static const float outside[CPU_SQUARE_DEPTH];
    int64_t per_line = ir_div_up(w->across.places, CPU_SQUARE_PLACES);
    for (int64_t row = 0; row < range.rows; row++) {
        int64_t top = w->down.origin + (range.row + row) / per_line * CPU_SQUARE_PLACES;
        int64_t left = w->across.origin + (range.row + row) % per_line * CPU_SQUARE_PLACES;
        const float *pixels[CPU_SQUARE_POINTS], **next = pixels;
        for (int64_t y = top; y < top + SIDE; y++) {
            for (int64_t x = left; x < left + SIDE; x++) {
                bool inside = y >= 0 && y < w->down.size && x >= 0 && x < w->across.size;
                int64_t at = (y * w->across.size + x) * image.row_stride + range.col;
                *next++ = inside ? (const float *)image.data + at : outside;
            }
        }
        for (int64_t col = 0; col < range.cols; col += LANES)
            load_square_vector(to, row * to->stride, pixels, col);
    }
}

static TARGET void winograd_filters(const struct cpu_points *to, int64_t offset,
                                    struct cpu_tile taps, int64_t channels, int64_t cols)
{
    for (int64_t channel = 0; channel < channels; channel++, taps.data += 9 * taps.stride) {
        for (int64_t col = 0; col < cols; col += LANES) {
            vec half_way[3][SIDE], points[SIDE];
            UNROLLED
            for (int64_t x = 0; x < 3; x++) {
                const float *top = taps.data + x * taps.stride + col;
                transform_taps(half_way[x], v_load(top), v_load(top + 3 * taps.stride),
                               v_load(top + 6 * taps.stride));
            }
            UNROLLED
            for (int y = 0; y < SIDE; y++) {
                transform_taps(points, half_way[0][y], half_way[1][y], half_way[2][y]);
                UNROLLED
                for (int x = 0; x < SIDE; x++)
                    v_store(to->at[y * SIDE + x] + offset + channel * PANEL_COLS + col, points[x]);
            }
        }
    }
}

static TARGET void winograd_results(struct cpu_tile to, const struct cpu_points *from,
                                    struct cpu_window_range range)
{
    int64_t width = range.rows * CPU_SQUARE_PLACES;
    for (int64_t row = 0; row < range.rows; row++) {
        for (int64_t col = 0; col < range.cols; col += LANES) {
            vec half_way[SIDE][CPU_SQUARE_PLACES], line[SIDE], places[CPU_SQUARE_PLACES];
            UNROLLED
            for (int x = 0; x < SIDE; x++) {
                UNROLLED
                for (int y = 0; y < SIDE; y++)
                    line[y] =
                        v_load(from->at[y * SIDE + x] + (range.row + row) * from->stride + col);
                transform_sums(half_way[x], line);
            }
            UNROLLED
            for (int y = 0; y < CPU_SQUARE_PLACES; y++) {
                UNROLLED
                for (int x = 0; x < SIDE; x++)
                    line[x] = half_way[x][y];
                transform_sums(places, line);
                UNROLLED
                for (int x = 0; x < CPU_SQUARE_PLACES; x++)
                    v_store(cpu_tile_at(to, y * width + row * CPU_SQUARE_PLACES + x, col).data,
                            places[x]);
            }
        }
    }
}

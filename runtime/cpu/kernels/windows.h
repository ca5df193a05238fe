/* Kernels that read windows from an image. Vectors run along its channels. */

/* The most places and vectors of channels whose results are held in registers. */
enum { SLIDE_PLACES = 3, SLIDE_VECTORS = 4 };

INLINE int64_t first_seen(const struct cpu_window_axis *axis, int64_t place)
{
    return axis->origin + place * axis->stride;
}

/* Part of a line of the image that may lie outside it. Kept out of line, as only borders come here.
 */
static TARGET void copy_clipped(float *to, const float *line, int64_t length, int64_t first,
                                int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        v_store(to + i, v_splat(0));
    int64_t start = ir_max(first, 0), end = ir_min(first + count, length);
    if (start < end)
        memcpy(to + (start - first), line + start, (size_t)(end - start) * sizeof *to);
}

/* It goes by runs of columns that are neighbours in the image: the channels of a tap, or where
 * there are no gaps, those of a whole row of taps. A run is copied in whole vectors, and the next
 * overwrites the excess. */
static TARGET void load_windows(struct cpu_tile to, struct cpu_matrix image,
                                const struct cpu_windows *w, struct cpu_window_range range)
{
    const float *pixels = image.data;
    int64_t pitch = image.row_stride, line = w->across.size * pitch;
    int64_t last_vector = w->down.size * line - pitch + w->channels - LANES;
    int64_t per_row = w->across.taps * w->channels;
    int64_t longest = w->across.dilation * pitch == w->channels ? per_row : w->channels;
    for (int64_t done = 0, count; done < range.cols; done += count) {
        int64_t col = range.col + done;
        count = ir_min(longest - col % longest, range.cols - done);
        int64_t tap_y = col / per_row * w->down.dilation;
        int64_t tap_x =
            col % per_row / w->channels * w->across.dilation * pitch + col % w->channels;
        int64_t down = range.row / w->across.places, across = range.row % w->across.places;
        for (int64_t row = 0; row < range.rows; row++) {
            float *run = to.data + row * to.stride + done;
            int64_t y = first_seen(&w->down, down) + tap_y;
            int64_t x = first_seen(&w->across, across) * pitch + tap_x;
            if (y < 0 || y >= w->down.size)
                copy_clipped(run, pixels, 0, 0, count);
            else if (x < 0 || x + count > line || y * line + x + count > last_vector)
                copy_clipped(run, pixels + y * line, line, x, count);
            else
                for (int64_t i = 0; i < count; i += LANES)
                    v_store(run + i, v_load(pixels + y * line + x + i));
            if (++across == w->across.places)
                across = 0, down++;
        }
    }
}

/* The taps of one axis that fall inside the image at a place. */
struct taps {
    int64_t first, count, pixel;
};

INLINE struct taps taps_inside(const struct cpu_window_axis *axis, int64_t place)
{
    struct taps taps = {0, axis->taps, first_seen(axis, place)};
    for (; taps.count > 0 && (taps.pixel < 0 || taps.pixel >= axis->size); taps.count--)
        taps.first++, taps.pixel += axis->dilation;
    while (taps.count > 0 &&
           (uint64_t)(taps.pixel + (taps.count - 1) * axis->dilation) >= (uint64_t)axis->size)
        taps.count--;
    return taps;
}

/* One place's window, as steps through the image and through the filters. */
struct window {
    const float *pixels, *filters;
    int64_t height, width;
    int64_t pixel_down, pixel_across, place_across, filter_down, filter_across;
};

/* Of `places` neighbours in a row, `vectors` of channels from `col` on; with `lanes`, only so many
 * channels. */
INLINE void combine_windows(bool maximum, int places, int vectors, int64_t lanes,
                            struct cpu_tile to, const struct window *w, int64_t col)
{
    vec results[SLIDE_PLACES][SLIDE_VECTORS];
    UNROLLED
    for (int i = 0; i < places * vectors; i++)
        results[i / vectors][i % vectors] = v_splat(maximum ? -INFINITY : 0);
    for (int64_t y = 0; y < w->height; y++) {
        const float *pixel = w->pixels + y * w->pixel_down + col;
        const float *filter = w->filters + y * w->filter_down + col;
        for (int64_t x = 0; x < w->width;
             x++, pixel += w->pixel_across, filter += w->filter_across) {
            UNROLLED
            for (int64_t i = 0; i < vectors; i++) {
                vec tap = maximum ? (vec){0} : v_load(filter + i * LANES);
                UNROLLED
                for (int64_t place = 0; place < places; place++) {
                    int64_t at = place * w->place_across + i * LANES;
                    vec seen = lanes ? v_read_some(false, pixel, at, lanes) : v_load(pixel + at);
                    vec *result = &results[place][i];
                    *result = maximum ? v_maximum(*result, seen) : (vec)v_fma(tap, seen, *result);
                }
            }
        }
    }
    UNROLLED
    for (int64_t i = 0; i < (int64_t)places * vectors; i++)
        v_store(cpu_tile_at(to, i / vectors, col + i % vectors * LANES).data,
                results[i / vectors][i % vectors]);
}

INLINE void combine_channels(bool maximum, int places, struct cpu_tile to, const struct window *w,
                             int64_t cols)
{
    int64_t col = 0;
    UNROLLED
    for (int vectors = SLIDE_VECTORS; vectors > 1; vectors /= 2)
        for (; col + vectors * (int64_t)LANES <= cols; col += vectors * (int64_t)LANES)
            combine_windows(maximum, places, vectors, 0, to, w, col);
    if (cols < LANES)
        combine_windows(maximum, places, 1, cols, to, w, 0);
    else /* The last vector may overlap the one before. */
        for (; col < cols; col += LANES)
            combine_windows(maximum, places, 1, 0, to, w, ir_min(col, cols - LANES));
}

INLINE void slide_with(bool maximum, struct cpu_tile to, struct cpu_tile filters,
                       struct cpu_matrix image, const struct cpu_windows *w,
                       struct cpu_window_range range)
{
    int64_t line = w->across.size * image.row_stride;
    int64_t down = range.row / w->across.places, across = range.row % w->across.places;
    struct window window = {.pixel_down = w->down.dilation * line,
                            .pixel_across = w->across.dilation * image.row_stride,
                            .place_across = w->across.stride * image.row_stride,
                            .filter_down = w->across.taps * filters.stride,
                            .filter_across = filters.stride};
    for (int64_t row = 0, places; row < range.rows; row += places) {
        struct taps y = taps_inside(&w->down, down), x = taps_inside(&w->across, across);
        if (!y.count || !x.count)
            x = y = (struct taps){0};
        window.height = y.count;
        window.width = x.count;
        window.pixels =
            (const float *)image.data + y.pixel * line + x.pixel * image.row_stride + range.col;
        window.filters = filters.data + y.first * window.filter_down + x.first * filters.stride;

        bool together = x.count == w->across.taps && row + SLIDE_PLACES <= range.rows &&
                        across + SLIDE_PLACES <= w->across.places &&
                        taps_inside(&w->across, across + SLIDE_PLACES - 1).count == x.count;
        places = together ? SLIDE_PLACES : 1;
        if (together)
            combine_channels(maximum, SLIDE_PLACES, cpu_tile_at(to, row, 0), &window, range.cols);
        else
            combine_channels(maximum, 1, cpu_tile_at(to, row, 0), &window, range.cols);
        if ((across += places) == w->across.places)
            across = 0, down++;
    }
}

static TARGET void slide(struct cpu_tile to, struct cpu_tile filters, struct cpu_matrix image,
                         const struct cpu_windows *w, struct cpu_window_range range)
{
    if (w->method == CPU_MAX_POOL)
        slide_with(true, to, filters, image, w, range);
    else
        slide_with(false, to, filters, image, w, range);
}

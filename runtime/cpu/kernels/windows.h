/* Kernels that read windows from an image. Vectors run along its channels. */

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
    int64_t pixel_down, pixel_across, filter_down, filter_across;
};

/* `vectors` of channels from `col` on; with `lanes`, only so many channels. */
INLINE void combine_window(bool maximum, int vectors, int64_t lanes, float *to,
                           const struct window *w, int64_t col)
{
    vec results[4];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        results[i] = v_splat(maximum ? -INFINITY : 0);
    for (int64_t y = 0; y < w->height; y++) {
        const float *pixel = w->pixels + y * w->pixel_down + col;
        const float *filter = w->filters + y * w->filter_down + col;
        for (int64_t x = 0; x < w->width; x++) {
            UNROLLED
            for (int64_t i = 0; i < vectors; i++) {
                int64_t at = x * w->pixel_across + i * LANES;
                vec seen = lanes ? v_read_some(false, pixel, at, lanes) : v_load(pixel + at);
                results[i] = maximum ? v_maximum(results[i], seen)
                                     : (vec)v_fma(v_load(filter + x * w->filter_across + i * LANES),
                                                  seen, results[i]);
            }
        }
    }
    UNROLLED
    for (int64_t i = 0; i < vectors; i++)
        v_store(to + col + i * LANES, results[i]);
}

INLINE void slide_with(bool maximum, struct cpu_tile to, struct cpu_tile filters,
                       struct cpu_matrix image, const struct cpu_windows *w,
                       struct cpu_window_range range)
{
    int64_t line = w->across.size * image.row_stride;
    int64_t down = range.row / w->across.places, across = range.row % w->across.places;
    struct window window = {.pixel_down = w->down.dilation * line,
                            .pixel_across = w->across.dilation * image.row_stride,
                            .filter_down = w->across.taps * filters.stride,
                            .filter_across = filters.stride};
    for (int64_t row = 0; row < range.rows; row++) {
        struct taps y = taps_inside(&w->down, down), x = taps_inside(&w->across, across);
        if (!y.count || !x.count)
            x = y = (struct taps){0};
        window.height = y.count;
        window.width = x.count;
        window.pixels =
            (const float *)image.data + y.pixel * line + x.pixel * image.row_stride + range.col;
        window.filters = filters.data + y.first * window.filter_down + x.first * filters.stride;

        float *result = to.data + row * to.stride;
        int64_t col = 0;
        for (; col + 4 * (int64_t)LANES <= range.cols; col += 4 * (int64_t)LANES)
            combine_window(maximum, 4, 0, result, &window, col);
        for (; col + 2 * (int64_t)LANES <= range.cols; col += 2 * (int64_t)LANES)
            combine_window(maximum, 2, 0, result, &window, col);
        if (range.cols < LANES)
            combine_window(maximum, 1, range.cols, result, &window, 0);
        else /* The last vector may overlap the one before. */
            for (; col < range.cols; col += LANES)
                combine_window(maximum, 1, 0, result, &window, ir_min(col, range.cols - LANES));
        if (++across == w->across.places)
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

/* A task takes some places and some output channels, and gets both operands ready for itself, a
 * block at a time. So a conv takes no memory beyond its tensors, and threads share nothing. */
#include "runtime/cpu/conv.h"

#include "runtime/cpu/shares.h"

enum {
    STRIDE = CPU_CONV_COLS + CPU_LANES,
    TASK_PLACES = 8 * CPU_BLOCK_ROWS,
    SMALL_ROW = 64,    /* With no more windows and results for a place, more places go at a time. */
    SLIDE_PLACES = 32, /* Handed over at a time. */

    TASK_SQUARES = 30,
    SQUARE_COLS = 64,
    TAP_CHANNELS = 16, /* Whose taps are widened at a time. */

    LEAST_TASK_WORK = 1 << 17, /* Multiplications. */
    SHARING_COST = 3,
};

struct direct_blocks {
    float results[TASK_PLACES * CPU_CONV_COLS];
    float windows[CPU_BLOCK_ROWS * CPU_BLOCK_STRIDE];
    float filters[CPU_BLOCK_DEPTH * CPU_CONV_COLS];
};

/* The extra line keeps the points out of one set of the cache. */
struct winograd_blocks {
    float pixels[CPU_SQUARE_POINTS][TASK_SQUARES * CPU_SQUARE_DEPTH + CPU_LANES];
    float filters[CPU_SQUARE_POINTS][CPU_SQUARE_DEPTH * SQUARE_COLS + CPU_LANES];
    float sums[CPU_SQUARE_POINTS][TASK_SQUARES * SQUARE_COLS + CPU_LANES];
    float taps[9 * TAP_CHANNELS * CPU_PANEL_COLS];
};

/* Tasks are numbered by batch, then by rows, then by group, then by strip of columns. */
struct job {
    const struct cpu_machine *machine;
    const struct cpu_product *product;
    int64_t rows, cols; /* Places or squares, and the outputs of a group. */
    int64_t groups;
    int64_t parts, strip_cols;
};

struct task {
    struct cpu_piece piece;
    struct cpu_matrix image, filters; /* From the group's first channel, and the piece's. */
    struct cpu_matrix next_filters;
    int64_t depth, next_cols;
    void *blocks;
};

static int64_t strip_count(const struct job *job)
{
    return ir_div_up(job->cols, job->strip_cols);
}

static int64_t task_count(const struct job *job)
{
    return job->product->batches * job->parts * job->groups * strip_count(job);
}

static struct task open_task(const struct job *job, int64_t index, int thread)
{
    const struct cpu_product *product = job->product;
    int64_t strips = strip_count(job), col = index % strips * job->strip_cols;
    int64_t group = index / strips % job->groups, band = index / strips / job->groups;
    int64_t part = band % job->parts, row = part * job->rows / job->parts;
    struct task task = {{band / job->parts, row, group * job->cols + col,
                         (part + 1) * job->rows / job->parts - row,
                         ir_min(job->strip_cols, job->cols - col)},
                        .blocks = cpu_scratch(job->machine, CPU_AREA_BLOCKS, thread)};
    product->operands(product->user, task.piece.batch, &task.image, &task.filters);
    if (!cpu_is_pointwise(product->windows)) /* A lone pixel has no stride of its own. */
        task.image.row_stride = ir_max(task.image.row_stride, product->windows->channels);
    task.image = cpu_matrix_at(task.image, 0, group * product->windows->channels);
    int64_t next_col = (task.piece.col + task.piece.cols) % product->sizes.cols;
    task.next_filters = cpu_matrix_at(task.filters, 0, next_col);
    task.next_cols = strips > 1 ? ir_min(job->strip_cols, product->sizes.cols - next_col) : 0;
    task.filters = cpu_matrix_at(task.filters, 0, task.piece.col);
    task.depth = product->sizes.depth;
    return task;
}

/* Fetches `depth` rows of a task's filters from row `k` on, or past the last, the next task's
 * first.
 */
static void prefetch_filters(struct cpu_prefetch *prefetch, const struct task *task, int64_t k,
                             int64_t depth, int64_t col, int64_t cols)
{
    struct cpu_matrix filters = task->filters;
    int64_t width = task->piece.cols;
    if (k == task->depth)
        filters = task->next_filters, width = task->next_cols, k = 0;
    if (col < width)
        cpu_prefetch_add(prefetch, cpu_matrix_at(filters, k, col), ir_min(depth, task->depth - k),
                         ir_min(cols, width - col));
}

/* Where the windows are the image itself, they are read where they lie. */
static struct cpu_tile gather_windows(const struct job *job, const struct task *task,
                                      struct cpu_window_range range)
{
    const struct cpu_windows *w = job->product->windows;
    struct direct_blocks *blocks = task->blocks;
    if (cpu_is_pointwise(w))
        return cpu_tile_of(cpu_matrix_at(task->image, range.row, range.col).data,
                           task->image.row_stride);
    struct cpu_tile windows =
        cpu_tile_of(blocks->windows, ir_round_up(range.cols, CPU_LANES) + CPU_LANES);
    job->machine->kernels->load_windows(windows, task->image, w, range);
    return windows;
}

/* Depth is outermost, so that each block of the filters serves all of the task's places. */
static void direct_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_product *product = job->product;
    const struct cpu_kernels *kernels = job->machine->kernels;
    const struct task task = open_task(job, index, thread);
    struct direct_blocks *blocks = task.blocks;
    struct cpu_piece piece = task.piece;
    int64_t width = kernels->panel_cols, stride = ir_round_up(piece.cols, CPU_LANES);
    int64_t step = task.depth + stride <= SMALL_ROW ? TASK_PLACES / 2 : CPU_BLOCK_ROWS;
    int64_t fetched = ir_div_up(job->strip_cols, ir_div_up(piece.rows, step));
    for (int64_t k = 0; k < task.depth; k += CPU_BLOCK_DEPTH) {
        int64_t depth = ir_min(CPU_BLOCK_DEPTH, task.depth - k);
        bool completes = k + depth == task.depth;
        for (int64_t col = 0; col < piece.cols; col += width)
            kernels->load(cpu_tile_of(blocks->filters + col * depth, width),
                          cpu_matrix_at(task.filters, k, col), depth,
                          ir_min(width, piece.cols - col));
        for (int64_t row = 0; row < task.piece.rows; row += step) {
            piece.row = task.piece.row + row;
            piece.rows = ir_min(step, task.piece.rows - row);
            struct cpu_prefetch next = {0};
            if (completes)
                product->prefetch(product->user, &piece, &next);
            prefetch_filters(&next, &task, k + depth, CPU_BLOCK_DEPTH, row / step * fetched,
                             fetched);
            struct cpu_tile result =
                cpu_tile_of(blocks->results + (depth < task.depth ? row * stride : 0), stride);
            struct cpu_tile windows = gather_windows(
                job, &task, (struct cpu_window_range){piece.row, piece.rows, k, depth});
            kernels->multiply(result, windows, cpu_packed(kernels, blocks->filters, depth),
                              piece.rows, piece.cols, depth, k > 0, &next);
            if (completes)
                product->finish(product->user, &piece, result, thread);
        }
    }
}

static void sliding_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_product *product = job->product;
    const struct cpu_kernels *kernels = job->machine->kernels;
    const struct task task = open_task(job, index, thread);
    struct cpu_tile result = cpu_tile_of(task.blocks, STRIDE);
    struct cpu_tile filters = cpu_tile_at(result, SLIDE_PLACES, 0);
    struct cpu_piece piece = task.piece;
    if (product->windows->method == CPU_DEPTHWISE)
        kernels->load(filters, task.filters, product->sizes.depth, piece.cols);
    for (int64_t end = piece.row + piece.rows; piece.row < end; piece.row += SLIDE_PLACES) {
        piece.rows = ir_min(SLIDE_PLACES, end - piece.row);
        kernels->slide(result, filters, task.image, product->windows,
                       (struct cpu_window_range){piece.row, piece.rows, piece.col, piece.cols});
        product->finish(product->user, &piece, result, thread);
    }
}

static int64_t squares_along(const struct cpu_window_axis *axis)
{
    return ir_div_up(axis->places, CPU_SQUARE_PLACES);
}

static void transform_filters(const struct cpu_kernels *kernels, const struct task *task,
                              const struct cpu_points *to, int64_t first, int64_t depth)
{
    struct winograd_blocks *blocks = task->blocks;
    struct cpu_tile taps = cpu_tile_of(blocks->taps, kernels->panel_cols);
    for (int64_t col = 0; col < task->piece.cols; col += taps.stride) {
        int64_t cols = ir_min(taps.stride, task->piece.cols - col);
        for (int64_t k = 0; k < depth; k += TAP_CHANNELS) {
            kernels->load(taps, cpu_matrix_at(task->filters, 9 * (first + k), col),
                          9 * (int64_t)TAP_CHANNELS, cols);
            kernels->winograd_filters(to, col * depth + k * taps.stride, taps, TAP_CHANNELS, cols);
        }
    }
}

/* Neighbouring squares give four runs of places, which go where the filters were. */
static void finish_squares(const struct job *job, const struct task *task,
                           const struct cpu_points *sums, int thread)
{
    const struct cpu_product *product = job->product;
    const struct cpu_windows *w = product->windows;
    struct winograd_blocks *blocks = task->blocks;
    struct cpu_tile result = cpu_tile_of((float *)blocks->filters, SQUARE_COLS);
    struct cpu_piece piece = task->piece;
    int64_t per_line = squares_along(&w->across);
    for (int64_t done = 0, count; done < task->piece.rows; done += count) {
        int64_t square = task->piece.row + done;
        int64_t top = square / per_line * CPU_SQUARE_PLACES;
        int64_t left = square % per_line * CPU_SQUARE_PLACES;
        count = ir_min(per_line - square % per_line, task->piece.rows - done);
        job->machine->kernels->winograd_results(
            result, sums, (struct cpu_window_range){done, count, 0, piece.cols});
        piece.rows = ir_min(count * CPU_SQUARE_PLACES, w->across.places - left);
        for (int64_t y = 0; y < ir_min(CPU_SQUARE_PLACES, w->down.places - top); y++) {
            piece.row = (top + y) * w->across.places + left;
            product->finish(product->user, &piece,
                            cpu_tile_at(result, y * count * CPU_SQUARE_PLACES, 0), thread);
        }
    }
}

static void winograd_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_windows *w = job->product->windows;
    const struct cpu_kernels *kernels = job->machine->kernels;
    const struct task task = open_task(job, index, thread);
    const struct cpu_piece *piece = &task.piece;
    struct winograd_blocks *blocks = task.blocks;
    struct cpu_points pixels = {.stride = CPU_SQUARE_DEPTH}, sums = {.stride = SQUARE_COLS},
                      filters;
    for (int64_t i = 0; i < CPU_SQUARE_POINTS; i++) {
        pixels.at[i] = blocks->pixels[i];
        filters.at[i] = blocks->filters[i];
        sums.at[i] = blocks->sums[i];
    }
    for (int64_t k = 0; k < w->channels; k += CPU_SQUARE_DEPTH) {
        int64_t depth = ir_min(CPU_SQUARE_DEPTH, w->channels - k);
        kernels->winograd_pixels(&pixels, task.image, w,
                                 (struct cpu_window_range){piece->row, piece->rows, k, depth});
        transform_filters(kernels, &task, &filters, k, depth);
        for (int64_t i = 0; i < CPU_SQUARE_POINTS; i++) {
            struct cpu_prefetch next = {0};
            prefetch_filters(&next, &task, 9 * (k + depth), 9 * (int64_t)CPU_SQUARE_DEPTH, 2 * i,
                             2);
            kernels->multiply(cpu_tile_of(sums.at[i], sums.stride),
                              cpu_tile_of(pixels.at[i], pixels.stride),
                              cpu_packed(kernels, filters.at[i], depth), piece->rows, piece->cols,
                              depth, k > 0, &next);
        }
    }
    finish_squares(job, &task, &sums, thread);
}

static bool has_three_neighbours(const struct cpu_window_axis *axis)
{
    return axis->taps == 3 && axis->stride == 1 && axis->dilation == 1;
}

/* Transforming the filters costs about as much as five squares do. */
bool cpu_winograd_pays(const struct cpu_windows *w, int64_t outputs)
{
    int64_t squares = squares_along(&w->down) * squares_along(&w->across);
    return has_three_neighbours(&w->down) && has_three_neighbours(&w->across) &&
           w->channels % TAP_CHANNELS == 0 && outputs >= CPU_PANEL_COLS &&
           (squares + 5) * CPU_SQUARE_POINTS < 9 * w->down.places * w->across.places;
}

/* Gives each thread as many tasks as the next. Threads that divide the places must each get all the
 * filters ready. Threads that divide the channels must read each other's results, which costs
 * several times as much for each element. */
static void divide(struct job *job, int64_t most_rows, int64_t most_cols)
{
    const struct cpu_sizes *sizes = &job->product->sizes;
    int64_t threads = job->machine->thread_count;
    int64_t worth = ir_div_up(sizes->rows * sizes->cols, ir_div_up(LEAST_TASK_WORK, sizes->depth));
    bool by_places = job->rows * SHARING_COST >= sizes->cols;
    job->parts = ir_div_up(job->rows, most_rows);
    for (int64_t strips = ir_div_up(job->cols, most_cols);;) {
        job->strip_cols = ir_round_up(ir_div_up(job->cols, strips), CPU_LANES);
        int64_t tasks = by_places ? job->product->batches * job->parts : task_count(job);
        if (tasks % threads == 0 || tasks >= ir_min(8 * threads, worth))
            return;
        if (!by_places && job->strip_cols > CPU_PANEL_COLS)
            strips++;
        else if (job->parts < job->rows)
            job->parts++;
        else
            return;
    }
}

bool cpu_conv_reserve(struct cpu_machine *machine, const struct cpu_windows *w)
{
    int64_t floats = SLIDE_PLACES * STRIDE;
    if (w->method == CPU_DIRECT)
        floats = sizeof(struct direct_blocks) / sizeof(float);
    else if (w->method == CPU_WINOGRAD)
        floats = sizeof(struct winograd_blocks) / sizeof(float);
    else
        floats += w->down.taps * w->across.taps * STRIDE;
    return cpu_reserve(machine, CPU_AREA_BLOCKS, floats);
}

void cpu_conv_run(struct cpu_machine *machine, const struct cpu_product *product)
{
    const struct cpu_windows *w = product->windows;
    struct job job = {machine, product, product->sizes.rows, product->sizes.cols / w->groups,
                      .groups = w->groups};
    ir_task *task = w->method == CPU_DIRECT ? direct_task : sliding_task;
    if (w->method == CPU_WINOGRAD) {
        task = winograd_task;
        job.rows = squares_along(&w->down) * squares_along(&w->across);
        divide(&job, TASK_SQUARES, SQUARE_COLS);
    } else {
        divide(&job, TASK_PLACES, CPU_CONV_COLS);
    }
    cpu_run_in_shares(machine, task, &job, task_count(&job));
}

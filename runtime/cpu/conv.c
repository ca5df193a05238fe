/* A task takes some places and some output channels, and gets both operands ready for itself, a
 * block at a time. So a conv takes no memory beyond its tensors, and threads share nothing. */
#include "runtime/cpu/conv.h"

enum {
    STRIDE = CPU_CONV_COLS + CPU_LANES,
    TASK_PLACES = 5 * CPU_BLOCK_ROWS,
    SLIDE_PLACES = 32, /* Handed over at a time. */

    TASK_SQUARES = 30,
    SQUARE_COLS = 64,
    TAP_CHANNELS = 16, /* Whose taps are widened at a time. */

    LEAST_TASK_WORK = 1 << 17, /* Multiplications. */
};

struct direct_blocks {
    float results[TASK_PLACES * STRIDE];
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
    task.image.row_stride = ir_max(task.image.row_stride, product->windows->channels);
    task.image = cpu_matrix_at(task.image, 0, group * product->windows->channels);
    task.filters = cpu_matrix_at(task.filters, 0, task.piece.col);
    return task;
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
    int64_t total = product->sizes.depth, width = kernels->panel_cols;
    for (int64_t k = 0; k < total; k += CPU_BLOCK_DEPTH) {
        int64_t depth = ir_min(CPU_BLOCK_DEPTH, total - k), left = total - k - depth;
        for (int64_t col = 0; col < piece.cols; col += width)
            kernels->load(cpu_tile_of(blocks->filters + col * depth, width),
                          cpu_matrix_at(task.filters, k, col), depth,
                          ir_min(width, piece.cols - col));
        for (int64_t row = 0; row < task.piece.rows; row += CPU_BLOCK_ROWS) {
            piece.row = task.piece.row + row;
            piece.rows = ir_min(CPU_BLOCK_ROWS, task.piece.rows - row);
            struct cpu_prefetch next = {0};
            if (!left)
                product->prefetch(product->user, &piece, &next);
            else if (row == 0)
                cpu_prefetch_add(&next, cpu_matrix_at(task.filters, k + depth, 0),
                                 ir_min(CPU_BLOCK_DEPTH, left), piece.cols);
            struct cpu_tile result =
                cpu_tile_of(blocks->results + (depth < total ? row * STRIDE : 0), STRIDE);
            struct cpu_tile windows = cpu_tile_of(blocks->windows, CPU_BLOCK_STRIDE);
            if (cpu_is_pointwise(product->windows))
                windows = cpu_tile_of(cpu_matrix_at(task.image, piece.row, k).data,
                                      task.image.row_stride);
            else
                kernels->load_windows(windows, task.image, product->windows,
                                      (struct cpu_window_range){piece.row, piece.rows, k, depth});
            kernels->multiply(result, windows, cpu_packed(kernels, blocks->filters, depth),
                              piece.rows, piece.cols, depth, k > 0, &next);
            if (!left)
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
        int64_t depth = ir_min(CPU_SQUARE_DEPTH, w->channels - k), left = w->channels - k - depth;
        kernels->winograd_pixels(&pixels, task.image, w,
                                 (struct cpu_window_range){piece->row, piece->rows, k, depth});
        transform_filters(kernels, &task, &filters, k, depth);
        for (int64_t i = 0; i < CPU_SQUARE_POINTS; i++) {
            struct cpu_prefetch next = {0};
            if (left && 2 * i < piece->cols)
                cpu_prefetch_add(&next, cpu_matrix_at(task.filters, 9 * (k + depth), 2 * i),
                                 9 * ir_min(CPU_SQUARE_DEPTH, left),
                                 ir_min(2, piece->cols - 2 * i));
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

/* Makes enough tasks to keep the threads equally busy. A cut between rows repeats the work on the
 * filters, and one between columns that on the windows, so it cuts the longer side. */
static void divide(struct job *job, int64_t most_rows, int64_t most_cols)
{
    const struct cpu_sizes *sizes = &job->product->sizes;
    int64_t threads = job->machine->thread_count;
    int64_t most_tasks = ir_min(8 * threads, ir_div_up(sizes->rows * sizes->cols,
                                                       ir_div_up(LEAST_TASK_WORK, sizes->depth)));
    job->parts = ir_div_up(job->rows, most_rows);
    for (int64_t strips = ir_div_up(job->cols, most_cols);;) {
        job->strip_cols = ir_round_up(ir_div_up(job->cols, strips), CPU_PANEL_COLS);
        int64_t tasks = task_count(job), rows = job->rows / job->parts;
        if (tasks >= most_tasks || tasks % threads == 0)
            return;
        if (job->strip_cols > CPU_PANEL_COLS && job->strip_cols * most_rows >= rows * most_cols)
            strips++;
        else if (rows > 1)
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
    ir_pool_run(machine->pool, task, &job, task_count(&job));
}

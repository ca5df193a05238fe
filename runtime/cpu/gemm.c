/* A product takes one of two routes, unless it goes to a CBLAS.
 *
 * Blocked, where arithmetic is the limit. The threads first pack strips of the right operand,
 * which is usually the activations. Then each task takes some rows of the left one, usually the
 * weights, and widens them to fp32 a piece at a time, so no copy of the weights is ever kept. Where
 * one task can take all the rows, it packs its own strip, which then stays in its cache.
 *
 * Streamed, where the left operand has few rows and memory is the limit. Each thread reads
 * some columns of the right operand once, straight into registers. */
#include "runtime/cpu/gemm.h"

#include "ir/support/clock.h"
#include "runtime/cpu/cblas_gemm.h"
#include "runtime/cpu/stream.h"

#include <string.h>

enum {
    RESULT_STRIDE = CPU_STRIP_COLS + CPU_PANEL_COLS,
    RIGHT_COLS = 2 * CPU_PANEL_COLS, /* Packed at a time within a task. */
    PACK_ROWS = 64,                  /* In one task of packing. */
    WAVE_FLOATS = 1 << 20,           /* Strips are packed this much at a time, */
    STRIP_FLOATS = 1 << 23,          /* and are made narrower to stay within this. */
    CACHED_STRIP_FLOATS = 1 << 17,   /* A task of a larger strip takes several blocks of rows, */
    TASK_BLOCKS = 4,                 /* up to this many. */
    OWN_STRIP_COLS = 4 * CPU_PANEL_COLS, /* Of a strip that its one task packs. */
    STREAM_FLOATS = 1 << 16,             /* Of the left operand, widened at a time. */
    TRIAL_ELEMENTS = 1 << 18,            /* A smaller operand says little of a strategy. */
};

struct blocks {
    float result[TASK_BLOCKS * CPU_BLOCK_ROWS * RESULT_STRIDE];
    float left[CPU_BLOCK_ROWS * CPU_BLOCK_STRIDE];
    union {
        float right[CPU_BLOCK_DEPTH * OWN_STRIP_COLS];
        float few_rows[STREAM_FLOATS + CPU_FEW_ROWS * CPU_LANES];
    };
    const void *few_rows_source; /* Lets a thread's later pieces of one product reuse them. */
    struct cpu_matrix a, b;      /* Of the batch that it is streaming. */
};

/* The results are cut into strips of columns, numbered through the whole batch. */
struct job {
    const struct cpu_machine *machine;
    const struct cpu_product *product;
    int64_t strip_cols, tasks_per_strip;
    int64_t first_strip; /* Of those that are packed now. */
    bool tasks_pack;
    enum cpu_prefetch_strategy strategy;
};

static struct blocks *blocks_of(const struct cpu_machine *machine, int thread)
{
    return (struct blocks *)cpu_scratch(machine, CPU_AREA_BLOCKS, thread);
}

bool cpu_block_reserve(struct cpu_machine *machine)
{
    return cpu_reserve(machine, CPU_AREA_BLOCKS, sizeof(struct blocks) / sizeof(float));
}

/* Packs `rows` rows, from `row` on, of a block that is `depth` deep. */
static void pack(const struct cpu_kernels *kernels, float *block, int64_t depth,
                 struct cpu_matrix b, int64_t row, int64_t rows, int64_t cols)
{
    int64_t width = kernels->panel_cols;
    for (int64_t col = 0; col < cols; col += width)
        kernels->load(cpu_tile_of(block + col * depth + row * width, width),
                      cpu_matrix_at(b, row, col), rows, ir_min(width, cols - col));
}

static bool can_stream(struct cpu_matrix b, struct cpu_sizes sizes)
{
    return sizes.rows <= CPU_FEW_ROWS && (b.row_stride == 1 || b.col_stride == 1);
}

static void stream(const struct cpu_machine *machine, struct blocks *blocks, struct cpu_tile c,
                   struct cpu_matrix a, struct cpu_matrix b, struct cpu_sizes sizes, bool add,
                   cpu_stream_kernel *kernel, enum cpu_prefetch_strategy strategy)
{
    for (int64_t row = 0; row < sizes.rows && !add; row++)
        memset(cpu_tile_at(c, row, 0).data, 0,
               (size_t)ir_round_up(sizes.cols, CPU_LANES) * sizeof(float));
    int64_t most = STREAM_FLOATS / sizes.rows / CPU_LANES * CPU_LANES;
    for (int64_t k = 0; k < sizes.depth; k += most) {
        int64_t depth = ir_min(most, sizes.depth - k);
        struct cpu_tile left =
            cpu_tile_of(blocks->few_rows, ir_round_up(depth, CPU_LANES) + CPU_LANES);
        struct cpu_matrix source = cpu_matrix_at(a, 0, k);
        if (blocks->few_rows_source != source.data || depth < sizes.depth)
            machine->kernels->load(left, source, sizes.rows, depth);
        blocks->few_rows_source = source.data;
        kernel(c, left, cpu_matrix_at(b, k, 0), sizes.rows, sizes.cols, depth, strategy);
    }
}

/* Rows that lie a large power of two apart would crowd into a few sets of the cache. */
static bool can_borrow(struct cpu_matrix b, int64_t depth)
{
    return b.dtype == IR_F32 && b.col_stride == 1 &&
           (b.row_stride % (2 * (int64_t)RIGHT_COLS) != 0 || depth <= CPU_LANES);
}

void cpu_block_multiply(const struct cpu_machine *machine, int thread, struct cpu_tile c,
                        struct cpu_matrix a, struct cpu_matrix b, struct cpu_sizes sizes, bool add)
{
    const struct cpu_kernels *kernels = machine->kernels;
    struct blocks *blocks = blocks_of(machine, thread);
    if (can_stream(b, sizes)) {
        blocks->few_rows_source = NULL;
        stream(machine, blocks, c, a, b, sizes, add, kernels->stream_short, CPU_PREFETCH_PLAIN);
        return;
    }
    for (int64_t k = 0; k < sizes.depth; k += CPU_BLOCK_DEPTH) {
        int64_t depth = ir_min(CPU_BLOCK_DEPTH, sizes.depth - k);
        struct cpu_tile left =
            cpu_left_operand(kernels, blocks->left, cpu_matrix_at(a, 0, k), sizes.rows, depth);
        for (int64_t col = 0, cols; col < sizes.cols; col += cols) {
            struct cpu_matrix part = cpu_matrix_at(b, k, col);
            struct cpu_panels right = {part.data, part.row_stride, kernels->panel_cols};
            cols = (sizes.cols - col) / RIGHT_COLS * RIGHT_COLS;
            if (!cols || !can_borrow(b, depth)) {
                cols = ir_min(RIGHT_COLS, sizes.cols - col);
                pack(kernels, blocks->right, depth, part, 0, depth, cols);
                right = cpu_packed(kernels, blocks->right, depth);
            }
            kernels->multiply(cpu_tile_at(c, 0, col), left, right, sizes.rows, cols, depth,
                              add || k > 0, &(struct cpu_prefetch){0});
        }
    }
}

void cpu_block_pack(const struct cpu_kernels *kernels, float *block, struct cpu_matrix b,
                    int64_t depth, int64_t cols)
{
    pack(kernels, block, depth, b, 0, depth, cols);
}

void cpu_block_multiply_packed(const struct cpu_machine *machine, int thread, struct cpu_tile c,
                               struct cpu_matrix a, struct cpu_panels b, struct cpu_sizes sizes,
                               bool add)
{
    const struct cpu_kernels *kernels = machine->kernels;
    for (int64_t k = 0; k < sizes.depth; k += CPU_BLOCK_DEPTH) {
        int64_t depth = ir_min(CPU_BLOCK_DEPTH, sizes.depth - k);
        struct cpu_tile left = cpu_left_operand(kernels, blocks_of(machine, thread)->left,
                                                cpu_matrix_at(a, 0, k), sizes.rows, depth);
        struct cpu_panels right = {b.data + k * b.stride, b.stride, b.panel_stride};
        kernels->multiply(c, left, right, sizes.rows, sizes.cols, depth, add || k > 0,
                          &(struct cpu_prefetch){0});
    }
}

/* A strip, and the parts of the operands that it comes from. */
static struct cpu_piece open_strip(const struct job *job, int64_t strip, struct cpu_matrix *out_a,
                                   struct cpu_matrix *out_b)
{
    const struct cpu_product *product = job->product;
    int64_t per_batch = ir_div_up(product->sizes.cols, job->strip_cols);
    struct cpu_piece piece = {.batch = strip / per_batch,
                              .col = strip % per_batch * job->strip_cols,
                              .rows = product->sizes.rows};
    piece.cols = ir_min(job->strip_cols, product->sizes.cols - piece.col);
    product->operands(product->user, piece.batch, out_a, out_b);
    *out_b = cpu_matrix_at(*out_b, 0, piece.col);
    return piece;
}

static void begin_stream(const void *argument, int64_t batch, int thread)
{
    const struct job *job = argument;
    struct blocks *blocks = blocks_of(job->machine, thread);
    blocks->few_rows_source = NULL;
    job->product->operands(job->product->user, batch, &blocks->a, &blocks->b);
}

static void stream_piece(const void *argument, const struct cpu_piece *piece, int64_t col_in_strip,
                         int thread)
{
    const struct job *job = argument;
    struct blocks *blocks = blocks_of(job->machine, thread);
    stream(job->machine, blocks, cpu_tile_of(blocks->result + col_in_strip, RESULT_STRIDE),
           blocks->a, cpu_matrix_at(blocks->b, 0, piece->col),
           (struct cpu_sizes){piece->rows, piece->cols, job->product->sizes.depth}, false,
           job->machine->kernels->stream, job->strategy);
}

static void finish_strip(const void *argument, const struct cpu_piece *strip, int thread)
{
    const struct job *job = argument;
    struct cpu_tile result = cpu_tile_of(blocks_of(job->machine, thread)->result, RESULT_STRIDE);
    job->product->finish(job->product->user, strip, result, thread);
}

/* Where the rows of `b` are dense, only wide strips are long runs of memory. Each thread should
 * then get an equal number. */
static int64_t stream_grain(const struct job *job, struct cpu_matrix b)
{
    int64_t cols = job->product->sizes.cols, strips = ir_div_up(cols, CPU_STRIP_COLS);
    if (b.row_stride == 1)
        return CPU_LANES;
    if (strips > 1)
        strips = ir_round_up(strips, job->machine->thread_count);
    return ir_round_up(ir_div_up(cols, strips), CPU_LANES);
}

static void run_streamed(struct job *job, struct cpu_matrix b, struct cpu_prefetch_tuner *tuner)
{
    const struct cpu_product *product = job->product;
    int64_t elements = product->batches * product->sizes.cols * product->sizes.depth;
    bool is_trial = cpu_prefetch_tuner_is_choosing(tuner) && product->sizes.rows == 1 &&
                    b.dtype == IR_F16 && b.row_stride == 1 && elements >= TRIAL_ELEMENTS;
    double start = is_trial ? ir_seconds() : 0;
    job->strategy = tuner->current;
    cpu_stream_run(job->machine,
                   &(struct cpu_stream){product->batches, product->sizes.rows, product->sizes.cols,
                                        stream_grain(job, b),
                                        product->sizes.depth * cpu_element_bytes(b.dtype),
                                        begin_stream, stream_piece, finish_strip, job});
    if (is_trial)
        cpu_prefetch_tuner_record(tuner, (double)elements / (ir_seconds() - start));
}

/* The packed block that starts `k` rows down a strip. */
static float *packed_block(const struct job *job, int64_t strip_in_wave, int64_t k)
{
    return cpu_scratch(job->machine, CPU_AREA_PACKED, 0) +
           (strip_in_wave * job->product->sizes.depth + k) * job->strip_cols;
}

/* Packs some rows of a strip into their block. */
static void pack_strip(const struct job *job, float *block, struct cpu_matrix b,
                       const struct cpu_piece *strip, int64_t row, int64_t rows)
{
    int64_t k = row - row % CPU_BLOCK_DEPTH;
    int64_t depth = ir_min(CPU_BLOCK_DEPTH, job->product->sizes.depth - k);
    pack(job->machine->kernels, block, depth, cpu_matrix_at(b, k, 0), row - k, rows, strip->cols);
}

static void pack_task(const void *argument, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = argument;
    int64_t depth = job->product->sizes.depth;
    int64_t per_strip = ir_div_up(depth, PACK_ROWS);
    int64_t strip = index / per_strip, row = index % per_strip * PACK_ROWS;
    struct cpu_matrix a, b;
    struct cpu_piece piece = open_strip(job, job->first_strip + strip, &a, &b);
    pack_strip(job, packed_block(job, strip, row - row % CPU_BLOCK_DEPTH), b, &piece, row,
               ir_min(PACK_ROWS, depth - row));
}

static void prefetch_block(struct cpu_prefetch *prefetch, struct cpu_matrix a,
                           struct cpu_sizes sizes, int64_t row, int64_t k)
{
    if (row < sizes.rows)
        cpu_prefetch_add(prefetch, cpu_matrix_at(a, row, k),
                         ir_min(CPU_BLOCK_ROWS, sizes.rows - row),
                         ir_min(CPU_BLOCK_DEPTH, sizes.depth - k));
}

/* The first row of one of a strip's tasks, which share its blocks of rows evenly. */
static int64_t task_row(const struct job *job, int64_t task)
{
    int64_t blocks = ir_div_up(job->product->sizes.rows, CPU_BLOCK_ROWS);
    return task * blocks / job->tasks_per_strip * CPU_BLOCK_ROWS;
}

/* Depth is outermost, so each packed block serves all of the task's rows while it is in L2. */
static void multiply_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_kernels *kernels = job->machine->kernels;
    struct cpu_sizes sizes = job->product->sizes;
    int64_t strip = index / job->tasks_per_strip, task = index % job->tasks_per_strip;
    struct cpu_matrix a, b;
    struct cpu_piece piece = open_strip(job, job->first_strip + strip, &a, &b);
    int64_t first = task_row(job, task), end = task_row(job, task + 1);
    /* Threads tend to take tasks in turn. */
    int64_t likely_next_row = task_row(job, task + job->machine->thread_count);

    struct blocks *blocks = blocks_of(job->machine, thread);
    struct cpu_tile results = cpu_tile_of(blocks->result, RESULT_STRIDE);
    for (int64_t k = 0; k < sizes.depth; k += CPU_BLOCK_DEPTH) {
        int64_t depth = ir_min(CPU_BLOCK_DEPTH, sizes.depth - k);
        bool completes = k + depth == sizes.depth;
        float *packed = job->tasks_pack ? blocks->right : packed_block(job, strip, k);
        if (job->tasks_pack)
            pack_strip(job, packed, b, &piece, k, depth);
        for (piece.row = first; piece.row < end; piece.row += CPU_BLOCK_ROWS) {
            piece.rows = ir_min(CPU_BLOCK_ROWS, sizes.rows - piece.row);
            struct cpu_prefetch next = {0};
            if (piece.row + CPU_BLOCK_ROWS < end)
                prefetch_block(&next, a, sizes, piece.row + CPU_BLOCK_ROWS, k);
            else if (completes)
                prefetch_block(&next, a, sizes, likely_next_row, 0);
            else
                prefetch_block(&next, a, sizes, first, k + depth);
            if (completes)
                job->product->prefetch(job->product->user, &piece, &next);
            struct cpu_tile result = cpu_tile_at(results, piece.row - first, 0);
            struct cpu_tile left = cpu_left_operand(
                kernels, blocks->left, cpu_matrix_at(a, piece.row, k), piece.rows, depth);
            kernels->multiply(result, left, cpu_packed(kernels, packed, depth), piece.rows,
                              piece.cols, depth, k > 0, &next);
            if (completes)
                job->product->finish(job->product->user, &piece, result, thread);
        }
    }
}

/* Small tasks share out best, but each reads the whole strip, which may not stay in the cache. */
static int64_t tasks_per_strip(const struct job *job)
{
    struct cpu_sizes sizes = job->product->sizes;
    int64_t blocks = ir_div_up(sizes.rows, CPU_BLOCK_ROWS);
    if (sizes.depth * job->strip_cols <= CACHED_STRIP_FLOATS)
        return blocks;
    int64_t fewest = ir_div_up(blocks, TASK_BLOCKS);
    return ir_min(blocks, ir_round_up(fewest, job->machine->thread_count));
}

static int64_t packed_strip_cols(struct cpu_sizes sizes)
{
    int64_t fitting = STRIP_FLOATS / sizes.depth / CPU_PANEL_COLS * CPU_PANEL_COLS;
    int64_t widest = ir_min(CPU_STRIP_COLS, ir_max(fitting, CPU_PANEL_COLS));
    return ir_round_up(ir_div_up(sizes.cols, ir_div_up(sizes.cols, widest)), CPU_PANEL_COLS);
}

static int64_t strips_in_wave(int64_t batches, struct cpu_sizes sizes)
{
    int64_t cols = packed_strip_cols(sizes);
    return ir_min(batches * ir_div_up(sizes.cols, cols),
                  ir_max(1, WAVE_FLOATS / (cols * sizes.depth)));
}

static void run_blocked(struct job *job)
{
    struct cpu_sizes sizes = job->product->sizes;
    int64_t own_strips = job->product->batches * ir_div_up(sizes.cols, OWN_STRIP_COLS);
    if (sizes.rows <= TASK_BLOCKS * CPU_BLOCK_ROWS &&
        own_strips >= 3 * job->machine->thread_count) {
        job->tasks_pack = true;
        job->strip_cols = OWN_STRIP_COLS;
        job->tasks_per_strip = 1;
        ir_pool_run(job->machine->pool, multiply_task, job, own_strips);
        return;
    }
    job->strip_cols = packed_strip_cols(sizes);
    job->tasks_per_strip = tasks_per_strip(job);
    int64_t total = job->product->batches * ir_div_up(sizes.cols, job->strip_cols);
    int64_t wave = strips_in_wave(job->product->batches, sizes);
    for (; job->first_strip < total; job->first_strip += wave) {
        int64_t strips = ir_min(wave, total - job->first_strip);
        struct ir_pool *pool = job->machine->pool;
        ir_pool_run(pool, pack_task, job, strips * ir_div_up(sizes.depth, PACK_ROWS));
        ir_pool_run(pool, multiply_task, job, strips * job->tasks_per_strip);
    }
}

bool cpu_product_reserve(struct cpu_machine *machine, int64_t batches, struct cpu_sizes sizes)
{
    int64_t packed = strips_in_wave(batches, sizes) * packed_strip_cols(sizes) * sizes.depth;
    return cpu_block_reserve(machine) && cpu_reserve(machine, CPU_AREA_PACKED, packed) &&
           (!cpu_cblas_suits(sizes) || cpu_cblas_reserve(machine));
}

void cpu_product_run(struct cpu_machine *machine, const struct cpu_product *product)
{
    struct job job = {.machine = machine, .product = product};
    struct cpu_matrix a, b;
    product->operands(product->user, 0, &a, &b);
    if (can_stream(b, product->sizes))
        run_streamed(&job, b, &machine->tuner);
    else if (machine->cblas.use == ANERT_CBLAS_ON && cpu_cblas_suits(product->sizes))
        cpu_cblas_run(machine, product);
    else
        run_blocked(&job);
}

/* As in gemm.c there are two routes. Either sees the product as outputs by tokens, whichever side
 * the weight is on.
 *
 * Streamed, for a few tokens. Each thread rounds the activations for itself, and takes runs of the
 * weight's rows from memory to registers.
 *
 * Blocked. The threads first round strips of the activations. Then each task unpacks a block of the
 * weight's rows to bytes, a span at a time, and multiplies that with a strip. */
#include "runtime/cpu/integer_gemm.h"

#include "runtime/cpu/stream.h"

#include <string.h>

enum {
    FEW_TOKENS = 8,
    CACHED_ROWS = 16,     /* Serve every token and plane before the next are read. */
    WAVE_BYTES = 4 << 20, /* Strips are rounded this much at a time. */
    RESULT_STRIDE = CPU_STRIP_COLS + CPU_LANES,
};

struct blocks {
    float result[CPU_BLOCK_ROWS * RESULT_STRIDE];
    union {
        float activations[CPU_PANEL_SPAN * CPU_LANES];
        uint8_t weights[CPU_BLOCK_ROWS * CPU_CODE_BLOCK_STRIDE];
        float turned[CPU_STRIP_COLS * CPU_BLOCK_ROWS];
    };
    float scales[CPU_STRIP_COLS + CPU_BLOCK_ROWS * CPU_LANES];
    char lines[]; /* For each token and span. */
};

_Static_assert(CPU_LINE_SPAN <= CPU_PANEL_SPAN * CPU_LANES, "a line fits in `activations`");

struct job {
    const struct cpu_machine *machine;
    const struct cpu_product *product;
    struct cpu_coded_operand coded;
    int64_t batches, outputs, tokens, depth;
    int64_t span, spans;
    int64_t tasks_per_strip;
    int64_t strip_tokens, first_strip; /* Strips are numbered through the whole batch. */
};

static struct job job_for(int64_t batches, struct cpu_sizes sizes,
                          const struct cpu_coded_operand *coded)
{
    struct job job = {.coded = *coded,
                      .batches = batches,
                      .outputs = coded->is_left ? sizes.rows : sizes.cols,
                      .tokens = coded->is_left ? sizes.cols : sizes.rows,
                      .depth = sizes.depth};
    job.spans = ir_div_up(job.depth, job.tokens <= FEW_TOKENS ? CPU_LINE_SPAN : CPU_PANEL_SPAN);
    job.span = ir_round_up(ir_div_up(job.depth, job.spans), CPU_CODE_GRAIN);
    job.strip_tokens =
        ir_round_up(ir_div_up(job.tokens, ir_div_up(job.tokens, CPU_STRIP_COLS)), CPU_PANEL_COLS);
    return job;
}

static struct blocks *blocks_of(const struct job *job, int thread)
{
    return (struct blocks *)cpu_scratch(job->machine, CPU_AREA_BLOCKS, thread);
}

static int64_t span_depth(const struct job *job, int64_t span)
{
    return ir_min(job->span, job->depth - span * job->span);
}

/* As [depth, tokens]. */
static struct cpu_matrix activations_of(const struct job *job, int64_t batch)
{
    struct cpu_matrix a, b;
    job->product->operands(job->product->user, batch, &a, &b);
    return job->coded.is_left ? b : cpu_matrix_transposed(a);
}

static struct cpu_piece turned(struct cpu_piece piece)
{
    return (struct cpu_piece){piece.batch, piece.col, piece.row, piece.cols, piece.rows};
}

/* Scales a piece whose outputs are its rows or else its columns, and hands it over the way round
 * that the caller has it. */
static void finish(const struct job *job, struct cpu_piece piece, bool outputs_are_rows, int thread)
{
    const struct cpu_kernels *kernels = job->machine->kernels;
    struct blocks *blocks = blocks_of(job, thread);
    struct cpu_tile result = cpu_tile_of(blocks->result, RESULT_STRIDE);
    const float *row_scales = job->coded.weight->row_scales;
    if (row_scales) {
        struct cpu_matrix from = {(float *)row_scales + job->coded.first_row, IR_F32,
                                  outputs_are_rows, !outputs_are_rows};
        struct cpu_tile scales = {blocks->scales, outputs_are_rows ? CPU_LANES : 0,
                                  outputs_are_rows};
        kernels->load(scales, cpu_matrix_at(from, piece.row, piece.col),
                      outputs_are_rows ? piece.rows : 1, outputs_are_rows ? CPU_LANES : piece.cols);
        cpu_map_pair(kernels, CPU_MUL, result, scales, piece.rows, piece.cols);
    }
    if (outputs_are_rows != job->coded.is_left) {
        struct cpu_matrix from = cpu_matrix_transposed(cpu_matrix_of(result));
        piece = turned(piece);
        result = cpu_tile_of(blocks->turned, CPU_BLOCK_ROWS);
        kernels->load(result, from, piece.rows, piece.cols);
    }
    job->product->finish(job->product->user, &piece, result, thread);
}

static char *line_at(const struct job *job, struct blocks *blocks, int64_t token, int64_t span)
{
    return blocks->lines + (token * job->spans + span) * cpu_line_bytes(job->span);
}

static void round_lines(const void *argument, int64_t batch, int thread)
{
    const struct job *job = argument;
    struct blocks *blocks = blocks_of(job, thread);
    struct cpu_matrix x = cpu_matrix_transposed(activations_of(job, batch));
    float *line = blocks->activations;
    for (int64_t token = 0; token < job->tokens; token++) {
        for (int64_t span = 0; span < job->spans; span++) {
            int64_t depth = span_depth(job, span);
            job->machine->kernels->load(cpu_tile_of(line, 0),
                                        cpu_matrix_at(x, token, span * job->span), 1, depth);
            memset(line + depth, 0, (size_t)(job->span - depth) * sizeof *line);
            job->machine->integer->round_line(line_at(job, blocks, token, span), line, depth);
        }
    }
}

/* Adds to the results of every token from `col` on. Returns how many of the weight's rows it took.
 */
static int64_t stream_rows(const struct job *job, struct blocks *blocks, int64_t col, int64_t row,
                           int64_t end)
{
    const struct cpu_compressed *weight = job->coded.weight;
    struct cpu_codes codes = {0};
    for (int plane = 0; plane < weight->planes; plane++) {
        for (int64_t span = 0; span < job->spans; span++) {
            codes = cpu_compressed_codes(weight, plane, row, end, span * job->span);
            for (int64_t token = 0; token < job->tokens; token++)
                job->machine->integer->stream(blocks->result + token * RESULT_STRIDE + col, &codes,
                                              line_at(job, blocks, token, span),
                                              span_depth(job, span),
                                              cpu_plane_scale(weight, plane));
        }
    }
    return codes.rows;
}

static void stream_piece(const void *argument, const struct cpu_piece *piece, int64_t col_in_strip,
                         int thread)
{
    const struct job *job = argument;
    struct blocks *blocks = blocks_of(job, thread);
    int64_t first = job->coded.first_row + piece->col;
    const float *row_scales = job->coded.weight->row_scales;
    if (row_scales)
        cpu_prefetch_bytes((const char *)(row_scales + first),
                           piece->cols * (int64_t)sizeof(float));
    for (int64_t token = 0; token < job->tokens; token++)
        memset(blocks->result + token * RESULT_STRIDE + col_in_strip, 0,
               (size_t)piece->cols * sizeof(float));
    bool reads_once = job->tokens * job->spans * job->coded.weight->planes == 1;
    int64_t most = reads_once ? piece->cols : CACHED_ROWS;
    for (int64_t col = 0; col < piece->cols;)
        col += stream_rows(job, blocks, col_in_strip + col, first + col,
                           first + ir_min(col + most, piece->cols));
}

static void finish_strip(const void *job, const struct cpu_piece *strip, int thread)
{
    finish(job, *strip, false, thread);
}

static void run_streamed(const struct job *job)
{
    cpu_stream_run(job->machine,
                   &(struct cpu_stream){job->batches, job->tokens, job->outputs, CPU_LANES,
                                        job->coded.weight->row_bytes, round_lines, stream_piece,
                                        finish_strip, job});
}

/* All the outputs of a strip. */
static struct cpu_piece strip_at(const struct job *job, int64_t strip_in_wave)
{
    int64_t strip = job->first_strip + strip_in_wave;
    int64_t per_batch = ir_div_up(job->tokens, job->strip_tokens);
    int64_t col = strip % per_batch * job->strip_tokens;
    return (struct cpu_piece){strip / per_batch, 0, col, job->outputs,
                              ir_min(job->strip_tokens, job->tokens - col)};
}

static int64_t span_bytes(const struct job *job)
{
    return job->strip_tokens / CPU_LANES * cpu_panel_bytes(job->span);
}

static char *panels_at(const struct job *job, int64_t strip_in_wave, int64_t span)
{
    return (char *)cpu_scratch(job->machine, CPU_AREA_PACKED, 0) +
           (strip_in_wave * job->spans + span) * span_bytes(job);
}

static void round_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    int64_t panels = job->strip_tokens / CPU_LANES, panel = index % panels;
    int64_t span = index / panels % job->spans, strip = index / panels / job->spans;
    struct cpu_piece piece = strip_at(job, strip);
    int64_t depth = span_depth(job, span), tokens = piece.cols - panel * CPU_LANES;
    if (tokens <= 0)
        return;
    struct cpu_tile tile = cpu_tile_of(blocks_of(job, thread)->activations, CPU_LANES);
    job->machine->kernels->load(tile,
                                cpu_matrix_at(activations_of(job, piece.batch), span * job->span,
                                              piece.col + panel * CPU_LANES),
                                depth, ir_min(tokens, CPU_LANES));
    memset(cpu_tile_at(tile, depth, 0).data, 0,
           (size_t)(ir_round_up(depth, 4) - depth) * CPU_LANES * sizeof(float));
    job->machine->integer->round_panel(panels_at(job, strip, span) + panel * cpu_panel_bytes(depth),
                                       tile, depth);
}

static void unpack_block(const struct job *job, uint8_t *block, const struct cpu_piece *piece,
                         int plane, int64_t span)
{
    int64_t first = job->coded.first_row + piece->row;
    for (int64_t row = 0; row < piece->rows;) {
        struct cpu_codes codes = cpu_compressed_codes(job->coded.weight, plane, first + row,
                                                      first + piece->rows, span * job->span);
        job->machine->integer->unpack(block + row * CPU_CODE_BLOCK_STRIDE, &codes,
                                      span_depth(job, span));
        row += codes.rows;
    }
}

/* What a task's last span fetches: the codes of the task that the thread is likely to take next,
 * since threads tend to take them in turn, and the memory that `finish` will touch. */
static void prefetch_after(const struct job *job, struct cpu_piece piece, struct cpu_prefetch *next)
{
    const struct cpu_compressed *weight = job->coded.weight;
    int64_t row = piece.row + (int64_t)job->machine->thread_count * CPU_BLOCK_ROWS;
    if (row < job->outputs)
        next->at[next->count++] = (struct cpu_runs){
            (const char *)weight->codes + (job->coded.first_row + row) * weight->row_bytes, 1,
            ir_min(CPU_BLOCK_ROWS, job->outputs - row) * weight->row_bytes, 0};
    piece = job->coded.is_left ? piece : turned(piece);
    job->product->prefetch(job->product->user, &piece, next);
}

static void multiply_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_compressed *weight = job->coded.weight;
    struct blocks *blocks = blocks_of(job, thread);
    int64_t strip = index / job->tasks_per_strip;
    struct cpu_piece piece = strip_at(job, strip);
    piece.row = index % job->tasks_per_strip * CPU_BLOCK_ROWS;
    piece.rows = ir_min(CPU_BLOCK_ROWS, job->outputs - piece.row);
    for (int64_t span = 0; span < job->spans; span++) {
        for (int plane = 0; plane < weight->planes; plane++) {
            struct cpu_prefetch next = {0};
            if (span == job->spans - 1 && plane == 0)
                prefetch_after(job, piece, &next);
            unpack_block(job, blocks->weights, &piece, plane, span);
            job->machine->integer->multiply(cpu_tile_of(blocks->result, RESULT_STRIDE),
                                            blocks->weights, panels_at(job, strip, span),
                                            piece.rows, piece.cols, span_depth(job, span),
                                            cpu_plane_scale(weight, plane), span || plane, &next);
        }
    }
    finish(job, piece, true, thread);
}

static int64_t strip_count(const struct job *job)
{
    return job->batches * ir_div_up(job->tokens, job->strip_tokens);
}

static int64_t strips_in_wave(const struct job *job)
{
    return ir_min(strip_count(job), ir_max(1, WAVE_BYTES / (job->spans * span_bytes(job))));
}

static void run_blocked(struct job *job)
{
    struct ir_pool *pool = job->machine->pool;
    job->tasks_per_strip = ir_div_up(job->outputs, CPU_BLOCK_ROWS);
    for (; job->first_strip < strip_count(job); job->first_strip += strips_in_wave(job)) {
        int64_t strips = ir_min(strips_in_wave(job), strip_count(job) - job->first_strip);
        ir_pool_run(pool, round_task, job, strips * job->spans * job->strip_tokens / CPU_LANES);
        ir_pool_run(pool, multiply_task, job, strips * job->tasks_per_strip);
    }
}

bool cpu_integer_product_reserve(struct cpu_machine *machine, int64_t batches,
                                 struct cpu_sizes sizes, const struct cpu_coded_operand *coded)
{
    struct job job = job_for(batches, sizes, coded);
    bool streams = job.tokens <= FEW_TOKENS;
    int64_t lines = streams ? job.tokens * job.spans * cpu_line_bytes(job.span) : 0;
    int64_t packed = streams ? 0 : strips_in_wave(&job) * job.spans * span_bytes(&job);
    return cpu_reserve(machine, CPU_AREA_BLOCKS, ((int64_t)sizeof(struct blocks) + lines) / 4) &&
           cpu_reserve(machine, CPU_AREA_PACKED, packed / 4);
}

void cpu_integer_product_run(struct cpu_machine *machine, const struct cpu_product *product,
                             const struct cpu_coded_operand *coded)
{
    struct job job = job_for(product->batches, product->sizes, coded);
    job.machine = machine;
    job.product = product;
    if (job.tokens <= FEW_TOKENS)
        run_streamed(&job);
    else
        run_blocked(&job);
}

#include "runtime/cpu/attention.h"

#include "runtime/cpu/gemm.h"

#include <math.h>

/* A key is hidden from a query where its mask lies this far below the query's largest. Its weight
 * is then exactly 0, unless the scores themselves differ by about as much. */
#define HIDDEN_GAP 20000.0F

enum { GRAIN = CPU_PANEL_COLS }; /* Keys are skipped in groups of this many. */

struct job {
    struct cpu_node *node;
    const struct cpu_frame *frame;
    int64_t queries, keys, size, value_size;
};

/* One task: some queries of one head. */
struct block {
    const struct job *job;
    int thread;
    int64_t rows;
    struct cpu_matrix inputs[CPU_MASK + 1];
    struct cpu_tile scores; /* Of the visible keys alone, side by side. */
    struct cpu_tile mask, result;
    struct cpu_tile peaks; /* The largest mask of each key, and then of each group of keys. */
    bool skips;
    float threshold; /* A group of keys whose peak is below this is skipped. */
};

struct run {
    int64_t first, count;
};

struct cpu_view cpu_attention_result(struct cpu_node *node)
{
    return node->transposed ? cpu_view_transposed(cpu_view_of(node)) : cpu_view_of(node);
}

/* An odd number of panels, so that rows spread over the cache's sets. */
static int64_t stride_for(int64_t cols)
{
    return (cpu_div_up(cols, CPU_PANEL_COLS) | 1) * CPU_PANEL_COLS;
}

bool cpu_attention_reserve(struct cpu_machine *machine, const struct cpu_node *node)
{
    const int64_t *values = node->inputs[CPU_VALUES].dims.at;
    int64_t floats = (2 * CPU_BLOCK_ROWS + 1) * stride_for(values[CPU_ROWS]) +
                     CPU_BLOCK_ROWS * stride_for(values[CPU_COLS]);
    return cpu_block_reserve(machine) && cpu_reserve(machine, CPU_AREA_TILES, floats);
}

/* A query that has every key hidden still gets a softmax over all of them, which the threshold
 * takes care of, being relative. */
static void read_mask(struct block *block)
{
    const struct cpu_kernels *kernels = block->job->frame->machine->kernels;
    int64_t keys = block->job->keys;
    int64_t rows = block->inputs[CPU_MASK].row_stride ? block->rows : 1;
    kernels->load(block->mask, block->inputs[CPU_MASK], rows, keys);
    block->mask.stride *= rows > 1;

    kernels->fold_cols(CPU_MAXIMUM, block->scores, block->mask, rows, keys);
    block->skips = true;
    block->threshold = INFINITY;
    for (int64_t row = 0; row < rows; row++) {
        float peak = *cpu_tile_at(block->scores, row, 0).data;
        block->skips &= fabsf(peak) < 1e9F; /* Beyond that the gap is lost in rounding. */
        block->threshold = fminf(block->threshold, peak - HIDDEN_GAP);
    }

    kernels->fold_rows(CPU_MAXIMUM, block->peaks, block->mask, rows, keys);
    for (int64_t key = keys; key % GRAIN; key++)
        block->peaks.data[key] = -INFINITY;
    struct cpu_tile groups = cpu_tile_of(block->peaks.data, GRAIN);
    kernels->fold_cols(CPU_MAXIMUM, groups, groups, cpu_div_up(keys, GRAIN), GRAIN);
}

static bool is_visible(const struct block *block, int64_t key)
{
    return !block->skips || block->peaks.data[key] >= block->threshold;
}

/* Moves on to the next run of visible keys. False when there is none. */
static bool next_run(const struct block *block, struct run *run)
{
    int64_t keys = block->job->keys;
    int64_t first = run->first + run->count;
    while (first < keys && !is_visible(block, first))
        first += GRAIN;
    int64_t end = first;
    while (end < keys && is_visible(block, end))
        end += GRAIN;
    *run = (struct run){first, cpu_min(end, keys) - first};
    return first < keys;
}

/* Returns the number of visible keys. */
static int64_t score(const struct block *block, bool masked)
{
    const struct job *job = block->job;
    const struct cpu_machine *machine = job->frame->machine;
    float scale[CPU_LANES];
    for (int lane = 0; lane < CPU_LANES; lane++)
        scale[lane] = job->node->scale;

    int64_t done = 0;
    for (struct run run = {0}; next_run(block, &run); done += run.count) {
        struct cpu_tile scores = cpu_tile_at(block->scores, 0, done);
        cpu_block_multiply(machine, block->thread, scores, block->inputs[CPU_QUERIES],
                           cpu_matrix_at(block->inputs[CPU_KEYS], 0, run.first),
                           (struct cpu_sizes){block->rows, run.count, job->size}, false);
        if (job->node->scale != 1)
            cpu_map_pair(machine->kernels, CPU_MUL, scores, (struct cpu_tile){scale, 0, true},
                         block->rows, run.count);
        if (masked)
            cpu_map_pair(machine->kernels, CPU_ADD, scores, cpu_tile_at(block->mask, 0, run.first),
                         block->rows, run.count);
    }
    return done;
}

static void mix_values(const struct block *block)
{
    int64_t done = 0;
    for (struct run run = {0}; next_run(block, &run); done += run.count)
        cpu_block_multiply(block->job->frame->machine, block->thread, block->result,
                           cpu_matrix_of(cpu_tile_at(block->scores, 0, done)),
                           cpu_matrix_at(block->inputs[CPU_VALUES], run.first, 0),
                           (struct cpu_sizes){block->rows, block->job->value_size, run.count},
                           done > 0);
}

static void attend(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_machine *machine = job->frame->machine;
    int64_t per_head = cpu_div_up(job->queries, CPU_BLOCK_ROWS);
    int64_t head = index / per_head;
    /* Under a causal mask the last queries cost most, so they go first. */
    int64_t row = (per_head - 1 - index % per_head) * CPU_BLOCK_ROWS;
    struct block block = {job, thread, .rows = cpu_min(CPU_BLOCK_ROWS, job->queries - row)};
    for (int i = 0; i < job->node->input_count; i++)
        block.inputs[i] = cpu_matrix_at(cpu_view_matrix(&job->node->inputs[i], job->frame, head),
                                        i == CPU_QUERIES || i == CPU_MASK ? row : 0, 0);
    block.scores = cpu_tile_of(cpu_scratch(machine, CPU_AREA_TILES, thread), stride_for(job->keys));
    block.mask = cpu_tile_at(block.scores, CPU_BLOCK_ROWS, 0);
    block.peaks = cpu_tile_at(block.mask, CPU_BLOCK_ROWS, 0);
    block.result = cpu_tile_of(cpu_tile_at(block.peaks, 1, 0).data, stride_for(job->value_size));

    bool masked = job->node->input_count > CPU_MASK;
    if (masked)
        read_mask(&block);
    machine->kernels->softmax(block.scores, block.rows, score(&block, masked));
    mix_values(&block);
    struct cpu_view result = cpu_attention_result(job->node);
    machine->kernels->store(cpu_matrix_at(cpu_view_matrix(&result, job->frame, head), row, 0),
                            block.result, block.rows, job->value_size);
}

void cpu_attention_run(struct cpu_node *node, const struct cpu_frame *frame)
{
    const struct cpu_shape *queries = &node->inputs[CPU_QUERIES].dims;
    const struct cpu_shape *values = &node->inputs[CPU_VALUES].dims;
    struct job job = {.node = node,
                      .frame = frame,
                      .queries = queries->at[CPU_ROWS],
                      .keys = values->at[CPU_ROWS],
                      .size = queries->at[CPU_COLS],
                      .value_size = values->at[CPU_COLS]};
    cpu_pool_run(frame->machine->pool, attend, &job,
                 cpu_shape_span(queries, 0, CPU_ROWS) * cpu_div_up(job.queries, CPU_BLOCK_ROWS));
}

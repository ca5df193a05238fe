#include "runtime/cpu/attention.h"

#include "runtime/cpu/gemm.h"

#include <math.h>

/* A key is hidden from a query where its mask lies this far below the query's largest. Its weight
 * is then exactly 0, unless the scores themselves differ by about as much. */
#define HIDDEN_GAP 20000.0F

enum {
    GRAIN = CPU_PANEL_COLS, /* Keys are skipped in groups of this many. */
    TASKS_PER_THREAD = 6,
};

struct job {
    struct cpu_node *node;
    const struct cpu_frame *frame;
    int64_t heads, queries, keys, size, value_size;
    int64_t heads_per_task;
    bool has_mask;
    bool mask_has_heads, mask_has_rows; /* Else they all share one. */
};

/* Some queries of one head. A task takes several heads in turn, which mostly share the mask. */
struct block {
    const struct job *job;
    int thread;
    int64_t head, row, rows;
    struct cpu_tile scores; /* Of the visible keys alone, side by side. */
    struct cpu_tile mask, result;
    struct cpu_tile peaks; /* The largest mask of each key, and then of each group of keys. */
    bool skips;
    float threshold; /* A group of keys whose peak is below this is skipped. */
};

/* Visible keys that lie together, in the part that holds keys `start` to `end`. */
struct run {
    int64_t first, count;
    int part; /* To add to CPU_KEYS or CPU_VALUES. */
    int64_t start, end;
};

struct cpu_view cpu_attention_result(struct cpu_node *node)
{
    return node->transposed ? cpu_view_transposed(cpu_view_of(node)) : cpu_view_of(node);
}

/* Leaves room for a last panel that starts anywhere. An odd number of them spreads the rows over
 * the cache's sets. */
static int64_t stride_for(int64_t cols)
{
    return ((ir_div_up(cols, CPU_PANEL_COLS) + 1) | 1) * CPU_PANEL_COLS;
}

static int64_t key_count(const struct cpu_node *node)
{
    int64_t count = 0;
    for (int input = CPU_KEYS; input < node->input_count; input += CPU_INPUTS_PER_PART)
        count += node->inputs[input].dims.at[CPU_COLS];
    return count;
}

bool cpu_attention_reserve(struct cpu_machine *machine, const struct cpu_node *node)
{
    int64_t floats = (2 * CPU_BLOCK_ROWS + 1) * stride_for(key_count(node)) +
                     CPU_BLOCK_ROWS * stride_for(node->inputs[CPU_VALUES].dims.at[CPU_COLS]);
    return cpu_block_reserve(machine) && cpu_reserve(machine, CPU_AREA_TILES, floats);
}

static struct cpu_matrix input_at(const struct block *block, int input, int64_t row, int64_t col)
{
    const struct job *job = block->job;
    return cpu_matrix_at(cpu_view_matrix(&job->node->inputs[input], job->frame, block->head), row,
                         col);
}

/* A query that has every key hidden still gets a softmax over all of them, which the threshold
 * takes care of, being relative. */
static void read_mask(struct block *block)
{
    const struct job *job = block->job;
    const struct cpu_kernels *kernels = job->frame->machine->kernels;
    int64_t keys = 0, rows = job->mask_has_rows ? block->rows : 1;
    block->mask.stride *= job->mask_has_rows;
    for (int part = 0; keys < job->keys; part += CPU_INPUTS_PER_PART) {
        int64_t count = job->node->inputs[part + CPU_KEYS].dims.at[CPU_COLS];
        kernels->load(cpu_tile_at(block->mask, 0, keys),
                      input_at(block, part + CPU_MASK, block->row, 0), rows, count);
        keys += count;
    }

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
    kernels->fold_cols(CPU_MAXIMUM, groups, groups, ir_div_up(keys, GRAIN), GRAIN);
}

/* The first key from `key` on that is not as `visible` says, or `end`. */
static int64_t skip_while(const struct block *block, bool visible, int64_t key, int64_t end)
{
    for (; key < end; key += GRAIN - key % GRAIN)
        if ((!block->skips || block->peaks.data[key - key % GRAIN] >= block->threshold) != visible)
            return key;
    return end;
}

/* Moves on to the next run, from a zeroed one at first. False when there is none. */
static bool next_run(const struct block *block, struct run *run)
{
    run->first = skip_while(block, false, run->first + run->count, block->job->keys);
    if (run->first == block->job->keys)
        return false;
    while (run->end <= run->first) {
        run->part += run->end ? CPU_INPUTS_PER_PART : 0;
        run->start = run->end;
        run->end += block->job->node->inputs[run->part + CPU_KEYS].dims.at[CPU_COLS];
    }
    run->count = skip_while(block, true, run->first, run->end) - run->first;
    return true;
}

/* Returns the number of visible keys. */
static int64_t score(const struct block *block)
{
    const struct job *job = block->job;
    const struct cpu_machine *machine = job->frame->machine;
    float scale[CPU_LANES];
    for (int lane = 0; lane < CPU_LANES; lane++)
        scale[lane] = job->node->scale;

    int64_t done = 0;
    for (struct run run = {0}; next_run(block, &run); done += run.count) {
        struct cpu_tile scores = cpu_tile_at(block->scores, 0, done);
        cpu_block_multiply(machine, block->thread, scores,
                           input_at(block, CPU_QUERIES, block->row, 0),
                           input_at(block, run.part + CPU_KEYS, 0, run.first - run.start),
                           (struct cpu_sizes){block->rows, run.count, job->size}, false);
        struct cpu_tile operands[] = {
            scores, {scale, 0, true}, cpu_tile_at(block->mask, 0, run.first)};
        if (job->has_mask || job->node->scale != 1)
            machine->kernels->map(CPU_MUL_ADD, scores, operands, block->rows, run.count);
    }
    return done;
}

static void mix_values(const struct block *block)
{
    int64_t done = 0;
    for (struct run run = {0}; next_run(block, &run); done += run.count)
        cpu_block_multiply(block->job->frame->machine, block->thread, block->result,
                           cpu_matrix_of(cpu_tile_at(block->scores, 0, done)),
                           input_at(block, run.part + CPU_VALUES, run.first - run.start, 0),
                           (struct cpu_sizes){block->rows, block->job->value_size, run.count},
                           done > 0);
}

static void attend(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_machine *machine = job->frame->machine;
    int64_t per_block = ir_div_up(job->heads, job->heads_per_task);
    struct block block = {job, thread, .head = index % per_block * job->heads_per_task};
    /* Under a causal mask the last queries cost most, so they go first. */
    block.row = ((job->queries - 1) / CPU_BLOCK_ROWS - index / per_block) * CPU_BLOCK_ROWS;
    block.rows = ir_min(CPU_BLOCK_ROWS, job->queries - block.row);
    block.scores = cpu_tile_of(cpu_scratch(machine, CPU_AREA_TILES, thread), stride_for(job->keys));
    block.mask = cpu_tile_at(block.scores, CPU_BLOCK_ROWS, 0);
    block.peaks = cpu_tile_at(block.mask, CPU_BLOCK_ROWS, 0);
    block.result = cpu_tile_of(cpu_tile_at(block.peaks, 1, 0).data, stride_for(job->value_size));

    float share_lanes[CPU_BLOCK_ROWS * CPU_LANES];
    struct cpu_tile shares = {share_lanes, CPU_LANES, true};
    struct cpu_view result = cpu_attention_result(job->node);
    for (int64_t end = ir_min(block.head + job->heads_per_task, job->heads); block.head < end;
         block.head++) {
        if (job->mask_has_heads || block.head % job->heads_per_task == 0)
            read_mask(&block);
        machine->kernels->softmax(block.scores, shares, block.rows, score(&block));
        mix_values(&block);
        cpu_map_pair(machine->kernels, CPU_MUL, block.result, shares, block.rows, job->value_size);
        machine->kernels->store(
            cpu_matrix_at(cpu_view_matrix(&result, job->frame, block.head), block.row, 0),
            block.result, block.rows, job->value_size);
    }
}

void cpu_attention_run(struct cpu_node *node, const struct cpu_frame *frame)
{
    const struct cpu_shape *queries = &node->inputs[CPU_QUERIES].dims;
    struct job job = {.node = node,
                      .frame = frame,
                      .heads = cpu_shape_span(queries, 0, CPU_ROWS),
                      .queries = queries->at[CPU_ROWS],
                      .keys = key_count(node),
                      .size = queries->at[CPU_COLS],
                      .value_size = node->inputs[CPU_VALUES].dims.at[CPU_COLS]};
    for (int input = CPU_MASK; input < node->input_count; input += CPU_INPUTS_PER_PART) {
        const int64_t *strides = node->inputs[input].strides.at;
        job.has_mask |= !cpu_is_zero(node->inputs[input].node);
        job.mask_has_rows |= strides[CPU_ROWS] != 0;
        for (int axis = 0; axis < CPU_ROWS; axis++)
            job.mask_has_heads |= strides[axis] != 0;
    }
    int64_t blocks = ir_div_up(job.queries, CPU_BLOCK_ROWS);
    /* With a few queries, reading the mask is much of a task, and the heads all cost the same. */
    int64_t threads = frame->machine->thread_count;
    job.heads_per_task = job.queries <= CPU_FEW_ROWS
                             ? ir_div_up(job.heads, threads)
                             : ir_max(1, job.heads * blocks / (threads * TASKS_PER_THREAD));
    ir_pool_run(frame->machine->pool, attend, &job,
                blocks * ir_div_up(job.heads, job.heads_per_task));
}

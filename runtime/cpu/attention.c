#include "runtime/cpu/attention.h"

#include "runtime/cpu/gemm.h"

#include <float.h>
#include <math.h>
#include <stdatomic.h>

/* A key is hidden from a query where its mask lies this far below the query's largest. Its weight
 * is then exactly 0, unless the scores themselves differ by about as much. */
#define HIDDEN_GAP 20000.0F

enum {
    GRAIN = CPU_PANEL_COLS, /* Keys are skipped in groups of this many. */
    TASKS_PER_THREAD = 6,
    /* With a few queries, a head's visible keys are cut into slices that threads can share. */
    MOST_SLICES = 8,
    LEAST_SLICE_KEYS = 128,
    LEAST_QUERIES_TO_PACK = 6 * CPU_BLOCK_ROWS,
};

struct job {
    struct cpu_node *node;
    const struct cpu_frame *frame;
    int64_t heads, queries, keys, size, value_size;
    int64_t heads_per_task;
    bool has_mask;
    bool mask_has_heads, mask_has_rows; /* Else they all share one. */
    bool is_packed;                     /* The keys and values are, for all of the queries. */
    struct slicing *slicing;
};

struct slicing {
    _Atomic int64_t next; /* Slices are numbered through all the heads. */
    _Atomic int64_t per_head;
};

/* Some queries of one head. A task takes several heads in turn, which mostly share the mask. */
struct block {
    const struct job *job;
    int thread;
    int64_t head, row, rows;
    int64_t first_key, end_key;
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

static int64_t most_slices(int64_t keys)
{
    return ir_min(ir_max(keys / LEAST_SLICE_KEYS, 1), MOST_SLICES);
}

/* What a slice leaves for each query: its largest score and the factor that its softmax lacks, both
 * as splats, and then its sum of values. */
enum { PARTIAL_TOP = 0, PARTIAL_SHARE = CPU_LANES, PARTIAL_VALUES = 2 * CPU_LANES };

static int64_t partial_stride(const struct cpu_node *node)
{
    return PARTIAL_VALUES + ir_round_up(node->inputs[CPU_VALUES].dims.at[CPU_COLS], CPU_LANES);
}

/* A cache, which comes as a part of its own, is often mostly hidden. */
static bool packing_pays(const struct cpu_node *node)
{
    const struct cpu_shape *queries = &node->inputs[CPU_QUERIES].dims;
    return node->input_count == CPU_KEYS + CPU_INPUTS_PER_PART &&
           queries->at[CPU_ROWS] >= LEAST_QUERIES_TO_PACK;
}

/* Of one head's keys or values. */
static int64_t packed_floats(const struct cpu_node *node, int input)
{
    const int64_t *dims = node->inputs[input].dims.at;
    return dims[CPU_ROWS] * ir_round_up(dims[CPU_COLS], CPU_PANEL_COLS);
}

bool cpu_attention_reserve(struct cpu_machine *machine, const struct cpu_node *node)
{
    int64_t floats = (2 * CPU_BLOCK_ROWS + 1) * stride_for(key_count(node)) +
                     CPU_BLOCK_ROWS * stride_for(node->inputs[CPU_VALUES].dims.at[CPU_COLS]);
    const struct cpu_shape *queries = &node->inputs[CPU_QUERIES].dims;
    int64_t slices = queries->at[CPU_ROWS] <= CPU_FEW_ROWS
                         ? cpu_shape_span(queries, 0, CPU_COLS) * most_slices(key_count(node))
                         : 0;
    int64_t shared = slices * partial_stride(node);
    if (packing_pays(node))
        shared = cpu_shape_span(queries, 0, CPU_ROWS) *
                 (packed_floats(node, CPU_KEYS) + packed_floats(node, CPU_VALUES));
    return cpu_block_reserve(machine) && cpu_reserve(machine, CPU_AREA_TILES, floats) &&
           cpu_reserve(machine, CPU_AREA_PACKED, shared);
}

static float *packed_block(const struct job *job, int64_t head, int input)
{
    int64_t keys = packed_floats(job->node, CPU_KEYS);
    int64_t both = keys + packed_floats(job->node, CPU_VALUES);
    return cpu_scratch(job->frame->machine, CPU_AREA_PACKED, 0) + head * both +
           (input == CPU_VALUES ? keys : 0);
}

static void pack_head(const void *argument, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = argument;
    int input = index % 2 ? CPU_VALUES : CPU_KEYS;
    const struct cpu_view *view = &job->node->inputs[input];
    cpu_block_pack(job->frame->machine->kernels, packed_block(job, index / 2, input),
                   cpu_view_matrix(view, job->frame, index / 2), view->dims.at[CPU_ROWS],
                   view->dims.at[CPU_COLS]);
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

static bool is_visible(const struct block *block, int64_t key)
{
    return !block->skips || block->peaks.data[key - key % GRAIN] >= block->threshold;
}

/* The first key from `key` on that is not as `visible` says, or `end`. */
static int64_t skip_while(const struct block *block, bool visible, int64_t key, int64_t end)
{
    for (; key < end; key += GRAIN - key % GRAIN)
        if (is_visible(block, key) != visible)
            return key;
    return end;
}

/* Moves on to the next run, from a zeroed one at first. False when there is none. */
static bool next_run(const struct block *block, struct run *run)
{
    int64_t from = ir_max(run->first + run->count, block->first_key);
    run->first = skip_while(block, false, from, block->end_key);
    if (run->first == block->end_key)
        return false;
    while (run->end <= run->first) {
        run->part += run->end ? CPU_INPUTS_PER_PART : 0;
        run->start = run->end;
        run->end += block->job->node->inputs[run->part + CPU_KEYS].dims.at[CPU_COLS];
    }
    run->count = skip_while(block, true, run->first, ir_min(run->end, block->end_key)) - run->first;
    return true;
}

/* c = a b, or with `add` c += a b, where b is a run's keys or its values. */
static void multiply_run(const struct block *block, struct cpu_tile c, struct cpu_matrix a,
                         int input, const struct run *run, bool add)
{
    const struct job *job = block->job;
    const struct cpu_machine *machine = job->frame->machine;
    bool keys = input == CPU_KEYS;
    int64_t row = keys ? 0 : run->first - run->start, col = keys ? run->first - run->start : 0;
    struct cpu_sizes sizes = {block->rows, keys ? run->count : job->value_size,
                              keys ? job->size : run->count};
    if (!job->is_packed) {
        cpu_block_multiply(machine, block->thread, c, a,
                           input_at(block, run->part + input, row, col), sizes, add);
        return;
    }
    int64_t depth = keys ? job->size : job->keys;
    const float *first =
        packed_block(job, block->head, input) + col * depth + row * machine->kernels->panel_cols;
    cpu_block_multiply_packed(machine, block->thread, c, a,
                              cpu_packed(machine->kernels, first, depth), sizes, add);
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
        multiply_run(block, scores, input_at(block, CPU_QUERIES, block->row, 0), CPU_KEYS, &run,
                     false);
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
        multiply_run(block, block->result, cpu_matrix_of(cpu_tile_at(block->scores, 0, done)),
                     CPU_VALUES, &run, done > 0);
}

static struct block open_block(const struct job *job, int thread, int64_t row)
{
    struct block block = {job, thread, .row = row, .end_key = job->keys};
    block.rows = ir_min(CPU_BLOCK_ROWS, job->queries - row);
    block.scores = cpu_tile_of(cpu_scratch(job->frame->machine, CPU_AREA_TILES, thread),
                               stride_for(job->keys));
    block.mask = cpu_tile_at(block.scores, CPU_BLOCK_ROWS, 0);
    block.peaks = cpu_tile_at(block.mask, CPU_BLOCK_ROWS, 0);
    block.result = cpu_tile_of(cpu_tile_at(block.peaks, 1, 0).data, stride_for(job->value_size));
    return block;
}

static void store_result(const struct block *block)
{
    const struct job *job = block->job;
    struct cpu_view result = cpu_attention_result(job->node);
    job->frame->machine->kernels->store(
        cpu_matrix_at(cpu_view_matrix(&result, job->frame, block->head), block->row, 0),
        block->result, block->rows, job->value_size);
}

static void attend_head(const struct block *block)
{
    const struct cpu_kernels *kernels = block->job->frame->machine->kernels;
    float share_lanes[CPU_BLOCK_ROWS * CPU_LANES];
    struct cpu_tile shares = {share_lanes, CPU_LANES, true};
    kernels->softmax(block->scores, shares, block->rows, score(block));
    mix_values(block);
    cpu_map_pair(kernels, CPU_MUL, block->result, shares, block->rows, block->job->value_size);
    store_result(block);
}

static void attend_heads(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    int64_t per_block = ir_div_up(job->heads, job->heads_per_task);
    /* Under a causal mask the last queries cost most, so they go first. */
    int64_t row = ((job->queries - 1) / CPU_BLOCK_ROWS - index / per_block) * CPU_BLOCK_ROWS;
    struct block block = open_block(job, thread, row);
    block.head = index % per_block * job->heads_per_task;
    for (int64_t end = ir_min(block.head + job->heads_per_task, job->heads); block.head < end;
         block.head++) {
        if (job->mask_has_heads || block.head % job->heads_per_task == 0)
            read_mask(&block);
        attend_head(&block);
    }
}

/* Cuts the visible keys evenly, at whole groups. The threads have no part in that, and so none in
 * the order of the sums. Returns the number of slices. */
static int64_t cut_slices(const struct block *block, int64_t bounds[MOST_SLICES + 1])
{
    int64_t keys = block->job->keys, groups = 0, seen = 0, slice = 0;
    for (int64_t key = 0; key < keys; key += GRAIN)
        groups += is_visible(block, key);
    int64_t count = most_slices(ir_min(groups * GRAIN, keys));
    for (int64_t key = 0; key < keys && slice < count; key += GRAIN)
        if (is_visible(block, key) && seen++ == slice * groups / count)
            bounds[slice++] = key;
    bounds[slice] = keys;
    return count;
}

static struct cpu_tile partial_at(const struct job *job, int64_t slice, int64_t offset)
{
    int64_t stride = partial_stride(job->node);
    float *rows =
        cpu_scratch(job->frame->machine, CPU_AREA_PACKED, 0) + slice * job->queries * stride;
    return (struct cpu_tile){rows + offset, stride, offset != PARTIAL_VALUES};
}

static void attend_slice(struct block block, int64_t slice)
{
    const struct job *job = block.job;
    const struct cpu_kernels *kernels = job->frame->machine->kernels;
    int64_t keys = score(&block);
    kernels->fold_cols(CPU_MAXIMUM, partial_at(job, slice, PARTIAL_TOP), block.scores, block.rows,
                       keys);
    kernels->softmax(block.scores, partial_at(job, slice, PARTIAL_SHARE), block.rows, keys);
    mix_values(&block);
    kernels->store(cpu_matrix_of(partial_at(job, slice, PARTIAL_VALUES)), block.result, block.rows,
                   job->value_size);
}

/* For a few queries whose heads share the mask, which each thread then reads once. */
static void attend_slices(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    struct block block = open_block(job, thread, 0);
    int64_t bounds[MOST_SLICES + 1];
    read_mask(&block);
    int64_t per_head = cut_slices(&block, bounds);
    if (index == 0)
        job->slicing->per_head = per_head;
    for (int64_t slice; (slice = job->slicing->next++) < job->heads * per_head;) {
        block.head = slice / per_head;
        if (per_head == 1) {
            attend_head(&block);
            continue;
        }
        block.first_key = bounds[slice % per_head];
        block.end_key = bounds[slice % per_head + 1];
        attend_slice(block, slice);
    }
}

/* One query's softmax over all its slices. As in the kernel, scores are held to finite numbers. */
static void join_slices(const struct block *block, int64_t row)
{
    const struct job *job = block->job;
    int64_t count = job->slicing->per_head, first = block->head * count;
    float tops[MOST_SLICES], top = -FLT_MAX, total = 0;
    for (int64_t i = 0; i < count; i++) {
        tops[i] =
            fmaxf(-FLT_MAX, *cpu_tile_at(partial_at(job, first + i, PARTIAL_TOP), row, 0).data);
        top = fmaxf(top, tops[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        tops[i] = expf(tops[i] - top);
        total += tops[i] / *cpu_tile_at(partial_at(job, first + i, PARTIAL_SHARE), row, 0).data;
    }
    struct cpu_tile result = cpu_tile_at(block->result, row, 0);
    for (int64_t i = 0; i < count; i++) {
        float weight[CPU_LANES];
        for (int lane = 0; lane < CPU_LANES; lane++)
            weight[lane] = tops[i] / total;
        struct cpu_tile operands[] = {
            cpu_tile_at(partial_at(job, first + i, PARTIAL_VALUES), row, 0),
            {weight, 0, true},
            result};
        job->frame->machine->kernels->map(i ? CPU_MUL_ADD : CPU_MUL, result, operands, 1,
                                          job->value_size);
    }
}

static void run_in_slices(struct job *job)
{
    const struct cpu_machine *machine = job->frame->machine;
    struct slicing slicing = {0};
    job->slicing = &slicing;
    ir_pool_run(machine->pool, attend_slices, job,
                ir_min(machine->thread_count, job->heads * most_slices(job->keys)));
    struct block block = open_block(job, 0, 0);
    for (; slicing.per_head > 1 && block.head < job->heads; block.head++) {
        for (int64_t row = 0; row < block.rows; row++)
            join_slices(&block, row);
        store_result(&block);
    }
    job->slicing = NULL;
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
    if (job.queries <= CPU_FEW_ROWS && !job.mask_has_heads) {
        run_in_slices(&job);
        return;
    }
    job.is_packed = packing_pays(node);
    if (job.is_packed)
        ir_pool_run(frame->machine->pool, pack_head, &job, 2 * job.heads);
    int64_t tasks = (int64_t)frame->machine->thread_count * TASKS_PER_THREAD;
    job.heads_per_task = ir_max(1, job.heads * blocks / tasks);
    ir_pool_run(frame->machine->pool, attend_heads, &job,
                blocks * ir_div_up(job.heads, job.heads_per_task));
}

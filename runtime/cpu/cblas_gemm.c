/* Our own threads call the CBLAS, each for a tile of the result. So fp16 operands are widened a
 * piece at a time, the epilogue finds its tile in the cache, and the thread count changes no bit.
 */
#include "runtime/cpu/cblas_gemm.h"

#include "ir/support/clock.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum {
    LEAST_SIDE = 64,
    LEAST_PRODUCTS = 1 << 24,
    TILE_SIDE = CPU_STRIP_COLS,
    TILE_DEPTH = 512,
    RESULT_STRIDE = TILE_SIDE + CPU_LANES,
    OPERAND_FLOATS = (TILE_SIDE + CPU_LANES) * (TILE_DEPTH + CPU_LANES),
    TRIAL_ROUNDS = 8,
};

/* A closer race could end either way, and two runs on one machine would then differ in their bits.
 */
#define CLEAR_WIN 1.3

struct blocks {
    float result[TILE_SIDE * RESULT_STRIDE];
    float left[OPERAND_FLOATS], right[OPERAND_FLOATS];
};

struct job {
    const struct cpu_machine *machine;
    const struct cpu_product *product;
    int64_t tiles_down, tiles_across;
};

struct operand {
    const float *data;
    int transposition, stride;
};

bool cpu_cblas_suits(struct cpu_sizes sizes)
{
    return ir_min(sizes.rows, ir_min(sizes.cols, sizes.depth)) >= LEAST_SIDE &&
           sizes.rows * sizes.cols >= ir_div_up(LEAST_PRODUCTS, sizes.depth);
}

/* Where it lies if a CBLAS can read that, or else widened in the order in which it lies. */
static struct operand operand_of(const struct cpu_kernels *kernels, struct cpu_matrix m,
                                 int64_t rows, int64_t cols, float *scratch)
{
    bool by_columns = m.row_stride == 1 && m.col_stride != 1;
    int64_t lines = by_columns ? cols : rows, length = by_columns ? rows : cols;
    m = by_columns ? cpu_matrix_transposed(m) : m;
    if (m.dtype != IR_F32 || m.col_stride != 1 || m.row_stride < length ||
        m.row_stride > INT_MAX / TILE_DEPTH) {
        struct cpu_tile tile = cpu_tile_of(scratch, ir_round_up(length, CPU_LANES) + CPU_LANES);
        kernels->load(tile, m, lines, length);
        m = cpu_matrix_of(tile);
    }
    return (struct operand){m.data, by_columns ? CBLAS_TRANSPOSED : CBLAS_AS_IT_IS,
                            (int)m.row_stride};
}

/* Tiles are of even sizes. */
static int64_t tile_start(int64_t size, int64_t tiles, int64_t index)
{
    return ir_min(size, index * ir_div_up(size, CPU_LANES) / tiles * CPU_LANES);
}

static void tile_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_machine *machine = job->machine;
    struct cpu_sizes sizes = job->product->sizes;
    int64_t down = index % job->tiles_down, across = index / job->tiles_down % job->tiles_across;
    struct cpu_piece piece = {index / job->tiles_down / job->tiles_across,
                              .row = tile_start(sizes.rows, job->tiles_down, down),
                              .col = tile_start(sizes.cols, job->tiles_across, across)};
    piece.rows = tile_start(sizes.rows, job->tiles_down, down + 1) - piece.row;
    piece.cols = tile_start(sizes.cols, job->tiles_across, across + 1) - piece.col;

    struct blocks *blocks = (struct blocks *)cpu_scratch(machine, CPU_AREA_BLOCKS, thread);
    struct cpu_matrix a, b;
    job->product->operands(job->product->user, piece.batch, &a, &b);
    int64_t spans = ir_div_up(sizes.depth, TILE_DEPTH);
    for (int64_t span = 0; span < spans; span++) {
        int64_t k = tile_start(sizes.depth, spans, span);
        int64_t depth = tile_start(sizes.depth, spans, span + 1) - k;
        struct operand left = operand_of(machine->kernels, cpu_matrix_at(a, piece.row, k),
                                         piece.rows, depth, blocks->left);
        struct operand right = operand_of(machine->kernels, cpu_matrix_at(b, k, piece.col), depth,
                                          piece.cols, blocks->right);
        machine->cblas.sgemm(CBLAS_ROW_MAJOR, left.transposition, right.transposition,
                             (int)piece.rows, (int)piece.cols, (int)depth, 1, left.data,
                             left.stride, right.data, right.stride, k > 0, blocks->result,
                             RESULT_STRIDE);
    }
    job->product->finish(job->product->user, &piece, cpu_tile_of(blocks->result, RESULT_STRIDE),
                         thread);
}

/* OpenBLAS's own threads would compete with ours. Its setting is the whole process's, and is put
 * back. */
void cpu_cblas_run(const struct cpu_machine *machine, const struct cpu_product *product)
{
    const struct cpu_cblas *cblas = &machine->cblas;
    struct job job = {machine, product, ir_div_up(product->sizes.rows, TILE_SIDE),
                      ir_div_up(product->sizes.cols, TILE_SIDE)};
    int own_threads = cblas->get_threads && cblas->set_threads ? cblas->get_threads() : 1;
    if (own_threads > 1)
        cblas->set_threads(1);
    ir_pool_run(machine->pool, tile_task, &job,
                product->batches * job.tiles_down * job.tiles_across);
    if (own_threads > 1)
        cblas->set_threads(own_threads);
}

/* The trial is fp16 weights times fp32 activations, with a tile for each thread. Only its time
 * matters, so the rows of each operand overlap, in a little memory that holds zeros. */
static void trial_operands(const void *zeros, int64_t batch, struct cpu_matrix *out_a,
                           struct cpu_matrix *out_b)
{
    (void)batch;
    *out_a = (struct cpu_matrix){(void *)zeros, IR_F16, CPU_LANES, 1};
    *out_b = (struct cpu_matrix){(void *)zeros, IR_F32, TILE_SIDE, 1};
}

static void prefetch_nothing(const void *user, const struct cpu_piece *piece,
                             struct cpu_prefetch *prefetch)
{
    (void)user, (void)piece, (void)prefetch;
}

static void keep_nothing(const void *user, const struct cpu_piece *piece, struct cpu_tile result,
                         int thread)
{
    (void)user, (void)piece, (void)result, (void)thread;
}

static double seconds_with(struct cpu_machine *machine, enum anert_cblas use,
                           const struct cpu_product *product)
{
    double start = ir_seconds();
    machine->cblas.use = use;
    cpu_product_run(machine, product);
    return ir_seconds() - start;
}

/* By the best times, which pass over page faults and other processes. */
static bool wins(struct cpu_machine *machine, const struct cpu_product *product)
{
    double ours = INFINITY, theirs = INFINITY;
    for (int round = 0; round < TRIAL_ROUNDS; round++) {
        ours = fmin(ours, seconds_with(machine, ANERT_CBLAS_OFF, product));
        theirs = fmin(theirs, seconds_with(machine, ANERT_CBLAS_ON, product));
        if (round >= 2 && ours < CLEAR_WIN * theirs)
            return false;
    }
    return true;
}

static bool choose(struct cpu_machine *machine)
{
    struct ir_error absent;
    if (!cpu_cblas_load(&machine->cblas, &absent))
        return true;
    float *zeros = calloc((size_t)TILE_DEPTH * TILE_SIDE, sizeof *zeros);
    struct cpu_sizes sizes = {(int64_t)machine->thread_count * TILE_SIDE, TILE_SIDE, TILE_DEPTH};
    struct cpu_product trial = {
        1, sizes, trial_operands, prefetch_nothing, keep_nothing, .user = zeros};
    machine->cblas.use = ANERT_CBLAS_ON;
    bool ok = zeros && cpu_product_reserve(machine, 1, sizes);
    if (!ok || !wins(machine, &trial))
        cpu_cblas_fini(&machine->cblas);
    free(zeros);
    return ok;
}

bool cpu_cblas_reserve(struct cpu_machine *machine)
{
    if (machine->cblas.use == ANERT_CBLAS_AUTO && !choose(machine))
        return false;
    return machine->cblas.use == ANERT_CBLAS_OFF ||
           cpu_reserve(machine, CPU_AREA_BLOCKS, sizeof(struct blocks) / sizeof(float));
}

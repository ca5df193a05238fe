/* Runs a fused loop. An instruction works on a whole tile, so interpreting it costs next to
 * nothing. */
#include "runtime/cpu/fused_loop.h"

#include "runtime/cpu/expand.h"
#include "runtime/cpu/shares.h"

/* Elements times instructions: enough for a task to be worth handing to another thread. */
enum { TASK_WORK = 1 << 16 };

struct job {
    const struct cpu_fused_loop *loop;
    const struct cpu_frame *frame;
    int64_t tiles_across, tiles_down, tile_count, task_count;
};

static struct cpu_matrix matrix_for(const struct job *job, const struct cpu_view *view,
                                    const struct cpu_piece *piece)
{
    return cpu_matrix_at(cpu_view_matrix(view, job->frame, piece->batch), piece->row, piece->col);
}

/* Whole vectors of fp32 are read where they lie; but not tall thin tiles, whose rows could fall
 * in the same few sets of the cache. */
static bool can_borrow(const struct cpu_fused_loop *loop, struct cpu_matrix from, int64_t cols)
{
    return from.dtype == IR_F32 && from.col_stride == 1 && cols % CPU_LANES == 0 &&
           (loop->fold_axis != CPU_ROWS || loop->tile_rows <= 2 * (int64_t)CPU_LANES);
}

/* `tile` is the instruction's slot. Returns where the result lies. */
static struct cpu_tile execute(const struct job *job, const struct cpu_instruction *instruction,
                               const struct cpu_tile *results, struct cpu_tile tile,
                               const struct cpu_piece *piece)
{
    const struct cpu_kernels *kernels = job->frame->machine->kernels;
    const int16_t *operands = instruction->operands;
    int64_t rows = instruction->one_row ? 1 : piece->rows;
    int64_t cols = instruction->splat ? CPU_LANES : piece->cols;
    struct cpu_matrix matrix;
    switch (instruction->action) {
    case CPU_LOAD:
        if (instruction->view->node->is_number)
            return (struct cpu_tile){(float *)instruction->view->node->constant, 0, true};
        matrix = matrix_for(job, instruction->view, piece);
        if (can_borrow(job->loop, matrix, cols))
            return cpu_tile_of(matrix.data, matrix.row_stride);
        kernels->load(tile, matrix, rows, cols);
        break;
    case CPU_STORE:
        matrix = matrix_for(job, instruction->view, piece);
        if (matrix.data != results[operands[0]].data)
            kernels->store(matrix, results[operands[0]], matrix.row_stride ? piece->rows : 1,
                           matrix.col_stride ? piece->cols : 1);
        break;
    case CPU_MAP:
        if (instruction->in_place) {
            matrix = matrix_for(job, instruction[1].view, piece);
            if (can_borrow(job->loop, matrix, cols))
                tile = cpu_tile_of(matrix.data, matrix.row_stride);
        }
        kernels->map(
            instruction->function, tile,
            (struct cpu_tile[]){results[operands[0]], results[operands[1]], results[operands[2]]},
            rows, cols);
        break;
    case CPU_FOLD:
        if (job->loop->fold_axis == CPU_ROWS)
            kernels->fold_rows(instruction->function, tile, results[operands[0]], piece->rows,
                               cols);
        else
            kernels->fold_cols(instruction->function, tile, results[operands[0]], rows,
                               piece->cols);
        break;
    case CPU_TAKE_PRODUCT:
        break;
    }
    return tile;
}

/* The extra line keeps equal places in two slots out of one set of the cache. */
static int64_t slot_floats(const struct cpu_fused_loop *loop)
{
    return loop->tile_rows * loop->tile_cols + CPU_LANES;
}

static void run_tile(const struct job *job, const struct cpu_piece *piece, struct cpu_tile product,
                     int thread)
{
    const struct cpu_fused_loop *loop = job->loop;
    float *slots = cpu_scratch(job->frame->machine, CPU_AREA_TILES, thread);
    struct cpu_tile results[CPU_FUSED_LOOP_INSTRUCTIONS];
    for (int i = 0; i < loop->instruction_count; i++) {
        const struct cpu_instruction *instruction = &loop->instructions[i];
        struct cpu_tile slot = {slots + instruction->slot * slot_floats(loop),
                                instruction->one_row ? 0 : loop->tile_cols, instruction->splat};
        results[i] = execute(job, instruction, results,
                             instruction->action == CPU_TAKE_PRODUCT ? product : slot, piece);
    }
}

static void loop_task(const void *argument, int64_t index, int thread)
{
    const struct job *job = argument;
    const struct cpu_fused_loop *loop = job->loop;
    int64_t end = (index + 1) * job->tile_count / job->task_count;
    for (int64_t tile = index * job->tile_count / job->task_count; tile < end; tile++) {
        int64_t band = tile / job->tiles_across;
        struct cpu_piece piece = {.batch = band / job->tiles_down,
                                  .row = band % job->tiles_down * loop->tile_rows,
                                  .col = tile % job->tiles_across * loop->tile_cols};
        piece.rows = ir_min(loop->tile_rows, loop->dims.at[CPU_ROWS] - piece.row);
        piece.cols = ir_min(loop->tile_cols, loop->dims.at[CPU_COLS] - piece.col);
        run_tile(job, &piece, (struct cpu_tile){0}, thread);
    }
}

static void product_operands(const void *user, int64_t batch, struct cpu_matrix *out_a,
                             struct cpu_matrix *out_b)
{
    const struct job *job = user;
    struct cpu_matrix *operands[] = {out_a, out_b};
    for (int i = 0; i < 2; i++) {
        const struct cpu_view *factor = &job->loop->factors[i];
        *operands[i] = factor->node->stored ? (struct cpu_matrix){0}
                                            : cpu_view_matrix(factor, job->frame, batch);
    }
}

static void run_epilogue(const void *user, const struct cpu_piece *whole, struct cpu_tile result,
                         int thread)
{
    const struct job *job = user;
    const struct cpu_fused_loop *loop = job->loop;
    for (int64_t row = 0; row < whole->rows; row += loop->tile_rows) {
        for (int64_t col = 0; col < whole->cols; col += loop->tile_cols) {
            struct cpu_piece piece = {whole->batch, whole->row + row, whole->col + col,
                                      ir_min(loop->tile_rows, whole->rows - row),
                                      ir_min(loop->tile_cols, whole->cols - col)};
            run_tile(job, &piece, cpu_tile_at(result, row, col), thread);
        }
    }
}

static void epilogue_memory(const void *user, const struct cpu_piece *piece,
                            struct cpu_prefetch *prefetch)
{
    const struct job *job = user;
    for (int i = 0; i < job->loop->instruction_count; i++) {
        const struct cpu_view *view = job->loop->instructions[i].view;
        if (view)
            cpu_prefetch_add(prefetch, matrix_for(job, view, piece), piece->rows, piece->cols);
    }
}

static struct cpu_sizes product_sizes(const struct cpu_fused_loop *loop)
{
    return (struct cpu_sizes){loop->dims.at[CPU_ROWS], loop->dims.at[CPU_COLS],
                              loop->factors[0].dims.at[CPU_COLS]};
}

bool cpu_fused_loop_reserve(struct cpu_machine *machine, const struct cpu_fused_loop *loop)
{
    int64_t batches = cpu_shape_span(&loop->dims, 0, CPU_ROWS);
    if (!cpu_reserve(machine, CPU_AREA_TILES, ir_max(loop->slot_count, 1) * slot_floats(loop)))
        return false;
    if (loop->windows)
        return cpu_conv_reserve(machine, loop->windows);
    if (!loop->has_product)
        return true;
    struct cpu_coded_operand coded = cpu_coded_factor(loop->factors);
    return coded.weight ? cpu_integer_product_reserve(machine, batches, product_sizes(loop), &coded)
                        : cpu_product_reserve(machine, batches, product_sizes(loop));
}

static void run_product(const struct job *job, int64_t batches)
{
    const struct cpu_fused_loop *loop = job->loop;
    struct cpu_product product = {batches,         product_sizes(loop), product_operands,
                                  epilogue_memory, run_epilogue,        job,
                                  loop->windows};
    struct cpu_coded_operand coded = cpu_coded_factor(loop->factors);
    if (coded.weight)
        cpu_integer_product_run(job->frame->machine, &product, &coded);
    else
        (loop->windows ? cpu_conv_run : cpu_product_run)(job->frame->machine, &product);
}

void cpu_fused_loop_run(const struct cpu_fused_loop *loop, const struct cpu_frame *frame)
{
    struct job job = {.loop = loop, .frame = frame};
    int64_t batches = cpu_shape_span(&loop->dims, 0, CPU_ROWS);
    if (loop->has_product) {
        run_product(&job, batches);
        return;
    }
    job.tiles_across = ir_div_up(loop->dims.at[CPU_COLS], loop->tile_cols);
    job.tiles_down = ir_div_up(loop->dims.at[CPU_ROWS], loop->tile_rows);
    job.tile_count = batches * job.tiles_down * job.tiles_across;
    job.task_count =
        ir_div_up(job.tile_count * slot_floats(loop) * loop->instruction_count, TASK_WORK);
    if (job.task_count > 1)
        job.task_count = ir_round_up(job.task_count, frame->machine->thread_count);
    job.task_count = ir_min(job.task_count, job.tile_count);
    cpu_run_in_shares(frame->machine, loop_task, &job, job.task_count);
}

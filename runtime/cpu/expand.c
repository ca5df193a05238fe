#include "runtime/cpu/expand.h"

enum { TASK_ELEMENTS = 1 << 15 };

struct cpu_view cpu_lower_compressed(struct cpu_builder *b, struct cpu_shape dims,
                                     const struct rt_compressed *weight)
{
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_SOURCE, dims, NULL, 0);
    struct cpu_stored stored = {.weight = *weight};
    node->stored = ir_arena_copy(b->arena, &stored, sizeof stored);
    return cpu_view_of(node);
}

/* Whether every matrix of a view is the same run of the weight's rows. */
static bool is_whole_rows(struct cpu_view view)
{
    int64_t columns = view.node->stored->weight.columns;
    for (int axis = 0; axis < CPU_ROWS; axis++)
        if (view.strides.at[axis] != 0)
            return false;
    return view.offset % columns == 0 && view.dims.at[CPU_COLS] == columns &&
           view.strides.at[CPU_COLS] == 1 &&
           (view.dims.at[CPU_ROWS] == 1 || view.strides.at[CPU_ROWS] == columns);
}

/* An input 0 that is still compressed has been taken by the product already. */
static bool multiplies_codes(const struct cpu_node *reader, int index)
{
    struct cpu_view factor = reader->inputs[index];
    if (reader->kind != CPU_NODE_PRODUCT || reader->windows ||
        (index == 1 && reader->inputs[0].node->stored))
        return false;
    const struct cpu_stored *stored = factor.node->stored;
    return is_whole_rows(index ? cpu_view_transposed(factor) : factor) &&
           (stored->integers || cpu_compressed_fits(&stored->weight));
}

static void own_numbers(struct ir_arena *arena, struct cpu_stored *stored)
{
    struct rt_compressed *weight = &stored->weight;
    const float **numbers = weight->tables ? &weight->tables : &weight->scales;
    int64_t count = weight->tables ? cpu_entry_count(weight) : weight->rows;
    const float *copy =
        stored->owns_numbers ? NULL : ir_arena_copy(arena, *numbers, (size_t)count * sizeof(float));
    *numbers = copy ? copy : *numbers;
    stored->owns_numbers = true;
}

static void route_input(struct cpu_builder *b, struct cpu_node *reader, int index)
{
    struct cpu_view *input = &reader->inputs[index];
    struct cpu_stored *stored = input->node->stored;
    if (multiplies_codes(reader, index)) {
        if (!stored->integers)
            stored->integers = cpu_compressed_create(b->arena, &stored->weight);
        return;
    }
    own_numbers(b->arena, stored);
    if (reader->kind == CPU_NODE_GATHER && index == 0 && is_whole_rows(*input))
        return;
    if (!stored->expansion) {
        struct cpu_node *last = b->last;
        struct cpu_view whole = cpu_view_of(input->node);
        stored->expansion = cpu_node_create(b, CPU_NODE_EXPAND, whole.dims, &whole, 1);
        b->last = last;
    }
    stored->first_to_expand = reader;
    input->node = stored->expansion;
}

/* From the last node to the first, so a weight is met after all its readers. Its expansion then
 * goes just before the first that needs it, and takes up memory no longer than it must. */
void cpu_route_compressed(struct cpu_builder *b)
{
    for (struct cpu_node *node = b->last; node && !b->arena->failed; node = node->previous) {
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i].node->stored)
                route_input(b, node, i);
        if (node->stored && node->stored->expansion) {
            node->stored->expansion->previous = node->stored->first_to_expand->previous;
            node->stored->first_to_expand->previous = node->stored->expansion;
        }
    }
}

struct cpu_coded_operand cpu_coded_factor(const struct cpu_view factors[2])
{
    bool is_left = factors[0].node->stored;
    const struct cpu_view *factor = &factors[!is_left];
    const struct cpu_stored *stored = factor->node->stored;
    if (!stored)
        return (struct cpu_coded_operand){0};
    return (struct cpu_coded_operand){stored->integers, factor->offset / stored->weight.columns,
                                      is_left};
}

struct job {
    const struct rt_compressed *weight;
    float *elements;
    int64_t rows_per_task;
};

static void expand_rows(const void *argument, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = argument;
    int64_t end = ir_min((index + 1) * job->rows_per_task, job->weight->rows);
    for (int64_t row = index * job->rows_per_task; row < end; row++)
        rt_compressed_row(job->weight, row, job->elements + row * job->weight->columns);
}

void cpu_expand_run(struct cpu_node *node, const struct cpu_frame *frame)
{
    const struct rt_compressed *weight = &node->inputs[0].node->stored->weight;
    struct cpu_view whole = cpu_view_of(node);
    struct job job = {weight, cpu_view_matrix(&whole, frame, 0).data,
                      ir_div_up(TASK_ELEMENTS, weight->columns)};
    ir_pool_run(frame->machine->pool, expand_rows, &job,
                ir_div_up(weight->rows, job.rows_per_task));
}

#include "runtime/cpu/prefetch.h"

#include "runtime/cpu/expand.h"

#include <stddef.h>
#include <sys/mman.h>

enum {
    MOST_LINES = 512,
    SMALL_CONSTANT_BYTES = 8192,
    LEAST_STREAMED_BYTES = 16 * 1024,
    HUGE_PAGE_BYTES = 2 << 20,
};

struct line_list {
    int count;
    const char *at[MOST_LINES];
};

/* None unless the step streams constant weights. */
static struct cpu_bytes streamed_weights(const struct cpu_step *step)
{
    const struct cpu_fused_loop *loop = step->loop;
    if (!loop || !loop->has_product || loop->windows || loop->dims.at[CPU_ROWS] > CPU_FEW_ROWS)
        return (struct cpu_bytes){0};
    const struct cpu_view *factor = &loop->factors[1];
    struct cpu_coded_operand coded = cpu_coded_factor(loop->factors);
    struct cpu_bytes bytes = {0};
    if (coded.weight && !coded.is_left)
        bytes = (struct cpu_bytes){(const char *)coded.weight->codes +
                                       coded.first_row * coded.weight->row_bytes,
                                   factor->dims.at[CPU_COLS] * coded.weight->row_bytes};
    else if (factor->node->constant)
        bytes = (struct cpu_bytes){cpu_view_matrix(factor, NULL, 0).data,
                                   cpu_shape_span(&factor->dims, CPU_ROWS, CPU_RANK) *
                                       cpu_element_bytes(factor->node->dtype)};
    return bytes.size_bytes >= LEAST_STREAMED_BYTES ? bytes : (struct cpu_bytes){0};
}

static void add_lines(struct line_list *list, const void *data, int64_t size_bytes)
{
    const char *line = (const char *)data - (uintptr_t)data % CPU_LINE_BYTES;
    for (; line < (const char *)data + size_bytes && list->count < MOST_LINES;
         line += CPU_LINE_BYTES) {
        int seen = list->count;
        while (seen > 0 && list->at[seen - 1] != line)
            seen--;
        if (!seen)
            list->at[list->count++] = line;
    }
}

static void add_view(struct line_list *list, const struct cpu_view *view)
{
    const struct cpu_node *node = view->node;
    int64_t size_bytes = cpu_shape_count(&node->dims) * cpu_element_bytes(node->dtype);
    add_lines(list, view, sizeof *view);
    add_lines(list, node, offsetof(struct cpu_node, dims));
    if (node->constant && size_bytes <= SMALL_CONSTANT_BYTES)
        add_lines(list, node->constant, size_bytes);
    if (node->stored && node->stored->integers) {
        add_lines(list, node->stored, sizeof *node->stored);
        add_lines(list, node->stored->integers, sizeof *node->stored->integers);
    }
}

static void add_step(struct line_list *list, const struct cpu_step *step)
{
    add_lines(list, step, sizeof *step);
    if (step->node) {
        add_lines(list, step->node, sizeof *step->node);
        for (int i = 0; i < step->node->input_count; i++)
            add_view(list, &step->node->inputs[i]);
        return;
    }
    const struct cpu_fused_loop *loop = step->loop;
    add_lines(list, loop,
              (const char *)(loop->instructions + loop->instruction_count) - (const char *)loop);
    for (int i = 0; i < 2 && loop->has_product; i++)
        add_view(list, &loop->factors[i]);
    for (int i = 0; i < loop->instruction_count; i++)
        if (loop->instructions[i].view)
            add_view(list, loop->instructions[i].view);
}

/* The steps after `product`, up to and with `last`. */
static void list_lines(struct ir_arena *arena, struct cpu_step *product,
                       const struct cpu_step *last)
{
    struct line_list list;
    list.count = 0;
    for (const struct cpu_step *step = product; step != last && list.count < MOST_LINES;)
        add_step(&list, step = step->next);
    product->coming_line_count = list.count;
    product->coming_lines =
        ir_arena_copy(arena, (const void *)list.at, (size_t)list.count * sizeof *list.at);
}

/* Reading is about a tenth faster from huge pages. Weights that come from the disk arrive in them,
 * but those of a file that was just written do not. Moving them is done once for all processes. */
static void ask_for_huge_pages(struct cpu_bytes run)
{
#ifdef __linux__
    enum { COLLAPSE = 25 }; /* MADV_COLLAPSE, since Linux 6.1. */
    int64_t before = (int64_t)(-(uintptr_t)run.first % HUGE_PAGE_BYTES);
    int64_t pages = (run.size_bytes - before) / HUGE_PAGE_BYTES;
    if (pages > 0)
        (void)madvise((void *)(run.first + before), (size_t)pages * HUGE_PAGE_BYTES, COLLAPSE);
#else
    (void)run;
#endif
}

/* Joins weights that lie close together, as those of a layer do. */
static void extend_run(struct cpu_bytes *run, struct cpu_bytes weights)
{
    uintptr_t gap = (uintptr_t)weights.first - (uintptr_t)run->first;
    if (run->first && gap < (uintptr_t)run->size_bytes + HUGE_PAGE_BYTES) {
        run->size_bytes = ir_max(run->size_bytes, (int64_t)gap + weights.size_bytes);
        return;
    }
    ask_for_huge_pages(*run);
    *run = weights;
}

void cpu_prefetch_plan(struct ir_arena *arena, struct cpu_step *steps)
{
    struct cpu_step *earlier = steps, *product = NULL;
    struct cpu_bytes run = {0};
    for (struct cpu_step *step = steps; step; step = step->next) {
        struct cpu_bytes weights = streamed_weights(step);
        if (!weights.first)
            continue;
        for (; earlier != step; earlier = earlier->next)
            earlier->coming_weights = weights;
        if (product)
            list_lines(arena, product, step);
        product = step;
        extend_run(&run, weights);
    }
    ask_for_huge_pages(run);
}

void cpu_prefetch_for(const struct cpu_step *step, const struct cpu_machine *machine)
{
    if (step->coming_weights.first)
        ir_pool_prefetch(machine->pool, step->coming_weights.first,
                         (size_t)step->coming_weights.size_bytes);
    for (int i = 0; i < step->coming_line_count; i++)
        cpu_prefetch_line(step->coming_lines[i]);
}

/* Lays out a program's intermediate values. Each has its place from the first step that touches
 * it to the last. Places come in size classes, and the one freed last is taken first: that takes
 * constant time, and hands out memory that is still in the cache. */
#include "runtime/cpu/steps.h"

enum { CLASSES_PER_DOUBLING = 4, CLASS_COUNT = 64 * CLASSES_PER_DOUBLING };

struct place {
    int64_t offset_floats;
    struct place *next;
};

struct placer {
    struct ir_arena *arena;
    struct place *free[CLASS_COUNT];
    int64_t total_floats;
};

typedef void visitor(struct placer *placer, struct cpu_node *node);

static int64_t class_floats(int size_class)
{
    int64_t steps = CLASSES_PER_DOUBLING + size_class % CLASSES_PER_DOUBLING;
    return (steps * CPU_LANES) << (size_class / CLASSES_PER_DOUBLING);
}

static int class_of(const struct cpu_node *node)
{
    int64_t floats = cpu_shape_count(&node->dims);
    int size_class = 0;
    while (class_floats(size_class) < floats)
        size_class++;
    return size_class;
}

static void count_use(struct placer *placer, struct cpu_node *node)
{
    (void)placer;
    node->pending_uses++;
}

static void acquire(struct placer *placer, struct cpu_node *node)
{
    if (node->placed)
        return;
    int size_class = class_of(node);
    struct place *place = placer->free[size_class];
    node->placed = true;
    node->offset_floats = place ? place->offset_floats : placer->total_floats;
    if (place)
        placer->free[size_class] = place->next;
    else
        placer->total_floats += class_floats(size_class);
}

static void release(struct placer *placer, struct cpu_node *node)
{
    if (--node->pending_uses > 0)
        return;
    struct place **list = &placer->free[class_of(node)];
    struct place place = {node->offset_floats, *list};
    *list = ir_arena_copy(placer->arena, &place, sizeof place);
}

static void visit_node(struct placer *placer, struct cpu_node *node, visitor *visit)
{
    if (node->kind != CPU_NODE_SOURCE && node->port == CPU_NONE)
        visit(placer, node);
}

/* Every intermediate value that a step reads or writes. */
static void visit_step(struct placer *placer, const struct cpu_step *step, visitor *visit)
{
    if (step->node) {
        visit_node(placer, step->node, visit);
        for (int i = 0; i < step->node->input_count; i++)
            visit_node(placer, step->node->inputs[i].node, visit);
        return;
    }
    const struct cpu_fused_loop *loop = step->loop;
    for (int i = 0; i < 2 && loop->has_product; i++)
        visit_node(placer, loop->factors[i].node, visit);
    for (int i = 0; i < loop->instruction_count; i++)
        if (loop->instructions[i].view)
            visit_node(placer, loop->instructions[i].view->node, visit);
}

int64_t cpu_place(struct ir_arena *arena, const struct cpu_step *steps)
{
    struct placer placer = {.arena = arena};
    for (const struct cpu_step *step = steps; step; step = step->next)
        visit_step(&placer, step, count_use);
    for (const struct cpu_step *step = steps; step; step = step->next) {
        visit_step(&placer, step, acquire);
        visit_step(&placer, step, release);
    }
    return placer.total_floats;
}

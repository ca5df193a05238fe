/* Puts nodes in groups, each of which becomes one pass over memory.
 *
 * It walks from the last node to the first, so a node's readers have their groups already, and a
 * new group runs before all the others. A map or fold joins the first group that reads it, if it
 * fused loops the same shape; its own inputs then come earlier still, so the order stays valid. */
#include "runtime/cpu/steps.h"

static bool is_swept(const struct cpu_node *node)
{
    return node->kind == CPU_NODE_MAP || node->kind == CPU_NODE_FOLD;
}

static struct cpu_shape domain_of(const struct cpu_node *node)
{
    struct cpu_shape domain = node->dims;
    if (is_swept(node) && node->axis != CPU_NONE)
        domain.at[node->axis] = node->extent;
    return domain;
}

static bool can_join(const struct cpu_node *node, const struct cpu_group *group)
{
    struct cpu_shape domain = domain_of(node);
    return group && is_swept(node) && !node->rearranged &&
           group->node_count < CPU_FUSED_LOOP_NODES && cpu_shape_equal(&domain, &group->domain) &&
           (node->axis == CPU_NONE || group->axis == CPU_NONE || node->axis == group->axis);
}

static void note_read(struct cpu_group *reader, const struct cpu_view *input, bool swept)
{
    struct cpu_node *node = input->node;
    if (!node->last_reader || reader->number < node->last_reader->number)
        node->last_reader = reader;
    if (!node->first_reader || reader->number > node->first_reader->number) {
        node->first_reader = reader;
        node->rearranged = false;
    }
    if (node->first_reader == reader)
        node->rearranged |= !swept || !cpu_view_is_plain(input);
}

static bool join(struct ir_arena *arena, struct cpu_node *node, struct cpu_group *group)
{
    struct cpu_member member = {node, group->members};
    group->members = ir_arena_copy(arena, &member, sizeof member);
    group->node_count++;
    if (is_swept(node) && node->axis != CPU_NONE)
        group->axis = node->axis;
    node->group = group;
    for (int i = 0; i < node->input_count; i++)
        note_read(group, &node->inputs[i], is_swept(node));
    return group->members != NULL;
}

/* The first group to run; NULL if there is none, or no memory. */
static struct cpu_group *form_groups(struct ir_arena *arena, struct cpu_node *last)
{
    struct cpu_group *first = NULL;
    for (struct cpu_node *node = last; node; node = node->previous) {
        if (node->kind == CPU_NODE_SOURCE || (!node->first_reader && node->port == CPU_NONE))
            continue;
        struct cpu_group *group = node->first_reader;
        if (!can_join(node, group)) {
            struct cpu_group fresh = {.number = first ? first->number + 1 : 0,
                                      .next = first,
                                      .domain = domain_of(node),
                                      .axis = CPU_NONE};
            group = first = ir_arena_copy(arena, &fresh, sizeof fresh);
        }
        if (!group || !join(arena, node, group))
            return NULL;
    }
    return first;
}

/* Moves a product into the first group that reads it, where that can be its epilogue. */
static void attach_product(struct cpu_group *group)
{
    struct cpu_node *product = group->members->node;
    struct cpu_group *reader = product->first_reader;
    bool moves =
        !product->rearranged && !reader->product && cpu_fused_loop_can_follow(reader, product);
    group->members = NULL;
    (moves ? reader : group)->product = product;
}

struct step_list {
    struct ir_arena *arena;
    struct cpu_step *first, **end;
};

static void append(struct step_list *list, struct cpu_step step)
{
    *list->end = ir_arena_copy(list->arena, &step, sizeof step);
    if (*list->end)
        list->end = &(*list->end)->next;
}

static void append_copy(struct step_list *list, struct cpu_view to, struct cpu_view from)
{
    append(list, (struct cpu_step){.loop = cpu_fused_loop_of_copy(list->arena, to, from)});
}

static void append_concat(struct step_list *list, struct cpu_node *node)
{
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        int64_t size = node->inputs[i].dims.at[node->axis];
        append_copy(list, cpu_view_slice(cpu_view_of(node), node->axis, start, size),
                    node->inputs[i]);
        start += size;
    }
}

struct cpu_step *cpu_fuse(struct ir_arena *arena, struct cpu_node *last)
{
    struct step_list list = {.arena = arena, .end = &list.first};
    for (struct cpu_group *group = form_groups(arena, last); group; group = group->next) {
        struct cpu_node *node = group->members->node;
        if (node->kind == CPU_NODE_PRODUCT)
            attach_product(group);
        if (node->kind == CPU_NODE_SCATTER)
            append_copy(&list, cpu_view_of(node), node->inputs[0]);
        if (group->product || is_swept(node))
            append(&list, (struct cpu_step){.loop = cpu_fused_loop_of_group(arena, group)});
        else if (node->kind == CPU_NODE_CONCAT)
            append_concat(&list, node);
        else if (node->kind != CPU_NODE_PRODUCT)
            append(&list, (struct cpu_step){.node = node});
    }
    return list.first;
}

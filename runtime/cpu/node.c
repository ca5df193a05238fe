/* Shapes and views. */
#include "runtime/cpu/node.h"

#include "runtime/cpu/machine.h"

#include <string.h>

struct cpu_shape cpu_shape_from(const int64_t *sizes, int count)
{
    struct cpu_shape shape;
    for (int axis = 0; axis < CPU_RANK; axis++)
        shape.at[axis] = axis < CPU_RANK - count ? 1 : sizes[axis - (CPU_RANK - count)];
    return shape;
}

int64_t cpu_shape_span(const struct cpu_shape *shape, int first, int end)
{
    int64_t span = 1;
    while (end > first)
        span *= shape->at[--end];
    return span;
}

bool cpu_shape_equal(const struct cpu_shape *a, const struct cpu_shape *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

void cpu_view_set_axis(struct cpu_view *view, int axis, int64_t size, int64_t stride)
{
    view->dims.at[axis] = size;
    view->strides.at[axis] = size == 1 ? 0 : stride;
}

struct cpu_view cpu_view_of(struct cpu_node *node)
{
    struct cpu_view view = {.node = node};
    int64_t stride = 1;
    for (int axis = CPU_RANK - 1; axis >= 0; axis--) {
        cpu_view_set_axis(&view, axis, node->dims.at[axis], stride);
        stride *= node->dims.at[axis];
    }
    return view;
}

bool cpu_view_equal(const struct cpu_view *a, const struct cpu_view *b)
{
    return a->node == b->node && a->offset == b->offset && cpu_shape_equal(&a->dims, &b->dims) &&
           cpu_shape_equal(&a->strides, &b->strides);
}

bool cpu_view_is_plain(const struct cpu_view *view)
{
    struct cpu_view whole = cpu_view_of(view->node);
    for (int axis = 0; axis < CPU_RANK; axis++)
        if (whole.dims.at[axis] != 1 && whole.dims.at[axis] != view->dims.at[axis])
            return false;
    return view->offset == 0 && cpu_shape_equal(&view->strides, &whole.strides);
}

struct cpu_view cpu_view_slice(struct cpu_view view, int axis, int64_t start, int64_t size)
{
    view.offset += start * view.strides.at[axis];
    cpu_view_set_axis(&view, axis, size, view.strides.at[axis]);
    return view;
}

struct cpu_view cpu_view_permute(struct cpu_view view, const int order[CPU_RANK])
{
    struct cpu_view result = view;
    for (int axis = 0; axis < CPU_RANK; axis++)
        cpu_view_set_axis(&result, axis, view.dims.at[order[axis]], view.strides.at[order[axis]]);
    return result;
}

struct cpu_view cpu_view_transposed(struct cpu_view view)
{
    return cpu_view_permute(view, (int[CPU_RANK]){0, 1, 2, 3, CPU_COLS, CPU_ROWS});
}

/* From the last axis on, each new axis is cut from a run of evenly spaced elements. A run that is
 * too short takes in the next old axis, if that carries on where it ends. */
bool cpu_view_reshape(struct cpu_view *view, struct cpu_shape dims)
{
    struct cpu_view result = *view;
    int64_t run = 1, stride = 0;
    int old = CPU_RANK;
    for (int axis = CPU_RANK - 1; axis >= 0; axis--) {
        while (run % dims.at[axis] != 0) {
            old--;
            if (run == 1)
                stride = view->strides.at[old];
            else if (view->dims.at[old] != 1 && view->strides.at[old] != run * stride)
                return false;
            run *= view->dims.at[old];
        }
        cpu_view_set_axis(&result, axis, dims.at[axis], stride);
        run /= dims.at[axis];
        stride *= dims.at[axis];
    }
    *view = result;
    return true;
}

static char *address_of(const struct cpu_node *node, const struct cpu_frame *frame)
{
    if (node->port != CPU_NONE)
        return frame->ports[node->port];
    if (node->constant)
        return (char *)node->constant;
    return (char *)(cpu_scratch(frame->machine, CPU_AREA_VALUES, 0) + node->offset_floats);
}

struct cpu_matrix cpu_view_matrix(const struct cpu_view *view, const struct cpu_frame *frame,
                                  int64_t batch)
{
    int64_t offset = view->offset;
    for (int axis = CPU_ROWS - 1; batch > 0; axis--) {
        offset += batch % view->dims.at[axis] * view->strides.at[axis];
        batch /= view->dims.at[axis];
    }
    enum ir_dtype dtype = view->node->dtype;
    return (struct cpu_matrix){address_of(view->node, frame) + offset * cpu_element_bytes(dtype),
                               dtype, view->strides.at[CPU_ROWS], view->strides.at[CPU_COLS]};
}

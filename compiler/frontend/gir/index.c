/* x[i, a:b:c, ...], as in NumPy. */
#include "compiler/frontend/gir/call.h"
#include "ir/compose/layout.h"

#include <inttypes.h>

static bool read_bound(struct gir_elaborator *e, const struct gir_node *bound, int64_t *out)
{
    return !bound || bound->kind == GIR_OMITTED ||
           gir_expect_whole(e, gir_evaluate_argument(e, bound), "a slice", out);
}

static bool read_slice(struct gir_elaborator *e, const struct gir_node *slice, int64_t size,
                       struct ir_run *out)
{
    const struct gir_node *first = slice->first;
    int64_t step = 1;
    if (!read_bound(e, first->next->next, &step))
        return false;
    int64_t start = step > 0 ? 0 : size - 1, end = step > 0 ? size : -size - 1;
    if (!read_bound(e, first, &start) || !read_bound(e, first->next, &end))
        return false;
    *out = step ? ir_run_between(start, end, step, size) : (struct ir_run){0};
    if (!step)
        gir_error(e, slice, "a slice's step cannot be 0");
    else if (!out->count)
        gir_error(e, slice,
                  "this slice takes nothing from an axis of %" PRId64
                  ", and no tensor can be empty",
                  size);
    return out->count > 0;
}

static bool read_index(struct gir_elaborator *e, const struct gir_node *node, int64_t size,
                       struct ir_run *out)
{
    struct gir_argument given = gir_evaluate_argument(e, node);
    int64_t index;
    if (given.value.kind == GIR_IS_TENSOR) {
        gir_error(
            e, node,
            "an index must be known at compile time; use 'gather' for ids, or 'select' for a mask");
        return false;
    }
    if (!gir_expect_whole(e, given, "an index", &index))
        return false;
    *out = (struct ir_run){index < 0 ? index + size : index, 1, 1};
    if (index >= -size && index < size)
        return true;
    gir_error(e, node, "index %" PRId64 " is outside an axis of %" PRId64, index, size);
    return false;
}

static struct gir_value take(struct gir_elaborator *e, const struct gir_node *node,
                             struct gir_value x, int axis, struct ir_run run)
{
    if (run.stride != 1 && run.count > 1)
        return gir_emit(
            e, node, IR_STRIDED_SLICE, &x.tensor, 1,
            &(union ir_attrs){.strided_slice = {axis, run.start, run.count, run.stride}});
    if (run.count == x.tensor->type->dims[axis])
        return x;
    return gir_emit(e, node, IR_SLICE, &x.tensor, 1,
                    &(union ir_attrs){.slice = {axis, run.start, run.count}});
}

struct gir_value gir_index_tensor(struct gir_elaborator *e, const struct gir_node *node,
                                  struct ir_op *tensor)
{
    const struct ir_type *type = tensor->type;
    size_t named = 0, ellipses = 0;
    gir_for_each (subscript, node->first->next)
        ++*(subscript->kind == GIR_OMITTED ? &ellipses : &named);
    if (ellipses > 1)
        return gir_error(e, node, "an index can have only one '...'");
    if (named > (size_t)type->rank)
        return gir_error(e, node, "%s has too few axes for %zu indices", ir_spell_type(type).text,
                         named);

    struct gir_value x = {GIR_IS_TENSOR, .tensor = tensor};
    bool dropped[IR_MAX_RANK] = {false};
    int axis = 0;
    gir_for_each (subscript, node->first->next) {
        if (subscript->kind == GIR_OMITTED) {
            axis += type->rank - (int)named;
            continue;
        }
        struct ir_run run;
        dropped[axis] = subscript->kind != GIR_SLICE;
        if (!(dropped[axis] ? read_index : read_slice)(e, subscript, type->dims[axis], &run))
            return GIR_ERROR;
        x = take(e, subscript, x, axis++, run);
        if (x.kind == GIR_IS_ERROR)
            return x;
    }

    union ir_attrs kept = {.reshape = {{0}}};
    for (int i = 0; i < type->rank; i++)
        if (!dropped[i])
            kept.reshape.shape.at[kept.reshape.shape.count++] = x.tensor->type->dims[i];
    return kept.reshape.shape.count == type->rank
               ? x
               : gir_emit(e, node, IR_RESHAPE, &x.tensor, 1, &kept);
}

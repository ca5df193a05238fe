/* Ops that rearrange, cut and join tensors. These take tensors with no elements too, which
 * shape arithmetic and empty caches bring. */
#include "ir/compose/layout.h"
#include "compiler/frontend/onnx/importer.h"

static void return_reshaped(struct onnx_node *n, const int64_t *dims, int64_t rank)
{
    onnx_return_value(n, 0, onnx_reshaped(n, onnx_input(n, 0), (struct onnx_list){rank, dims}));
}

/* Gives the first result, and true, if a tensor of that type has no elements. */
static bool returns_empty(struct onnx_node *n, const struct ir_type *type)
{
    enum ir_storage element = onnx_input(n, 0)->element;
    struct ir_type checked = onnx_make_type(n, element, onnx_shape_of(type));
    if (ir_type_count(&checked))
        return false;
    onnx_return_value(n, 0, onnx_zeros(n, element, onnx_shape_of(type)));
    return true;
}

static void import_reshape(struct onnx_node *n)
{
    struct onnx_list from = onnx_input_shape(n), shape = onnx_list(n, 1, NULL);
    int64_t *dims = onnx_alloc(n, shape.count, sizeof *dims), open = -1, product = 1;
    bool fits = true;
    for (int64_t i = 0; i < shape.count; i++) {
        dims[i] = shape.at[i];
        if (dims[i] == 0 && !onnx_int(n, "allowzero", 0))
            dims[i] = from.at[onnx_axis(n, i, (int)from.count)];
        else if (dims[i] == -1 && open < 0)
            dims[open = i] = 1;
        fits &= dims[i] >= 0 && !__builtin_mul_overflow(product, dims[i], &product);
    }
    int64_t count = onnx_count(n->inputs[0]);
    if (!fits || (open < 0 ? product != count : !product || count % product))
        onnx_refuse(n, "it cannot reshape %s to %s", ir_spell_list(from.at, (int)from.count).text,
                    ir_spell_list(shape.at, (int)shape.count).text);
    if (open >= 0)
        dims[open] = count / product;
    onnx_return_value(n, 0, onnx_reshaped(n, n->inputs[0], (struct onnx_list){shape.count, dims}));
}

static void import_flatten(struct onnx_node *n)
{
    const struct ir_type *x = onnx_type(n, 0);
    int64_t given = onnx_int(n, "axis", 1);
    int axis = given == x->rank ? x->rank : onnx_axis(n, given, x->rank);
    return_reshaped(n, (int64_t[]){ir_type_span(x, 0, axis), ir_type_span(x, axis, x->rank)}, 2);
}

static bool lists(struct ir_ints axes, int axis)
{
    for (int i = 0; i < axes.count; i++)
        if (axes.at[i] == axis)
            return true;
    return false;
}

static void import_squeeze(struct onnx_node *n)
{
    const struct ir_type *x = onnx_type(n, 0);
    struct ir_ints axes = onnx_axes(n, onnx_list(n, 1, "axes"), x->rank), shape = {0};
    for (int i = 0; i < x->rank; i++) {
        if (lists(axes, i) && x->dims[i] != 1)
            onnx_refuse(n, "it cannot squeeze axis %d of %s", i, ir_spell_type(x).text);
        if (axes.count ? !lists(axes, i) : x->dims[i] != 1)
            shape.at[shape.count++] = x->dims[i];
    }
    return_reshaped(n, shape.at, shape.count);
}

static struct onnx_value *unsqueezed(struct onnx_node *n, struct onnx_value *x,
                                     struct onnx_list list)
{
    int64_t dims[IR_MAX_RANK], rank = x->type.rank + list.count;
    if (rank > IR_MAX_RANK)
        onnx_refuse(n, "a tensor has %" PRId64 " axes, and the most is %d", rank, IR_MAX_RANK);
    struct ir_ints axes = onnx_axes(n, list, (int)rank);
    for (int i = 0, next = 0; i < rank; i++)
        dims[i] = lists(axes, i) ? 1 : x->type.dims[next++];
    return onnx_reshaped(n, x, (struct onnx_list){rank, dims});
}

static void import_unsqueeze(struct onnx_node *n)
{
    onnx_return_value(n, 0, unsqueezed(n, onnx_input(n, 0), onnx_list(n, 1, "axes")));
}

static void import_transpose(struct onnx_node *n)
{
    if (n->inputs[0]->kind == ONNX_WIDE) {
        onnx_return_value(n, 0, onnx_transposed_wide(n, n->inputs[0], onnx_list(n, -1, "perm")));
        return;
    }
    const struct ir_type *x = onnx_type(n, 0);
    struct ir_ints perm = onnx_axes(n, onnx_list(n, -1, "perm"), x->rank);
    if (perm.count == 0)
        for (; perm.count < x->rank; perm.count++)
            perm.at[perm.count] = x->rank - 1 - perm.count;
    if (perm.count != x->rank)
        onnx_refuse(n, "its perm does not name each axis of %s", ir_spell_type(x).text);
    struct ir_type result = *x;
    for (int i = 0; i < x->rank; i++)
        result.dims[i] = x->dims[perm.at[i]];
    if (!returns_empty(n, &result))
        onnx_return(n, ir_transpose(n->b, onnx_operand(n, 0), perm));
}

static void import_expand(struct onnx_node *n)
{
    struct ir_type wanted = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 1, NULL)), result;
    if (!ir_broadcast(onnx_type(n, 0), &wanted, &result))
        onnx_refuse(n, "it cannot broadcast %s with %s", ir_spell_type(onnx_type(n, 0)).text,
                    ir_spell_list(wanted.dims, wanted.rank).text);
    if (!returns_empty(n, &result))
        onnx_return(n, ir_broadcast_to(n->b, onnx_operand(n, 0), ir_shape_of(&result)));
}

static void import_tile(struct onnx_node *n)
{
    struct ir_type result = *onnx_type(n, 0);
    struct ir_type reps = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 1, NULL));
    if (reps.rank != result.rank)
        onnx_refuse(n, "it needs a count for each axis of %s", ir_spell_type(&result).text);
    for (int i = 0; i < result.rank; i++)
        result.dims[i] *= reps.dims[i];
    if (ir_shape_equal(&result, onnx_type(n, 0)))
        onnx_return_value(n, 0, onnx_input(n, 0));
    else if (!returns_empty(n, &result))
        onnx_return(n, onnx_build(n, IR_TILE, &(union ir_attrs){.tile = {ir_shape_of(&reps)}},
                                  onnx_operand(n, 0)));
}

static struct onnx_value *joined(struct onnx_node *n, struct onnx_value *const *values, int count,
                                 int64_t given_axis)
{
    if (!count)
        onnx_refuse(n, "it has nothing to join");
    struct ir_op **ops = onnx_alloc(n, count, sizeof *ops);
    int kept = 0;
    for (int i = 0; i < count; i++)
        if (onnx_count(values[i]))
            ops[kept++] = onnx_op_of(n, values[i]);
    struct ir_type type = kept ? *ops[0]->type : values[0]->type;
    int axis = onnx_axis(n, given_axis, type.rank);
    for (int i = 1; !kept && i < count; i++)
        type.dims[axis] += values[i]->type.dims[axis];
    enum ir_storage element = values[0]->element;
    return kept ? onnx_value_of(n, ir_concat(n->b, ops, kept, axis), element)
                : onnx_zeros(n, element, onnx_shape_of(&type));
}

struct onnx_value *onnx_stacked(struct onnx_node *n, struct onnx_value *const *values, int count,
                                int64_t axis)
{
    struct onnx_value **items = onnx_alloc(n, count, sizeof *items);
    for (int i = 0; i < count; i++)
        items[i] = unsqueezed(n, values[i], (struct onnx_list){1, &axis});
    return joined(n, items, count, axis);
}

static int64_t required_axis(struct onnx_node *n)
{
    if (!onnx_attribute(n, "axis", ONNX_INTEGER))
        onnx_refuse(n, "it has no axis");
    return onnx_int(n, "axis", 0);
}

static void import_concat(struct onnx_node *n)
{
    for (int i = 0; i < n->input_count; i++)
        onnx_input(n, i);
    onnx_return_value(n, 0, joined(n, n->inputs, n->input_count, required_axis(n)));
}

static void import_concat_from_sequence(struct onnx_node *n)
{
    const struct onnx_value *sequence = onnx_sequence_input(n);
    onnx_return_value(n, 0,
                      (onnx_int(n, "new_axis", 0) ? onnx_stacked : joined)(
                          n, sequence->items, sequence->item_count, required_axis(n)));
}

static struct onnx_value *sliced(struct onnx_node *n, struct onnx_value *x, int axis,
                                 struct ir_run run)
{
    struct ir_type type = x->type;
    type.dims[axis] = run.count;
    if (ir_type_count(&type) == 0)
        return onnx_zeros(n, x->element, onnx_shape_of(&type));
    return onnx_value_of(n, ir_slice_run(n->b, onnx_op_of(n, x), axis, run), x->element);
}

static void import_slice(struct onnx_node *n)
{
    struct onnx_value *x = onnx_input(n, 0);
    struct onnx_list starts = onnx_list(n, 1, "starts"), ends = onnx_list(n, 2, "ends");
    struct onnx_list steps = onnx_list(n, 4, NULL);
    struct ir_ints axes = onnx_axes(n, onnx_list(n, 3, "axes"), x->type.rank);
    if (ends.count != starts.count || (axes.count && axes.count != starts.count) ||
        (steps.count && steps.count != starts.count))
        onnx_refuse(n, "its starts, ends, axes and steps differ in length");
    for (int64_t i = 0; i < starts.count; i++) {
        int axis = onnx_axis(n, axes.count ? axes.at[i] : i, x->type.rank);
        int64_t step = steps.count ? steps.at[i] : 1, length = x->type.dims[axis];
        if (step == 0)
            onnx_refuse(n, "a step is 0");
        /* Unlike Python, ONNX moves a start that is before the front to the first element. */
        int64_t start = ir_max(starts.at[i], -length);
        x = sliced(n, x, axis, ir_run_between(start, ends.at[i], step, length));
    }
    onnx_return_value(n, 0, x);
}

/* With no sizes, each part has `usual`, and the last what is left. */
static void split(struct onnx_node *n, struct onnx_list sizes, int64_t usual,
                  struct onnx_value **parts, int count)
{
    struct onnx_value *x = onnx_input(n, 0);
    int axis = onnx_axis(n, onnx_int(n, "axis", 0), x->type.rank);
    int64_t start = 0, length = x->type.dims[axis];
    bool fits = !sizes.count || sizes.count == count;
    for (int i = 0; fits && i < count; i++) {
        int64_t size = sizes.count ? sizes.at[i] : ir_min(usual, length - start);
        if (!(fits = size >= 0 && size <= length - start))
            break;
        parts[i] = sliced(n, x, axis, (struct ir_run){start, size, 1});
        start += size;
    }
    if (!fits || start != length)
        onnx_refuse(n, "its sizes do not split axis %d of %s into %d parts", axis,
                    ir_spell_type(&x->type).text, count);
}

static int64_t split_length(struct onnx_node *n)
{
    const struct ir_type *x = onnx_type(n, 0);
    return x->dims[onnx_axis(n, onnx_int(n, "axis", 0), x->rank)];
}

static void import_split(struct onnx_node *n)
{
    if (!n->output_count || onnx_int(n, "num_outputs", n->output_count) != n->output_count)
        onnx_refuse(n, "it has %d outputs, which is not num_outputs", n->output_count);
    split(n, onnx_list(n, 1, "split"), ir_div_up(split_length(n), n->output_count), n->outputs,
          n->output_count);
}

static void import_split_to_sequence(struct onnx_node *n)
{
    bool is_listed = onnx_has(n, 1) && onnx_type(n, 1)->rank > 0;
    struct onnx_list sizes = is_listed ? onnx_list(n, 1, NULL) : (struct onnx_list){0};
    int64_t usual = is_listed ? 1 : ir_min(onnx_known_int(n, 1, 1), IR_MAX_DIM);
    if (usual < 1)
        onnx_refuse(n, "its parts must have a size of 1 or more");
    struct onnx_value *parts =
        onnx_sequence(n, is_listed ? sizes.count : ir_div_up(split_length(n), usual));
    split(n, sizes, usual, parts->items, parts->item_count);
    const struct ir_type *x = onnx_type(n, 0);
    struct ir_ints shape = {0};
    for (int i = 0; i < x->rank; i++)
        if (i != onnx_axis(n, onnx_int(n, "axis", 0), x->rank))
            shape.at[shape.count++] = x->dims[i];
    for (int i = 0; !onnx_has(n, 1) && !onnx_int(n, "keepdims", 1) && i < parts->item_count; i++)
        parts->items[i] =
            onnx_reshaped(n, parts->items[i], (struct onnx_list){shape.count, shape.at});
    onnx_return_value(n, 0, parts);
}

static void import_blocks(struct onnx_node *n)
{
    enum ir_block_order order =
        onnx_mode(n, "mode") ? IR_BLOCK_CHANNEL_FIRST : IR_BLOCK_OFFSET_FIRST;
    onnx_ranked(n, 0, 4, 4);
    onnx_return(n, (n->op->variant ? ir_space_to_depth : ir_depth_to_space)(
                       n->b, onnx_operand(n, 0), onnx_size(n, "blocksize"), order));
}

const struct onnx_op onnx_layout_ops[] = {
    {"Concat", import_concat, .inputs = {1, ONNX_ANY}, "axis", .moves = ~0u},
    {"ConcatFromSequence", import_concat_from_sequence, .inputs = {1, 1}, "axis new_axis"},
    {"DepthToSpace", import_blocks, .inputs = {1, 1}, "blocksize mode=DCR|CRD", .variant = false},
    {"Expand", import_expand, .inputs = {2, 2}, .moves = 1, .known = "shape"},
    {"Flatten", import_flatten, .inputs = {1, 1}, "axis"},
    {"Reshape", import_reshape, .inputs = {2, 2}, "allowzero", .known = "shape"},
    {"Slice", import_slice, .inputs = {1, 5}, "starts ends axes", .moves = 1,
     .known = "starts ends axes steps"},
    {"SpaceToDepth", import_blocks, .inputs = {1, 1}, "blocksize mode=DCR|CRD", .variant = true},
    {"Split", import_split, .inputs = {1, 2}, "axis split num_outputs", .moves = 1,
     .known = "split"},
    {"SplitToSequence", import_split_to_sequence, .inputs = {1, 2}, "axis keepdims",
     .known = "split"},
    {"Squeeze", import_squeeze, .inputs = {1, 2}, "axes", .known = "axes"},
    {"Tile", import_tile, .inputs = {2, 2}, .moves = 1, .known = "repeats"},
    {"Transpose", import_transpose, .inputs = {1, 1}, "perm", .moves = 1},
    {"Unsqueeze", import_unsqueeze, .inputs = {1, 2}, "axes", .known = "axes"},
    {0},
};

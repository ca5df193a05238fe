#include "ir/build.h"

static void place(struct ir_builder *b, struct ir_op *op)
{
    struct ir_graph *graph = b->graph;
    if (ir_opcode_is(op->opcode, IR_OP_SOURCE))
        ir_op_move(op, graph->sources, NULL);
    else if (op->opcode == IR_OUTPUT)
        ir_op_move(op, graph->outputs, NULL);
    else if (ir_opcode_is(op->opcode, IR_OP_DERIVED_ONLY) && b->region != graph->derived)
        ir_op_move(op, graph->derived, NULL);
    else
        ir_op_move(op, b->region, b->before);
}

struct ir_op *ir_build(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *const *operands,
                       int operand_count, const union ir_attrs *attrs)
{
    struct ir_graph *graph = b->graph;
    for (int i = 0; i < operand_count; i++)
        if (operands[i] == graph->poison)
            return graph->poison;

    const struct ir_attr_set *set = ir_op_table[opcode].attrs;
    union ir_attrs canonical;
    if (set->count)
        canonical = attrs ? *attrs : set->defaults;
    struct ir_error err;
    struct ir_inference inference = {opcode, operands, operand_count, &canonical, .err = &err};
    if (!ir_infer(&inference)) {
        ir_report(b->diags, IR_ERROR, b->loc, "%s", err.message);
        return graph->poison;
    }

    struct ir_op *op =
        ir_op_create(graph, opcode, operands, operand_count, &canonical, &inference.result);
    if (!op)
        return graph->poison;
    op->loc = b->loc;
    place(b, op);
    return op;
}

struct ir_op *ir_build_like(struct ir_builder *b, const struct ir_op *model,
                            struct ir_op *const *operands)
{
    return ir_build(b, model->opcode, operands, model->operand_count, model->attrs);
}

struct ir_op *ir_input(struct ir_builder *b, const char *name, const struct ir_type *type)
{
    return ir_build(b, IR_INPUT, NULL, 0, &(union ir_attrs){.input = {name, .type = *type}});
}

struct ir_op *ir_output(struct ir_builder *b, const char *name, struct ir_op *x)
{
    return ir_build(b, IR_OUTPUT, &x, 1, &(union ir_attrs){.output = {name}});
}

struct ir_op *ir_constant(struct ir_builder *b, const struct ir_type *type, const void *data)
{
    return ir_build(b, IR_CONST, NULL, 0, &(union ir_attrs){.constant = {*type, data}});
}

struct ir_op *ir_scalar(struct ir_builder *b, enum ir_dtype dtype, double number)
{
    union {
        uint16_t f16;
        float f32;
        int32_t i32;
    } element = {.i32 = 0};
    ir_store_element(dtype, &element, 0, number);
    return ir_constant(b, &(struct ir_type){.dtype = dtype}, &element);
}

struct ir_op *ir_unary(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x)
{
    return ir_build(b, opcode, &x, 1, NULL);
}

struct ir_op *ir_binary(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                        struct ir_op *y)
{
    return ir_build(b, opcode, (struct ir_op *[]){x, y}, 2, NULL);
}

struct ir_op *ir_with_number(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             double number)
{
    return ir_binary(b, opcode, x, ir_scalar(b, x->type->dtype, number));
}

struct ir_op *ir_admit_bool(struct ir_builder *b, struct ir_op *x)
{
    if (b->region->kind != IR_REGION_KERNEL || x->region == b->region || ir_is_static(x))
        return x;
    return ir_with_number(b, IR_GREATER, ir_cast(b, x, IR_F16), 0.5);
}

struct ir_op *ir_select(struct ir_builder *b, struct ir_op *cond, struct ir_op *if_true,
                        struct ir_op *if_false)
{
    return ir_build(b, IR_SELECT, (struct ir_op *[]){cond, if_true, if_false}, 3, NULL);
}

struct ir_op *ir_clip(struct ir_builder *b, struct ir_op *x, double min, double max)
{
    return ir_build(b, IR_CLIP, &x, 1, &(union ir_attrs){.clip = {min, max}});
}

struct ir_op *ir_matmul(struct ir_builder *b, struct ir_op *x, struct ir_op *y, bool transpose_x,
                        bool transpose_y)
{
    return ir_build(b, IR_MATMUL, (struct ir_op *[]){x, y}, 2,
                    &(union ir_attrs){.matmul = {transpose_x, transpose_y}});
}

struct ir_op *ir_reduce(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x, int axis)
{
    return ir_build(b, opcode, &x, 1, &(union ir_attrs){.reduce = {{1, {axis}}, true}});
}

struct ir_op *ir_cast(struct ir_builder *b, struct ir_op *x, enum ir_dtype dtype)
{
    if (x->type->dtype == dtype)
        return x;
    return ir_build(b, IR_CAST, &x, 1, &(union ir_attrs){.cast = {dtype}});
}

struct ir_op *ir_reshape(struct ir_builder *b, struct ir_op *x, struct ir_ints shape)
{
    struct ir_type wanted = ir_type_from_shape(x->type->dtype, &shape);
    if (ir_shape_equal(&wanted, x->type))
        return x;
    return ir_build(b, IR_RESHAPE, &x, 1, &(union ir_attrs){.reshape = {shape}});
}

struct ir_op *ir_transpose(struct ir_builder *b, struct ir_op *x, struct ir_ints perm)
{
    bool same = perm.count == x->type->rank;
    for (int i = 0; i < perm.count; i++)
        same &= perm.at[i] == i;
    return same ? x : ir_build(b, IR_TRANSPOSE, &x, 1, &(union ir_attrs){.transpose = {perm}});
}

/* The helpers below index by axis, so they leave an axis out of range to the type rule. */
static bool counts_from_front(const struct ir_op *x, int *axis)
{
    if (*axis < -x->type->rank || *axis >= x->type->rank)
        return false;
    *axis += *axis < 0 ? x->type->rank : 0;
    return true;
}

struct ir_op *ir_swap_axes(struct ir_builder *b, struct ir_op *x, int first, int second)
{
    if (!counts_from_front(x, &first) || !counts_from_front(x, &second))
        return ir_transpose(b, x, IR_INTS(first, second));
    struct ir_ints perm = {.count = x->type->rank};
    for (int i = 0; i < perm.count; i++)
        perm.at[i] = i == first ? second : i == second ? first : i;
    return ir_transpose(b, x, perm);
}

struct ir_op *ir_slice(struct ir_builder *b, struct ir_op *x, int axis, int64_t start, int64_t size)
{
    if (counts_from_front(x, &axis) && start == 0 && size == x->type->dims[axis])
        return x;
    return ir_build(b, IR_SLICE, &x, 1, &(union ir_attrs){.slice = {axis, start, size}});
}

struct ir_op *ir_strided_slice(struct ir_builder *b, struct ir_op *x, int axis, int64_t start,
                               int64_t size, int64_t step)
{
    if (step == 1 || size == 1)
        return ir_slice(b, x, axis, start, size);
    return ir_build(b, IR_STRIDED_SLICE, &x, 1,
                    &(union ir_attrs){.strided_slice = {axis, start, size, step}});
}

struct ir_op *ir_pad(struct ir_builder *b, struct ir_op *x, int axis, int64_t before, int64_t after,
                     double value)
{
    if (before == 0 && after == 0)
        return x;
    int pairs = counts_from_front(x, &axis) ? x->type->rank - axis : IR_MAX_RANK;
    return ir_build(b, IR_PAD, &x, 1,
                    &(union ir_attrs){.pad = {{2 * pairs, {before, after}}, value}});
}

struct ir_op *ir_concat(struct ir_builder *b, struct ir_op *const *values, int count, int axis)
{
    if (count == 1)
        return values[0];
    return ir_build(b, IR_CONCAT, values, count, &(union ir_attrs){.concat = {axis}});
}

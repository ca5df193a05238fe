/* Gathers and scatters. */
#include "ir/mil/import/importer.h"

/* MIL counts a negative index from the end, and so does the IR but for these two ops. From ios17
 * only a constant may be negative. */
static struct ir_op *look_up(struct mil_importer *im, enum ir_opcode opcode,
                             struct ir_op **operands, int axis)
{
    if (im->opset < 17 || operands[1]->opcode == IR_CONST)
        operands[1] = ir_wrap_indices(&im->b, operands[1], &operands[0]->type->dims[axis], 1);
    if (opcode == IR_GATHER && im->options && im->options->gathers_by_slices)
        return ir_take(&im->b, operands[0], operands[1], axis);
    return ir_build(&im->b, opcode, operands, opcode == IR_GATHER ? 2 : 3,
                    &(union ir_attrs){.gather = {axis}});
}

/* With the axis moved to just after the batch, each index is a row of one. */
static struct ir_op *gather_in_batches(struct mil_importer *im, struct ir_op *x, struct ir_op *ids,
                                       int axis, int64_t batch_dims)
{
    struct ir_builder *b = &im->b;
    const struct ir_type *type = x->type;
    if (batch_dims < 0 || batch_dims > axis || batch_dims > ids->type->rank)
        mil_reject(im, MIL_INVALID, "'gather' has a batch_dims out of range");
    if (type->rank - 1 + ids->type->rank - batch_dims > IR_MAX_RANK)
        mil_reject(im, MIL_UNSUPPORTED, "it would make more than %d axes", IR_MAX_RANK);
    struct ir_ints shape = ir_shape_of(type);
    shape.count = axis;
    for (int64_t i = batch_dims; i < ids->type->rank; i++)
        shape.at[shape.count++] = ids->type->dims[i];
    for (int i = axis + 1; i < type->rank; i++)
        shape.at[shape.count++] = type->dims[i];

    int64_t batch = ir_type_span(type, 0, (int)batch_dims);
    x = ir_reshape(b, x,
                   IR_INTS(batch, ir_type_span(type, (int)batch_dims, axis), type->dims[axis], -1));
    x = ir_swap_axes(b, x, 1, 2);
    ids = ir_reshape(b, ids, IR_INTS(batch, -1, 1));
    x = ir_build(b, IR_GATHER_ND, (struct ir_op *[]){x, ids}, 2,
                 &(union ir_attrs){.gather_nd = {1}});
    return ir_reshape(b, ir_swap_axes(b, x, 1, 2), shape);
}

struct ir_op *mil_import_gather(struct mil_importer *im)
{
    enum mil_opcode opcode = im->statement->opcode;
    struct ir_op *x = mil_tensor(im, "x"), *operands[] = {x, mil_tensor(im, "indices")};
    int64_t batch_dims = opcode == MIL_GATHER_ALONG_AXIS ? 0 : mil_int(im, "batch_dims", 0);
    if (opcode == MIL_GATHER_ND)
        return ir_build(&im->b, IR_GATHER_ND, operands, 2,
                        &(union ir_attrs){.gather_nd = {batch_dims}});
    int axis = mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    if (opcode == MIL_GATHER_ALONG_AXIS)
        return ir_build(&im->b, IR_GATHER_ALONG_AXIS, operands, 2,
                        &(union ir_attrs){.gather = {axis}});
    return batch_dims ? gather_in_batches(im, x, operands[1], axis, batch_dims)
                      : look_up(im, IR_GATHER, operands, axis);
}

struct ir_op *mil_import_scatter(struct mil_importer *im)
{
    enum { ADD, SUB, MUL, DIV };
    static const char *const names[] = {"add", "sub", "mul", "div", "update", "min", "max", NULL};
    static const int modes[] = {IR_SCATTER_MODE_ADD, IR_SCATTER_MODE_ADD,    IR_SCATTER_MODE_MUL,
                                IR_SCATTER_MODE_MUL, IR_SCATTER_MODE_UPDATE, IR_SCATTER_MODE_MIN,
                                IR_SCATTER_MODE_MAX};
    struct ir_builder *b = &im->b;
    enum mil_opcode opcode = im->statement->opcode;
    int mode = mil_choice(im, "mode", names);
    struct ir_op *x = mil_tensor(im, "data"), *updates = mil_tensor(im, "updates");
    int axis = opcode == MIL_SCATTER_ND ? 0 : mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    struct ir_op *ids = mil_tensor(im, "indices");
    if (mode == SUB)
        updates = ir_unary(b, IR_NEG, updates);
    enum ir_dtype dtype = x->type->dtype;
    if (mode == DIV && dtype == IR_F16) { /* The inverse of a small number would overflow. */
        x = ir_cast(b, x, IR_F32);
        updates = ir_cast(b, updates, IR_F32);
    }
    if (mode == DIV)
        updates = ir_binary(b, IR_DIV, ir_scalar(b, x->type->dtype, 1), updates);
    struct ir_op *operands[] = {x, ids, updates};
    if (opcode == MIL_SCATTER && mode <= SUB && ir_dtype_is_float(dtype))
        return look_up(im, IR_SCATTER_ADD, operands, axis);
    enum ir_opcode ours = opcode == MIL_SCATTER      ? IR_SCATTER
                          : opcode == MIL_SCATTER_ND ? IR_SCATTER_ND
                                                     : IR_SCATTER_ALONG_AXIS;
    return ir_cast(
        b, ir_build(b, ours, operands, 3, &(union ir_attrs){.scatter = {axis, modes[mode]}}),
        dtype);
}

struct ir_op *mil_import_reverse_sequence(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    int rank = x->type->rank, axis = mil_axis(im, mil_int(im, "seq_axis", 0), rank);
    struct ir_op *last = ir_with_number(b, IR_SUB, mil_tensor(im, "lengths"), 1);
    last = ir_along_axis(b, last, mil_axis(im, mil_int(im, "batch_axis", 0), rank), rank);
    struct ir_op *places = ir_along_axis(b, ir_iota(b, 0, x->type->dims[axis], 1), axis, rank);
    struct ir_op *mirrored = ir_binary(b, IR_SUB, last, places);
    struct ir_op *ids = ir_select(b, ir_with_number(b, IR_LESS, mirrored, 0), places, mirrored);
    ids = ir_broadcast_to(b, ids, ir_shape_of(x->type));
    return ir_build(b, IR_GATHER_ALONG_AXIS, (struct ir_op *[]){x, ids}, 2,
                    &(union ir_attrs){.gather = {axis}});
}

/* Builds any conv from the ops for two and three axes, so that passes meet no other kind. */
#include "ir/build.h"

static struct ir_op *as_one_row(struct ir_builder *b, struct ir_op *x)
{
    const int64_t *dims = x->type->dims;
    return x->type->rank == 3 ? ir_reshape(b, x, IR_INTS(dims[0], dims[1], 1, dims[2])) : x;
}

/* Puts what was given in place of the last `count` entries of a default. */
static bool take_list(struct ir_builder *b, const char *name, const struct ir_ints *given,
                      int count, struct ir_ints *list)
{
    bool fits = given->count == 0 || given->count == count;
    for (int i = 0; fits && i < given->count; i++) {
        fits = given->at[i] >= 0 && given->at[i] <= IR_MAX_DIM;
        list->at[list->count - count + i] = given->at[i];
    }
    if (!fits)
        ir_report(b->diags, IR_ERROR, b->loc,
                  "this conv needs %d %s in '%s', from 0 to %d, found %s", count,
                  count == 1 ? "entry" : "entries", name, IR_MAX_DIM,
                  ir_spell_list(given->at, given->count).text);
    return fits;
}

struct ir_op *ir_conv(struct ir_builder *b, struct ir_op *x, struct ir_op *w, struct ir_op *bias,
                      const struct ir_conv_options *options)
{
    static const enum ir_opcode opcodes[2][2] = {{IR_CONV, IR_CONV_TRANSPOSE},
                                                 {IR_CONV3D, IR_CONV3D_TRANSPOSE}};
    int axes = x->type->rank == 3 ? 1 : x->type->rank == 5 ? 3 : 2;
    enum ir_opcode opcode = opcodes[axes == 3][options->transposed];
    union ir_attrs attrs = ir_default_attrs(opcode);
    struct ir_ints extra = {.count = attrs.conv.strides.count};
    attrs.conv.groups = options->groups;
    if (x == b->graph->poison ||
        !take_list(b, "strides", &options->strides, axes, &attrs.conv.strides) ||
        !take_list(b, "pad", &options->pad, 2 * axes, &attrs.conv.pad) ||
        !take_list(b, "dilations", &options->dilations, axes, &attrs.conv.dilations) ||
        !take_list(b, "output_padding", &options->output_padding, axes, &extra))
        return b->graph->poison;

    /* Output padding gives back what `pad` trims from the end. Past that it holds the bias alone.
     */
    bool overhangs = false;
    for (int i = 0; options->transposed && i < extra.count; i++) {
        int64_t *trim = &attrs.conv.pad.at[2 * i + 1];
        int64_t kept = extra.at[i] < *trim ? extra.at[i] : *trim;
        *trim -= kept;
        extra.at[i] -= kept;
        overhangs |= extra.at[i] > 0;
    }
    struct ir_op *operands[] = {as_one_row(b, x), axes == 1 ? as_one_row(b, w) : w, bias};
    struct ir_op *y = ir_build(b, opcode, operands, bias && !overhangs ? 3 : 2, &attrs);
    for (int i = 0; overhangs && i < extra.count; i++)
        y = ir_pad(b, y, 2 + i, 0, extra.at[i], 0);
    if (overhangs && bias) {
        struct ir_ints shape = {1 + extra.count, {y->type->dims[1], 1, 1, 1}};
        y = y == b->graph->poison ? y : ir_binary(b, IR_ADD, y, ir_reshape(b, bias, shape));
    }
    if (axes > 1 || y == b->graph->poison)
        return y;
    return ir_reshape(b, y, IR_INTS(y->type->dims[0], y->type->dims[1], y->type->dims[3]));
}

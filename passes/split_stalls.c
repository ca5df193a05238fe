/* Splits a product whose weight falls in the engine's 1 MiB stall [weight-stall]. A product is
 * linear in its inputs, so it is the sum of the products of their parts. */
#include "passes/common/derive.h"
#include "passes/common/pieces.h"
#include "passes/common/ports.h"
#include "passes/compress/reader.h"
#include "passes/pass.h"

enum { MAX_PARTS = 8 };

struct product {
    int weight;   /* Which operand that is. */
    int axes[2];  /* The summed axis of each operand. */
    int64_t taps; /* Weights for each pair of an input and an output. */
};

static bool match_product(const struct ir_op *op, struct product *out)
{
    if (op->opcode != IR_CONV && op->opcode != IR_LINEAR && op->opcode != IR_MATMUL)
        return false;
    const struct ir_type *x = ir_operand(op, 0)->type, *y = ir_operand(op, 1)->type;
    if (op->opcode == IR_CONV)
        *out = (struct product){1, {1, 1}, ir_type_span(y, 2, y->rank)};
    else if (op->opcode == IR_LINEAR)
        *out = (struct product){1, {x->rank - 1, 1}, 1};
    else
        *out = (struct product){ir_is_static(ir_operand(op, 1)),
                                {x->rank - 1 - op->attrs->matmul.transpose_x,
                                 y->rank - 2 + op->attrs->matmul.transpose_y},
                                1};
    const struct ir_op *w = ir_operand(op, out->weight);
    return ir_is_static(w) && out->axes[0] >= 0 && out->axes[1] >= 0 &&
           (op->opcode == IR_CONV ? op->attrs->conv.groups == 1 : w->type->rank == 2);
}

/* The fewest parts of which none stalls; 1 if there is no need, or no way. */
static int count_parts(int64_t outputs, int64_t inputs, int64_t taps)
{
    for (int parts = 1; parts <= MAX_PARTS && parts <= inputs; parts++)
        if (!ir_weight_stalls(outputs, inputs / parts * taps) &&
            !ir_weight_stalls(outputs, (inputs + parts - 1) / parts * taps))
            return parts;
    return 1;
}

static struct ir_op *split_stall(struct pass_context *cx, struct ir_op *op)
{
    struct product p;
    /* The stall is known only for fp16 weights in a blob. */
    if (!match_product(op, &p) || !pass_in_kernel(op) || !pass_obeys(cx, IR_RULE_WEIGHT_STALL) ||
        pass_is_weight_input(cx, ir_operand(op, p.weight)) ||
        ir_opcode_is(compress_origin(ir_operand(op, p.weight))->opcode, IR_OP_COMPRESSED))
        return NULL;
    const struct ir_type *w = ir_operand(op, p.weight)->type;
    int64_t inputs = w->dims[p.axes[p.weight]];
    int parts = count_parts(ir_type_count(w) / inputs / p.taps, inputs, p.taps);
    if (parts == 1)
        return NULL;
    pass_remark(cx, op->loc, "the weight %s would stall, and is split in %d [weight-stall]",
                ir_spell_type(w).text, parts);

    struct ir_op *sum = NULL;
    for (int part = 0; part < parts; part++) {
        int64_t start = inputs * part / parts, size = inputs * (part + 1) / parts - start;
        struct ir_op *operands[] = {NULL, NULL, ir_operand(op, 2)};
        for (int i = 0; i < 2; i++)
            operands[i] = pass_cut(cx, ir_operand(op, i), p.axes[i], start, size);
        struct ir_op *term = ir_build(cx->b, op->opcode, operands, sum ? 2 : op->operand_count,
                                      op->attrs); /* The first one takes the bias. */
        sum = sum ? ir_binary(cx->b, IR_ADD, sum, term) : term;
    }
    return sum;
}

const struct pass pass_split_stalls = {
    "split-stalls", "Splits products whose weights would stall the engine's reads.",
    .rewrite = split_stall, .triggers = PASS_TRIGGERS(IR_CONV, IR_LINEAR, IR_MATMUL)};

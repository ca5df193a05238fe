/* Folds constants, and removes or merges ops that only restate a value. Every rule is exact:
 * none reorders arithmetic or drops a rounding. None looks into another program, which could
 * add a port. */
#include "passes/common/derive.h"
#include "passes/pass.h"

static bool is_number(const struct ir_op *value, double wanted)
{
    double number;
    return value->opcode == IR_CONST && ir_is_splat(value, &number) && number == wanted;
}

/* x + 0 and x * 1. A copy that feeds a port is there because the engine needs it. */
static inline struct ir_op *drop_neutral(struct ir_op *op, double neutral)
{
    for (int i = ir_opcode_is(op->opcode, IR_OP_COMMUTES) ? 0 : 1; i < 2; i++) {
        struct ir_op *other = ir_operand(op, 1 - i);
        if (is_number(ir_operand(op, i), neutral) && other->type == op->type)
            return pass_feeds_port(op) ? NULL : other;
    }
    return NULL;
}

static struct ir_op *simplify_cast(struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *inner = pass_inner(op, 0, IR_CAST);
    if (inner && inner->type->dtype == IR_F32 && ir_operand(inner, 0)->type->dtype == IR_F16)
        x = ir_operand(inner, 0);
    if (x->type != op->type)
        return NULL;
    if (pass_in_kernel(op)) /* A cast is how an i32 or a bool gets in. */
        return ir_dtype_is_float(x->type->dtype) || x->region == op->region ? x : NULL;
    /* Elsewhere an f16 value may be held in fp32 until a cast rounds it. */
    return x->type->dtype != IR_F16 || x->opcode == IR_INPUT ? x : NULL;
}

static bool moves_only_unit_axes(const struct ir_op *transpose)
{
    int64_t previous = -1;
    for (int i = 0; i < transpose->type->rank; i++) {
        int64_t from = transpose->attrs->transpose.perm.at[i];
        if (transpose->type->dims[i] == 1)
            continue;
        if (from < previous)
            return false;
        previous = from;
    }
    return true;
}

static struct ir_op *simplify_transpose(struct ir_builder *b, struct ir_op *op)
{
    struct ir_op *inner = pass_inner(op, 0, IR_TRANSPOSE);
    if (inner) {
        struct ir_ints perm = op->attrs->transpose.perm;
        for (int i = 0; i < perm.count; i++)
            perm.at[i] = inner->attrs->transpose.perm.at[perm.at[i]];
        return ir_transpose(b, ir_operand(inner, 0), perm);
    }
    return moves_only_unit_axes(op) ? ir_reshape(b, ir_operand(op, 0), ir_shape_of(op->type))
                                    : NULL;
}

static struct ir_op *simplify_slice(struct ir_builder *b, struct ir_op *op)
{
    struct ir_op *inner = pass_inner(op, 0, IR_SLICE);
    if (!inner || inner->attrs->slice.axis != op->attrs->slice.axis)
        return NULL;
    return ir_slice(b, ir_operand(inner, 0), (int)op->attrs->slice.axis,
                    inner->attrs->slice.start + op->attrs->slice.start, op->attrs->slice.size);
}

/* The source of an operand that only has its last two axes swapped, unless it is a weight. */
static struct ir_op *untransposed(const struct ir_op *matmul, int index)
{
    struct ir_op *inner = pass_inner(matmul, index, IR_TRANSPOSE);
    int rank = inner ? inner->type->rank : 0;
    if (rank < 2 || inner->attrs->transpose.perm.at[rank - 1] != rank - 2 ||
        inner->attrs->transpose.perm.at[rank - 2] != rank - 1 || pass_can_hoist(inner))
        return NULL;
    for (int i = 0; i < rank - 2; i++)
        if (inner->attrs->transpose.perm.at[i] != i)
            return NULL;
    return ir_operand(inner, 0);
}

static struct ir_op *simplify_matmul(struct pass_context *cx, struct ir_op *op)
{
    bool flags[] = {op->attrs->matmul.transpose_x, op->attrs->matmul.transpose_y};
    bool one_flag = pass_in_kernel(op) && pass_obeys(cx, IR_RULE_BOTH_FLAGS);
    for (int i = 0; i < 2; i++) {
        struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
        operands[i] = untransposed(op, i);
        if (!operands[i] || (one_flag && !flags[i] && flags[1 - i]))
            continue;
        flags[i] = !flags[i];
        return ir_matmul(cx->b, operands[0], operands[1], flags[0], flags[1]);
    }
    return NULL;
}

static bool restates_operand(const struct ir_op *op)
{
    return ir_opcode_is(op->opcode, IR_OP_MOVES | IR_OP_REDUCES) && op->opcode != IR_TRANSPOSE &&
           op->type == ir_operand(op, 0)->type;
}

static struct ir_op *apply_rules(struct pass_context *cx, struct ir_op *op)
{
    if (restates_operand(op))
        return ir_operand(op, 0);
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_ADD || opcode == IR_SUB)
        return drop_neutral(op, 0);
    if (opcode == IR_MUL || opcode == IR_DIV)
        return drop_neutral(op, 1);
    if (opcode == IR_NEG && pass_inner(op, 0, IR_NEG))
        return ir_operand(ir_operand(op, 0), 0);
    if (opcode == IR_RESHAPE && pass_inner(op, 0, IR_RESHAPE))
        return ir_reshape(cx->b, ir_operand(ir_operand(op, 0), 0), ir_shape_of(op->type));
    if (opcode == IR_CAST)
        return simplify_cast(op);
    if (opcode == IR_TRANSPOSE)
        return simplify_transpose(cx->b, op);
    if (opcode == IR_SLICE)
        return simplify_slice(cx->b, op);
    return opcode == IR_MATMUL ? simplify_matmul(cx, op) : NULL;
}

static struct ir_op *simplify(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *simpler = ir_defined_by(ir_operand(op, 0), IR_CONST) ? pass_fold(cx, op) : NULL;
    if (!simpler)
        simpler = apply_rules(cx, op);
    /* Only a value of the program's own can leave through its port. */
    return simpler && simpler->region != op->region && pass_feeds_port(op) ? NULL : simpler;
}

const struct pass pass_simplify = {
    "simplify", "Folds constants, and removes ops that change nothing.", .rewrite = simplify};

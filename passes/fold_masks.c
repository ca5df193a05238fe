/* Looks at the masks that constants alone decide, as exporters write them out.
 *
 * One that hides nothing is dropped, and one that hides just the later keys becomes the flag
 * `causal`, under which tiles of queries skip those keys. A large causal mask that is combined with
 * another, such as that of padding, is worked out in the kernel, and so is not stored. */
#include "ir/eval/eval.h"
#include "passes/common/expand.h"
#include "passes/pass.h"

enum { MAX_OPS = 64, MAX_OPERANDS = 3, MAX_ELEMENTS = 1 << 26 };

enum pattern { OTHER, HIDES_NOTHING, HIDES_LATER };

static bool is_known(const struct ir_op *value, int *budget)
{
    if (value->opcode == IR_INPUT || value->opcode == IR_WEIGHT || --*budget < 0 ||
        value->operand_count > MAX_OPERANDS || ir_type_count(value->type) > MAX_ELEMENTS)
        return false;
    for (int i = 0; i < value->operand_count; i++)
        if (!is_known(ir_operand(value, i), budget))
            return false;
    return true;
}

/* An op that fails here fails again when it runs, and is reported then. */
static bool evaluate(const struct ir_op *value, struct ir_tensor *out)
{
    struct ir_tensor operands[MAX_OPERANDS] = {0};
    struct ir_error err;
    bool ok = true;
    for (int i = 0; ok && i < value->operand_count; i++)
        ok = evaluate(ir_operand(value, i), &operands[i]);
    ok = ok && ir_eval_op(value, operands, NULL, out, &err);
    for (int i = 0; i < value->operand_count; i++)
        ir_tensor_release(&operands[i]);
    return ok;
}

static int64_t row_count(const struct ir_type *type)
{
    return type->rank < 2 ? 1 : type->dims[type->rank - 2];
}

static enum pattern classify(const struct ir_tensor *mask)
{
    bool is_bool = mask->type.dtype == IR_BOOL, all_seen = true, causal = true;
    int64_t rows = row_count(&mask->type), keys = ir_row_length(&mask->type);
    for (int64_t row = 0; row < ir_tensor_count(mask) / keys && (all_seen || causal); row++) {
        for (int64_t key = 0; key < keys; key++) {
            double number = ir_tensor_get(mask, row * keys + key);
            bool seen = is_bool ? number != 0 : number == 0;
            all_seen &= seen;
            causal &= key <= row % rows ? seen : is_bool ? !seen : number <= PASS_MASKED;
        }
    }
    return all_seen ? HIDES_NOTHING : causal ? HIDES_LATER : OTHER;
}

/* Kept, since all the layers of a model tend to share one mask. */
static enum pattern pattern_of(struct pass_context *cx, const struct ir_op *mask)
{
    enum pattern *pattern = pass_table_get(&cx->notes, mask);
    if (pattern)
        return *pattern;
    int budget = MAX_OPS;
    struct ir_tensor values = {0};
    if (!is_known(mask, &budget) || !(pattern = pass_alloc(cx, 1, sizeof *pattern)))
        return OTHER;
    *pattern = evaluate(mask, &values) ? classify(&values) : OTHER;
    ir_tensor_release(&values);
    pass_table_set(cx, &cx->notes, mask, pattern);
    return *pattern;
}

static struct ir_op *fold_into_attention(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1), ir_operand(op, 2)};
    const struct ir_op *mask = ir_operand(op, 3);
    enum pattern pattern = mask ? pattern_of(cx, mask) : OTHER;
    if (pattern == OTHER || (pattern == HIDES_LATER && row_count(mask->type) != op->type->dims[2]))
        return NULL;
    pass_remark(cx, op->loc,
                pattern == HIDES_LATER ? "the mask is causal, and need not be stored"
                                       : "the mask hides nothing, and is dropped");
    union ir_attrs attrs = *op->attrs;
    attrs.sdpa.causal |= pattern == HIDES_LATER;
    return ir_build(cx->b, IR_SDPA, operands, 3, &attrs);
}

/* Numbers that rise with the position. fp16 has 30,720 normal ones, but only 2,049 whole ones. */
static struct ir_op *rising(struct pass_context *cx, const struct ir_type *like, int axis)
{
    enum { LEAST_NORMAL_BITS = 0x400 };
    struct ir_type type = {IR_F16, like->rank, {0}};
    for (int i = 0; i < type.rank; i++)
        type.dims[i] = i == axis ? like->dims[i] : 1;
    uint16_t *halves = pass_alloc(cx, (size_t)like->dims[axis], sizeof *halves);
    for (int64_t i = 0; halves && i < like->dims[axis]; i++)
        halves[i] = (uint16_t)(LEAST_NORMAL_BITS + i);
    return halves ? ir_constant(cx->b, &type, halves) : cx->graph->poison;
}

static struct ir_op *compute_causal_operand(struct pass_context *cx, struct ir_op *op, int index)
{
    const struct ir_op *mask = ir_operand(op, index);
    const struct ir_type *type = mask->type;
    int64_t rows = row_count(type), keys = ir_row_length(type);
    if (rows < PASS_FEWEST_TILED || rows != keys || ir_type_count(type) != rows * keys ||
        !ir_is_static(mask) || pattern_of(cx, mask) != HIDES_LATER)
        return NULL;
    pass_remark(cx, op->loc, "the causal mask is worked out in the kernel, and not stored");
    struct ir_op *query = rising(cx, type, type->rank - 2), *key = rising(cx, type, type->rank - 1);
    struct ir_op *earlier = ir_binary(cx->b, IR_GREATER_EQUAL, query, key);
    return ir_binary(cx->b, IR_LOGICAL_AND, earlier, ir_operand(op, 1 - index));
}

static struct ir_op *fold_masks(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode == IR_SDPA)
        return fold_into_attention(cx, op);
    if (op->opcode != IR_LOGICAL_AND || !pass_in_kernel(op))
        return NULL;
    struct ir_op *computed = compute_causal_operand(cx, op, 0);
    return computed ? computed : compute_causal_operand(cx, op, 1);
}

const struct pass pass_fold_masks = {
    "fold-masks", "Drops masks that hide nothing, and finds causal ones so that none is stored.",
    .rewrite = fold_masks, .triggers = PASS_TRIGGERS(IR_SDPA, IR_LOGICAL_AND)};

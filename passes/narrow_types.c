/* Makes kernels compute in f16, as the engine does whatever the source says.
 *
 * First, an op whose meaning that would change is rewritten or worked out with the weights, or else
 * gets a warning. Then each f32 op becomes an f16 op and a cast back, which the next op looks
 * through. The casts that remain are at the kernel's edge, and become part of its ports. */
#include "ir/compose/math.h"
#include "ir/support/fp16.h"
#include "passes/common/derive.h"
#include "passes/pass.h"
#include "passes/precision/precision.h"

/* Fixed ops that an exact one reads are marked as well, so that all move together. */
static void derive_exact_values(struct pass_context *cx, const struct precision *precision)
{
    for (struct ir_region *region = cx->graph->outputs; region; region = region->prev) {
        ir_for_each_op_reverse (op, region) {
            const struct precision_fact *fact = precision_of(precision, op);
            bool exact = fact->need == PRECISION_EXACT && fact->fixed && pass_in_kernel(op);
            if (exact && !pass_table_get(&cx->notes, op))
                pass_remark(cx, op->loc, "'%s' is worked out with the weights, in fp32: %s",
                            ir_op_table[op->opcode].name, precision_explain(fact).text);
            if (!exact && !pass_table_get(&cx->notes, op))
                continue;
            pass_table_set(cx, &cx->notes, op, op);
            for (int i = 0; i < op->operand_count; i++)
                if (!ir_is_static(ir_operand(op, i)))
                    pass_table_set(cx, &cx->notes, ir_operand(op, i), op);
        }
    }
    ir_for_each_region (region, cx->graph)
        ir_for_each_op (op, region)
            if (pass_table_get(&cx->notes, op) && pass_reads_only_statics(op) && !ir_is_static(op))
                pass_move_to_weights(cx, op);
}

static bool is_spoiled(const struct precision *precision, const struct ir_op *op)
{
    return precision_of(precision, op)->need == PRECISION_EXACT && pass_in_kernel(op);
}

/* Of a chain of ops that share a fault, only the first gets the warning. */
static void warn_of_loss(struct pass_context *cx, const struct precision *precision,
                         const struct ir_op *op)
{
    const char *name = ir_op_table[op->opcode].name;
    if (precision_blurs_integers(precision, op))
        ir_report(cx->options->diags, IR_WARNING, op->loc,
                  "'%s' cannot tell these integers apart, since f16 has rounded those above 2048; "
                  "keep them as i32 or f32",
                  name);
    if (!is_spoiled(precision, op))
        return;
    for (int i = 0; i < op->operand_count; i++)
        if (is_spoiled(precision, ir_operand(op, i)))
            return;
    ir_report(
        cx->options->diags, IR_WARNING, op->loc,
        "a kernel computes in fp16, which changes this '%s': %s; %s, with the ops that read it",
        name, precision_explain(precision_of(precision, op)).text,
        op->region->loose ? "put it in a 'host' block" : "take it out of the 'kernel' block");
}

/* Whether a value has been divided by its largest magnitude already, as importers do. */
static bool is_scaled_to_unit(const struct ir_op *x)
{
    const struct ir_op *quotient = x->opcode == IR_MUL ? pass_inner(x, 0, IR_DIV) : x;
    return quotient && quotient->opcode == IR_DIV &&
           pass_inner(pass_inner(quotient, 1, IR_MAXIMUM), 0, IR_REDUCE_MAX);
}

/* The root of a sum or mean of squares, which would overflow from 256 and vanish below 0.0002. */
static struct ir_op *safe_length(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *sum = op->opcode == IR_SQRT ? pass_inner(op, 0, IR_REDUCE_SUM) : NULL;
    if (!sum && op->opcode == IR_SQRT)
        sum = pass_inner(op, 0, IR_REDUCE_MEAN);
    struct ir_op *square = pass_inner(sum, 0, IR_MUL), *power = pass_inner(sum, 0, IR_POW);
    double exponent;
    if (power && ir_is_splat(ir_operand(power, 1), &exponent) && exponent == 2 &&
        ir_operand(power, 0)->type == power->type)
        square = power;
    else if (!square || ir_operand(square, 0) != ir_operand(square, 1))
        return NULL;
    if (is_scaled_to_unit(ir_operand(square, 0)))
        return NULL;
    return (sum->opcode == IR_REDUCE_SUM ? ir_reduce_l2_norm : ir_reduce_root_mean_square)(
        cx->b, ir_operand(square, 0), sum->attrs->reduce.axes, sum->attrs->reduce.keep_dims);
}

/* A guard that an op on the host closes is lost all the same if a kernel has applied it. */
static bool loses_guard_in_kernel(const struct precision *precision, const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *value = ir_operand(op, i);
        if (precision_of(precision, value)->lost &&
            (pass_in_kernel(value) || loses_guard_in_kernel(precision, value)))
            return true;
    }
    return false;
}

static bool needs_rewrite(const struct precision *precision, const struct ir_op *op)
{
    enum precision_rewrite rewrite = precision_of(precision, op)->rewrite;
    if (pass_in_kernel(op))
        return rewrite != PRECISION_AS_IT_IS;
    return rewrite == PRECISION_FACTOR_GUARD && loses_guard_in_kernel(precision, op);
}

/* From the back, so that a rewrite finds the ops ahead of it as the analysis did. */
static void rewrite_program(struct pass_context *cx, const struct precision *precision,
                            struct ir_region *program)
{
    ir_for_each_op_reverse (op, program) {
        const char *how = "its squares are scaled into range";
        struct ir_op *safe = NULL;
        ir_build_before(cx->b, op);
        if (op->uses && needs_rewrite(precision, op))
            safe = precision_rewrite(precision, cx->b, op, &how);
        else if (op->uses && op->type->dtype == IR_F32 && pass_in_kernel(op))
            safe = safe_length(cx, op);
        if (safe == cx->graph->poison)
            return;
        if (safe) {
            pass_remark(cx, op->loc, "'%s' stays right in fp16: %s", ir_op_table[op->opcode].name,
                        how);
            ir_replace(op, safe);
            cx->changed = true;
        }
        if (!op->uses)
            ir_op_erase(op);
    }
}

/* The rewrites leave ops on weights alone, such as the digits of positions, for fp32. */
static struct ir_op *derive_new(struct pass_context *cx, struct ir_op *op)
{
    bool broadcasts = op->operand_count > 0;
    for (int i = 0; i < op->operand_count; i++)
        broadcasts &= ir_type_count(ir_operand(op, i)->type) < ir_type_count(op->type);
    if (op->id >= cx->first_new_id && !broadcasts && pass_reads_only_statics(op))
        pass_move_to_weights(cx, op);
    return NULL;
}

/* A mask among the weights may hold numbers far below fp16, which no other weight may. */
static void saturate_mask(struct pass_context *cx, const struct precision *precision,
                          struct ir_op *op)
{
    const struct precision_fact *fact = precision_of(precision, op);
    const unsigned masks =
        PRECISION_LOW_MAY_SATURATE | PRECISION_IS_ADDED | PRECISION_ENDS_IN_SOFTMAX;
    bool may_be_mask =
        (fact->slack & masks) == masks && ir_type_count(op->type) > ir_row_length(op->type);
    if (op->type->dtype != IR_F32 || op->opcode == IR_CONST || !ir_is_static(op) ||
        !(fact->low < -IR_F16_MAX || (may_be_mask && fact->from_data)))
        return;
    struct ir_builder weights = {cx->graph, cx->b->diags, cx->graph->derived, NULL, op->loc};
    struct ir_op *saturated = NULL;
    ir_for_each_use (use, op) {
        if (!pass_in_kernel(use->user))
            continue;
        if (!saturated) {
            struct ir_op *beyond = ir_with_number(&weights, IR_LESS, op, -IR_F16_MAX);
            saturated = ir_select(&weights, beyond, ir_scalar(&weights, IR_F32, -INFINITY), op);
        }
        ir_use_set(use, saturated);
        cx->changed = true;
    }
}

static void keep_meaning(struct pass_context *cx)
{
    struct precision precision;
    if (!precision_analyze(&precision, cx->graph))
        pass_out_of_memory(cx);
    if (!precision.facts)
        return;
    derive_exact_values(cx, &precision);
    ir_for_each_region (region, cx->graph)
        ir_for_each_op (op, region)
            if (op->uses)
                warn_of_loss(cx, &precision, op);
    for (struct ir_region *region = cx->graph->outputs; region; region = region->prev)
        if (ir_region_is_program(region))
            rewrite_program(cx, &precision, region);
    ir_for_each_region (region, cx->graph)
        if (region->kind == IR_REGION_KERNEL)
            pass_rewrite_region(cx, region, derive_new);
    ir_for_each_op (op, cx->graph->sources)
        saturate_mask(cx, &precision, op);
    ir_for_each_op (op, cx->graph->derived)
        saturate_mask(cx, &precision, op);
    precision_fini(&precision);
}

static struct ir_op *narrow_constant(struct pass_context *cx, const struct ir_op *constant)
{
    struct ir_type type = *constant->type;
    type.dtype = IR_F16;
    int64_t count = ir_type_count(&type);
    uint16_t *halves = pass_alloc(cx, (size_t)count, sizeof *halves);
    if (!halves)
        return cx->graph->poison;
    for (int64_t i = 0; i < count; i++)
        halves[i] = ir_f16_from_double(
            ir_load_element(constant->type->dtype, constant->attrs->constant.data, i));
    return ir_constant(cx->b, &type, halves);
}

static struct ir_op *as_f16(struct pass_context *cx, const struct ir_op *user, struct ir_op *value)
{
    if (value->type->dtype == IR_F16)
        return value;
    if (value->opcode == IR_CONST)
        return narrow_constant(cx, value);
    if (value->opcode == IR_CAST && value->type->dtype == IR_F32 && value->region == user->region &&
        ir_operand(value, 0)->type->dtype == IR_F16)
        return ir_operand(value, 0);
    return pass_derive(cx, ir_cast(cx->b, value, IR_F16));
}

/* Leaves only casts to and from f16, and no pair of them that cancels. */
static struct ir_op *narrow_cast(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *inner = pass_inner(op, 0, IR_CAST);
    bool widened = inner && x->type->dtype == IR_F32 && ir_operand(inner, 0)->type->dtype == IR_F16;
    if (x->type->dtype == IR_F16 || (op->type->dtype == IR_F16 && !widened))
        return NULL;
    return ir_cast(cx->b, as_f16(cx, op, x), op->type->dtype);
}

/* The front end warns of an operand that f16 changes, but an attribute has no type. */
static void warn_of_attribute(struct pass_context *cx, const struct ir_op *op, double number)
{
    double held = ir_f16_to_float(ir_f16_from_double(number));
    if (op->type->dtype == IR_F16 && isfinite(held) && fabs(held - number) > 0.02 * fabs(number))
        ir_report(cx->options->diags, IR_WARNING, op->loc,
                  "the %g of this '%s' becomes %g in f16; compute with it in f32", number,
                  ir_op_table[op->opcode].name, held);
}

static struct ir_op *narrow(struct pass_context *cx, struct ir_op *op)
{
    if (!pass_in_kernel(op) || ir_opcode_is(op->opcode, IR_OP_PORT))
        return NULL;
    if (op->opcode == IR_CLIP || op->opcode == IR_PAD)
        warn_of_attribute(cx, op,
                          op->opcode == IR_PAD ? op->attrs->pad.value : op->attrs->clip.min);
    if (op->opcode == IR_CAST)
        return narrow_cast(cx, op);
    if (op->type->dtype != IR_F32 && ir_operand(op, 0)->type->dtype != IR_F32)
        return NULL;

    struct ir_op **operands = pass_alloc_ops(cx, (size_t)op->operand_count);
    if (!operands)
        return cx->graph->poison;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *value = ir_operand(op, i);
        operands[i] = value->type->dtype == IR_F32 ? as_f16(cx, op, value) : value;
    }
    struct ir_op *narrowed = ir_build_like(cx->b, op, operands);
    if (narrowed != cx->graph->poison)
        narrowed->name = op->name;
    return ir_cast(cx->b, narrowed, op->type->dtype);
}

static void run(struct pass_context *cx)
{
    keep_meaning(cx);
    pass_rewrite(cx, narrow);
}

const struct pass pass_narrow_types = {"narrow-types",
                                       "Makes kernels compute in f16, with casts at their edges.",
                                       .required = true, .run = run};

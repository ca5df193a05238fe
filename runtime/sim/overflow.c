/* Says where an infinity comes from, or a false 0. The engine never gives NaN, so one that is not
 * caught where it appears can turn into a plausible number further on. */
#include "runtime/sim/sim.h"

#include "ir/eval/engine.h"

#include <math.h>

#define FLUSHED_SHARE 0.05 /* Of the sum of an operand's magnitudes. */
#define NOT_FINITE "NaN or a number beyond 65504 [fp16-range]"

static bool holds_positive_infinity(const struct ir_tensor *tensor)
{
    int64_t first = ir_tensor_find_nonfinite(tensor);
    for (int64_t i = first, count = ir_tensor_count(tensor); first >= 0 && i < count; i++)
        if (!(ir_tensor_get(tensor, i) < INFINITY))
            return true;
    return false;
}

static bool feeds_only_softmax(const struct ir_op *op)
{
    return ir_has_one_use(op) && op->uses->user->opcode == IR_SOFTMAX;
}

static double largest_magnitude(const struct ir_tensor *tensors, int count)
{
    double largest = 0;
    for (int k = 0; k < count; k++)
        for (int64_t i = 0, size = ir_tensor_count(&tensors[k]); i < size; i++)
            largest = fmax(largest, fabs(ir_tensor_get(&tensors[k], i)));
    return largest;
}

static bool is_product(enum ir_opcode opcode)
{
    return opcode == IR_MATMUL || opcode == IR_LINEAR || opcode == IR_CONV ||
           opcode == IR_CONV_TRANSPOSE;
}

static const char *cause_of(enum ir_opcode opcode)
{
    if (is_product(opcode))
        return "a result or a partial sum reaches 32768 [product-overflow]";
    if (opcode == IR_SLICE)
        return "a slice that starts inside the last axis cannot hold more than 4094 [slice-offset]";
    return "the result is beyond 65504 [fp16-range]";
}

/* In a package, what the CPU has worked out reaches the engine by a cast. */
static bool comes_from_cpu(const struct ir_op *value)
{
    return value->opcode == IR_CAST && ir_operand(value, 0)->type->dtype == IR_F32;
}

static bool find_in_arrivals(const struct ir_op *op, const struct ir_tensor *operands,
                             const struct ir_tensor *value, struct ir_error *out_warning)
{
    if (op->opcode == IR_SLICE && !holds_positive_infinity(value))
        return false; /* It may have cut off a port's padding. */
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *x = ir_operand(op, i);
        if ((x->opcode != IR_INPUT && !comes_from_cpu(x)) || !holds_positive_infinity(&operands[i]))
            continue;
        if (x->opcode == IR_INPUT)
            ir_error_set(out_warning, "port '%s' holds " NOT_FINITE, x->attrs->input.name);
        else
            ir_error_set(out_warning, "a value from the CPU holds " NOT_FINITE);
        ir_error_prefix(out_warning, "overflow ahead of '%s'", ir_op_table[op->opcode].name);
        return true;
    }
    return false;
}

bool sim_find_overflow(const struct ir_op *op, const struct ir_tensor *operands,
                       const struct ir_tensor *value, struct ir_error *out_warning)
{
    if (find_in_arrivals(op, operands, value, out_warning))
        return true;
    if (ir_tensor_find_nonfinite(value) < 0)
        return false;
    /* -inf is how masks are written, so it is suspect only where arithmetic makes it. */
    bool may_be_mask = feeds_only_softmax(op) || op->opcode == IR_PAD;
    bool inherited = false;
    for (int i = 0; i < op->operand_count; i++)
        inherited |= ir_tensor_find_nonfinite(&operands[i]) >= 0;
    if (inherited || (may_be_mask && !holds_positive_infinity(value)))
        return false;
    ir_error_set(out_warning, "overflow in '%s', on operands up to %g: %s",
                 ir_op_table[op->opcode].name, largest_magnitude(operands, op->operand_count),
                 cause_of(op->opcode));
    return true;
}

bool sim_find_flush(const struct ir_op *op, const struct ir_tensor *operands,
                    struct ir_error *out_warning)
{
    for (int k = 0; k < 2 && is_product(op->opcode); k++) {
        double all = 0, flushed = 0;
        for (int64_t i = 0, count = ir_tensor_count(&operands[k]); i < count; i++) {
            double magnitude = fabs(ir_tensor_get(&operands[k], i));
            all += magnitude;
            flushed += magnitude < IR_F16_MIN_NORMAL ? magnitude : 0;
        }
        if (flushed > FLUSHED_SHARE * all) {
            ir_error_set(out_warning,
                         "underflow in '%s': %.0f%% of its %s operand is in numbers below 6.1e-05, "
                         "which on this chip are flushed to 0",
                         ir_op_table[op->opcode].name, 100 * flushed / all, k ? "second" : "first");
            return true;
        }
    }
    return false;
}

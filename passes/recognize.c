/* Turns the norms, activations and attention that exporters spell out back into single ops, whose
 * lowerings are safe in fp16. Only the last op of a pattern is replaced, so an inner value that
 * something else reads survives. */
#include "passes/recognize.h"

#include "passes/pass.h"
#include "passes/recognize_patterns.h"

enum { MAX_DEPTH = 8 };

static const struct ir_op *before_repeating(const struct ir_op *value)
{
    for (int depth = 0; depth < MAX_DEPTH; depth++) {
        bool widens = value->opcode == IR_CAST && value->type->dtype == IR_F32;
        if (value->opcode != IR_TILE && value->opcode != IR_RESHAPE && !widens)
            break;
        value = ir_operand(value, 0);
    }
    return value;
}

bool pass_is_number(const struct ir_op *value, double *out_number)
{
    double chosen;
    value = before_repeating(value);
    if (value->opcode == IR_SELECT && ir_is_splat(before_repeating(ir_operand(value, 0)), &chosen))
        value = before_repeating(ir_operand(value, chosen ? 1 : 2));
    return ir_is_splat(value, out_number);
}

struct ir_op *pass_beside_number(struct ir_op *op, enum ir_opcode opcode, double *out_number)
{
    if (!ir_defined_by(op, opcode))
        return NULL;
    for (int i = 1; i >= (ir_opcode_is(opcode, IR_OP_COMMUTES) ? 0 : 1); i--) {
        struct ir_op *other = ir_operand(op, 1 - i);
        if (pass_is_number(ir_operand(op, i), out_number) && other->type == op->type)
            return other;
    }
    return NULL;
}

static void add_factor(struct pass_product *product, struct ir_op *base, double power)
{
    for (int i = 0; i < product->count && i < PASS_MAX_FACTORS; i++) {
        if (product->factors[i].base == base) {
            product->factors[i].power += power;
            return;
        }
    }
    if (product->count < PASS_MAX_FACTORS)
        product->factors[product->count] = (struct pass_factor){base, power};
    product->count++;
}

/* A root is not shared out over a product, whose factors may be negative. */
static void multiply(struct pass_product *product, struct ir_op *op, double power, int depth)
{
    double number;
    bool opens = depth == 0 || (depth < MAX_DEPTH && ir_has_one_use(op) && power == trunc(power));
    if (pass_is_number(op, &number)) {
        product->coefficient *= pow(number, power);
    } else if (opens && (op->opcode == IR_MUL || op->opcode == IR_DIV)) {
        multiply(product, ir_operand(op, 0), power, depth + 1);
        multiply(product, ir_operand(op, 1), op->opcode == IR_MUL ? power : -power, depth + 1);
    } else if (opens && (op->opcode == IR_SQRT || op->opcode == IR_RSQRT)) {
        multiply(product, ir_operand(op, 0), power * (op->opcode == IR_SQRT ? 0.5 : -0.5),
                 depth + 1);
    } else if (opens && pass_beside_number(op, IR_POW, &number)) {
        multiply(product, ir_operand(op, 0), power * number, depth + 1);
    } else {
        add_factor(product, op, power);
    }
}

struct pass_product pass_product_of(struct ir_op *op)
{
    struct pass_product product = {.coefficient = 1};
    multiply(&product, op, 1, 0);
    return product;
}

/* coremltools rounds the -3.4e38 of `(1 - mask) * -3.4e38` to -inf. The engine makes 0 of 0 times
 * that, as the model means, and other processors make NaN. */
static struct ir_op *recognize_infinite_mask(struct ir_builder *b, struct ir_op *op)
{
    double number;
    struct ir_op *x = pass_beside_number(op, IR_MUL, &number);
    if (!x || !isinf(number) || op->type->dtype != IR_F16)
        return NULL;
    struct ir_op *rest =
        ir_select(b, ir_with_number(b, IR_LESS, x, 0), ir_scalar(b, IR_F16, -number), x);
    return ir_select(b, ir_with_number(b, IR_GREATER, x, 0), ir_scalar(b, IR_F16, number), rest);
}

static struct ir_op *recognize(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region) || pass_has_ports(op->region) ||
        !ir_dtype_is_float(op->type->dtype))
        return NULL;
    if (op->opcode == IR_MATMUL)
        return pass_recognize_attention(cx, op);
    if (op->opcode == IR_LOG)
        return pass_recognize_softplus(cx, op);
    if (op->opcode != IR_MUL && op->opcode != IR_DIV && op->opcode != IR_ADD)
        return NULL;
    struct ir_op *whole = recognize_infinite_mask(cx->b, op);
    whole = whole ? whole : pass_recognize_activation(cx, op);
    return whole ? whole : pass_recognize_norm(cx, op);
}

const struct pass pass_recognize = {
    "recognize", "Finds the norms, activations and attention that an imported model spells out.",
    .rewrite = recognize};

bool pass_recognize_imported(struct ir_graph *graph, const struct ir_target *target,
                             struct ir_diags *diags)
{
    static const struct pass *const passes[] = {&pass_cse, &pass_recognize, &pass_cse, &pass_dce};
    struct pass_options options = {.target = target, .diags = diags, .optimize = true};
    return pass_run(graph, (struct pass_list){passes, IR_COUNT_OF(passes)}, &options);
}

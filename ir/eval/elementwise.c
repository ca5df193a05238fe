/* Elementwise ops. Operands are broadcast and converted a block at a time, so that each op is one
 * expression over arrays in the first-level cache. */
#include "ir/eval/broadcast.h"
#include "ir/eval/engine.h"
#include "ir/eval/family.h"

#include <math.h>

enum { BLOCK_COUNT = 1024, MAX_OPERANDS = 3, LANES = 8 };

union block {
    float real[BLOCK_COUNT];
    int32_t whole[BLOCK_COUNT];
};

/* Sets each x[i] to the expression. Running on to a multiple of LANES lets the loop vectorise. */
#define EACH(expression)                                         \
    for (int group = 0; group < count; group += LANES)           \
        for (int i = group, lane = 0; lane < LANES; lane++, i++) \
    x[i] = (expression)

/* Several times as fast as glibc's tanhf, and as accurate. */
static float hyperbolic_tangent(float x)
{
    if (fabsf(x) < 1e-4F)
        return x;
    double decay = exp(-2.0 * fabsf(x));
    return copysignf((float)((1 - decay) / (1 + decay)), x);
}

static float gelu(double x, int mode)
{
    if (x == -INFINITY)
        return 0;
    if (mode == IR_GELU_EXACT)
        return (float)(x / 2 * erfc(-x * M_SQRT1_2));
    double inner = M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x);
    return (float)(x / (1 + exp(-2 * inner))); /* x/2 (1 + tanh(inner)), without cancelling. */
}

static void apply_unary(const struct ir_eval_call *call, float *x, int count)
{
    const union ir_attrs *attrs = call->op->attrs;
    float log_of_zero = call->arithmetic->engine ? IR_ENGINE_LOG_OF_ZERO : -INFINITY;
    // clang-format off
    switch (call->op->opcode) {
    case IR_NEG:     EACH(-x[i]); break;
    case IR_ABS:     EACH(fabsf(x[i])); break;
    case IR_EXP:     EACH(expf(x[i])); break;
    case IR_LOG:     EACH(x[i] == 0 ? log_of_zero : logf(x[i])); break;
    case IR_SQRT:    EACH(sqrtf(x[i])); break;
    case IR_RSQRT:   EACH(1 / sqrtf(x[i])); break;
    case IR_TANH:    EACH(hyperbolic_tangent(x[i])); break;
    case IR_SIGMOID: EACH(1 / (1 + expf(-x[i]))); break;
    case IR_RELU:    EACH(x[i] < 0 ? 0 : x[i]); break;
    case IR_SILU:    EACH(x[i] / (1 + expf(-x[i]))); break;
    case IR_ERF:     EACH(erff(x[i])); break;
    case IR_GELU:    EACH(gelu(x[i], attrs->gelu.mode)); break;
    case IR_SIN:     EACH(sinf(x[i])); break;
    case IR_COS:     EACH(cosf(x[i])); break;
    default:         break;
    }
    // clang-format on
}

static void apply_clip(float *x, int count, float min, float max)
{
    EACH(x[i] < min ? min : x[i]);
    EACH(x[i] > max ? max : x[i]);
}

static void apply_to_reals(const struct ir_eval_call *call, float *restrict x,
                           const float *restrict y, int count)
{
    const union ir_attrs *attrs = call->op->attrs;
    // clang-format off
    switch (call->op->opcode) {
    case IR_ADD:     EACH(x[i] + y[i]); break;
    case IR_SUB:     EACH(x[i] - y[i]); break;
    case IR_MUL:     EACH(x[i] * y[i]); break;
    case IR_DIV:     EACH(x[i] / y[i]); break;
    case IR_POW:     EACH(powf(x[i], y[i])); break;
    case IR_MAXIMUM: EACH(x[i] > y[i] || isnan(x[i]) ? x[i] : y[i]); break;
    case IR_MINIMUM: EACH(x[i] < y[i] || isnan(x[i]) ? x[i] : y[i]); break;
    case IR_GREATER: EACH(x[i] > y[i]); break;
    case IR_LESS:    EACH(x[i] < y[i]); break;
    case IR_EQUAL:   EACH(x[i] == y[i]); break;
    case IR_CLIP:    apply_clip(x, count, (float)attrs->clip.min, (float)attrs->clip.max); break;
    default:         apply_unary(call, x, count); break;
    }
    // clang-format on
}

static int32_t wrap(int64_t value)
{
    return (int32_t)(uint32_t)value;
}

static void apply_to_integers(enum ir_opcode opcode, int32_t *restrict x, const int32_t *restrict y,
                              int count)
{
    // clang-format off
    switch (opcode) {
    case IR_ADD:     EACH(wrap((int64_t)x[i] + y[i])); break;
    case IR_SUB:     EACH(wrap((int64_t)x[i] - y[i])); break;
    case IR_MUL:     EACH(wrap((int64_t)x[i] * y[i])); break;
    case IR_NEG:     EACH(wrap(-(int64_t)x[i])); break;
    case IR_ABS:     EACH(x[i] < 0 ? wrap(-(int64_t)x[i]) : x[i]); break;
    case IR_MAXIMUM: EACH(x[i] > y[i] ? x[i] : y[i]); break;
    case IR_MINIMUM: EACH(x[i] < y[i] ? x[i] : y[i]); break;
    case IR_GREATER: EACH(x[i] > y[i]); break;
    case IR_LESS:    EACH(x[i] < y[i]); break;
    case IR_EQUAL:   EACH(x[i] == y[i]); break;
    default:         break;
    }
    // clang-format on
}

/* Chooses between bit patterns, so it serves both kinds of block. */
static void apply_select(int32_t *restrict x, const int32_t *restrict a, const int32_t *restrict b,
                         int count)
{
    EACH(x[i] ? a[i] : b[i]);
}

static void store(const struct ir_eval_call *call, int64_t first, const union block *block,
                  enum ir_storage storage, int count)
{
    void *to = ir_tensor_address(call->out, first);
    if (call->out->storage == IR_STORE_F16)
        ir_engine_round(call->arithmetic, to, block->real, count);
    else
        ir_convert(call->out->storage, to, storage, block, (size_t)count);
}

bool ir_eval_elementwise(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    enum ir_storage result = ir_storage_of(op->type->dtype);
    if (ir_dtype_is_float(op->type->dtype))
        result = call->arithmetic->engine ? IR_STORE_F16 : IR_STORE_F32;
    if (!ir_eval_create(call, result))
        return false;

    bool is_float = ir_dtype_is_float(call->operands[op->operand_count - 1].type.dtype);
    enum ir_storage storage = is_float ? IR_STORE_F32 : IR_STORE_I32;
    struct ir_broadcast_map maps[MAX_OPERANDS];
    for (int k = 0; k < op->operand_count; k++)
        maps[k] = ir_broadcast_map(&call->operands[k].type, op->type);

    int64_t total = ir_type_count(op->type);
    for (int64_t first = 0; first < total; first += BLOCK_COUNT) {
        union block blocks[MAX_OPERANDS];
        int count = (int)ir_min(total - first, BLOCK_COUNT);
        for (int k = 0; k < MAX_OPERANDS; k++) {
            memset(&blocks[k].whole[(count - 1) & -LANES], 0, LANES * sizeof(int32_t));
            if (k < op->operand_count)
                ir_broadcast_read(&call->operands[k], &maps[k], first, count, storage, &blocks[k]);
        }
        if (op->opcode == IR_SELECT)
            apply_select(blocks[0].whole, blocks[1].whole, blocks[2].whole, count);
        else if (is_float)
            apply_to_reals(call, blocks[0].real, blocks[1].real, count);
        else
            apply_to_integers(op->opcode, blocks[0].whole, blocks[1].whole, count);
        store(call, first, &blocks[0], storage, count);
    }
    return true;
}

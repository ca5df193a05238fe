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

/* The attributes of any op, as its expression reads them. */
struct constants {
    float alpha, beta, min, max, log_of_zero;
    int mode;
};

/* Running on to a multiple of LANES lets the loop vectorise. */
#define FOR_EACH_ELEMENT(i)                            \
    for (int group = 0; group < count; group += LANES) \
        for (int i = group, lane = 0; lane < LANES;    \
             lane++, (i)++) /* NOLINT(bugprone-macro-parentheses) */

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

static float clip(float x, float min, float max)
{
    x = x < min ? min : x;
    return x > max ? max : x;
}

static float follow_divisor(float rest, float divisor)
{
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

static int64_t modulo(int64_t x, int64_t y)
{
    return (x % y + y) % y;
}

/* A negative power is rounded towards zero. */
static int64_t power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base * base != 1)
        return 0;
    uint32_t result = 1, square = (uint32_t)base;
    for (int64_t left = exponent < 0 ? -exponent : exponent; left; left /= 2, square *= square)
        result *= left % 2 ? square : 1;
    return result;
}

/* Each leaves its results in the first block. */
typedef void block_function(union block *restrict a, const union block *restrict b, int count,
                            struct constants c);

#define DEFINE(name, type, member, expression)                                          \
    static void name(union block *restrict a, const union block *restrict b, int count, \
                     struct constants c)                                                \
    {                                                                                   \
        FOR_EACH_ELEMENT(i)                                                             \
        {                                                                               \
            const type x = a->member[i], y = b->member[i];                              \
            (void)y, (void)c;                                                           \
            a->member[i] = (expression);                                                \
        }                                                                               \
    }
#define REAL(id, expression) DEFINE(real_##id, float, real, (float)(expression))
#define INTEGER(id, expression) \
    DEFINE(integer_##id, int64_t, whole, (int32_t)(uint32_t)(expression))
#include "ir/eval/elementwise.def"
#undef REAL
#undef INTEGER

static block_function *function_for(enum ir_opcode opcode, bool is_float)
{
    static block_function *const functions[][2] = {
#define REAL(id, expression) [IR_##id][true] = real_##id,
#define INTEGER(id, expression) [IR_##id][false] = integer_##id,
#include "ir/eval/elementwise.def"
    };
    return opcode < IR_COUNT_OF(functions) ? functions[opcode][is_float] : NULL;
}

static struct constants constants_of(const struct ir_eval_call *call)
{
    const union ir_attrs *attrs = call->op->attrs;
    enum ir_opcode opcode = call->op->opcode;
    if (opcode == IR_LOG)
        return (struct constants){.log_of_zero =
                                      call->arithmetic->engine ? IR_ENGINE_LOG_OF_ZERO : -INFINITY};
    if (opcode == IR_GELU)
        return (struct constants){.mode = attrs->gelu.mode};
    if (opcode == IR_CLIP)
        return (struct constants){.min = (float)attrs->clip.min, .max = (float)attrs->clip.max};
    if (ir_op_table[opcode].attrs->count)
        return (struct constants){(float)attrs->activation.alpha,
                                  .beta = (float)attrs->activation.beta};
    return (struct constants){0};
}

/* No i32 can stand for the result of a division by zero. */
static bool check_divisor(const struct ir_eval_call *call)
{
    enum ir_opcode opcode = call->op->opcode;
    if (opcode != IR_FLOOR_DIV && opcode != IR_TRUNC_DIV && opcode != IR_MOD && opcode != IR_FMOD)
        return true;
    const struct ir_tensor *y = &call->operands[1];
    for (int64_t i = 0, count = ir_tensor_count(y); i < count; i++)
        if (ir_tensor_get(y, i) == 0)
            return ir_fail(call->err, "%s: the i32 divisor is 0 at %s", ir_op_table[opcode].name,
                           ir_spell_index(&y->type, i).text);
    return true;
}

/* Chooses between bit patterns, so it serves both kinds of block. */
static void apply_select(int32_t *restrict x, const int32_t *restrict a, const int32_t *restrict b,
                         int count)
{
    FOR_EACH_ELEMENT(i)
    {
        x[i] = x[i] ? a[i] : b[i];
    }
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

struct job {
    const struct ir_eval_call *call;
    block_function *function; /* NULL for select. */
    struct constants constants;
    enum ir_storage storage;
    struct ir_broadcast_map maps[MAX_OPERANDS];
    int64_t total;
};

static void run_block(const void *user, int64_t index, int thread)
{
    (void)thread;
    const struct job *job = user;
    const struct ir_eval_call *call = job->call;
    union block blocks[MAX_OPERANDS];
    int64_t first = index * BLOCK_COUNT;
    int count = (int)ir_min(job->total - first, BLOCK_COUNT);
    for (int k = 0; k < MAX_OPERANDS; k++) {
        memset(&blocks[k].whole[(count - 1) & -LANES], 0, LANES * sizeof(int32_t));
        if (k < call->op->operand_count)
            ir_broadcast_read(&call->operands[k], &job->maps[k], first, count, job->storage,
                              &blocks[k]);
    }
    if (job->function)
        job->function(&blocks[0], &blocks[1], count, job->constants);
    else
        apply_select(blocks[0].whole, blocks[1].whole, blocks[2].whole, count);
    store(call, first, &blocks[0], job->storage, count);
}

bool ir_eval_elementwise(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    enum ir_storage result = ir_storage_of(op->type->dtype);
    if (ir_dtype_is_float(op->type->dtype))
        result = call->arithmetic->engine ? IR_STORE_F16 : IR_STORE_F32;
    bool is_float = ir_dtype_is_float(call->operands[op->operand_count - 1].type.dtype);
    struct job job = {call, function_for(op->opcode, is_float), constants_of(call),
                      is_float ? IR_STORE_F32 : IR_STORE_I32, .total = ir_type_count(op->type)};
    if (!job.function && op->opcode != IR_SELECT)
        return ir_fail(call->err, "'%s' has no row in elementwise.def",
                       ir_op_table[op->opcode].name);
    if (!(is_float || check_divisor(call)) || !ir_eval_create(call, result))
        return false;
    for (int k = 0; k < op->operand_count; k++)
        job.maps[k] = ir_broadcast_map(&call->operands[k].type, op->type);
    ir_eval_share(call, run_block, &job, ir_div_up(job.total, BLOCK_COUNT));
    return true;
}

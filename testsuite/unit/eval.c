// RUN: %self
/* Holds the evaluator's blocked and vectorised paths against the plainest loops that mean the same.
 */
#include "ir/eval/eval.h"

#include "ir/build.h"
#include "ir/eval/random.h"
#include "ir/support/fp16.h"
#include "testsuite/support/check.h"

#include <stdlib.h>

static struct ir_diags diags;
static struct ir_builder b = {.diags = &diags};
static struct ir_error err;

/* An op with a seeded tensor for each operand, and its result. */
struct example {
    struct ir_tensor x[4], y;
    int count;
};

static struct example evaluate(enum ir_opcode opcode, const union ir_attrs *attrs,
                               enum ir_storage storage, const struct ir_ints *shapes, int count)
{
    struct example e = {.count = count};
    struct ir_op *inputs[4];
    struct ir_random random = ir_random_start(opcode, "");
    for (int i = 0; i < count; i++) {
        struct ir_type type = ir_type_from_shape(IR_F16, &shapes[i]);
        inputs[i] = ir_input(&b, "x", &type);
        REQUIRE(ir_tensor_create(&e.x[i], &type, storage, &err));
        ir_random_fill(&random, &e.x[i], 1);
    }
    struct ir_op *op = ir_build(&b, opcode, inputs, count, attrs);
    REQUIRE(diags.error_count == 0 && ir_eval_op(op, e.x, NULL, &e.y, &err));
    return e;
}

#define EVALUATE(opcode, attrs, storage, ...)                         \
    evaluate(opcode, attrs, storage, (struct ir_ints[]){__VA_ARGS__}, \
             IR_COUNT_OF(((struct ir_ints[]){__VA_ARGS__})))

/* Calls `meaning` with the position of each element of the result, then releases the example. */
static void verify(struct example e, const union ir_attrs *attrs,
                   double (*meaning)(const struct ir_tensor *, const union ir_attrs *, int64_t *))
{
    for (int64_t i = 0; i < ir_tensor_count(&e.y); i++) {
        int64_t at[IR_MAX_RANK] = {0}, rest = i;
        for (int axis = e.y.type.rank - 1; axis >= 0; rest /= e.y.type.dims[axis--])
            at[axis] = rest % e.y.type.dims[axis];
        double expected = meaning(e.x, attrs, at);
        if (!CHECK_NEAR(ir_tensor_get(&e.y, i), expected, 1e-6 * (1 + fabs(expected))))
            break;
    }
    ir_tensor_release(&e.y);
    for (int i = 0; i < e.count; i++)
        ir_tensor_release(&e.x[i]);
}

/* An axis of size 1 broadcasts. */
static double get(const struct ir_tensor *x, const int64_t *at)
{
    int64_t index = 0;
    for (int axis = 0; axis < x->type.rank; axis++)
        index = index * x->type.dims[axis] + at[axis] % x->type.dims[axis];
    return ir_tensor_get(x, index);
}

#define AT(x, ...) get(x, (int64_t[IR_MAX_RANK]){__VA_ARGS__})

static double subtract(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    (void)attrs;
    return get(&x[0], at) - get(&x[1], at + x[0].type.rank - x[1].type.rank);
}

static double matmul(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    bool tx = attrs->matmul.transpose_x, ty = attrs->matmul.transpose_y;
    double sum = 0;
    for (int64_t k = 0; k < x[0].type.dims[tx ? 2 : 3]; k++)
        sum += AT(&x[0], at[0], at[1], tx ? k : at[2], tx ? at[2] : k) *
               AT(&x[1], at[0], at[1], ty ? at[3] : k, ty ? k : at[3]);
    return sum;
}

static double conv(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    const int64_t *w = x[1].type.dims, *strides = attrs->conv.strides.at;
    int64_t first_channel = at[1] / (w[0] / attrs->conv.groups) * w[1];
    double sum = AT(&x[2], at[1]);
    for (int64_t tap = 0; tap < w[1] * w[2] * w[3]; tap++) {
        int64_t c = tap / w[3] / w[2], i = tap / w[3] % w[2], j = tap % w[3];
        int64_t row = at[2] * strides[0] + i * attrs->conv.dilations.at[0] - attrs->conv.pad.at[0];
        int64_t column =
            at[3] * strides[1] + j * attrs->conv.dilations.at[1] - attrs->conv.pad.at[2];
        if (row >= 0 && row < x[0].type.dims[2] && column >= 0 && column < x[0].type.dims[3])
            sum += AT(&x[0], at[0], first_channel + c, row, column) * AT(&x[1], at[1], c, i, j);
    }
    return sum;
}

static double causal_sdpa(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    (void)attrs;
    int64_t shared = at[1] / (x[0].type.dims[1] / x[1].type.dims[1]), depth = x[0].type.dims[3];
    double sum = 0, total = 0;
    for (int64_t key = 0; key <= at[2]; key++) {
        double score = 0;
        for (int64_t d = 0; d < depth; d++)
            score += AT(&x[0], at[0], at[1], at[2], d) * AT(&x[1], at[0], shared, key, d);
        double weight = exp(score / sqrt((double)depth) + AT(&x[3], at[2], key));
        sum += weight * AT(&x[2], at[0], shared, key, at[3]);
        total += weight;
    }
    return sum / total;
}

static double transpose(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    int64_t from[IR_MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++)
        from[attrs->transpose.perm.at[axis]] = at[axis];
    return get(x, from);
}

static double tile(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    (void)attrs;
    return get(x, at);
}

static double pad(const struct ir_tensor *x, const union ir_attrs *attrs, int64_t *at)
{
    for (ptrdiff_t axis = 0; axis < x->type.rank; axis++) {
        at[axis] -= attrs->pad.pad.at[2 * axis];
        if (at[axis] < 0 || at[axis] >= x->type.dims[axis])
            return attrs->pad.value;
    }
    return get(x, at);
}

static double mean_of_outer_axes(const struct ir_tensor *x, const union ir_attrs *attrs,
                                 int64_t *at)
{
    (void)attrs;
    double sum = 0;
    for (int64_t i = 0; i < x->type.dims[0]; i++)
        for (int64_t k = 0; k < x->type.dims[2]; k++)
            sum += AT(x, i, at[0], k);
    return sum / (double)(x->type.dims[0] * x->type.dims[2]);
}

static void test_products(enum ir_storage storage)
{
    /* The last is deep enough to take more than one block of columns. */
    static const int64_t sizes[][3] = {{1, 1, 1}, {7, 13, 17}, {12, 8, 32}, {2, 3100, 50}};
    for (size_t i = 0; i < 4 * IR_COUNT_OF(sizes); i++) {
        int64_t m = sizes[i / 4][0], k = sizes[i / 4][1], n = sizes[i / 4][2];
        bool tx = i & 1, ty = i & 2;
        union ir_attrs attrs = {.matmul = {tx, ty}};
        verify(EVALUATE(IR_MATMUL, &attrs, storage,
                        IR_INTS(m > 2 ? 2 : 1, 1, tx ? k : m, tx ? m : k),
                        IR_INTS(1, m > 2 ? 3 : 1, ty ? n : k, ty ? k : n)),
               &attrs, matmul);
    }
    union ir_attrs attrs = {.conv = {IR_INTS(2, 1), IR_INTS(1, 0, 3, 2), IR_INTS(1, 2), 2}};
    verify(EVALUATE(IR_CONV, &attrs, storage, IR_INTS(2, 6, 7, 9), IR_INTS(4, 3, 2, 3), IR_INTS(4)),
           &attrs, conv);
    attrs = (union ir_attrs){.conv = {IR_INTS(1, 1), IR_INTS(0, 0, 0, 0), IR_INTS(1, 1), 3}};
    verify(EVALUATE(IR_CONV, &attrs, storage, IR_INTS(2, 6, 3, 9), IR_INTS(9, 2, 1, 1), IR_INTS(9)),
           &attrs, conv);
    attrs = (union ir_attrs){.sdpa.causal = true};
    verify(EVALUATE(IR_SDPA, &attrs, storage, IR_INTS(2, 6, 5, 4), IR_INTS(2, 2, 7, 4),
                    IR_INTS(2, 2, 7, 3), IR_INTS(5, 7)),
           &attrs, causal_sdpa);
}

static void test_layout(enum ir_storage storage)
{
    const struct ir_ints perms[] = {IR_INTS(0, 1, 3, 2), IR_INTS(3, 2, 1, 0), IR_INTS(2, 0, 1, 3),
                                    IR_INTS(1, 0, 2, 3), IR_INTS(2, 3, 0, 1), IR_INTS(3, 0, 2, 1)};
    for (size_t i = 0; i < IR_COUNT_OF(perms); i++) {
        union ir_attrs attrs = {.transpose.perm = perms[i]};
        verify(EVALUATE(IR_TRANSPOSE, &attrs, storage, IR_INTS(2, 1, 67, 72)), &attrs, transpose);
    }
    union ir_attrs attrs = {.tile.reps = IR_INTS(2, 1, 3, 1)};
    verify(EVALUATE(IR_TILE, &attrs, storage, IR_INTS(2, 3, 2, 5)), &attrs, tile);
    attrs = (union ir_attrs){.pad = {IR_INTS(1, 0, 0, 0, 2, 1, 0, 0), 0.1}};
    verify(EVALUATE(IR_PAD, &attrs, storage, IR_INTS(2, 3, 2, 5)), &attrs, pad);
    attrs = (union ir_attrs){.reduce.axes = IR_INTS(0, 2)};
    verify(EVALUATE(IR_REDUCE_MEAN, &attrs, storage, IR_INTS(3, 4, 1100)), &attrs,
           mean_of_outer_axes);
    verify(EVALUATE(IR_SUB, NULL, storage, IR_INTS(3, 5, 7, 13), IR_INTS(5, 1, 13)), NULL,
           subtract);
    verify(EVALUATE(IR_SUB, NULL, storage, IR_INTS(3, 1, 1), IR_INTS(2, 1500)), NULL, subtract);
}

static void test_views(void)
{
    union ir_attrs attrs = {.slice = {1, 2, 3}};
    struct example e = EVALUATE(IR_SLICE, &attrs, IR_STORE_BF16, IR_INTS(1, 6, 4));
    CHECK(e.y.data == ir_tensor_address(&e.x[0], 8));
    double last = ir_tensor_get(&e.x[0], 19);
    ir_tensor_release(&e.x[0]);
    CHECK_NEAR(ir_tensor_get(&e.y, 11), last, 0);
    ir_tensor_release(&e.y);
}

static void test_gather_range(int32_t id, const char *message)
{
    struct ir_type table_type = {IR_F32, 1, {2}}, id_type = {IR_I32, 1, {1}};
    struct ir_op *inputs[] = {ir_input(&b, "table", &table_type), ir_input(&b, "id", &id_type)};
    const float table[2] = {0};
    struct ir_tensor y, x[] = {ir_tensor_borrow(&table_type, IR_STORE_F32, table),
                               ir_tensor_borrow(&id_type, IR_STORE_I32, &id)};
    CHECK(!ir_eval_op(ir_build(&b, IR_GATHER, inputs, 2, NULL), x, NULL, &y, &err));
    CHECK_CONTAINS(err.message, message);
}

/* Every fp16 number, and the floats on and beside each midpoint. */
static void test_conversions(void)
{
    enum { COUNT = 0x7c00 };
    static uint16_t halves[3 * COUNT];
    static float floats[3 * COUNT];
    for (int i = 0; i <= COUNT; i++)
        halves[i] = (uint16_t)(i | (i & 2) << 14);
    ir_convert(IR_STORE_F32, floats, IR_STORE_F16, halves, COUNT + 1);
    for (int i = 0; i <= COUNT; i++)
        REQUIRE(floats[i] == ir_f16_to_float(halves[i]));
    for (size_t i = 0; i < COUNT; i++) {
        float above = i + 1 < COUNT ? ir_f16_to_float((uint16_t)(i + 1)) : 65536;
        floats[3 * i] = (ir_f16_to_float((uint16_t)i) + above) / 2;
        floats[3 * i + 1] = nextafterf(floats[3 * i], 0);
        floats[3 * i + 2] = -nextafterf(floats[3 * i], INFINITY);
    }
    ir_convert(IR_STORE_F16, halves, IR_STORE_F32, floats, IR_COUNT_OF(floats));
    for (size_t i = 0; i < IR_COUNT_OF(floats); i++)
        REQUIRE(halves[i] == ir_f16_from_double(floats[i]));

    const uint16_t brains[9] = {0x3f80, [7] = 0x4780, [8] = 0xc020};
    ir_convert(IR_STORE_F16, halves, IR_STORE_BF16, brains, 9);
    CHECK(halves[0] == 0x3c00 && halves[7] == 0x7c00 && halves[8] == 0xc100);
    struct ir_tensor tensor =
        ir_tensor_borrow(&(struct ir_type){IR_F16, 1, {99}}, IR_STORE_F16, halves);
    CHECK_INT(ir_tensor_find_nonfinite(&tensor), 7);
}

/* Blobs from `init=normal` are the same bytes everywhere only as long as this holds. */
static void test_random(void)
{
    struct ir_random random = {1234567};
    CHECK(ir_random_bits(&random) == UINT64_C(6457827717110365317)); /* SplitMix64's own test. */
    double sum = 0, squares = 0;
    for (int i = 0; i < 40000; i++) {
        double x = ir_random_normal(&random);
        sum += x;
        squares += x * x;
    }
    CHECK_NEAR(sum / 40000, 0, 0.02);
    CHECK_NEAR(squares / 40000, 1, 0.03);
}

int main(void)
{
    b.graph = ir_graph_create("main");
    REQUIRE(b.graph);
    b.region = ir_region_create(b.graph, IR_REGION_HOST, "main", b.graph->outputs);
    const enum ir_storage storages[] = {IR_STORE_F16, IR_STORE_F32, IR_STORE_BF16};
    for (size_t i = 0; i < IR_COUNT_OF(storages); i++) {
        test_products(storages[i]);
        test_layout(storages[i]);
    }
    test_views();
    test_gather_range(2, "id 2 at position 0 is out of range; the table has 2 entries");
    test_gather_range(-1, "id -1");
    test_conversions();
    test_random();
    ir_graph_destroy(b.graph);
    return check_status();
}

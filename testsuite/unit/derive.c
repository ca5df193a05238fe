// RUN: %self
/* Deriving a value in bands gives, bit for bit, what evaluating each op whole does. Each chain of
 * ops starts from a weight that takes several bands. */
#include "ir/weights/derive.h"

#include "ir/build.h"
#include "ir/eval/eval.h"
#include "ir/eval/random.h"
#include "testsuite/support/check.h"

#include <stdio.h>

enum { CHAIN_COUNT = 40, CHAIN_LENGTH = 5 };

static struct ir_error err;

static struct ir_op *weight(struct ir_builder *b, const char *name, struct ir_ints shape)
{
    union ir_attrs attrs = {
        .weight = {name, ir_type_from_shape(IR_F32, &shape), IR_INIT_NORMAL, 1}};
    return ir_build(b, IR_WEIGHT, NULL, 0, &attrs);
}

static struct ir_ints random_shape(struct ir_random *random, int64_t count)
{
    struct ir_ints shape = {(int)ir_random_below(random, 4) + 1, {1, 1, 1, 1}};
    for (int64_t factor = 2; count > 1; factor++) {
        for (; count % factor == 0; count /= factor)
            shape.at[ir_random_below(random, shape.count)] *= factor;
    }
    return shape;
}

static struct ir_op *extend(struct ir_builder *b, struct ir_random *random, struct ir_op *x)
{
    int axis = (int)ir_random_below(random, x->type->rank);
    int64_t size = x->type->dims[axis];
    switch (ir_random_below(random, 9)) {
    case 0:
        return ir_swap_axes(b, x, axis, (axis + 1) % x->type->rank);
    case 1:
        return ir_slice(b, x, axis, size / 7, size - size / 5);
    case 2:
        return ir_binary(b, IR_MUL, weight(b, "gain", IR_INTS(x->type->dims[x->type->rank - 1])),
                         x);
    case 3:
        return ir_binary(b, IR_SUB, x, ir_reduce(b, IR_REDUCE_MAX, x, axis));
    case 4:
        return ir_binary(b, IR_ADD, ir_slice(b, x, axis, 0, size - size / 4),
                         ir_slice(b, x, axis, size / 4, size - size / 4));
    case 5:
        return ir_pad(b, x, axis, size / 2 + 1, size / 2, 7);
    case 6:
        return ir_concat(
            b, (struct ir_op *[]){ir_slice(b, x, axis, size / 2, 1), ir_unary(b, IR_NEG, x)}, 2,
            axis);
    default:
        return ir_reshape(b, x, random_shape(random, ir_type_count(x->type)));
    }
}

static bool load(void *user, const struct ir_op *op, struct ir_tensor *out, struct ir_error *error)
{
    (void)user;
    return ir_weight_load(op, NULL, out, error);
}

static bool keep_output(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                        const struct ir_tensor *value, struct ir_error *error)
{
    (void)operands;
    return op->opcode != IR_OUTPUT || ir_tensor_copy(value, user, error);
}

static bool append(void *user, const void *bytes, size_t size_bytes, struct ir_error *error)
{
    (void)error;
    ir_text_append(user, bytes, size_bytes);
    return true;
}

static void check_chain(uint64_t seed)
{
    struct ir_diags diags = {0};
    struct ir_graph *graph = ir_graph_create("chain");
    struct ir_builder b = {.graph = graph, .diags = &diags, .region = graph->derived};
    struct ir_random random = ir_random_start(seed, "chain");
    struct ir_op *x = weight(&b, "w", random_shape(&random, INT64_C(64) * 27 * 25 * 7));
    for (int i = 0; i < CHAIN_LENGTH; i++)
        x = extend(&b, &random, x);
    ir_output(&b, "y", x);
    REQUIRE(diags.error_count == 0);

    struct ir_tensor whole = {0};
    REQUIRE(ir_eval_graph(
        graph, &(struct ir_evaluation){.source = load, .observe = keep_output, .user = &whole},
        &err));
    struct ir_text bands = {0};
    struct ir_deriver *deriver = ir_deriver_create(graph, NULL);
    REQUIRE(ir_deriver_select(deriver, x, &err));
    REQUIRE(ir_deriver_run(deriver, IR_STORE_F32, (struct ir_byte_sink){append, &bands}, &err));
    if (!CHECK(bands.length == ir_tensor_bytes(&whole) &&
               memcmp(bands.bytes, whole.data, bands.length) == 0))
        printf("in chain %d\n", (int)seed);

    ir_deriver_destroy(deriver);
    ir_text_fini(&bands);
    ir_tensor_release(&whole);
    ir_graph_destroy(graph);
}

int main(void)
{
    for (uint64_t seed = 0; seed < CHAIN_COUNT; seed++)
        check_chain(seed);
    return check_status();
}

// RUN: %self
/* The first and second derivatives of every op against central differences of the reference
 * evaluator. */
#include "compiler/frontend/gir/gir.h"
#include "ir/diag/render.h"
#include "ir/eval/eval.h"
#include "ir/eval/random.h"
#include "ir/verify.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>

enum { MAX_INPUTS = 4, MAX_ELEMENTS = 512 };

/* The inputs are a, b, c and d, as many as have shapes. `ids` is there for whoever wants it. */
static const struct trial {
    const char *expression, *shapes[MAX_INPUTS];
} trials[] = {
    {"a + b", {"2, 3", "3"}},
    {"a - b", {"2, 1", "4, 1, 3"}},
    {"a * b * a", {"2, 3", ""}},
    {"a / exp(b)", {"3", "2, 3"}},
    {"pow(exp(a), b) + pow(a, 2) + pow(a, 3) + pow(a, 0)", {"2, 3", "3"}},
    {"maximum(a, b + 0.03) + 2 * minimum(a, b + 0.03)", {"2, 3", "3"}},
    {"select(greater(a, 0), b, -a) + select(less(a, 0), 1, b)", {"2, 3", "3"}},
    {"abs(a) + 3 * relu(a) + clip(a, min=-0.5, max=0.5)", {"12"}},
    {"log(abs(a) + 0.5) + sqrt(abs(a) + 0.5) + 3 * rsqrt(abs(a) + 0.5)", {"8"}},
    {"tanh(a) + 3 * sigmoid(a) + 5 * silu(a) + 7 * erf(a)", {"8"}},
    {"gelu(3 * a)", {"16"}},
    {"gelu(3 * a, mode=\"tanh\")", {"16"}},
    {"sin(a) + 3 * cos(cast(a, dtype=f32))", {"8"}},
    {"reduce_sum(a, axes=[0, 2], keep_dims=false)", {"2, 3, 4"}},
    {"reduce_mean(a, axes=[0, 1])", {"2, 3, 4"}},
    {"reduce_max(a, axes=[1], keep_dims=false)", {"2, 3, 2"}},
    {"softmax(a, axis=0)", {"3, 4"}},
    {"log(softmax(8 * a))", {"2, 4"}},
    {"rms_norm(a, b, eps=0.1)", {"2, 5, 1, 3", "5"}},
    {"layer_norm(a, b, c, axis=-1, eps=0.1)", {"2, 5", "5", "5"}},
    {"conv(a, b, c)", {"2, 3, 2, 2", "4, 3", "4"}},
    {"conv(a, b, strides=[2, 3], pad=[1, 2, 0, 1])", {"2, 2, 5, 7", "3, 2, 3, 2"}},
    {"conv(a, b, strides=[1, 4], dilations=[2, 1], groups=2)", {"1, 4, 4, 8", "6, 2, 2, 2"}},
    {"conv_transpose(a, b, c)", {"2, 3, 2, 2", "3, 4", "4"}},
    {"conv_transpose(a, b, strides=[2, 3], pad=[1, 0, 3, 1], dilations=[2, 1], groups=2)",
     {"2, 4, 2, 3", "4, 3, 2, 2"}},
    {"matmul(a, b)", {"2, 1, 3, 4", "3, 4, 2"}},
    {"matmul(a, b, transpose_x=true)", {"2, 4, 3", "4, 2"}},
    {"matmul(a, b, transpose_y=true)", {"2, 3, 4", "5, 4"}},
    {"matmul(a, b, transpose_x=true, transpose_y=true)", {"4, 3", "2, 5, 4"}},
    {"matmul(a, b) + reduce_sum(matmul(c, a)) + matmul(a, a)", {"4", "2, 4, 3", "2, 4"}},
    {"linear(a, b, c)", {"2, 3, 4", "5, 4", "5"}},
    {"sdpa(a, b, c, d)", {"1, 4, 2, 3", "1, 2, 3, 3", "1, 2, 3, 2", "2, 3"}},
    {"sdpa(a, a, a, causal=true)", {"2, 1, 3, 4"}},
    {"transpose(reshape(a, shape=[2, 3, 4]), perm=[2, 0, 1])", {"6, 4"}},
    {"tile(a, reps=[2, 1, 3])", {"2, 3, 2"}},
    {"pad(slice(a, axis=1, start=1, size=2), pad=[1, 0, 2, 1], value=3)", {"2, 4"}},
    {"concat(a, b, a, axis=1)", {"2, 1", "2, 3"}},
    {"gather(a, ids, axis=1)", {"2, 4"}},
    {"scatter_add(a, ids, b)", {"4, 2", "3, 2"}},
    {"mod(a, 0.31 + b * b) + 3 * fmod(a, 0.31 + b * b)", {"3", ""}},
    {"a * (floor(a) + ceil(a) + round(a) + sign(a) + floor_div(a, 2) + trunc_div(a, 2))", {"8"}},
    {"tan(a / 2) + asin(a / 2) + 3 * acos(a / 2) + 5 * atan(a) + atanh(a / 2)", {"8"}},
    {"sinh(a) + 3 * cosh(a) + 5 * asinh(a) + acosh(a + 3)", {"8"}},
    {"leaky_relu(a, alpha=0.3) + prelu(a, b) + 3 * elu(a, alpha=2)", {"2, 4", "4"}},
    {"thresholded_relu(a, alpha=0.5) + softplus(a) + 3 * softsign(a)", {"8"}},
    {"hard_sigmoid(a, alpha=1) + hard_swish(a * 4)", {"16"}},
    {"reduce_min(a, axes=[1]) + reduce_prod(a, axes=[1])", {"2, 3"}},
    {"reduce_prod(a * const([[1, 0, 1], [0, 0, 1]], f32[2, 3]), axes=[1])", {"2, 3"}},
    {"log_softmax(a, axis=0) + cumsum(a, exclusive=true)", {"3, 4"}},
    {"batch_norm(a, b, exp(c), d, b, eps=0.1)", {"2, 3, 2", "3", "3", "3"}},
    {"group_norm(a, b, c, groups=2, eps=0.1) + instance_norm(a, eps=0.5)", {"2, 4, 3", "4", "4"}},
    {"max_pool(a, window=[2, 2], strides=[1, 2], pad=[1, 0, 0, 1])", {"1, 2, 2, 3"}},
    {"avg_pool(a, window=[2, 3], pad=[1, 0, 1, 0], ceil_mode=true)", {"1, 2, 4, 4"}},
    {"resize(a, sizes=[5, 2], mode=\"cubic\") + resize(a, sizes=[5, 2])", {"2, 3, 3"}},
    {"resize(a, sizes=[2, 3]) * a", {"2, 3"}},
    {"grid_sample(a, b * 1.1)", {"2, 2, 3, 4", "2, 2, 2, 2"}},
    {"grid_sample(a, b * 1.1, mode=\"cubic\", padding=\"reflection\")",
     {"1, 1, 3, 4", "1, 2, 2, 2"}},
    {"strided_slice(pad_border(a, pad=[1, 1, 2, 0]), axis=1, start=4, size=3, step=-2)", {"2, 3"}},
    {"conv3d(a, b, c, strides=[2, 1, 1], pad=[1, 0, 0, 1, 0, 0])",
     {"2, 2, 3, 2, 2", "2, 2, 2, 2, 1", "2"}},
    {"conv3d_transpose(a, b, strides=[2, 1, 2], pad=[1, 0, 0, 0, 0, 0])",
     {"1, 2, 2, 2, 2", "2, 1, 3, 1, 2"}},
    {"gather_along_axis(a, ids - 1) + gather_nd(a, reshape(ids, shape=[3, 1]))", {"4"}},
    {"gather_nd(a, reshape(ids, shape=[3, 1]), batch_dims=1)", {"3, 3, 2"}},
    {"scatter(a, ids - 3, b, mode=\"mul\") + scatter_along_axis(a, ids, b + 0.03, mode=\"max\")",
     {"4", "3"}},
    {"scatter_nd(a, slice(ids, axis=0, start=0, size=2), b)", {"3, 2, 2", "2"}},
    {"lstm(a, b, c, d, reverse=true)", {"3, 2, 2", "8, 2", "8, 2", "8"}},
    {"gru(a, b, c, d) + gru(a, b, c, d, reset_before=true, swap_gates=true)",
     {"3, 2, 1", "6, 1", "6, 2", "12"}},
    {"rnn(a, b, b, c, d, ids)", {"2, 3, 2", "2, 2", "2", "3, 2"}},
    {"a", {"3", "2"}},
};

struct run {
    float inputs[MAX_INPUTS][MAX_ELEMENTS], gradients[MAX_INPUTS][MAX_ELEMENTS];
    int64_t counts[MAX_INPUTS];
    double loss;
};

static bool supply(void *user, const struct ir_op *op, struct ir_tensor *out, struct ir_error *err)
{
    (void)err;
    struct run *run = user;
    *out = ir_tensor_borrow(op->type, IR_STORE_F32, run->inputs[op->attrs->input.name[0] - 'a']);
    return true;
}

/* The loss is y weighted by dy, summed here in double. */
static bool collect(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                    const struct ir_tensor *value, struct ir_error *err)
{
    (void)operands;
    (void)err;
    struct run *run = user;
    const char *name = op->opcode == IR_OUTPUT ? op->attrs->output.name : "";
    if (strcmp(name, "terms") == 0) {
        run->loss = 0;
        for (int64_t i = 0; i < ir_tensor_count(value); i++)
            run->loss += ir_tensor_get(value, i);
    } else if (*name == 'd') {
        int index = name[1] - 'a';
        run->counts[index] = ir_tensor_count(value);
        ir_tensor_read(value, 0, run->counts[index], IR_STORE_F32, run->gradients[index]);
    }
    return true;
}

/* For the second order, y is itself a gradient. */
static struct ir_graph *build(const struct trial *trial, int count, int order)
{
    struct ir_text text = {0};
    ir_text_puts(&text, "graph main() {\nids = const([2, 0, 2], i32[3])\n");
    for (int i = 0; i < count; i++)
        ir_text_printf(&text, "%c = input(\"%c\", f32[%s])\n", 'a' + i, 'a' + i, trial->shapes[i]);
    ir_text_printf(&text,
                   "host forward { y = %s }\n"
                   "if %d == 2 { y = grad(sin(y / 4), 1, wrt=[a]) }\n"
                   "n = 1\n"
                   "for i in 0..len(shape(y)) { n = n * shape(y)[i] }\n"
                   "weights { dy = reshape(cos(range(size=n) * 2), shape=shape(y)) }\n",
                   trial->expression, order);
    for (int i = 0; i < count; i++)
        ir_text_printf(&text, "output \"d%c\" = grad(y, dy, wrt=[%c])\n", 'a' + i, 'a' + i);
    ir_text_puts(&text, "return terms = y * dy\n}\n");
    struct ir_diags diags = {ir_render_to_stream, stderr, .remarks = false};
    struct ir_graph *graph = gir_load_text("trial.gir", text.bytes, text.length, NULL, &diags);
    ir_text_fini(&text);
    REQUIRE(graph && ir_verify(graph, &diags));
    return graph;
}

static double evaluate(const struct ir_graph *graph, struct run *run)
{
    struct ir_error err;
    struct ir_evaluation evaluation = {.source = supply, .observe = collect, .user = run};
    REQUIRE(ir_eval_graph(graph, &evaluation, &err));
    return run->loss;
}

/* Distinct values that keep clear of the kinks at 0 and 0.5. */
static void draw(struct run *run)
{
    struct ir_random random = ir_random_start(1, "grad");
    for (int i = 0; i < MAX_INPUTS; i++) {
        for (int j = 0; j < MAX_ELEMENTS; j++) {
            double size = 0.2 + 0.125 * (double)((j * 3 + i) % 8);
            run->inputs[i][j] = (float)(ir_random_below(&random, 2) ? size : -size);
        }
    }
}

static void check_trial(const struct trial *trial, int order, bool *used)
{
    const float step = 0x1p-8F;
    int count = 0;
    while (count < MAX_INPUTS && trial->shapes[count])
        count++;
    struct ir_graph *graph = build(trial, count, order);
    ir_for_each_region (region, graph)
        if (region->name && strcmp(region->name, "forward") == 0)
            ir_for_each_op (op, region)
                used[op->opcode] = true;

    struct run exact = {0};
    draw(&exact);
    evaluate(graph, &exact);
    for (int i = 0; i < count; i++) {
        CHECK(exact.counts[i] > 0);
        for (int64_t j = 0; j < exact.counts[i]; j++) {
            struct run moved = exact;
            moved.inputs[i][j] += step;
            double above = evaluate(graph, &moved);
            moved.inputs[i][j] -= 2 * step;
            double slope = (above - evaluate(graph, &moved)) / (2 * step);
            if (!CHECK_NEAR(exact.gradients[i][j], slope, 1e-3 * (1 + fabs(slope))))
                fprintf(stderr, "  for %c[%d] of %s, order %d\n", 'a' + i, (int)j,
                        trial->expression, order);
        }
    }
    ir_graph_destroy(graph);
}

int main(void)
{
    // clang-format off
    bool used[UINT8_MAX] = { /* These have no gradient. */
        [IR_OUTPUT] = true, [IR_EQUAL] = true, [IR_NOT_EQUAL] = true, [IR_GREATER_EQUAL] = true,
        [IR_LESS_EQUAL] = true, [IR_LOGICAL_AND] = true, [IR_LOGICAL_OR] = true,
        [IR_LOGICAL_XOR] = true, [IR_LOGICAL_NOT] = true, [IR_ARGMAX] = true, [IR_ARGMIN] = true,
        [IR_ARG_TOP_K] = true, [IR_ARGMAX_POOL] = true,
    };
    // clang-format on
    for (size_t i = 0; i < IR_COUNT_OF(trials); i++)
        for (int order = 1; order <= 2; order++)
            check_trial(&trials[i], order, used);
    const unsigned exempt = IR_OP_SOURCE | IR_OP_DERIVED_ONLY | IR_OP_PORT | IR_OP_GLUE;
    for (int i = 0; i < ir_opcode_count; i++)
        if (!ir_opcode_is((enum ir_opcode)i, exempt) && !CHECK(used[i]))
            fprintf(stderr, "  no trial has '%s'\n", ir_op_table[i].name);
    return check_status();
}

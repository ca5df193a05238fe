// RUN: %self
/* The gradient of every op against central differences of the reference evaluator. */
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
    {"log(abs(a)) + sqrt(abs(a)) + 3 * rsqrt(abs(a))", {"8"}},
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

static struct ir_graph *build(const struct trial *trial, int count)
{
    struct ir_text text = {0};
    ir_text_puts(&text, "graph main() {\nids = const([2, 0, 2], i32[3])\n");
    for (int i = 0; i < count; i++)
        ir_text_printf(&text, "%c = input(\"%c\", f32[%s])\n", 'a' + i, 'a' + i, trial->shapes[i]);
    ir_text_printf(&text,
                   "host forward { y = %s }\n"
                   "n = 1\n"
                   "for i in 0..len(shape(y)) { n = n * shape(y)[i] }\n"
                   "weights { dy = reshape(cos(range(size=n) * 2), shape=shape(y)) }\n",
                   trial->expression);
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

static void check_trial(const struct trial *trial, bool *used)
{
    const float step = 0x1p-8F;
    int count = 0;
    while (count < MAX_INPUTS && trial->shapes[count])
        count++;
    struct ir_graph *graph = build(trial, count);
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
                fprintf(stderr, "  for %c[%d] of %s\n", 'a' + i, (int)j, trial->expression);
        }
    }
    ir_graph_destroy(graph);
}

int main(void)
{
    bool used[UINT8_MAX] = {[IR_OUTPUT] = true, [IR_EQUAL] = true}; /* Neither has a gradient. */
    for (size_t i = 0; i < IR_COUNT_OF(trials); i++)
        check_trial(&trials[i], used);
    const unsigned exempt = IR_OP_SOURCE | IR_OP_DERIVED_ONLY | IR_OP_PORT | IR_OP_GLUE;
    for (int i = 0; i < IR_FLOOR_DIV; i++)
        if (!ir_opcode_is((enum ir_opcode)i, exempt) && !CHECK(used[i]))
            fprintf(stderr, "  no trial has '%s'\n", ir_op_table[i].name);
    return check_status();
}

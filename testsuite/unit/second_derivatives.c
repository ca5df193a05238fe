// RUN: %self
/* `grad` of `grad` on seeded programs of several blocks, against central differences of the first
 * derivative. For a longer search, give the number of programs. */
#include "compiler/frontend/gir/gir.h"
#include "ir/eval/eval.h"
#include "ir/support/random.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIZE = 4, MOST_STEPS = 5 };

struct run {
    float x[SIZE], direction[SIZE];
    double first[SIZE], second[SIZE];
};

#define ANY_OF(random, list) ((list)[ir_random_below(random, IR_COUNT_OF(list))])

/* Each step gives t a new value, of the same shape as v. `second` is the Hessian times u. */
static void write_program(struct ir_random *random, struct ir_text *text)
{
    static const char *const views[] = {
        "reshape(x, shape=[2, 2])",
        "transpose(transpose(reshape(x, shape=[2, 2])))",
        "slice(reshape(x, shape=[2, 2]), axis=0, start=0, size=2) * 1",
    };
    static const char *const steps[] = {
        "t * v",
        "tanh(t) * v",
        "sigmoid(t + v)",
        "matmul(t, v) * 0.5",
        "matmul(transpose(v), t) * 0.5",
        "softmax(t * v)",
        "log(softmax(t))",
        "silu(t) - v",
        "gelu(t)",
        "exp(t * 0.25)",
        "t / (v * v + 1)",
        "rms_norm(t, eps=0.5)",
        "layer_norm(t * v, eps=0.5)",
        "reduce_mean(t, axes=[0]) * v",
        "reshape(sdpa(heads(t), heads(v), heads(v), causal=true), shape=[2, 2])",
    };
    static const char *const blocks[] = {"kernel", "host", "if true"};
    ir_text_printf(text,
                   "func heads(t) { return reshape(t, shape=[1, 1, 2, 2]) }\n"
                   "graph main(x: f32[4], u: f32[2, 2]) {\n  v = %s\n  t = v\n",
                   ANY_OF(random, views));
    for (uint64_t left = 1 + ir_random_below(random, MOST_STEPS); left > 0; left--) {
        ir_text_printf(text, "  %s", ANY_OF(random, blocks));
        ir_text_printf(text, " { t = %s }\n", ANY_OF(random, steps));
    }
    ir_text_puts(text, "  first = grad(t * t, 1, wrt=[v])\n"
                       "  return first, second = grad(first, u, wrt=[v])\n}\n");
}

static bool give(void *user, const struct ir_op *op, struct ir_tensor *out, struct ir_error *err)
{
    (void)err;
    struct run *run = user;
    *out = ir_tensor_borrow(op->type, IR_STORE_F32, op->type->rank == 1 ? run->x : run->direction);
    return true;
}

static bool keep(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                 const struct ir_tensor *value, struct ir_error *err)
{
    (void)operands, (void)err;
    struct run *run = user;
    for (int i = 0; i < SIZE && op->opcode == IR_OUTPUT; i++)
        (op->next ? run->first : run->second)[i] = ir_tensor_get(value, i);
    return true;
}

static struct run evaluate(const struct ir_graph *graph, struct run run, float step)
{
    struct ir_error err;
    for (int i = 0; i < SIZE; i++)
        run.x[i] += step * run.direction[i];
    REQUIRE(ir_eval_graph(
        graph, &(struct ir_evaluation){.source = give, .observe = keep, .user = &run}, &err));
    return run;
}

static void check_program(uint64_t seed)
{
    const float step = 0x1p-8F;
    struct ir_random random = ir_random_start(seed, "second derivatives");
    struct ir_text text = {0};
    struct ir_diags diags = {0};
    write_program(&random, &text);
    struct ir_graph *graph = gir_load_text("", ir_text_string(&text), text.length, NULL, &diags);
    bool ok = CHECK(graph != NULL);

    struct run start = {0};
    for (int i = 0; i < SIZE; i++) {
        start.x[i] = (float)ir_random_normal(&random) / 2;
        start.direction[i] = (float)ir_random_normal(&random) / 2;
    }
    if (ok) {
        struct run at = evaluate(graph, start, 0), ahead = evaluate(graph, start, step),
                   behind = evaluate(graph, start, -step);
        double size = 0.1;
        for (int i = 0; i < SIZE; i++)
            size = fmax(size, fmax(fabs(at.first[i]), fabs(at.second[i])));
        for (int i = 0; i < SIZE; i++)
            ok &= CHECK_NEAR(at.second[i], (ahead.first[i] - behind.first[i]) / (2 * step),
                             size / 100);
    }
    if (!ok)
        printf("%s\n", ir_text_string(&text));
    ir_graph_destroy(graph);
    ir_text_fini(&text);
}

int main(int argc, char **argv)
{
    uint64_t count = argc > 1 ? strtoull(argv[1], NULL, 10) : 200;
    for (uint64_t seed = 0; seed < count; seed++)
        check_program(seed);
    return check_status();
}

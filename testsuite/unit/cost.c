// RUN: %self
/* Holds the cost model against published timings of one fp16 program a call, and reproduces the
 * error that --report and docs/debugging.md state. That page names the sources. */
#include "compiler/analysis/cost.h"

#include "compiler/frontend/gir/gir.h"
#include "compiler/output/form.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define CONV(taps, in, out, height, width, depth)                                                \
    "conv(x, weight(\"w{i}\", f16[" #out ", " #in ", " #taps ", " #taps "]), pad=[P, P, P, P])", \
        "1, " #in ", " #height ", " #width, (taps) / 2, depth
#define UNPADDED(size) "conv(x, weight(\"w\", f16[64, 64, 3, 3]))", "1, 64, " #size ", " #size, 0, 1
#define MATMUL(m, k, n, depth) \
    "matmul(x, weight(\"w{i}\", f16[" #k ", " #n "]))", #m ", " #k, 0, depth
#define LONE(op) #op "(x)", "256, 1024", 0, 1

enum use { HELD_OUT, FITTED }; /* FITTED: one of the model's constants was taken from it. */

static const struct timing {
    enum use use;
    enum ir_chip chip;
    double ms;
    const char *op, *shape;
    int pad, depth;
} timings[] = {
    {FITTED, IR_CHIP_M1, 0.507, CONV(3, 256, 256, 28, 28, 1)},
    {FITTED, IR_CHIP_M1, 0.444, CONV(1, 512, 512, 32, 32, 1)},
    {FITTED, IR_CHIP_M1, 0.832, CONV(3, 512, 512, 14, 14, 1)},
    {FITTED, IR_CHIP_M1, 0.686, CONV(1, 1024, 1024, 16, 16, 1)},
    {FITTED, IR_CHIP_M1, 1.047, CONV(1, 2048, 2048, 8, 8, 1)},
    {HELD_OUT, IR_CHIP_M1, 0.231, UNPADDED(16)},
    {HELD_OUT, IR_CHIP_M1, 0.248, UNPADDED(32)},
    {HELD_OUT, IR_CHIP_M1, 0.395, UNPADDED(64)},
    {HELD_OUT, IR_CHIP_M1, 1.062, UNPADDED(128)},
    {HELD_OUT, IR_CHIP_M1, 3.814, UNPADDED(256)},
    {HELD_OUT, IR_CHIP_M1, 0.80, MATMUL(1, 4096, 4096, 1)},
    {HELD_OUT, IR_CHIP_M1, 2.11, MATMUL(1024, 1024, 1024, 8)},
    {HELD_OUT, IR_CHIP_M2, 0.596, MATMUL(768, 768, 768, 1)},
    {HELD_OUT, IR_CHIP_M2, 0.290, MATMUL(1, 2048, 2048, 1)},
    {HELD_OUT, IR_CHIP_M2, 0.740, MATMUL(1, 4096, 4096, 1)},
    {FITTED, IR_CHIP_M2, 2.610, MATMUL(1, 8192, 8192, 1)},
    {FITTED, IR_CHIP_M3, 0.155, CONV(1, 64, 64, 1, 256, 1)},
    {FITTED, IR_CHIP_M4, 14.8, CONV(1, 512, 512, 64, 64, 128)},
    {FITTED, IR_CHIP_M4, 7.5, CONV(1, 512, 512, 64, 64, 64)},
    {FITTED, IR_CHIP_M5, 0.07, CONV(1, 256, 256, 1, 64, 1)},
    {FITTED, IR_CHIP_M5, 0.216, CONV(3, 256, 256, 28, 28, 1)},
    {FITTED, IR_CHIP_M5, 0.178, CONV(1, 512, 512, 32, 32, 1)},
    {FITTED, IR_CHIP_M5, 0.192, CONV(3, 512, 512, 14, 14, 1)},
    {FITTED, IR_CHIP_M5, 0.248, CONV(1, 1024, 1024, 16, 16, 1)},
    {FITTED, IR_CHIP_M5, 0.235, CONV(1, 2048, 2048, 8, 8, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.085, MATMUL(1, 1024, 1024, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.133, MATMUL(1, 2048, 2048, 1)},
    {FITTED, IR_CHIP_M5, 0.293, MATMUL(1, 4096, 4096, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.114, MATMUL(128, 512, 2048, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.145, MATMUL(256, 1024, 1024, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.387, MATMUL(1024, 1024, 1024, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.530, MATMUL(512, 1024, 4096, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.101, CONV(3, 128, 128, 32, 32, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.153, CONV(3, 256, 256, 32, 32, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.334, CONV(3, 512, 512, 32, 32, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.121, LONE(relu)},
    {HELD_OUT, IR_CHIP_M5, 0.131, LONE(gelu)},
    {HELD_OUT, IR_CHIP_M5, 0.139, LONE(softmax)},
    {HELD_OUT, IR_CHIP_M5, 0.646, CONV(1, 2560, 16480, 1, 32, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.300, CONV(1, 6144, 2560, 1, 32, 1)},
    {HELD_OUT, IR_CHIP_M5, 0.792, CONV(1, 2560, 2560, 1, 128, 8)},
    {HELD_OUT, IR_CHIP_M5, 2.067, CONV(1, 2560, 2560, 1, 256, 8)},
    {HELD_OUT, IR_CHIP_M5, 4.447, CONV(1, 2560, 2560, 1, 512, 8)},
};

static double estimate_ms(const struct timing *timing)
{
    char text[512];
    snprintf(text, sizeof text,
             "param P = %d\ngraph main(x: f16[%s]) {\nfor i in 0..%d { x = %s }\nreturn y = x\n}",
             timing->pad, timing->shape, timing->depth, timing->op);
    struct ir_diags diags = {0};
    struct ir_target target = {.chip = timing->chip};
    struct ir_graph *graph = gir_load_text("timing.gir", text, strlen(text), NULL, &diags);
    REQUIRE(graph);
    REQUIRE(
        pass_run(graph, *output_artifact.finish, &(struct pass_options){&target, .diags = &diags}));
    struct cost cost;
    REQUIRE(cost_of_program(graph->derived->next, &cost));
    ir_graph_destroy(graph);
    return cost_estimate_ms(&cost, timing->chip);
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

struct summary {
    size_t count;
    double median_percent, worst_percent;
};

static struct summary summarize(enum use use)
{
    double errors[IR_COUNT_OF(timings)];
    size_t count = 0;
    for (const struct timing *t = timings; t < timings + IR_COUNT_OF(timings); t++) {
        if (t->use != use)
            continue;
        double ms = estimate_ms(t);
        errors[count++] = 100 * fabs(ms - t->ms) / t->ms;
        printf("%s [%s] x %d: %.3f ms published, %.3f estimated\n", ir_chip_name(t->chip), t->shape,
               t->depth, t->ms, ms);
    }
    qsort(errors, count, sizeof *errors, by_size);
    struct summary s = {count, (errors[(count - 1) / 2] + errors[count / 2]) / 2,
                        errors[count - 1]};
    printf("%zu %s timings: median error %.1f%%, worst %.1f%%\n\n", count,
           use == FITTED ? "fitted" : "held-out", s.median_percent, s.worst_percent);
    return s;
}

int main(void)
{
    struct summary fitted = summarize(FITTED), held_out = summarize(HELD_OUT);
    CHECK_INT(held_out.count, 27);
    CHECK(held_out.median_percent < COST_MEDIAN_ERROR_PERCENT + 0.5);
    CHECK(held_out.worst_percent < 45.5);
    CHECK_INT(fitted.count, 16);
    CHECK(fitted.median_percent < 18.5);
    CHECK(fitted.worst_percent < 92.5);
    return check_status();
}

// RUN: rm -rf %t && mkdir %t && %self %t
/* Calibration and error feedback against their definitions, on more columns than one block holds
 * and more rows than one band; and calibration through the C API. */
#include "compiler/anec.h"
#include "ir/build.h"
#include "ir/eval/eval.h"
#include "ir/eval/moments.h"
#include "ir/eval/random.h"
#include "ir/weights/derive.h"
#include "testsuite/support/check.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROWS = 80, COLUMNS = IR_MAX_MOMENT_BLOCK + 3, SAMPLES = 9, GROUP_ROWS = 20, ENTRIES = 16 };

static struct ir_error err;

static struct ir_tensor seeded(const char *name, int64_t rows, int64_t columns)
{
    struct ir_tensor tensor;
    struct ir_random random = ir_random_start(0, name);
    REQUIRE(ir_tensor_create(&tensor, &(struct ir_type){IR_F32, 2, {rows, columns}}, IR_STORE_F32,
                             &err));
    ir_random_fill(&random, &tensor, 1);
    return tensor;
}

/* The sum of the squares of each block's share of each product. */
static double squared_products(const float *rows, int64_t count, const float *x)
{
    double total = 0;
    int64_t block = ir_moment_block(COLUMNS);
    for (int64_t i = 0; i < count * SAMPLES; i++) {
        for (int64_t first = 0; first < COLUMNS; first += block) {
            double sum = 0;
            for (int64_t k = first; k < ir_min(first + block, COLUMNS); k++)
                sum += (double)rows[i / SAMPLES * COLUMNS + k] * x[k * SAMPLES + i % SAMPLES];
            total += sum * sum;
        }
    }
    return total;
}

static struct ir_op *weight(struct ir_builder *b, struct ir_checkpoint *values, const char *name,
                            const struct ir_tensor *tensor)
{
    REQUIRE(ir_checkpoint_add_tensor(values, name, tensor, &err));
    return ir_build(b, IR_WEIGHT, NULL, 0,
                    &(union ir_attrs){.weight = {name, .type = tensor->type}});
}

/* What the products lose when the weight is rounded by these operands of nearest_entry. */
static double loss_of(struct ir_builder *b, const struct ir_checkpoint *values,
                      struct ir_op **operands, int count, const float *x)
{
    struct ir_op *indices = ir_build(b, IR_NEAREST_ENTRY, operands, count, NULL);
    static uint8_t packed[ROWS * COLUMNS / 2];
    static float tables[ROWS / GROUP_ROWS][ENTRIES], errors[ROWS * COLUMNS];
    struct ir_deriver *deriver = ir_deriver_create(b->graph, values);
    REQUIRE(deriver && ir_deriver_select(deriver, indices, &err) &&
            ir_deriver_fill(deriver, IR_STORE_U4, packed, &err) &&
            ir_deriver_select(deriver, operands[1], &err) &&
            ir_deriver_fill(deriver, IR_STORE_F32, tables, &err));
    ir_deriver_destroy(deriver);
    const float *w = ir_checkpoint_find(values, "w")->array.data;
    int64_t nearer = 0;
    for (int64_t i = 0; i < (int64_t)ROWS * COLUMNS; i++) {
        const float *table = tables[i / COLUMNS / GROUP_ROWS];
        errors[i] = table[(int)ir_storage_load(IR_STORE_U4, packed, i)] - w[i];
        for (int entry = 0; entry < ENTRIES; entry++)
            nearer += fabsf(table[entry] - w[i]) < fabsf(errors[i]);
    }
    CHECK_INT(nearer > 0, count == 3);
    return squared_products(errors, ROWS, x);
}

static void test_rounding(void)
{
    struct ir_tensor w = seeded("w", ROWS, COLUMNS), x = seeded("x", COLUMNS, SAMPLES), moments;
    struct ir_type type = ir_moments_type(COLUMNS);
    REQUIRE(ir_tensor_create(&moments, &type, IR_STORE_F32, &err));
    memset(moments.data, 0, ir_tensor_bytes(&moments));
    ir_moments_add(moments.data, x.data, COLUMNS, SAMPLES, NULL);
    CHECK_NEAR(ir_moments_weigh(moments.data, w.data, 5, COLUMNS) /
                   squared_products(w.data, 5, x.data),
               1, 1e-4);

    struct ir_checkpoint values = {0};
    struct ir_builder b = {.graph = ir_graph_create("main"), .diags = &(struct ir_diags){0}};
    b.region = b.graph->derived;
    struct ir_op *operands[3] = {weight(&b, &values, "w", &w)};
    struct ir_op *sums = weight(&b, &values, "w.moments", &moments);
    operands[1] = ir_build(&b, IR_FIT_PALETTE, operands, 1,
                           &(union ir_attrs){.compressed = {4, .group_rows = GROUP_ROWS}});
    operands[2] = ir_build(&b, IR_ERROR_FEEDBACK, &sums, 1, &(union ir_attrs){.range = {COLUMNS}});
    double rounded = loss_of(&b, &values, operands, 2, x.data);
    /* The best 16 levels lose 0.95% of a normal variable's power (Max, 1960). */
    CHECK_NEAR(rounded / squared_products(w.data, ROWS, x.data), 0.0095, 0.0015);
    /* Nine samples leave nearly every column free to make up for the others. */
    CHECK(loss_of(&b, &values, operands, 3, x.data) < rounded / 20);

    ir_graph_destroy(b.graph);
    ir_checkpoint_fini(&values);
    ir_tensor_release(&w);
    ir_tensor_release(&x);
    ir_tensor_release(&moments);
}

static void keep_message(void *user, const struct anec_diagnostic *diagnostic)
{
    ir_error_set(user, "%s", diagnostic->message);
}

static char *report_of(struct anec_compiler *compiler)
{
    static const char source[] =
        "graph main(x: f16[1, 64, 1, 32]) {\n"
        "  return y = conv(x, weight(\"q\", f16[64, 64], init=normal(0.1))) +"
        "    conv(x, weight(\"k\", f16[64, 64], init=normal(0.1)))\n"
        "}\n";
    REQUIRE(anec_set(compiler, ANEC_COMPRESS, "lut4"));
    struct anec_model *model = anec_load_text(compiler, "m.gir", source, strlen(source));
    REQUIRE(model && anec_run_passes(model, NULL, NULL));
    const char *text = anec_print(model, ANEC_COST_REPORT);
    char *copy = strdup(text ? text : "");
    anec_unload(model);
    return copy;
}

static void test_api(void)
{
    const char *names[] = {"q", "k"};
    struct ir_tensor x = seeded("x", 64, 100);
    struct anec_compiler *gatherer = anec_create(keep_message, &err);
    struct anec_compiler *reader = anec_create(keep_message, &err);
    CHECK(!anec_save_statistics(gatherer, "statistics.safetensors"));
    CHECK_CONTAINS(err.message, "no statistics");
    CHECK(anec_add_samples(gatherer, names, 2, x.data, 64, 60));
    CHECK(anec_add_samples(gatherer, names, 2, x.data, 64, 100));
    CHECK(!anec_add_samples(gatherer, names, 2, x.data, 32, 100));
    CHECK_CONTAINS(err.message, "another number of inputs");
    CHECK(!anec_add_samples(gatherer, names, 2, x.data, 64, -1));
    CHECK(!anec_add_samples(gatherer, names, 2, NULL, 64, 1));
    CHECK(anec_save_statistics(gatherer, "statistics.safetensors"));
    CHECK(anec_set(reader, ANEC_CALIBRATE, "statistics.safetensors"));

    char *direct = report_of(gatherer), *from_file = report_of(reader);
    CHECK_CONTAINS(direct, "in products");
    CHECK_STRING(from_file, direct);
    free(direct);
    free(from_file);
    anec_destroy(gatherer);
    anec_destroy(reader);
    ir_tensor_release(&x);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 && chdir(argv[1]) == 0);
    test_rounding();
    test_api();
    return check_status();
}

// RUN: %self
/* What `sim` imitates beyond arithmetic: padded rows, weights fixed at load, and budgets. */
#include "ir/format/blob.h"
#include "ir/mil/text/parse.h"
#include "ir/support/fp16.h"
#include "ir/target/target.h"
#include "runtime/backend.h"
#include "testsuite/support/check.h"

static const char text[] = "program(1.3) { func main<ios18>(tensor<fp16, [1, 3, 1, 40]> x) {\n"
                           "  tensor<fp16, [1]> w = const()[val = tensor<fp16, [1]>(BLOBFILE(\n"
                           "      path = string(\"@model_path/w.bin\"), offset = uint64(64)))];\n"
                           "  tensor<fp16, [1, 3, 1, 40]> y = add(x = x, y = w);\n"
                           "} -> (y); }\n";

enum { ROWS = 3, WIDTH = 40, STRIDE = 64, F16_NAN = 0x7e00 };

static const struct rt_backend *const sim = &rt_backend_sim;
static struct ir_error err;

static void test_run(struct rt_device *device, const struct rt_source *source, uint16_t *weight)
{
    struct rt_program *program;
    *weight = ir_f16_from_double(1);
    REQUIRE(sim->load(device, source, &program, &err) == ANERT_OK);
    *weight = ir_f16_from_double(3);
    CHECK_INT(program->layouts[0].row_stride_bytes, 2 * STRIDE);

    uint16_t x[ROWS * STRIDE], y[ROWS * STRIDE];
    for (int i = 0; i < ROWS * STRIDE; i++) {
        x[i] = i % STRIDE < WIDTH ? ir_f16_from_double(i) : F16_NAN;
        y[i] = F16_NAN;
    }
    struct rt_buffer *buffers[] = {&(struct rt_buffer){x, sizeof x},
                                   &(struct rt_buffer){y, sizeof y}};
    REQUIRE(sim->run(device, &(struct rt_call){program, buffers, NULL}, NULL, &err) == ANERT_OK);
    for (int i = 0; i < ROWS * STRIDE; i++)
        if (i % STRIDE < WIDTH)
            CHECK_NEAR(ir_f16_to_float(y[i]), i + 1, 0);
    sim->unload(device, program);
}

static void test_compile_budget(struct rt_device *device, const struct rt_source *source)
{
    struct rt_program *program;
    CHECK_INT(sim->compiles_left(device), 99);
    while (sim->compiles_left(device) > 0) {
        REQUIRE(sim->load(device, source, &program, &err) == ANERT_OK);
        sim->unload(device, program);
    }
    CHECK_INT(sim->load(device, source, &program, &err), ANERT_COMPILE_BUDGET);
    CHECK_CONTAINS(err.message, "[compile-budget]");
}

static void test_load_budget(struct rt_device *device, const struct rt_source *source)
{
    struct rt_program *programs[101];
    for (int i = 0; i < 100; i++)
        REQUIRE(sim->load(device, source, &programs[i], &err) == ANERT_OK);
    CHECK_INT(sim->load(device, source, &programs[100], &err), ANERT_PROGRAM_BUDGET);
    CHECK_CONTAINS(err.message, "[load-budget]");
    sim->unload(device, programs[0]);
    REQUIRE(sim->load(device, source, &programs[0], &err) == ANERT_OK);
    for (int i = 0; i < 100; i++)
        sim->unload(device, programs[i]);
}

int main(void)
{
    struct ir_arena arena = {0};
    struct ir_diags diags = {0};
    struct mil_program *mil =
        mil_parse(ir_source_create(&arena, "m.mil", text, strlen(text)), &diags);
    REQUIRE(mil);
    static uint64_t blob[24];
    ir_blob_put_header(blob, 1);
    uint16_t *weight = (uint16_t *)&blob[16];
    ir_blob_put_record(blob, 64, IR_STORE_F16, 1);

    struct ir_target target = {0};
    struct ir_type type = {IR_F16, 4, {1, ROWS, 1, WIDTH}};
    struct rt_port ports[] = {{"x", .type = type}, {"y", .type = type}};
    struct rt_source source = {mil, mil->functions, {blob, sizeof blob}, &target, .ports = ports, 1,
                               1};
    struct rt_device *device;
    REQUIRE(sim->open(&(struct anert_device_options){0}, &device, &err) == ANERT_OK);
    test_run(device, &source, weight);
    test_compile_budget(device, &source);
    ir_target_allow(&target, IR_RULE_COMPILE_BUDGET);
    test_load_budget(device, &source);

    sim->close(device);
    mil_program_destroy(mil);
    ir_arena_fini(&arena);
    return check_status();
}

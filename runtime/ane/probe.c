/* Probes: for each rule that reports disagree on, a small program that breaks it and no other. */
#include "runtime/ane/known_answer.h"

#include <math.h>
#include <stdio.h>

/* 32 of these make 35200, which fp16 holds and the engine may not. */
#define LARGE_FACTOR 1100.0F
#define LARGE_VALUE 5000.0F

static float pattern(int port, struct ane_element at)
{
    return ane_test_pattern((struct ane_element){port, at.row, at.column});
}

static float joined(struct ane_element at)
{
    int port = at.row / ANE_TEST_CHANNELS;
    at.row %= ANE_TEST_CHANNELS;
    return pattern(port, at);
}

static float gelu(struct ane_element at)
{
    float x = pattern(0, at);
    return x * (1 + erff(x / sqrtf(2))) / 2;
}

static float biased(struct ane_element at)
{
    return ane_test_rotated(at) + 1;
}

static float doubled(struct ane_element at)
{
    return 2 * ane_test_pattern(at);
}

static float difference(struct ane_element at)
{
    return pattern(0, at) - pattern(1, at);
}

static float factors(struct ane_element at)
{
    return at.port == 0 ? LARGE_FACTOR : 1;
}

static float product(struct ane_element at)
{
    (void)at;
    return 32 * LARGE_FACTOR;
}

static float large(struct ane_element at)
{
    return LARGE_VALUE + 4 * (float)at.row;
}

static float doubled_again(struct ane_element at)
{
    return (at.port == 0 ? 2.0F : 4.0F) * pattern(0, at);
}

static float squared(struct ane_element at)
{
    return pattern(0, at) * pattern(0, at);
}

static float repeated(struct ane_element at)
{
    at.row %= ANE_TEST_CHANNELS;
    return pattern(0, at);
}

/* Its softplus is itself, in fp16. */
static float twelve(struct ane_element at)
{
    (void)at;
    return 12;
}

#define BLOCK "tensor<fp16, [1, 32, 1, 32]>"
#define RAGGED "tensor<fp16, [1, 32, 1, 40]>"
#define SINGLE "tensor<fp32, [1, 32, 1, 32]>"
#define SQUARE "tensor<fp16, [1, 1, 32, 32]>"
#define TALL "tensor<fp16, [1, 1024, 1, 32]>"
#define COLUMN "tensor<fp16, [1, 32, 1, 1]>"
#define EIGHT_ONES "1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0"
#define CONST ANE_TEST_CONST
#define OP ANE_TEST_OP

/* How the rule shows where it holds. */
enum symptom {
    REFUSAL,
    FAILED_RUN,
    INFINITE_OUTPUT,
    WRONG_OUTPUT,
    PADDED_ROWS,
    SORTED_PORTS,
    OLD_WEIGHTS
};

/* clang-format off */
static const struct probe {
    enum ir_rule rule;
    enum symptom symptom;
    const struct ane_experiment *experiment;
} probes[] = {
    {IR_RULE_CONCAT, REFUSAL, &(const struct ane_experiment){
      "(" BLOCK " i000, " BLOCK " i001) {"
      CONST("int32", "channels", "1")
      CONST("bool", "mixed", "false")
      OP("tensor<fp16, [1, 64, 1, 32]>", "o000",
         "concat(axis = channels, interleave = mixed, values = (i000, i001))")
      "} -> (o000);", ane_test_pattern, joined, 0.01F}},
    {IR_RULE_GELU, REFUSAL, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      CONST("string", "exact", "\"EXACT\"")
      OP(BLOCK, "o000", "gelu(mode = exact, x = i000)")
      "} -> (o000);", ane_test_pattern, gelu, 0.02F}},
    {IR_RULE_CONV_BIAS, REFUSAL, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      ANE_TEST_WEIGHTS
      CONST("tensor<fp16, [32]>", "b",
            "[" EIGHT_ONES ", " EIGHT_ONES ", " EIGHT_ONES ", " EIGHT_ONES "]")
      OP(BLOCK, "o000", "conv(bias = b, " ANE_TEST_CONV ", x = i000)")
      "} -> (o000);", ane_test_pattern, biased, 0.01F}},
    {IR_RULE_FP32_PORT, REFUSAL, &(const struct ane_experiment){
      "(" SINGLE " i000) {"
      CONST("string", "narrow", "\"fp16\"")
      CONST("string", "wide", "\"fp32\"")
      OP(BLOCK, "half", "cast(dtype = narrow, x = i000)")
      OP(BLOCK, "twice", "add(x = half, y = half)")
      OP(SINGLE, "o000", "cast(dtype = wide, x = twice)")
      "} -> (o000);", ane_test_pattern, doubled, 0.01F}},
    {IR_RULE_SURFACE_SIZE, FAILED_RUN, &(const struct ane_experiment){
      "(" TALL " i000, " BLOCK " i001) {"
      OP(TALL, "o000", "add(x = i000, y = i000)")
      OP(BLOCK, "o001", "add(x = i001, y = i001)")
      "} -> (o000, o001);", ane_test_pattern, doubled, 0.01F}},
    {IR_RULE_SURFACE_MINIMUM, FAILED_RUN, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      OP(BLOCK, "o000", "add(x = i000, y = i000)")
      "} -> (o000);", ane_test_pattern, doubled, 0.01F}},
    {IR_RULE_ROW_STRIDE, PADDED_ROWS, &(const struct ane_experiment){
      "(" RAGGED " i000) {"
      ANE_TEST_WEIGHTS
      OP(RAGGED, "o000", "conv(" ANE_TEST_CONV ", x = i000)")
      "} -> (o000);", ane_test_pattern, ane_test_rotated, 0.01F}},
    {IR_RULE_PORT_ORDER, SORTED_PORTS, &(const struct ane_experiment){
      "(" BLOCK " z, " BLOCK " a) {"
      OP(BLOCK, "o000", "sub(x = z, y = a)")
      "} -> (o000);", ane_test_pattern, difference, 0.01F}},
    {IR_RULE_BAKED_WEIGHTS, OLD_WEIGHTS, &ane_lone_conv},
    {IR_RULE_PRODUCT_OVERFLOW, INFINITE_OUTPUT, &(const struct ane_experiment){
      "(" SQUARE " i000, " SQUARE " i001) {"
      CONST("bool", "flipped", "false")
      OP(SQUARE, "o000", "matmul(transpose_x = flipped, transpose_y = flipped, x = i000, y = i001)")
      "} -> (o000);", factors, product, 64}},
    {IR_RULE_SLICE_OFFSET, INFINITE_OUTPUT, &(const struct ane_experiment){
      "(tensor<fp16, [1, 32, 1, 64]> i000) {"
      CONST("tensor<int32, [4]>", "from", "[0, 0, 0, 1]")
      CONST("tensor<int32, [4]>", "extent", "[1, 32, 1, 32]")
      OP(BLOCK, "o000", "slice_by_size(begin = from, size = extent, x = i000)")
      "} -> (o000);", large, large, 0.01F}},
    {IR_RULE_SHARED_OUTPUT, WRONG_OUTPUT, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      OP(BLOCK, "o000", "add(x = i000, y = i000)")
      OP(BLOCK, "o001", "add(x = o000, y = o000)")
      "} -> (o000, o001);", ane_test_pattern, doubled_again, 0.01F}},
    {IR_RULE_UNIT_CONTRACTION, REFUSAL, &(const struct ane_experiment){
      "(" COLUMN " i000) {"
      CONST("bool", "flipped", "false")
      OP(COLUMN, "o000", "matmul(transpose_x = flipped, transpose_y = flipped, x = i000, y = i000)")
      "} -> (o000);", ane_test_pattern, squared, 0.02F}},
    {IR_RULE_TILE, REFUSAL, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      CONST("tensor<int32, [4]>", "twice", "[1, 2, 1, 1]")
      OP("tensor<fp16, [1, 64, 1, 32]>", "o000", "tile(reps = twice, x = i000)")
      "} -> (o000);", ane_test_pattern, repeated, 0.01F}},
    {IR_RULE_SOFTPLUS_RANGE, WRONG_OUTPUT, &(const struct ane_experiment){
      "(" BLOCK " i000) {"
      OP(BLOCK, "o000", "softplus(x = i000)")
      "} -> (o000);", twelve, twelve, 0.1F}},
};
/* clang-format on */

const char *anert_probe_name(size_t index)
{
    return index < IR_COUNT_OF(probes) ? ir_rule_table[probes[index].rule].name : NULL;
}

#define conclude(seen, verdict, ...) (ir_error_set(seen, __VA_ARGS__), (verdict))

static enum anert_verdict judge_reload(struct ane_test *test, struct ir_error *seen)
{
    bool took_effect;
    enum anert_status status = ane_test_reload(test, &took_effect, seen);
    if (status != ANERT_OK)
        return status == ANERT_UNAVAILABLE ? ANERT_RULE_HOLDS : ANERT_RULE_UNCLEAR;
    if (took_effect)
        return conclude(seen, ANERT_RULE_ABSENT, "a reload took the new weights");
    return conclude(seen, ANERT_RULE_HOLDS, "a reload kept the old weights");
}

/* For a test that has just given the right values. */
static enum anert_verdict judge_success(struct ane_test *test, enum symptom symptom,
                                        struct ir_error *seen)
{
    const struct ane_port *first = ((const struct ane_program *)test->program)->ports;
    size_t stride = ane_geometry_row_stride(&first->geometry, &first->type);
    size_t row_bytes = (size_t)first->geometry.row_bytes;
    switch (symptom) {
    case PADDED_ROWS:
        if (!stride)
            return conclude(seen, ANERT_RULE_HOLDS, "rows are spaced unevenly");
        return conclude(seen, stride == row_bytes ? ANERT_RULE_ABSENT : ANERT_RULE_HOLDS,
                        "rows of %zu bytes are %zu apart", row_bytes, stride);
    case SORTED_PORTS:
        return conclude(seen, first->index ? ANERT_RULE_HOLDS : ANERT_RULE_ABSENT,
                        "inputs declared (z, a) bind as %s", first->index ? "(a, z)" : "declared");
    case OLD_WEIGHTS:
        return judge_reload(test, seen);
    case REFUSAL:
    case FAILED_RUN:
    case INFINITE_OUTPUT:
    case WRONG_OUTPUT:
        break;
    }
    return conclude(seen, ANERT_RULE_ABSENT, "ran, with the right values");
}

static enum anert_verdict judge(const struct probe *probe, struct rt_device *device,
                                struct ir_error *seen)
{
    struct ane_test test;
    enum anert_verdict verdict = ANERT_RULE_UNCLEAR;
    struct ir_rule_set lifted = {0};
    ir_rule_set_add(&lifted, probe->rule);
    enum anert_status status = ane_test_load(&test, device, probe->experiment, &lifted, 1, seen);
    if (status != ANERT_OK) {
        if (status == ANERT_REFUSED && probe->symptom == REFUSAL)
            verdict = ANERT_RULE_HOLDS;
    } else if (ane_test_run(&test, 1, seen) == ANERT_OK) {
        verdict = judge_success(&test, probe->symptom, seen);
    } else if (test.wrong ? probe->symptom == WRONG_OUTPUT ||
                                (probe->symptom == INFINITE_OUTPUT && isinf(test.wrong_value))
                          : probe->symptom == FAILED_RUN) {
        verdict = ANERT_RULE_HOLDS;
    }
    ane_test_fini(&test);
    return verdict;
}

static const struct probe *find_probe(const char *rule, struct ir_error *err)
{
    for (size_t i = 0; rule && i < IR_COUNT_OF(probes); i++) {
        if (strcmp(anert_probe_name(i), rule) == 0)
            return &probes[i];
    }
    ir_error_set(err, "there is no probe for '%s'", rule ? rule : "");
    return NULL;
}

enum anert_status anert_probe(const char *route, const char *rule,
                              struct anert_finding *out_finding, struct anert_error *err)
{
    struct ir_error seen;
    const struct probe *probe = find_probe(rule, &seen);
    struct rt_device *device;
    enum anert_status status =
        probe ? rt_backend_ane.open(&(struct anert_device_options){.route = route}, &device, &seen)
              : ANERT_INVALID;
    if (status != ANERT_OK)
        return rt_report(status, &seen, err);
    out_finding->verdict = judge(probe, device, &seen);
    /* The notes would only guess at the rule that was broken on purpose. */
    char *notes = strstr(seen.message, "\nnote: ");
    if (notes)
        *notes = '\0';
    snprintf(out_finding->detail, sizeof out_finding->detail, "%s", seen.message);
    rt_backend_ane.close(device);
    return ANERT_OK;
}

/* An experiment is a small program whose answers are known. A test is one that has been loaded, and
 * runs through the back end's own hooks. */
#ifndef RUNTIME_ANE_EXPERIMENT_H
#define RUNTIME_ANE_EXPERIMENT_H

#include "ir/target/target.h"
#include "runtime/ane/route.h"

#define ANE_TEST_PORTS 4
#define ANE_TEST_CHANNELS 32

/* Statements for an experiment's text. These define the constants that ANE_TEST_CONV reads: a conv
 * of them moves each of the 32 channels down by one, and multiplies it by the test's gain. */
#define ANE_TEST_WEIGHTS                                                                  \
    "tensor<fp16, [32, 32, 1, 1]> w = const()[name = string(\"w\"), val = tensor<fp16, "  \
    "[32, 32, 1, 1]>(BLOBFILE(path = string(\"" ANE_BLOB_PATH                             \
    "\"), offset = uint64(64)))];" ANE_TEST_CONST("tensor<int32, [2]>", "ones", "[1, 1]") \
        ANE_TEST_CONST("tensor<int32, [4]>", "margins", "[0, 0, 0, 0]")                   \
            ANE_TEST_CONST("int32", "group_count", "1")                                   \
                ANE_TEST_CONST("string", "valid", "\"valid\"")
#define ANE_TEST_CONV                                                                           \
    "dilations = ones, groups = group_count, pad = margins, pad_type = valid, strides = ones, " \
    "weight = w"
#define ANE_TEST_CONST(type, name, value) \
    type " " name " = const()[name = string(\"" name "\"), val = " type "(" value ")];"
#define ANE_TEST_OP(type, name, call) type " " name " = " call "[name = string(\"" name "\")];"

/* An element of an experiment's input or output. Ports count from 0 on each side. */
struct ane_element {
    int port, row, column;
};

struct ane_experiment {
    const char *function; /* Its text, from the parameters on. */
    float (*input)(struct ane_element at);
    /* For a gain of 1; outputs are taken to be proportional to it. */
    float (*output)(struct ane_element at);
    float tolerance;
};

struct ane_test {
    struct rt_device *device;
    const struct ane_experiment *experiment;
    struct ir_arena arena;
    struct mil_program *mil;
    struct ir_target target;
    struct rt_port ports[ANE_TEST_PORTS];
    struct rt_source source;
    struct rt_program *program;
    /* After a run: whether an output was wrong, and if so the first such value. */
    bool wrong;
    float wrong_value;
};

/* `lifted`, the rules to disobey, may be NULL. The test needs finalizing whatever the result. */
enum anert_status ane_test_load(struct ane_test *out, struct rt_device *device,
                                const struct ane_experiment *experiment,
                                const struct ir_rule_set *lifted, float gain, struct ir_error *err);

/* Runs on new buffers. Wrong outputs are a failure too, and set `wrong`. */
enum anert_status ane_test_run(struct ane_test *test, float gain, struct ir_error *err);

/* Reloads a test of gain 1 with another gain, and finds out which of the two a run then shows. */
enum anert_status ane_test_reload(struct ane_test *test, bool *out_took_effect,
                                  struct ir_error *err);

void ane_test_fini(struct ane_test *test);

/* Inputs that differ from each neighbour, and whose sums are exact in fp16. */
float ane_test_pattern(struct ane_element at);

/* Those of input 0 after ANE_TEST_CONV. */
float ane_test_rotated(struct ane_element at);

#endif

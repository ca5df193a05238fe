/* Small programs with known answers, run through the back end's own hooks. */
#ifndef RUNTIME_ANE_KNOWN_ANSWER_H
#define RUNTIME_ANE_KNOWN_ANSWER_H

#include "ir/target/target.h"
#include "runtime/ane/route.h"

#define ANE_KNOWN_ANSWER_PORTS 4
#define ANE_KNOWN_ANSWER_CHANNELS 32

/* Statements for a known-answer test's text. These define the constants that ANE_KNOWN_ANSWER_CONV
 * reads: a conv of them moves each of the 32 channels down by one, and multiplies it by the
 * known-answer test's gain. */
#define ANE_KNOWN_ANSWER_WEIGHTS                                                                  \
    "tensor<fp16, [32, 32, 1, 1]> w = const()[name = string(\"w\"), val = tensor<fp16, "          \
    "[32, 32, 1, 1]>(BLOBFILE(path = string(\"" ANE_BLOB_PATH                                     \
    "\"), offset = uint64(64)))];" ANE_KNOWN_ANSWER_CONST("tensor<int32, [2]>", "ones", "[1, 1]") \
        ANE_KNOWN_ANSWER_CONST("tensor<int32, [4]>", "margins", "[0, 0, 0, 0]")                   \
            ANE_KNOWN_ANSWER_CONST("int32", "group_count", "1")                                   \
                ANE_KNOWN_ANSWER_CONST("string", "valid", "\"valid\"")
#define ANE_KNOWN_ANSWER_CONV                                                                   \
    "dilations = ones, groups = group_count, pad = margins, pad_type = valid, strides = ones, " \
    "weight = w"
#define ANE_KNOWN_ANSWER_CONST(type, name, value) \
    type " " name " = const()[name = string(\"" name "\"), val = " type "(" value ")];"
#define ANE_KNOWN_ANSWER_OP(type, name, call) \
    type " " name " = " call "[name = string(\"" name "\")];"

/* An element of a known-answer test's input or output. Ports count from 0 on each side. */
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

struct ane_known_answer {
    struct rt_device *device;
    const struct ane_experiment *experiment;
    struct ir_arena arena;
    struct mil_program *mil;
    struct ir_target target;
    struct rt_port ports[ANE_KNOWN_ANSWER_PORTS];
    struct rt_source source;
    struct rt_program *program;
    /* After a run: whether an output was wrong, and if so the first such value. */
    bool wrong;
    float wrong_value;
};

/* `lifted` has a bit for each rule to disobey. The known-answer test needs finalizing whatever the
 * result. */
enum anert_status ane_known_answer_load(struct ane_known_answer *out, struct rt_device *device,
                                        const struct ane_experiment *experiment, uint64_t lifted,
                                        float gain, struct ir_error *err);

/* Runs on new buffers. Wrong outputs are a failure too, and set `wrong`. */
enum anert_status ane_known_answer_run(struct ane_known_answer *test, float gain,
                                       struct ir_error *err);

/* Reloads a known-answer test of gain 1 with another gain, and finds out which of the two a run
 * then shows. */
enum anert_status ane_known_answer_reload(struct ane_known_answer *test, bool *out_took_effect,
                                          struct ir_error *err);

void ane_known_answer_fini(struct ane_known_answer *test);

/* Inputs that differ from each neighbour, and whose sums are exact in fp16. */
float ane_known_answer_pattern(struct ane_element at);

/* Those of input 0 after the known-answer test's conv. */
float ane_known_answer_rotated(struct ane_element at);

/* The conv alone, so that all of the output follows the gain. */
extern const struct ane_experiment ane_lone_conv;

/* Two inputs, two outputs and a weight file, within every rule. */
extern const struct ane_experiment ane_known_answer;

bool ane_test_known_answer(struct rt_device *device, struct ir_error *err);

#endif

// RUN: %self
/* Convs of every geometry on each kernel set, against the evaluator; and the memory they take. */
#include "testsuite/support/check.h"
#include "testsuite/support/cpu_trial.h"

#include <stdio.h>

static int64_t up_to(struct trial *t, int64_t most)
{
    return 1 + ir_random_below(&t->random, most);
}

static struct ir_op *build_conv(struct trial *t, enum ir_opcode opcode, struct ir_ints input,
                                struct ir_ints filter, const union ir_attrs *attrs)
{
    struct ir_op *operands[] = {trial_input(t, up_to(t, 2) == 1 ? IR_F16 : IR_F32, input), NULL};
    operands[1] = trial_input(t, operands[0]->type->dtype, filter);
    return ir_build(&t->b, opcode, operands, 2, attrs);
}

/* Sizes go past a vector, a strip, a block of rows and a block of depth, though not all at once. */
static struct ir_op *build_any_conv(struct trial *t, long seed)
{
    union ir_attrs attrs = ir_default_attrs(IR_CONV);
    bool depthwise = seed % 3 == 0, transposed = seed % 5 == 0;
    int64_t groups = attrs.conv.groups = depthwise ? 1 + up_to(t, 40) : up_to(t, 2);
    int64_t side = seed % 2 ? 9 : 44, most_channels = seed % 2 ? 60 : 4;
    int64_t channels = depthwise ? 1 : up_to(t, most_channels);
    int64_t outputs = depthwise ? up_to(t, 2) : up_to(t, most_channels);
    int64_t most_taps = seed % 14 == 0 ? 18 : 4;
    int64_t height = up_to(t, most_taps), width = up_to(t, most_taps);
    attrs.conv.strides = IR_INTS(up_to(t, 3), up_to(t, 3));
    attrs.conv.dilations = IR_INTS(up_to(t, 2), up_to(t, 2));
    attrs.conv.pad = IR_INTS(up_to(t, height + 1) - 1, up_to(t, height + 1) - 1,
                             up_to(t, width + 1) - 1, up_to(t, width + 1) - 1);
    return build_conv(t, transposed ? IR_CONV_TRANSPOSE : IR_CONV,
                      IR_INTS(up_to(t, 2), groups * channels, up_to(t, side), up_to(t, side)),
                      transposed ? IR_INTS(groups * channels, outputs, height, width)
                                 : IR_INTS(groups * outputs, channels, height, width),
                      &attrs);
}

static void test_any_geometry(void)
{
    int ran = 0;
    for (long seed = 0; seed < 210; seed++) {
        struct trial t;
        trial_init(&t, (uint64_t)seed);
        struct ir_op *y = build_any_conv(&t, seed);
        bool exists = y != t.b.graph->poison && ir_type_count(y->type) < 200000;
        if (exists)
            trial_output(&t, y), ran++;
        for (int set = 0; exists && cpu_kernels_available(set); set++) {
            struct cpu_machine machine;
            REQUIRE(cpu_machine_init(&machine, 1 + set % 2, &t.err));
            machine.kernels = cpu_kernels_available(set);
            trial_plan(&t, &machine);
            if (!CHECK(trial_run(&t, &machine) && trial_matches(&t)))
                printf("seed %ld, %s\n", seed, machine.kernels->name);
            cpu_machine_fini(&machine);
        }
        trial_fini(&t);
    }
    CHECK(ran > 150);
}

static void test_memory(enum ir_opcode opcode, struct ir_ints input, struct ir_ints filter,
                        int64_t stride)
{
    struct trial t;
    struct cpu_machine machine;
    trial_init(&t, 0);
    REQUIRE(cpu_machine_init(&machine, 1, &t.err));
    union ir_attrs attrs = ir_default_attrs(opcode);
    attrs.conv.strides = IR_INTS(stride, stride);
    struct ir_op *y = build_conv(&t, opcode, input, filter, &attrs);
    trial_output(&t, y);
    trial_plan(&t, &machine);
    int64_t tensors = ir_type_count(y->type) + ir_type_count(ir_operand(y, 0)->type);
    CHECK(machine.areas[CPU_AREA_VALUES].floats <= 3 * tensors);
    cpu_machine_fini(&machine);
    trial_fini(&t);
}

int main(void)
{
    test_any_geometry();
    test_memory(IR_CONV, IR_INTS(1, 16, 128, 128), IR_INTS(16, 16, 7, 7), 1);
    test_memory(IR_CONV_TRANSPOSE, IR_INTS(1, 21, 32, 32), IR_INTS(21, 21, 16, 16), 8);
    return check_status();
}

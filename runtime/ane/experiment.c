#include "runtime/ane/experiment.h"

#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"
#include "runtime/ane/program.h"

#include <math.h>

#define WEIGHT_COUNT (ANE_TEST_CHANNELS * ANE_TEST_CHANNELS)
#define WEIGHTS_AT (IR_BLOB_HEADER_BYTES + IR_BLOB_RECORD_BYTES)
#define RELOADED_GAIN 3

float ane_test_pattern(struct ane_element at)
{
    return (float)((at.row * 7 + at.column * 3 + at.port * 11) % 31 - 15) / 4;
}

float ane_test_rotated(struct ane_element at)
{
    return ane_test_pattern((struct ane_element){0, (at.row + 1) % ANE_TEST_CHANNELS, at.column});
}

static bool set_gain(struct ane_test *test, float gain)
{
    size_t size_bytes = WEIGHTS_AT + WEIGHT_COUNT * sizeof(uint16_t);
    char *blob = ir_arena_alloc(&test->arena, size_bytes);
    if (!blob)
        return false;
    ir_blob_put_header(blob, 1);
    ir_blob_put_record(blob, IR_BLOB_HEADER_BYTES, IR_STORE_F16, WEIGHT_COUNT);
    for (int out = 0; out < ANE_TEST_CHANNELS; out++)
        ir_store_element(IR_F16, blob + WEIGHTS_AT,
                         out * ANE_TEST_CHANNELS + (out + 1) % ANE_TEST_CHANNELS, gain);
    test->source.blob = (struct rt_blob){blob, size_bytes};
    return true;
}

static bool parse(struct ane_test *test, struct ir_error *err)
{
    test->target.opset =
        ir_opset_for_macos(((struct ane_device *)test->device)->machine.macos_major);
    const char *version = test->target.opset == IR_OPSET_IOS16 ? "1.0" : "1.3";
    const char *text = ir_arena_printf(
        &test->arena,
        "program(%s)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", "
        "\"3510.2.1\"}, "
        "{\"coremlc-version\", \"3505.4.1\"}, {\"coremltools-component-milinternal\", \"\"}, "
        "{\"coremltools-version\", \"9.0\"}})]\n{\nfunc main<%s>%s\n}\n",
        version, ir_opset_name(test->target.opset), test->experiment->function);
    struct ir_source *file =
        text ? ir_source_create(&test->arena, "experiment.mil", text, strlen(text)) : NULL;
    if (!file)
        return ir_fail_memory(err);
    struct ir_diags diags = ir_diags_into_error(err);
    return (test->mil = mil_parse(file, &diags)) != NULL;
}

static bool describe_source(struct ane_test *test, struct ir_error *err)
{
    const struct mil_block *body = &test->mil->functions->body;
    test->source = (struct rt_source){.mil = test->mil,
                                      .function = test->mil->functions,
                                      .target = &test->target,
                                      .ports = test->ports,
                                      .input_count = body->input_count,
                                      .output_count = body->output_count};
    for (uint32_t i = 0; i < body->input_count + body->output_count; i++) {
        const struct mil_var *var =
            i < body->input_count ? body->inputs[i].var : body->outputs[i - body->input_count].var;
        test->ports[i].name = var->name;
        if (!mil_type_to_ir(var->type, &test->ports[i].type, err))
            return false;
    }
    return true;
}

enum anert_status ane_test_load(struct ane_test *out, struct rt_device *device,
                                const struct ane_experiment *experiment,
                                const struct ir_rule_set *lifted, float gain, struct ir_error *err)
{
    *out = (struct ane_test){.device = device, .experiment = experiment};
    if (lifted)
        out->target.lifted = *lifted;
    if (!parse(out, err) || !describe_source(out, err))
        return ANERT_FAILED;
    if (!set_gain(out, gain))
        return rt_fail_memory(err);
    return ane_load(device, &out->source, &out->program, err);
}

static void check_output(struct ane_test *test, const char *name, struct ane_element at,
                         float value, float gain, struct ir_error *err)
{
    float expected = gain * test->experiment->output(at);
    if (test->wrong || fabsf(value - expected) <= test->experiment->tolerance)
        return;
    test->wrong = true;
    test->wrong_value = value;
    ir_error_set(err, "output '%s' has %g in row %d, column %d, where %g is right", name, value,
                 at.row, at.column, expected);
}

/* Fills an input, or checks an output. */
static enum anert_status visit_port(struct ane_test *test, size_t index, struct rt_buffer *buffer,
                                    float gain, struct ir_error *err)
{
    const struct rt_port *port = &test->ports[index];
    const struct rt_layout *layout = &test->program->layouts[index];
    bool output = index >= test->source.input_count;
    enum anert_access access = output ? ANERT_READ : ANERT_READ_WRITE;
    enum anert_status status = ane_lock(test->device, buffer, access, err);
    if (status != ANERT_OK)
        return status;
    struct ane_element at = {.port = (int)(output ? index - test->source.input_count : index)};
    int64_t length = ir_row_length(&port->type);
    for (at.row = 0; at.row < ir_type_count(&port->type) / length; at.row++) {
        char *row = (char *)buffer->data + (size_t)at.row * layout->row_stride_bytes;
        for (at.column = 0; at.column < length; at.column++) {
            if (output)
                check_output(test, port->name, at,
                             (float)ir_load_element(layout->dtype, row, at.column), gain, err);
            else
                ir_store_element(layout->dtype, row, at.column, test->experiment->input(at));
        }
    }
    status = ane_unlock(test->device, buffer, access, err);
    return status == ANERT_OK && test->wrong ? ANERT_FAILED : status;
}

/* The first run is on zeros, so that the one that counts is a repeat, as most real runs are. */
static enum anert_status run_twice(struct ane_test *test, const struct rt_call *call, float gain,
                                   struct ir_error *err)
{
    const struct rt_source *source = &test->source;
    enum anert_status status = ane_run(test->device, call, NULL, err);
    size_t i = 0;
    for (; status == ANERT_OK && i < source->input_count; i++)
        status = visit_port(test, i, call->buffers[i], gain, err);
    if (status == ANERT_OK)
        status = ane_run(test->device, call, NULL, err);
    for (; status == ANERT_OK && i < source->input_count + source->output_count; i++)
        status = visit_port(test, i, call->buffers[i], gain, err);
    return status;
}

enum anert_status ane_test_run(struct ane_test *test, float gain, struct ir_error *err)
{
    struct rt_buffer *buffers[ANE_TEST_PORTS] = {0};
    struct rt_call call = {.program = test->program, .buffers = buffers};
    size_t port_count = test->source.input_count + test->source.output_count;
    enum anert_status status = ANERT_OK;
    test->wrong = false;
    for (size_t i = 0; status == ANERT_OK && i < port_count; i++)
        status =
            ane_buffer_create(test->device, test->program->layouts[i].size_bytes, &buffers[i], err);
    if (status == ANERT_OK && (status = ane_bind(test->device, &call, err)) == ANERT_OK) {
        status = run_twice(test, &call, gain, err);
        ane_unbind(test->device, &call);
    }
    for (size_t i = 0; i < port_count && buffers[i]; i++)
        ane_buffer_destroy(test->device, buffers[i]);
    return status;
}

enum anert_status ane_test_reload(struct ane_test *test, bool *out_took_effect,
                                  struct ir_error *err)
{
    *out_took_effect = false;
    if (!set_gain(test, RELOADED_GAIN))
        return rt_fail_memory(err);
    enum anert_status status = ane_reload(test->device, test->program, &test->source, err);
    if (status == ANERT_OK)
        status = ane_test_run(test, RELOADED_GAIN, err);
    *out_took_effect = status == ANERT_OK;
    return test->wrong ? ane_test_run(test, 1, err) : status;
}

void ane_test_fini(struct ane_test *test)
{
    if (test->program)
        ane_unload(test->device, test->program);
    if (test->mil)
        mil_program_destroy(test->mil);
    ir_arena_fini(&test->arena);
}

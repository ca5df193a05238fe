#include "runtime/ane/known_answer.h"

#include "ir/diag/error.h"
#include "ir/mil/text/parse.h"
#include "runtime/ane/program.h"

#include <math.h>

#define WEIGHT_COUNT (ANE_TRIAL_CHANNELS * ANE_TRIAL_CHANNELS)
#define WEIGHTS_AT (IR_BLOB_HEADER_BYTES + IR_BLOB_RECORD_BYTES)
#define RELOADED_GAIN 3

float ane_trial_pattern(struct ane_element at)
{
    return (float)((at.row * 7 + at.column * 3 + at.port * 11) % 31 - 15) / 4;
}

float ane_trial_rotated(struct ane_element at)
{
    return ane_trial_pattern((struct ane_element){0, (at.row + 1) % ANE_TRIAL_CHANNELS, at.column});
}

static bool set_gain(struct ane_trial *trial, float gain)
{
    size_t size_bytes = WEIGHTS_AT + WEIGHT_COUNT * sizeof(uint16_t);
    char *blob = ir_arena_alloc(&trial->arena, size_bytes);
    if (!blob)
        return false;
    ir_blob_put_header(blob, 1);
    ir_blob_put_record(blob, IR_BLOB_HEADER_BYTES, IR_BLOB_FP16, WEIGHT_COUNT);
    for (int out = 0; out < ANE_TRIAL_CHANNELS; out++)
        ir_store_element(IR_F16, blob + WEIGHTS_AT,
                         out * ANE_TRIAL_CHANNELS + (out + 1) % ANE_TRIAL_CHANNELS, gain);
    trial->source.blob = (struct rt_blob){blob, size_bytes};
    return true;
}

static bool parse(struct ane_trial *trial, struct ir_error *err)
{
    trial->target.opset =
        ir_opset_for_macos(((struct ane_device *)trial->device)->machine.macos_major);
    const char *version = trial->target.opset == IR_OPSET_IOS16 ? "1.0" : "1.3";
    const char *text = ir_arena_printf(
        &trial->arena,
        "program(%s)\n[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", "
        "\"3510.2.1\"}, "
        "{\"coremlc-version\", \"3505.4.1\"}, {\"coremltools-component-milinternal\", \"\"}, "
        "{\"coremltools-version\", \"9.0\"}})]\n{\nfunc main<%s>%s\n}\n",
        version, ir_opset_name(trial->target.opset), trial->experiment->function);
    struct ir_source *file =
        text ? ir_source_create(&trial->arena, "trial.mil", text, strlen(text)) : NULL;
    if (!file)
        return ir_fail_memory(err);
    struct ir_diags diags = ir_diags_into_error(err);
    return (trial->mil = mil_parse(file, &diags)) != NULL;
}

static bool describe_source(struct ane_trial *trial, struct ir_error *err)
{
    const struct mil_block *body = &trial->mil->functions->body;
    trial->source = (struct rt_source){.mil = trial->mil,
                                       .function = trial->mil->functions,
                                       .target = &trial->target,
                                       .ports = trial->ports,
                                       .input_count = body->input_count,
                                       .output_count = body->output_count};
    for (uint32_t i = 0; i < body->input_count + body->output_count; i++) {
        const struct mil_var *var =
            i < body->input_count ? body->inputs[i].var : body->outputs[i - body->input_count].var;
        trial->ports[i].name = var->name;
        if (!mil_type_to_ir(var->type, &trial->ports[i].type, err))
            return false;
    }
    return true;
}

enum anert_status ane_trial_load(struct ane_trial *out, struct rt_device *device,
                                 const struct ane_experiment *experiment, uint64_t lifted,
                                 float gain, struct ir_error *err)
{
    *out = (struct ane_trial){.device = device, .experiment = experiment, .target.allowed = lifted};
    if (!parse(out, err) || !describe_source(out, err))
        return ANERT_FAILED;
    if (!set_gain(out, gain))
        return rt_fail_memory(err);
    return ane_load(device, &out->source, &out->program, err);
}

static void check_output(struct ane_trial *trial, const char *name, struct ane_element at,
                         float value, float gain, struct ir_error *err)
{
    float expected = gain * trial->experiment->output(at);
    if (trial->wrong || fabsf(value - expected) <= trial->experiment->tolerance)
        return;
    trial->wrong = true;
    trial->wrong_value = value;
    ir_error_set(err, "output '%s' has %g in row %d, column %d, where %g is right", name, value,
                 at.row, at.column, expected);
}

/* Fills an input, or checks an output. */
static enum anert_status visit_port(struct ane_trial *trial, size_t index, struct rt_buffer *buffer,
                                    float gain, struct ir_error *err)
{
    const struct rt_port *port = &trial->ports[index];
    const struct rt_layout *layout = &trial->program->layouts[index];
    bool output = index >= trial->source.input_count;
    enum anert_access access = output ? ANERT_READ : ANERT_READ_WRITE;
    enum anert_status status = ane_lock(trial->device, buffer, access, err);
    if (status != ANERT_OK)
        return status;
    struct ane_element at = {.port = (int)(output ? index - trial->source.input_count : index)};
    int64_t length = ir_row_length(&port->type);
    for (at.row = 0; at.row < ir_type_count(&port->type) / length; at.row++) {
        char *row = (char *)buffer->data + (size_t)at.row * layout->row_stride_bytes;
        for (at.column = 0; at.column < length; at.column++) {
            if (output)
                check_output(trial, port->name, at,
                             (float)ir_load_element(layout->dtype, row, at.column), gain, err);
            else
                ir_store_element(layout->dtype, row, at.column, trial->experiment->input(at));
        }
    }
    status = ane_unlock(trial->device, buffer, access, err);
    return status == ANERT_OK && trial->wrong ? ANERT_FAILED : status;
}

/* The first run is on zeros, so that the one that counts is a repeat, as most real runs are. */
static enum anert_status run_twice(struct ane_trial *trial, const struct rt_call *call, float gain,
                                   struct ir_error *err)
{
    const struct rt_source *source = &trial->source;
    enum anert_status status = ane_run(trial->device, call, NULL, err);
    size_t i = 0;
    for (; status == ANERT_OK && i < source->input_count; i++)
        status = visit_port(trial, i, call->buffers[i], gain, err);
    if (status == ANERT_OK)
        status = ane_run(trial->device, call, NULL, err);
    for (; status == ANERT_OK && i < source->input_count + source->output_count; i++)
        status = visit_port(trial, i, call->buffers[i], gain, err);
    return status;
}

enum anert_status ane_trial_run(struct ane_trial *trial, float gain, struct ir_error *err)
{
    struct rt_buffer *buffers[ANE_TRIAL_PORTS] = {0};
    struct rt_call call = {.program = trial->program, .buffers = buffers};
    size_t port_count = trial->source.input_count + trial->source.output_count;
    enum anert_status status = ANERT_OK;
    trial->wrong = false;
    for (size_t i = 0; status == ANERT_OK && i < port_count; i++)
        status = ane_buffer_create(trial->device, trial->program->layouts[i].size_bytes,
                                   &buffers[i], err);
    if (status == ANERT_OK && (status = ane_bind(trial->device, &call, err)) == ANERT_OK) {
        status = run_twice(trial, &call, gain, err);
        ane_unbind(trial->device, &call);
    }
    for (size_t i = 0; i < port_count && buffers[i]; i++)
        ane_buffer_destroy(trial->device, buffers[i]);
    return status;
}

enum anert_status ane_trial_reload(struct ane_trial *trial, bool *out_took_effect,
                                   struct ir_error *err)
{
    *out_took_effect = false;
    if (!set_gain(trial, RELOADED_GAIN))
        return rt_fail_memory(err);
    enum anert_status status = ane_reload(trial->device, trial->program, &trial->source, err);
    if (status == ANERT_OK)
        status = ane_trial_run(trial, RELOADED_GAIN, err);
    *out_took_effect = status == ANERT_OK;
    return trial->wrong ? ane_trial_run(trial, 1, err) : status;
}

void ane_trial_fini(struct ane_trial *trial)
{
    if (trial->program)
        ane_unload(trial->device, trial->program);
    if (trial->mil)
        mil_program_destroy(trial->mil);
    ir_arena_fini(&trial->arena);
}

static float known_output(struct ane_element at)
{
    float first = ane_trial_pattern((struct ane_element){0, at.row, at.column});
    float second = ane_trial_pattern((struct ane_element){1, at.row, at.column});
    return at.port == 0 ? ane_trial_rotated(at) : first - second;
}

#define BLOCK "tensor<fp16, [1, 32, 1, 64]>"

/* clang-format off */
const struct ane_experiment ane_lone_conv = {
    .function = "(" BLOCK " i000) {"
        ANE_TRIAL_WEIGHTS
        ANE_TRIAL_OP(BLOCK, "o000", "conv(" ANE_TRIAL_CONV ", x = i000)")
        "} -> (o000);",
    .input = ane_trial_pattern,
    .output = ane_trial_rotated,
    .tolerance = 0.01F,
};

const struct ane_experiment ane_known_answer = {
    .function = "(" BLOCK " i000, " BLOCK " i001) {"
        ANE_TRIAL_WEIGHTS
        ANE_TRIAL_OP(BLOCK, "o000", "conv(" ANE_TRIAL_CONV ", x = i000)")
        ANE_TRIAL_OP(BLOCK, "o001", "sub(x = i000, y = i001)")
        "} -> (o000, o001);",
    .input = ane_trial_pattern,
    .output = known_output,
    .tolerance = 0.01F,
};
/* clang-format on */

/* The second run has other buffers, which tests that the route can change them. */
bool ane_test_known_answer(struct rt_device *device, struct ir_error *err)
{
    struct ane_trial trial;
    bool ok = ane_trial_load(&trial, device, &ane_known_answer, 0, 1, err) == ANERT_OK &&
              ane_trial_run(&trial, 1, err) == ANERT_OK &&
              ane_trial_run(&trial, 1, err) == ANERT_OK;
    ane_trial_fini(&trial);
    return ok;
}

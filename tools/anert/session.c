#include "tools/anert/session.h"

#include "ir/support/integers.h"
#include "ir/support/text.h"
#include "ir/target/target.h"
#include "runtime/anert_ane.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define FIELD(name) offsetof(struct session_options, name)

const struct cli_flag session_device_flags[] = {
    {"--backend", CLI_BACKENDS, CLI_CHOICE, FIELD(backend),
     "Where kernels run; auto is the engine if it works, else cpu."},
    {"--route", CLI_ROUTES, CLI_CHOICE, FIELD(route), "How ane reaches the engine."},
    {"--threads", "N", CLI_COUNT, FIELD(threads), "Threads for the CPU; by default one a core."},
    {"--no-reuse", NULL, CLI_SWITCH, FIELD(no_reuse),
     "Compile afresh what another process has compiled for the engine."},
    {0},
};

const struct cli_flag session_model_flags[] = {
    {"--weights", "FILE", CLI_STRING, FIELD(weights),
     "Safetensors to use in place of the compiled weights."},
    {"--size", "NAME=VALUE", CLI_STRING, FIELD(size),
     "One of the model's sizes; by default the first that fits the input files."},
    {"--target", "CHIP", CLI_STRING, FIELD(target),
     "The chip that sim models: generic, m1 to m6, or a14 to a19."},
    {"--allow", "RULE", CLI_NAMES, FIELD(allow), "Lift one of the engine's rules in sim."},
    {0},
};

const struct cli_flag session_input_flags[] = {
    {"--input", "NAME=FILE.npy", CLI_LIST, FIELD(inputs), "The values of one input."},
    {"--random", NULL, CLI_SWITCH, FIELD(random), "Random values for the inputs that have none."},
    {"--seed", "N", CLI_COUNT, FIELD(seed), "The seed of those values; 0 by default."},
    {0},
};

struct ir_type session_type(const struct anert_tensor *tensor)
{
    static const enum ir_dtype dtypes[] = {
        [ANERT_F16] = IR_F16, [ANERT_F32] = IR_F32, [ANERT_I32] = IR_I32, [ANERT_BOOL] = IR_BOOL};
    struct ir_type type = {.dtype = dtypes[tensor->type.dtype], .rank = tensor->type.rank};
    memcpy(type.dims, tensor->type.dims, sizeof type.dims);
    return type;
}

int session_check_usage(const struct session *session)
{
    const struct session_options *options = session->options;
    struct ir_error err;
    enum ir_chip chip;
    enum ir_rule rule;
    if (options->target && !ir_chip_from_name(options->target, &chip, &err))
        return cli_usage_error(session->command, "%s", err.message);
    for (size_t i = 0; i < options->allow.count; i++) {
        if (!ir_rule_from_name(options->allow.items[i], &rule, &err))
            return cli_usage_error(session->command, "%s", err.message);
    }
    for (size_t i = 0; i < options->inputs.count; i++) {
        const char *equals = strchr(options->inputs.items[i], '=');
        if (!equals || !equals[1])
            return cli_usage_error(session->command, "--input takes NAME=FILE.npy, found '%s'",
                                   options->inputs.items[i]);
    }
    if (options->route && options->backend != CLI_AUTO && options->backend != CLI_ANE)
        return cli_usage_error(session->command, "--route is for the ane back end, not for %s",
                               cli_backend_name(options->backend));
    return CLI_SUCCESS;
}

bool session_check(const struct session *session, enum anert_status status,
                   const struct anert_error *err)
{
    if (status != ANERT_OK)
        cli_error(session->command, "%s", err->message);
    return status == ANERT_OK;
}

static void print_warning(void *user, const char *message)
{
    const struct session *session = user;
    fprintf(stderr, "%s: warning: %s\n", session->command, message);
}

static void print_device(const struct session *session)
{
    struct anert_device_info info = anert_device_get_info(session->device);
    fprintf(stderr, "%s: back end %s (%s", session->command, info.backend, info.description);
    if (info.route)
        fprintf(stderr, ", by the %s route", info.route);
    fprintf(stderr, ")%s%s\n", info.reason ? ", because " : "", info.reason ? info.reason : "");
}

const char *session_label(const struct session *session)
{
    struct anert_device_info info = anert_device_get_info(session->device);
    return anert_device_label(&info);
}

bool session_open(struct session *session)
{
    const struct session_options *given = session->options;
    struct anert_device_options options = {
        .backend = cli_backend_name(session->exact ? CLI_SIM : given->backend),
        .route = session->exact ? NULL : cli_route_name(given->route),
        .threads = (int)ir_min(given->threads, INT_MAX),
        .no_reuse = given->no_reuse,
        .exact = session->exact,
        .warn = print_warning,
        .user = session,
    };
    struct anert_error err;
    if (!session_check(session, anert_device_open(&options, &session->device, &err), &err))
        return false;
    if (!session->exact)
        print_device(session);
    return true;
}

static bool select_size(const struct session *session, const char *wanted)
{
    struct ir_text names = {0};
    const char *name;
    size_t index = 0;
    for (; (name = anert_model_size_name(session->model, index)) && strcmp(name, wanted) != 0;
         index++)
        ir_text_printf(&names, "%s%s", index ? ", " : "", name);
    if (!name && names.length)
        cli_error(session->command, "the model has no size '%s'; its sizes are %s", wanted,
                  ir_text_string(&names));
    else if (!name)
        cli_error(session->command, "--size is for a model that was compiled with --sizes");
    ir_text_fini(&names);
    struct anert_error err;
    return name && session_check(session, anert_model_select(session->model, index, &err), &err);
}

static void print_model(const struct session *session, const char *path)
{
    struct anert_model_info info = anert_model_get_info(session->model);
    if (session->has_moved)
        print_device(session);
    if (!info.has_manifest && !strstr(path, ".mlpackage"))
        fprintf(stderr, "%s: %s has no manifest, so its tensors are the MIL function's ports\n",
                session->command, path);
    if (anert_model_size_count(session->model) > 1)
        fprintf(stderr, "%s: size %s\n", session->command,
                anert_model_size_name(session->model, anert_model_selected(session->model)));
    if (info.engine_ops || info.cpu_ops)
        fprintf(stderr,
                "%s: Core ML's plan has %zu of the kernels' ops on the engine and %zu on the CPU\n",
                session->command, info.engine_ops, info.cpu_ops);
    if (info.unplaced_ops)
        fprintf(stderr, "%s: Core ML does not say where it runs %zu ops, which may be on the CPU\n",
                session->command, info.unplaced_ops);
}

bool session_load(struct session *session, const char *path)
{
    const struct session_options *given = session->options;
    struct anert_model_options options = {.weights = {.path = given->weights},
                                          .target = given->target,
                                          .allow = given->allow.items,
                                          .allow_count = given->allow.count,
                                          .check_weights = !session->exact};
    struct ir_arena arena = {0};
    options.shapes = session_input_shapes(session, &arena, &options.shape_count);
    const char *opened = anert_device_get_info(session->device).description;
    struct anert_error err;
    enum anert_status status =
        anert_model_load(session->device, path, &options, &session->model, &err);
    ir_arena_fini(&arena);
    if (!session_check(session, status, &err) ||
        (given->size && !select_size(session, given->size)))
        return false;
    session->has_moved = anert_model_get_info(session->model).description != opened;
    if (!session->exact)
        print_model(session, path);
    return true;
}

bool session_write_inputs(const struct session *session, const struct ir_tensor *inputs)
{
    struct anert_error err;
    enum anert_status status = ANERT_OK;
    size_t count = anert_model_count(session->model, ANERT_INPUT);
    for (size_t i = 0; status == ANERT_OK && i < count; i++) {
        const struct anert_tensor *input = anert_model_tensor(session->model, ANERT_INPUT, i);
        if (inputs[i].data)
            status = anert_model_write(session->model, input->name, input->type.dtype,
                                       inputs[i].data, ir_tensor_bytes(&inputs[i]), &err);
    }
    return session_check(session, status, &err);
}

bool session_run(const struct session *session)
{
    struct anert_error err;
    return session_check(session, anert_model_run(session->model, &err), &err);
}

bool session_read_output(const struct session *session, size_t index, struct ir_tensor *out)
{
    const struct anert_tensor *output = anert_model_tensor(session->model, ANERT_OUTPUT, index);
    struct ir_type type = session_type(output);
    bool widens = type.dtype == IR_F16;
    struct ir_error cause;
    if (!ir_tensor_create(out, &type, ir_storage_of(widens ? IR_F32 : type.dtype), &cause)) {
        cli_error(session->command, "%s", cause.message);
        return false;
    }
    struct anert_error err;
    enum anert_status status =
        anert_model_read(session->model, output->name, widens ? ANERT_F32 : output->type.dtype,
                         out->data, ir_tensor_bytes(out), &err);
    if (status != ANERT_OK)
        ir_tensor_release(out);
    return session_check(session, status, &err);
}

void session_fini(struct session *session)
{
    for (size_t i = 0; i < session->input_count; i++)
        ir_tensor_release(&session->inputs[i]);
    free(session->inputs);
    anert_model_destroy(session->model);
    anert_device_close(session->device);
    *session = (struct session){
        .command = session->command, .options = session->options, .exact = session->exact};
}

/* Compiles training.gir for a model, loads it, and ties its inputs and outputs to the tensors. */
#include "ir/support/clock.h"
#include "ir/support/integers.h"
#include "tools/lm/compression/calibration.h"
#include "tools/lm/inference/artifacts.h"
#include "tools/lm/inference/ranges.h"
#include "tools/lm/training/private.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define SOURCE "training.gir"

static struct anec_compiler *create_compiler(const struct trainer *trainer, bool with_weights,
                                             struct ir_error *err)
{
    const struct trainer_adapter *adapter = trainer->options.adapter;
    struct anec_compiler *compiler = lm_compiler_create(trainer->model, with_weights, err);
    bool ok = compiler && (!adapter || anec_define(compiler, "TRAINED", adapter->pattern));
    for (size_t i = 0; ok && adapter && i < adapter->param_count; i++)
        ok = anec_define(compiler, adapter->params[i].name, adapter->params[i].value);
    if (ok)
        return compiler;
    anec_destroy(compiler);
    return NULL;
}

bool trainer_visit_sources(const struct trainer *trainer, anec_source_visitor *visit, void *user,
                           struct ir_error *err)
{
    struct anec_compiler *compiler = create_compiler(trainer, false, err);
    struct anec_model *model = compiler && lm_define_number(compiler, "SCRATCH", true) &&
                                       lm_define_number(compiler, "LIST_TABLES", true)
                                   ? lm_load_graph(compiler, SOURCE, "tensors")
                                   : NULL;
    bool ok = model && anec_visit_sources(model, visit, user);
    anec_unload(model);
    anec_destroy(compiler);
    return ok;
}

static bool takes_inputs(const struct trainer *trainer)
{
    return trainer->options.adapter || trainer->options.weights_mode == TRAINER_INPUTS;
}

static bool note_source(void *user, const struct anec_source *source)
{
    const struct trainer *trainer = user;
    struct trained *trained = ir_map_get(&trainer->by_name, source->name);
    if (trained)
        trained->in_graph = true;
    return true;
}

static bool is_on_cpu(const struct trainer *trainer)
{
    return strcmp(anert_device_get_info(trainer->device).backend, "cpu") == 0;
}

/* 16, 32, 48, 64, 96, 128, 192 and so on. */
static int64_t length_after(int64_t length)
{
    enum { SHORTEST = 16 };
    bool is_power_of_two = !(length & (length - 1));
    return length <= SHORTEST ? length + SHORTEST : length + length / (is_power_of_two ? 2 : 3);
}

/* On the engine each size would cost a compile for each layer, so it gets only the longest. */
static bool choose_sizes(struct trainer *trainer, struct ir_error *err)
{
    const bool *used = trainer->options.used_lengths;
    int64_t longest = trainer->options.sequence_length;
    for (int64_t below = 0, length; below < longest; below = length) {
        length = ir_min(length_after(below), longest);
        if (used ? !memchr(used + below + 1, true, (size_t)(length - below)) : length < longest)
            continue;
        if (!is_on_cpu(trainer))
            trainer->sizes.count = 0;
        if (!ir_vec_push(&trainer->sizes, (struct graph_size){.length = length}))
            return ir_fail_memory(err);
    }
    return trainer->sizes.count || ir_fail(err, "no sequence has a target");
}

static bool define_sizes(struct anec_compiler *compiler, const struct trainer *trainer)
{
    int64_t lengths[64]; /* They double with every second one. */
    for (size_t i = 0; i < trainer->sizes.count; i++)
        lengths[i] = trainer->sizes.items[i].length;
    return lm_define_sizes(compiler, "TOKENS", lengths, trainer->sizes.count);
}

static bool compile(struct trainer *trainer, const char *path, struct ir_error *err)
{
    bool frozen = trainer->options.adapter != NULL;
    struct anec_compiler *compiler = create_compiler(trainer, frozen, err);
    bool ok =
        compiler &&
        (!is_on_cpu(trainer) || (lm_lift_size_limits(compiler) && lm_lift_form_rules(compiler))) &&
        define_sizes(compiler, trainer) &&
        lm_compression_apply(trainer->options.compression, compiler) &&
        lm_define_number(compiler, "STREAM_SCALE", trainer->state.stream_scale) &&
        lm_define_number(compiler, "WEIGHT_PORTS", !frozen && takes_inputs(trainer));
    struct anec_model *model = ok ? lm_compile_graph(compiler, SOURCE, "train") : NULL;
    ok = model && anec_visit_sources(model, note_source, trainer) && anec_write(model, path);
    anec_unload(model);
    anec_destroy(compiler);
    return ok;
}

static bool list_compiled_in(struct trainer *trainer, struct ir_error *err)
{
    for (size_t i = 0; i < trainer->tensors.count && !takes_inputs(trainer); i++) {
        const struct trainer_tensor *tensor = trainer_tensor(trainer, i);
        struct anert_weight weight = {
            tensor->name, {ANERT_F32, tensor->type.rank, {0}}, tensor->values};
        memcpy(weight.type.dims, tensor->type.dims, sizeof weight.type.dims);
        if (trainer->tensors.items[i]->in_graph && !ir_vec_push(&trainer->compiled_in, weight))
            return ir_fail_memory(err);
    }
    return true;
}

static struct anert_weights compiled_in(const struct trainer *trainer)
{
    return (struct anert_weights){NULL, trainer->compiled_in.items, trainer->compiled_in.count};
}

/* A trained model's stream may not fit fp16. It is measured as for inference, once in a run. */
static bool fit_stream(struct trainer *trainer, const char *path, struct ir_error *err)
{
    if (trainer->state.stream_scale > 0)
        return true;
    double peak;
    if (!lm_probe_peak(trainer->model, path, trainer->options.threads, &peak, err))
        return false;
    trainer->state.stream_scale = lm_stream_scale_for(peak);
    /* The stream's gradient grows by as much as the stream shrinks. */
    trainer->state.loss_scale *= trainer->state.stream_scale;
    return true;
}

static bool load(struct trainer *trainer, const char *path, struct ir_error *err)
{
    struct anert_error cause;
    struct anert_model_options options = {.weights = compiled_in(trainer)};
    return trainer_check(anert_model_load(trainer->device, path, &options, &trainer->graph, &cause),
                         &cause, err);
}

/* The files are needed only until they are loaded. */
static bool build(struct trainer *trainer, struct ir_error *err)
{
    struct scratch_folder folder;
    if (!scratch_folder_make(&folder, &trainer->arena, err))
        return false;
    const char *path = ir_path_join(&trainer->arena, folder.path, "training.mil");
    const struct trainer_options *options = &trainer->options;
    const struct lm_calibration_options calibration = {folder.path, options->threads,
                                                       options->progress, options->user};
    bool ok = (path || ir_fail_memory(err)) && fit_stream(trainer, path, err) &&
              lm_calibrate(options->compression, &calibration, err) &&
              compile(trainer, path, err) && list_compiled_in(trainer, err) &&
              load(trainer, path, err);
    scratch_folder_remove(&folder);
    return ok;
}

static void take_gradient(void *user, const struct anert_view *view)
{
    parameter_add_gradient(user, view->data);
}

/* The graph's sizes share their inputs, so a port is found once. */
static bool connect(struct trainer *trainer, struct trained *trained, struct ir_error *err)
{
    struct parameter *parameter = &trained->parameter;
    const struct trainer_tensor *tensor = &parameter->tensor;
    const char *gradient = ir_arena_printf(&trainer->arena, GRADIENT_PREFIX "%s", tensor->name);
    if (!gradient)
        return ir_fail_memory(err);
    struct anert_error cause;
    enum anert_status status =
        anert_model_stream(trainer->graph, gradient, take_gradient, parameter, &cause);
    if (status != ANERT_OK || !takes_inputs(trainer) || trained->port)
        return trainer_check(status, &cause, err);
    status = anert_model_buffer(trainer->graph, ANERT_INPUT, tensor->name, &trained->port, &cause);
    if (status == ANERT_OK)
        status = anert_buffer_write(trained->port, NULL, ANERT_F32, tensor->values,
                                    ir_type_bytes(&tensor->type), &cause);
    return trainer_check(status, &cause, err);
}

bool trainer_select_length(struct trainer *trainer, int64_t tokens, struct ir_error *err)
{
    size_t index = 0;
    while (index < trainer->sizes.count && trainer->sizes.items[index].length < tokens)
        index++;
    if (index == trainer->sizes.count)
        return ir_fail(err, "the trainer was not prepared for %" PRId64 " tokens", tokens);
    struct graph_size *size = &trainer->sizes.items[index];
    struct anert_error cause;
    bool ok = trainer_check(anert_model_select(trainer->graph, index, &cause), &cause, err);
    for (size_t i = 0; ok && !size->is_connected && i < trainer->tensors.count; i++)
        ok = !trainer->tensors.items[i]->in_graph ||
             connect(trainer, trainer->tensors.items[i], err);
    size->is_connected |= ok;
    trainer->length = size->length;
    return ok;
}

bool trainer_start(struct trainer *trainer, struct anert_device *device, struct ir_error *err)
{
    if (trainer->device)
        return ir_fail(err, "the trainer has been started already");
    trainer->device = device;
    return choose_sizes(trainer, err) && build(trainer, err) &&
           trainer_select_length(trainer, 1, err);
}

bool trainer_refresh_weights(struct trainer *trainer, struct ir_error *err)
{
    if (!trainer->stale)
        return true;
    double start = ir_seconds();
    uint64_t compiles = anert_device_get_info(trainer->device).compiles;
    enum anert_swap way =
        trainer->options.weights_mode == TRAINER_RELOAD ? ANERT_SWAP_RELOAD : ANERT_SWAP_RECOMPILE;
    struct anert_weights weights = compiled_in(trainer);
    struct anert_error cause;
    if (anert_model_set_weights(trainer->graph, &weights, way, &way, &cause) != ANERT_OK)
        return ir_fail(err, "cannot give the device the new weights: %s", cause.message);
    trainer->stale = false;
    trainer->reloads = way == ANERT_SWAP_RELOAD;
    struct tally *tally = &trainer->tally;
    double seconds = ir_seconds() - start;
    tally->seconds.swap += seconds;
    tally->seconds.total += seconds;
    tally->compiles += anert_device_get_info(trainer->device).compiles - compiles;
    return true;
}

/* Until a reload has worked it may turn into a compile of every kernel, after one for the probe. */
bool trainer_needs_restart(const struct trainer *trainer)
{
    if (!trainer->stale || trainer->reloads)
        return false;
    int left = anert_device_get_info(trainer->device).compiles_left;
    return left >= 0 && (size_t)left < anert_model_get_info(trainer->graph).kernels + 1;
}

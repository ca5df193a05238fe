/* The files of --calibrate: statistics that were saved, or samples from which to gather them. */
#include "compiler/analysis/calibration.h"
#include "compiler/driver/driver.h"
#include "ir/format/npy.h"

#include <stdlib.h>

/* A tensor for each input. */
struct samples {
    const char *path;
    struct ir_checkpoint tensors;
    IR_VEC(struct ir_tensor) arrays;
};

static void samples_fini(struct samples *samples)
{
    for (size_t i = 0; i < samples->arrays.count; i++)
        ir_tensor_release(&samples->arrays.items[i]);
    free(samples->arrays.items);
    ir_checkpoint_fini(&samples->tensors);
}

static bool add_array(struct samples *samples, const char *input, const char *path,
                      struct ir_error *err)
{
    struct ir_tensor array;
    if (ir_checkpoint_find(&samples->tensors, input))
        return ir_fail(err, "%s: the samples of input '%s' are given twice", path, input);
    if (!ir_npy_read(path, &array, err))
        return false;
    samples->path = path;
    if (ir_vec_push(&samples->arrays, array))
        return ir_checkpoint_add_tensor(&samples->tensors, input, &array, err);
    ir_tensor_release(&array);
    return ir_fail_memory(err);
}

/* The input that "NAME=FILE" names. Either may hold an equals sign, so the longest name wins. */
static const char *named_input(const struct ir_graph *graph, const char *argument)
{
    const char *best = NULL;
    ir_for_each_op (op, graph->sources) {
        const char *name = op->opcode == IR_INPUT ? op->attrs->input.name : NULL;
        if (name && strncmp(argument, name, strlen(name)) == 0 && argument[strlen(name)] == '=' &&
            (!best || strlen(name) > strlen(best)))
            best = name;
    }
    return best;
}

static const char *only_input(const struct ir_graph *graph)
{
    const char *name = NULL;
    int count = 0;
    ir_for_each_op (op, graph->sources)
        if (op->opcode == IR_INPUT && !op->attrs->input.state && count++ == 0)
            name = op->attrs->input.name;
    return count == 1 ? name : NULL;
}

static bool holds_statistics(const struct ir_checkpoint *file)
{
    for (size_t i = 0; i < file->tensors.count; i++)
        if (!ir_path_has_suffix(file->tensors.items[i]->name, COMPRESS_MOMENTS_SUFFIX))
            return false;
    return file->tensors.count > 0;
}

/* Of several sizes, the first that takes the samples runs them. */
static bool run_samples(struct anec_model *model, const struct pass_compression *compression,
                        const struct samples *samples, struct ir_error *err)
{
    const struct ir_graph *graph = model->graph;
    int64_t count;
    for (size_t i = model->sizes.count; i-- > 0;)
        if (calibration_count(model->sizes.items[i].graph, &samples->tensors, &count, err))
            graph = model->sizes.items[i].graph;
    return calibration_run(graph, compression, &samples->tensors, &model->statistics, err) ||
           ir_fail_in(err, "%s", samples->path);
}

static bool use_file(struct anec_model *model, const struct pass_compression *compression,
                     const char *path, struct ir_error *err)
{
    const char *input = only_input(model->graph);
    struct samples samples = {.path = path};
    bool ok;
    if (ir_path_has_suffix(path, ".npz"))
        ok = ir_fail(
            err, "%s: an .npz file cannot be read; save the samples as .npy or safetensors", path);
    else if (!ir_path_has_suffix(path, ".npy"))
        ok = ir_checkpoint_add_path(&samples.tensors, path, err);
    else if (input)
        ok = add_array(&samples, input, path, err);
    else
        ok = ir_fail(err, "%s: say which input these samples are for, as --calibrate NAME=FILE.npy",
                     path);
    if (ok)
        ok = holds_statistics(&samples.tensors) ? ir_checkpoint_add_path(&model->weights, path, err)
                                                : run_samples(model, compression, &samples, err);
    samples_fini(&samples);
    return ok;
}

static bool share_statistics(struct anec_model *model, const struct statistics *statistics,
                             struct ir_error *err)
{
    for (size_t i = 0; i < statistics->moments.tensors.count; i++) {
        const struct ir_named_array *tensor = statistics->moments.tensors.items[i];
        if (!ir_checkpoint_add_alias(&model->weights, tensor->name, tensor, err))
            return false;
    }
    return true;
}

bool driver_calibrate(struct anec_model *model, const struct pass_compression *compression,
                      struct ir_error *err)
{
    const struct anec_compiler *compiler = model->compiler;
    size_t tensors_before = model->weights.tensors.count;
    struct samples by_name = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < compiler->calibration_paths.count; i++) {
        const char *argument = compiler->calibration_paths.items[i];
        const char *input = named_input(model->graph, argument);
        ok = input ? add_array(&by_name, input, argument + strlen(input) + 1, err)
                   : use_file(model, compression, argument, err);
    }
    ok = ok && (!by_name.path || run_samples(model, compression, &by_name, err)) &&
         share_statistics(model, &model->statistics, err) &&
         share_statistics(model, &compiler->statistics, err);
    samples_fini(&by_name);
    model->has_statistics |= model->weights.tensors.count > tensors_before;
    return ok;
}

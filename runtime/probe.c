/* Finds out whether a reload has any effect: runs a small convolution, reloads it with other
 * weights, and looks at which of the two the result shows. */
#include "runtime/swap.h"
#include "runtime/transfer.h"

#include <pthread.h>

enum { CHANNELS = 32, COUNT = CHANNELS * CHANNELS, MAX_ROUTES = 8 };

static const char program[] =
    "program(1.3)\n"
    "[buildInfo = dict<string, string>({{\"coremlc-component-MIL\", \"3510.2.1\"}, "
    "{\"coremlc-version\", \"3505.4.1\"}})]\n"
    "{\n"
    "  func main<ios18>(tensor<fp16, [1, 32, 1, 32]> i000) {\n"
    "    tensor<fp16, [32, 32, 1, 1]> w = const()[name = string(\"w\"), val = tensor<fp16, "
    "[32, 32, 1, 1]>(BLOBFILE(path = string(\"@model_path/weights/weight.bin\"), offset = "
    "uint64(64)))];\n"
    "    string valid = const()[name = string(\"valid\"), val = string(\"valid\")];\n"
    "    tensor<int32, [2]> ones = const()[name = string(\"ones\"), val = tensor<int32, [2]>([1, "
    "1])];\n"
    "    tensor<int32, [4]> none = const()[name = string(\"none\"), val = tensor<int32, [4]>([0, "
    "0, 0, 0])];\n"
    "    int32 one = const()[name = string(\"one\"), val = int32(1)];\n"
    "    tensor<fp16, [1, 32, 1, 32]> o000 = conv(dilations = ones, groups = one, pad = none, "
    "pad_type = valid, strides = ones, weight = w, x = i000)[name = string(\"o000\")];\n"
    "  } -> (o000);\n"
    "}\n";

/* A probe costs a compile, of which a process has few, so its answer serves every device. */
static struct {
    pthread_mutex_t lock;
    struct verdict {
        const struct rt_backend *backend;
        const char *route;
        bool works;
    } verdicts[MAX_ROUTES];
    size_t count;
} known = {.lock = PTHREAD_MUTEX_INITIALIZER};

struct probe {
    struct anert_model *model;
    float values[COUNT];
    struct anert_weight weight;
};

static void fill(struct probe *probe, float value)
{
    for (size_t i = 0; i < COUNT; i++)
        probe->values[i] = value;
}

static struct anert_weights weights_of(struct probe *probe, float value)
{
    fill(probe, value);
    probe->weight = (struct anert_weight){"w", {ANERT_F32, 2, {CHANNELS, CHANNELS}}, probe->values};
    return (struct anert_weights){.tensors = &probe->weight, .count = 1};
}

/* Clears `*works` unless a run on ones shows that every weight is `weight`. */
static enum anert_status expect(struct probe *probe, float weight, bool *works,
                                struct ir_error *err)
{
    struct anert_model *model = probe->model;
    fill(probe, 1);
    enum anert_status status = rt_buffer_write(rt_terminal_buffer(model->inputs.terminals), NULL,
                                               ANERT_F32, probe->values, sizeof probe->values, err);
    if (status == ANERT_OK)
        status = rt_model_run(model, err);
    if (status == ANERT_OK)
        status = rt_buffer_read(rt_terminal_buffer(model->outputs.terminals), NULL, ANERT_F32,
                                probe->values, sizeof probe->values, err);
    for (size_t i = 0; i < COUNT; i++)
        *works = *works && probe->values[i] == weight * CHANNELS;
    return status;
}

static enum anert_status reload(struct probe *probe, float weight, struct ir_error *err)
{
    struct rt_launch *launch = probe->model->launches;
    struct anert_weights weights = weights_of(probe, weight);
    struct ir_store *store = rt_bind_weights(probe->model->artifact.store, &weights, err);
    if (!store)
        return ANERT_NO_MEMORY;
    struct rt_revision revision;
    enum anert_status status = rt_launch_revision(launch, store, &revision, err)
                                   ? rt_cache_reload(launch, &revision, err)
                                   : ANERT_NO_MEMORY;
    ir_store_destroy(store);
    return status;
}

/* Leaves its program for the swap's sweep to unload. */
static enum anert_status try_reload(struct anert_device *device, bool *out_works,
                                    struct ir_error *err)
{
    struct probe probe;
    struct anert_model_options options = {.weights = weights_of(&probe, 1)};
    enum anert_status status = rt_model_load_text(device, "the probe", program, sizeof program - 1,
                                                  &options, &probe.model, err);
    *out_works = true;
    if (status == ANERT_OK)
        status = expect(&probe, 1, out_works, err);
    if (status == ANERT_OK)
        status = reload(&probe, 3, err);
    if (status == ANERT_OK)
        status = expect(&probe, 3, out_works, err);
    anert_model_destroy(probe.model);
    /* A system that is too old for the probe's opset gets the way that is sure to work. */
    if (status == ANERT_UNAVAILABLE || status == ANERT_REFUSED) {
        *out_works = false;
        return ANERT_OK;
    }
    if (status != ANERT_OK)
        ir_error_prefix(err, "testing whether a reload takes effect");
    return status;
}

enum anert_status rt_probe_reload(struct anert_device *device, bool *out_works,
                                  struct ir_error *err)
{
    struct verdict verdict = {device->engine.backend, device->info.route, false};
    enum anert_status status = ANERT_OK;
    pthread_mutex_lock(&known.lock);
    size_t i = 0;
    while (i < known.count && (known.verdicts[i].backend != verdict.backend ||
                               known.verdicts[i].route != verdict.route))
        i++;
    if (i < known.count) {
        verdict = known.verdicts[i];
    } else {
        status = try_reload(device, &verdict.works, err);
        if (status == ANERT_OK && known.count < MAX_ROUTES)
            known.verdicts[known.count++] = verdict;
    }
    pthread_mutex_unlock(&known.lock);
    *out_works = verdict.works;
    return status;
}

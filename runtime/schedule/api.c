/* The public functions on models. Each checks its handle, takes its turn on the device, and leaves
 * the work to the size that is selected. */
#include "runtime/schedule/sizes.h"
#include "runtime/schedule/swap.h"

#include <stdlib.h>

static bool enter(const struct anert_model *model, struct ir_error *cause)
{
    if (model)
        rt_device_enter(model->device);
    return rt_check_given(model, "the model", cause);
}

static enum anert_status leave(const struct anert_model *model, enum anert_status status,
                               const struct ir_error *cause, struct anert_error *err)
{
    if (model)
        rt_device_leave(model->device);
    return rt_report(status, cause, err);
}

/* The body of a function of `model` and `err` that makes one call, whose error goes last. */
#define RETURN_IN_TURN(function, ...)                                                         \
    struct ir_error cause;                                                                    \
    return leave(model, enter(model, &cause) ? function(__VA_ARGS__, &cause) : ANERT_INVALID, \
                 &cause, err)

static bool check_shapes(const struct anert_shape *shapes, size_t count, struct ir_error *err)
{
    if (count && !rt_check_given(shapes, "the array of shapes", err))
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!rt_check_given(shapes[i].name, "a shape's name", err))
            return false;
        if (shapes[i].rank < 0 || shapes[i].rank > ANERT_MAX_RANK)
            return ir_fail(err, "the shape of '%s' cannot have %d axes", shapes[i].name,
                           shapes[i].rank);
    }
    return true;
}

/* Loads from the text if there is one, and else from the path. */
static enum anert_status load(struct anert_device *device, const char *path, const char *text,
                              size_t size_bytes, const struct anert_model_options *options,
                              struct anert_model **out_model, struct ir_error *err)
{
    static const struct anert_model_options defaults;
    options = options ? options : &defaults;
    if (!rt_check_given(device, "the device", err) ||
        !rt_check_given(path, text ? "the name" : "the path", err) ||
        !rt_check_given(out_model, "the place for the model", err) ||
        !rt_check_reserved(options->reserved, IR_COUNT_OF(options->reserved), err) ||
        !check_shapes(options->shapes, options->shape_count, err))
        return ANERT_INVALID;
    struct anert_model *model = calloc(1, sizeof *model);
    if (!model)
        return rt_fail_memory(err);
    model->device = rt_device_hold(device);
    struct rt_reading reading = {.pool = &device->files,
                                 .weights_follow = text || rt_weights_given(&options->weights),
                                 .shapes = options->shapes,
                                 .shape_count = options->shape_count};
    rt_device_enter(device);
    bool read = text ? rt_files_from_text(&model->files, path, text, size_bytes, &reading, err)
                     : rt_files_read(&model->files, path, &reading, err);
    enum anert_status status = read ? rt_sizes_init(model, options, err) : ANERT_INVALID;
    rt_device_leave(device);
    if (status == ANERT_OK)
        *out_model = model;
    else
        anert_model_destroy(model);
    return status;
}

enum anert_status anert_model_load(struct anert_device *device, const char *path,
                                   const struct anert_model_options *options,
                                   struct anert_model **out_model, struct anert_error *err)
{
    struct ir_error cause;
    if (out_model)
        *out_model = NULL;
    return rt_report(load(device, path, NULL, 0, options, out_model, &cause), &cause, err);
}

enum anert_status anert_model_load_text(struct anert_device *device, const char *name,
                                        const char *text, size_t size_bytes,
                                        const struct anert_model_options *options,
                                        struct anert_model **out_model, struct anert_error *err)
{
    struct ir_error cause;
    if (out_model)
        *out_model = NULL;
    if (!rt_check_given(text, "the text", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    return rt_report(load(device, name, text, size_bytes, options, out_model, &cause), &cause, err);
}

void anert_model_destroy(struct anert_model *model)
{
    if (!model)
        return;
    rt_device_enter(model->device);
    rt_sizes_fini(model);
    rt_files_fini(&model->files);
    rt_device_leave(model->device);
    anert_device_close(model->device);
    free(model);
}

struct anert_model_info anert_model_get_info(const struct anert_model *model)
{
    if (!model)
        return (struct anert_model_info){0};
    rt_device_enter(model->device);
    struct anert_model_info info = rt_model_info(model->selected);
    rt_device_leave(model->device);
    return info;
}

enum anert_status anert_model_flops(const struct anert_model *model, double *out_flops,
                                    struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_flops, model->selected, out_flops);
}

size_t anert_model_size_count(const struct anert_model *model)
{
    return model ? model->size_count : 0;
}

size_t anert_model_selected(const struct anert_model *model)
{
    if (!model)
        return 0;
    rt_device_enter(model->device);
    size_t index = (size_t)(model->selected - model->sizes);
    rt_device_leave(model->device);
    return index;
}

const char *anert_model_size_name(const struct anert_model *model, size_t index)
{
    return index < anert_model_size_count(model) ? model->sizes[index].artifact->size_name : NULL;
}

enum anert_status anert_model_select(struct anert_model *model, size_t index,
                                     struct anert_error *err)
{
    RETURN_IN_TURN(rt_sizes_select, model, index);
}

static enum anert_status fit(struct anert_model *model, const struct anert_shape *shapes,
                             size_t count, struct ir_error *err)
{
    return check_shapes(shapes, count, err) ? rt_sizes_fit(model, shapes, count, err)
                                            : ANERT_INVALID;
}

enum anert_status anert_model_fit(struct anert_model *model, const struct anert_shape *shapes,
                                  size_t count, struct anert_error *err)
{
    RETURN_IN_TURN(fit, model, shapes, count);
}

/* A size's signature never changes, so it can be read out of turn. */
static const struct rt_side *side_of(const struct anert_model *model, enum anert_side side)
{
    static const struct rt_side none;
    if (!model || (unsigned)side > ANERT_OUTPUT)
        return &none;
    return rt_model_side(&model->sizes[anert_model_selected(model)], side);
}

size_t anert_model_count(const struct anert_model *model, enum anert_side side)
{
    return side_of(model, side)->count;
}

const struct anert_tensor *anert_model_tensor(const struct anert_model *model, enum anert_side side,
                                              size_t index)
{
    const struct rt_side *tensors = side_of(model, side);
    return index < tensors->count ? &tensors->ios[index].tensor : NULL;
}

enum anert_status anert_model_write(struct anert_model *model, const char *input,
                                    enum anert_dtype dtype, const void *data, size_t size_bytes,
                                    struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_exchange, model->selected, ANERT_INPUT, input, dtype, data, size_bytes);
}

enum anert_status anert_model_read(struct anert_model *model, const char *output,
                                   enum anert_dtype dtype, void *data, size_t size_bytes,
                                   struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_exchange, model->selected, ANERT_OUTPUT, output, dtype, data,
                   size_bytes);
}

enum anert_status anert_model_run(struct anert_model *model, struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_run, model->selected);
}

enum anert_status anert_model_run_until(struct anert_model *model, const char *output,
                                        struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_run_until, model->selected, output);
}

static enum anert_status reset(struct anert_model *model, struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->size_count; i++)
        status = rt_model_reset(&model->sizes[i], err);
    return status;
}

enum anert_status anert_model_reset(struct anert_model *model, struct anert_error *err)
{
    RETURN_IN_TURN(reset, model);
}

enum anert_status anert_model_buffer(struct anert_model *model, enum anert_side side,
                                     const char *name, struct anert_buffer **out_buffer,
                                     struct anert_error *err)
{
    if (out_buffer)
        *out_buffer = NULL;
    RETURN_IN_TURN(rt_model_buffer, model->selected, side, name, out_buffer);
}

enum anert_status anert_model_bind(struct anert_model *model, enum anert_side side,
                                   const char *name, struct anert_buffer *buffer,
                                   struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_bind, model->selected, side, name, buffer);
}

enum anert_status anert_model_carry(struct anert_model *model, const char *output,
                                    const char *input, struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_carry, model->selected, output, input);
}

enum anert_status anert_model_stream(struct anert_model *model, const char *output,
                                     anert_sink *sink, void *user, struct anert_error *err)
{
    RETURN_IN_TURN(rt_model_stream, model->selected, output, sink, user);
}

enum anert_status anert_model_set_weights(struct anert_model *model,
                                          const struct anert_weights *weights, enum anert_swap way,
                                          enum anert_swap *out_way, struct anert_error *err)
{
    RETURN_IN_TURN(rt_swap_weights, model->sizes, model->size_count, weights, way, out_way);
}

void anert_model_observe(struct anert_model *model, anert_observer *observer, void *user)
{
    if (!model)
        return;
    rt_device_enter(model->device);
    for (size_t i = 0; i < model->size_count; i++) {
        model->sizes[i].context.observer = observer;
        model->sizes[i].context.observer_user = user;
    }
    rt_device_leave(model->device);
}

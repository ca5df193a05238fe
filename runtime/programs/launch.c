#include "runtime/programs/launch.h"

#include "ir/support/clock.h"
#include "runtime/load/fingerprint.h"
#include "runtime/programs/cache.h"
#include "runtime/programs/processor.h"

static bool describe_ports(const struct ir_manifest *manifest,
                           const struct ir_manifest_port *described,
                           const struct mil_port *declared, size_t count, struct rt_port *out,
                           struct ir_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const struct ir_manifest_port *port = &described[i];
        const struct mil_var *var = declared[i].var;
        struct ir_type type;
        if (!var->type || strcmp(var->name, port->name) != 0 ||
            !mil_type_to_ir(var->type, &type, err) || !ir_type_equal(&type, &port->type))
            return ir_fail(err, "the manifest has the port '%s' as %s, which the MIL does not",
                           port->name, ir_spell_type(&port->type).text);
        out[i] = (struct rt_port){.name = port->name,
                                  .type = type,
                                  .surface_bytes = (size_t)port->surface_bytes,
                                  .prefers_f32 = manifest->tensors[port->tensor].dtype == IR_F32};
    }
    return true;
}

static bool describe_source(struct rt_launch *launch, const struct mil_function *function,
                            struct ir_error *err)
{
    const struct rt_artifact *artifact = launch->context->artifact;
    const struct ir_manifest_program *described = launch->described;
    const struct mil_block *body = &function->body;
    if (body->input_count != described->input_count ||
        body->output_count != described->output_count)
        return ir_fail(err, "the manifest and the MIL disagree on its number of ports");
    size_t port_count = described->input_count + described->output_count;
    struct rt_port *ports = ir_arena_array(launch->context->arena, port_count, sizeof *ports);
    if (!ports)
        return ir_fail_memory(err);
    launch->source = (struct rt_source){.mil = artifact->mil,
                                        .function = function,
                                        .target = &artifact->target,
                                        .host = !described->on_engine,
                                        .mixed = artifact->mixed,
                                        .ports = ports,
                                        .input_count = described->input_count,
                                        .output_count = described->output_count};
    return describe_ports(artifact->manifest, described->inputs, body->inputs, body->input_count,
                          ports, err) &&
           describe_ports(artifact->manifest, described->outputs, body->outputs, body->output_count,
                          ports + body->input_count, err);
}

static bool find_blob(struct rt_launch *launch, struct ir_error *err)
{
    const struct rt_artifact *artifact = launch->context->artifact;
    if (artifact->bare || launch->constants.count == 0)
        return true;
    const char *path = launch->constants.items[0].value->blob.path;
    for (size_t i = 1; i < launch->constants.count; i++) {
        if (strcmp(launch->constants.items[i].value->blob.path, path) != 0)
            return ir_fail(err, "it reads more than one blob file");
    }
    const struct ir_blob_image *image = ir_store_find_blob(artifact->store, path);
    if (!image)
        return ir_fail(err, "it reads %s, which the manifest does not list", path);
    while (ir_store_blob(artifact->store, launch->blob) != image)
        launch->blob++;
    return true;
}

static bool allocate_ports(struct rt_launch *launch, struct ir_error *err)
{
    struct ir_arena *arena = launch->context->arena;
    size_t count = rt_launch_port_count(launch);
    launch->slots = ir_arena_array(arena, count, sizeof(struct rt_slot *));
    for (size_t i = 0; i < IR_COUNT_OF(launch->bindings); i++) {
        struct rt_binding *binding = &launch->bindings[i];
        binding->buffers = ir_arena_array(arena, count, sizeof(struct anert_buffer *));
        binding->storage = ir_arena_array(arena, count, sizeof(struct rt_buffer *));
    }
    return !arena->failed || ir_fail_memory(err);
}

enum anert_status rt_launch_init(struct rt_launch *launch, struct rt_context *context,
                                 const struct ir_manifest_program *described,
                                 struct mil_function *function, struct ir_error *err)
{
    *launch = (struct rt_launch){
        .context = context, .described = described, .processor = context->engine};
    function->on_host = !described->on_engine;
    if (!describe_source(launch, function, err) || !allocate_ports(launch, err) ||
        !rt_list_constants(context->arena, function, &launch->constants, err) ||
        !find_blob(launch, err) || !rt_fingerprint_code(&launch->source, &launch->code, err)) {
        ir_error_prefix(err, "%s: function '%s'", context->artifact->path, function->name);
        return ANERT_INVALID;
    }
    enum anert_status status =
        function->on_host ? rt_device_host(context->device, &launch->processor, err) : ANERT_OK;
    if (status != ANERT_OK)
        return status;
    return rt_invalid_unless(
        rt_launch_revision(launch, context->artifact->store, &launch->revision, err));
}

bool rt_launch_revision(const struct rt_launch *launch, const struct ir_store *store,
                        struct rt_revision *out, struct ir_error *err)
{
    const struct ir_blob_image *image =
        launch->constants.count ? ir_store_blob(store, launch->blob) : NULL;
    if (image && image == launch->revision.image) {
        *out = launch->revision;
        return true;
    }
    out->image = image;
    bool borrows = !launch->processor->backend->copies_weights;
    return rt_fingerprint_program(&launch->code, &launch->constants, image, borrows, &out->key,
                                  err);
}

struct rt_source rt_launch_source(const struct rt_launch *launch,
                                  const struct rt_revision *revision)
{
    struct rt_source source = launch->source;
    source.swapped = revision != &launch->revision;
    if (revision->image)
        source.blob = (struct rt_blob){revision->image->bytes, revision->image->size_bytes};
    return source;
}

static void release_binding(const struct rt_launch *launch, struct rt_binding *binding)
{
    const struct rt_processor *processor = launch->processor;
    if (!binding->call.program)
        return;
    if (processor->backend->unbind)
        processor->backend->unbind(processor->device, &binding->call);
    for (size_t i = 0; i < rt_launch_port_count(launch); i++)
        anert_buffer_release(binding->buffers[i]);
    binding->call.program = NULL;
}

void rt_launch_unbind(struct rt_launch *launch)
{
    for (size_t i = 0; i < IR_COUNT_OF(launch->bindings); i++)
        release_binding(launch, &launch->bindings[i]);
}

static bool is_current(const struct rt_launch *launch, const struct rt_binding *binding)
{
    for (size_t i = 0; binding->call.program && i < rt_launch_port_count(launch); i++) {
        if (binding->buffers[i] != launch->slots[i]->buffer)
            return false;
    }
    return binding->call.program != NULL;
}

/* Leaves a binding of the slots' buffers in first place. */
static enum anert_status bind(struct rt_launch *launch, struct ir_error *err)
{
    struct rt_binding *binding = &launch->bindings[0];
    if (is_current(launch, binding))
        return ANERT_OK;
    struct rt_binding older = launch->bindings[1];
    launch->bindings[1] = *binding;
    *binding = older;
    if (is_current(launch, binding))
        return ANERT_OK;

    release_binding(launch, binding);
    for (size_t i = 0; i < rt_launch_port_count(launch); i++)
        binding->storage[i] = launch->slots[i]->buffer->storage;
    const struct rt_processor *processor = launch->processor;
    struct rt_call call = {.program = launch->loaded->program, .buffers = binding->storage};
    if (processor->backend->bind) {
        enum anert_status status = processor->backend->bind(processor->device, &call, err);
        if (status != ANERT_OK)
            return status;
    }
    for (size_t i = 0; i < rt_launch_port_count(launch); i++)
        binding->buffers[i] = rt_buffer_hold(launch->slots[i]->buffer);
    binding->call = call;
    return ANERT_OK;
}

/* Another back end's buffer must be locked while this one works on it. */
static bool is_foreign(const struct rt_launch *launch, const struct anert_buffer *buffer)
{
    return buffer->form.owner && buffer->form.owner != launch->processor;
}

/* Lets go of the first `count` ports, and says where a failure was. */
static enum anert_status release_ports(const struct rt_launch *launch, size_t count,
                                       enum anert_status status, struct ir_error *err)
{
    while (count-- > 0) {
        if (is_foreign(launch, launch->slots[count]->buffer))
            status = rt_buffer_unlock(launch->slots[count]->buffer, status, err);
    }
    if (status != ANERT_OK)
        ir_error_prefix(err, "running '%s' on %s", launch->source.function->name,
                        launch->processor->backend->name);
    return status;
}

enum anert_status rt_launch_begin(struct rt_launch *launch, struct ir_error *err)
{
    enum anert_status status = bind(launch, err);
    size_t ready = 0;
    while (status == ANERT_OK && ready < rt_launch_port_count(launch)) {
        struct anert_buffer *buffer = launch->slots[ready]->buffer;
        bool written = ready >= launch->source.input_count;
        buffer->version += written;
        if (is_foreign(launch, buffer))
            status = rt_buffer_lock(buffer, written ? ANERT_READ_WRITE : ANERT_READ, err);
        ready += status == ANERT_OK;
    }
    return status == ANERT_OK ? status : release_ports(launch, ready, status, err);
}

enum anert_status rt_launch_compute(struct rt_launch *launch, struct ir_error *err)
{
    double start = ir_seconds();
    const struct rt_processor *processor = launch->processor;
    struct rt_listener listener = rt_launch_listener(launch);
    enum anert_status status =
        processor->backend->run(processor->device, &launch->bindings[0].call, &listener, err);
    for (const struct rt_stream *stream = launch->streams; stream && status == ANERT_OK;
         stream = stream->next) {
        struct anert_view view = rt_buffer_view(stream->slot->buffer);
        stream->sink(stream->user, &view);
    }
    launch->seconds = ir_seconds() - start;
    return status;
}

enum anert_status rt_launch_end(struct rt_launch *launch, enum anert_status status,
                                struct ir_error *err)
{
    struct anert_device_info *info = &launch->context->device->info;
    info->dispatches += !launch->source.host;
    *(launch->source.host ? &info->host_seconds : &info->kernel_seconds) += launch->seconds;
    return release_ports(launch, rt_launch_port_count(launch), status, err);
}

enum anert_status rt_launch_run(struct rt_launch *launch, struct ir_error *err)
{
    enum anert_status status = rt_launch_begin(launch, err);
    if (status != ANERT_OK)
        return status;
    status = rt_launch_compute(launch, err);
    if (launch->source.host)
        launch->context->device->info.waiting_seconds += launch->seconds;
    return rt_launch_end(launch, status, err);
}

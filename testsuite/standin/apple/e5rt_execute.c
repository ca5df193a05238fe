/* Espresso's e5rt functions for ops, ports, buffers and streams. There is no way to encode an op
 * twice, since the calls for that are reported to end the process. */
#include "testsuite/standin/apple/e5rt.h"

#include <stdlib.h>

/* A port's number is its index, and a buffer's counts the encoded ops that use it. */
struct op {
    struct engine_program *program;
    enum { READY, ENCODED, WITHDRAWN } state;
    struct object *buffers[];
};

E5RT_RELEASE(precompiled_compute_op_create_options, E5_OP_OPTIONS)
E5RT_RELEASE(execution_stream_operation, E5_OP)
E5RT_RELEASE(io_port, E5_PORT)
E5RT_RELEASE(tensor_desc, E5_TENSOR)
E5RT_RELEASE(buffer_object, E5_BUFFER)
E5RT_RELEASE(async_event, E5_EVENT)
E5RT_RELEASE(execution_stream, E5_STREAM)

EXPORT int
e5rt_precompiled_compute_op_create_options_create_with_program_function(struct object **out,
                                                                        void *function)
{
    E5RT_ENTER();
    e5rt_create(out, E5_OP_OPTIONS, expect(function, E5_FUNCTION, __func__));
    return 0;
}

EXPORT int e5rt_precompiled_compute_op_create_options_set_operation_name(void *options,
                                                                         const char *name)
{
    E5RT_ENTER();
    object_set_bytes(expect(options, E5_OP_OPTIONS, __func__), name, strlen(name));
    return 0;
}

EXPORT int
e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(void *options, int on)
{
    E5RT_ENTER();
    insist(expect(options, E5_OP_OPTIONS, __func__) && on == 1, "an op needs its own buffers");
    return 0;
}

static void finalize_op(struct object *object)
{
    struct op *op = object->state;
    for (size_t i = 0; i < op->program->port_count; i++) {
        if (op->buffers[i])
            object_release(op->buffers[i]);
    }
    engine_unload(op->program);
}

EXPORT int e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(
    struct object **out, struct object *options)
{
    E5RT_ENTER();
    const struct object *library = child(child(expect(options, E5_OP_OPTIONS, __func__), 0), 0);
    insist(ir_path_kind(library->bytes) == IR_PATH_FOLDER, "the compiled bundle has been removed");
    struct engine_program *program = engine_load(library->state, "e5rt", 1);
    if (!program)
        return e5rt_fail(13, "GetANEFModel: must re-compile");
    struct object *object = e5rt_create(out, E5_OP, options);
    struct op *op = object->state = allocate(sizeof *op + program->port_count * sizeof(void *));
    op->program = program;
    object->finalize = finalize_op;
    return 0;
}

static int retain_port(struct object *object, const char *name, bool output, struct object **out)
{
    const struct engine_program *program = ((struct op *)object->state)->program;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        if (port->output == output && !port->dropped && strcmp(port->name, name) == 0) {
            e5rt_create(out, E5_PORT, object)->number = (int64_t)i;
            return 0;
        }
    }
    return e5rt_fail(1, "no port is named %s", name);
}

EXPORT int e5rt_execution_stream_operation_retain_input_port(void *op, const char *name,
                                                             struct object **out)
{
    E5RT_ENTER();
    return retain_port(expect(op, E5_OP, __func__), name, false, out);
}

EXPORT int e5rt_execution_stream_operation_retain_output_port(void *op, const char *name,
                                                              struct object **out)
{
    E5RT_ENTER();
    return retain_port(expect(op, E5_OP, __func__), name, true, out);
}

EXPORT int e5rt_io_port_retain_tensor_desc(struct object *handle, struct object **out)
{
    E5RT_ENTER();
    const struct op *op = child(expect(handle, E5_PORT, __func__), 0)->state;
    const struct engine_port *port = &op->program->ports[handle->number];
    struct object *tensor = e5rt_create(out, E5_TENSOR, handle);
    size_t *strides = tensor->state = allocate(IR_MAX_RANK * sizeof *strides);
    int rank = port->type.rank;
    tensor->number = setting_is("report", "none") ? 0 : rank;
    size_t innermost[] = {ir_dtype_bytes(port->type.dtype), port->row_stride, port->plane_stride};
    for (int axis = rank - 1; axis >= 0; axis--)
        strides[axis] = rank - axis <= 3 ? innermost[rank - axis - 1]
                                         : strides[axis + 1] * (size_t)port->type.dims[axis + 1];
    if (rank >= 4)
        strides[0] = port->batch_stride;
    return 0;
}

EXPORT int e5rt_tensor_desc_get_strides(struct object *tensor, size_t *out_rank, const size_t **out)
{
    E5RT_ENTER();
    *out_rank = (size_t)expect(tensor, E5_TENSOR, __func__)->number;
    *out = tensor->state;
    return 0;
}

EXPORT int e5rt_buffer_object_alloc(struct object **out, uint64_t size_bytes, uint32_t type)
{
    E5RT_ENTER();
    insist(type == 0 && size_bytes && size_bytes % 64 == 0,
           "a buffer has type 0, and a multiple of 64 bytes");
    struct object *buffer = e5rt_create(out, E5_BUFFER, NULL);
    insist(posix_memalign(&buffer->state, 64, size_bytes) == 0, "out of memory");
    memset(buffer->state, 0xff, size_bytes);
    buffer->size_bytes = size_bytes;
    return 0;
}

EXPORT int e5rt_buffer_object_get_data_ptr(void *buffer, void **out)
{
    E5RT_ENTER();
    *out = expect(buffer, E5_BUFFER, __func__)->state;
    return 0;
}

EXPORT int e5rt_io_port_bind_buffer_object(struct object *port, struct object *buffer)
{
    E5RT_ENTER();
    struct op *op = child(expect(port, E5_PORT, __func__), 0)->state;
    insist(op->state == READY, "a port is bound while its op is not ready for encoding");
    insist(expect(buffer, E5_BUFFER, __func__)->size_bytes >=
               op->program->ports[port->number].size_bytes,
           "a buffer is too small for its port");
    object_retain(buffer);
    if (op->buffers[port->number])
        object_release(op->buffers[port->number]);
    op->buffers[port->number] = buffer;
    return 0;
}

EXPORT int e5rt_async_event_create(struct object **out, const char *name, uint32_t initial)
{
    E5RT_ENTER();
    insist(name && initial == 0, "an event needs a name, and starts at 0");
    e5rt_create(out, E5_EVENT, NULL);
    return 0;
}

EXPORT int e5rt_execution_stream_operation_bind_completion_event(struct object *op, void *event)
{
    E5RT_ENTER();
    insist(((struct op *)expect(op, E5_OP, __func__)->state)->state == READY,
           "an event is bound after encoding");
    object_adopt(op, expect(event, E5_EVENT, __func__));
    return 0;
}

static void set_encoded(struct op *op, bool encoded)
{
    op->state = encoded ? ENCODED : WITHDRAWN;
    for (size_t i = 0; i < op->program->port_count; i++) {
        if (op->buffers[i])
            op->buffers[i]->number += encoded ? 1 : -1;
    }
}

static void empty_stream(struct object *stream)
{
    if (!stream->children.count)
        return;
    set_encoded(child(stream, 0)->state, false);
    object_release(child(stream, 0));
    stream->children.count = 0;
}

EXPORT int e5rt_execution_stream_create(struct object **out)
{
    E5RT_ENTER();
    e5rt_create(out, E5_STREAM, NULL)->finalize = empty_stream;
    return 0;
}

EXPORT int e5rt_execution_stream_encode_operation(struct object *stream, struct object *object)
{
    E5RT_ENTER();
    struct op *op = expect(object, E5_OP, __func__)->state;
    insist(op->state == READY, "an op is encoded twice");
    insist(!expect(stream, E5_STREAM, __func__)->children.count, "a stream takes one op");
    for (size_t i = 0; i < op->program->port_count; i++) {
        if (!op->buffers[i] && !op->program->ports[i].dropped)
            return e5rt_fail(1, "port %s has no buffer", op->program->ports[i].name);
    }
    set_encoded(op, true);
    object_adopt(stream, object);
    counts.encodes++;
    return 0;
}

EXPORT int e5rt_execution_stream_execute_sync(struct object *stream)
{
    E5RT_ENTER();
    insist(expect(stream, E5_STREAM, __func__)->children.count, "an empty stream is executed");
    const struct op *op = child(stream, 0)->state;
    if (!engine_will_run(op->program))
        return e5rt_fail(1, "status=0x1d : Program Inference error");
    struct rt_buffer *memory = allocate(op->program->port_count * sizeof *memory);
    for (size_t i = 0; i < op->program->port_count; i++) {
        if (op->buffers[i])
            memory[i] = (struct rt_buffer){op->buffers[i]->state, op->buffers[i]->size_bytes};
    }
    engine_run(op->program, memory);
    free(memory);
    return 0;
}

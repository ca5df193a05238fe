/* MLMultiArray, the features that hold them, and predictions. */
#include "testsuite/standin/apple/coreml.h"

#include <stdlib.h>

#define PAGE_BYTES 16384
#define PADDING 8 /* Elements after each row of an array that is not the caller's. */

/* An array's children are its shape and its strides, its number is its data type, and its state is
 * this. Its own memory, if it has any, is its bytes. */
struct array {
    void *data;
    size_t size_bytes;
};

static int64_t data_type_of(enum ir_dtype dtype)
{
    return (ir_dtype_is_float(dtype) ? 0x10000 : 0x20000) | 8 * (int64_t)ir_dtype_bytes(dtype);
}

static struct object *fill_array(struct object *object, struct array array, struct object *shape,
                                 int64_t data_type, struct object *strides)
{
    object->state = memcpy(allocate(sizeof array), &array, sizeof array);
    object->number = data_type;
    return object_adopt(object_adopt(object, shape), strides);
}

METHOD(init_array)
{
    struct object *shape = arguments[1].object, *strides = arguments[3].object;
    insist(!self->state, "an array is initialized twice");
    insist(arguments[0].text && shape->children.count == strides->children.count &&
               shape->children.count,
           "an array needs memory, and a stride for each of at least one axis");
    if (call_fails("initWithDataPointer:shape:dataType:strides:deallocator:error:")) {
        abandon(self);
        return fail_with(arguments[5].objects, CORE_ML_ERROR "\"the array was made to fail\"");
    }
    return object_word(fill_array(self, (struct array){(void *)arguments[0].text, 0}, shape,
                                  (int64_t)arguments[2].number, strides));
}

METHOD(first_child)
{
    return object_word(child(self, 0));
}

METHOD(second_child)
{
    return object_word(child(self, 1));
}

METHOD(data_type)
{
    return number_word((uintptr_t)self->number);
}

CALLED_BY_ANY_TYPE METHOD(get_bytes)
{
    const struct array *array = self->state;
    insist(array->size_bytes, "the caller reads its own array through Core ML");
    ((void (*)(const struct block *, const void *, long))arguments[0].block->invoke)(
        arguments[0].block, array->data, (long)array->size_bytes);
    return number_word(0);
}

METHOD(new_value)
{
    insist(arguments[0].object->state, "an array has not been initialized");
    return object_word(object_adopt(make(ML_VALUE), arguments[0].object));
}

/* Features and options each have a dictionary as their child. */
METHOD(init_features)
{
    if (!call_fails("initWithDictionary:error:"))
        return object_word(object_adopt(self, arguments[0].object));
    abandon(self);
    return fail_with(arguments[1].objects, CORE_ML_ERROR "\"the features were made to fail\"");
}

METHOD(set_backings)
{
    insist(!self->children.count, "backings are set twice");
    object_adopt(self, arguments[0].object);
    return number_word(0);
}

METHOD(feature)
{
    return object_word(dictionary_get(child(self, 0), arguments[0].object->bytes));
}

static struct rt_buffer dense_memory(const struct object *array, const struct engine_port *port)
{
    const struct ir_type *type = &port->type;
    const struct object *shape = child(expect(array, ML_ARRAY, port->name), 0);
    insist(array->number == data_type_of(type->dtype) &&
               shape->children.count == (size_t)type->rank,
           "the array for '%s' has another type or rank", port->name);
    for (int axis = 0; axis < type->rank; axis++)
        insist(child(shape, (size_t)axis)->number == type->dims[axis] &&
                   child(child(array, 1), (size_t)axis)->number ==
                       ir_type_span(type, axis + 1, type->rank),
               "the array for '%s' has another shape, or strides that are not dense elements",
               port->name);
    void *data = ((const struct array *)array->state)->data;
    insist(!port->output || (uintptr_t)data % PAGE_BYTES == 0,
           "a backing does not start on a page");
    return (struct rt_buffer){data, port->size_bytes};
}

static struct object *padded_copy(const struct engine_port *port, const char *dense)
{
    const struct ir_type *type = &port->type;
    struct object *shape = make(ARRAY), *strides = make(ARRAY), *array = make(ML_ARRAY);
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t rows = ir_type_span(type, axis + 1, type->rank) / port->width;
        object_adopt(shape, make_number(type->dims[axis]));
        object_adopt(strides,
                     make_number(axis + 1 == type->rank ? 1 : rows * (port->width + PADDING)));
    }
    size_t rows = port->size_bytes / port->row_stride;
    size_t stride = port->row_stride + PADDING * ir_dtype_bytes(type->dtype);
    array->bytes = memset(allocate(rows * stride), 0xff, rows * stride);
    for (size_t row = 0; row < rows; row++)
        memcpy(array->bytes + row * stride, dense + row * port->row_stride, port->row_stride);
    return fill_array(array, (struct array){array->bytes, rows * stride}, shape,
                      data_type_of(type->dtype), strides);
}

METHOD(predict)
{
    const struct engine_program *program = coreml_program(self);
    const struct object *inputs = child(arguments[0].object, 0), *options = arguments[1].object;
    insist(options->children.count, "no backings are offered");
    if (call_fails("predictionFromFeatures:options:error:") || !engine_will_run(program))
        return fail_with(arguments[2].objects,
                         CORE_ML_ERROR "\"Unable to compute the prediction\"");
    bool ignores = setting_is("backings", "ignored");
    struct rt_buffer *memory = allocate(program->port_count * sizeof *memory);
    for (size_t i = 0; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        const struct object *given =
            dictionary_get(port->output ? child(options, 0) : inputs, port->name);
        memory[i] = dense_memory(
            port->output ? given : child(expect(given, ML_VALUE, port->name), 0), port);
        if (port->output && ignores)
            memory[i].data = allocate(port->size_bytes);
    }
    engine_run(program, memory);
    struct object *results = make(DICTIONARY);
    for (size_t i = program->input_count; i < program->port_count; i++) {
        const struct engine_port *port = &program->ports[i];
        struct object *array = ignores ? padded_copy(port, memory[i].data)
                                       : dictionary_get(child(options, 0), port->name);
        dictionary_put(results, port->name, object_adopt(make(ML_VALUE), array));
        if (ignores)
            free(memory[i].data);
    }
    free(memory);
    return object_word(object_adopt(make(ML_FEATURES), results));
}

/* clang-format off */
const struct method coreml_prediction_methods[] = {
    {'-', ML_ARRAY, "initWithDataPointer:shape:dataType:strides:deallocator:error:", init_array,
     {ANY_WORD, ARRAY, ANY_WORD, ARRAY, NIL, ERROR_SLOT}, false},
    {'-', ML_ARRAY, "shape", first_child, {0}, false},
    {'-', ML_ARRAY, "strides", second_child, {0}, false},
    {'-', ML_ARRAY, "dataType", data_type, {0}, true},
    {'-', ML_ARRAY, "getBytesWithHandler:", get_bytes, {BLOCK}, false},
    {'+', ML_VALUE, "featureValueWithMultiArray:", new_value, {ML_ARRAY}, false},
    {'-', ML_VALUE, "multiArrayValue", first_child, {0}, false},
    {'-', ML_FEATURES, "initWithDictionary:error:", init_features, {DICTIONARY, ERROR_SLOT}, false},
    {'-', ML_FEATURES, "featureValueForName:", feature, {STRING}, false},
    {'-', ML_OPTIONS, "setOutputBackings:", set_backings, {DICTIONARY}, true},
    {'-', ML_MODEL, "predictionFromFeatures:options:error:", predict, {ML_FEATURES, ML_OPTIONS, ERROR_SLOT}, false},
    {0},
};
/* clang-format on */

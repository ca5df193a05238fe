/* Reading an output that Core ML has put in an array of its own, whose rows may be padded. */
#include "runtime/ane/coreml/coreml.h"

#include "ir/eval/convert.h"

struct reading {
    int rank;
    int64_t dims[IR_MAX_RANK], strides[IR_MAX_RANK]; /* In elements. */
    enum ir_storage from, to;
    char *data;
    bool done;
};

static void copy_axis(struct reading *reading, int axis, const char *source)
{
    int64_t count = axis < reading->rank ? reading->dims[axis] : 1;
    if (axis == reading->rank || (axis + 1 == reading->rank && reading->strides[axis] == 1)) {
        ir_convert(reading->to, reading->data, reading->from, source, (size_t)count);
        reading->data += (size_t)count * ir_storage_bytes(reading->to);
        return;
    }
    size_t stride_bytes = (size_t)reading->strides[axis] * ir_storage_bytes(reading->from);
    for (int64_t i = 0; i < count; i++)
        copy_axis(reading, axis + 1, source + (size_t)i * stride_bytes);
}

static void take_bytes(const struct coreml_block *block, const void *bytes, long size_bytes)
{
    struct reading *reading = block->user;
    double last = 0;
    for (int axis = 0; axis < reading->rank; axis++)
        last += (double)(reading->dims[axis] - 1) * (double)reading->strides[axis];
    reading->done = (last + 1) * (double)ir_storage_bytes(reading->from) <= (double)size_bytes;
    if (reading->done)
        copy_axis(reading, 0, bytes);
}

/* Whether the array has a shape with `count` elements, and strides that lead forwards. */
static bool read_layout(const struct objc *objc, objc_id array, int64_t count,
                        struct reading *reading)
{
    objc_id shape = ane_objc_get(objc, array, "shape"),
            strides = ane_objc_get(objc, array, "strides");
    size_t rank = ane_objc_count(objc, shape);
    if (rank > IR_MAX_RANK)
        return false;
    double product = 1;
    for (size_t axis = 0; axis < rank; axis++) {
        reading->dims[axis] = ane_objc_integer(objc, ane_objc_item(objc, shape, axis));
        reading->strides[axis] = ane_objc_integer(objc, ane_objc_item(objc, strides, axis));
        if (reading->dims[axis] < 1 || reading->strides[axis] < 0)
            return false;
        product *= (double)reading->dims[axis];
    }
    reading->rank = (int)rank;
    return product == (double)count;
}

bool ane_coreml_read_array(const struct coreml_api *api, objc_id array, const struct ir_type *type,
                           void *data, struct ir_error *err)
{
    const struct objc *objc = &api->objc;
    long data_type = OBJC_METHOD(objc, long, objc_id, objc_sel)(array, objc->selector("dataType"));
    struct reading reading = {
        .from = ane_coreml_storage(data_type), .to = ir_storage_of(type->dtype), .data = data};
    if (reading.from == IR_STORE_UNKNOWN ||
        !read_layout(objc, array, ir_type_count(type), &reading))
        return ir_fail(err, "the MLMultiArray that came back is not %s", ir_spell_type(type).text);
    struct coreml_block block = ane_coreml_block(api, (void (*)(void))take_bytes, &reading);
    OBJC_METHOD(objc, void, objc_id, objc_sel, void *)
    (array, api->methods[COREML_GET_BYTES].selector, &block);
    return reading.done ||
           ir_fail(err, "the MLMultiArray that came back has too few bytes for its strides");
}

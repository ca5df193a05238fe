/* The values of a named weight: from a checkpoint, or from its `init`. */
#include "ir/eval/random.h"
#include "ir/weights/box.h"
#include "ir/weights/derive.h"

/* Each group of this many elements has a random stream of its own, so that any part of a weight
 * can be drawn without the rest. Changing it changes every seeded weight. */
#define STREAM_ELEMENTS 32

static void draw(const struct ir_op *weight, int64_t first, int64_t count, float *out)
{
    if (weight->attrs->weight.init != IR_INIT_NORMAL) {
        for (int64_t i = 0; i < count; i++)
            out[i] = weight->attrs->weight.init == IR_INIT_ONES ? 1.0F : 0.0F;
        return;
    }
    struct ir_random random = {0};
    for (int64_t i = first - first % STREAM_ELEMENTS; i < first + count; i++) {
        if (i % STREAM_ELEMENTS == 0)
            random = ir_random_start((uint64_t)(i / STREAM_ELEMENTS), weight->attrs->weight.name);
        double value = ir_random_normal(&random) * weight->attrs->weight.deviation;
        if (i >= first)
            out[i - first] = (float)value;
    }
}

static bool load_init(const struct ir_op *weight, const struct ir_type *type, struct ir_runs runs,
                      struct ir_tensor *out, struct ir_error *err)
{
    struct ir_tensor drawn;
    if (!ir_tensor_create(&drawn, type, IR_STORE_F32, err))
        return false;
    for (int64_t i = 0; i < runs.count; i++, ir_runs_next(&runs))
        draw(weight, runs.first, runs.length, ir_tensor_address(&drawn, i * runs.length));
    bool ok = ir_tensor_convert(
        &drawn, ir_dtype_is_float(type->dtype) ? IR_STORE_F32 : ir_storage_of(type->dtype), out,
        err);
    ir_tensor_release(&drawn);
    return ok;
}

/* Under a transpose the runs are short and a page or more apart, which processors do not foresee.
 */
static void prefetch_run(const struct ir_array *array, const struct ir_runs *runs)
{
    enum { RUNS_AHEAD = 8, LINE_BYTES = 64, MAX_BYTES = 1024 };
    if (runs->index[0] + RUNS_AHEAD >= runs->size[0])
        return;
    size_t first =
        (size_t)(runs->first + RUNS_AHEAD * runs->stride[0]) * ir_storage_bytes(array->storage);
    size_t size = (size_t)runs->length * ir_storage_bytes(array->storage);
    for (size_t offset = 0; offset < size && offset < MAX_BYTES; offset += LINE_BYTES)
        __builtin_prefetch((const char *)array->data + first + offset);
}

static bool load_array(const struct ir_array *array, const struct ir_type *type,
                       struct ir_runs runs, struct ir_tensor *out, struct ir_error *err)
{
    enum ir_storage storage;
    if (type->dtype == IR_BOOL || !ir_array_storage(array, &storage)) {
        storage = ir_dtype_is_float(type->dtype) ? IR_STORE_F32 : ir_storage_of(type->dtype);
    } else if (runs.count == 1 && (uintptr_t)array->data % ir_storage_bytes(array->storage) == 0) {
        const char *data =
            (const char *)array->data + (size_t)runs.first * ir_storage_bytes(array->storage);
        *out = ir_tensor_borrow(type, storage, data);
        return true;
    }
    bool ok = ir_tensor_create(out, type, storage, err);
    for (int64_t i = 0; ok && i < runs.count; i++, ir_runs_next(&runs)) {
        prefetch_run(array, &runs);
        ok = ir_array_read(array, runs.first, runs.length, storage,
                           ir_tensor_address(out, i * runs.length), err);
    }
    if (!ok)
        ir_tensor_release(out);
    return ok;
}

bool ir_weight_load_box(const struct ir_op *weight, const struct ir_checkpoint *checkpoint,
                        const struct ir_box *box, struct ir_tensor *out, struct ir_error *err)
{
    *out = (struct ir_tensor){0};
    const char *name = weight->attrs->weight.name;
    struct ir_box whole = ir_box_whole(weight->type);
    struct ir_runs runs = ir_runs_start(box, &whole);
    struct ir_type type = ir_box_type(box, weight->type->dtype);
    if (weight->attrs->weight.init != IR_INIT_NONE &&
        !(checkpoint && ir_checkpoint_find(checkpoint, name)))
        return load_init(weight, &type, runs, out, err);
    if (!checkpoint)
        return ir_fail(err, "weight '%s' has no values", name);
    const struct ir_named_array *tensor =
        ir_checkpoint_require(checkpoint, name, weight->type, err);
    return tensor && (load_array(&tensor->array, &type, runs, out, err) ||
                      ir_fail_in(err, "weight '%s'", name));
}

bool ir_weight_load(const struct ir_op *weight, const struct ir_checkpoint *checkpoint,
                    struct ir_tensor *out, struct ir_error *err)
{
    struct ir_box whole = ir_box_whole(weight->type);
    return ir_weight_load_box(weight, checkpoint, &whole, out, err);
}

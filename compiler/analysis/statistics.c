#include "compiler/analysis/statistics.h"

#include "ir/eval/moments.h"
#include "passes/compress/rules.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *moments_name(struct ir_arena *arena, const char *weight)
{
    const char *name = ir_arena_printf(arena, "%s" COMPRESS_MOMENTS_SUFFIX, weight);
    return name ? name : "";
}

const struct ir_named_array *statistics_find(const struct statistics *s, const char *weight)
{
    struct ir_arena names = {0};
    const struct ir_named_array *found =
        ir_checkpoint_find(&s->moments, moments_name(&names, weight));
    ir_arena_fini(&names);
    return found;
}

static float *begin_sums(struct statistics *s, const struct ir_type *type, struct ir_error *err)
{
    if (!ir_type_check(type, err) ||
        (!s->pool && !(s->pool = ir_pool_create(ir_core_count(), err))))
        return NULL;
    float *sums = calloc((size_t)ir_type_count(type), sizeof *sums);
    if (sums && ir_vec_push(&s->sums, sums))
        return sums;
    free(sums);
    ir_error_set(err, "out of memory");
    return NULL;
}

/* The sums that these weights share, which are new if the first has none. */
static float *sums_of(struct statistics *s, const char *const *weights, size_t weight_count,
                      const struct ir_type *type, struct ir_error *err)
{
    struct ir_arena names = {0};
    const struct ir_named_array *first = statistics_find(s, *weights);
    float *sums = first ? (float *)first->array.data : begin_sums(s, type, err);
    struct ir_tensor tensor = ir_tensor_borrow(type, IR_STORE_F32, sums);
    bool ok = sums != NULL;
    for (size_t i = 0; ok && i < weight_count; i++) {
        const char *name = moments_name(&names, weights[i]);
        const struct ir_named_array *own = ir_checkpoint_find(&s->moments, name);
        if (names.failed)
            ok = ir_fail_memory(err);
        else if (!own && !first)
            ok = ir_checkpoint_add_tensor(&s->moments, name, &tensor, err);
        else if (!own || own->array.data != sums || !ir_array_fits(&own->array, type))
            ok = ir_fail(err,
                         "the earlier samples of '%s' had another number of inputs, or came with "
                         "other weights",
                         weights[i]);
    }
    ir_arena_fini(&names);
    return ok ? sums : NULL;
}

bool statistics_add(struct statistics *s, const char *const *weights, size_t weight_count,
                    const float *x, int64_t inputs, int64_t count, struct ir_error *err)
{
    struct ir_type shape = {IR_F32, 2, {inputs, count}};
    if (weight_count == 0 || !ir_type_check(&shape, err))
        return weight_count == 0 || ir_fail_in(err, "the samples of '%s'", *weights);
    struct ir_tensor samples = ir_tensor_borrow(&shape, IR_STORE_F32, x);
    int64_t bad = ir_tensor_find_nonfinite(&samples);
    if (bad >= 0)
        return ir_fail(err, "input %" PRId64 " of '%s' is %g in a sample", bad / count, *weights,
                       (double)x[bad]);
    struct ir_type type = ir_moments_type(inputs);
    float *sums = sums_of(s, weights, weight_count, &type, err);
    if (sums)
        ir_moments_add(sums, x, inputs, count, s->pool);
    return sums != NULL;
}

bool statistics_save(const struct statistics *s, const char *path, struct ir_error *err)
{
    size_t count = s->moments.tensors.count;
    if (count == 0)
        return ir_fail(err, "%s: there are no statistics to save; calibrate first", path);
    struct ir_safetensors_item *items = calloc(count, sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        const struct ir_named_array *tensor = s->moments.tensors.items[i];
        struct ir_type type = {IR_F32, 2, {tensor->array.dims[0], tensor->array.dims[1]}};
        items[i] = (struct ir_safetensors_item){
            tensor->name, ir_tensor_borrow(&type, IR_STORE_F32, tensor->array.data), IR_STORE_F32};
    }
    bool ok = items ? ir_safetensors_write_versioned(path, items, count, err) : ir_fail_memory(err);
    free(items);
    return ok;
}

void statistics_fini(struct statistics *s)
{
    for (size_t i = 0; i < s->sums.count; i++)
        free(s->sums.items[i]);
    free((void *)s->sums.items);
    ir_checkpoint_fini(&s->moments);
    if (s->pool)
        ir_pool_destroy(s->pool);
    *s = (struct statistics){0};
}

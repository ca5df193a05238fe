#include "runtime/schedule/sizes.h"

#include "ir/support/text.h"
#include "runtime/schedule/fallback.h"
#include "runtime/schedule/swap.h"

#include <stdlib.h>

enum { MAX_LISTED_SIZES = 16 };

static bool adjust_target(struct ir_target *target, const struct anert_model_options *options,
                          struct ir_error *err)
{
    for (size_t i = 0; i < options->allow_count; i++) {
        enum ir_rule rule;
        if (!rt_check_given(options->allow ? options->allow[i] : NULL, "a rule to allow", err) ||
            !ir_rule_from_name(options->allow[i], &rule, err))
            return false;
        ir_target_allow(target, rule);
    }
    return !options->target || ir_chip_from_name(options->target, &target->chip, err);
}

static bool bind_first_weights(const struct anert_device *device, struct rt_artifact *artifact,
                               const struct anert_weights *weights, struct ir_error *err)
{
    if (rt_weights_given(weights)) {
        struct ir_store *store = rt_bind_weights(device, artifact, weights, err);
        if (!store)
            return false;
        ir_store_destroy(artifact->store);
        artifact->store = store;
    }
    return ir_store_check_bound(artifact->store, err) || ir_fail_in(err, "%s", artifact->path);
}

enum anert_status rt_sizes_init(struct anert_model *model,
                                const struct anert_model_options *options, struct ir_error *err)
{
    model->sizes = calloc(model->files.artifact_count, sizeof *model->sizes);
    if (!model->sizes)
        return rt_fail_memory(err);
    for (size_t i = 0; i < model->files.artifact_count; i++) {
        struct rt_artifact *artifact = &model->files.artifacts[i];
        if (!adjust_target(&artifact->target, options, err) ||
            (options->check_weights && !ir_store_check_digests(artifact->store, err)) ||
            !bind_first_weights(model->device, artifact, &options->weights, err) ||
            !rt_model_init(&model->sizes[model->size_count++], model->device, artifact, err))
            return ANERT_INVALID;
    }
    return rt_sizes_fit(model, options->shapes, model->size_count > 1 ? options->shape_count : 0,
                        err);
}

void rt_sizes_fini(struct anert_model *model)
{
    while (model->size_count > 0)
        rt_model_fini(&model->sizes[--model->size_count]);
    free(model->sizes);
}

enum anert_status rt_sizes_select(struct anert_model *model, size_t index, struct ir_error *err)
{
    if (index >= model->size_count)
        return rt_fail(err, ANERT_INVALID, "%s has %zu size%s, so none has the index %zu",
                       model->sizes->artifact->path, model->size_count,
                       model->size_count == 1 ? "" : "s", index);
    struct rt_model *size = &model->sizes[index], *old = model->selected;
    enum anert_status status = ANERT_OK;
    if (!size->context.engine)
        status = rt_build_with_fallback(size, old ? old->context.engine : NULL, err);
    if (status == ANERT_OK && old && old != size)
        status = rt_model_inherit(size, old, err);
    if (status == ANERT_OK)
        model->selected = size;
    return status;
}

static const struct anert_type *input_type(const struct rt_model *size, const char *name)
{
    const struct rt_model_io *input = ir_map_get(&size->inputs.by_name, name);
    return input ? &input->tensor.type : NULL;
}

static bool fits(const struct rt_model *size, const struct anert_shape *shapes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct anert_type *type = input_type(size, shapes[i].name);
        if (!type || type->rank != shapes[i].rank ||
            memcmp(type->dims, shapes[i].dims, (size_t)type->rank * sizeof *type->dims) != 0)
            return false;
    }
    return true;
}

/* Lists the inputs with the shapes that they have in a size, or with NULL those that are given. */
static void list_shapes(struct ir_text *out, const struct rt_model *size,
                        const struct anert_shape *shapes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct anert_type *type = size ? input_type(size, shapes[i].name) : NULL;
        struct ir_spelling dims = type ? ir_spell_list(type->dims, type->rank)
                                       : ir_spell_list(shapes[i].dims, shapes[i].rank);
        ir_text_printf(out, "%s'%s' %s", i ? ", " : "", shapes[i].name,
                       size && !type ? "not at all" : dims.text);
    }
}

static enum anert_status fail_to_fit(const struct anert_model *model,
                                     const struct anert_shape *shapes, size_t count,
                                     struct ir_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!rt_model_find(model->sizes, ANERT_INPUT, shapes[i].name, err))
            return ANERT_INVALID;
    }
    struct ir_text text = {0};
    list_shapes(&text, NULL, shapes, count);
    for (size_t i = 0; i < model->size_count && i < MAX_LISTED_SIZES; i++) {
        const char *name = model->sizes[i].artifact->size_name;
        ir_text_printf(&text, "\nnote: %s takes ", *name ? name : "it");
        list_shapes(&text, &model->sizes[i], shapes, count);
    }
    ir_error_set(err, "%s has no size for %s", model->sizes->artifact->path, ir_text_string(&text));
    ir_text_fini(&text);
    return ANERT_INVALID;
}

enum anert_status rt_sizes_fit(struct anert_model *model, const struct anert_shape *shapes,
                               size_t count, struct ir_error *err)
{
    if (model->selected && fits(model->selected, shapes, count))
        return ANERT_OK;
    for (size_t i = 0; i < model->size_count; i++) {
        if (fits(&model->sizes[i], shapes, count))
            return rt_sizes_select(model, i, err);
    }
    return fail_to_fit(model, shapes, count, err);
}

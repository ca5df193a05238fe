/* A package's description: what an app sees of the model. Where the model was read from a package,
 * each part starts as a copy of what that one said, and takes the shape that the program has now.
 */
#include "ir/mil/package/writer.h"

/* Of a multiarray. */
enum { ARRAY_FLOAT16 = 65552, ARRAY_FLOAT32 = 65568, ARRAY_INT32 = 131104 };

/* A copy of the message, with the fields that we do not know; or a new one for NULL. */
#define COPY_OF(w, name, old)                                                         \
    ((old) ? package_must(&(w)->codec, ir_arena_copy((w)->arena, old, sizeof *(old))) \
           : PACKAGE_NEW(w, name))

static Coreml__Array *describe_array(struct package_writer *w, const struct mil_type *type,
                                     const Coreml__Array *old)
{
    int32_t data_type = type->scalar == IR_STORE_F16   ? ARRAY_FLOAT16
                        : type->scalar == IR_STORE_F32 ? ARRAY_FLOAT32
                                                       : ARRAY_INT32;
    /* An optional input's default value is of the old type. */
    old = old && old->data_type == data_type ? old : NULL;
    Coreml__Array *array = COPY_OF(w, array, old);
    array->data_type = data_type;
    array->n_shape = (size_t)type->rank;
    array->shape = (int64_t *)type->dims;
    array->enumerated = NULL;
    array->ranges = NULL;
    return array;
}

static Coreml__Image *describe_image(struct package_writer *w, const struct mil_var *var,
                                     const Coreml__Image *old)
{
    const struct mil_type *type = var->type;
    if (type->rank != 4 || type->dims[0] != 1 || !ir_storage_is_float(type->scalar))
        package_fail(&w->codec, "'%s' is an image, which must be floats of [1, C, H, W], not %s",
                     var->name, mil_spell_type(type).text);
    Coreml__Image *image = PACKAGE_NEW(w, image);
    image->color_space = old->color_space;
    image->height = type->dims[2];
    image->width = type->dims[3];
    return image;
}

static Coreml__Feature *describe_port(struct package_writer *w, const struct mil_var *var)
{
    const Coreml__Feature *old = ir_map_get(&w->features, var->name);
    const Coreml__FeatureType *old_type =
        old && (old->type->array || old->type->image) ? old->type : NULL;
    Coreml__Feature *feature = COPY_OF(w, feature, old);
    Coreml__FeatureType *type = feature->type = COPY_OF(w, feature_type, old_type);
    feature->name = (char *)var->name;
    type->array = NULL;
    type->image = NULL;
    type->state = NULL;
    if (var->type->kind == MIL_STATE) {
        type->state = PACKAGE_NEW(w, state);
        type->state->array = describe_array(w, var->type->members[0], NULL);
    } else if (old_type && old_type->image) {
        type->image = describe_image(w, var, old_type->image);
    } else {
        type->array = describe_array(w, var->type, old_type ? old_type->array : NULL);
    }
    return feature;
}

static void describe_classifier(struct package_writer *w, Coreml__Signature *out)
{
    Coreml__Variable **results = w->remainder->classify->outputs;
    out->label_output = results[0]->name;
    out->probabilities_output = results[1]->name;
    for (int i = 0; i < 2; i++) {
        out->outputs[out->n_outputs] = ir_map_get(&w->features, results[i]->name);
        if (!out->outputs[out->n_outputs++])
            package_fail(&w->codec, "the classifier's output '%s' had no description",
                         results[i]->name);
    }
}

Coreml__Signature *package_describe_function(struct package_writer *w,
                                             const struct mil_function *function)
{
    const struct mil_block *body = &function->body;
    Coreml__Signature *out = PACKAGE_NEW(w, signature);
    out->name = (char *)function->name;
    out->inputs = package_list(w, body->input_count);
    out->states = package_list(w, body->input_count);
    out->outputs = package_list(w, body->output_count + 1);
    package_index_features(&w->codec, &w->features, w->remainder->description, NULL, true);
    for (uint32_t i = 0; i < body->input_count; i++) {
        Coreml__Feature *feature = describe_port(w, body->inputs[i].var);
        if (feature->type->state)
            out->states[out->n_states++] = feature;
        else
            out->inputs[out->n_inputs++] = feature;
    }
    package_index_features(&w->codec, &w->features, w->remainder->description, NULL, false);
    for (uint32_t i = 0; i < body->output_count; i++) {
        if (body->outputs[i].var == w->scores)
            describe_classifier(w, out);
        else
            out->outputs[out->n_outputs++] = describe_port(w, body->outputs[i].var);
    }
    return out;
}

static Coreml__Metadata *describe_origin(struct package_writer *w, const Coreml__Metadata *old)
{
    static const char key[] = "generator";
    Coreml__Metadata *metadata = COPY_OF(w, metadata, old);
    if (!w->contents->generator)
        return metadata;
    metadata->user_defined = package_list(w, metadata->n_user_defined + 1);
    metadata->n_user_defined = 0;
    for (size_t i = 0; old && i < old->n_user_defined; i++) {
        if (strcmp(old->user_defined[i]->key, key) != 0)
            metadata->user_defined[metadata->n_user_defined++] = old->user_defined[i];
    }
    Coreml__TextEntry *entry = PACKAGE_NEW(w, text_entry);
    entry->key = (char *)key;
    entry->value = (char *)w->contents->generator;
    metadata->user_defined[metadata->n_user_defined++] = entry;
    package_sort_map((void *)metadata->user_defined, metadata->n_user_defined);
    return metadata;
}

/* A lone `main` is described at the top, which is all that systems before ios18 look at. */
Coreml__Description *package_describe(struct package_writer *w, Coreml__Signature **functions,
                                      size_t count)
{
    const Coreml__Description *old = w->remainder->description;
    const Coreml__Signature *first = functions[0];
    Coreml__Description *out = PACKAGE_NEW(w, description);
    out->metadata = describe_origin(w, old ? old->metadata : NULL);
    if (count > 1) {
        out->functions = functions;
        out->n_functions = count;
        out->default_function = first->name;
        return out;
    }
    out->inputs = first->inputs;
    out->n_inputs = first->n_inputs;
    out->outputs = first->outputs;
    out->n_outputs = first->n_outputs;
    out->states = first->states;
    out->n_states = first->n_states;
    out->label_output = first->label_output;
    out->probabilities_output = first->probabilities_output;
    return out;
}

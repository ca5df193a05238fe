/* Looking tensors up in a checkpoint, and explaining why one will not do. */
#include "ir/format/safetensors.h"
#include "ir/support/suggest.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define MAX_TYPO_SPAN 16 /* From the first wrong letter to the last. */

bool ir_checkpoint_add_alias(struct ir_checkpoint *checkpoint, const char *name,
                             const struct ir_named_array *tensor, struct ir_error *err)
{
    struct ir_named_array copy = *tensor;
    struct ir_named_array *slot = ir_map_get(&checkpoint->by_name, name);
    copy.name = slot ? slot->name : ir_arena_strdup(&checkpoint->arena, name);
    if (!slot) {
        slot = ir_arena_alloc(&checkpoint->arena, sizeof *slot);
        if (!slot || !copy.name || !ir_map_put(&checkpoint->by_name, copy.name, slot) ||
            !ir_vec_push(&checkpoint->tensors, slot))
            return ir_fail_memory(err);
    }
    *slot = copy;
    return true;
}

const struct ir_named_array *ir_checkpoint_find(const struct ir_checkpoint *checkpoint,
                                                const char *name)
{
    return ir_map_get(&checkpoint->by_name, name);
}

/* Whether `longer` is `shorter` behind a prefix such as "transformer.". */
static bool adds_prefix(const char *longer, const char *shorter)
{
    size_t extra = strlen(longer) - strlen(shorter);
    return strlen(longer) > strlen(shorter) && strcmp(longer + extra, shorter) == 0 &&
           strchr("./", longer[extra - 1]);
}

static bool differ_by_affix(const char *name, const char *other)
{
    size_t length = strlen(name);
    bool adds_suffix = strncmp(other, name, length) == 0 && strcmp(other + length, ".weight") == 0;
    return adds_suffix || adds_prefix(other, name) || adds_prefix(name, other);
}

/* Names that differ only in a number are those of two layers. */
bool ir_tensor_names_are_close(const char *name, const char *other)
{
    size_t start = 0, end = strlen(name), other_end = strlen(other);
    while (start < end && name[start] == other[start])
        start++;
    while (end > start && other_end > start && name[end - 1] == other[other_end - 1])
        end--, other_end--;
    if (start + strspn(name + start, DIGITS) >= end &&
        start + strspn(other + start, DIGITS) >= other_end)
        return false;
    struct ir_suggestion suggestion = {.typed = name};
    if (end - start <= MAX_TYPO_SPAN || strcasecmp(name, other) == 0)
        ir_suggest(&suggestion, other);
    return (suggestion.best && suggestion.distance <= 2) || differ_by_affix(name, other);
}

/* The name in the checkpoint that a missing one most likely meant, or NULL. */
static const char *ir_checkpoint_suggest(const struct ir_checkpoint *checkpoint, const char *name)
{
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const char *candidate = checkpoint->tensors.items[i]->name;
        if (differ_by_affix(name, candidate))
            return candidate;
        ir_suggest(&suggestion, candidate);
    }
    return suggestion.best;
}

static bool fail_missing(const struct ir_checkpoint *checkpoint, const char *name,
                         struct ir_error *err)
{
    const char *suggestion = ir_checkpoint_suggest(checkpoint, name);
    if (suggestion)
        return ir_fail(err, "there is no tensor named '%s'; did you mean '%s'?", name, suggestion);
    return ir_fail(err, "there is no tensor named '%s'", name);
}

static bool is_transposed(const struct ir_array *array, const struct ir_type *type)
{
    struct ir_type reversed = *type;
    for (int axis = 0; axis < type->rank; axis++)
        reversed.dims[axis] = type->dims[type->rank - 1 - axis];
    return ir_array_fits(array, &reversed);
}

/* Integers are not taken for floats: they are most likely quantized, and lack their scales. */
static bool check_fit(const struct ir_named_array *tensor, const struct ir_type *type,
                      struct ir_error *err)
{
    const struct ir_array *array = &tensor->array;
    if (array->storage == IR_STORE_UNKNOWN ||
        ir_storage_is_float(array->storage) != ir_dtype_is_float(type->dtype))
        return ir_fail(err, "tensor '%s' has dtype %s, but the weight is %s, which needs %s",
                       tensor->name, tensor->dtype, ir_spell_type(type).text,
                       ir_dtype_is_float(type->dtype) ? "F32, F16, BF16 or F64"
                                                      : "integers or BOOL");
    return ir_array_fits(array, type) ||
           ir_fail(err, "tensor '%s' has shape %s, but the weight is %s%s", tensor->name,
                   ir_spell_list(array->dims, array->rank).text, ir_spell_type(type).text,
                   is_transposed(array, type) ? "; declare it as stored, and apply transpose()"
                                              : "");
}

const struct ir_named_array *ir_checkpoint_require(const struct ir_checkpoint *checkpoint,
                                                   const char *name, const struct ir_type *type,
                                                   struct ir_error *err)
{
    const struct ir_named_array *tensor = ir_checkpoint_find(checkpoint, name);
    if (tensor ? check_fit(tensor, type, err) : fail_missing(checkpoint, name, err))
        return tensor;
    const char *path = tensor ? tensor->path : checkpoint->path;
    if (path)
        ir_error_prefix(err, "%s", path);
    return NULL;
}

void ir_checkpoint_page_out(const struct ir_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->files.count; i++)
        ir_file_page_out(&checkpoint->files.items[i]);
}

void ir_checkpoint_fini(struct ir_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->files.count; i++)
        ir_file_close(&checkpoint->files.items[i]);
    free(checkpoint->files.items);
    free((void *)checkpoint->tensors.items);
    ir_map_fini(&checkpoint->by_name);
    ir_arena_fini(&checkpoint->arena);
    *checkpoint = (struct ir_checkpoint){0};
}

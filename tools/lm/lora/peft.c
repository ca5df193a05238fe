/* Adapters to and from the peft library's folders. A is stored as [rank, inputs] and B as
 * [outputs, rank], whichever way round the model stores its own weights. */
#include "tools/lm/lora/adapter.h"
#include "tools/lm/lora/peft_config.h"

#include <math.h>
#include <stdlib.h>

#define TENSOR_PREFIX "base_model.model."

static const char *tensor_name(struct ir_arena *arena, const char *module, char matrix)
{
    return ir_arena_printf(arena, TENSOR_PREFIX "%s.lora_%c.weight", module, matrix);
}

static void transpose(float *to, const float *from, int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j++)
            to[j * rows + i] = from[i * columns + j];
    }
}

/* Reading */

struct reader {
    struct lora_adapter *adapter;
    const char *config_path, *weights_path;
    json_t *config;
    struct ir_checkpoint file;
    struct ir_arena scratch;
    struct ir_error *err;
};

/* Completes an error that says what does not fit. */
static bool blame_other_model(struct reader *r)
{
    const char *base = r->adapter->base;
    return ir_fail_in(r->err, "%s is for another model%s%s%s than %s", r->weights_path,
                      base ? " (" : "", base ? base : "", base ? ")" : "",
                      r->adapter->model->folder);
}

static bool refuse_tensor(struct reader *r, const char *name)
{
    const char *feature = NULL;
    if (strstr(name, ".lora_embedding_") || strstr(name, ".lm_head.") || strstr(name, ".wte.") ||
        strstr(name, ".wpe.") || strstr(name, ".embed_tokens."))
        feature = "adapting the embeddings or the head";
    else if (strstr(name, ".lora_magnitude_vector"))
        feature = "DoRA";
    else if (!peft_name_ends_with(name, "lora_A.weight") &&
             !peft_name_ends_with(name, "lora_B.weight"))
        feature = "anything but the matrices lora_A and lora_B";
    if (feature)
        return ir_fail(r->err, "%s holds '%s', and %s is not implemented", r->weights_path, name,
                       feature);
    ir_error_set(r->err, "the model has no projection for '%s'", name);
    return blame_other_model(r);
}

/* Every tensor must belong to a projection, or something that was trained would be lost. */
static bool check_names(struct reader *r)
{
    const struct lm_model *model = r->adapter->model;
    struct ir_map known = {0};
    bool ok = true;
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (size_t p = 0; p < model->projections.count; p++) {
            for (const char *matrix = "AB"; ok && *matrix; matrix++) {
                const char *name =
                    tensor_name(&r->scratch, lora_module_name(model, layer, p).text, *matrix);
                ok = (name && ir_map_put(&known, name, r)) || ir_fail_memory(r->err);
            }
        }
    }
    for (size_t i = 0; ok && i < r->file.tensors.count; i++) {
        const char *name = r->file.tensors.items[i]->name;
        ok = ir_map_get(&known, name) || refuse_tensor(r, name);
    }
    ir_map_fini(&known);
    return ok;
}

static const struct ir_named_array *find_matrix(struct reader *r, const char *module, char matrix,
                                                int64_t rank, int64_t width)
{
    const char *name = tensor_name(&r->scratch, module, matrix);
    const struct ir_named_array *found = name ? ir_checkpoint_find(&r->file, name) : NULL;
    const struct ir_array *array = found ? &found->array : NULL;
    int rank_axis = matrix == 'A' ? 0 : 1;
    if (!name) {
        (void)ir_fail_memory(r->err);
    } else if (!array) {
        ir_error_set(r->err, "it lacks '%s', which its config calls for", name);
        blame_other_model(r);
    } else if (array->rank != 2 || array->dims[1 - rank_axis] != width) {
        ir_error_set(r->err, "'%s' is %s, but the projection has %lld %s", name,
                     ir_spell_list(array->dims, array->rank).text, (long long)width,
                     matrix == 'A' ? "inputs" : "outputs");
        blame_other_model(r);
    } else if (array->dims[rank_axis] != rank) {
        ir_error_set(r->err, "%s: '%s' has rank %lld, but " LORA_CONFIG_FILE " gives it %lld",
                     r->weights_path, name, (long long)array->dims[rank_axis], (long long)rank);
    } else if (!ir_storage_is_float(array->storage)) {
        ir_error_set(r->err, "%s: '%s' is stored as %s; use F32, F16 or BF16", r->weights_path,
                     name, found->dtype);
    } else {
        return found;
    }
    return NULL;
}

static bool read_matrix(struct reader *r, const struct ir_named_array *matrix, float *out)
{
    int64_t count = ir_array_count(&matrix->array);
    if (!ir_array_read(&matrix->array, 0, count, IR_STORE_F32, out, r->err))
        return ir_fail_in(r->err, "%s: '%s'", r->weights_path, matrix->name);
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(out[i]))
            return ir_fail(r->err, "%s: '%s' holds a number that is not finite", r->weights_path,
                           matrix->name);
    }
    return true;
}

/* As in peft, the config decides: matrices of a module that it leaves out are not used. */
static bool read_update(struct reader *r, int64_t layer, size_t projection)
{
    const struct lm_projection *sizes = &r->adapter->model->projections.items[projection];
    struct lora_module_name module = lora_module_name(r->adapter->model, layer, projection);
    struct peft_choice choice;
    if (!peft_choose(r->config, module.text, layer, &choice, r->err))
        return ir_fail_in(r->err, "%s", r->config_path);
    if (!choice.rank)
        return true;

    const struct ir_named_array *a = find_matrix(r, module.text, 'A', choice.rank, sizes->inputs);
    const struct ir_named_array *b =
        a ? find_matrix(r, module.text, 'B', choice.rank, sizes->outputs) : NULL;
    struct lora_update *update =
        b ? lora_adapter_add(r->adapter, layer, projection, choice.rank, r->err) : NULL;
    if (!update)
        return false;
    update->scale = choice.scale;
    float *stored = malloc((size_t)(sizes->outputs * choice.rank) * sizeof *stored);
    bool ok = (stored || ir_fail_memory(r->err)) && read_matrix(r, a, update->a) &&
              read_matrix(r, b, stored);
    if (ok)
        transpose(update->b, stored, sizes->outputs, choice.rank);
    free(stored);
    return ok;
}

static bool open_files(struct reader *r, const char *folder)
{
    r->config_path = ir_path_join(&r->scratch, folder, LORA_CONFIG_FILE);
    r->weights_path = ir_path_join(&r->scratch, folder, LORA_WEIGHTS_FILE);
    const char *pickle = ir_path_join(&r->scratch, folder, "adapter_model.bin");
    if (r->scratch.failed)
        return ir_fail_memory(r->err);
    if (ir_path_kind(folder) == IR_PATH_FOLDER && ir_path_kind(r->config_path) == IR_PATH_MISSING)
        return ir_fail(r->err, "%s is not an adapter: it has no " LORA_CONFIG_FILE, folder);
    r->config = peft_config_read(r->config_path, r->err);
    if (!r->config)
        return false;
    const char *base = json_string_value(json_object_get(r->config, "base_model_name_or_path"));
    if (base && *base)
        r->adapter->base = ir_arena_strdup(&r->adapter->arena, base);
    if (ir_path_kind(r->weights_path) == IR_PATH_MISSING && ir_path_kind(pickle) == IR_PATH_FILE)
        return ir_fail(r->err,
                       "%s is a Python pickle, which is not read; save the adapter with "
                       "safe_serialization=True",
                       pickle);
    return ir_checkpoint_add_path(&r->file, r->weights_path, r->err);
}

bool lora_adapter_read(struct lora_adapter *out, const struct lm_model *model, const char *folder,
                       struct ir_error *err)
{
    struct reader r = {.adapter = out, .err = err};
    bool ok = lora_adapter_init(out, model, err) && open_files(&r, folder) && check_names(&r);
    for (int64_t layer = 0; ok && layer < model->layers; layer++) {
        for (size_t p = 0; ok && p < model->projections.count; p++)
            ok = read_update(&r, layer, p);
    }
    if (ok && !out->rank)
        ok = ir_fail(err, "%s: 'target_modules' selects no projection of %s", r.config_path,
                     model->folder);
    json_decref(r.config);
    ir_checkpoint_fini(&r.file);
    ir_arena_fini(&r.scratch);
    return ok;
}

const char *lora_base_of(struct ir_arena *arena, const char *folder)
{
    const char *path = ir_path_join(arena, folder, LORA_CONFIG_FILE);
    const char *models = ir_path_join(arena, folder, "config.json");
    if (!path || !models || ir_path_kind(path) != IR_PATH_FILE ||
        ir_path_kind(models) != IR_PATH_MISSING)
        return NULL;
    json_t *config = ir_json_read_file(path, &(struct ir_error){0});
    const char *base = ir_json_text(config, "base_model_name_or_path");
    base = *base ? ir_arena_strdup(arena, base) : NULL;
    json_decref(config);
    return base;
}

/* Writing */

static struct ir_safetensors_item item_of(const char *name, int64_t rows, int64_t columns,
                                          const float *values)
{
    struct ir_type type = {IR_F32, 2, {rows, columns}};
    return (struct ir_safetensors_item){name, ir_tensor_borrow(&type, IR_STORE_F32, values),
                                        IR_STORE_F32};
}

static bool write_weights(const struct lora_adapter *adapter, const char *path,
                          struct ir_arena *scratch, struct ir_error *err)
{
    const struct lm_model *model = adapter->model;
    struct ir_safetensors_item *items = ir_arena_array(
        scratch, 2 * (size_t)model->layers * model->projections.count, sizeof *items);
    size_t count = 0;
    for (int64_t layer = 0; layer < model->layers; layer++) {
        for (size_t p = 0; p < model->projections.count; p++) {
            const struct lora_update *update = lora_update_at(adapter, layer, p);
            const struct lm_projection *sizes = &model->projections.items[p];
            if (!update->rank)
                continue;
            struct lora_module_name module = lora_module_name(model, layer, p);
            const char *a_name = tensor_name(scratch, module.text, 'A');
            const char *b_name = tensor_name(scratch, module.text, 'B');
            float *b = ir_arena_array(scratch, (size_t)(update->rank * sizes->outputs), sizeof *b);
            if (scratch->failed)
                return ir_fail_memory(err);
            transpose(b, update->b, update->rank, sizes->outputs);
            items[count++] = item_of(a_name, update->rank, sizes->inputs, update->a);
            items[count++] = item_of(b_name, sizes->outputs, update->rank, b);
        }
    }
    return ir_safetensors_write(path, items, count, err);
}

/* Only settings that old releases of peft know too, since they refuse any other. */
static json_t *config_of(const struct lora_adapter *adapter, double alpha, bool stabilized)
{
    const struct lm_model *model = adapter->model;
    json_t *targets = json_array();
    for (size_t p = 0; p < model->projections.count; p++) {
        if (lora_update_at(adapter, 0, p)->rank)
            targets = ir_json_with_item(targets, json_string(model->projections.items[p].name));
    }
    bool whole = alpha == floor(alpha) && fabs(alpha) <= INT32_MAX;
    return json_pack("{ss ss so sI so sb so sf ss sb sb}", "peft_type", "LORA", "task_type",
                     "CAUSAL_LM", "base_model_name_or_path",
                     adapter->base ? ir_json_from_label(adapter->base) : json_null(), "r",
                     (json_int_t)adapter->rank, "lora_alpha",
                     whole ? json_integer((json_int_t)alpha) : json_real(alpha), "use_rslora",
                     stabilized, "target_modules", targets, "lora_dropout", 0.0, "bias", "none",
                     "fan_in_fan_out", model->family->transposed, "inference_mode", true);
}

bool lora_adapter_write(const struct lora_adapter *adapter, double alpha, bool stabilized,
                        const char *folder, struct ir_error *err)
{
    struct ir_arena scratch = {0};
    json_t *config = config_of(adapter, alpha, stabilized);
    char *dump = config ? json_dumps(config, JSON_INDENT(2)) : NULL;
    const char *text = dump ? ir_arena_printf(&scratch, "%s\n", dump) : NULL;
    const char *config_path = ir_path_join(&scratch, folder, LORA_CONFIG_FILE);
    const char *weights_path = ir_path_join(&scratch, folder, LORA_WEIGHTS_FILE);
    bool ok = ((text && !scratch.failed) || ir_fail_memory(err)) &&
              write_weights(adapter, weights_path, &scratch, err) &&
              ir_file_write(config_path, text, strlen(text), err);
    free(dump);
    json_decref(config);
    ir_arena_fini(&scratch);
    return ok;
}

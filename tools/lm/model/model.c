/* Opening a model folder: what all families' configs have in common, and the checkpoint's names. */
#include "tools/lm/model/config.h"

/* A class such as LlamaForSequenceClassification has another head, and so predicts no tokens. */
static void refuse_other_tasks(struct lm_config_reader *r)
{
    const char *name = json_string_value(json_array_get(config_find(r, "architectures"), 0));
    if (name && strstr(name, "For") && !strstr(name, "ForCausalLM"))
        config_refuse(r, "architectures", r->model->family->architecture);
}

static void refuse_variants(struct lm_config_reader *r)
{
    if (config_find(r, "quantization_config"))
        config_refuse(r, "quantization_config", "weights in F32, F16 or BF16");
    if (config_find(r, "quantization"))
        config_refuse(r, "quantization", "weights in F32, F16 or BF16");
    if (json_object_size(config_find(r, "pruned_heads")))
        config_refuse(r, "pruned_heads", NULL);
    if (config_flag(r, "add_cross_attention", false))
        config_refuse(r, "add_cross_attention", NULL);
    if (!config_flag(r, "is_causal", true))
        config_refuse(r, "is_causal", NULL);
}

static void define_sizes(struct lm_config_reader *r)
{
    const struct lm_model *m = r->model;
    config_define(r, "VOCABULARY", (double)m->vocabulary);
    config_define(r, "DIM", (double)m->dim);
    config_define(r, "HIDDEN", (double)m->hidden);
    config_define(r, "LAYERS", (double)m->layers);
    config_define(r, "HEADS", (double)m->heads);
    config_define(r, "KV_HEADS", (double)m->kv_heads);
    config_define(r, "HEAD_SIZE", (double)m->head_size);
    config_define(r, "TIED", m->tied);
    config_define(r, "DEVIATION", config_positive(r, "initializer_range", 0.02));
}

/* A model with no start token has seen its texts follow an end token. */
static void read_start_id(struct lm_config_reader *r)
{
    const json_t *id = config_find(r, "bos_token_id");
    id = id ? id : config_find(r, "eos_token_id");
    id = json_is_array(id) ? json_array_get(id, 0) : id;
    if (ir_json_is_index(id, (size_t)r->model->vocabulary))
        r->model->start_id = (int32_t)json_integer_value(id);
}

/* Takes over `config`. */
static bool read_config(struct lm_model *model, json_t *config, const char *path,
                        struct ir_error *err)
{
    struct lm_config_reader r = {config, model, err, false};
    model->padding_id = -1;
    config_read_family(&r);
    if (!r.failed) {
        refuse_other_tasks(&r);
        refuse_variants(&r);
        define_sizes(&r);
        read_start_id(&r);
    }
    json_decref(config);
    return !r.failed || ir_fail_in(err, "%s", path);
}

static bool holds(struct lm_model *model, const char *name)
{
    const char *path = ir_path_join(&model->arena, model->folder, name);
    return path && ir_path_kind(path) != IR_PATH_MISSING;
}

bool lm_model_open_config(struct lm_model *out, const char *path, struct ir_error *err)
{
    *out = (struct lm_model){0};
    bool is_folder = ir_path_kind(path) == IR_PATH_FOLDER;
    out->folder =
        is_folder ? ir_arena_strdup(&out->arena, path) : ir_path_folder(&out->arena, path);
    const char *config = is_folder ? ir_path_join(&out->arena, path, "config.json") : path;
    if (!out->folder || !config)
        return ir_fail_memory(err);
    if (is_folder && !holds(out, "config.json") && holds(out, "adapter_config.json"))
        return ir_fail(err, "%s: this is an adapter; name its base model, and use --adapter", path);
    json_t *object = ir_json_read_file(config, err);
    return object && read_config(out, object, config, err);
}

bool lm_model_open_sample(struct lm_model *out, struct ir_error *err)
{
    *out = (struct lm_model){.folder = "GPT-2 124M with made-up weights"};
    json_t *config = json_pack("{ss}", "model_type", "gpt2");
    return config ? read_config(out, config, out->folder, err) : ir_fail_memory(err);
}

/* Unless a tensor has that name already. */
static bool add_alias(struct lm_model *model, const char *name, const struct ir_named_array *tensor,
                      struct ir_error *err)
{
    if (!name)
        return ir_fail_memory(err);
    if (ir_checkpoint_find(&model->checkpoint, name))
        return true;
    if (!ir_vec_push(&model->aliases, (struct lm_alias){name, tensor->name}))
        return ir_fail_memory(err);
    return ir_checkpoint_add_alias(&model->checkpoint, name, tensor, err);
}

/* A checkpoint that was saved without its head, as GPT-2's own was, lacks the body's prefix. */
static bool add_prefixes(struct lm_model *model, struct ir_error *err)
{
    const char *body = model->family->body;
    for (size_t i = 0, count = model->checkpoint.tensors.count; i < count; i++) {
        const struct ir_named_array *tensor = model->checkpoint.tensors.items[i];
        if (strncmp(tensor->name, body, strlen(body)) != 0 &&
            strcmp(tensor->name, LM_HEAD_WEIGHT) != 0 &&
            !add_alias(model, ir_arena_printf(&model->arena, "%s.%s", body, tensor->name), tensor,
                       err))
            return false;
    }
    return true;
}

/* Training an untied head changes every row of it, so the first rows tell. */
static bool start_alike(const struct ir_array *a, const struct ir_array *b)
{
    enum { COMPARED = 16384 };
    int64_t count = ir_array_count(a);
    return count == ir_array_count(b) && a->storage == b->storage &&
           memcmp(a->data, b->data,
                  (size_t)(count < COMPARED ? count : COMPARED) * ir_storage_bytes(a->storage)) ==
               0;
}

/* As in transformers, a head that differs from the embedding is used whatever the config says. */
static bool untie(struct lm_model *model, struct ir_error *err)
{
    model->tied = false;
    return ir_vec_push(&model->params, (struct lm_param){"TIED", "0"}) || ir_fail_memory(err);
}

static bool find_head(struct lm_model *model, struct ir_error *err)
{
    const struct ir_named_array *head = ir_checkpoint_find(&model->checkpoint, LM_HEAD_WEIGHT);
    if (!head && !model->tied)
        return ir_fail(err,
                       "%s: there is no '" LM_HEAD_WEIGHT "', and config.json does not set "
                       "tie_word_embeddings",
                       model->checkpoint.path);
    if (!head || !model->tied)
        return true;
    const char *name = model->family->token_table;
    const struct ir_named_array *table = ir_checkpoint_find(&model->checkpoint, name);
    if (!table)
        return add_alias(model, name, head, err);
    return start_alike(&table->array, &head->array) || untie(model, err);
}

/* Layers that the config does not count would be dropped in silence. */
static bool check_layer_count(struct lm_model *model, struct ir_error *err)
{
    for (int64_t layer = model->layers - 1; layer <= model->layers; layer++) {
        const char *name =
            lm_projection_weight(&model->arena, model, layer, &model->projections.items[0]);
        if (!name)
            return ir_fail_memory(err);
        bool found = ir_checkpoint_find(&model->checkpoint, name) != NULL;
        if (found != (layer < model->layers))
            return ir_fail(err, "%s: config.json counts %lld layers, but there is %s tensor '%s'",
                           model->checkpoint.path, (long long)model->layers, found ? "a" : "no",
                           name);
    }
    return true;
}

bool lm_model_open(struct lm_model *out, const char *folder, struct ir_error *err)
{
    *out = (struct lm_model){0};
    if (ir_path_kind(folder) == IR_PATH_FILE)
        return ir_fail(err, "%s: this is a file; name the folder that holds config.json", folder);
    if (!lm_model_open_config(out, folder, err))
        return false;
    if (!holds(out, "model.safetensors") && !holds(out, "model.safetensors.index.json") &&
        (holds(out, "pytorch_model.bin") || holds(out, "pytorch_model.bin.index.json")))
        return ir_fail(err,
                       "%s: pytorch_model.bin is not implemented; load the model in transformers, "
                       "and write it as safetensors with save_pretrained",
                       folder);
    return ir_checkpoint_add_path(&out->checkpoint, folder, err) && add_prefixes(out, err) &&
           find_head(out, err) && check_layer_count(out, err);
}

void lm_model_close(struct lm_model *model)
{
    free(model->params.items);
    free(model->projections.items);
    free(model->aliases.items);
    ir_checkpoint_fini(&model->checkpoint);
    ir_arena_fini(&model->arena);
    *model = (struct lm_model){0};
}

const char *lm_projection_weight(struct ir_arena *arena, const struct lm_model *model,
                                 int64_t layer, const struct lm_projection *projection)
{
    return ir_arena_printf(arena, "%s.%lld.%s.weight", model->family->layer_prefix,
                           (long long)layer, projection->name);
}

const char *lm_head_weight(const struct lm_model *model)
{
    return model->tied ? model->family->token_table : LM_HEAD_WEIGHT;
}

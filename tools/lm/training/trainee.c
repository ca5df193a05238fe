#include "tools/lm/training/trainee.h"

#include <stdlib.h>

/* Files are named one by one, since a config may share its folder with the training data. */
static const char *const model_files[] = {"generation_config.json", "LICENSE", "NOTICE"};
static const char *const tokenizer_files[] = {
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "added_tokens.json",
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
};

bool trainee_init(struct trainee *out, const struct origin *origin, struct trainer_options options,
                  const struct lora_tuning_options *lora, struct ir_error *err)
{
    *out = (struct trainee){.origin = origin};
    if (lora->rank && !(out->tuning = lora_tuning_create(&origin->model, lora, err)))
        return false;
    options.adapter = out->tuning ? lora_tuning_adapter(out->tuning) : NULL;
    if (!(out->trainer = trainer_create(&origin->model, &options, err)))
        return false;
    if (out->tuning)
        lora_tuning_initialize(out->tuning, out->trainer, options.seed);
    return true;
}

void trainee_fini(struct trainee *trainee)
{
    trainer_destroy(trainee->trainer);
    lora_tuning_destroy(trainee->tuning);
    *trainee = (struct trainee){0};
}

struct destination {
    const char *folder;
    struct ir_arena arena;
    struct ir_error *err;
};

static bool write_weights(struct destination *to, const struct trainer *trainer)
{
    size_t count = trainer_tensor_count(trainer);
    struct ir_safetensors_item *items = ir_arena_array(&to->arena, count, sizeof *items);
    const char *path = ir_path_join(&to->arena, to->folder, "model.safetensors");
    if (!items || !path)
        return ir_fail_memory(to->err);
    for (size_t i = 0; i < count; i++) {
        const struct trainer_tensor *tensor = trainer_tensor(trainer, i);
        items[i] = (struct ir_safetensors_item){
            tensor->name, ir_tensor_borrow(&tensor->type, IR_STORE_F32, tensor->values),
            IR_STORE_F32};
    }
    return ir_safetensors_write(path, items, count, to->err);
}

/* The weights are fp32 now, whatever they were. transformers 5 renamed the key that says so. */
static bool write_config(struct destination *to, const struct origin *origin)
{
    json_t *config = json_copy(origin->config);
    config =
        ir_json_with(config, "architectures", json_pack("[s]", origin->model.family->architecture));
    config = ir_json_with(config, "torch_dtype", json_string("float32"));
    config = ir_json_with(config, "dtype", json_string("float32"));
    /* Where a Qwen config leaves this out, transformers takes 32, whatever the heads. */
    if (origin->model.is_rotary)
        config = ir_json_with(config, "num_key_value_heads", json_integer(origin->model.kv_heads));
    char *text = config ? json_dumps(config, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) : NULL;
    const char *lines = text ? ir_arena_printf(&to->arena, "%s\n", text) : NULL;
    const char *path = ir_path_join(&to->arena, to->folder, "config.json");
    free(text);
    json_decref(config);
    return lines && path ? ir_file_write(path, lines, strlen(lines), to->err)
                         : ir_fail_memory(to->err);
}

static bool copy_once(struct destination *to, const char *folder, const char *name)
{
    const char *source = ir_path_join(&to->arena, folder, name);
    const char *target = ir_path_join(&to->arena, to->folder, name);
    if (!source || !target)
        return ir_fail_memory(to->err);
    if (ir_path_kind(source) != IR_PATH_FILE || ir_path_kind(target) != IR_PATH_MISSING)
        return true;
    struct ir_file file;
    bool ok = ir_file_map(&file, source, to->err) &&
              ir_file_write(target, file.bytes, file.size_bytes, to->err);
    ir_file_close(&file);
    return ok;
}

bool trainee_export(const struct trainee *trainee, const char *base, const char *folder,
                    struct ir_error *err)
{
    if (trainee->tuning)
        return lora_tuning_export(trainee->tuning, trainee->trainer, base, folder, err);
    const struct origin *origin = trainee->origin;
    struct destination to = {.folder = folder, .err = err};
    bool ok = true;
    for (size_t i = 0; ok && i < IR_COUNT_OF(model_files); i++)
        ok = copy_once(&to, origin->model.folder, model_files[i]);
    for (size_t i = 0; ok && i < IR_COUNT_OF(tokenizer_files); i++)
        ok = copy_once(&to, origin->tokenizer_folder, tokenizer_files[i]);
    ok = ok && write_weights(&to, trainee->trainer) && write_config(&to, origin);
    ir_arena_fini(&to.arena);
    return ok;
}

#include "tools/lm/training/origin.h"

#include "tools/lm/hub/hub.h"

#include <stdlib.h>

enum { SAMPLE_BYTES = 4096, SAMPLES = 512 };

/* Samples tell one model from another without reading gigabytes at each restart. */
static void digest_samples(struct ir_digester *digester, const struct ir_file *file)
{
    if (file->size_bytes <= (size_t)SAMPLES * SAMPLE_BYTES) {
        ir_digester_add(digester, file->bytes, file->size_bytes);
        return;
    }
    for (size_t i = 0; i < SAMPLES; i++)
        ir_digester_add(digester, file->bytes + file->size_bytes / SAMPLES * i, SAMPLE_BYTES);
}

static bool take_digest(struct origin *origin, struct ir_error *err)
{
    struct ir_digester *digester = ir_digester_create();
    char *config =
        json_dumps(origin->config, JSON_SORT_KEYS | JSON_COMPACT | JSON_REAL_PRECISION(17));
    bool ok = digester && config;
    if (ok) {
        ir_digester_add(digester, config, strlen(config));
        for (size_t i = 0; i < origin->model.checkpoint.files.count; i++)
            digest_samples(digester, &origin->model.checkpoint.files.items[i]);
        origin->digest = ir_digester_result(digester);
    }
    free(config);
    ir_digester_destroy(digester);
    return ok || ir_fail_memory(err);
}

static bool open_model(struct origin *origin, const char *name, bool scratch, struct ir_error *err)
{
    struct ir_arena arena = {0};
    bool is_config = scratch && ir_path_kind(name) == IR_PATH_FILE;
    const char *path = is_config ? name : hub_resolve(&arena, name, HUB_MODEL, err);
    bool ok = path && (scratch ? lm_model_open_config(&origin->model, path, err)
                               : lm_model_open(&origin->model, path, err));
    const char *config = is_config ? name : ir_path_join(&arena, path, "config.json");
    ok = ok && (config || ir_fail_memory(err)) && (origin->config = ir_json_read_file(config, err));
    ir_arena_fini(&arena);
    return ok;
}

static const char *find_tokenizer(struct origin *origin, const char *name, struct ir_error *err)
{
    struct ir_arena *arena = &origin->model.arena;
    if (!name)
        return origin->model.folder;
    if (ir_path_kind(name) != IR_PATH_FILE || strcmp(ir_path_name(name), "tokenizer.json") != 0)
        return hub_resolve(arena, name, HUB_TOKENIZER, err);
    const char *folder = ir_path_folder(arena, name);
    if (!folder)
        ir_error_set(err, "out of memory");
    return folder;
}

bool origin_open(struct origin *out, const char *model, const char *tokenizer, bool scratch,
                 struct ir_error *err)
{
    *out = (struct origin){.end_id = -1};
    return open_model(out, model, scratch, err) && take_digest(out, err) &&
           (out->tokenizer_folder = find_tokenizer(out, tokenizer, err));
}

void origin_close(struct origin *origin)
{
    conventions_fini(&origin->conventions);
    tokenizer_close(origin->tokenizer);
    json_decref(origin->config);
    lm_model_close(&origin->model);
    *origin = (struct origin){0};
}

bool origin_has_tokenizer(struct origin *origin)
{
    const char *path =
        ir_path_join(&origin->model.arena, origin->tokenizer_folder, "tokenizer.json");
    return path && ir_path_kind(path) != IR_PATH_MISSING;
}

static int64_t models_end_id(const struct origin *origin)
{
    const json_t *id = json_object_get(origin->config, "eos_token_id");
    if (json_is_array(id))
        id = json_array_get(id, 0);
    return json_is_integer(id) ? json_integer_value(id) : -1;
}

bool origin_open_tokenizer(struct origin *origin, bool as_at_first, struct ir_error *err)
{
    if (origin->tokenizer)
        return true;
    if (!origin_has_tokenizer(origin))
        return ir_fail(err,
                       "%s: there is no tokenizer.json, which text needs; give --tokenizer, or "
                       "ids in a .bin file",
                       origin->tokenizer_folder);
    const char *folder = origin->tokenizer_folder;
    struct conventions *conventions = &origin->conventions;
    origin->tokenizer =
        as_at_first ? tokenizer_open_unamended(folder, err) : tokenizer_open(folder, err);
    if (!origin->tokenizer || !conventions_read(conventions, folder, origin->tokenizer, err))
        return false;
    int64_t id = !conventions->end_ids.count ? models_end_id(origin)
                 : as_at_first               ? conventions->end_ids.items[0]
                                             : conventions->end_id;
    origin->end_id = id >= 0 && id < origin->model.vocabulary ? (int32_t)id : -1;
    return true;
}

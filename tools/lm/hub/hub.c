/* The cache keeps "owner/name" in models--owner--name, where refs/REVISION holds a commit and
 * snapshots/COMMIT is that commit's folder. */
#include "tools/lm/hub/hub.h"

#include "ir/format/foreign.h"
#include "ir/format/json.h"
#include "ir/support/file.h"

#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

enum { MAX_PATTERNS = 8 };

static const struct {
    const char *required[3];
    const char *patterns[MAX_PATTERNS + 1];
} needs[] = {
    [HUB_TOKENIZER] = {{"tokenizer.json"},
                       {"config.json", "tokenizer.json", "tokenizer_config.json",
                        "special_tokens_map.json", "chat_template.jinja"}},
    [HUB_MODEL] = {{"config.json", "tokenizer.json"},
                   {"config.json", "generation_config.json", "tokenizer.json",
                    "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
                    "model*.safetensors", "model.safetensors.index.json"}},
    [HUB_ADAPTER] = {{"adapter_config.json", "adapter_model.safetensors"},
                     {"adapter_config.json", "adapter_model.safetensors"}},
};

struct repository {
    struct ir_arena *arena;
    const char *name, *revision;
    enum hub_need need;
};

/* Whether the text is at most `max_parts` plain words with slashes between. None can pass for a
 * flag, or lead out of the cache. */
static bool is_hub_word(const char *text, int max_parts)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    if (!length || *text == '-' || *text == '.' || max_parts < 1)
        return false;
    return !text[length] || (text[length] == '/' && is_hub_word(text + length + 1, max_parts - 1));
}

static const char *cache_folder(struct ir_arena *arena)
{
    static const char *const places[][2] = {
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    const char *home = getenv("HOME");
    for (size_t i = 0; i < IR_COUNT_OF(places); i++) {
        const char *value = getenv(places[i][0]);
        if (!value || !*value)
            continue;
        bool in_home = home && strncmp(value, "~/", 2) == 0;
        return ir_arena_printf(arena, "%s%s%s", in_home ? home : "", value + in_home, places[i][1]);
    }
    return NULL;
}

static bool has_file(struct ir_arena *arena, const char *folder, const char *name)
{
    const char *path = name ? ir_path_join(arena, folder, name) : NULL;
    return path && ir_path_kind(path) == IR_PATH_FILE;
}

/* A download that was cut short may have left some shards out. */
static bool has_weights(struct ir_arena *arena, const char *folder)
{
    if (has_file(arena, folder, "model.safetensors"))
        return true;
    const char *path = ir_path_join(arena, folder, "model.safetensors.index.json");
    json_t *index = path ? ir_json_read_file(path, &(struct ir_error){0}) : NULL;
    json_t *shards = json_object_get(index, "weight_map");
    bool complete = shards != NULL;
    for (void *at = json_object_iter(shards); at; at = json_object_iter_next(shards, at))
        complete &= has_file(arena, folder, json_string_value(json_object_iter_value(at)));
    json_decref(index);
    return complete;
}

/* The first thing that is needed and not there, or NULL. */
static const char *missing_from(const struct repository *repository, const char *folder)
{
    for (const char *const *name = needs[repository->need].required; *name; name++) {
        if (!has_file(repository->arena, folder, *name))
            return *name;
    }
    bool lacks_weights = repository->need == HUB_MODEL && !has_weights(repository->arena, folder);
    return lacks_weights ? "weights in safetensors" : NULL;
}

/* Where the revision is, or would be. A revision with no ref is a commit. */
static const char *snapshot_folder(const struct repository *repository)
{
    struct ir_arena *arena = repository->arena;
    const char *name = repository->name, *slash = strchr(name, '/');
    const char *entry =
        slash ? ir_arena_printf(arena, "models--%.*s--%s", (int)(slash - name), name, slash + 1)
              : ir_arena_printf(arena, "models--%s", name);
    const char *root = ir_path_join(arena, cache_folder(arena), entry);
    const char *commit = repository->revision;
    const char *ref = ir_path_join(arena, ir_path_join(arena, root, "refs"), commit);
    struct ir_file file;
    if (ref && ir_file_read(&file, ref, &(struct ir_error){0})) {
        commit = ir_arena_strndup(arena, file.bytes, strspn(file.bytes, NAME_CHARACTERS));
        ir_file_close(&file);
    }
    return ir_path_join(arena, ir_path_join(arena, root, "snapshots"), commit);
}

/* Returns 0 or an errno. */
static int run(const char *const *argv, int *out_status)
{
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    /* Our stdin may hold the prompt, and our stdout is for results. */
    pid_t pid;
    if (!(failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", 0, 0)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO)))
        failure = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!failure && waitpid(pid, out_status, 0) < 0)
        failure = errno == EINTR ? 0 : errno;
    return failure;
}

enum { MAX_ARGUMENTS = 2 * MAX_PATTERNS + 6 };

/* Today's client wants --include before each pattern. Those before version 1, which come with the
 * name huggingface-cli, want it once. */
static void spell_command(const struct repository *repository, bool old_client, const char **argv)
{
    *argv++ = old_client ? "huggingface-cli" : "hf";
    *argv++ = "download";
    *argv++ = repository->name;
    if (strcmp(repository->revision, "main") != 0) {
        *argv++ = "--revision";
        *argv++ = repository->revision;
    }
    const char *const *patterns = needs[repository->need].patterns;
    for (size_t i = 0; patterns[i]; i++) {
        if (i == 0 || !old_client)
            *argv++ = "--include";
        *argv++ = patterns[i];
    }
    *argv = NULL;
}

static bool fail_with_command(const struct repository *repository, const char *advice,
                              struct ir_error *err)
{
    const char *argv[MAX_ARGUMENTS];
    spell_command(repository, false, argv);
    struct ir_text command = {0};
    for (const char **word = argv; *word; word++)
        ir_text_printf(&command, strchr(*word, '*') ? " '%s'" : " %s", *word);
    ir_error_set(err, "%s is neither a folder nor in the Hugging Face cache%s\n %s",
                 repository->name, advice, ir_text_string(&command));
    ir_text_fini(&command);
    return false;
}

static const char *complete_snapshot(const struct repository *repository)
{
    const char *folder = snapshot_folder(repository);
    return folder && !missing_from(repository, folder) ? folder : NULL;
}

static bool fetch(const struct repository *repository, struct ir_error *err)
{
    bool ran = false;
    for (int old_client = 0; old_client < 2; old_client++) {
        const char *argv[MAX_ARGUMENTS];
        spell_command(repository, old_client, argv);
        int status = 0;
        if (run(argv, &status) != 0)
            continue;
        if (status != 0 && !ran)
            return fail_with_command(repository, ", and this command failed to fetch it:", err);
        if (complete_snapshot(repository))
            return true;
        ran = true;
    }
    if (!ran)
        return fail_with_command(
            repository, ". Fetch it with the client of 'pip install huggingface_hub':", err);
    const char *folder = snapshot_folder(repository);
    return ir_fail(err, "%s has no %s", repository->name,
                   folder ? missing_from(repository, folder) : "place in a cache; set HF_HOME");
}

const char *hub_resolve(struct ir_arena *arena, const char *name, enum hub_need need,
                        struct ir_error *err)
{
    enum ir_path_kind kind = ir_path_kind(name);
    /* A model's folder may hold other things too, such as the adapter that was fused into it. */
    bool is_whole = kind == IR_PATH_FOLDER && has_file(arena, name, needs[need].required[0]) &&
                    (need != HUB_ADAPTER || has_file(arena, name, needs[need].required[1]));
    if (!is_whole && !ir_check_not_foreign(name, err))
        return NULL;
    if (kind == IR_PATH_FOLDER)
        return name;
    const char *at = strchr(name, '@');
    struct repository repository = {arena, ir_arena_strndup(arena, name, strcspn(name, "@")),
                                    at ? at + 1 : "main", need};
    if (!repository.name)
        ir_error_set(err, "out of memory");
    else if (kind != IR_PATH_MISSING)
        ir_error_set(err, "%s: this is a file; give the folder that holds the model", name);
    else if (!is_hub_word(repository.name, 2) || !is_hub_word(repository.revision, 3))
        ir_error_set(err, "%s: no such folder", name);
    else if (complete_snapshot(&repository) || fetch(&repository, err))
        return snapshot_folder(&repository);
    return NULL;
}

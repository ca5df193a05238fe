/* anelm cache list|clear */
#include "tools/lm/cache/cache.h"
#include "ir/support/file.h"
#include "tools/anelm/commands.h"

#include <stdio.h>
#include <sys/stat.h>

static double mebibytes_under(struct ir_arena *arena, const char *path)
{
    struct stat status;
    if (!path || lstat(path, &status) != 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return (double)status.st_size / (1 << 20);
    double total = 0;
    struct ir_error ignored;
    const char **names;
    for (bool ok = ir_list_folder(arena, path, &names, &ignored); ok && *names; names++)
        total += mebibytes_under(arena, ir_path_join(arena, path, *names));
    return total;
}

static const char *entries(int count)
{
    return count == 1 ? "entry" : "entries";
}

static void print_entry(const char *folder, double size_mib)
{
    json_t *description = cache_read_description(folder);
    const char *model = json_string_value(json_object_get(description, "model"));
    const char *compress = ir_json_text(description, "compress");
    printf("%.8s  %8.1f  %7.0f  %s%s%s\n", ir_path_name(folder), size_mib,
           json_number_value(json_object_get(description, "capacity")),
           model ? model : "(unfinished or damaged)", *compress ? "  " : "", compress);
    json_decref(description);
}

static int list(struct ir_arena *arena, const char *root, const char **folders)
{
    if (*folders)
        printf("%-8s  %8s  %7s  %s\n", "key", "MiB", "context", "model");
    double total_mib = 0;
    int count = 0;
    for (; folders[count]; count++) {
        double size_mib = mebibytes_under(arena, folders[count]);
        print_entry(folders[count], size_mib);
        total_mib += size_mib;
    }
    printf("%d %s, %.1f MiB, in %s\n", count, entries(count), total_mib, root);
    return CLI_SUCCESS;
}

static int clear(struct ir_arena *arena, const char *root, const char **folders)
{
    double freed_mib = 0;
    int removed = 0, kept = 0;
    for (; *folders; folders++) {
        double size_mib = mebibytes_under(arena, *folders);
        bool gone = cache_remove(*folders);
        freed_mib += gone ? size_mib : 0;
        removed += gone;
        kept += !gone;
    }
    printf("removed %d %s, %.1f MiB, from %s\n", removed, entries(removed), freed_mib, root);
    if (kept)
        printf("kept %d %s, in use or read-only\n", kept, entries(kept));
    return CLI_SUCCESS;
}

static int act(const struct cli_command *command, int argc, char **argv,
               int (*action)(struct ir_arena *arena, const char *root, const char **folders))
{
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, NULL, &arguments)) {
        struct ir_error err;
        const char *root = cache_root(&arguments.arena, &err), **folders;
        arguments.exit_code = root && cache_list(&arguments.arena, &folders, &err)
                                  ? action(&arguments.arena, root, folders)
                                  : cli_error(command->name, "%s", err.message);
    }
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

static int run_list(const struct cli_command *command, int argc, char **argv)
{
    return act(command, argc, argv, list);
}

static int run_clear(const struct cli_command *command, int argc, char **argv)
{
    return act(command, argc, argv, clear);
}

static const struct cli_command list_command = {
    .name = "anelm cache list",
    .summary = "Shows the compiled models.",
    .run = run_list,
};

static const struct cli_command clear_command = {
    .name = "anelm cache clear",
    .summary = "Removes the compiled models that are not in use.",
    .run = run_clear,
};

static const struct cli_command *const commands[] = {&list_command, &clear_command, NULL};

const struct cli_command cache_command = {
    .name = "anelm cache",
    .summary = "Lists or clears the cache of compiled models.",
    .commands = commands,
};

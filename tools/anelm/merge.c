/* anelm merge: writes the model that a base model and an adapter make together. */
#include "tools/lm/lora/merge.h"
#include "tools/anelm/commands.h"
#include "tools/lm/hub/hub.h"

#include <stdio.h>

struct options {
    const char *output;
    double scale;
};

static const struct cli_flag flags[] = {
    {"-o, --output", "DIR", CLI_STRING, offsetof(struct options, output),
     "The model folder to write. It must be new or empty."},
    {"--adapter-scale", "X", CLI_REAL, offsetof(struct options, scale),
     "Multiplies the adapter's effect (default 1)."},
    {0},
};

static bool merge(struct cli_arguments *arguments, const struct options *options,
                  struct ir_error *err)
{
    const char *const *names = arguments->operands.items;
    struct lm_model model = {0};
    struct lora_adapter adapter = {0};
    const char *base = hub_resolve(&arguments->arena, names[0], HUB_MODEL, err);
    const char *folder = base ? hub_resolve(&arguments->arena, names[1], HUB_ADAPTER, err) : NULL;
    bool ok = folder && lm_model_open(&model, base, err) &&
              lora_adapter_read(&adapter, &model, folder, err) &&
              lora_merge(&adapter, options->scale, options->output, err);
    lora_adapter_fini(&adapter);
    lm_model_close(&model);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {.scale = 1};
    struct cli_arguments arguments;
    struct ir_error err;
    int code = CLI_SUCCESS;
    if (!cli_parse(command, argc, argv, &options, &arguments))
        code = arguments.exit_code;
    else if (!options.output || !*options.output)
        code = cli_usage_error(command->name, "name the folder to write with -o DIR");
    else if (!merge(&arguments, &options, &err))
        code = cli_error(command->name, "%s", err.message);
    else
        fprintf(stderr, "wrote %s\n", options.output);
    ir_arena_fini(&arguments.arena);
    return code;
}

const struct cli_command merge_command = {
    .name = "anelm merge",
    .operands = "MODEL ADAPTER -o DIR",
    .summary = "Folds an adapter into a model's weights.",
    .min_operands = 2,
    .max_operands = 2,
    .groups = (const struct cli_group[]){{"Options", flags}, {0}},
    .run = run,
};

/* anelm serve: OpenAI's API for one model and its adapters. */
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/open.h"
#include "tools/anelm/serve/answer.h"
#include "tools/anelm/serve/http.h"
#include "tools/anelm/serve/listen.h"

#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MAX_QUEUE 4096

struct options {
    struct open_options open;
    struct access_policy policy;
    int64_t port, queue;
    const char *name;
    bool model_sampling;
};

#define FIELD(name) offsetof(struct options, name)

static const struct cli_flag flags[] = {
    {"--host", "ADDRESS", CLI_STRING, FIELD(policy.host),
     "Where to listen; by default 127.0.0.1, which only this machine can reach."},
    {"--port", "N", CLI_COUNT, FIELD(port), "8080 by default; 0 takes any that is free."},
    {"--api-key", "KEY", CLI_STRING, FIELD(policy.api_key),
     "Refuse requests that lack this key. ANELM_API_KEY does the same."},
    {"--allow-host", "NAME", CLI_LIST, FIELD(policy.allowed_hosts),
     "Answer to this name in the Host header too."},
    {"--allow-origin", "ORIGIN", CLI_LIST, FIELD(policy.allowed_origins),
     "Let web pages of this origin, such as http://localhost:3000, use the server."},
    {"--queue", "N", CLI_COUNT, FIELD(queue), "How many requests may wait; 64 by default."},
    {"--name", "ID", CLI_STRING, FIELD(name), "What requests call the model; by default MODEL."},
    {"--model-sampling", NULL, CLI_SWITCH, FIELD(model_sampling),
     "Take what a request leaves unsaid from the model's generation_config.json."},
    TEMPLATE_FLAG,
    {0},
};

static atomic_bool stopping;

static void stop(int signal_number)
{
    stopping = true;
    (void)signal(signal_number, SIG_DFL); /* A second one ends the process at once. */
}

/* MODEL may be the folder of an adapter, which then comes first, and is what its name stands for.
 */
static bool list_models(struct catalog *catalog, const struct opened_model *opened,
                        const struct options *options, const char *id, struct ir_arena *arena)
{
    size_t count = 1;
    while (anelm_adapter_name(opened->model, count))
        count++;
    if (!(catalog->models = ir_arena_array(arena, count + 1, sizeof *catalog->models)))
        return false;
    bool is_adapter = count - 1 > options->open.adapters.count;
    catalog->models[catalog->count++] =
        (struct served_model){id, anelm_adapter_name(opened->model, is_adapter)};
    for (size_t i = !is_adapter; i < count; i++) {
        const char *name = anelm_adapter_name(opened->model, i);
        if (!is_adapter || i != 1 || strcmp(name, id) != 0)
            catalog->models[catalog->count++] = (struct served_model){name, name};
    }
    return true;
}

static bool check_ids(const struct catalog *catalog, struct ir_error *err)
{
    for (size_t i = 1; i < catalog->count; i++)
        if (strcmp(catalog->models[i].id, catalog->models->id) == 0)
            return ir_fail(
                err, "the model and an adapter are both called '%s'; give the model another --name",
                catalog->models->id);
    return true;
}

static void announce(const char *command, int fd, const struct options *options)
{
    struct local_address own = socket_address(fd);
    bool is_ipv6 = strchr(own.host, ':') != NULL;
    if (!options->policy.api_key && !ir_has_prefix(own.host, "127.") &&
        strcmp(own.host, "::1") != 0)
        fprintf(stderr,
                "%s: warning: with no --api-key, anyone who can reach %s can use the model\n",
                command, own.host);
    fprintf(stderr, "%s: listening on http://%s%s%s:%s/v1\n", command, is_ipv6 ? "[" : "", own.host,
            is_ipv6 ? "]" : "", own.port);
}

/* Takes over the socket. The model runs on this thread. */
static bool answer_until_stopped(const struct opened_model *opened, const struct options *options,
                                 const struct catalog *catalog, int fd, struct ir_error *err)
{
    struct queue queue = QUEUE_INIT((size_t)options->queue);
    struct http_server server = {&options->policy, catalog, &queue, NULL};
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGINT, stop);
    (void)signal(SIGTERM, stop);
    if (!http_start(&server, fd))
        return ir_fail(err, "cannot start the HTTP server");
    announce(opened->command, fd, options);
    struct answerer answerer = {opened->model, &queue, &stopping, 0};
    while (!stopping) {
        struct job *job = queue_take(&queue);
        if (job)
            answer_job(&answerer, job);
    }
    queue_close(&queue);
    http_stop(&server);
    return true;
}

/* The port is taken ahead of the compile, so that one in use is an error at once. */
static bool serve(const char *command, const struct options *options, const char *name,
                  struct ir_arena *arena, struct ir_error *err)
{
    struct opened_model opened = {.command = command, .options = &options->open};
    struct catalog catalog = {.sampling = anelm_default_request().sampling, .started = time(NULL)};
    int fd = -1;
    bool ok =
        open_files(&opened, name, err) &&
        (list_models(&catalog, &opened, options, options->name ? options->name : name, arena) ||
         ir_fail_memory(err)) &&
        check_ids(&catalog, err) &&
        (fd = socket_listen(options->policy.host, (int)options->port, err)) >= 0 &&
        open_session(&opened, err);
    if (ok && options->model_sampling)
        catalog.sampling = *opened.info->suggested;
    if (ok)
        ok = answer_until_stopped(&opened, options, &catalog, fd, err);
    else if (fd >= 0)
        close(fd);
    open_close(&opened);
    return ok;
}

static int check_usage(const char *command, const struct options *options)
{
    if (options->port > UINT16_MAX)
        return cli_usage_error(command, "--port must be at most %d", UINT16_MAX);
    if (options->queue < 1 || options->queue > MAX_QUEUE)
        return cli_usage_error(command, "--queue must be from 1 to %d", MAX_QUEUE);
    if (options->policy.api_key && !*options->policy.api_key)
        return cli_usage_error(command, "the API key is empty");
    return CLI_SUCCESS;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {.open = OPEN_DEFAULTS,
                              .policy = {.host = "127.0.0.1", .api_key = getenv("ANELM_API_KEY")},
                              .port = 8080,
                              .queue = 64};
    struct cli_arguments arguments;
    struct ir_error err;
    bool parsed = cli_parse(command, argc, argv, &options, &arguments);
    int status = parsed ? check_usage(command->name, &options) : arguments.exit_code;
    if (parsed && status == CLI_SUCCESS &&
        !serve(command->name, &options, arguments.operands.items[0], &arguments.arena, &err))
        status = cli_error(command->name, "%s", err.message);
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {{"Server", flags}, {"Model", open_flags}, {0}};

const struct cli_command serve_command = {
    .name = "anelm serve",
    .operands = "MODEL",
    .summary = "Serves a model and its adapters over OpenAI's HTTP API.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};

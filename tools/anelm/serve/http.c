#include "tools/anelm/serve/http.h"

#include "ir/format/json.h"
#include "tools/anelm/serve/listen.h"

#include <microhttpd.h>
#include <stdlib.h>

#define IDLE_SECONDS 60
#define SPARE_CONNECTIONS 256 /* Beyond those in the queue. */

/* A client that is still sending may never see a refusal, so we let it finish, up to this size. */
#define MAX_DISCARDED_BYTES (16 * (uint64_t)HTTP_MAX_BODY_BYTES)

/* One request and its response. */
struct exchange {
    struct http_server *server;
    struct MHD_Connection *connection;
    const char *origin; /* If it has one, and that is allowed. */
    struct refusal refusal;
    struct ir_text body;
    uint64_t received_bytes;
    struct job job;
};

static const char *header(const struct exchange *x, const char *name)
{
    return MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);
}

static int socket_of(const struct exchange *x)
{
    return MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* Takes the response over, which may be NULL for want of memory. */
static enum MHD_Result respond(struct exchange *x, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    if (type)
        MHD_add_response_header(response, "Content-Type", type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (x->origin)
        MHD_add_response_header(response, "Access-Control-Allow-Origin", x->origin);
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = MHD_queue_response(x->connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_text(struct exchange *x, unsigned status, struct ir_text *json)
{
    return respond(x, status, "application/json",
                   json->failed ? NULL
                                : MHD_create_response_from_buffer(json->length, json->bytes,
                                                                  MHD_RESPMEM_MUST_COPY));
}

static enum MHD_Result respond_json(struct exchange *x, unsigned status, json_t *value)
{
    struct ir_text text = {0};
    ir_json_append(&text, value);
    ir_text_putc(&text, '\n');
    enum MHD_Result result = respond_text(x, status, &text);
    ir_text_fini(&text);
    return result;
}

static enum MHD_Result respond_refusal(struct exchange *x, const struct refusal *refusal)
{
    return respond_json(x, refusal->status, refusal_json(refusal));
}

/* False if the client has left. The wait is ours, so it does not count as the client's idleness. */
static bool await_news(struct exchange *x)
{
    bool present = true;
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    while (present && !queue_poll(x->server->queue, &x->job))
        present = !socket_has_closed(socket_of(x));
    MHD_set_connection_option(x->connection, MHD_CONNECTION_OPTION_TIMEOUT, (unsigned)IDLE_SECONDS);
    return present;
}

static ssize_t read_events(void *user, uint64_t position, char *buffer, size_t room_bytes)
{
    (void)position;
    struct exchange *x = user;
    if (!await_news(x))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t count = queue_read(x->server->queue, &x->job, buffer, room_bytes);
    return count ? (ssize_t)count : MHD_CONTENT_READER_END_OF_STREAM;
}

/* The status waits for the first token, so that a prompt which is too long still gets a 400. */
static enum MHD_Result complete(struct exchange *x, bool is_chat)
{
    struct job *job = &x->job;
    bool queued = request_read(&job->request, is_chat, x->server->catalog, ir_text_string(&x->body),
                               x->body.length, &x->refusal) &&
                  queue_add(x->server->queue, job, &x->refusal);
    ir_text_fini(&x->body);
    if (!queued)
        return respond_refusal(x, &x->refusal);
    if (!await_news(x))
        return MHD_NO;
    if (job->refusal.status)
        return respond_refusal(x, &job->refusal);
    if (job->request.streams)
        return respond(
            x, MHD_HTTP_OK, "text/event-stream",
            MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 16384, read_events, x, NULL));
    queue_withdraw(x->server->queue, job); /* The whole answer comes in one write. */
    return respond_text(x, MHD_HTTP_OK, &job->output);
}

static json_t *describe_model(const struct catalog *catalog, const struct served_model *model)
{
    return json_pack("{so ss sI ss}", "id", json_from_bytes(model->id, strlen(model->id)), "object",
                     "model", "created", (json_int_t)catalog->started, "owned_by", "anelm");
}

/* `id` is empty for the list of them all. */
static enum MHD_Result show_models(struct exchange *x, const char *id)
{
    const struct catalog *catalog = x->server->catalog;
    if (*id) {
        const struct served_model *model = catalog_find(catalog, id, &x->refusal);
        return model ? respond_json(x, MHD_HTTP_OK, describe_model(catalog, model))
                     : respond_refusal(x, &x->refusal);
    }
    json_t *models = json_array();
    for (size_t i = 0; i < catalog->count; i++)
        models = ir_json_with_item(models, describe_model(catalog, &catalog->models[i]));
    return respond_json(x, MHD_HTTP_OK, json_pack("{ss so}", "object", "list", "data", models));
}

/* A browser asks this, with no key, before it lets a page of another origin send a request. */
static enum MHD_Result allow_preflight(struct exchange *x)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(0, "", MHD_RESPMEM_PERSISTENT);
    const char *wanted = header(x, "Access-Control-Request-Headers");
    if (response)
        MHD_add_response_header(response, "Access-Control-Allow-Methods", "GET, POST");
    if (response && wanted)
        MHD_add_response_header(response, "Access-Control-Allow-Headers", wanted);
    return respond(x, MHD_HTTP_NO_CONTENT, NULL, response);
}

static enum MHD_Result route(struct exchange *x, const char *method, const char *path)
{
    static const char models[] = "/v1/models";
    const char *rest = ir_has_prefix(path, models) ? path + strlen(models) : NULL;
    bool is_chat = strcmp(path, "/v1/chat/completions") == 0;
    bool completes = is_chat || strcmp(path, "/v1/completions") == 0;
    const char *wanted = completes ? "POST" : "GET";
    if (!completes && !(rest && strchr("/", *rest)))
        refuse(&x->refusal, MHD_HTTP_NOT_FOUND, "unknown_url",
               "there is no '%.200s'; this server has /v1/models, /v1/chat/completions and "
               "/v1/completions",
               path);
    else if (strcmp(method, "OPTIONS") == 0)
        return allow_preflight(x);
    else if (strcmp(method, wanted) != 0)
        refuse(&x->refusal, MHD_HTTP_METHOD_NOT_ALLOWED, NULL, "%.200s takes %s", path, wanted);
    else
        return completes ? complete(x, is_chat) : show_models(x, rest + (*rest == '/'));
    return respond_refusal(x, &x->refusal);
}

static void check_size(struct exchange *x, uint64_t size_bytes)
{
    if (!x->refusal.status && size_bytes > HTTP_MAX_BODY_BYTES)
        refuse(&x->refusal, 413, "request_too_large", "the body is larger than the limit of %d MiB",
               HTTP_MAX_BODY_BYTES >> 20);
}

static enum MHD_Result check_headers(struct exchange *x, const char *method)
{
    const struct access_policy *policy = x->server->policy;
    const char *host = header(x, "Host"), *length = header(x, "Content-Length");
    if (access_check_host(policy, host, socket_address(socket_of(x)).host, &x->refusal) &&
        access_check_origin(policy, header(x, "Origin"), host, &x->refusal)) {
        x->origin = header(x, "Origin");
        if (strcmp(method, "OPTIONS") != 0)
            access_check_key(policy, header(x, "Authorization"), &x->refusal);
    }
    uint64_t size_bytes = length ? strtoull(length, NULL, 10) : 0;
    check_size(x, size_bytes);
    bool waits_to_send = header(x, "Expect") != NULL;
    return x->refusal.status && (waits_to_send || size_bytes > MAX_DISCARDED_BYTES)
               ? respond_refusal(x, &x->refusal)
               : MHD_YES;
}

/* Is called for the headers, then for each piece of the body, and then once more. */
static enum MHD_Result handle(void *server, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *piece,
                              size_t *piece_bytes, void **state)
{
    (void)version;
    struct exchange *x = *state;
    if (!x) {
        if (!(*state = x = malloc(sizeof *x)))
            return MHD_NO;
        *x = (struct exchange){.server = server, .connection = connection};
        return check_headers(x, method);
    }
    if (*piece_bytes == 0)
        return x->refusal.status ? respond_refusal(x, &x->refusal) : route(x, method, path);
    check_size(x, x->received_bytes += *piece_bytes);
    if (!x->refusal.status)
        ir_text_append(&x->body, piece, *piece_bytes);
    *piece_bytes = 0;
    return x->body.failed || x->received_bytes > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

static void end_exchange(void *server, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode why)
{
    (void)connection, (void)why;
    struct exchange *x = *state;
    if (!x)
        return;
    queue_withdraw(((struct http_server *)server)->queue, &x->job);
    request_fini(&x->job.request);
    ir_text_fini(&x->job.output);
    ir_text_fini(&x->body);
    free(x);
    *state = NULL;
}

bool http_start(struct http_server *server, int fd)
{
    unsigned connections = (unsigned)server->queue->capacity + SPARE_CONNECTIONS;
    /* JSON is parsed by recursion, which needs more stack than a thread gets on macOS. */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_AUTO |
            MHD_USE_ITC,
        0, NULL, NULL, handle, server, MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_NOTIFY_COMPLETED,
        end_exchange, server, MHD_OPTION_CONNECTION_LIMIT, connections,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_THREAD_STACK_SIZE,
        (size_t)4 << 20, MHD_OPTION_END);
    return server->daemon != NULL;
}

void http_stop(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
}

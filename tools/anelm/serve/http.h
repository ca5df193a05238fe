/* The routes, over libmicrohttpd, with a thread for each connection. */
#ifndef TOOLS_ANELM_SERVE_HTTP_H
#define TOOLS_ANELM_SERVE_HTTP_H

#include "tools/anelm/serve/access.h"
#include "tools/anelm/serve/queue.h"

#define HTTP_MAX_BODY_BYTES (4 << 20)

struct http_server {
    const struct access_policy *policy;
    const struct catalog *catalog;
    struct queue *queue;
    struct MHD_Daemon *daemon;
};

/* Takes over the listening socket, unless it fails. */
bool http_start(struct http_server *server, int fd);

/* Close the queue first. */
void http_stop(struct http_server *server);

#endif

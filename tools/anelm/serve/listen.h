/* The server's socket. */
#ifndef TOOLS_ANELM_SERVE_LISTEN_H
#define TOOLS_ANELM_SERVE_LISTEN_H

#include "ir/support/error.h"

struct local_address {
    char host[64], port[8];
};

/* A listening socket, or -1. Port 0 is any that is free. */
int socket_listen(const char *host, int port, struct ir_error *err);

/* Our end of a socket, in digits; empty if the system will not say. */
struct local_address socket_address(int fd);

bool socket_has_closed(int fd);

#endif

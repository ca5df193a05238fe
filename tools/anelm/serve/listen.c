#include "tools/anelm/serve/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int socket_listen(const char *host, int port, struct ir_error *err)
{
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo *found;
    int failure =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        ir_error_set(err, "cannot listen on '%s': %s", host, gai_strerror(failure));
        return -1;
    }
    int fd = socket(found->ai_family, found->ai_socktype, found->ai_protocol);
    if (fd < 0 || fcntl(fd, F_SETFD, FD_CLOEXEC) != 0 || fcntl(fd, F_SETFL, O_NONBLOCK) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        ir_error_set(err, "cannot listen on %s, port %d: %s", host, port, strerror(errno));
        if (fd >= 0)
            close(fd);
        fd = -1;
    }
    freeaddrinfo(found);
    return fd;
}

struct local_address socket_address(int fd)
{
    struct local_address out = {0};
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (getsockname(fd, (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, out.host, sizeof out.host, out.port,
                    sizeof out.port, NI_NUMERICHOST | NI_NUMERICSERV);
    return out;
}

bool socket_has_closed(int fd)
{
    ssize_t peeked = recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT);
    return peeked == 0 || (peeked < 0 && errno != EAGAIN && errno != EINTR);
}

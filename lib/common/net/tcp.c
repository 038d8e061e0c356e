#include "common/net/tcp.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct socket_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    socklen_t length;
};

static void close_keeping_errno(int fd)
{
    const int saved = errno;

    if (fd >= 0)
        close(fd);
    errno = saved;
}

/* A socket of the address's family, or -1. */
static int socket_for(const char *address, unsigned port, int type, struct socket_address *place)
{
    const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                                    .ai_socktype = type };
    struct addrinfo *found;
    char service[12];

    snprintf(service, sizeof service, "%u", port);
    if (getaddrinfo(address, service, &hints, &found) != 0) {
        errno = EADDRNOTAVAIL;
        return -1;
    }
    place->length = found->ai_addrlen;
    memcpy(&place->address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return socket(place->address.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int without_delay(int fd)
{
    const int on = 1;

    if (fd >= 0)
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return fd;
}

int tpv_net_listen(const char *address, struct tpv_endpoint *out, struct tpv_error *err)
{
    struct socket_address place;

    memset(out, 0, sizeof *out);
    if (tpv_random(out->token, sizeof out->token, err) < 0)
        return -1;

    const int fd = socket_for(address, 0, SOCK_STREAM, &place);
    if (fd < 0 || bind(fd, &place.address.any, place.length) < 0 || listen(fd, 65535) < 0 ||
        getsockname(fd, &place.address.any, &place.length) < 0) {
        close_keeping_errno(fd);
        return tpv_fail_with(err, TPV_ID_SYSTEM_LIMIT,
                             "Check ulimit -n, or choose another --interface.",
                             "cannot listen on %s: %s", address, strerror(errno));
    }
    tpv_text_copy(out->address, sizeof out->address, address);
    out->port = ntohs(place.address.any.sa_family == AF_INET ? place.address.v4.sin_port
                                                             : place.address.v6.sin6_port);
    return fd;
}

int tpv_net_accept(int listener)
{
    return without_delay(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int tpv_net_await(int fd, short events, double deadline)
{
    for (;;) {
        struct pollfd watched = { .fd = fd, .events = events };
        const int ready = poll(&watched, 1, tpv_poll_ms(deadline));

        if (ready > 0)
            return 0;
        if (ready < 0 && errno != EINTR)
            return -1;
        if (tpv_poll_ms(deadline) == 0) {
            errno = ETIMEDOUT;
            return -1;
        }
    }
}

static int finish_connecting(int fd, const struct socket_address *place, double deadline)
{
    int problem = 0;
    socklen_t length = sizeof problem;

    if (connect(fd, &place->address.any, place->length) == 0)
        return 0;
    if (errno != EINPROGRESS || tpv_net_await(fd, POLLOUT, deadline) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &problem, &length) < 0)
        return -1;
    errno = problem;
    return problem ? -1 : 0;
}

int tpv_net_connect(const struct tpv_endpoint *to, double deadline, struct tpv_error *err)
{
    struct socket_address place;
    const int fd = socket_for(to->address, to->port, SOCK_STREAM, &place);

    if (fd >= 0 && finish_connecting(fd, &place, deadline) == 0)
        return without_delay(fd);

    const int cause = errno;
    close_keeping_errno(fd);
    tpv_error_set_with(err, fd < 0 ? TPV_ID_SYSTEM_LIMIT : TPV_ID_ERROR,
                       fd < 0 ? "Raise ulimit -n."
                              : "Check the routes and firewalls between the nodes.",
                       "cannot connect to %s port %u: %s", to->address, to->port, strerror(cause));
    errno = cause;
    return -1;
}

int tpv_net_send(int fd, const void *data, size_t bytes, double deadline)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t sent =
            send(fd, (const char *)data + done, bytes - done, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent >= 0)
            done += (size_t)sent;
        else if ((errno != EAGAIN && errno != EINTR) || tpv_net_await(fd, POLLOUT, deadline) < 0)
            return -1;
    }
    return 0;
}

int tpv_net_receive(int fd, void *data, size_t bytes, double deadline)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = recv(fd, (char *)data + done, bytes - done, MSG_DONTWAIT);

        if (got == 0)
            errno = ECONNRESET;
        if (got > 0)
            done += (size_t)got;
        else if ((errno != EAGAIN && errno != EINTR) || tpv_net_await(fd, POLLIN, deadline) < 0)
            return -1;
    }
    return 0;
}

static bool spell(const struct sockaddr *address, char *out)
{
    const socklen_t length =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);

    return (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
           getnameinfo(address, length, out, TPV_ADDRESS_TEXT, NULL, 0, NI_NUMERICHOST) == 0;
}

bool tpv_net_address_of_socket(int fd, char *out)
{
    struct socket_address place = { .length = sizeof place.address };

    return getsockname(fd, &place.address.any, &place.length) == 0 &&
           spell(&place.address.any, out);
}

bool tpv_net_address_toward(const char *remote, char *out)
{
    struct socket_address place;

    /* Connecting a datagram socket only consults the routing table. */
    const int fd = socket_for(remote, 9, SOCK_DGRAM, &place);
    const bool found = fd >= 0 && connect(fd, &place.address.any, place.length) == 0 &&
                       tpv_net_address_of_socket(fd, out);
    close_keeping_errno(fd);
    return found;
}

bool tpv_net_address_of_interface(const char *name, char *out)
{
    static const int families[] = { AF_INET, AF_INET6 };
    struct ifaddrs *all;
    bool found = false;

    if (getifaddrs(&all) < 0)
        return false;
    for (size_t f = 0; f < TPV_COUNT(families); f++)
        for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next)
            found = one->ifa_addr && one->ifa_addr->sa_family == families[f] &&
                    strcmp(one->ifa_name, name) == 0 && spell(one->ifa_addr, out) &&
                    !strchr(out, '%'); /* a link-local address means nothing on another node */
    freeifaddrs(all);
    return found;
}

bool tpv_net_resolve(const char *host, char *out)
{
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
    struct addrinfo *found;

    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    const bool spelt = spell(found->ai_addr, out);
    freeaddrinfo(found);
    return spelt;
}

bool tpv_net_is_loopback(const char *address)
{
    return strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0;
}

#include "rank/comm/mesh.h"

#include "common/base/clock.h"
#include "common/base/trace.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define SILENCE_SECONDS 3600
#define GREETING_SECONDS 0.1 /* for the rest of it, once it has begun */

struct greeting {
    uint64_t token[2];
    int64_t rank;
};

/* A message is its length and then its bytes, so that ranks that disagree are told so. */
struct flight {
    const struct tpv_mesh_transfer *transfer;
    uint64_t length;
    size_t moved;                /* of both */
    const struct flight *behind; /* the one before it on the same socket, in the same direction */
};

int tpv_mesh_open(struct tpv_mesh *mesh, const struct tpv_team *team, const char *address,
                  struct tpv_error *err)
{
    struct tpv_endpoint own;

    *mesh = (struct tpv_mesh){ .team = team, .listener = -1 };
    mesh->sockets = malloc((size_t)team->size * sizeof *mesh->sockets);
    if (!mesh->sockets)
        return tpv_fail_memory(err);
    for (int r = 0; r < team->size; r++)
        mesh->sockets[r] = -1;
    mesh->endpoints = calloc((size_t)team->size, sizeof *mesh->endpoints);
    if (!mesh->endpoints)
        return tpv_fail_memory(err);
    mesh->listener = tpv_net_listen(address, &own, err);
    if (mesh->listener < 0)
        return -1;

    /* The kernel keeps a caller that says nothing to itself, so that a stranger holds nobody up. */
    const int silence = SILENCE_SECONDS;
    setsockopt(mesh->listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, &silence, sizeof silence);
    return tpv_team_gather(team, &own, mesh->endpoints, sizeof own, err);
}

void tpv_mesh_close(struct tpv_mesh *mesh)
{
    if (!mesh->sockets)
        return;
    for (int r = 0; r < mesh->team->size; r++)
        if (mesh->sockets[r] >= 0)
            close(mesh->sockets[r]);
    if (mesh->listener >= 0)
        close(mesh->listener);
    free(mesh->sockets);
    free(mesh->endpoints);
}

static int lost(const struct tpv_mesh *mesh, int peer, struct tpv_error *err)
{
    if (errno == EMFILE || errno == ENFILE)
        return tpv_fail_with(err, TPV_ID_OPEN_FILES, "Raise ulimit -n.",
                             "the rank ran out of open files");
    return tpv_fail(err, TPV_ID_ERROR, "the connection to rank %d failed: %s",
                    mesh->team->seats[peer].job_rank, strerror(errno));
}

static int call(struct tpv_mesh *mesh, int peer, double deadline, struct tpv_error *err)
{
    const struct tpv_endpoint *to = &mesh->endpoints[peer];
    const struct greeting greeting = { { to->token[0], to->token[1] }, mesh->team->rank };

    mesh->sockets[peer] = tpv_net_connect(to, deadline, err);
    if (mesh->sockets[peer] < 0 ||
        tpv_net_send(mesh->sockets[peer], &greeting, sizeof greeting, deadline) < 0)
        return lost(mesh, peer, err);
    return 0;
}

static int await_call(struct tpv_mesh *mesh, int peer, double deadline, struct tpv_error *err)
{
    const struct tpv_endpoint *own = &mesh->endpoints[mesh->team->rank];

    while (mesh->sockets[peer] < 0) {
        struct greeting greeting;

        if (tpv_net_await(mesh->listener, POLLIN, deadline) < 0)
            return lost(mesh, peer, err);
        const int fd = tpv_net_accept(mesh->listener);
        if (fd < 0 && errno != EAGAIN && errno != EINTR && errno != ECONNABORTED)
            return lost(mesh, peer, err);
        if (fd < 0)
            continue;
        if (tpv_net_receive(fd, &greeting, sizeof greeting,
                            TPV_MIN(deadline, tpv_now() + GREETING_SECONDS)) == 0 &&
            memcmp(greeting.token, own->token, sizeof own->token) == 0 && greeting.rank >= 0 &&
            greeting.rank < mesh->team->size && mesh->sockets[greeting.rank] < 0)
            mesh->sockets[greeting.rank] = fd;
        else
            close(fd);
    }
    return 0;
}

/* The higher rank calls. A call completes without the other end's help, so all calls go first. */
static int connect_all(struct tpv_mesh *mesh, const struct tpv_mesh_transfer *transfers,
                       size_t count, double deadline, struct tpv_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const int peer = transfers[i].peer;

        if (peer < mesh->team->rank && mesh->sockets[peer] < 0 &&
            call(mesh, peer, deadline, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < count; i++)
        if (transfers[i].peer > mesh->team->rank &&
            await_call(mesh, transfers[i].peer, deadline, err) < 0)
            return -1;
    return 0;
}

static bool landed(const struct flight *flight)
{
    return flight->moved == sizeof flight->length + flight->transfer->bytes;
}

static int mismatch(const struct tpv_mesh *mesh, const struct tpv_mesh_transfer *receive,
                    size_t sent, struct tpv_error *err)
{
    return tpv_fail(err, TPV_ID_ERROR, "rank %d sent %zu bytes where %zu were expected",
                    mesh->team->seats[receive->peer].job_rank, sent, receive->bytes);
}

static int copy_to_self(const struct tpv_mesh *mesh, struct flight *flights, size_t count,
                        struct tpv_error *err)
{
    size_t next[2] = { 0, 0 }; /* receives, sends */

    for (;; next[0]++, next[1]++) {
        for (int sending = 0; sending < 2; sending++)
            while (next[sending] < count &&
                   (flights[next[sending]].transfer->peer != mesh->team->rank ||
                    flights[next[sending]].transfer->sending != sending))
                next[sending]++;
        if (next[0] == count && next[1] == count)
            return 0;
        if (next[0] == count || next[1] == count)
            return tpv_fail_bug(err, "a rank's messages to itself do not pair up");

        struct flight *in = &flights[next[0]], *out = &flights[next[1]];
        if (in->length != out->length)
            return mismatch(mesh, in->transfer, out->length, err);
        memmove(in->transfer->data, out->transfer->data, in->length);
        in->moved = out->moved = sizeof in->length + in->length;
    }
}

/* Moves what the socket takes without waiting. */
static int advance(const struct tpv_mesh *mesh, struct flight *flight, struct tpv_error *err)
{
    const struct tpv_mesh_transfer *t = flight->transfer;
    const size_t head = TPV_MIN(flight->moved, sizeof flight->length), body = flight->moved - head;
    struct iovec parts[] = { { (char *)&flight->length + head, sizeof flight->length - head },
                             { (char *)t->data + body, t->bytes - body } };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = TPV_COUNT(parts) };
    const int fd = mesh->sockets[t->peer];
    const ssize_t moved =
        t->sending ? sendmsg(fd, &message, MSG_NOSIGNAL) : recvmsg(fd, &message, 0);

    if (moved == 0)
        errno = ECONNRESET;
    if (moved <= 0)
        return errno == EAGAIN || errno == EINTR ? 0 : lost(mesh, t->peer, err);
    tpv_trace_tick();
    flight->moved += (size_t)moved;
    if (flight->moved >= sizeof flight->length && flight->length != t->bytes)
        return mismatch(mesh, t, flight->length, err);
    return 0;
}

static int fly(const struct tpv_mesh *mesh, struct flight *flights, struct pollfd *polls,
               size_t count, double deadline, struct tpv_error *err)
{
    for (;;) {
        nfds_t waiting = 0;
        int awaited = 0;

        for (struct flight *f = flights; f < flights + count; f++) {
            if (landed(f) || (f->behind && !landed(f->behind)))
                continue;
            if (advance(mesh, f, err) < 0)
                return -1;
            if (landed(f))
                continue;
            awaited = f->transfer->peer;
            polls[waiting++] = (struct pollfd){ .fd = mesh->sockets[awaited],
                                                .events = f->transfer->sending ? POLLOUT : POLLIN };
        }
        if (waiting == 0)
            return 0;
        if (poll(polls, waiting, tpv_poll_ms(deadline)) == 0 && tpv_now() >= deadline) {
            errno = ETIMEDOUT;
            return lost(mesh, awaited, err);
        }
    }
}

int tpv_mesh_transfer(struct tpv_mesh *mesh, const struct tpv_mesh_transfer *transfers,
                      size_t count, double deadline, struct tpv_error *err)
{
    struct flight *flights = calloc(count + 1, sizeof *flights);
    struct pollfd *polls = calloc(count + 1, sizeof *polls);
    int rc = flights && polls ? 0 : tpv_fail_memory(err);

    for (size_t i = 0; rc == 0 && i < count; i++) {
        flights[i] = (struct flight){ .transfer = &transfers[i], .length = transfers[i].bytes };
        for (size_t j = i; j-- > 0 && !flights[i].behind;)
            if (transfers[j].peer == transfers[i].peer &&
                transfers[j].sending == transfers[i].sending)
                flights[i].behind = &flights[j];
    }
    if (rc < 0 || copy_to_self(mesh, flights, count, err) < 0 ||
        connect_all(mesh, transfers, count, deadline, err) < 0 ||
        fly(mesh, flights, polls, count, deadline, err) < 0)
        rc = -1;
    free(flights);
    free(polls);
    return rc;
}

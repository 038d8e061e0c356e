#include "leader/control/hub.h"

#include "common/base/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#define EVENTS 1024
#define LONGEST_TICK 0.5
#define LARGEST_HELLO (4 * TPV_KIB)
#define SPARE_FILES 256

/* Callers without the token that are kept, beyond one for each rank that is still expected. */
#define SPARE_STRANGERS 64

static int system_failure(const char *what, struct tpv_error *err)
{
    return tpv_fail_with(err, TPV_ID_SYSTEM_LIMIT, "Raise ulimit -n.", "the leader cannot %s: %s",
                         what, strerror(errno));
}

static void allow_files(struct tpv_hub *hub, int connections)
{
    const rlim_t wanted = (rlim_t)connections + SPARE_FILES;
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        hub->callers_limit = limit;
        limit.rlim_cur = TPV_MIN(wanted, limit.rlim_max);
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int tpv_hub_open(struct tpv_hub *hub, int capacity, const char *address, double verdict_due,
                 struct tpv_error *err)
{
    *hub = (struct tpv_hub){
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .listener = -1,
        .endpoint.address = TPV_LOOPBACK,
        .connections = calloc((size_t)capacity, sizeof(struct tpv_connection *)),
        .capacity = capacity,
        .real_time = tpv_now(),
        .verdict_due = verdict_due,
    };
    if (hub->epoll < 0)
        return system_failure("watch connections", err);
    if (!hub->connections)
        return tpv_fail_memory(err);
    if (!address)
        return 0;

    if (capacity > SPARE_FILES)
        allow_files(hub, capacity);
    hub->listener = tpv_net_listen(address, &hub->endpoint, err);
    if (hub->listener < 0)
        return -1;

    struct epoll_event event = { .events = EPOLLIN };
    if (epoll_ctl(hub->epoll, EPOLL_CTL_ADD, hub->listener, &event) < 0)
        return system_failure("watch connections", err);
    return 0;
}

static void stop_listening(struct tpv_hub *hub)
{
    if (hub->listener < 0)
        return;
    epoll_ctl(hub->epoll, EPOLL_CTL_DEL, hub->listener, NULL);
    close(hub->listener);
    hub->listener = -1;
}

void tpv_hub_close(struct tpv_hub *hub)
{
    for (struct tpv_connection *conn; (conn = hub->callers); free(conn)) {
        hub->callers = conn->next_caller;
        tpv_connection_reset(hub, conn);
        tpv_pool_free(&conn->pool);
        tpv_wire_close(&conn->wire);
    }
    stop_listening(hub);
    if (hub->epoll >= 0)
        close(hub->epoll);
    free(hub->connections);
    tpv_pool_free(&hub->pool);
    if (hub->callers_limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &hub->callers_limit);
}

static int attach(struct tpv_hub *hub, int fd, bool local, struct tpv_error *err)
{
    struct tpv_connection *conn = calloc(1, sizeof *conn);
    struct epoll_event event = { .events = EPOLLIN, .data.ptr = conn };

    if (!conn || epoll_ctl(hub->epoll, EPOLL_CTL_ADD, fd, &event) < 0) {
        system_failure("take a connection", err);
        free(conn);
        close(fd);
        return -1;
    }
    tpv_wire_open(&conn->wire, fd);
    conn->rank = -1;
    conn->local = local;
    conn->next_caller = hub->callers;
    hub->callers = conn;
    hub->ncallers++;
    return 0;
}

int tpv_hub_attach(struct tpv_hub *hub, int fd, struct tpv_error *err)
{
    return attach(hub, fd, true, err);
}

void tpv_hub_hang_up(struct tpv_hub *hub, struct tpv_connection *conn)
{
    struct tpv_error why;

    if (conn->wire.fd < 0)
        return;
    tpv_error_set(&why, TPV_ID_ERROR, "%s",
                  conn->wire.broken ? "its task ended without saying why"
                                    : "its task stopped answering");
    epoll_ctl(hub->epoll, EPOLL_CTL_DEL, conn->wire.fd, NULL);
    tpv_wire_close(&conn->wire);
    tpv_connection_settle(hub, conn, TPV_RANK_UNREACHABLE, &why);
    conn->alive = false;
}

void tpv_hub_sent(struct tpv_hub *hub, struct tpv_connection *conn)
{
    const bool writing = tpv_wire_events(&conn->wire) & POLLOUT;
    struct epoll_event event = { .events = writing ? EPOLLIN | EPOLLOUT : EPOLLIN,
                                 .data.ptr = conn };

    if (writing != conn->writing && conn->wire.fd >= 0)
        epoll_ctl(hub->epoll, EPOLL_CTL_MOD, conn->wire.fd, &event);
    conn->writing = writing;
}

static bool admit(struct tpv_hub *hub, struct tpv_connection *conn, const struct tpv_frame *frame)
{
    json_t *json = frame->type == TPV_HELLO ? tpv_frame_json(frame) : NULL;
    struct tpv_reader reader = { 0 };
    struct tpv_hello hello = { 0 };

    tpv_hello_from_json(&reader, json, &hello);
    json_decref(json);
    if (reader.failed || memcmp(hello.token, hub->endpoint.token, sizeof hello.token) != 0 ||
        hello.rank < 0 || hello.rank >= hub->capacity || hub->connections[hello.rank])
        return false;
    conn->rank = hello.rank;
    conn->hello = hello;
    conn->alive = true;
    tpv_connection_reset(hub, conn);
    hub->connections[hello.rank] = conn;
    hub->arrived++;
    tpv_wire_put_json(&conn->wire, TPV_WELCOME,
                      json_pack("{s:f}", "seconds", hub->verdict_due - tpv_now()));
    return true;
}

static void serve(struct tpv_hub *hub, struct tpv_connection *conn)
{
    struct tpv_frame frame;
    bool welcome = true;

    tpv_wire_pump(&conn->wire);
    conn->heard = hub->clock;
    while (welcome && tpv_wire_take(&conn->wire, &frame)) {
        if (conn->rank < 0)
            welcome = admit(hub, conn, &frame);
        else if (conn->hello.protocol == TPV_PROTOCOL)
            tpv_connection_hear(hub, conn, &frame);
    }
    if (!welcome || conn->wire.broken || (conn->rank < 0 && conn->wire.in.end > LARGEST_HELLO))
        tpv_hub_hang_up(hub, conn);
    tpv_hub_sent(hub, conn);
}

/* Forgets the callers that never showed the token and have gone, and all but the latest of those
 * that are still there. Returns whether that freed a descriptor. */
static bool drop_strangers(struct tpv_hub *hub, int keep)
{
    bool freed = false;

    for (struct tpv_connection **link = &hub->callers, *conn; (conn = *link);) {
        const bool surplus = conn->rank < 0 && conn->wire.fd >= 0 && !conn->local && keep-- <= 0;

        if (surplus)
            serve(hub, conn);
        if (conn->rank >= 0 || (!surplus && conn->wire.fd >= 0)) {
            link = &conn->next_caller;
            continue;
        }
        freed |= surplus;
        tpv_hub_hang_up(hub, conn);
        *link = conn->next_caller;
        hub->ncallers--;
        free(conn);
    }
    return freed;
}

/* A few at a time, so that a flood of callers keeps nobody from being heard. */
static void accept_callers(struct tpv_hub *hub)
{
    struct tpv_error ignored; /* the rank is then reported as missing */
    int fd = 0;

    for (int i = 0; i < SPARE_STRANGERS && (fd = tpv_net_accept(hub->listener)) >= 0; i++)
        attach(hub, fd, false, &ignored);
    if (fd >= 0 || (errno != EMFILE && errno != ENFILE)) {
        if (hub->ncallers > hub->capacity + SPARE_STRANGERS)
            drop_strangers(hub, hub->capacity - hub->arrived + SPARE_STRANGERS / 2);
    } else if (!drop_strangers(hub, 0) && hub->arrived < hub->capacity) {
        hub->out_of_files = true;
        stop_listening(hub);
    }
}

void tpv_hub_poll(struct tpv_hub *hub, double seconds)
{
    struct epoll_event events[EVENTS];
    const int count = epoll_wait(hub->epoll, events, EVENTS, tpv_poll_ms(tpv_now() + seconds));
    const double now = tpv_now();
    bool called = false;

    hub->clock += TPV_MIN(now - hub->real_time, LONGEST_TICK);
    hub->real_time = now;
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            serve(hub, events[i].data.ptr);
        else
            called = true;
    }
    if (called) /* last, since it frees connections that events may point to */
        accept_callers(hub);
}

bool tpv_hub_gather(struct tpv_hub *hub, int size, double deadline)
{
    while (hub->arrived < size && !hub->out_of_files && tpv_now() < deadline)
        tpv_hub_poll(hub, TPV_MIN(LONGEST_TICK, deadline - tpv_now()));
    stop_listening(hub);
    for (struct tpv_connection *conn = hub->callers; conn; conn = conn->next_caller)
        if (conn->rank < 0)
            tpv_hub_hang_up(hub, conn);
    return hub->arrived >= size;
}

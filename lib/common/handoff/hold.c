#include "common/handoff/hold.h"

#include "common/base/clock.h"
#include "common/base/util.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* A task calls after this share of the time that it has waited, within these bounds. */
#define CALL_SHARE 0.01
#define SHORTEST_PAUSE 0.002
#define LONGEST_PAUSE 0.2

#define TICK_MS 100
#define ANSWER_SECONDS 5
#define OTHER_TASKS_SECONDS 10.0 /* after the first; one may have been killed */

/* Tasks that are to exit give the releasing step time to end first. It would otherwise be
 * cancelled with the job. */
#define EXIT_SECONDS 0.15

static volatile sig_atomic_t told_to_start;

static void note_start(int number)
{
    told_to_start = number;
}

/* Abstract, so that it needs no file system. Several slurmd daemons can share a host. */
static struct sockaddr_un address_of(const char *key, const char *node)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tpv-%s-%s", key, node);
    return address;
}

/* Anybody on the node can use such a name, so each end makes sure of the other's user. */
static bool exchange(int fd, int mine, int *theirs)
{
    const struct timeval patience = { .tv_sec = ANSWER_SECONDS };
    struct ucred peer;
    socklen_t size = sizeof peer;

    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() &&
           setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           send(fd, &mine, sizeof mine, MSG_NOSIGNAL) == sizeof mine &&
           TEMP_FAILURE_RETRY(recv(fd, theirs, sizeof *theirs, MSG_WAITALL)) == sizeof *theirs;
}

int tpv_hold_socket(void)
{
    const struct timeval patience = { .tv_sec = ANSWER_SECONDS }; /* of connect */
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return fd;
}

/* Both loops count their own pauses and not the clock, which runs on in a suspended job. */
bool tpv_hold_wait(int socket, const char *key, const char *node, int tasks, double seconds,
                   int *status)
{
    const struct sockaddr_un address = address_of(key, node);
    bool released = false;
    double waited = 0;

    signal(TPV_START_SIGNAL, note_start);
    while (!released && waited < seconds) {
        const double pause = TPV_MIN(TPV_MAX(CALL_SHARE * waited, SHORTEST_PAUSE), LONGEST_PAUSE);

        tpv_sleep(pause);
        waited += pause;
        if (told_to_start) {
            *status = TPV_START_PROGRAM;
            released = true;
            break;
        }
        if (connect(socket, (const struct sockaddr *)&address, sizeof address) < 0)
            continue;
        released = exchange(socket, tasks, status);
        close(socket);
        socket = tpv_hold_socket();
    }
    close(socket);
    if (released && *status != TPV_START_PROGRAM)
        tpv_sleep(EXIT_SECONDS);
    return released;
}

bool tpv_hold_release(const char *key, const char *node, int status, double seconds)
{
    const struct sockaddr_un address = address_of(key, node);
    struct pollfd listener = { socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                               POLLIN };
    int served = 0, tasks = 1;

    if (bind(listener.fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener.fd, SOMAXCONN) < 0)
        seconds = 0;
    while (served < tasks && seconds > 0) {
        const int fd =
            poll(&listener, 1, TICK_MS) > 0 ? accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC) : -1;

        if (fd >= 0 && exchange(fd, status, &tasks)) {
            served++;
            seconds = OTHER_TASKS_SECONDS;
        } else {
            seconds -= TICK_MS * 1e-3;
        }
        if (fd >= 0)
            close(fd);
    }
    close(listener.fd);
    return served > 0;
}

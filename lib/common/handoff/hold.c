#include "common/handoff/hold.h"

#include "common/base/clock.h"
#include "common/base/local_socket.h"
#include "common/base/notices.h"
#include "common/base/text.h"
#include "common/catalog/verdict.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

struct release {
    int status;
    char outcome[TPV_OUTCOME_TEXT];
};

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
static bool exchange(int fd, const void *mine, size_t my_size, void *theirs, size_t their_size)
{
    const struct timeval patience = { .tv_sec = ANSWER_SECONDS };

    return tpv_peer_of_own_user(fd) &&
           setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
           send(fd, mine, my_size, MSG_NOSIGNAL) == (ssize_t)my_size &&
           TEMP_FAILURE_RETRY(recv(fd, theirs, their_size, MSG_WAITALL)) == (ssize_t)their_size;
}

void tpv_outcome_export(const struct tpv_task_variables *variables, const char *outcome)
{
    char text[TPV_OUTCOME_TEXT], *culprits = text;

    tpv_text_copy(text, sizeof text, outcome);
    if (!text[0])
        return;
    variables->set(variables->arg, "TP_VALIDATE_VERDICT", strsep(&culprits, " "));
    variables->set(variables->arg, "TP_VALIDATE_CULPRITS", culprits ? culprits : "");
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
static bool await_release(int socket, const char *key, const char *node, int tasks, double seconds,
                          struct release *release)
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
            *release = (struct release){ TPV_START_PROGRAM };
            released = true;
            break;
        }
        if (connect(socket, (const struct sockaddr *)&address, sizeof address) < 0)
            continue;
        released = exchange(socket, &tasks, sizeof tasks, release, sizeof *release);
        close(socket);
        socket = tpv_hold_socket();
    }
    close(socket);
    return released;
}

static const char *text_of(const struct tpv_task_variables *variables, const char *name)
{
    const char *value = variables->get(variables->arg, name);

    return value ? value : "";
}

void tpv_hold_task(const struct tpv_task_variables *variables, int socket, int tasks)
{
    static const int endings[] = { SIGINT, SIGTERM, SIGQUIT };
    struct tpv_notices notices;
    struct release release;

    /* slurmstepd's own handlers may still be in place, and would swallow these. */
    for (size_t i = 0; i < TPV_COUNT(endings); i++)
        signal(endings[i], SIG_DFL);
    tpv_notices_ignore(&notices);
    if (!await_release(socket, text_of(variables, TPV_ENV_HOLD_KEY),
                       text_of(variables, "SLURMD_NODENAME"), tasks,
                       strtod(text_of(variables, TPV_ENV_HOLD), NULL), &release)) {
        dprintf(STDERR_FILENO, "tp-validate never heard the verdict on this node\n");
        _exit(tpv_verdict_status(TPV_UNTESTED));
    }
    if (release.status != TPV_START_PROGRAM) {
        tpv_sleep(EXIT_SECONDS);
        _exit(release.status);
    }
    variables->set(variables->arg, TPV_ENV_HOLD, NULL);
    variables->set(variables->arg, TPV_ENV_HOLD_KEY, NULL);
    release.outcome[sizeof release.outcome - 1] = '\0';
    tpv_outcome_export(variables, release.outcome);
    tpv_notices_restore(&notices);
}

bool tpv_hold_release(const char *key, const char *node, int status, const char *outcome,
                      double seconds)
{
    struct release release = { status };
    const struct sockaddr_un address = address_of(key, node);
    struct pollfd listener = { socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                               POLLIN };
    int served = 0, tasks = 1;

    tpv_text_copy(release.outcome, sizeof release.outcome, outcome);
    if (bind(listener.fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener.fd, SOMAXCONN) < 0)
        seconds = 0;
    while (served < tasks && seconds > 0) {
        const int fd =
            poll(&listener, 1, TICK_MS) > 0 ? accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC) : -1;

        if (fd >= 0 && exchange(fd, &release, sizeof release, &tasks, sizeof tasks)) {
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

static const char *get_own(void *unused, const char *name)
{
    (void)unused;
    return getenv(name);
}

static void set_own(void *unused, const char *name, const char *value)
{
    (void)unused;
    if (value)
        setenv(name, value, 1);
    else
        unsetenv(name);
}

const struct tpv_task_variables tpv_own_variables = { NULL, get_own, set_own };

#include "enter/enter.h"

#include "common/base/clock.h"
#include "common/base/strings.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/handoff/container.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* Each agent keeps one for its whole run, and has one for its rank. */
#define MAX_CONNECTIONS (3 * TPV_MAX_LOCAL_RANKS)
#define PROBE_SECONDS 30
#define FD_PATH "/proc/self/fd/%d"

enum { LISTENER, CHILDREN, FIRST_CONNECTION };

static struct pollfd watched[FIRST_CONNECTION + MAX_CONNECTIONS];
static pid_t ranks[TPV_COUNT(watched)]; /* of each connection, or 0 */
static int count = FIRST_CONNECTION;

static int number_in_rank(int order_fd)
{
    return STDERR_FILENO + 1 + order_fd;
}

/* A library that is preloaded stands for its name, and the image's own search path stays as it is.
 * The image's preloads come first, since they are meant to come before libc. */
static int start(const struct tpv_fds *order, struct tpv_strings *changes, bool hosts_glibc,
                 bool probe, struct tpv_process *out)
{
    const char *preloaded = getenv("LD_PRELOAD");
    char rank[32], loader[32], ours[32 * TPV_MAX_CHILD_FDS] = "";

    for (int i = 0; i < changes->count; i++)
        if (strncmp(changes->list[i], "LD_PRELOAD=", strlen("LD_PRELOAD=")) == 0)
            preloaded = changes->list[i] + strlen("LD_PRELOAD=");
    for (int fd = TPV_ORDER_JANSSON; fd < order->count; fd++)
        if (fd == TPV_ORDER_JANSSON || (hosts_glibc && fd != TPV_ORDER_LOADER))
            tpv_text_append(ours, sizeof ours, " " FD_PATH, number_in_rank(fd));
    tpv_strings_add(changes, "LD_PRELOAD=%s%s", preloaded ? preloaded : "", ours);
    snprintf(rank, sizeof rank, FD_PATH, number_in_rank(TPV_ORDER_RANK));
    snprintf(loader, sizeof loader, FD_PATH, number_in_rank(TPV_ORDER_LOADER));

    const char *const argv[] = { loader, hosts_glibc ? rank : "tpv-rank", probe ? "--probe" : NULL,
                                 NULL };
    const int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const struct tpv_program program = {
        .file = hosts_glibc ? loader : rank,
        .argv = argv + !hosts_glibc,
        .changes = changes->list,
        .change_count = changes->count,
        .fds = order->at,
        .fd_count = order->count,
        .output = probe ? nothing : order->at[TPV_ORDER_OUTPUT],
    };
    const int problem = changes->incomplete ? ENOMEM : tpv_process_spawn(out, &program);
    close(nothing);
    return problem;
}

/* The rank loads the image's NCCL, so it needs a glibc that is new enough for both. That is the
 * image's if the rank can start on it. If not, the host's is the newer one. */
static bool needs_hosts_glibc(const struct tpv_fds *order)
{
    static int answer = -1;
    struct tpv_strings changes = { 0 };
    struct tpv_process probe;

    if (answer >= 0)
        return answer;
    answer = start(order, &changes, false, true, &probe) != 0;
    if (!answer && !tpv_process_ends_by(&probe, tpv_now() + PROBE_SECONDS))
        kill(probe.pid, SIGKILL);
    answer = answer || (probe.ended && probe.status != 0);
    tpv_strings_clear(&changes);
    return answer;
}

static void read_changes(struct tpv_strings *changes, int fd)
{
    struct tpv_strings sent = { 0 };
    char name[64];

    tpv_strings_read(&sent, fcntl(fd, F_DUPFD_CLOEXEC, 0));
    for (int i = 0; i < sent.count; i++) {
        const bool is_default = sent.list[i][0] == '?';
        const char *change = sent.list[i] + is_default;

        snprintf(name, sizeof name, "%.*s", (int)strcspn(change, "="), change);
        if (!is_default || !getenv(name))
            tpv_strings_add(changes, "%s", change);
    }
    changes->incomplete |= sent.incomplete;
    tpv_strings_clear(&sent);
}

static void tell(int connection, int status)
{
    send(watched[connection].fd, &status, sizeof status, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void hang_up(int connection)
{
    close(watched[connection].fd);
    count--;
    watched[connection] = watched[count];
    ranks[connection] = ranks[count];
}

static void hear(int connection)
{
    struct tpv_strings changes = { 0 };
    struct tpv_fds order = { .count = 0 };
    struct tpv_process rank = { 0 };

    /* The agent waits to hear of the rank's end, so the connection stays until then. */
    if (ranks[connection]) {
        kill(ranks[connection], SIGKILL);
        watched[connection].events = 0;
        if (watched[connection].revents & (POLLHUP | POLLERR))
            hang_up(connection);
        return;
    }
    tpv_fds_receive(watched[connection].fd, &order);
    if (order.count > TPV_ORDER_LIBC) {
        read_changes(&changes, order.at[TPV_ORDER_CHANGES]);

        const int problem = start(&order, &changes, needs_hosts_glibc(&order), false, &rank);
        if (problem) {
            dprintf(order.at[TPV_ORDER_OUTPUT], "cannot start a rank in the container: %s\n",
                    strerror(problem));
            tell(connection, W_EXITCODE(127, 0));
        }
    }
    while (order.count > 0)
        close(order.at[--order.count]);
    tpv_strings_clear(&changes);
    ranks[connection] = rank.pid;
    if (!rank.pid)
        hang_up(connection);
}

static void reap(void)
{
    struct signalfd_siginfo ignored;
    int status;

    while (read(watched[CHILDREN].fd, &ignored, sizeof ignored) > 0)
        continue;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;)
        for (int connection = FIRST_CONNECTION; connection < count; connection++) {
            if (ranks[connection] != pid)
                continue;
            tell(connection, status);
            if (WIFEXITED(status) || WIFSIGNALED(status))
                hang_up(connection);
            break;
        }
}

static void admit(void)
{
    for (int fd; (fd = accept4(watched[LISTENER].fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        if (count == TPV_COUNT(watched) || !tpv_peer_of_own_user(fd)) {
            close(fd);
            continue;
        }
        watched[count] = (struct pollfd){ fd, POLLIN };
        ranks[count] = 0;
        tell(count++, 0);
    }
}

/* Its wait has the agents' deadlines. The first of them connected before this was started. */
int tpv_enter_serve(void)
{
    int listens = 0;
    socklen_t size = sizeof listens;
    sigset_t child;

    if (getsockopt(TPV_ENTER_LISTENER_FD, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) < 0 ||
        !listens) {
        fputs("the launcher has closed descriptor 4\n", stderr);
        return EXIT_FAILURE;
    }
    close(TPV_ENTER_SELF_FD);
    fcntl(TPV_ENTER_LISTENER_FD, F_SETFD, FD_CLOEXEC);
    signal(SIGCHLD, SIG_DFL);
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, NULL);
    watched[LISTENER] = (struct pollfd){ TPV_ENTER_LISTENER_FD, POLLIN };
    watched[CHILDREN] = (struct pollfd){ signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN };

    for (admit(); count > FIRST_CONNECTION; admit()) {
        if (poll(watched, (nfds_t)count, -1) <= 0)
            continue;
        for (int connection = count - 1; connection >= FIRST_CONNECTION; connection--)
            if (watched[connection].revents)
                hear(connection);
        reap();
    }
    return 0;
}

#include "rank/ras/client.h"

#include "common/base/clock.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "rank/health/job_process.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define USUAL_PORT 28028
#define MAX_SOCKETS 1024
#define MAX_BYTES (4 * TPV_MIB)

/* RAS itself waits 2 s for a silent process. */
#define QUESTION "timeout 2\n"
#define ANSWER_SECONDS 6.0

/* All of a user's NCCL processes on a node share the port, so a call may reach one that is stopped,
 * or that is another job's. The next call may reach another. */
#define GREETING_SECONDS 0.25

struct sockets {
    int count;
    struct socket {
        struct tpv_ras_server local;
        unsigned long inode;
    } each[MAX_SOCKETS];
};

/* "0100007F:6D7C", in words of the host's order. A listener on any address is called on loopback.
 */
static struct tpv_ras_server read_address(const char *text)
{
    struct tpv_ras_server out = { .port =
                                      (unsigned)strtoul(text + strcspn(text, ":") + 1, NULL, 16) };
    uint32_t words[4] = { 0 };
    const size_t count = TPV_MIN(strcspn(text, ":") / 8, TPV_COUNT(words));
    char digits[9];

    for (size_t i = 0; i < count; i++) {
        tpv_text_copy(digits, sizeof digits, text + 8 * i);
        words[i] = (uint32_t)strtoul(digits, NULL, 16);
    }
    if (count == 1) {
        *(struct sockaddr_in *)&out.address = (struct sockaddr_in){
            AF_INET, htons((uint16_t)out.port), { words[0] ? words[0] : htonl(INADDR_LOOPBACK) }
        };
        return out;
    }

    struct sockaddr_in6 *v6 = (struct sockaddr_in6 *)&out.address;
    *v6 = (struct sockaddr_in6){ AF_INET6, htons((uint16_t)out.port) };
    memcpy(&v6->sin6_addr, words, sizeof words);
    if (IN6_IS_ADDR_UNSPECIFIED(&v6->sin6_addr))
        v6->sin6_addr = in6addr_loopback;
    return out;
}

/* Those whose other end has that port, which for a listener is 0. */
static void list_sockets(struct sockets *out, unsigned remote_port)
{
    static const char *const tables[] = { "/proc/net/tcp", "/proc/net/tcp6" };
    char line[512], local[64], remote[64], inode[32];

    out->count = 0;
    for (size_t i = 0; i < TPV_COUNT(tables); i++) {
        FILE *table = fopen(tables[i], "re");

        while (table && out->count < MAX_SOCKETS && fgets(line, sizeof line, table))
            if (sscanf(line, "%*s %63s %63s %*s %*s %*s %*s %*s %*s %31s", local, remote, inode) ==
                    3 &&
                strchr(local, ':') && strchr(remote, ':') &&
                read_address(remote).port == remote_port)
                out->each[out->count++] =
                    (struct socket){ read_address(local), strtoul(inode, NULL, 10) };
        if (table)
            fclose(table);
    }
}

static const struct socket *held_by(const char *process, const struct sockets *sockets,
                                    unsigned port)
{
    const struct socket *held = NULL;
    char target[64];
    glob_t files;

    tpv_file_list(&files, process, "/fd/*");
    for (size_t i = 0; !held && i < files.gl_pathc; i++) {
        const ssize_t length = readlink(files.gl_pathv[i], target, sizeof target - 1);

        target[TPV_MAX(length, 0)] = '\0';
        if (strncmp(target, "socket:[", strlen("socket:[")) != 0)
            continue;
        for (const struct socket *s = sockets->each; s < sockets->each + sockets->count; s++)
            if (s->local.port == port && s->inode == strtoul(target + strlen("socket:["), NULL, 10))
                held = s;
    }
    globfree(&files);
    return held;
}

static unsigned port_in(const char *setting, unsigned otherwise)
{
    const char *colon = strrchr(setting, ':');

    return colon ? (unsigned)strtoul(colon + 1, NULL, 10) : otherwise;
}

/* One of those sockets that a process of the job holds on the port that its variable names. */
static bool find_held(unsigned remote_port, unsigned usual_port, struct tpv_ras_server *out)
{
    static struct sockets sockets;
    const struct socket *held = NULL;
    char setting[256];
    glob_t processes;

    list_sockets(&sockets, remote_port);
    tpv_file_list(&processes, "", "/proc/[0-9]*");
    for (size_t i = 0; !held && sockets.count && i < processes.gl_pathc; i++) {
        const unsigned pid = (unsigned)strtoul(processes.gl_pathv[i] + strlen("/proc/"), NULL, 10);

        if (!tpv_process_in_job("", pid))
            continue;
        tpv_process_variable("", pid, "NCCL_RAS_ADDR", setting, sizeof setting);
        held = held_by(processes.gl_pathv[i], &sockets, port_in(setting, usual_port));
        tpv_trace_tick();
    }
    globfree(&processes);
    if (held)
        *out = held->local;
    return held;
}

bool tpv_ras_find(struct tpv_nccl_settings nccl, struct tpv_ras_server *out)
{
    return find_held(0, port_in(tpv_nccl_value(nccl, "NCCL_RAS_ADDR"), USUAL_PORT), out);
}

static bool is_ready(int fd, short events, double deadline)
{
    struct pollfd wanted = { fd, events };

    while (tpv_now() < deadline) {
        tpv_trace_tick();
        if (poll(&wanted, 1, TPV_MIN(tpv_poll_ms(deadline), 100)) > 0)
            return true;
    }
    return false;
}

static bool say(int fd, const char *line, double deadline)
{
    return is_ready(fd, POLLOUT, deadline) &&
           send(fd, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line);
}

static bool is_answered_by_job(int fd, const struct tpv_ras_server *server)
{
    const double deadline = tpv_now() + GREETING_SECONDS;
    struct sockaddr_in6 own = { 0 }; /* the port stands in the same place in both families */
    socklen_t size = sizeof own;
    struct tpv_ras_server theirs;
    char ok[3];

    return (connect(fd, (const struct sockaddr *)&server->address, sizeof server->address) == 0 ||
            errno == EINPROGRESS) &&
           say(fd, QUESTION, deadline) && is_ready(fd, POLLIN, deadline) &&
           recv(fd, ok, sizeof ok, 0) > 0 && getsockname(fd, (struct sockaddr *)&own, &size) == 0 &&
           find_held(ntohs(own.sin6_port), server->port, &theirs);
}

static int call(const struct tpv_ras_server *server, double deadline)
{
    while (tpv_now() < deadline) {
        const int fd =
            socket(server->address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

        if (fd < 0 || is_answered_by_job(fd, server))
            return fd;
        close(fd);
        tpv_sleep(GREETING_SECONDS / 10);
    }
    return -1;
}

static const char *hear(int fd, char *text, double deadline)
{
    size_t length = 0;

    if (!say(fd, "verbose status\n", deadline))
        return "does not answer";
    while (length < MAX_BYTES) {
        if (!is_ready(fd, POLLIN, deadline))
            return "did not finish its answer in time";

        const ssize_t got = recv(fd, text + length, MAX_BYTES - length, 0);
        if (got == 0 || (got < 0 && errno != EINTR && errno != EAGAIN))
            return NULL;
        length += (size_t)TPV_MAX(got, 0);
    }
    return "answers with more than 4 MiB";
}

const char *tpv_ras_ask(const struct tpv_ras_server *server, struct tpv_ras_answer *out)
{
    const int fd = call(server, tpv_now() + ANSWER_SECONDS / 2);

    if (fd < 0)
        return "does not answer";

    char *text = calloc(1, MAX_BYTES + 1);
    const char *problem =
        text ? hear(fd, text, tpv_now() + ANSWER_SECONDS) : "cannot be heard, for lack of memory";
    if (!problem)
        tpv_ras_parse(text, out);
    free(text);
    close(fd);
    return problem || out->whole ? problem : "answers with something other than a status";
}

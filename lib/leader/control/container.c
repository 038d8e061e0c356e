#include "leader/control/container.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"
#include "leader/control/own_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_SECONDS 0.02
#define LAST_WORDS 400

/* A launcher that has unpacked its image removes it as it ends, and must not be cut short. */
#define CLEAN_UP_SECONDS 60.0
#define END_SECONDS 2.0

static bool joins(const struct tpv_settings *settings)
{
    return !settings->prolog && getenv(TPV_ENV_JOIN);
}

static const char *launcher_of(const struct tpv_settings *settings)
{
    if (!settings->prolog && getenv(TPV_ENV_LAUNCHER))
        return getenv(TPV_ENV_LAUNCHER);
    return strcmp(settings->launcher, TPV_NO_LAUNCHER) == 0 ? "" : settings->launcher;
}

bool tpv_container_wanted(const struct tpv_settings *settings)
{
    return joins(settings) || *launcher_of(settings);
}

/* The same for the tasks that one step has on one node. */
static void choose_name(struct tpv_start *start, bool alone)
{
    const char *const parts[] = { start->node,
                                  launcher_of(&start->settings),
                                  getenv(TPV_ENV_KEY),
                                  getenv("SLURM_JOB_ID"),
                                  getenv("SLURM_STEP_ID"),
                                  getenv("PMIX_NAMESPACE") };
    uint64_t hash = alone ? (uint64_t)getpid() ^ (uintptr_t)start << 20 : 0;

    for (size_t i = 0; i < TPV_COUNT(parts); i++)
        for (const char *c = parts[i] ? parts[i] : ""; *c; c++)
            hash = (hash + (unsigned char)*c + i) * 0x100000001b3;
    snprintf(start->container, sizeof start->container, "tpv-enter-%u-%" PRIx64,
             (unsigned)geteuid(), hash);
}

/* 1 with the next number, 0 if none has come by the deadline, and -1 at the connection's end. */
static int receive(int connection, int *number, double deadline)
{
    struct pollfd input = { connection, POLLIN };

    poll(&input, 1, tpv_poll_ms(deadline));

    const ssize_t got = recv(connection, number, sizeof *number, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    return got == sizeof *number ? 1 : -1;
}

static int launch(struct tpv_container *container, const struct tpv_settings *settings,
                  int listener, int output, struct tpv_error *err)
{
    struct tpv_strings argv = { 0 };
    char path[PATH_MAX];
    int rc = tpv_own_program(TPV_ENTER_PROGRAM, path, err);

    if (rc == 0 && !joins(settings))
        rc = tpv_strings_split(&argv, launcher_of(settings), "the launcher", err);
    tpv_strings_add(&argv, "%s", joins(settings) ? path : TPV_ENTER_SELF_PATH);
    tpv_strings_add(&argv, joins(settings) ? TPV_ENTER_JOIN : TPV_ENTER_SERVE);
    if (rc == 0 && argv.incomplete)
        rc = tpv_fail_memory(err);
    if (rc == 0) {
        const int fds[] = { open(path, O_RDONLY | O_CLOEXEC), listener };
        const struct tpv_program program = {
            .argv = argv.list, .fds = fds, .fd_count = TPV_COUNT(fds), .output = output
        };
        const int problem = tpv_process_spawn(&container->launcher, &program);

        close(fds[0]);
        if (problem)
            rc = tpv_fail(err, TPV_ID_LAUNCHER, "the launcher %s cannot be run: %s", argv.list[0],
                          strerror(problem));
    }
    tpv_strings_clear(&argv);
    return rc;
}

static void end_launcher(struct tpv_process *launcher, double patience)
{
    if (!launcher->pid || tpv_process_ends_by(launcher, tpv_now() + patience))
        return;
    kill(launcher->pid, SIGTERM);
    if (tpv_process_ends_by(launcher, tpv_now() + END_SECONDS))
        return;
    kill(launcher->pid, SIGKILL);
    tpv_process_ends_by(launcher, tpv_now() + END_SECONDS);
}

static int fail_launch(struct tpv_process *launcher, int output, double began, double deadline,
                       struct tpv_error *err)
{
    const bool late = tpv_now() >= deadline;
    char words[LAST_WORDS + 1] = "";

    end_launcher(launcher, late ? 0 : END_SECONDS);

    const off_t size = lseek(output, 0, SEEK_END);
    ssize_t length = pread(output, words, LAST_WORDS, TPV_MAX(size - LAST_WORDS, 0));
    while (length > 0 && words[length - 1] == '\n')
        words[--length] = '\0';
    for (char *newline = words; (newline = strchr(newline, '\n'));)
        *newline = ' ';
    if (late)
        return tpv_fail_with(err, TPV_ID_LAUNCHER,
                             "Fetch the image beforehand, or give a longer --timeout.",
                             "the container had not started after %.0f s%s%s", deadline - began,
                             *words ? ": " : "", words);
    return tpv_fail(err, TPV_ID_LAUNCHER,
                    "the launcher ended with status %d, and started no rank%s%s",
                    WIFEXITED(launcher->status) ? WEXITSTATUS(launcher->status)
                                                : 128 + WTERMSIG(launcher->status),
                    *words ? ": " : "", words);
}

static bool is_greeted(struct tpv_container *container, double deadline)
{
    int greeting, got = container->connection < 0 ? -1 : 0;

    while (got == 0 && tpv_now() < deadline &&
           !(container->launcher.pid && tpv_process_has_ended(&container->launcher)))
        got =
            receive(container->connection, &greeting, TPV_MIN(deadline, tpv_now() + TICK_SECONDS));
    if (got <= 0 && container->connection >= 0) {
        close(container->connection);
        container->connection = -1;
    }
    return got > 0;
}

/* Whoever takes the name starts the container. If that fails, the next tries for itself, and so
 * each task learns the cause. */
void tpv_container_open(struct tpv_container *container, struct tpv_start *start, bool alone,
                        double deadline)
{
    const double began = tpv_now();
    const int output = memfd_create("tpv-launcher", MFD_CLOEXEC);
    int rc = 0;

    *container = (struct tpv_container){ .connection = -1 };
    choose_name(start, alone);
    while (rc == 0) {
        const int listener = tpv_local_listen(start->container);

        container->connection = tpv_local_call(start->container);
        if (listener >= 0) {
            rc = launch(container, &start->settings, listener, output, &start->no_container);
            close(listener);
        }
        if (is_greeted(container, deadline))
            break;
        if (rc == 0 && (listener >= 0 || tpv_now() >= deadline))
            rc = fail_launch(&container->launcher, output, began, deadline, &start->no_container);
        tpv_sleep(TICK_SECONDS);
    }
    close(output);
}

void tpv_container_close(struct tpv_container *container)
{
    if (container->connection >= 0)
        close(container->connection);
    end_launcher(&container->launcher, CLEAN_UP_SECONDS);
}

static bool starts(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* A launcher may clear the environment. The rank still has to know its job, and must keep off
 * other jobs' GPUs. */
static int write_changes(const struct tpv_strings *changes)
{
    const int fd = memfd_create("tpv-changes", MFD_CLOEXEC);
    bool written = fd >= 0;

    for (char **variable = environ; written && variable && *variable; variable++)
        if (starts(*variable, "SLURM") || starts(*variable, "TP_VALIDATE_PLUGIN_"))
            written = dprintf(fd, "%s%c", *variable, '\0') > 0;
        else if (starts(*variable, "CUDA_VISIBLE_DEVICES="))
            written = dprintf(fd, "?%s%c", *variable, '\0') > 0;
    for (int i = 0; written && i < changes->count; i++)
        written = dprintf(fd, "%s%c", changes->list[i], '\0') > 0;
    if (written && lseek(fd, 0, SEEK_SET) == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    return -1;
}

int tpv_container_start_rank(const struct tpv_start *start, const int fds[static 3],
                             const struct tpv_strings *changes, struct tpv_error *err)
{
    if (start->no_container.id) {
        *err = start->no_container;
        return -1;
    }

    struct tpv_fds order = { { fds[0], fds[1], fds[2], fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0),
                               write_changes(changes) },
                             TPV_ORDER_RANK };
    const int connection = tpv_local_call(start->container);
    int greeting, rc = tpv_own_files_open(&order, err);

    if (order.at[TPV_ORDER_OUTPUT] < 0)
        order.at[TPV_ORDER_OUTPUT] = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (rc == 0 && (connection < 0 || receive(connection, &greeting, start->deadline) <= 0 ||
                    !tpv_fds_send(connection, &order)))
        rc = tpv_fail(err, TPV_ID_LAUNCHER, "the container has ended, or starts no more ranks");
    while (order.count > TPV_ORDER_OUTPUT)
        close(order.at[--order.count]);
    if (rc < 0 && connection >= 0)
        close(connection);
    return rc < 0 ? -1 : connection;
}

void tpv_container_watch_rank(int connection, struct tpv_process *rank, double deadline)
{
    while (!rank->ended) {
        int status = 0;
        const int got = receive(connection, &status, deadline);

        if (got == 0 && tpv_now() >= deadline)
            break;
        rank->vanished = got < 0;
        if (got != 0)
            tpv_process_note(rank, status);
    }
}

void tpv_container_kill_rank(int connection)
{
    shutdown(connection, SHUT_WR);
}

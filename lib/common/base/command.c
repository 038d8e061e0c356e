#include "common/base/command.h"

#include "common/base/clock.h"
#include "common/base/util.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ATTACHED_FD 3
#define POLL_MS 100
#define MAX_OUTPUT (64 * TPV_MIB)

/* All are moved out of the way first, whichever of the standard three the parent had closed. */
static int arrange_descriptors(const struct tpv_command *command, int input, int output)
{
    int kept[] = { input >= 0 ? input : open("/dev/null", O_RDONLY), output,
                   command->errors ? fileno(command->errors) : output };

    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        kept[fd] = fcntl(kept[fd], F_DUPFD, STDERR_FILENO + 1);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (dup2(kept[fd], fd) < 0)
            return -1;
    tpv_close_from(ATTACHED_FD);
    if (!command->attached)
        return 0;
    if (memfd_create("attached", 0) != ATTACHED_FD)
        return -1;
    return write(ATTACHED_FD, command->attached, strlen(command->attached)) < 0 ? -1 : 0;
}

static _Noreturn void become(const struct tpv_command *command, int input, int output)
{
    if (arrange_descriptors(command, input, output) == 0) {
        if (command->prepare)
            command->prepare();
        execve(command->argv[0], (char *const *)command->argv,
               command->env ? (char *const *)command->env : environ);
        dprintf(STDERR_FILENO, "cannot run %s: %s\n", command->argv[0], strerror(errno));
    }
    _exit(127);
}

int tpv_child_start(struct tpv_child *child, const struct tpv_command *command)
{
    int output[2], input[2] = { -1, -1 }; /* a socket, which unlike a pipe can spare us SIGPIPE */

    if (pipe2(output, O_CLOEXEC) < 0)
        return -1;
    *child = (struct tpv_child){ .process.pid = -1, .output = output[0] };
    if (!command->has_input || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, input) == 0)
        tpv_process_fork(&child->process);
    if (child->process.pid == 0)
        become(command, input[1], output[1]);
    child->input = input[0];
    close(output[1]);
    if (input[1] >= 0)
        close(input[1]);
    if (child->process.pid > 0)
        return 0;
    close(output[0]);
    tpv_child_close_input(child);
    return -1;
}

bool tpv_child_write(struct tpv_child *child, const char *text, double deadline)
{
    struct pollfd input = { .fd = child->input, .events = POLLOUT };

    while (*text && tpv_now() < deadline) {
        const ssize_t sent = send(child->input, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (sent < 0)
            poll(&input, 1, POLL_MS);
        text += TPV_MAX(sent, 0);
    }
    return !*text;
}

void tpv_child_close_input(struct tpv_child *child)
{
    if (child->input >= 0)
        close(child->input);
    child->input = -1;
}

int tpv_child_status(const struct tpv_child *child)
{
    const int status = child->process.status;

    if (child->process.vanished || !child->process.ended)
        return TPV_STATUS_UNKNOWN;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* The child's end counts, not the pipe's: a rank stuck in the driver can hold that open for ever.
 */
ssize_t tpv_child_read(struct tpv_child *child, char *buffer, size_t size, double deadline)
{
    struct pollfd output = { .fd = child->output, .events = POLLIN };
    const bool ended = tpv_process_has_ended(&child->process);
    const int left_ms = tpv_poll_ms(deadline);

    if (left_ms == 0) {
        errno = ETIMEDOUT;
        return -1;
    }
    if (poll(&output, 1, ended ? 0 : TPV_MIN(left_ms, POLL_MS)) > 0) {
        const ssize_t got = read(child->output, buffer, size);

        if (got > 0)
            return got;
        if (got == 0 && tpv_process_ends_by(&child->process, tpv_now() + POLL_MS * 1e-3))
            return 0;
    } else if (ended) {
        return 0;
    }
    errno = EINTR;
    return -1;
}

void tpv_child_stop(struct tpv_child *child, double grace)
{
    /* Closed last, since srun would take a broken pipe for a reason to leave its step behind. */
    if (!tpv_process_has_ended(&child->process) && grace > 0)
        kill(child->process.pid, SIGTERM);
    if (!tpv_process_ends_by(&child->process, tpv_now() + grace)) {
        kill(-child->process.pid, SIGKILL);
        kill(child->process.pid, SIGKILL);
        tpv_process_ends_by(&child->process, tpv_now() + 1);
    }
    close(child->output);
    tpv_child_close_input(child);
}

static int collect(struct tpv_child *child, double deadline, FILE *text)
{
    char buffer[4096];
    ssize_t got;

    while ((got = tpv_child_read(child, buffer, sizeof buffer, deadline)) != 0) {
        if (got < 0 && errno == ETIMEDOUT)
            return -1;
        if (got > 0 && (size_t)ftell(text) < MAX_OUTPUT)
            fwrite(buffer, 1, (size_t)got, text);
    }
    return tpv_child_status(child);
}

int tpv_child_run(const struct tpv_command *command, double seconds, char **output)
{
    struct tpv_child child;
    size_t size;
    int status = -1;

    *output = NULL;
    FILE *text = open_memstream(output, &size);
    if (!text)
        return -1;
    const bool started = tpv_child_start(&child, command) == 0;
    const int error = started ? ETIMEDOUT : errno;
    if (started) {
        status = collect(&child, tpv_now() + seconds, text);
        tpv_child_stop(&child, 0);
    }
    fclose(text);
    errno = error;
    return status;
}

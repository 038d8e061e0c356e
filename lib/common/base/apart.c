#include "common/base/apart.h"

#include "common/base/clock.h"
#include "common/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define GRACE_SECONDS 30

/* It follows the output. */
struct ending {
    int result;
    struct tpv_error error;
};

/* It holds none of the caller's descriptors, for which slurmd would wait. */
static _Noreturn void work_apart(tpv_apart_work *work, const void *arg, int pipe, double seconds)
{
    struct ending ending = { 0 };
    sigset_t none;

    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    alarm((unsigned)seconds + GRACE_SECONDS);
    dup2(pipe, STDERR_FILENO + 1);
    tpv_close_from(STDERR_FILENO + 2);
    for (int fd = 0, nothing = open("/dev/null", O_RDWR); fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);

    FILE *out = fdopen(STDERR_FILENO + 1, "w");
    if (out) {
        ending.result = work(arg, out, &ending.error);
        fwrite(&ending, sizeof ending, 1, out);
        fflush(out);
    }
    _exit(0);
}

bool tpv_copy_to_end(int from, FILE *to, double deadline)
{
    struct pollfd input = { .fd = from, .events = POLLIN };
    char bytes[65536];

    while (tpv_now() < deadline) {
        const ssize_t got =
            poll(&input, 1, tpv_poll_ms(deadline)) > 0 ? read(from, bytes, sizeof bytes) : -1;

        if (got == 0)
            return true;
        if (got > 0)
            fwrite(bytes, 1, (size_t)got, to);
    }
    return false;
}

static int hear(pid_t child, int pipe, double seconds, char **text, size_t *size,
                struct tpv_error *err)
{
    FILE *heard = open_memstream(text, size);
    struct ending ending;

    if (!heard)
        return tpv_fail_memory(err);

    const bool ended = tpv_copy_to_end(pipe, heard, tpv_now() + seconds);
    if (fclose(heard) != 0)
        return tpv_fail_memory(err);
    if (!ended)
        return tpv_fail(err, TPV_ID_TIMEOUT, "it did not answer within %g s", seconds);

    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    if (WIFSIGNALED(status) || *size < sizeof ending)
        return tpv_fail(err, TPV_ID_SYSTEM_LIMIT, "the process that worked on it was killed");
    *size -= sizeof ending;
    memcpy(&ending, *text + *size, sizeof ending);
    (*text)[*size] = '\0';
    if (ending.result < 0)
        *err = ending.error;
    return ending.result;
}

int tpv_apart(tpv_apart_work *work, const void *arg, double seconds, char **output, size_t *size,
              struct tpv_error *err)
{
    char *text = NULL;
    size_t length = 0;
    int ends[2] = { -1, -1 };
    const pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();

    if (child == 0)
        work_apart(work, arg, ends[1], seconds);
    if (child < 0)
        tpv_error_set(err, TPV_ID_SYSTEM_LIMIT, "no process could be started: %s", strerror(errno));
    close(ends[1]);

    const int result = child < 0 ? -1 : hear(child, ends[0], seconds, &text, &length, err);
    close(ends[0]);
    if (result < 0 || !output) {
        free(text);
        return result;
    }
    *output = text;
    *size = length;
    return 0;
}

#include "plugin/standby.h"

#include "common/base/notices.h"
#include "common/catalog/verdict.h"
#include "plugin/batch_after.h"
#include "plugin/job_items.h"
#include "plugin/signals.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define TICK_MS 100

struct place {
    dev_t root_device;
    ino_t root, mounts;
};

static struct {
    pid_t pid;
    int socket; /* a byte on it starts the copy, whose output comes back */
    struct place place;
} standby;

static struct place place(void)
{
    struct stat root = { 0 }, mounts = { 0 };

    stat("/", &root);
    stat("/proc/self/ns/mnt", &mounts);
    return (struct place){ root.st_dev, root.st_ino, mounts.st_ino };
}

/* Its wait has the task's deadline: it dies with the task. Slurm confines the task only after this
 * copy has been made. */
static _Noreturn void stand_by(spank_t spank, int socket, int (*work)(spank_t spank))
{
    struct tpv_cgroups cgroups;
    sigset_t none;
    char go;

    prctl(PR_SET_PDEATHSIG, SIGKILL);

    const bool wanted = TEMP_FAILURE_RETRY(read(socket, &go, 1)) == 1;
    tpv_cgroups_of(getppid(), &cgroups);
    tpv_batch_after_confine(&cgroups);
    if (!wanted || !tpv_cgroups_join(&cgroups) || !tpv_become_user(spank) ||
        prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        _exit(tpv_verdict_status(TPV_UNTESTED));
    dup2(socket, STDOUT_FILENO);
    dup2(socket, STDERR_FILENO);
    tpv_notices_ignore(NULL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    _exit(work(spank));
}

void tpv_standby_start(spank_t spank, int (*work)(spank_t spank))
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    standby.place = place();
    standby.pid = fork();
    close(ends[standby.pid == 0 ? 0 : 1]);
    if (standby.pid == 0)
        stand_by(spank, ends[1], work);
    standby.socket = ends[0];
}

/* The work keeps its own deadlines. */
static void pass_output_on(void)
{
    struct pollfd output = { .fd = standby.socket, .events = POLLIN };
    bool signalled = false;
    char text[4096];

    for (;;) {
        const ssize_t got =
            poll(&output, 1, TICK_MS) > 0 ? read(standby.socket, text, sizeof text) : -1;

        if (got == 0)
            return;
        if (got > 0)
            fwrite(text, 1, (size_t)got, stderr);
        if (tpv_signal_caught() && !signalled)
            signalled = kill(standby.pid, tpv_signal_caught()) == 0;
    }
}

int tpv_standby_run(spank_t spank, int (*work)(spank_t spank))
{
    const struct place now = place();
    const bool moved = now.root_device != standby.place.root_device ||
                       now.root != standby.place.root || now.mounts != standby.place.mounts;
    int status = 0;

    if (standby.pid <= 0)
        return work(spank);
    tpv_signals_catch();
    if (moved && send(standby.socket, "", 1, MSG_NOSIGNAL) == 1)
        pass_output_on();
    close(standby.socket);

    const bool reaped = TEMP_FAILURE_RETRY(waitpid(standby.pid, &status, 0)) == standby.pid;
    tpv_signals_restore();
    if (!moved)
        return work(spank);
    return reaped && WIFEXITED(status) ? WEXITSTATUS(status) : tpv_verdict_status(TPV_UNTESTED);
}

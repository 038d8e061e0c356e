/* A plugin such as pyxis has put the user's tasks into a container, where they wait. Joining that
 * one imports no image, and leaves the ranks with the validating step's GPUs and CPUs. */
#include "enter/enter.h"

#include "common/base/clock.h"
#include "common/base/strings.h"
#include "common/handoff/container.h"
#include "common/handoff/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAUSE_SECONDS 0.02

/* The user's comes first, since it gives the right to enter the others. */
static const char *const kinds[] = { "user", "cgroup", "mnt", "ipc", "uts", "net" };

/* The agent that started this one ends it at its own deadline. */
static pid_t await_task(void)
{
    const char *key = getenv(TPV_ENV_KEY), *node = getenv("SLURMD_NODENAME");
    const struct sockaddr_un address = tpv_offer_address(key ? key : "", node ? node : "");
    const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        tpv_sleep(PAUSE_SECONDS);

    const pid_t task = tpv_peer_of_own_user(fd);
    close(fd);
    return task;
}

static int open_of(pid_t task, const char *folder, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s%s", (int)task, folder, name);
    return open(path, flags | O_CLOEXEC);
}

static bool is_own(int namespace, const char *kind)
{
    const int own = open_of(getpid(), "ns/", kind, O_RDONLY);
    struct stat ours, theirs;
    const bool same =
        fstat(own, &ours) == 0 && fstat(namespace, &theirs) == 0 && ours.st_ino == theirs.st_ino;

    close(own);
    return same;
}

static int fail(const char *what)
{
    fprintf(stderr, "cannot join the %s of the job's task: %s\n", what, strerror(errno));
    return EXIT_FAILURE;
}

int tpv_enter_join(void)
{
    static struct tpv_strings variables; /* they become the environment */
    const pid_t task = await_task();
    const int root = open_of(task, "", "root", O_PATH), folder = open_of(task, "", "cwd", O_PATH);
    int namespaces[TPV_COUNT(kinds)];

    if (root < 0 || folder < 0)
        return fail("container");

    /* The task may be bound to some of the GPUs. Each order brings the validating step's. */
    tpv_strings_read(&variables, open_of(task, "", "environ", O_RDONLY));
    if (variables.incomplete)
        return fail("variables");
    environ = (char **)variables.list;
    unsetenv("CUDA_VISIBLE_DEVICES");

    for (size_t i = 0; i < TPV_COUNT(kinds); i++) {
        namespaces[i] = open_of(task, "ns/", kinds[i], O_RDONLY);
        if (namespaces[i] >= 0 && is_own(namespaces[i], kinds[i]))
            namespaces[i] = -1;
    }
    for (size_t i = 0; i < TPV_COUNT(kinds); i++)
        if (namespaces[i] >= 0 && setns(namespaces[i], 0) < 0)
            return fail("namespaces");

    struct stat ours, theirs;
    if (stat("/", &ours) == 0 && fstat(root, &theirs) == 0 &&
        (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino) &&
        (fchdir(root) < 0 || chroot(".") < 0))
        return fail("root folder");
    return fchdir(folder) < 0 ? fail("working folder") : 0;
}

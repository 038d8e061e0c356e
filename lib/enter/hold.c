/* A task that waits in the plugin would not be in its container yet, where pyxis comes later in
 * plugstack.conf. So such a task runs this in place of the program, and waits here. */
#include "enter/enter.h"

#include "common/base/notices.h"
#include "common/handoff/container.h"
#include "common/handoff/hold.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

static void offer_container(int socket)
{
    const char *key = getenv(TPV_ENV_HOLD_KEY), *node = getenv("SLURMD_NODENAME");
    const struct sockaddr_un address = tpv_offer_address(key ? key : "", node ? node : "");

    if (socket < 0)
        return;
    fcntl(socket, F_SETFD, FD_CLOEXEC);
    if (bind(socket, (const struct sockaddr *)&address, sizeof address) < 0 ||
        listen(socket, SOMAXCONN) < 0)
        perror("tp-validate cannot reach the container");
}

int tpv_enter_hold(char **argv)
{
    char *name = getenv(TPV_ENV_ENTER_HOLD);

    if (!name)
        return 127;

    const int tasks = (int)strtol(name, &name, 10), socket = (int)strtol(name, &name, 10);

    offer_container((int)strtol(name, &name, 10));
    prctl(PR_SET_NAME, "tpv-gate");
    close((int)strtol(strrchr(argv[0], '/') + 1, NULL, 10)); /* this program's own file */
    name += *name == ' ';
    if (*name)
        argv[0] = name;
    else
        argv++;
    unsetenv(TPV_ENV_ENTER_HOLD);
    tpv_hold_task(&tpv_own_variables, socket, tasks);

    /* As Slurm would: along the path, and then in the working folder. */
    execvp(argv[0], argv);
    if (errno == ENOENT)
        execv(argv[0], argv);

    const int problem = errno;
    fprintf(stderr, "execve(): %s: %s\n", argv[0], strerror(problem));
    return problem;
}

#include "plugin/held_task.h"

#include "common/handoff/container.h"
#include "plugin/gate.h"
#include "plugin/job_items.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
    int socket, offer, enter;
} task = { -1, -1, -1 };

static const char *get_variable(void *spank, const char *name)
{
    return tpv_job_variable(spank, name);
}

static void set_variable(void *spank, const char *name, const char *value)
{
    if (value)
        spank_setenv(spank, name, value, 1);
    else
        spank_unsetenv(spank, name);
}

struct tpv_task_variables tpv_variables_of_task(spank_t spank)
{
    return (struct tpv_task_variables){ spank, get_variable, set_variable };
}

/* An installed tree may have been moved, or the plugin alone copied to Slurm's folder. */
static int open_enter(void)
{
    char path[PATH_MAX];
    Dl_info self;

    if (dladdr(&task, &self)) {
        snprintf(path, sizeof path, "%.*s../tp-validate/" TPV_ENTER_PROGRAM,
                 (int)(basename(self.dli_fname) - self.dli_fname), self.dli_fname);
        if (access(path, F_OK) == 0)
            return open(path, O_RDONLY | O_CLOEXEC);
    }
    return open(TPV_PKGLIBDIR "/" TPV_ENTER_PROGRAM, O_RDONLY | O_CLOEXEC);
}

void tpv_held_task_prepare(spank_t spank)
{
    task.socket = tpv_hold_socket();
    if (!tpv_job_variable(spank, TPV_ENV_HOLD_INSIDE))
        return;
    task.enter = open_enter();
    if (tpv_job_number(spank, S_TASK_ID) == 0)
        task.offer = tpv_hold_socket();
}

static int inherited(int fd)
{
    return fd < 0 ? -1 : fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
}

/* Returns the name that it has taken the place of, "" for none, or NULL. */
static const char *put_first(spank_t spank, char *program)
{
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
    return spank_prepend_task_argv(spank, 1, (const char *[]){ program }) == ESPANK_SUCCESS ? ""
                                                                                            : NULL;
#else
    char **argv;
    int argc;

    if (spank_get_item(spank, S_JOB_ARGV, &argc, &argv) != ESPANK_SUCCESS || argc < 1)
        return NULL;

    const char *name = argv[0];
    argv[0] = program;
    return name;
#endif
}

static bool wait_inside(spank_t spank, int tasks)
{
    static char program[32];
    char text[PATH_MAX + 64];

    snprintf(program, sizeof program, "/proc/self/fd/%d", inherited(task.enter));

    const char *name = put_first(spank, program);
    if (!name)
        return false;
    snprintf(text, sizeof text, "%d %d %d %s", tasks, inherited(task.socket), inherited(task.offer),
             name);
    spank_setenv(spank, TPV_ENV_ENTER_HOLD, text, 1);
    return true;
}

void tpv_held_task_wait(spank_t spank)
{
    const struct tpv_task_variables variables = tpv_variables_of_task(spank);
    const int tasks = (int)tpv_job_number(spank, S_JOB_LOCAL_TASK_COUNT);

    /* Where tpv-enter is missing, the validation says so. */
    spank_unsetenv(spank, TPV_ENV_HOLD_INSIDE);
    if (task.enter < 0 || !wait_inside(spank, tasks))
        tpv_hold_task(&variables, task.socket, tasks);
}

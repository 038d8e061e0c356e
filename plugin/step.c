/* The plugin in slurmstepd: in the validating step, in the user's steps, and before a batch script.
 */
#include "plugin/hooks.h"

#include "cli/fields.h"
#include "cli/protocol.h"
#include "plugin/gate.h"
#include "plugin/relay.h"
#include "plugin/slurm_log.h"
#include "plugin/srun_line.h"

#include <fcntl.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int log_file = -1; /* unlike a pipe, it cannot fill up and block a task */
static char step_gpus[4096];
static unsigned tasks_ended;

static unsigned item(spank_t spank, spank_item_t which)
{
    uint32_t value = 0;

    spank_get_item(spank, which, &value);
    return value;
}

/* The job's value, which lasts until its variables change; NULL where it has none. */
static const char *job_variable(spank_t spank, const char *name)
{
    const size_t length = strlen(name);
    char **env = NULL;

    spank_get_item(spank, S_JOB_ENV, &env);
    for (; env && *env; env++)
        if (strncmp(*env, name, length) == 0 && (*env)[length] == '=')
            return *env + length + 1;
    return NULL;
}

static int open_log_file(void)
{
    const int fd = memfd_create("tp-validate-log", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 &&
        (ftruncate(fd, TPV_RELAY_MAX_BYTES) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static void log_note(spank_t spank)
{
    const char *note = job_variable(spank, TPV_ENV_NOTE);
    const char *nodes = job_variable(spank, TPV_ENV_NOTE_NODES);
    const char *here = getenv("SLURMD_NODENAME");

    if (!note)
        return;
    if (!nodes || !here || tpv_list_has(nodes, here))
        tpv_relay(note, strlen(note), item(spank, S_JOB_ID), tpv_log_line);
    spank_unsetenv(spank, TPV_ENV_NOTE);
    spank_unsetenv(spank, TPV_ENV_NOTE_NODES);
}

void tpv_step_init(spank_t spank)
{
    log_note(spank);
    if (!job_variable(spank, TPV_ENV_ATTEMPT))
        return;
    log_file = open_log_file();
    if (spank_getenv(spank, "CUDA_VISIBLE_DEVICES", step_gpus, sizeof step_gpus) != ESPANK_SUCCESS)
        step_gpus[0] = '\0';
}

static void equip_validator(spank_t spank)
{
    char text[16];

    if (item(spank, S_TASK_ID) == 0)
        dprintf(STDOUT_FILENO, TPV_TAG "0 " TPV_SAY_STARTED " \n");
    snprintf(text, sizeof text, "%d", fcntl(log_file, F_DUPFD, STDERR_FILENO + 1));
    spank_setenv(spank, TPV_ENV_LOG_FD, text, 1);
    /* With --gpu-bind=none Slurm 22.05 unsets it, which shows a task other jobs' GPUs too. */
    if (step_gpus[0])
        spank_setenv(spank, "CUDA_VISIBLE_DEVICES", step_gpus, 0);
}

/* This process is the user's, and is about to become the script. */
static int validate_batch_job(spank_t spank, const struct tpv_site *site,
                              const struct tpv_wish *wish)
{
    struct tpv_subject subject = {
        .job = item(spank, S_JOB_ID), .whole_job = true, .batch = true, .step = SLURM_BATCH_SCRIPT
    };
    char **const own = environ;

    if (spank_get_item(spank, S_JOB_ENV, &environ) != ESPANK_SUCCESS)
        return 0;
    subject.job_tasks = getenv("SLURM_TASKS_PER_NODE");
    subject.container = tpv_container_in_environment();
    const int status = tpv_gate_pass(site, wish, &subject);
    environ = own;
    return status;
}

/* Under --export=NONE Slurm leaves the options' callbacks out, but still sets these variables. */
static char *option_of_job(spank_t spank, const char *variable)
{
    const char *value = job_variable(spank, variable);

    return value ? strdup(strcmp(value, TPV_NO_VALUE) == 0 ? "" : value) : NULL;
}

static void start_batch_job(spank_t spank, const struct tpv_site *site, struct tpv_wish *wish)
{
    if (!wish->level)
        wish->level = option_of_job(spank, TPV_INHERITED_OPTION);
    if (!wish->args)
        wish->args = option_of_job(spank, TPV_INHERITED_OPTION "_args");

    /* Or every srun of the script would validate again. */
    spank_unsetenv(spank, TPV_INHERITED_OPTION);
    spank_unsetenv(spank, TPV_OPTION_VARIABLE);
    if (wish->level ? tpv_wish_is_off(wish)
                    : !site->default_level || !job_variable(spank, "SLURM_JOB_GPUS"))
        return;

    const int status = validate_batch_job(spank, site, wish);
    if (status)
        _exit(status);
}

void tpv_step_task_init(spank_t spank, const struct tpv_site *site, struct tpv_wish *wish)
{
    const char *stop = job_variable(spank, TPV_ENV_STOP);

    if (item(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT)
        start_batch_job(spank, site, wish);
    else if (stop)
        _exit((int)strtol(stop, NULL, 10));
    else if (log_file >= 0)
        equip_validator(spank);
}

/* This comes before srun hears of the last task's end, so the lines are there when it returns. */
void tpv_step_task_exit(spank_t spank, const struct tpv_site *site)
{
    static char bytes[TPV_RELAY_MAX_BYTES];

    if (log_file < 0 || ++tasks_ended < item(spank, S_JOB_LOCAL_TASK_COUNT))
        return;
    const unsigned job = item(spank, S_JOB_ID);
    const ssize_t got = pread(log_file, bytes, sizeof bytes, 0);
    if (got > 0 && tpv_relay(bytes, (size_t)got, job, tpv_log_line) && site->prolog)
        tpv_retest_ask(site, job);
    close(log_file);
    log_file = -1;
}

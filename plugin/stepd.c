/* The plugin in slurmstepd: in the validating step, in the user's steps, and before a batch script.
 */
#include "plugin/hooks.h"

#include "common/base/clock.h"
#include "common/base/notices.h"
#include "common/base/text.h"
#include "common/handoff/hold.h"
#include "common/handoff/marker.h"
#include "plugin/batch.h"
#include "plugin/batch_after.h"
#include "plugin/gate.h"
#include "plugin/held_task.h"
#include "plugin/hosts.h"
#include "plugin/job_items.h"
#include "plugin/step_log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* As long as a prolog goes on trying to take a job off its node. */
#define BARRED_SECONDS 600

static char step_gpus[4096];

static struct {
    int marker; /* -1 unless the prolog has barred the job */
    char why[512];
} bar = { .marker = -1 };

static bool is_batch(spank_t spank)
{
    return tpv_job_number(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT;
}

/* Under SlurmdParameters=contain_spank the later hooks of slurmstepd run in clones that keep their
 * descriptors to themselves. So whatever the tasks need is opened here. */
void tpv_step_init(spank_t spank, const struct tpv_site *site)
{
    const struct tpv_marker barred =
        tpv_marker(site->state, TPV_MARKER_BARRED, tpv_job_number(spank, S_JOB_ID));

    bar.marker = tpv_marker_open(&barred, bar.why, sizeof bar.why);
    if (tpv_job_variable(spank, TPV_ENV_ATTEMPT))
        tpv_step_log_open(spank, site);
    if (is_batch(spank))
        tpv_batch_after_open();
}

void tpv_step_user_init(spank_t spank)
{
    tpv_step_log_note(spank);
    if (tpv_job_variable(spank, TPV_ENV_ATTEMPT))
        tpv_text_copy(step_gpus, sizeof step_gpus, tpv_job_variable(spank, "CUDA_VISIBLE_DEVICES"));
}

/* This comes before any plugin's task_init, and so before a container is entered. */
void tpv_step_task_init_privileged(spank_t spank, const struct tpv_site *site,
                                   struct tpv_user_options *user)
{
    if (is_batch(spank))
        tpv_batch_prepare(spank, site, user);
    else if (tpv_job_variable(spank, TPV_ENV_HOLD))
        tpv_held_task_prepare(spank);
    else if (tpv_job_variable(spank, TPV_ENV_ATTEMPT) || tpv_job_variable(spank, TPV_ENV_STOP))
        tpv_notices_ignore(NULL);
}

static const char *text_of(spank_t spank, const char *variable)
{
    const char *value = tpv_job_variable(spank, variable);

    return value ? value : "";
}

/* The prolog could not wait for Slurm, or must not fail. Slurm's order ends this task, unless the
 * prolog learns that the job may run after all. */
static void wait_while_barred(void)
{
    struct stat marker;

    /* Where no epilog has removed it, an old one may be of an earlier job with this id. */
    if (fstat(bar.marker, &marker) < 0 || time(NULL) - marker.st_mtime > BARRED_SECONDS)
        return;
    for (int waited = 0; fstat(bar.marker, &marker) == 0 && marker.st_nlink > 0; waited++) {
        if (waited == 0)
            dprintf(STDERR_FILENO, "tp-validate keeps the job off this node: %s\n", bar.why);
        if (waited == BARRED_SECONDS)
            _exit(tpv_verdict_status(TPV_HARDWARE));
        tpv_sleep(1);
    }
}

static void equip_validator(spank_t spank)
{
    const int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    char text[16];

    if (tpv_job_number(spank, S_TASK_ID) == 0)
        dprintf(STDOUT_FILENO, TPV_TAG "%s 0 " TPV_SAY_STARTED " \n", text_of(spank, TPV_ENV_KEY));
    tpv_step_log_lend(spank);

    /* What a task prolog prints is for the user's own tasks. */
    snprintf(text, sizeof text, "%d", fcntl(STDOUT_FILENO, F_DUPFD, STDERR_FILENO + 1));
    if (text[0] != '-' && spank_setenv(spank, TPV_ENV_OUT_FD, text, 1) == ESPANK_SUCCESS)
        dup2(nothing, STDOUT_FILENO);

    /* With --gpu-bind=none Slurm 22.05 unsets it, which shows a task other jobs' GPUs too. */
    if (step_gpus[0])
        spank_setenv(spank, "CUDA_VISIBLE_DEVICES", step_gpus, 0);
}

static void release_held_tasks(spank_t spank)
{
    const char *key = text_of(spank, TPV_ENV_HOLD_KEY), *node = text_of(spank, "SLURMD_NODENAME");
    char *nodes;
    const int status = (int)strtol(text_of(spank, TPV_ENV_RELEASE), &nodes, 10);

    if (tpv_hosts_include(nodes, node) &&
        tpv_hold_release(key, node, status, text_of(spank, TPV_ENV_OUTCOME), TPV_LAUNCH_SECONDS))
        dprintf(STDOUT_FILENO, TPV_TAG "%s 0 " TPV_SAY_RELEASED " %s\n", key, node);
}

static void export_outcome(spank_t spank)
{
    const struct tpv_task_variables variables = tpv_variables_of_task(spank);

    tpv_outcome_export(&variables, tpv_job_variable(spank, TPV_ENV_OUTCOME));
    spank_unsetenv(spank, TPV_ENV_OUTCOME);
}

void tpv_step_task_init(spank_t spank)
{
    const char *stop = tpv_job_variable(spank, TPV_ENV_STOP);

    /* proctrack/linuxproc signals no process that is called slurmstepd, not even to end it. */
    if (stop || bar.marker >= 0 || is_batch(spank) || tpv_job_variable(spank, TPV_ENV_HOLD))
        prctl(PR_SET_NAME, "tpv-gate");
    wait_while_barred();
    if (is_batch(spank)) {
        tpv_batch_start(spank);
    } else if (stop) {
        release_held_tasks(spank);
        _exit((int)strtol(stop, NULL, 10));
    } else if (tpv_job_variable(spank, TPV_ENV_HOLD)) {
        tpv_held_task_wait(spank);
    } else if (tpv_job_variable(spank, TPV_ENV_ATTEMPT)) {
        equip_validator(spank);
    } else {
        export_outcome(spank);
    }
}

void tpv_step_task_exit(spank_t spank, const struct tpv_site *site)
{
    const struct tpv_marker failed =
        tpv_marker(site->state, TPV_MARKER_FAILED, tpv_job_number(spank, S_JOB_ID));
    int ending = 0;

    tpv_step_log_task_ended(spank, site);
    spank_get_item(spank, S_TASK_EXIT_STATUS, &ending);

    /* The extern step's task is always killed. */
    if (ending && site->epilog && tpv_job_number(spank, S_JOB_STEPID) != SLURM_EXTERN_CONT)
        tpv_marker_leave(&failed, "");
    if (is_batch(spank))
        tpv_batch_after_run(spank, site, ending);
}

/* The plugin in slurmstepd: in the validating step, in the user's steps, and before a batch script.
 */
#include "plugin/hooks.h"

#include "cli/protocol.h"
#include "plugin/gate.h"
#include "plugin/job_items.h"
#include "plugin/srun_line.h"
#include "plugin/step_log.h"

#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char step_gpus[4096];

void tpv_step_init(spank_t spank)
{
    tpv_step_log_note(spank);
    if (!tpv_job_variable(spank, TPV_ENV_ATTEMPT))
        return;
    tpv_step_log_open(spank);
    if (spank_getenv(spank, "CUDA_VISIBLE_DEVICES", step_gpus, sizeof step_gpus) != ESPANK_SUCCESS)
        step_gpus[0] = '\0';
}

static void equip_validator(spank_t spank)
{
    if (tpv_job_number(spank, S_TASK_ID) == 0)
        dprintf(STDOUT_FILENO, TPV_TAG "0 " TPV_SAY_STARTED " \n");
    tpv_step_log_lend(spank);
    /* With --gpu-bind=none Slurm 22.05 unsets it, which shows a task other jobs' GPUs too. */
    if (step_gpus[0])
        spank_setenv(spank, "CUDA_VISIBLE_DEVICES", step_gpus, 0);
}

/* This process is the user's, and is about to become the script. */
static int validate_batch_job(spank_t spank, const struct tpv_site *site,
                              const struct tpv_wish *wish)
{
    struct tpv_subject subject = { .job = tpv_job_number(spank, S_JOB_ID),
                                   .whole_job = true,
                                   .batch = true,
                                   .step = SLURM_BATCH_SCRIPT };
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
    const char *value = tpv_job_variable(spank, variable);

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
                    : !site->default_level || !tpv_job_variable(spank, "SLURM_JOB_GPUS"))
        return;

    wish->folder = tpv_job_variable(spank, "SLURM_SUBMIT_DIR");
    const int status = validate_batch_job(spank, site, wish);
    if (status)
        _exit(status);
}

void tpv_step_task_init(spank_t spank, const struct tpv_site *site, struct tpv_wish *wish)
{
    const char *stop = tpv_job_variable(spank, TPV_ENV_STOP);

    if (tpv_job_number(spank, S_JOB_STEPID) == SLURM_BATCH_SCRIPT)
        start_batch_job(spank, site, wish);
    else if (stop)
        _exit((int)strtol(stop, NULL, 10));
    else if (tpv_job_variable(spank, TPV_ENV_ATTEMPT))
        equip_validator(spank);
}

#include "plugin/batch.h"

#include "plugin/batch_after.h"
#include "plugin/held_task.h"
#include "plugin/hooks.h"
#include "plugin/job_items.h"
#include "plugin/signals.h"
#include "plugin/srun_line.h"
#include "plugin/standby.h"
#include "plugin/steer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    const struct tpv_site *site;
    struct tpv_user_options *user; /* NULL where the job is not validated */
    struct tpv_passage *passage;   /* shared with the standby */
} batch;

static int validate(spank_t spank)
{
    struct tpv_subject subject = { .job = tpv_job_number(spank, S_JOB_ID),
                                   .whole_job = true,
                                   .batch = true,
                                   .takes_spares = true,
                                   .step = SLURM_BATCH_SCRIPT };
    char **const own = environ, key[TPV_KEY_TEXT];

    if (spank_get_item(spank, S_JOB_ENV, &environ) != ESPANK_SUCCESS)
        return 0;
    batch.user->folder = getenv("SLURM_SUBMIT_DIR");
    subject.job_tasks = getenv("SLURM_TASKS_PER_NODE");
    subject.container = tpv_container_in_environment();
    tpv_gate_key(key);
    tpv_signals_catch();

    const int status = tpv_gate_pass(batch.site, batch.user, &subject, NULL, key, batch.passage);
    tpv_signals_restore();
    environ = own;
    return tpv_signal_caught() && !status ? 128 + tpv_signal_caught() : status;
}

static void take_option(spank_t spank, const char *variable, char **option)
{
    const char *value = tpv_job_variable(spank, variable);

    if (value)
        *option = strdup(strcmp(value, TPV_NO_VALUE) == 0 ? "" : value);
}

void tpv_batch_prepare(spank_t spank, const struct tpv_site *site, struct tpv_user_options *user)
{
    static struct tpv_passage unshared;

    /* Under --export=NONE Slurm leaves the options' callbacks out, but still sets the variables. */
    if (!user->level)
        take_option(spank, TPV_INHERITED_OPTION, &user->level);
    if (!user->args)
        take_option(spank, TPV_INHERITED_OPTION "_args", &user->args);
    if (user->args)
        take_option(spank, TPV_ENV_ALL_ARGS, &user->args);
    if (user->level ? tpv_user_turned_off(user)
                    : !site->default_level || !tpv_job_variable(spank, "SLURM_JOB_GPUS"))
        return;
    batch.passage =
        mmap(NULL, sizeof unshared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (batch.passage == MAP_FAILED)
        batch.passage = &unshared;
    batch.site = site;
    batch.user = user;
    tpv_standby_start(spank, validate);
}

void tpv_batch_start(spank_t spank)
{
    /* Or every srun of the script would validate again. */
    spank_unsetenv(spank, TPV_INHERITED_OPTION);
    spank_unsetenv(spank, TPV_OPTION_VARIABLE);
    if (!batch.user)
        return;

    const int status = tpv_standby_run(spank, validate);
    if (status)
        _exit(status);

    const struct tpv_task_variables variables = tpv_variables_of_task(spank);
    tpv_outcome_export(&variables, batch.passage->outcome);
    tpv_steer_variables(&variables, batch.passage);
    if (batch.passage->validated)
        tpv_batch_after_prepare(batch.passage);
}

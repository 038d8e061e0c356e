/* The plugin in srun. */
#include "plugin/hooks.h"

#include "common/config/time_limits.h"
#include "common/handoff/protocol.h"
#include "plugin/errand.h"
#include "plugin/gate.h"
#include "plugin/job_items.h"
#include "plugin/no_program.h"
#include "plugin/once.h"
#include "plugin/prolog_time.h"
#include "plugin/srun_after.h"
#include "plugin/srun_gate.h"
#include "plugin/srun_line.h"
#include "plugin/steer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long another srun's turn may last beyond its timeout. */
#define TURN_SECONDS 120

static struct {
    /* From the environment, before srun adds its own job and step to it. */
    char *inherited_level, *outer_job, *job_tasks, *parent_step, *dropped;
    bool sibling;

    struct tpv_strings line;
    struct tpv_user_options user;
    struct tpv_subject subject;
    bool looks_after; /* a failure of the program, in a validated allocation */
    bool wanted, first_under_salloc, no_program, stays_on_host;
    double timeout;
} srun;

static char *copy_variable(const char *name)
{
    const char *value = getenv(name);

    return value ? strdup(value) : NULL;
}

static void exit_with_verdict(int status, void *unused)
{
    const int wanted = tpv_srun_gate_close(status);

    (void)unused;
    if (wanted != status)
        _exit(wanted);
    if (tpv_srun_gate_was_passed())
        tpv_srun_after_run(status);
}

void tpv_srun_init(void)
{
    srun.sibling = getenv(TPV_ENV_ATTEMPT) || getenv(TPV_ENV_STOP);
    srun.outer_job = copy_variable("SLURM_JOB_ID");
    srun.job_tasks = copy_variable("SLURM_TASKS_PER_NODE");
    srun.parent_step = copy_variable("SLURM_STEP_ID");
    srun.dropped = tpv_steer_dropped() ? strdup(tpv_steer_dropped()) : NULL;

    /* Taken out of srun's sight, so that the option's callback means its own command line. */
    srun.inherited_level = copy_variable(TPV_INHERITED_OPTION);
    if (srun.inherited_level && strcmp(srun.inherited_level, TPV_NO_VALUE) == 0)
        srun.inherited_level[0] = '\0';
    unsetenv(TPV_INHERITED_OPTION);
    unsetenv(TPV_OPTION_VARIABLE);
    on_exit(exit_with_verdict, NULL);
}

/* Those of the job around this srun have been dealt with. */
static void refuse_spares(void)
{
    if (srun.outer_job &&
        (srun.user.inherits_args || !srun.user.args || !strstr(srun.user.args, "--spares")))
        return;
    fputs(TPV_LOG_PREFIX "--spares is for sbatch and salloc: the nodes of an srun are fixed before "
                         "they can be tested.\n",
          stderr);
    exit(TPV_EXIT_USAGE);
}

static void plan(const struct tpv_site *site, bool on_own_line)
{
    const struct tpv_settings settings = tpv_request_check(site, &srun.user, &srun.line);

    if (settings.spares)
        refuse_spares();
    srun.stays_on_host = strcmp(settings.launcher, TPV_NO_LAUNCHER) == 0;

    /* The job's size is not known yet. */
    srun.timeout = tpv_time_limits(&settings, TPV_MAX_RANKS).timeout;

    const enum tpv_once once = tpv_once_take(srun.timeout + TURN_SECONDS);
    srun.first_under_salloc = once == TPV_ONCE_OUR_TURN;
    srun.wanted = on_own_line || srun.first_under_salloc ||
                  (once == TPV_ONCE_NO_TOKEN && (srun.user.level || !srun.outer_job));
    srun.looks_after = settings.after != TPV_AFTER_OFF && (srun.wanted || once == TPV_ONCE_DONE);
    if (srun.wanted && srun.user.level && tpv_srun_line_is_heterogeneous(&srun.line))
        tpv_gate_forestall(&settings);
}

/* An srun inside an allocation validates only if it says so itself, or is the first under salloc.
 */
void tpv_srun_options_read(const struct tpv_site *site, const struct tpv_user_options *user)
{
    srun.no_program = tpv_no_program_settle();
    tpv_strings_clear(&srun.line);
    tpv_strings_of_process(&srun.line);
    srun.user =
        (struct tpv_user_options){ .level = user->level ? user->level : srun.inherited_level,
                                   .args = user->args,
                                   .inherits_args = user->inherits_args };
    if (!srun.sibling && getenv(TPV_ENV_ERRAND))
        tpv_errand_run(site, &srun.user, getenv(TPV_ENV_ERRAND));
    tpv_steer_srun(&srun.line, optind);
    if (!srun.sibling && tpv_request_is_live(site, &srun.user) &&
        (srun.user.level || !srun.outer_job || tpv_once_offered()))
        plan(site, user->level);
    tpv_once_forget();
}

static bool is_outer_job(unsigned job)
{
    return srun.outer_job && strtoul(srun.outer_job, NULL, 10) == job;
}

static void end_turn(int status)
{
    tpv_once_release(srun.first_under_salloc && status == 0);
}

void tpv_srun_before_launch(spank_t spank, const struct tpv_site *site)
{
    struct tpv_subject *subject = &srun.subject;
    const struct tpv_srun_gate gate = { site, &srun.user, subject, srun.timeout, end_turn };
    int program_words = 0;
    char **program;

    tpv_prolog_make_srun_wait(site);
    if (!srun.wanted && !srun.looks_after)
        return;
    *subject = (struct tpv_subject){ .job = tpv_job_number(spank, S_JOB_ID),
                                     .step = tpv_job_number(spank, S_JOB_STEPID),
                                     .no_program = srun.no_program,
                                     .job_tasks = srun.job_tasks };
    spank_get_item(spank, S_JOB_ARGV, &program_words, &program);
    srun.first_under_salloc &= is_outer_job(subject->job);
    subject->heterogeneous = tpv_srun_line_is_heterogeneous(&srun.line);
    subject->whole_job = (srun.first_under_salloc || !srun.wanted) && !subject->heterogeneous;
    subject->dropped = srun.dropped;
    subject->parent_step = is_outer_job(subject->job) ? srun.parent_step : NULL;
    tpv_srun_line_read(&srun.line, program_words, subject);
    subject->pyxis &= !srun.stays_on_host;

    const bool joins = tpv_srun_line_joins(&srun.line, program_words);
    if (srun.looks_after && !subject->heterogeneous &&
        (is_outer_job(subject->job) || (joins && srun.user.level)))
        tpv_srun_after_prepare(site, &srun.user, subject);
    if (!srun.wanted)
        return;

    /* The site's default is for a job's start, and not for a look into one that runs. */
    if (srun.user.level || srun.first_under_salloc || !joins)
        tpv_srun_gate_open(&gate);
    else
        end_turn(0);
}

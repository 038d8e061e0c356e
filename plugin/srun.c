/* The plugin in srun, sbatch and salloc. */
#include "plugin/hooks.h"

#include "common/config/time_limits.h"
#include "common/handoff/protocol.h"
#include "plugin/gate.h"
#include "plugin/job_items.h"
#include "plugin/no_program.h"
#include "plugin/once.h"
#include "plugin/prolog_time.h"
#include "plugin/srun_gate.h"
#include "plugin/srun_line.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* How long another srun's turn may last beyond its timeout. */
#define TURN_SECONDS 120

static struct {
    /* From the environment, before srun adds its own job and step to it. */
    char *inherited_level, *outer_job, *job_tasks, *parent_step;
    bool sibling;

    struct tpv_strings line;
    struct tpv_user_options user;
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
}

void tpv_srun_init(void)
{
    srun.sibling = getenv(TPV_ENV_ATTEMPT) || getenv(TPV_ENV_STOP);
    srun.outer_job = copy_variable("SLURM_JOB_ID");
    srun.job_tasks = copy_variable("SLURM_TASKS_PER_NODE");
    srun.parent_step = copy_variable("SLURM_STEP_ID");

    /* Taken out of srun's sight, so that the option's callback means its own command line. */
    srun.inherited_level = copy_variable(TPV_INHERITED_OPTION);
    if (srun.inherited_level && strcmp(srun.inherited_level, TPV_NO_VALUE) == 0)
        srun.inherited_level[0] = '\0';
    unsetenv(TPV_INHERITED_OPTION);
    unsetenv(TPV_OPTION_VARIABLE);
    on_exit(exit_with_verdict, NULL);
}

/* Refuses bad options before the job waits in the queue. */
static struct tpv_settings check_at_submission(const struct tpv_site *site,
                                               const struct tpv_user_options *user)
{
    struct tpv_request request;
    struct tpv_error err;

    if (site->mistake && user->level)
        fprintf(stderr, TPV_SITE_MISTAKE "\n", site->mistake);
    if (tpv_request_make(&request, site, user, &err) < 0 && (user->level || user->args))
        exit(tpv_request_refuse(&request));
    tpv_request_clear(&request);
    return request.settings;
}

/* Returns whether this user may lead to a validation. */
static bool is_live(const struct tpv_site *site, const struct tpv_user_options *user)
{
    if (user->args && !user->inherits_args && !user->level && !site->default_level)
        fputs("tp-validate will not run: --tp-validate-args needs --tp-validate\n", stderr);
    return user->level ? !tpv_user_turned_off(user) : site->default_level != NULL;
}

/* sbatch comes here for each component of a heterogeneous job. The script gets only the first one's
 * options, and would start as if it had passed. */
static void refuse_if_too_late(const struct tpv_user_options *user)
{
    static int components;
    static bool first_asked;
    const bool asks = user->level && !tpv_user_turned_off(user);

    if (components++ == 0)
        first_asked = asks;
    if (!asks || first_asked)
        return;
    fputs(TPV_LOG_PREFIX "--tp-validate is for the whole job. Give it with the first component.\n",
          stderr);
    exit(TPV_EXIT_USAGE);
}

void tpv_allocator_options_read(const struct tpv_site *site, const struct tpv_user_options *user)
{
    const bool live = is_live(site, user);
    const bool batch = strcmp(program_invocation_short_name, "sbatch") == 0;

    if (batch)
        refuse_if_too_late(user);
    tpv_once_forget();
    if (live)
        check_at_submission(site, user);
    if (live && !batch)
        tpv_once_offer();
}

static void plan(const struct tpv_site *site, bool on_own_line)
{
    const struct tpv_settings settings = check_at_submission(site, &srun.user);

    srun.stays_on_host = strcmp(settings.launcher, TPV_NO_LAUNCHER) == 0;

    /* The job's size is not known yet. */
    srun.timeout = tpv_time_limits(&settings, TPV_MAX_RANKS).timeout;

    const enum tpv_once once = tpv_once_take(srun.timeout + TURN_SECONDS);
    srun.first_under_salloc = once == TPV_ONCE_OUR_TURN;
    srun.wanted = on_own_line || srun.first_under_salloc ||
                  (once == TPV_ONCE_NO_TOKEN && (srun.user.level || !srun.outer_job));
    tpv_strings_of_process(&srun.line);
    if (srun.wanted && srun.user.level && tpv_srun_line_is_heterogeneous(&srun.line))
        tpv_gate_forestall(&settings);
}

/* An srun inside an allocation validates only if it says so itself, or is the first under salloc.
 */
void tpv_srun_options_read(const struct tpv_site *site, const struct tpv_user_options *user)
{
    srun.no_program = tpv_no_program_settle();
    srun.user =
        (struct tpv_user_options){ .level = user->level ? user->level : srun.inherited_level,
                                   .args = user->args,
                                   .inherits_args = user->inherits_args };
    if (!srun.sibling && is_live(site, &srun.user) &&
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
    struct tpv_srun_gate gate = { site, &srun.user, .timeout = srun.timeout, .decided = end_turn };
    struct tpv_subject *subject = &gate.subject;
    int program_words = 0;
    char **program;

    tpv_prolog_make_srun_wait(site);
    if (!srun.wanted)
        return;
    *subject = (struct tpv_subject){ .job = tpv_job_number(spank, S_JOB_ID),
                                     .step = tpv_job_number(spank, S_JOB_STEPID),
                                     .no_program = srun.no_program,
                                     .job_tasks = srun.job_tasks };
    spank_get_item(spank, S_JOB_ARGV, &program_words, &program);
    srun.first_under_salloc &= is_outer_job(subject->job);
    subject->heterogeneous = tpv_srun_line_is_heterogeneous(&srun.line);
    subject->whole_job = srun.first_under_salloc && !subject->heterogeneous;
    subject->parent_step = is_outer_job(subject->job) ? srun.parent_step : NULL;
    tpv_srun_line_read(&srun.line, program_words, subject);
    subject->pyxis &= !srun.stays_on_host;

    /* The site's default is for a job's start, and not for a look into one that runs. */
    if (srun.user.level || srun.first_under_salloc ||
        !tpv_srun_line_joins(&srun.line, program_words))
        tpv_srun_gate_open(&gate);
    else
        end_turn(0);
}

/* The plugin in a job's prolog and epilog. It runs as root, and takes nothing from the job but its
 * id and its GPUs, which slurmd supplies. */
#include "plugin/hooks.h"

#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/handoff/marker.h"
#include "common/handoff/protocol.h"
#include "common/handoff/relay.h"
#include "common/slurmctl/script_limit.h"
#include "common/slurmctl/slurm.h"
#include "plugin/job_items.h"
#include "plugin/prolog_time.h"
#include "plugin/slurm_log.h"

#include <errno.h>
#include <slurm/slurm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of slurmd's limit. The command keeps a wider margin, so this ends only one that is stuck. */
#define MARGIN_SHARE 0.125
#define LONGEST_MARGIN 2.0

static void make_environment(struct tpv_strings *env, const struct tpv_site *site,
                             enum tpv_when when)
{
    static const char *const kept[] = {
        "SLURM_CONF",           "SLURMD_NODENAME",      "SLURM_JOB_ID",
        "SLURM_JOB_GPUS",       "CUDA_VISIBLE_DEVICES", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE",
        "SLURM_SHARDS_ON_NODE", "SLURM_JOB_PARTITION",  TPV_ENV_IF_TIMED_OUT,
        TPV_ENV_BETWEEN,
    };
    struct tpv_slurm slurm;
    struct tpv_error err;

    tpv_strings_add(env, TPV_ENV_CONTEXT "=%s",
                    when == TPV_WHEN_PROLOG ? TPV_CONTEXT_PROLOG : TPV_CONTEXT_EPILOG);
    tpv_strings_add(env, TPV_ENV_STATE "=%s", site->state);
    tpv_strings_add(env, TPV_ENV_SRUN_WAITS "=1");
    for (size_t i = 0; i < TPV_COUNT(kept); i++)
        if (getenv(kept[i]))
            tpv_strings_add(env, "%s=%s", kept[i], getenv(kept[i]));
    if (tpv_slurm_find_own(&slurm, &err) == 0)
        tpv_strings_add(env, TPV_ENV_SLURM_BIN "=%s", slurm.bin);
}

static void leave_folder(void)
{
    if (chdir("/") < 0)
        _exit(127);
}

/* Returns the command's status, or -1 where it gave no verdict. */
static int run(const struct tpv_strings *argv, const struct tpv_site *site,
               const struct tpv_settings *settings, unsigned job, struct tpv_error *err)
{
    struct tpv_strings env = { 0 };
    const double limit = tpv_script_limit(settings->when);
    const double left = limit - TPV_MIN(MARGIN_SHARE * limit, LONGEST_MARGIN) - tpv_script_age();
    char *output = NULL;

    make_environment(&env, site, settings->when);
    const struct tpv_command command = { argv->list, env.list, NULL, leave_folder };
    int status = env.incomplete
                     ? -1
                     : tpv_child_run(&command, TPV_MIN(tpv_prolog_limit(settings), left), &output);
    const char *said = output ? output : "";

    if (tpv_has_summary(said) || (status == 0 && !*said && getenv(TPV_ENV_IF_TIMED_OUT)))
        tpv_relay_own(said, job, tpv_log_line);
    else
        status = tpv_fail_with(err, TPV_ID_NO_VERDICT, "Run it by hand on this node.",
                               "%s gave no verdict (%s): %.400s", argv->list[0],
                               status < 0 ? strerror(errno) : "it ended", said);
    free(output);
    tpv_strings_clear(&env);
    return status;
}

static int check_node(const struct tpv_site *site, enum tpv_when when, unsigned job)
{
    const double began = tpv_now();
    struct tpv_settings settings = { .level = TPV_QUICK };
    struct tpv_strings argv = { 0 };
    struct tpv_error err;
    tpv_config *config;
    char lines[2048];

    tpv_strings_add(&argv, "%s", site->command);
    tpv_strings_add(&argv, "--prolog");
    if (site->config)
        tpv_strings_add(&argv, "--config=%s", site->config);

    const struct tpv_strings options = { argv.list + 1, argv.count - 1, argv.incomplete };
    int status = tpv_options_parse(&options, &config, &settings, &err);
    settings.when = when;

    /* The command tells the site's metrics of a file that is refused. */
    const int ran = run(&argv, site, &settings, job, status == 0 ? &err : &(struct tpv_error){ 0 });
    status = status == 0 ? ran : status;
    if (status < 0) {
        tpv_untested_lines(lines, sizeof lines, job, &settings, 0, tpv_now() - began, &err);
        tpv_relay_own(lines, job, tpv_log_line);
    }
    tpv_config_free(config);
    tpv_strings_clear(&argv);
    return status;
}

static bool job_has_gpus(void)
{
    const char *gpus = getenv("SLURM_JOB_GPUS");

    return gpus && *gpus;
}

int tpv_job_prolog(spank_t spank, const struct tpv_site *site)
{
    const unsigned job = tpv_job_number(spank, S_JOB_ID);

    if (!site->prolog || !job_has_gpus())
        return 0;
    return check_node(site, TPV_WHEN_PROLOG, job) == tpv_verdict_status(TPV_HARDWARE) ? -1 : 0;
}

static bool is_nonzero(const char *variable)
{
    const char *value = getenv(variable);

    return value && strtol(value, NULL, 10) != 0;
}

static bool take(const struct tpv_site *site, enum tpv_marker_kind kind, unsigned job)
{
    const struct tpv_marker marker = tpv_marker(site->state, kind, job);

    return tpv_marker_take(&marker, NULL, 0);
}

void tpv_job_epilog(spank_t spank, const struct tpv_site *site)
{
    const unsigned job = tpv_job_number(spank, S_JOB_ID);
    const struct tpv_marker unlogged = tpv_marker(site->state, TPV_MARKER_UNLOGGED, job);
    char lines[1024];

    tpv_markers_sweep(site->state);

    const bool barred = take(site, TPV_MARKER_BARRED, job);
    take(site, TPV_MARKER_SINCE, job);
    take(site, TPV_MARKER_AFTER, job);
    if (tpv_marker_take(&unlogged, lines, sizeof lines))
        tpv_relay_own(lines, job, tpv_log_line);

    /* Otherwise the other markers are left to epilog.sh, if the site has that. */
    if (!site->prolog && !site->epilog)
        return;

    const struct tpv_marker retest = tpv_marker(site->state, TPV_MARKER_RETEST, job);
    const bool blamed = tpv_marker_take(&retest, lines, sizeof lines),
               killed = take(site, TPV_MARKER_FAILED, job);
    const bool looks = site->epilog && !barred;
    const bool failed =
        looks && (is_nonzero("SLURM_JOB_EXIT_CODE") || is_nonzero("SLURM_JOB_DERIVED_EC"));
    if (!job_has_gpus() || !(blamed || failed || (looks && killed)))
        return;

    /* Both codes are 0 after the time limit, and only slurmctld can tell that from scancel. */
    if (blamed || failed)
        slurm_info(TPV_LOG_PREFIX "job=%u action=retest - %s", job,
                   blamed ? "the job's validation blamed this node" : "the job failed");
    else
        setenv(TPV_ENV_IF_TIMED_OUT, "1", 1);
    if (blamed && *lines)
        setenv(TPV_ENV_BETWEEN, "1", 1);
    check_node(site, TPV_WHEN_EPILOG, job);
}

void tpv_slurmd_init(const struct tpv_site *site)
{
    if (site->mistake)
        slurm_error(TPV_SITE_MISTAKE, site->mistake);
#ifdef PROLOG_FLAG_RUN_IN_JOB
    extern slurm_conf_t slurm_conf; /* slurmd's own */

    if (slurm_conf.prolog_flags & PROLOG_FLAG_RUN_IN_JOB)
        slurm_error(TPV_LOG_PREFIX
                    "under PrologFlags=RunInJob Slurm runs no plugin's prolog or epilog, so "
                    "prolog=on has no effect. Have Prolog= and Epilog= run prolog.sh and epilog.sh "
                    "of " TPV_SCRIPT_DIR);
#endif
}

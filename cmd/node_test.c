#include "cmd/node_test.h"

#include "cmd/act.h"
#include "cmd/metrics.h"
#include "cmd/partners.h"
#include "common/base/clock.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"
#include "common/handoff/relay.h"
#include "common/slurmctl/script_limit.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define HEALTH_CHECK_SECONDS 60.0 /* slurmd allows it no more */

/* Of slurmd's limit, this much is left unused, and as much again is kept for the calls to Slurm. */
#define MARGIN_SHARE 0.25
#define LONGEST_MARGIN 3.0

#define AGAIN_SECONDS 1.0
#define BOOT_SECONDS 600.0 /* within which drivers and Fabric Manager may still be starting */

static struct {
    struct tpv_settings settings; /* only those of tpv_fault_settings */
    double began, test_by, end_by;
    atomic_bool tested;
} node;

enum tpv_when tpv_node_occasion(void)
{
    const char *context = getenv(TPV_ENV_CONTEXT);

    if (context && strcmp(context, TPV_CONTEXT_PROLOG) == 0)
        return TPV_WHEN_PROLOG;
    if (context && strcmp(context, TPV_CONTEXT_EPILOG) == 0)
        return TPV_WHEN_EPILOG;
    return context && strcmp(context, TPV_CONTEXT_HEALTH) == 0 ? TPV_WHEN_HEALTH : TPV_WHEN_COMMAND;
}

static bool is_set(const char *name)
{
    const char *value = getenv(name);

    return value && *value && strcmp(value, "NoDevFiles") != 0;
}

static bool is_for_a_job(void)
{
    return node.settings.when == TPV_WHEN_PROLOG || node.settings.when == TPV_WHEN_EPILOG;
}

/* The library keeps its deadlines, but a file system that hangs can hold up any call. */
static void *end_if_late(void *unused)
{
    struct tpv_error why;
    char lines[1024];

    tpv_sleep(node.end_by - tpv_now());
    if (atomic_exchange(&node.tested, true))
        return unused;
    tpv_error_set_with(&why, TPV_ID_TIMEOUT, "Raise PrologEpilogTimeout, or choose a lower level.",
                       "the test had not ended when slurmd's time limit came near");
    tpv_untested_lines(lines, sizeof lines, tpv_prolog_job(TPV_WHEN_PROLOG), &node.settings, 0,
                       tpv_now() - node.began, &why);
    dprintf(STDOUT_FILENO, "%s", lines);
    _exit(0);
}

static double margin_of(double limit)
{
    return TPV_MIN(MARGIN_SHARE * limit, LONGEST_MARGIN);
}

/* Without the plugin's help an srun may give up on a prolog, and so fail a healthy job. */
static double seconds_until_srun_leaves(void)
{
    const bool hurried = node.settings.when == TPV_WHEN_PROLOG && !getenv(TPV_ENV_SRUN_WAITS);
    const double limit = hurried ? tpv_launch_limit() : INFINITY;

    return TPV_MAX(limit - 2 * margin_of(limit) - tpv_script_age(), 1e-3);
}

static void set_deadlines(void)
{
    const enum tpv_when when = node.settings.when;
    const double limit = is_for_a_job()            ? tpv_script_limit(when)
                         : when == TPV_WHEN_HEALTH ? HEALTH_CHECK_SECONDS
                                                   : INFINITY;
    const double margin = margin_of(limit);
    pthread_t watchdog;

    node.began = tpv_now();
    node.end_by = node.began - tpv_script_age() + limit - margin;
    node.test_by = node.end_by - margin;
    if (isfinite(limit) && pthread_create(&watchdog, NULL, end_if_late, NULL) == 0)
        pthread_detach(watchdog);
}

/* A health check may be using the job's GPUs. The lock stays held until the command ends. */
static void await_health_check(void)
{
    const double deadline = TPV_MIN(tpv_now() + HEALTH_CHECK_SECONDS, node.test_by);
    char path[PATH_MAX];

    if (!is_set("SLURM_JOB_ID") || !is_set("SLURMD_NODENAME"))
        return;
    snprintf(path, sizeof path, TPV_STATE_DIR "/health-%s.lock", getenv("SLURMD_NODENAME"));
    const int lock = open(path, O_RDONLY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0 && tpv_now() < deadline)
        tpv_sleep(0.05);
}

static tpv_report *test(tpv_config *config, double soft_limit)
{
    tpv_config_set_soft_limit(config, soft_limit);
    tpv_config_set_occasion(config, tpv_when_word(node.settings.when),
                            TPV_MAX(node.test_by - tpv_now(), 1e-3));
    return tpv_validate(config);
}

/* The gravest finding that drains on that condition, or -1. */
static long find(tpv_report *report, enum tpv_drains drains)
{
    for (size_t i = 0; i < tpv_report_findings(report); i++)
        if (tpv_ids[tpv_finding_id(report, i)].drains == drains)
            return (long)i;
    return -1;
}

static bool has_just_booted(void)
{
    char uptime[64];

    return tpv_file_text(uptime, sizeof uptime, "%s/proc/uptime", node.settings.sysroot) &&
           strtod(uptime, NULL) < BOOT_SECONDS;
}

static bool may_pass_by_itself(tpv_report *report)
{
    for (size_t i = 0; i < tpv_report_findings(report); i++) {
        const unsigned traits = tpv_ids[tpv_finding_id(report, i)].traits;

        if (((traits & TPV_TRAIT_UNDER_WAY) && tpv_finding_verdict(report, i) == TPV_UNTESTED) ||
            ((traits & TPV_TRAIT_BOOTING) && has_just_booted()))
            return true;
    }
    return false;
}

/* GPUs count as unusable only if a second test finds them so too. What may pass by itself is given
 * the whole timeout, but never condemns a node for which no job is waiting. */
static bool stays_unusable(tpv_config *config, tpv_report **report)
{
    const double patience = tpv_now() + node.settings.timeout;

    if (!is_for_a_job() && may_pass_by_itself(*report))
        return false;
    do {
        if (tpv_now() + 2 * AGAIN_SECONDS > node.test_by)
            return false;
        tpv_sleep(AGAIN_SECONDS);

        /* One that is merely untested, as for lack of time, tells less than the first. */
        tpv_report *next = test(config, 0);
        if (!next || (tpv_report_status(next) == tpv_verdict_status(TPV_UNTESTED) &&
                      find(next, TPV_DRAINS_IF_LASTING) < 0)) {
            tpv_report_free(next);
            return false;
        }
        tpv_report_free(*report);
        *report = next;
    } while (tpv_gravest_proof(*report, NULL) < 0 && may_pass_by_itself(*report) &&
             tpv_now() < patience);
    return find(*report, TPV_DRAINS_IF_LASTING) >= 0;
}

/* Applies the column of findings.def that says what drains a node. Returns false where there is no
 * fault to tell of. */
static bool find_fault(tpv_config *config, tpv_report **report, struct tpv_fault *fault)
{
    const bool unusable = tpv_gravest_proof(*report, NULL) < 0 &&
                          find(*report, TPV_DRAINS_IF_LASTING) >= 0 &&
                          stays_unusable(config, report);
    const enum tpv_verdict verdict = tpv_verdict_from_name(tpv_report_verdict(*report));
    const long corrupt = find(*report, TPV_DRAINS_ALWAYS),
               dead = find(*report, TPV_DRAINS_IF_LASTING);
    const long proof = tpv_gravest_proof(*report, NULL),
               cause = proof >= 0 ? proof : TPV_MAX(dead, 0);

    *fault = (struct tpv_fault){
        .drains = proof >= 0 || unusable,
        .corrupts = corrupt >= 0,
        .only_with_gpus = proof < 0 && !is_for_a_job(),
    };
    tpv_fault_describe(fault, config, *report, (size_t)cause, false);
    return fault->message && (verdict >= TPV_FAIL || dead >= 0);
}

int tpv_node_test_run(tpv_config *config,
                      void (*show)(tpv_config *config, const tpv_report *report))
{
    struct tpv_fault fault;

    tpv_fault_settings(config, &node.settings);
    node.settings.when = tpv_node_occasion();
    if (is_for_a_job() && !is_set("SLURM_JOB_GPUS") && !is_set("CUDA_VISIBLE_DEVICES"))
        return 0;

    /* A log that cannot be written must not end the command: Slurm would drain the node. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    set_deadlines();
    tpv_act_afresh(tpv_prolog_job(node.settings.when));
    if (getenv(TPV_ENV_IF_TIMED_OUT) && !tpv_job_has_timed_out(node.test_by))
        return 0;
    await_health_check();

    tpv_report *report = test(config, seconds_until_srun_leaves());
    const bool faulty = report && find_fault(config, &report, &fault);
    if (atomic_exchange(&node.tested, true))
        pause(); /* the watchdog is ending the process */
    if (report)
        show(config, report);
    else
        fprintf(stderr, TPV_LOG_PREFIX "%s\n", tpv_config_error(config));
    tpv_metrics_note_run(&node.settings, report);

    const int status = faulty ? tpv_act(&node.settings, &fault, node.end_by) : 0;
    if (getenv(TPV_ENV_BETWEEN) && report && !(faulty && fault.drains))
        tpv_partners_ask(&node.settings, node.end_by);
    tpv_report_free(report);
    return status;
}

void tpv_node_test_refused(tpv_config *config)
{
    tpv_fault_settings(config, &node.settings);
    node.settings.when = tpv_node_occasion();
    tpv_metrics_note_run(&node.settings, NULL);
}

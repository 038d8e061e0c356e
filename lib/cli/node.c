#include "cli/node.h"

#include "cli/drain.h"
#include "cli/protocol.h"
#include "config/config.h"
#include "core/clock.h"
#include "core/node.h"
#include "core/text.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define SLURM_CALL_SECONDS 8
#define HEALTH_CHECK_SECONDS 60 /* slurmd allows it no more */

static bool context_is(const char *name)
{
    const char *context = getenv(TPV_ENV_CONTEXT);

    return context && strcmp(context, name) == 0;
}

static bool is_set(const char *name)
{
    const char *value = getenv(name);

    return value && *value && strcmp(value, "NoDevFiles") != 0;
}

bool tpv_node_job_lacks_gpus(void)
{
    return (context_is(TPV_CONTEXT_PROLOG) || context_is(TPV_CONTEXT_EPILOG)) &&
           !is_set("SLURM_JOB_GPUS") && !is_set("CUDA_VISIBLE_DEVICES");
}

/* The lock stays held until the command ends. */
void tpv_node_await_health_check(void)
{
    const double deadline = tpv_now() + HEALTH_CHECK_SECONDS;
    char path[PATH_MAX];

    if (!is_set("SLURM_JOB_ID") || !is_set("SLURMD_NODENAME"))
        return;
    snprintf(path, sizeof path, TPV_STATE_DIR "/health-%s.lock", getenv("SLURMD_NODENAME"));
    const int lock = open(path, O_RDONLY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, LOCK_SH | LOCK_NB) < 0 && tpv_now() < deadline)
        tpv_sleep(0.05);
}

TPV_PRINTF(2) static void log_action(const char *action, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_text_clean(text);
    fprintf(stderr, TPV_LOG_PREFIX "action=%s - %s\n", action, text);
}

/* Returns whether the prolog must fail too. Under PrologFlags=Alloc it had better not: slurmd then
 * tries for minutes to cancel the job a second time, and drains the node anew with each try. */
static bool keep_job_off(const struct tpv_slurm *slurm, const char *node, const char *fault)
{
    const char *job = getenv("SLURM_JOB_ID");
    struct tpv_error err;
    char why[512];
    enum tpv_evicted outcome;

    if (!job || !context_is(TPV_CONTEXT_PROLOG))
        return true;
    snprintf(why, sizeof why, TPV_LOG_PREFIX "%s is faulty, so submit the job again: %s", node,
             fault);
    tpv_text_clean(why);
    if (tpv_evict(slurm, job, why, &outcome, &err) < 0) {
        log_action("failed", "job %s is left to Slurm: %s", job, err.message);
        return true;
    }
    log_action(outcome == TPV_EVICTED_REQUEUED ? "requeue" : "cancel", "job %s is taken off %s",
               job, node);
    return outcome != TPV_EVICTED_BARRED;
}

/* Returns whether the command must fail. */
static bool take_out_of_service(const char *node, const char *fault, int most)
{
    struct tpv_slurm slurm = { .seconds = SLURM_CALL_SECONDS };
    enum tpv_drained drained;
    struct tpv_error err;

    if (tpv_slurm_find(&slurm, &err) < 0 ||
        tpv_drain(&slurm, node, fault, most, &drained, &err) < 0) {
        log_action("failed", "could not drain %s: %s. %s", node, err.message, err.remedy);
        return true;
    }
    if (drained == TPV_DRAINED_NOT) {
        log_action("none", "%s stays in service, since max-drained (%d) is reached", node, most);
        return false;
    }
    if (drained == TPV_DRAINED_NOW)
        log_action("drain", "%s is drained", node);
    else
        log_action("none", "%s is out of service already, and keeps its reason", node);
    return keep_job_off(&slurm, node, fault);
}

/* Slurm drains a node whose prolog fails, so a fault that is only logged must exit with 0. */
int tpv_node_act(tpv_config *config, tpv_report *report)
{
    struct tpv_settings settings;
    char node[TPV_MAX_NAME] = "";

    if (strcmp(tpv_report_verdict(report), "hardware") != 0 ||
        tpv_config_settle(config, &settings) < 0)
        return 0;
    tpv_node_own_name(node, sizeof node);
    if (!settings.drain) {
        log_action("none", "%s stays in service, since drain is off", node);
        return 0;
    }
    const char *gravest = tpv_report_finding(report, 0, "message");
    return take_out_of_service(node, gravest ? gravest : "a hardware fault", settings.max_drained)
               ? tpv_report_status(report)
               : 0;
}

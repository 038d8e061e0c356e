#include "cmd/act.h"

#include "cmd/drain.h"
#include "cmd/evict.h"
#include "cmd/metrics.h"
#include "common/base/apart.h"
#include "common/base/clock.h"
#include "common/base/command.h"
#include "common/base/node_name.h"
#include "common/base/text.h"
#include "common/handoff/marker.h"
#include "common/handoff/protocol.h"
#include "common/history/store.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

/* How long a prolog waits for Slurm: to take a node out, and only to leave a note. */
#define DRAIN_SECONDS 120.0
#define NOTE_SECONDS 5.0
#define HISTORY_SECONDS 0.2

#define BACKGROUND_SECONDS 600.0

/* For Slurm's order to end the job to reach this slurmd, which then launches none of it. */
#define ORDER_SECONDS 1.5

#define FAILED tpv_verdict_status(TPV_HARDWARE)

struct action {
    const struct tpv_settings *settings;
    const struct tpv_fault *fault;
    struct tpv_slurm slurm;
    char node[TPV_MAX_NAME];
    unsigned job;
};

unsigned tpv_prolog_job(enum tpv_when when)
{
    const char *id = getenv("SLURM_JOB_ID");

    return id && when == TPV_WHEN_PROLOG ? (unsigned)strtoul(id, NULL, 10) : 0;
}

const char *tpv_state_folder(void)
{
    return getenv(TPV_ENV_STATE) ? getenv(TPV_ENV_STATE) : TPV_STATE_DIR;
}

static struct tpv_marker bar_of(unsigned job)
{
    return tpv_marker(tpv_state_folder(), TPV_MARKER_BARRED, job);
}

void tpv_act_afresh(unsigned job)
{
    const struct tpv_marker bar = bar_of(job);

    tpv_marker_take(&bar, NULL, 0);
}

void tpv_log_action(const char *action, const char *format, ...)
{
    char text[1024];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    tpv_text_clean(text);
    tpv_text_disarm(text);
    if (dprintf(STDERR_FILENO, TPV_LOG_PREFIX "action=%s - %s\n", action, text) < 0 ||
        getenv(TPV_ENV_SITE_JOB))
        syslog(LOG_DAEMON | LOG_WARNING, TPV_LOG_PREFIX "action=%s - %s", action, text);
}

void tpv_note_action(const struct tpv_settings *settings, const char *action, const char *text)
{
    struct tpv_event event = { TPV_EVENT_ACTION, time(NULL), .action = { action, text } };
    struct tpv_error ignored; /* the test before it has told of such trouble */
    char node[TPV_MAX_NAME];

    tpv_node_own_name(node, sizeof node);
    if (strcmp(settings->history, TPV_NO_HISTORY) != 0)
        tpv_history_add_apart(&(struct tpv_history_file){ settings->history, node },
                              (struct tpv_events){ &event, 1 }, false, HISTORY_SECONDS, &ignored);
}

bool tpv_job_has_timed_out(double deadline)
{
    struct tpv_slurm slurm = { .deadline = TPV_MIN(deadline, tpv_now() + NOTE_SECONDS) };
    struct tpv_running_job job;
    struct tpv_error ignored;

    if (tpv_slurm_find(&slurm, &ignored) < 0 ||
        tpv_running_job_load(&slurm, tpv_prolog_job(TPV_WHEN_PROLOG), "", &job, &ignored) < 0 ||
        !job.timed_out)
        return false;
    tpv_log_action("retest", "the job ran out of time");
    return true;
}

static int drain_node(const struct action *a, enum tpv_drained *drained)
{
    const struct tpv_drain drain = { a->node, a->fault->reason, a->settings->max_drained,
                                     a->fault->only_with_gpus };
    struct tpv_error err;

    if (tpv_drain(&a->slurm, &drain, drained, &err) < 0) {
        tpv_log_action("failed", "could not drain %s: %s. %s", a->node, err.message, err.remedy);
        return -1;
    }
    if (*drained == TPV_DRAINED_NOW)
        tpv_log_action("drain", "%s is drained", a->node);
    else if (*drained == TPV_DRAINED_BEFORE)
        tpv_log_action("none", "%s is out of service already, and keeps its reason", a->node);
    else if (*drained == TPV_DRAINED_TOO_MANY)
        tpv_log_action("none", "%s stays in service, since max-drained (%d) is reached", a->node,
                       drain.most);
    else
        tpv_log_action("none", "%s is left as it is, since Slurm gives it no job with GPUs",
                       a->node);
    if (*drained == TPV_DRAINED_NOW || *drained == TPV_DRAINED_TOO_MANY) {
        tpv_note_action(a->settings, *drained == TPV_DRAINED_NOW ? "drain" : "drain-limit",
                        a->fault->reason + strlen(TPV_LOG_PREFIX));
        tpv_metrics_note_drain(a->settings, *drained == TPV_DRAINED_NOW);
    }
    return 0;
}

/* Returns the exit status. Slurm drains a node whose prolog fails and holds the job, so the prolog
 * fails only once both have been dealt with, or where Slurm refuses us outright. */
static int act(struct action *a)
{
    enum tpv_drained drained = TPV_DRAINED_NEEDLESS;
    const bool drains = a->fault->drains && a->settings->drain;
    struct tpv_running_job job;
    enum tpv_evicted evicted;
    struct tpv_error err;
    char note[512];

    if (a->fault->drains && !drains)
        tpv_log_action("none", "%s stays in service, since drain is off", a->node);
    if (tpv_slurm_find(&a->slurm, &err) < 0) {
        tpv_log_action("failed", "%s. %s", err.message, err.remedy);
        return drains ? FAILED : 0;
    }
    if (drains && drain_node(a, &drained) < 0)
        return FAILED;

    const bool out = drained == TPV_DRAINED_NOW || drained == TPV_DRAINED_BEFORE;
    const bool keep_off = out || (drains && a->fault->corrupts);
    if (!a->job)
        return out ? FAILED : 0;
    if (!keep_off)
        tpv_act_afresh(a->job);

    snprintf(note, sizeof note, TPV_LOG_PREFIX "%s %s: %s.",
             keep_off ? "the job was kept off" : "the job runs in spite of a fault on", a->node,
             a->fault->message);
    tpv_text_clean(note);
    const bool known = tpv_running_job_load(&a->slurm, a->job, a->node, &job, &err) == 0;
    if (!known || tpv_running_job_annotate(&a->slurm, &job, note, &err) < 0)
        tpv_log_action("failed", "the record of job %u does not say why: %s", a->job, err.message);
    if (!keep_off)
        return 0;
    if (!known || tpv_evict(&a->slurm, &job, a->node, !out, note, &evicted, &err) < 0) {
        tpv_log_action("failed", "job %u is left to Slurm: %s", a->job, err.message);
        return FAILED;
    }
    tpv_log_action(evicted == TPV_EVICTED_REQUEUED ? "requeue" : "cancel", "job %u is taken off %s",
                   a->job, a->node);

    /* Under PrologFlags=Alloc the prolog had better not fail for a cancelled job: slurmd then tries
     * for minutes to cancel it a second time, and drains the node anew with each try. */
    if (evicted == TPV_EVICTED_BARRED)
        return 0;
    if (!out)
        tpv_sleep(ORDER_SECONDS);
    return out ? FAILED : 0;
}

/* It holds none of the prolog's descriptors, for which slurmd would wait. */
static _Noreturn void act_apart(struct action *a, int lines)
{
    const int nothing = open("/dev/null", O_RDWR);

    setsid();
    dup2(lines, STDERR_FILENO);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    tpv_close_from(STDERR_FILENO + 1);
    _exit(act(a));
}

int tpv_act(const struct tpv_settings *settings, const struct tpv_fault *fault, double deadline)
{
    const bool drains = fault->drains && settings->drain,
               by_hand = settings->when == TPV_WHEN_COMMAND;
    struct action a = { settings, fault, .job = tpv_prolog_job(settings->when) };
    const struct tpv_marker bar = bar_of(a.job);
    int lines[2], status = 0;

    if (!fault->drains && !a.job)
        return 0;
    tpv_node_own_name(a.node, sizeof a.node);
    deadline = TPV_MIN(deadline, tpv_now() + (drains ? DRAIN_SECONDS : NOTE_SECONDS));
    a.slurm.deadline = by_hand ? deadline : tpv_now() + BACKGROUND_SECONDS;
    if (drains && a.job && tpv_marker_leave(&bar, fault->message) < 0)
        tpv_log_action("failed", "cannot bar the job in %s: %s", bar.folder, strerror(errno));

    const pid_t child = by_hand || pipe2(lines, O_CLOEXEC) < 0 ? -1 : fork();
    if (child < 0) {
        a.slurm.deadline = deadline;
        return act(&a);
    }
    if (child == 0)
        act_apart(&a, lines[1]);
    close(lines[1]);
    if (tpv_copy_to_end(lines[0], stderr, deadline) && waitpid(child, &status, 0) == child)
        return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    tpv_log_action(
        "pending",
        "Slurm has not answered yet. The rest goes on in the background, and is logged to syslog");
    return 0;
}

#include "plugin/after.h"

#include "common/base/oom.h"
#include "common/base/text.h"
#include "plugin/attempt.h"
#include "plugin/hosts.h"
#include "plugin/job_comment.h"
#include "plugin/requeue.h"
#include "plugin/signals.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

/* For slurmctld. The job holds its nodes meanwhile. */
#define PATIENCE_SECONDS 20.0

bool tpv_after_is_due(int status, bool may_kill_on_bad_exit)
{
    const int signal = status - 128;

    if (signal == SIGKILL)
        return tpv_job_oom_kills("") > 0;
    return status != 0 && signal != SIGHUP && signal != SIGINT && signal != SIGQUIT &&
           (signal != SIGTERM || may_kill_on_bad_exit);
}

static bool others_use_gpus(struct tpv_gate *gate)
{
    struct tpv_error why;

    return tpv_steps_survey(&gate->job, gate->subject, &gate->shape, false, &gate->step, &why) < 0;
}

/* Narrows the gate's request. Returns false where that leaves nothing to run. */
static bool narrow(struct tpv_gate *gate)
{
    struct tpv_request *request = &gate->request;
    struct tpv_settings *settings = &request->settings;
    char checks[TPV_MAX_LIST] = "";

    settings->level =
        settings->after == TPV_AFTER_PASSIVE || others_use_gpus(gate) ? TPV_READ_ONLY : TPV_QUICK;
    if (settings->level == TPV_READ_ONLY && settings->backend == TPV_BACKEND_HOST)
        return false;

    /* What the gate left out stays out, unless it only read or never did. */
    const tpv_check_set all = tpv_catalog_of_level(settings->level);
    const bool kept =
        settings->checks & all && settings->checks != tpv_catalog_of_level(TPV_READ_ONLY);
    settings->checks = kept ? settings->checks & all : all;
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if (settings->checks & TPV_CHECK_BIT(i))
            tpv_text_append(checks, sizeof checks, "%s%s", *checks ? "," : "", tpv_catalog[i].name);
    tpv_strings_add(&request->options, "--level=%s", tpv_level_name(settings->level));
    tpv_strings_add(&request->options, "--checks=");
    tpv_strings_add(&request->options, "--checks=%s", checks);
    if (!settings->has_timeout)
        settings->timeout = TPV_QUICK_TIMEOUT;
    settings->when = TPV_WHEN_AFTER;
    return true;
}

static const char *answer_of(const struct tpv_listener *listener)
{
    if (listener->verdict >= TPV_FAIL)
        return "fault";
    if (strstr(listener->lines, " answer=program "))
        return "program";
    return listener->has_verdict && listener->verdict < TPV_UNTESTED ? "none" : "unknown";
}

static void tell(struct tpv_gate *gate, const char *answer)
{
    struct tpv_listener *listener = &gate->listener;
    char text[256] = "";

    if (listener->verdict == TPV_HARDWARE) {
        tpv_text_copy(text, sizeof text, "tp-validate has found broken hardware on ");
        tpv_hosts_append(text, sizeof text, &listener->culprits);
    } else if (strcmp(answer, "none") == 0) {
        snprintf(text, sizeof text, "tp-validate has found no fault in the machine%s",
                 gate->request.settings.level == TPV_READ_ONLY ? " with its passive checks" : "");
    } else {
        tpv_text_copy(text, sizeof text,
                      strcmp(answer, "fault") == 0 ? "The retest has failed too: see its findings"
                      : strcmp(answer, "program") == 0
                          ? "The evidence points at the program"
                          : "tp-validate could not test all of the machine");
    }
    tpv_listener_say(listener, "The program ended with status %d. %s.", gate->subject->failure,
                     text);
}

/* scancel and the job's time limit leave it completing. */
static bool still_runs(const slurm_job_info_t *job)
{
    return (job->job_state & JOB_STATE_BASE) == JOB_RUNNING && !(job->job_state & JOB_COMPLETING) &&
           !job->het_job_id;
}

static void look_into_it(struct tpv_gate *gate)
{
    if (gate->subject->batch && gate->job.info->work_dir && chdir(gate->job.info->work_dir) < 0)
        perror("tp-validate cannot enter the job's folder");
    tpv_gate_validate(gate);
    tpv_attempt_finish(gate, false);
    if (tpv_signal_caught() || gate->listener.refused)
        return;

    const char *answer = answer_of(&gate->listener);
    tell(gate, answer);
    tpv_job_comment(gate, answer);
    if (gate->listener.verdict == TPV_HARDWARE &&
        gate->request.settings.on_fail == TPV_ACTION_REQUEUE)
        tpv_requeue(gate);
}

void tpv_after_run(const struct tpv_site *site, const struct tpv_user_options *user,
                   struct tpv_subject *subject)
{
    static struct tpv_passage unused;
    char key[TPV_KEY_TEXT];
    struct tpv_error ignored;

    tpv_gate_key(key);
    tpv_records_patience(PATIENCE_SECONDS);
    tpv_signals_catch();

    struct tpv_gate *gate = tpv_gate_begin(site, subject, key, &unused);
    if (tpv_request_make(&gate->request, site, user, &ignored) == 0 &&
        gate->request.settings.after != TPV_AFTER_OFF && tpv_gate_survey(gate, &ignored) == 0 &&
        still_runs(gate->job.info) && (user->level || gate->shape.gpus) && narrow(gate))
        look_into_it(gate);
    tpv_gate_end(gate);
    tpv_signals_restore();
}

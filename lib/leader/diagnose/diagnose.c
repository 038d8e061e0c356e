/* Sorts a trial's symptoms into those that explain themselves and those that need retests. */
#include "leader/diagnose/diagnose.h"

#include "common/model/result.h"
#include "leader/diagnose/failure.h"
#include "leader/diagnose/launch.h"
#include "leader/diagnose/stragglers.h"
#include "leader/locate/locator.h"
#include "leader/report/fold.h"

#include <string.h>

/* Whether a check has already said, in findings of its own, why it ended the run. */
static bool has_spoken(const struct tpv_report *report, const char *check, enum tpv_verdict verdict)
{
    json_t *finding;
    size_t i;

    json_array_foreach (json_object_get(report->json, "findings"), i, finding)
        if (strcmp(tpv_json_get_text(finding, "check"), check) == 0 &&
            tpv_verdict_from_name(tpv_json_get_text(finding, "verdict")) == verdict)
            return true;
    return false;
}

/* Reports the errors whose cause is known, and returns whether there were any. */
static bool report_known_errors(const struct tpv_job *job, const struct tpv_trial *first,
                                struct tpv_report *report)
{
    json_t *chorus = json_object();
    bool any = false;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];
        const char *check = outcome->check[0] ? outcome->check : "launch";
        struct tpv_error error = outcome->error;

        if (outcome->state != TPV_RANK_ERROR)
            continue;
        tpv_recognise_error(job, first->ranks[i], &error);
        any |= error.verdict != TPV_FAIL;
        if (error.verdict != TPV_FAIL && !has_spoken(report, check, error.verdict))
            tpv_launch_say_error(chorus, check, first->ranks[i],
                                 error.id == TPV_ID_OUT_OF_MEMORY ? TPV_SCOPE_JOB : TPV_SCOPE_GPU,
                                 &error);
    }
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
    return any;
}

/* A call that never returns may be a sick GPU or a busy driver; only a fresh Xid would tell. */
static bool report_stuck_calls(struct tpv_job *job, const struct tpv_trial *first,
                               struct tpv_report *report)
{
    json_t *chorus = json_object();
    int stuck[TPV_MAX_SUSPECTS], count = 0;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];

        if (!tpv_is_stuck_in_driver(outcome))
            continue;

        /* Anywhere else, a slow file system or a busy host may be what holds the rank up. */
        struct tpv_error why;
        (void)tpv_fail_as(
            &why, tpv_is_in_driver_call(outcome) ? TPV_ID_DRIVER_HANG : TPV_ID_NONE, TPV_UNTESTED,
            "See whether nvidia-smi answers there, and read the kernel log.",
            "stuck %s, where it waited for no other rank", tpv_whereabouts(outcome).text);
        tpv_launch_say_error(chorus, outcome->check[0] ? outcome->check : "launch", first->ranks[i],
                             TPV_SCOPE_GPU, &why);
        if (count < TPV_MAX_SUSPECTS)
            stuck[count++] = first->ranks[i];
    }
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
    tpv_failure_recheck(job, first, stuck, count, tpv_catalog_of_kind(TPV_PASSIVE), report);
    return count > 0;
}

static void report_timeout(const struct tpv_job *job, const struct tpv_trial *first,
                           struct tpv_report *report)
{
    const struct tpv_outcome *slowest = tpv_least_advanced(first);
    const struct tpv_finding finding = {
        .check = slowest->check[0] ? slowest->check : "launch",
        .verdict = TPV_UNTESTED,
        .remedy = "Give it a longer --timeout, or a lower --level.",
    };

    tpv_report_add(report, &finding, "the timeout of %g s ran out with %s still %s",
                   job->settings.timeout, TPV_RANK(report, first->ranks[slowest - first->outcomes]),
                   tpv_whereabouts(slowest).text);
}

void tpv_diagnose(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    const struct tpv_symptom data = tpv_symptom_of_data(first);
    struct tpv_symptom ending = tpv_symptom_of_ending(first);

    if (report_known_errors(job, first, report) && ending.kind == TPV_SYMPTOM_ERROR)
        ending.kind = TPV_SYMPTOM_NONE;
    if (ending.kind == TPV_SYMPTOM_HUNG && report_stuck_calls(job, first, report))
        ending.kind = TPV_SYMPTOM_NONE;
    if (first->ending == TPV_ENDING_TIMED_OUT)
        report_timeout(job, first, report);
    tpv_review_network(job, first, report);

    if (ending.kind != TPV_SYMPTOM_NONE || data.kind != TPV_SYMPTOM_NONE)
        tpv_failure_explain(job, first, &ending, &data, report);
    if (first->ending != TPV_ENDING_FINISHED)
        return;
    tpv_find_slow_gpus(job, first, report);
    tpv_find_slow_links(job, first, report);
    if (tpv_report_gravest(report) < TPV_FAIL)
        tpv_try_binding(job, first, report);
}

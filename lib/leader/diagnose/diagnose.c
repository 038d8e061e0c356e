/* Sorts a trial's symptoms into those that explain themselves and those that need retests. */
#include "leader/diagnose/diagnose.h"

#include "common/base/clock.h"
#include "common/model/merge.h"
#include "common/model/names.h"
#include "leader/diagnose/failure.h"
#include "leader/diagnose/launch.h"
#include "leader/diagnose/nccl_paths.h"
#include "leader/diagnose/stragglers.h"
#include "leader/locate/locator.h"
#include <math.h>

/* Reports the errors whose cause is known, and returns whether there were any. */
static bool report_known_errors(const struct tpv_job *job, const struct tpv_trial *first,
                                struct tpv_report *report)
{
    struct tpv_merger merger = { report };
    bool any = false;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];
        struct tpv_error error = outcome->error;

        if (outcome->state != TPV_RANK_ERROR)
            continue;
        if (error.id == TPV_ID_INVALID_DEVICE && tpv_binding_hides_peers(job))
            tpv_error_set(&error, TPV_ID_BINDING,
                          "%s; per-task binding hides each rank's peer GPUs", error.message);
        if (error.verdict == TPV_FAIL)
            continue;
        any = true;

        /* A check may have said already, in findings of its own, why it ended the run. */
        const struct tpv_finding *finding = TPV_ERROR_FINDING(
            &error, .check = tpv_catalog_name(outcome->check),
            .scope = error.id == TPV_ID_OUT_OF_MEMORY ? TPV_SCOPE_JOB : TPV_SCOPE_GPU);
        if (!tpv_report_has(report, finding, -1))
            tpv_merger_add(&merger, first->ranks[i], finding, "%s", error.message);
    }
    tpv_merger_finish(&merger);
    return any;
}

/* A call that never returns may be a sick GPU or a busy driver; only a fresh Xid would tell. */
static bool report_stuck_calls(struct tpv_job *job, const struct tpv_trial *first,
                               struct tpv_report *report)
{
    struct tpv_merger merger = { report };
    int stuck[TPV_MAX_SUSPECTS], count = 0;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];

        if (!tpv_is_stuck_in_driver(outcome))
            continue;

        /* Anywhere else, a slow file system or a busy host may be what holds the rank up. */
        tpv_merger_add(&merger, first->ranks[i],
                       TPV_FINDING(outcome->call_kind >= TPV_CALL_DRIVER ? TPV_ID_DRIVER_HANG
                                                                         : TPV_ID_RANK_STUCK,
                                   .check = tpv_catalog_name(outcome->check),
                                   .evidence = { { "trial_seconds", first->seconds } }),
                       "stuck %s, where it waited for no other rank",
                       tpv_whereabouts(outcome).text);
        if (count < TPV_MAX_SUSPECTS)
            stuck[count++] = first->ranks[i];
    }
    tpv_merger_finish(&merger);
    tpv_failure_recheck(job, first, stuck, count, tpv_catalog_of_kind(TPV_PASSIVE), report);
    return count > 0;
}

/* A rank that waits in a meeting only waits for the others. */
static bool report_broken_multicast(const struct tpv_trial *first, const struct tpv_symptom *ending,
                                    struct tpv_report *report)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_MULTICAST);
    const bool hung = ending->kind == TPV_SYMPTOM_HUNG;
    struct tpv_merger merger = { report };
    bool any = false;

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];

        if (outcome->check != check || outcome->meeting || outcome->from_outside ||
            outcome->state != (hung ? TPV_RANK_RUNNING : TPV_RANK_DIED))
            continue;
        tpv_merger_add(
            &merger, first->ranks[i],
            TPV_FINDING(TPV_ID_NVLS, .check = tpv_catalog_name(check), .scope = TPV_SCOPE_NODE),
            "a rank %s %s", hung ? "hung" : "crashed", tpv_whereabouts(outcome).text);
        any = true;
    }
    tpv_merger_finish(&merger);
    return any;
}

static void report_timeout(const struct tpv_job *job, const struct tpv_trial *first,
                           struct tpv_report *report)
{
    const struct tpv_settings *settings = &job->settings;
    const struct tpv_outcome *slowest = tpv_least_advanced(first);
    const char *limit = "the timeout", *remedy = NULL;
    double seconds = settings->timeout;

    if (settings->cut_off > 0 && settings->cut_off < seconds) {
        seconds = settings->cut_off;
        limit = "slurmd's limit";
        remedy = "Raise PrologEpilogTimeout, or choose a lower level.";
    }
    if (settings->soft_limit > 0 && tpv_now() < job->deadline) {
        seconds = settings->soft_limit;
        limit = "srun's limit";
        remedy = "Set PrologFlags=Alloc, use the plugin's prolog=on, or choose a lower level.";
    }
    tpv_report_add(report,
                   TPV_FINDING(slowest->starting && !remedy ? TPV_ID_SLOW_START : TPV_ID_TIMEOUT,
                               .check = tpv_catalog_name(slowest->check), .remedy = remedy,
                               .evidence = { { "timeout_seconds", seconds } }),
                   "%s of %g s ran out with %s still %s", limit, round(10 * seconds) / 10,
                   TPV_RANK(report, first->ranks[slowest - first->outcomes]),
                   tpv_whereabouts(slowest).text);
}

void tpv_diagnose(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    const struct tpv_symptom data = tpv_symptom_of_data(first);
    struct tpv_symptom ending = tpv_symptom_of_ending(first);

    if (first->checks & TPV_CHECK_BIT(tpv_check_index_rdma))
        tpv_judge_adapters(job, first, report);
    if (report_known_errors(job, first, report) && ending.kind == TPV_SYMPTOM_ERROR)
        ending.kind = TPV_SYMPTOM_NONE;
    if (report_broken_multicast(first, &ending, report))
        ending.kind = TPV_SYMPTOM_NONE;
    if (ending.kind == TPV_SYMPTOM_HUNG && report_stuck_calls(job, first, report))
        ending.kind = TPV_SYMPTOM_NONE;
    if (first->ending == TPV_ENDING_TIMED_OUT)
        report_timeout(job, first, report);
    if (tpv_review_paths(job, first, report) && ending.kind != TPV_SYMPTOM_LOST)
        ending.kind = TPV_SYMPTOM_NONE;

    if (ending.kind != TPV_SYMPTOM_NONE || data.kind != TPV_SYMPTOM_NONE)
        tpv_failure_explain(job, first, &ending, &data, report);
    if (first->ending != TPV_ENDING_FINISHED)
        return;
    tpv_find_slow_gpus(job, first, report);
    tpv_find_slow_links(job, first, report);
    tpv_explain_slow_collective(job, first, report);
    if (report->verdict < TPV_FAIL)
        tpv_try_binding(job, first, report);
}

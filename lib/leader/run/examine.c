#include "leader/run/examine.h"

#include "common/model/merge.h"
#include "leader/diagnose/diagnose.h"
#include "leader/diagnose/proof.h"
#include "leader/report/fold.h"

#include <stdlib.h>

/* Reports why ranks may not be loaded or lack NCCL. Returns whether all the others have it. */
static bool report_restrictions(const struct tpv_job *job, struct tpv_report *report)
{
    struct tpv_merger merger = { report };
    bool nccl_everywhere = true;

    for (int r = 0; r < job->size; r++) {
        const struct tpv_facts *facts = &job->members[r].facts;

        if (facts->restricted)
            tpv_merger_add(&merger, r,
                           TPV_ERROR_FINDING(facts->restricted, .scope = facts->gpu.pci[0]
                                                                             ? TPV_SCOPE_GPU
                                                                             : TPV_SCOPE_NODE),
                           "%s", facts->restricted->message);
        if (facts->no_nccl &&
            (!facts->restricted || facts->nccl_origin.source == TPV_SOURCE_OPTION)) {
            struct tpv_finding *finding =
                TPV_ERROR_FINDING(facts->no_nccl, .scope = TPV_SCOPE_NODE);

            /* A mistake in our option must not stop a job that never asked for validation. */
            if (facts->step.unasked)
                finding->verdict = TPV_UNTESTED;
            tpv_merger_add(&merger, r, finding, "%s", facts->no_nccl->message);
            nccl_everywhere = false;
        }
    }
    tpv_merger_finish(&merger);
    return nccl_everywhere;
}

/* One trial of the ranks that may be loaded, and one of the rest; ranks has room for the job.
 * Returns how many of them have anything to do. */
static int plan_trials(const struct tpv_job *job, tpv_check_set checks, int *ranks,
                       struct tpv_trial trials[2])
{
    int count = 0;

    for (int restricted = 0; restricted < 2; restricted++) {
        struct tpv_trial trial = {
            .ranks = ranks,
            .first = true,
            .checks = restricted ? checks & tpv_catalog_of_kind(TPV_PASSIVE) : checks,
        };

        for (int r = 0; r < job->size; r++)
            if ((job->members[r].facts.restricted != NULL) == restricted)
                ranks[trial.size++] = r;
        ranks += trial.size;
        if (trial.size > 0 && trial.checks)
            trials[count++] = trial;
    }
    return count;
}

/* Whatever the diagnosis concluded, a trial that went badly must never end as a pass. Waiving the
 * cause of an early end does not make up for the checks that it cost. */
static void report_loose_ends(const struct tpv_trial *trial, struct tpv_report *report)
{
    const enum tpv_verdict waived = report->waived.count ? report->waived.at[0].verdict : TPV_PASS;

    if (tpv_trial_saw_wrong(trial) && TPV_MAX(report->verdict, waived) < TPV_FAIL)
        tpv_report_add(report, TPV_FINDING(TPV_ID_WRONG_DATA_ONCE), "a check saw wrong data");
    if (trial->ending != TPV_ENDING_FINISHED && report->verdict < TPV_UNTESTED)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_UNFINISHED,
                                   .verdict = waived >= TPV_UNTESTED ? TPV_UNTESTED : TPV_FAIL),
                       "the checks did not finish");
}

static void conclude(struct tpv_job *job, const struct tpv_trial *trials, int count,
                     struct tpv_report *report)
{
    tpv_fold_checks(report, job, trials, count, "see the findings");
    for (int t = 0; t < count; t++) {
        tpv_weigh_slowness(job, &trials[t], report);
        tpv_report_take_findings(report, &trials[t]);
    }
    for (int t = 0; t < count; t++) {
        tpv_diagnose(job, &trials[t], report);
        report_loose_ends(&trials[t], report);
    }
    tpv_excuse_shared_mistakes(job, report);
}

int tpv_examine(struct tpv_job *job, const struct tpv_trial *startup, struct tpv_report *report,
                struct tpv_error *err)
{
    tpv_check_set checks = job->settings.checks;
    struct tpv_trial trials[2];

    if (startup->ending != TPV_ENDING_FINISHED) {
        conclude(job, startup, 1, report);
        return 0;
    }

    const bool nccl_everywhere = report_restrictions(job, report);
    if (!tpv_review_launch(job, report) || !nccl_everywhere)
        checks &= ~tpv_catalog_of_kind(TPV_COLLECTIVE);

    int *ranks = calloc((size_t)job->size, sizeof *ranks);
    if (!ranks)
        return tpv_fail_memory(err);

    const int count = plan_trials(job, checks, ranks, trials);
    const int rc = count ? job->run_trials(job, trials, count, job->patience, err) : 0;
    if (rc == 0)
        conclude(job, trials, count, report);
    for (int t = 0; t < count; t++)
        tpv_trial_clear(&trials[t]);
    free(ranks);
    return rc;
}

#include "leader/run/examine.h"

#include "common/model/result.h"
#include "leader/diagnose/diagnose.h"
#include "leader/report/fold.h"

#include <stdlib.h>

int tpv_ranks_start(struct tpv_job *job, struct tpv_trial *startup, struct tpv_error *err)
{
    int *ranks = calloc((size_t)job->size, sizeof *ranks);

    *startup = (struct tpv_trial){ .ranks = ranks, .size = job->size, .first = true };
    if (!ranks)
        return tpv_fail_memory(err);
    for (int r = 0; r < job->size; r++)
        ranks[r] = r;
    return tpv_trials_run(job, startup, 1, job->patience, job->deadline, err);
}

void tpv_ranks_start_clear(struct tpv_trial *startup)
{
    tpv_trial_clear(startup);
    free((void *)startup->ranks);
    startup->ranks = NULL;
}

static json_t *obstacle(const struct tpv_job *job, int rank, const char *kind)
{
    return json_object_get(job->members[rank].facts, kind);
}

/* Reports why ranks may not be loaded or lack NCCL. Returns whether all the others have it. */
static bool report_obstacles(const struct tpv_job *job, struct tpv_report *report)
{
    json_t *chorus = json_object();
    bool nccl_everywhere = true;

    for (int r = 0; r < job->size; r++) {
        json_t *restricted = obstacle(job, r, "restricted"), *no_nccl = obstacle(job, r, "no_nccl");

        if (restricted) {
            json_object_set_new(
                restricted, "scope",
                json_integer(job->members[r].gpu.pci[0] ? TPV_SCOPE_GPU : TPV_SCOPE_NODE));
            tpv_chorus_add(chorus, "launch", restricted, r);
        }
        if (no_nccl && (!restricted || job->settings.nccl_library[0])) {
            json_object_set_new(no_nccl, "scope", json_integer(TPV_SCOPE_NODE));
            tpv_chorus_add(chorus, "launch", no_nccl, r);
            nccl_everywhere = false;
        }
    }
    tpv_chorus_report(chorus, report);
    json_decref(chorus);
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
            if ((obstacle(job, r, "restricted") != NULL) == restricted)
                ranks[trial.size++] = r;
        ranks += trial.size;
        if (trial.size > 0 && trial.checks)
            trials[count++] = trial;
    }
    return count;
}

/* Whatever the diagnosis concluded, a trial that went badly must never end as a pass. */
static void insist(const struct tpv_trial *trial, struct tpv_report *report)
{
    struct tpv_finding finding = { .check = "launch", .remedy = "Validate again with this seed." };

    if (tpv_trial_saw_wrong(trial, NULL) && tpv_report_gravest(report) < TPV_FAIL) {
        finding.verdict = TPV_FAIL;
        tpv_report_add(report, &finding, "a check saw wrong data");
    }
    if (trial->ending != TPV_ENDING_FINISHED && tpv_report_gravest(report) < TPV_UNTESTED) {
        finding.verdict = TPV_FAIL;
        tpv_report_add(report, &finding, "the checks did not finish");
    }
    for (int i = 0; i < trial->size; i++) {
        finding = (struct tpv_finding){
            .check = "launch",
            .verdict = TPV_UNTESTED,
            .ranks = &trial->ranks[i],
            .nranks = 1,
            .remedy = "Read the node's kernel log; it may need a reboot.",
        };
        if (trial->outcomes[i].unkillable)
            tpv_report_add(report, &finding, "%s: its process outlived SIGKILL, and holds the GPU",
                           TPV_RANK(report, trial->ranks[i]));
    }
}

static void require_a_check(struct tpv_report *report)
{
    const struct tpv_finding finding = {
        .check = "launch",
        .verdict = TPV_UNTESTED,
        .remedy = "Choose checks that suit this job; each skipped one gives its reason.",
    };
    json_t *check;
    size_t i;

    json_array_foreach (json_object_get(report->json, "checks"), i, check)
        if (tpv_json_get_int(check, "cases") > 0)
            return;
    if (tpv_report_gravest(report) < TPV_UNTESTED)
        tpv_report_add(report, &finding, "every chosen check was skipped, so nothing was verified");
}

static void conclude(struct tpv_job *job, const struct tpv_trial *trials, int count,
                     struct tpv_report *report)
{
    tpv_fold_checks(report, job, trials, count, "see the findings");
    for (int t = 0; t < count; t++)
        tpv_fold_findings(report, &trials[t]);
    for (int t = 0; t < count; t++) {
        tpv_diagnose(job, &trials[t], report);
        insist(&trials[t], report);
    }
    require_a_check(report);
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

    const bool nccl_everywhere = report_obstacles(job, report);
    if (!tpv_review_launch(job, report) || !nccl_everywhere)
        checks &= ~tpv_catalog_of_kind(TPV_COLLECTIVE);

    int *ranks = calloc((size_t)job->size, sizeof *ranks);
    if (!ranks)
        return tpv_fail_memory(err);

    const int count = plan_trials(job, checks, ranks, trials);
    const int rc =
        count ? tpv_trials_run(job, trials, count, job->patience, job->deadline, err) : 0;
    if (rc == 0)
        conclude(job, trials, count, report);
    for (int t = 0; t < count; t++)
        tpv_trial_clear(&trials[t]);
    free(ranks);
    return rc;
}

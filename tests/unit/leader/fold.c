/* From the ranks' results to one verdict. */
#include "leader/report/fold.h"
#include "leader/report/build.h"
#include "tests/support/suite.h"

#include "common/model/merge.h"
#include "tpvalidate.h"

#include <stdio.h>
#include <string.h>

#define RANKS 4
#define CHECK "collectives"

static const char *names[] = { "n1", "n2" };
static const int ranks[RANKS] = { 0, 1, 2, 3 };
static struct tpv_member members[RANKS];
static struct tpv_job job = { .size = RANKS, .members = members, .nodes = 2, .node_names = names };
static struct tpv_result results[RANKS];
static struct tpv_report *report;

static void set_up(void)
{
    job.settings.checks = TPV_CHECK_BIT(tpv_catalog_find(CHECK));
    for (int r = 0; r < RANKS; r++) {
        members[r].node = r / 2;
        members[r].facts.gpu_index = r % 2;
        snprintf(members[r].facts.gpu.uuid, sizeof members[r].facts.gpu.uuid, "GPU-%d", r);
        snprintf(members[r].facts.gpu.pci, sizeof members[r].facts.gpu.pci, "0000:0%d:00.0", r);
        tpv_result_init(&results[r], tpv_catalog_find(CHECK), NULL);
        results[r].seconds = r;
        results[r].cases = 3;
    }
    report = tpv_report_new(&job.settings, "local", RANKS);
    tpv_report_describe_job(report, &job);
}

static void tear_down(void)
{
    for (int r = 0; r < RANKS; r++)
        tpv_result_clear(&results[r]);
    tpv_report_free(report);
}

/* Folds the results of the first so many ranks, and returns the check's entry. */
static const struct tpv_report_check *fold(int answering)
{
    struct tpv_outcome outcomes[RANKS] = { 0 };
    struct tpv_trial trial = { .first = true,
                               .ranks = ranks,
                               .size = RANKS,
                               .checks = job.settings.checks,
                               .outcomes = outcomes };

    for (int r = 0; r < answering; r++)
        outcomes[r].results[results[r].check] = &results[r];
    tpv_fold_checks(report, &job, &trial, 1, "");
    tpv_report_take_findings(report, &trial);
    trial.first = false;
    tpv_report_take_findings(report, &trial);
    return report->checks.at;
}

START_TEST(metrics_fold_as_each_asks)
{
    for (int r = 0; r < RANKS; r++) {
        tpv_result_metric(&results[r], "least", 2.5 + r, TPV_FOLD_MIN);
        tpv_result_metric(&results[r], "bytes", 123456789, TPV_FOLD_SUM);
        tpv_result_note(&results[r], "said by all");
    }

    const struct tpv_report_check *check = fold(RANKS);
    ck_assert_str_eq(tpv_status_word(check->status), "pass");
    ck_assert_str_eq(check->detail, "said by all");
    ck_assert_double_eq(check->seconds, 3);
    ck_assert_double_eq(tpv_metric_named(&check->metrics, "least")->value, 2.5);
    ck_assert_double_eq(tpv_metric_named(&check->metrics, "bytes")->value, 493827156);
}
END_TEST

START_TEST(a_check_that_one_rank_did_not_finish_has_not_passed)
{
    ck_assert_str_eq(tpv_status_word(fold(RANKS - 1)->status), "error");
}
END_TEST

START_TEST(equal_findings_merge_and_the_gravest_leads)
{
    for (int r = 0; r < RANKS; r++)
        tpv_result_add(&results[r], TPV_FINDING(TPV_ID_SHARED_MEMORY, .scope = TPV_SCOPE_NODE),
                       "small");
    tpv_result_add(&results[0], TPV_FINDING(TPV_ID_NCCL_SETTING, .scope = TPV_SCOPE_JOB),
                   "odd\nsetting \xff");
    tpv_result_add(&results[2], TPV_FINDING(TPV_ID_SLOWDOWN, .scope = TPV_SCOPE_GPU), "braked");
    tpv_result_add(&results[3], TPV_FINDING(TPV_ID_SLOWDOWN, .scope = TPV_SCOPE_GPU), "braked");

    ck_assert_str_eq(tpv_status_word(fold(RANKS)->status), "fail");
    ck_assert_str_eq(tpv_report_verdict(report), "hardware");
    ck_assert_uint_eq(tpv_report_findings(report), 3);
    ck_assert_str_eq(tpv_report_finding(report, 0, "message"), "n2 GPUs 0-1: braked");
    ck_assert_str_eq(tpv_report_finding(report, 0, "gpus"), "GPU-2,GPU-3");
    ck_assert_ptr_eq(tpv_report_finding(report, 0, "gpus"), tpv_report_finding(report, 0, "gpus"));
    ck_assert_str_eq(tpv_report_finding(report, 1, "message"), "odd?setting ?");
    ck_assert_str_eq(tpv_report_finding(report, 1, "nodes"), "");
    ck_assert_str_eq(tpv_report_finding(report, 2, "message"), "n[1-2]: small");
    ck_assert_str_eq(tpv_report_finding(report, 2, "ranks"), "");
}
END_TEST

START_TEST(a_node_hears_of_its_own_findings_however_many_lead)
{
    for (int i = 0; i < 50; i++)
        tpv_result_add(&results[0], TPV_FINDING(TPV_ID_SLOWDOWN, .scope = TPV_SCOPE_GPU),
                       "fault %d", i);
    tpv_result_add(&results[3], TPV_FINDING(TPV_ID_SHARED_MEMORY, .scope = TPV_SCOPE_GPU), "warm");
    fold(RANKS);

    const struct tpv_findings findings =
        tpv_report_digests(report, &job, &report->pool)[1].findings;
    ck_assert_int_lt(findings.count, 20);
    ck_assert_str_eq(findings.at[findings.count - 1].message, "n2 GPU 1 (0000:03:00.0): warm");
    ck_assert_uint_eq(tpv_report_findings(report), 51);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, metrics_fold_as_each_asks);
    tcase_add_test(tests, a_check_that_one_rank_did_not_finish_has_not_passed);
    tcase_add_test(tests, equal_findings_merge_and_the_gravest_leads);
    tcase_add_test(tests, a_node_hears_of_its_own_findings_however_many_lead);
}

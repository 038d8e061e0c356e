/* From the ranks' records to one verdict. */
#include "leader/report/fold.h"
#include "common/model/result.h"
#include "leader/report/build.h"
#include "tests/support/suite.h"

#include "tpvalidate.h"

#include <string.h>

#define RANKS 4
#define CHECK "collectives"

static char n1[] = "n1", n2[] = "n2";
static char *names[] = { n1, n2 };
static const int ranks[RANKS] = { 0, 1, 2, 3 };
static struct tpv_member members[RANKS];
static struct tpv_job job = { .size = RANKS, .members = members, .nodes = 2, .node_names = names };
static struct tpv_result results[RANKS];
static struct tpv_report *report;

static void set_up(void)
{
    struct tpv_error err;

    job.settings.checks = TPV_CHECK_BIT(tpv_catalog_find(CHECK));
    for (int r = 0; r < RANKS; r++) {
        members[r].node = r / 2;
        members[r].facts =
            json_pack("{s:{s:o, s:o, s:i}}", "gpu", "uuid", json_sprintf("GPU-%d", r), "pci",
                      json_sprintf("0000:0%d:00.0", r), "index", r % 2);
        ck_assert_int_eq(tpv_result_init(&results[r], &err), 0);
        results[r].cases = 3;
    }
    report = tpv_report_new(&job.settings, "local", RANKS);
    tpv_report_describe_job(report, &job);
}

static void tear_down(void)
{
    for (int r = 0; r < RANKS; r++) {
        json_decref(members[r].facts);
        tpv_result_clear(&results[r]);
    }
    tpv_report_free(report);
}

/* Folds the records of the first so many ranks, and returns the check's entry. */
static const json_t *fold(int answering)
{
    struct tpv_outcome outcomes[RANKS] = { 0 };
    const struct tpv_trial trial = {
        .ranks = ranks, .size = RANKS, .checks = job.settings.checks, .outcomes = outcomes
    };

    for (int r = 0; r < answering; r++)
        outcomes[r].records = json_pack("{s:o}", CHECK, tpv_result_record(&results[r], CHECK, r));
    tpv_fold_checks(report, &job, &trial, 1, "");
    tpv_fold_findings(report, &trial);
    tpv_fold_findings(report, &trial); /* as a retest would */
    for (int r = 0; r < answering; r++)
        json_decref(outcomes[r].records);
    return json_array_get(json_object_get(report->json, "checks"), 0);
}

START_TEST(metrics_fold_as_each_asks)
{
    for (int r = 0; r < RANKS; r++) {
        tpv_result_metric(&results[r], "least", 2.5 + r, TPV_FOLD_MIN);
        tpv_result_metric(&results[r], "bytes", 123456789, TPV_FOLD_SUM);
        tpv_result_note(&results[r], "said by all");
    }

    const json_t *check = fold(RANKS), *metrics = json_object_get(check, "metrics");
    ck_assert_str_eq(tpv_json_get_text(check, "status"), "pass");
    ck_assert_str_eq(tpv_json_get_text(check, "detail"), "said by all");
    ck_assert_double_eq(tpv_json_get_number(check, "seconds"), 3);
    ck_assert_double_eq(tpv_json_get_number(metrics, "least"), 2.5);
    ck_assert_int_eq(tpv_json_get_int(metrics, "bytes"), 493827156);
}
END_TEST

START_TEST(a_check_that_one_rank_did_not_finish_has_not_passed)
{
    ck_assert_str_eq(tpv_json_get_text(fold(RANKS - 1), "status"), "error");
}
END_TEST

START_TEST(equal_findings_merge_and_the_gravest_leads)
{
    for (int r = 0; r < RANKS; r++)
        tpv_result_finding(&results[r], TPV_WARN, TPV_SCOPE_NODE, "Mend.", "small");
    tpv_result_finding(&results[0], TPV_SETUP, TPV_SCOPE_JOB, "Mend.", "odd\nsetting \xff");
    tpv_result_finding(&results[2], TPV_HARDWARE, TPV_SCOPE_GPU, "Mend.", "braked");
    tpv_result_finding(&results[3], TPV_HARDWARE, TPV_SCOPE_GPU, "Mend.", "braked");

    ck_assert_str_eq(tpv_json_get_text(fold(RANKS), "status"), "fail");
    ck_assert_str_eq(tpv_report_verdict(report), "hardware");
    ck_assert_uint_eq(tpv_report_findings(report), 3);
    ck_assert_str_eq(tpv_report_finding(report, 0, "message"), "n2 GPUs 0-1: braked");
    ck_assert_str_eq(tpv_report_finding(report, 0, "gpus"), "GPU-2,GPU-3");
    ck_assert_str_eq(tpv_report_finding(report, 1, "message"), "odd?setting ?");
    ck_assert_str_eq(tpv_report_finding(report, 1, "nodes"), "");
    ck_assert_str_eq(tpv_report_finding(report, 2, "message"), "n[1-2]: small");
    ck_assert_str_eq(tpv_report_finding(report, 2, "ranks"), "");
}
END_TEST

START_TEST(a_node_hears_of_its_own_findings_however_many_lead)
{
    for (int i = 0; i < 50; i++)
        tpv_result_finding(&results[0], TPV_HARDWARE, TPV_SCOPE_GPU, "Mend.", "fault %d", i);
    tpv_result_finding(&results[3], TPV_WARN, TPV_SCOPE_GPU, "Mend.", "warm");
    fold(RANKS);

    json_t *digests = tpv_report_digests(report, &job);
    const json_t *findings = json_object_get(json_array_get(digests, 1), "findings");
    const size_t count = json_array_size(findings);
    ck_assert_uint_lt(count, 20);
    ck_assert_str_eq(tpv_json_get_text(json_array_get(findings, count - 1), "message"),
                     "n2 GPU 1 (0000:03:00.0): warm");
    ck_assert_uint_eq(tpv_report_findings(report), 51);
    json_decref(digests);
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

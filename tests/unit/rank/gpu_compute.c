/* gpu-compute, compute-rate and the judgement of clocks. */
#include "common/base/text.h"
#include "common/config/settings.h"
#include "kernels/product.h"
#include "kernels/sm_test.h"
#include "rank/checks/device/clocks.h"
#include "tests/support/pretend.h"
#include "tests/support/suite.h"

START_TEST(healthy_sms_are_all_reached)
{
    ck_assert_int_eq(pretend_run(&tpv_check_gpu_compute), 0);
    expect_no_finding(0);
    ck_assert_uint_eq(pretend.results[0].cases, TPV_SM_UNITS);
    ck_assert_double_eq(pretend_metric(0, "tested_sms"), 4);
}
END_TEST

static const struct sm_fault {
    unsigned sms; /* a bit for each that is faulty */
    enum tpv_sm_unit unit;
    enum tpv_verdict verdict;
    const char *text;
} sm_faults[] = {
    { 0x4, TPV_SM_FP32, TPV_HARDWARE, "SM 2 computes a wrong fp32 product" },
    { 0x1, TPV_SM_FP16, TPV_HARDWARE, "SM 0 computes a wrong fp16 tensor-core product" },
    { 0xa, TPV_SM_BF16, TPV_HARDWARE, "SMs 1, 3 compute a wrong bf16 tensor-core product" },
    { 0xf, TPV_SM_BF16, TPV_FAIL, "every SM gives the same wrong bf16" },
    { 0xf, TPV_SM_ATOMICS, TPV_FAIL, "every SM gives the same wrong atomic" },
    { 0x1, TPV_SM_TF32, TPV_HARDWARE, "SM 0 computes a wrong TF32" },
    { 0x6, TPV_SM_SPECIAL, TPV_FAIL, "no majority of the SMs agrees on a special function" },
};

static const struct sm_fault *sm_fault;

static void miscompute(int rank, const char *kernel, const void *untyped)
{
    const struct tpv_sm_args *args = untyped;

    (void)kernel;
    for (uint32_t i = 0; rank == 1 && i < args->blocks; i++)
        if (sm_fault->sms >> args->records[i].sm & 1)
            args->records[i].digests[sm_fault->unit] += tpv_sm_digest(9, 1) - tpv_sm_digest(9, 2);
}

START_TEST(faulty_sm_is_named)
{
    sm_fault = &sm_faults[_i];
    pretend.harness.ranks = 2;
    pretend.launched = miscompute;
    ck_assert_int_eq(pretend_run(&tpv_check_gpu_compute), 0);
    expect_no_finding(0);
    expect_finding(1, sm_fault->verdict, sm_fault->text);
}
END_TEST

static int launches_that_miss;
static unsigned sms_in_reach = 3;

static void miss_an_sm(int rank, const char *kernel, const void *untyped)
{
    const struct tpv_sm_args *args = untyped;

    (void)rank, (void)kernel;
    for (uint32_t i = 0; launches_that_miss > 0 && i < args->blocks; i++)
        args->records[i].sm %= sms_in_reach;
    launches_that_miss--;
}

START_TEST(sm_that_was_missed_once_is_tried_again)
{
    launches_that_miss = 1;
    pretend.launched = miss_an_sm;
    ck_assert_int_eq(pretend_run(&tpv_check_gpu_compute), 0);
    expect_no_finding(0);
    ck_assert_double_eq(pretend_metric(0, "tested_sms"), 4);
}
END_TEST

START_TEST(sms_out_of_reach_warn_and_most_are_untested)
{
    launches_that_miss = 100;
    sms_in_reach = _i ? 1 : 3;
    pretend.launched = miss_an_sm;
    ck_assert_int_eq(pretend_run(&tpv_check_gpu_compute), 0);
    expect_finding(0, _i ? TPV_UNTESTED : TPV_WARN, _i ? "only 1 of" : "only 3 of its 4 SMs");
}
END_TEST

START_TEST(one_rank_of_a_card_measures_its_rate)
{
    pretend.harness.ranks = 2;
    pretend.one_card = true;
    pretend.sample = (struct tpv_load_sample){ 1500, 1980, 60, 690, 0x4 };
    ck_assert_int_eq(pretend_run(&tpv_check_compute_rate), 0);
    expect_no_finding(0);
    ck_assert_double_gt(tpv_rate_named(pretend.results[0].rates, "matmul_tflops")->value, 0);
    ck_assert_double_eq(pretend_metric(0, "sm_clock_mhz"), 1500);
    ck_assert_uint_eq(pretend.results[1].cases, 0);
}
END_TEST

static int wrong_every;

static void spoil_product(int rank, const char *kernel, const void *untyped)
{
    const struct tpv_product_args *args = untyped;
    static int products;

    (void)rank;
    if (strcmp(kernel, "tpv_product_on_host") == 0 && ++products % wrong_every == 0)
        args->c[70 * args->side + 65] += 1;
}

START_TEST(only_products_that_differ_convict_the_gpu)
{
    wrong_every = _i ? 20 : 1;
    pretend.launched = spoil_product;
    ck_assert_int_eq(pretend_run(&tpv_check_compute_rate), 0);
    expect_finding(0, _i ? TPV_HARDWARE : TPV_FAIL, "row 65, column 70");
}
END_TEST

START_TEST(load_goes_on_until_a_slowdown_is_proved)
{
    pretend.sample = (struct tpv_load_sample){ 86, 1980, 35, 90, 0x88 };
    ck_assert_int_eq(pretend_run(&tpv_check_compute_rate), 0);
    expect_finding(0, TPV_HARDWARE, "the power brake holds it at 86 of 1980 MHz");
}
END_TEST

static const struct {
    uint64_t reasons[5];
    double interval;
    bool waived;
    enum tpv_verdict verdict;
} histories[] = {
    { { 0x1, 0x2, 0x4, 0x10, 0x100 }, 1, false, TPV_PASS },
    { { 0, 0x8, 0, 0x8, 0 }, 1, false, TPV_WARN },
    { { 0x8, 0x8, 0x8, 0x8, 0 }, 0.01, false, TPV_WARN },
    { { 0x20, 0x20, 0x20, 0x20, 0x20 }, 1, false, TPV_WARN },
    { { 0, 0x48, 0x48, 0x48, 0 }, 1, false, TPV_HARDWARE },
    { { 0, 0x48, 0x48, 0x48, 0 }, 1, true, TPV_PASS },
};

START_TEST(only_a_slowdown_that_lasts_is_a_fault)
{
    struct tpv_settings *settings = &pretend.harness.settings;
    struct tpv_clocks clocks = { 0 };

    if (histories[_i].waived)
        set_option(settings, "waive", tpv_ids[TPV_ID_SLOWDOWN].name);
    for (int i = 0; i < 5; i++)
        tpv_clocks_add(&clocks,
                       &(struct tpv_load_sample){ .clock_reasons = histories[_i].reasons[i] },
                       i * histories[_i].interval);
    tpv_result_init(&pretend.results[0], -1, NULL);
    tpv_clocks_report(&clocks, settings, &pretend.results[0]);
    if (histories[_i].verdict == TPV_PASS)
        expect_no_finding(0);
    else
        expect_finding(0, histories[_i].verdict, "under load");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, healthy_sms_are_all_reached);
    tcase_add_loop_test(tests, faulty_sm_is_named, 0, TPV_COUNT(sm_faults));
    tcase_add_test(tests, sm_that_was_missed_once_is_tried_again);
    tcase_add_loop_test(tests, sms_out_of_reach_warn_and_most_are_untested, 0, 2);
    tcase_add_test(tests, one_rank_of_a_card_measures_its_rate);
    tcase_add_loop_test(tests, only_products_that_differ_convict_the_gpu, 0, 2);
    tcase_add_test(tests, load_goes_on_until_a_slowdown_is_proved);
    tcase_add_loop_test(tests, only_a_slowdown_that_lasts_is_a_fault, 0, TPV_COUNT(histories));
}

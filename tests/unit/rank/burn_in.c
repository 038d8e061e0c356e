#include "kernels/sm_test.h"
#include "rank/checks/device/marches.h"
#include "tests/support/pretend.h"
#include "tests/support/suite.h"

/* Only a fault ends these tests. */
#define LONG_SECONDS 80

static void burn(int ranks, double duration)
{
    pretend.harness.ranks = ranks;
    pretend.harness.settings.duration = duration;
    ck_assert_msg(pretend_run(&tpv_check_burn_in) == 0, "%s", pretend.err.message);
}

START_TEST(healthy_ranks_stop_together_when_the_time_is_up)
{
    pretend.one_card = _i;
    burn(3, 0.5);
    for (int rank = 0; rank < 3; rank++) {
        expect_no_finding(rank);
        ck_assert_uint_eq(pretend.results[rank].cases, pretend.results[0].cases);
    }
    ck_assert_double_ge(
        TPV_MAX(pretend_metric(0, "burn_seconds"),
                TPV_MAX(pretend_metric(1, "burn_seconds"), pretend_metric(2, "burn_seconds"))),
        0.5);
    ck_assert_ptr_null(strstr(pretend.results[0].detail, "shortened"));
}
END_TEST

static void leave_a_second(struct tpv_run *run)
{
    if (run->rank == 1)
        run->deadline = run->started + 1;
}

START_TEST(burn_in_shortens_itself_to_the_nearest_deadline)
{
    pretend.prepare = leave_a_second;
    burn(2, 600);
    ck_assert_ptr_nonnull(strstr(pretend.results[0].detail, "shortened from 600 s to 0."));
}
END_TEST

static void be_a_retest(struct tpv_run *run)
{
    run->retest = true;
    run->deadline = run->started + 0.5;
}

START_TEST(retest_wants_only_seconds)
{
    pretend.prepare = be_a_retest;
    burn(1, 600);
    ck_assert_ptr_nonnull(strstr(pretend.results[0].detail, "shortened from 3 s"));
}
END_TEST

static void drill(enum tpv_drill_kind kind)
{
    pretend.harness.settings.ndrills = 1;
    pretend.harness.settings.drills[0] =
        (struct tpv_drill){ .kind = kind, .rank = 1, .peer = TPV_DRILL_NONE };
}

START_TEST(weak_bit_stops_every_rank)
{
    drill(TPV_DRILL_MEMORY);
    burn(2, LONG_SECONDS);
    expect_no_finding(0);
    expect_finding(1, TPV_HARDWARE, "memory does not hold");
    ck_assert_uint_eq(pretend.results[0].cases, 1);
}
END_TEST

START_TEST(corrupt_collective_is_wrong_data)
{
    drill(TPV_DRILL_CORRUPT);
    burn(2, LONG_SECONDS);
    ck_assert_uint_gt(pretend.results[0].wrong, 0);
    ck_assert_uint_eq(pretend.results[0].cases, 1);
}
END_TEST

static void fail_when_warm(int rank, const char *kernel, const void *args)
{
    if (rank == 0 && strcmp(kernel, "tpv_sm_test") == 0 && pretend.results[0].cases > 0)
        ((const struct tpv_sm_args *)args)->records[7].digests[TPV_SM_FP32] ^= 1;
}

START_TEST(sm_that_fails_later_is_named)
{
    pretend.launched = fail_when_warm;
    burn(2, LONG_SECONDS);
    expect_finding(0, TPV_HARDWARE, "SM 3 computes");
    ck_assert_uint_eq(pretend.results[1].cases, 2);
}
END_TEST

static unsigned march_round;
static bool fades;

static int run_march(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_region region;
    struct tpv_march march;

    ck_assert_int_eq(tpv_region_claim(&region, run, err), 0);
    ck_assert_int_eq(tpv_march_begin(&march, &region, 42, march_round, err), 0);
    if (fades)
        ((char *)region.pieces[1].memory)[0x1003] ^= 2;
    ck_assert_int_eq(tpv_march_end(&march, &region, res, err), fades);
    tpv_region_release(&region);
    return 0;
}

static bool over_3_mib(size_t bytes)
{
    return bytes > 3 * TPV_MIB;
}

START_TEST(each_memory_test_passes_sound_memory_and_finds_a_faded_bit)
{
    march_round = (unsigned)_i / 2;
    fades = _i % 2;
    pretend.refuses_alloc = over_3_mib;
    ck_assert_int_eq(pretend_run(&(struct tpv_check){ .run = run_march }), 0);
    if (fades)
        expect_finding(0, TPV_HARDWARE, "a wrong word at offset 0x1ec000");
    else
        expect_no_finding(0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, healthy_ranks_stop_together_when_the_time_is_up, 0, 2);
    tcase_add_test(tests, burn_in_shortens_itself_to_the_nearest_deadline);
    tcase_add_test(tests, retest_wants_only_seconds);
    tcase_add_test(tests, weak_bit_stops_every_rank);
    tcase_add_test(tests, corrupt_collective_is_wrong_data);
    tcase_add_test(tests, sm_that_fails_later_is_named);
    tcase_add_loop_test(tests, each_memory_test_passes_sound_memory_and_finds_a_faded_bit, 0,
                        2 * TPV_MARCHES);
}

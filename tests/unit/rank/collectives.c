#include "rank/checks/collectives/case.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

#include <sys/resource.h>

static struct harness harness;
static struct tpv_result results[70];

static void sweep(int ranks, enum tpv_level level, const struct tpv_drill *drill)
{
    struct tpv_error err = { 0 };

    harness = (struct harness){ .ranks = ranks, .per_node = 2, .settings.level = level };
    if (drill)
        harness.settings.drills[harness.settings.ndrills++] = *drill;
    ck_assert_msg(harness_run(&harness, &tpv_check_collectives, results, &err) == 0, "%s",
                  err.message);
}

static void clear(void)
{
    for (int r = 0; r < harness.ranks; r++)
        tpv_result_clear(&results[r]);
}

static const struct tpv_first_wrong *first_wrong(void)
{
    return &results[0].metrics.first_wrong;
}

static const int healthy[][2] = { { 1, TPV_DEEP }, { 3, TPV_STANDARD }, { 10, TPV_QUICK } };

START_TEST(a_healthy_world_passes)
{
    sweep(healthy[_i][0], (enum tpv_level)healthy[_i][1], NULL);
    for (int r = 0; r < harness.ranks; r++)
        ck_assert_msg(results[r].wrong == 0 && results[r].cases > 20, "%s", results[r].symptom);
    ck_assert_ptr_null(first_wrong()->collective);
}
END_TEST

static const char *const collectives[] = { "allreduce", "allgather", "reducescatter", "broadcast",
                                           "alltoall" };

START_TEST(a_fault_in_one_collective_is_found_and_named)
{
    struct tpv_drill drill = { .kind = TPV_DRILL_CORRUPT, .rank = 1, .peer = TPV_DRILL_NONE };

    memcpy(drill.collective, collectives[_i], strlen(collectives[_i]));
    sweep(3, TPV_QUICK, &drill);
    ck_assert_str_eq(first_wrong()->collective, collectives[_i]);
    ck_assert(!first_wrong()->everywhere);
}
END_TEST

START_TEST(a_fault_in_one_operator_is_named)
{
    const struct tpv_drill drill = { .peer = TPV_DRILL_NONE, .reduction = "prod" };

    sweep(2, TPV_STANDARD, &drill);
    ck_assert_str_eq(first_wrong()->reduction, "prod");
}
END_TEST

START_TEST(quick_finds_the_smallest_failing_size)
{
    const struct tpv_drill drill = { .peer = TPV_DRILL_NONE, .min_bytes = 196 * TPV_KIB };

    sweep(2, TPV_QUICK, &drill);
    ck_assert_int_ge(first_wrong()->bytes, 196 * TPV_KIB);
    ck_assert_int_le(first_wrong()->bytes, 196 * TPV_KIB + 256);
    ck_assert(first_wrong()->everywhere);
}
END_TEST

START_TEST(a_faulty_link_damages_only_its_far_end)
{
    const struct tpv_drill drill = { .rank = 3, .peer = 1 };

    sweep(4, TPV_QUICK, &drill);
    for (int r = 0; r < 4; r++)
        ck_assert_int_eq(results[r].wrong > 0, r == 1);
}
END_TEST

START_TEST(a_large_world_runs_all_to_all_in_groups)
{
    const struct tpv_drill drill = { .rank = 69, .peer = TPV_DRILL_NONE, .collective = "alltoall" };
    struct rlimit files;

    /* Both ends of every connection are in this one process. */
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &files), 0);
    sweep(70, TPV_QUICK, &drill);
    for (int r = 0; r < 70; r++)
        ck_assert_int_eq(results[r].wrong > 0, r % 2);
}
END_TEST

START_TEST(bus_bandwidth_is_that_of_nccl_tests)
{
    ck_assert_double_eq(tpv_bus_factor(TPV_ALLREDUCE, 8), 1.75);
    ck_assert_double_eq(tpv_bus_factor(TPV_ALLGATHER, 8), 0.875);
    ck_assert_double_eq(tpv_bus_factor(TPV_REDUCESCATTER, 4), 0.75);
    ck_assert_double_eq(tpv_bus_factor(TPV_ALLTOALL, 2), 0.5);
    ck_assert_double_eq(tpv_bus_factor(TPV_BROADCAST, 8), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, clear);
    tcase_add_loop_test(tests, a_healthy_world_passes, 0, TPV_COUNT(healthy));
    tcase_add_loop_test(tests, a_fault_in_one_collective_is_found_and_named, 0,
                        TPV_COUNT(collectives));
    tcase_add_test(tests, a_fault_in_one_operator_is_named);
    tcase_add_test(tests, quick_finds_the_smallest_failing_size);
    tcase_add_test(tests, a_faulty_link_damages_only_its_far_end);
    tcase_add_test(tests, a_large_world_runs_all_to_all_in_groups);
    tcase_add_test(tests, bus_bandwidth_is_that_of_nccl_tests);
}

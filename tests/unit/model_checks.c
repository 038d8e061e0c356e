/* Every model check passes in any world, and fails whichever rank corrupts what it sends. */
#include "tests/unit/harness.h"
#include "tests/unit/suite.h"

enum { MOST_RANKS = 11 };

static const struct {
    const struct tpv_check *check;
    unsigned cases, cases_of_four; /* below four ranks, and from four on */
} checks[] = {
    { &tpv_check_tp_allreduce, 1, 1 },
    { &tpv_check_tp_allgather, 3, 3 },
    { &tpv_check_allgather_i64_eager, 1, 1 },
    { &tpv_check_allgather_i64_lazy, 1, 1 },
};

static unsigned wrong_ranks(const struct harness *harness, int c)
{
    struct tpv_result results[MOST_RANKS];
    struct tpv_error err;
    unsigned wrong = 0;

    ck_assert_msg(harness_run(harness, checks[c].check, results, &err) == 0, "%s", err.message);
    for (int r = 0; r < harness->ranks; r++) {
        ck_assert_uint_eq(results[r].cases,
                          harness->ranks < 4 ? checks[c].cases : checks[c].cases_of_four);
        ck_assert_uint_eq(json_array_size(results[r].findings), 0);
        ck_assert_msg(harness->settings.ndrills || !results[r].wrong, "%s", results[r].symptom);
        wrong += results[r].wrong > 0;
        tpv_result_clear(&results[r]);
    }
    return wrong;
}

START_TEST(passes_in_any_world)
{
    static const int worlds[] = { 1, 2, 3, 4, 5, 6, 7, 8, MOST_RANKS };

    for (size_t w = 0; w < TPV_COUNT(worlds); w++) {
        const struct harness harness = { worlds[w], 4, { .level = TPV_STANDARD, .seed = w } };

        ck_assert_uint_eq(wrong_ranks(&harness, _i), 0);
    }
}
END_TEST

START_TEST(fails_whichever_rank_corrupts)
{
    static const int worlds[] = { 1, 2, 5 };

    for (size_t w = 0; w < TPV_COUNT(worlds); w++) {
        for (int culprit = TPV_DRILL_ALL; culprit < worlds[w]; culprit++) {
            struct harness harness = { worlds[w], 4, { .level = TPV_STANDARD, .ndrills = 1 } };

            harness.settings.seed = 10 * w + (uint64_t)(culprit + 1);
            harness.settings.drills[0] =
                (struct tpv_drill){ TPV_DRILL_CORRUPT, culprit, .peer = TPV_DRILL_NONE };
            ck_assert_uint_gt(wrong_ranks(&harness, _i), 0);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, passes_in_any_world, 0, TPV_COUNT(checks));
    tcase_add_loop_test(tests, fails_whichever_rank_corrupts, 0, TPV_COUNT(checks));
}

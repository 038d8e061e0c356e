#include "common/config/time_limits.h"
#include "common/config/config.h"
#include "tests/support/suite.h"

static const struct {
    const char *level, *timeout;
    int ranks;
    struct tpv_time_limits limits;
} jobs[] = {
    { "quick", NULL, 2, { 60, 10, 30 } },           { "quick", NULL, 8, { 168, 10, 48 } },
    { "standard", NULL, 1024, { 1164, 30, 234 } },  { "standard", NULL, 16384, { 1860, 30, 350 } },
    { "standard", "12", 1024, { 12, 2, 6 } }, /* one that is given does not grow */
    { "standard", "3600", 2, { 3600, 360, 1080 } },
};

START_TEST(the_limits_grow_with_the_job_and_with_the_timeout)
{
    tpv_config *config = tpv_config_new();
    struct tpv_settings settings;

    ck_assert_int_eq(tpv_config_set(config, "level", jobs[_i].level), 0);
    ck_assert(!jobs[_i].timeout || tpv_config_set(config, "timeout", jobs[_i].timeout) == 0);
    ck_assert_int_eq(tpv_config_settle(config, &settings), 0);
    tpv_config_free(config);

    const struct tpv_time_limits limits = tpv_time_limits(&settings, jobs[_i].ranks);
    ck_assert_double_eq(limits.timeout, jobs[_i].limits.timeout);
    ck_assert_double_eq(limits.patience, jobs[_i].limits.patience);
    ck_assert_double_eq(limits.start_patience, jobs[_i].limits.start_patience);
}
END_TEST

START_TEST(a_long_burn_in_adds_no_patience)
{
    const struct tpv_settings settings = { .checks = tpv_catalog_of_level(TPV_DEEP),
                                           .duration = 7200,
                                           .timeout = 7500 };

    ck_assert_double_eq(tpv_time_limits(&settings, 4).patience, 30);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_limits_grow_with_the_job_and_with_the_timeout, 0,
                        TPV_COUNT(jobs));
    tcase_add_test(tests, a_long_burn_in_adds_no_patience);
}

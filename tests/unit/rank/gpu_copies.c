/* host-copy, peer-copy and the judgement of speeds. */
#include "common/base/text.h"
#include "rank/checks/collectives/floor.h"
#include "rank/checks/device/speed.h"
#include "tests/support/pretend.h"
#include "tests/support/suite.h"

#include <stdatomic.h>

#define COPY_BYTES (256 * TPV_KIB)

#define MEMORY TPV_ID_MEMORY_BANDWIDTH
#define HOST TPV_ID_HOST_COPY
#define PEER TPV_ID_PEER_COPY

static const struct {
    struct tpv_speed speed;
    enum tpv_verdict verdict;
    const char *thresholds, *waive;
} speeds[] = {
    { { MEMORY, 75, 100, 3 }, TPV_PASS },
    { { MEMORY, 60, 100, 3 }, TPV_WARN },
    { { MEMORY, 59, 100, 3 }, TPV_HARDWARE },
    { { MEMORY, 59, 100, 2 }, TPV_WARN },
    { { MEMORY, 59, 0, 3 }, TPV_PASS },
    { { MEMORY, 59, 100, 3, .cause = "shared" }, TPV_WARN },
    { { MEMORY, 59, 100, 3 }, TPV_PASS, .waive = "memory-bandwidth" },
    { { MEMORY, 59, 100, 3 }, TPV_WARN, "memory-fail-percent:50" },
    { { MEMORY, 80, 100, 3 }, TPV_HARDWARE, "memory-fail-percent:85" },
    { { MEMORY, 65, 100, 3, .unfamiliar = true }, TPV_PASS },
    { { MEMORY, 65, 100, 3, .unfamiliar = true }, TPV_WARN, "memory-warn-percent:70" },
    { { MEMORY, 10, 100, 3, .unfamiliar = true }, TPV_WARN },
    { { MEMORY, 10, 100, 3, .unfamiliar = true }, TPV_HARDWARE, "memory-fail-percent:50" },
    { { HOST, 60, 100, 3, .witness = "x8" }, TPV_PASS },
    { { HOST, 40, 100, 3 }, TPV_WARN },
    { { HOST, 40, 100, 3, .witness = "x8" }, TPV_HARDWARE },
    { { HOST, 40, 100, 3, .witness = "x8", .cause = "NUMA" }, TPV_WARN },
    { { HOST, 40, 100, 3, .witness = "x8" }, TPV_PASS, "host-copy-percent:35" },
    { { PEER, 257, 319, 3, .witness = "others" }, TPV_PASS },
    { { PEER, 64, 100, 3, .witness = "others" }, TPV_HARDWARE },
    { { PEER, 64, 100, 3, .witness = "others" }, TPV_HARDWARE, .waive = "host-copy" },
};

START_TEST(slowness_is_hardware_only_with_evidence)
{
    struct tpv_settings *settings = &pretend.harness.settings;

    set_option(settings, "threshold", speeds[_i].thresholds);
    set_option(settings, "waive", speeds[_i].waive);
    ck_assert_int_eq(tpv_speed_verdict(settings, &speeds[_i].speed), speeds[_i].verdict);
}
END_TEST

static double gbps[PRETEND_RANKS];

static double seconds_of_a_copy(int rank)
{
    return COPY_BYTES / 1e9 / gbps[rank];
}

static const struct {
    double gbps;
    struct tpv_ceilings ceilings;
    enum tpv_verdict verdict;
    const char *text;
} pcie[] = {
    { 55, { 0, 63, 0, 5, 5, 16, 16 }, TPV_PASS },
    { 5, { 0 }, TPV_PASS },
    { 27, { 0, 63, 0, 5, 5, 16, 16 }, TPV_WARN, "27 GB/s" },
    { 27, { 0, 63, 0, 5, 5, 8, 16 }, TPV_HARDWARE, "generation 5 x8, not 5 x16" },
    { 13, { 0, 63, 0, 3, 5, 16, 16 }, TPV_HARDWARE, "generation 3 x16, not 5 x16" },
    { 3, { 0, 63, 0, 1, 5, 16, 16, "pinned clocks" }, TPV_WARN, "pinned clocks" },
    { 170, { 0, 2, 0, 4, 4, 1, 1, .c2c_gbps = 447 }, TPV_PASS },
    { 50, { 0, 63, 0, 4, 5, 16, 16, .c2c_gbps = 447 }, TPV_WARN, "of 447 GB/s" },
};

START_TEST(slow_host_copy_needs_a_degraded_link_to_drain)
{
    gbps[0] = pcie[_i].gbps;
    pretend.seconds = seconds_of_a_copy;
    pretend.ceilings = pcie[_i].ceilings;
    ck_assert_int_eq(pretend_run(&tpv_check_host_copy), 0);

    const struct tpv_result *res = &pretend.results[0];

    ck_assert_double_eq_tol(tpv_rate_named(res->rates, "host_to_device_gbps")->value, gbps[0],
                            0.01);
    ck_assert_double_eq_tol(tpv_rate_named(res->rates, "device_to_host_gbps")->value, gbps[0],
                            0.01);
    ck_assert_int_eq(res->findings.count, pcie[_i].verdict == TPV_PASS ? 0 : 2);
    TPV_FOR (finding, res->findings) {
        ck_assert_str_eq(tpv_verdict_name(finding->verdict), tpv_verdict_name(pcie[_i].verdict));
        ck_assert_ptr_nonnull(strstr(finding->message, pcie[_i].text));
    }
}
END_TEST

static bool spoil_outward;

/* Rank 1's first large copy is to its device. */
static bool spoil_one_way(int rank, void *to, const void *from, size_t bytes)
{
    static void *on_device;

    if (rank != 1 || bytes != COPY_BYTES)
        return false;
    on_device = on_device ? on_device : to;
    if ((to == on_device) == spoil_outward)
        return false;
    memcpy(to, from, bytes);
    ((char *)to)[0x2001] ^= 1;
    return true;
}

START_TEST(damaged_host_copy_names_its_direction)
{
    spoil_outward = _i;
    pretend.harness.ranks = 3;
    pretend.drops_copy = spoil_one_way;
    ck_assert_int_eq(pretend_run(&tpv_check_host_copy), 0);
    expect_no_finding(0);
    expect_finding(1, TPV_HARDWARE,
                   _i ? "to the host arrived with a wrong word at offset 0x2000"
                      : "from the host arrived with a wrong word at offset 0x2000");
    expect_no_finding(2);
}
END_TEST

static atomic_int copier;

static bool note_copier(int rank, void *to, const void *from, size_t bytes)
{
    (void)to, (void)from, (void)bytes;
    ck_assert_int_le(atomic_exchange(&copier, rank), rank);
    return false;
}

START_TEST(host_copies_take_turns)
{
    pretend.harness.ranks = 4;
    pretend.drops_copy = note_copier;
    ck_assert_int_eq(pretend_run(&tpv_check_host_copy), 0);
    ck_assert_int_eq(copier, 3);
}
END_TEST

START_TEST(every_ordered_pair_of_a_node_is_copied)
{
    pretend.harness.ranks = 4;
    pretend.harness.per_node = 3;
    ck_assert_int_eq(pretend_run(&tpv_check_peer_copy), 0);
    for (int rank = 0; rank < 4; rank++) {
        expect_no_finding(rank);
        ck_assert_uint_eq(pretend.results[rank].cases, rank < 3 ? 2 : 0);
        ck_assert_int_eq(pretend.results[rank].links.count, rank < 3 ? 2 : 0);
    }
    ck_assert_ptr_nonnull(strstr(pretend.results[3].detail, "no peer"));
}
END_TEST

static int copy_and_count_mappings(struct tpv_run *run, struct tpv_result *res,
                                   struct tpv_error *err)
{
    const int status = tpv_check_peer_copy.run(run, res, err);

    ck_assert_ptr_null(run->dev->mappings);
    return status;
}

START_TEST(no_peer_stays_mapped)
{
    const struct tpv_check check = { .scratch = tpv_check_peer_copy.scratch,
                                     .run = copy_and_count_mappings };

    pretend.harness.ranks = 3;
    ck_assert_int_eq(pretend_run(&check), 0);
}
END_TEST

START_TEST(gpus_without_peer_access_are_skipped)
{
    pretend.harness.ranks = 2;
    pretend.no_peer_access = true;
    ck_assert_int_eq(pretend_run(&tpv_check_peer_copy), 0);
    expect_no_finding(0);
    ck_assert_uint_eq(pretend.results[0].cases, 0);
    ck_assert_ptr_nonnull(strstr(pretend.results[0].detail, "without peer access"));
}
END_TEST

static bool swallow_rank_0s_writes(int rank, void *to, const void *from, size_t bytes)
{
    (void)to, (void)from;
    return rank == 0 && bytes == COPY_BYTES;
}

static void run_with_lost_writes(void)
{
    gbps[0] = gbps[1] = 400;
    pretend.harness.ranks = 2;
    pretend.seconds = seconds_of_a_copy;
    pretend.drops_copy = swallow_rank_0s_writes;
    ck_assert_int_eq(pretend_run(&tpv_check_peer_copy), 0);
    expect_no_finding(0);
}

START_TEST(writes_lost_over_nvlink_convict_the_link)
{
    pretend.ceilings.nvlink_gbps = 478;
    run_with_lost_writes();
    ck_assert_int_eq(expect_finding(1, TPV_HARDWARE, "over NVLink")->peer, 0);
}
END_TEST

START_TEST(writes_lost_behind_acs_are_the_set_up)
{
    pretend.obstacles = "ACS redirects at 0000:40:01.1";
    run_with_lost_writes();
    expect_finding(1, TPV_SETUP, "ACS redirects at 0000:40:01.1");
}
END_TEST

START_TEST(writes_lost_for_no_known_reason_are_left_to_retests)
{
    run_with_lost_writes();
    ck_assert_int_eq(pretend.results[1].findings.count, 0);
    ck_assert_ptr_nonnull(strstr(pretend.results[1].symptom, "a copy from rank 0"));
}
END_TEST

static const struct {
    double gbps[2], nvlink_gbps;
    bool one_card;
    enum tpv_verdict verdict; /* of rank 0's link */
} links[] = {
    { { 340, 370 }, 478, false, TPV_PASS }, { { 150, 370 }, 478, false, TPV_HARDWARE },
    { { 150, 150 }, 478, false, TPV_WARN }, { { 300, 320 }, 478, false, TPV_WARN },
    { { 10, 50 }, 0, false, TPV_WARN },     { { 10, 370 }, 478, true, TPV_PASS },
};

START_TEST(slow_link_drains_only_beside_a_fast_nvlink)
{
    memcpy(gbps, links[_i].gbps, sizeof links[_i].gbps);
    pretend.harness.ranks = 2;
    pretend.one_card = links[_i].one_card;
    pretend.seconds = seconds_of_a_copy;
    pretend.ceilings = (struct tpv_ceilings){ 0, 63, links[_i].nvlink_gbps };
    ck_assert_int_eq(pretend_run(&tpv_check_peer_copy), 0);
    ck_assert_uint_eq(pretend.results[0].cases, 1);
    if (links[_i].verdict == TPV_PASS)
        expect_no_finding(0);
    else
        ck_assert_int_eq(expect_finding(0, links[_i].verdict, "GB/s")->peer, 1);
}
END_TEST

static int all_reduce_at_chosen_rate(struct tpv_run *run, struct tpv_result *res,
                                     struct tpv_error *err)
{
    struct tpv_sweep_limits limits;

    if (tpv_sweep_find_limits(run, &limits, err) < 0)
        return -1;
    tpv_sweep_apply_floors(run, &limits,
                           &(struct tpv_timing){ .bytes = TPV_GIB, .busbw_gbps = gbps[0] }, res);
    return 0;
}

START_TEST(an_all_reduce_under_half_of_the_nvlinks_rate_warns)
{
    gbps[0] = _i ? 230 : 240;
    pretend.harness.ranks = 2;
    pretend.ceilings = (struct tpv_ceilings){ .nvlink_gbps = 478 };
    ck_assert_int_eq(pretend_run(&(struct tpv_check){ .run = all_reduce_at_chosen_rate }), 0);
    if (_i)
        ck_assert_double_eq(expect_finding(0, TPV_WARN, "under 50%")->evidence[0].value, 230);
    else
        expect_no_finding(0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_all_reduce_under_half_of_the_nvlinks_rate_warns, 0, 2);
    tcase_add_loop_test(tests, slowness_is_hardware_only_with_evidence, 0, TPV_COUNT(speeds));
    tcase_add_loop_test(tests, slow_host_copy_needs_a_degraded_link_to_drain, 0, TPV_COUNT(pcie));
    tcase_add_loop_test(tests, damaged_host_copy_names_its_direction, 0, 2);
    tcase_add_test(tests, host_copies_take_turns);
    tcase_add_test(tests, every_ordered_pair_of_a_node_is_copied);
    tcase_add_test(tests, no_peer_stays_mapped);
    tcase_add_test(tests, gpus_without_peer_access_are_skipped);
    tcase_add_test(tests, writes_lost_over_nvlink_convict_the_link);
    tcase_add_test(tests, writes_lost_behind_acs_are_the_set_up);
    tcase_add_test(tests, writes_lost_for_no_known_reason_are_left_to_retests);
    tcase_add_loop_test(tests, slow_link_drains_only_beside_a_fast_nvlink, 0, TPV_COUNT(links));
}

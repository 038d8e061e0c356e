#include "common/base/text.h"
#include "rank/checks/device/region.h"
#include "rank/device/ops.h"
#include "tests/support/pretend.h"
#include "tests/support/suite.h"

#define CARD_BYTES (4 * TPV_MIB)

static void run_memory(void)
{
    ck_assert_msg(pretend_run(&tpv_check_gpu_memory) == 0, "%s", pretend.err.message);
}

START_TEST(healthy_memory_passes_with_its_coverage)
{
    run_memory();
    expect_no_finding(0);
    ck_assert_uint_eq(pretend.results[0].cases, 2);
    ck_assert_double_ge(pretend_metric(0, "coverage_percent"), 95);
    ck_assert_double_lt(pretend_metric(0, "coverage_percent"), 97);
}
END_TEST

START_TEST(drill_convicts_only_its_rank)
{
    pretend.harness.ranks = 3;
    pretend.one_card = _i;
    pretend.harness.settings.ndrills = 1;
    pretend.harness.settings.drills[0] =
        (struct tpv_drill){ .kind = TPV_DRILL_MEMORY, .rank = 1, .peer = TPV_DRILL_NONE };
    run_memory();
    expect_no_finding(0);
    expect_finding(1, TPV_HARDWARE, "first bad address 0x");
    expect_no_finding(2);
}
END_TEST

static void stick_at_zero(struct tpv_cell *cells)
{
    cells[0x100].high &= ~4ULL;
}

static void stick_at_one(struct tpv_cell *cells)
{
    cells[0x100].high |= 4;
}

static void alias(struct tpv_cell *cells)
{
    cells[0x100] = cells[0x10100];
}

static const struct {
    void (*damage)(struct tpv_cell *cells);
    const char *text;
} faults[] = {
    { stick_at_zero, "a wrong word at offset 0x1008 (read 0x" },
    { stick_at_one, "a wrong word at offset 0x1008 (read 0x" },
    { alias, "4 wrong words, the first at offset 0x1000 (read 0x" },
};

static void (*damage)(struct tpv_cell *cells);

static void damage_what_is_written(int rank, const char *kernel, const void *args)
{
    (void)rank;
    if (strcmp(kernel, "tpv_memory_write") == 0)
        damage(((const struct tpv_memory_args *)args)->cells);
}

START_TEST(faulty_cell_is_found_at_its_offset)
{
    damage = faults[_i].damage;
    pretend.launched = damage_what_is_written;
    run_memory();
    expect_finding(0, TPV_HARDWARE, faults[_i].text);
}
END_TEST

START_TEST(count_of_a_dead_bank_stops_but_keeps_the_first_word)
{
    struct tpv_tally tally = { 0 };

    for (uint64_t word = 10; word < 2 * TPV_MEMORY_MOST_WRONG; word++)
        tpv_memory_compare(&tally, word, 0, 1);
    tpv_memory_compare(&tally, 2, 0, 1);
    ck_assert_str_eq(tpv_damage_text(&tally).text,
                     "at least 1000001 wrong words, the first at offset 0x10 (at 0x50 read "
                     "0x0000000000000000, expected 0x0000000000000001)");
}
END_TEST

START_TEST(ranks_on_one_card_divide_it)
{
    pretend.harness.ranks = 4;
    pretend.one_card = true;
    run_memory();
    for (int rank = 0; rank < 4; rank++) {
        expect_no_finding(rank);
        ck_assert_double_eq_tol(pretend_metric(rank, "tested_gib") * TPV_GIB, 0.24 * CARD_BYTES,
                                4096);
    }
}
END_TEST

static bool larger_than_any_gap(size_t bytes)
{
    return bytes > 300 * TPV_KIB;
}

START_TEST(fragmented_memory_is_still_covered)
{
    pretend.refuses_alloc = larger_than_any_gap;
    run_memory();
    expect_no_finding(0);
    ck_assert_double_ge(pretend_metric(0, "coverage_percent"), 95);
}
END_TEST

static bool more_than_is_free(size_t bytes)
{
    if (bytes < 4 * TPV_KIB)
        return false;

    static bool neighbour_came;

    if (!neighbour_came)
        pretend.free_bytes /= 2;
    neighbour_came = true;
    if (bytes > pretend.free_bytes)
        return true;
    pretend.free_bytes -= bytes;
    return false;
}

static void ask_the_device_for_its_memory(struct tpv_run *run)
{
    run->dev->testable_bytes = 0;
}

START_TEST(memory_taken_meanwhile_is_untested_and_leaves_room)
{
    pretend.prepare = ask_the_device_for_its_memory;
    pretend.free_bytes = pretend.total_bytes = CARD_BYTES;
    pretend.refuses_alloc = more_than_is_free;
    run_memory();
    expect_finding(0, TPV_UNTESTED, "of its 4 MiB could be tested");
    ck_assert_uint_ge(pretend.free_bytes, CARD_BYTES / 51);
}
END_TEST

START_TEST(card_mostly_held_by_another_process_is_untested)
{
    pretend.prepare = ask_the_device_for_its_memory;
    pretend.free_bytes = TPV_MIB;
    pretend.total_bytes = CARD_BYTES;
    pretend.one_card = _i == 1;
    pretend.harness.ranks = _i == 1 ? 2 : 1;
    pretend.ceilings.c2c_gbps = _i == 2 ? 447 : 0;
    run_memory();
    expect_finding(0, _i ? TPV_WARN : TPV_UNTESTED, _i == 2 ? "page cache" : "1 MiB was free");
}
END_TEST

static bool any_real_size(size_t bytes)
{
    return bytes >= 4 * TPV_KIB;
}

START_TEST(no_memory_at_all_is_untested)
{
    pretend.refuses_alloc = any_real_size;
    ck_assert_int_eq(pretend_run(&tpv_check_gpu_memory), -1);
    ck_assert_int_eq(pretend.err.verdict, TPV_UNTESTED);
    ck_assert_uint_eq(pretend.results[0].cases, 0);
    ck_assert_msg(strstr(pretend.err.message, "wanted 3.84 MiB"), "%s", pretend.err.message);
}
END_TEST

static void *freed[4];
static int frees;

static void note_free(struct tpv_device *dev, void *memory)
{
    (void)dev;
    freed[frees++] = memory;
}

static int release_three_pieces(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    static const struct tpv_device_ops ops = { .free = note_free };
    static struct tpv_device dev = { .ops = &ops };
    struct tpv_region region = { .dev = &dev, .count = 3 };

    (void)res, (void)err;
    for (int i = 0; i < 3; i++)
        region.pieces[i] = (struct tpv_region_piece){ .memory = &freed[i], .bytes = 5 * TPV_GIB };
    tpv_region_release_late(&region, TPV_REGION_ROOM, run);
    ck_assert_int_eq(frees, 2);
    return 0;
}

START_TEST(late_release_makes_room_now_and_frees_the_rest_at_the_end)
{
    ck_assert_int_eq(pretend_run(&(struct tpv_check){ .run = release_three_pieces }), 0);
    ck_assert_int_eq(frees, 3);
    ck_assert_ptr_eq(freed[2], &freed[0]);
}
END_TEST

static const struct slowness {
    double first_percent, later_percent; /* of the peak */
    int capability;
    const char *uuid, *handicap;
    enum tpv_verdict verdict;
    const char *text;
} slownesses[] = {
    { 92, 92, 90, "GPU-0", "", TPV_PASS },
    { 40, 92, 90, "GPU-0", "", TPV_PASS },
    { 70, 70, 90, "GPU-0", "", TPV_WARN, "70% of 1000 GB/s" },
    { 40, 40, 90, "GPU-0", "", TPV_HARDWARE, "memory bandwidth is 400 GB/s" },
    { 40, 40, 90, "GPU-0", "clocks are pinned", TPV_WARN, "clocks are pinned" },
    { 40, 40, 90, "MIG-0", "", TPV_PASS },
    { 70, 70, 75, "GPU-0", "", TPV_PASS },
    { 40, 40, 75, "GPU-0", "", TPV_WARN, "the floor is 60%" },
};

static const struct slowness *slowness;

static void be_that_card(struct tpv_run *run)
{
    run->dev->memory_gbps = 1000;
    run->dev->capability = slowness->capability;
    tpv_text_copy(run->gpu.uuid, sizeof run->gpu.uuid, slowness->uuid);
}

static double seconds_of_a_round(int rank)
{
    static int readings;
    const size_t moved = 2 * (CARD_BYTES * 96 / 100 / 4096 * 4096);

    (void)rank;
    return (double)moved / 1e10 /
           (readings++ < 2 ? slowness->first_percent : slowness->later_percent);
}

START_TEST(bandwidth_is_judged_after_measuring_again)
{
    slowness = &slownesses[_i];
    pretend.prepare = be_that_card;
    pretend.seconds = seconds_of_a_round;
    tpv_text_copy(pretend.ceilings.handicap, sizeof pretend.ceilings.handicap, slowness->handicap);
    run_memory();
    if (slowness->verdict == TPV_PASS)
        expect_no_finding(0);
    else
        expect_finding(0, slowness->verdict, slowness->text);
    ck_assert_double_eq_tol(pretend_metric(0, "memory_gbps"), 10 * slowness->later_percent, 0.1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, healthy_memory_passes_with_its_coverage);
    tcase_add_loop_test(tests, drill_convicts_only_its_rank, 0, 2);
    tcase_add_loop_test(tests, faulty_cell_is_found_at_its_offset, 0, TPV_COUNT(faults));
    tcase_add_test(tests, count_of_a_dead_bank_stops_but_keeps_the_first_word);
    tcase_add_test(tests, ranks_on_one_card_divide_it);
    tcase_add_test(tests, fragmented_memory_is_still_covered);
    tcase_add_test(tests, memory_taken_meanwhile_is_untested_and_leaves_room);
    tcase_add_loop_test(tests, card_mostly_held_by_another_process_is_untested, 0, 3);
    tcase_add_test(tests, no_memory_at_all_is_untested);
    tcase_add_test(tests, late_release_makes_room_now_and_frees_the_rest_at_the_end);
    tcase_add_loop_test(tests, bandwidth_is_judged_after_measuring_again, 0, TPV_COUNT(slownesses));
}

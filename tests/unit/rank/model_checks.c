/* Every model check passes in any world, and fails whichever rank corrupts what it sends. */
#include "rank/checks/model/tile.h"
#include "rank/device/ops.h"
#include "tests/support/harness.h"
#include "tests/support/suite.h"

enum { MOST_RANKS = 12 };

static const struct {
    const struct tpv_check *check;
    unsigned cases, cases_of_four; /* below four ranks, and from four on */
} checks[] = {
    { &tpv_check_tp_allreduce, 1, 1 },
    { &tpv_check_tp_allgather, 3, 3 },
    { &tpv_check_allgather_i64_eager, 1, 1 },
    { &tpv_check_allgather_i64_lazy, 1, 1 },
    { &tpv_check_embedding, 18, 18 },
    { &tpv_check_moe_linear, 6, 12 },
    { &tpv_check_moe_experts, 12, 24 },
    { &tpv_check_moe_ddp, 1, 2 },
    { &tpv_check_groups, 1, 1 },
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
        ck_assert_int_eq(results[r].findings.count, 0);
        ck_assert_msg(harness->settings.ndrills || !results[r].wrong, "%s", results[r].symptom);
        wrong += results[r].wrong > 0;
        tpv_result_clear(&results[r]);
    }
    return wrong;
}

START_TEST(passes_in_any_world)
{
    static const int worlds[] = { 1, 2, 3, 4, 5, 6, 7, 8, 11 };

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

/* Tiles must be a partition on which their members agree. */
START_TEST(tiles_cover_the_world_and_cross_nodes)
{
    enum { NODES = 4, MOST = 67 };
    struct tpv_seat seats[MOST];
    struct tpv_tile tiles[MOST];
    struct tpv_error err;

    for (int size = 1; size <= MOST; size++) {
        for (int r = 0; r < size; r++)
            seats[r] = (struct tpv_seat){ r, _i ? r % NODES : r * NODES / size };
        for (int r = 0; r < size; r++)
            ck_assert_int_eq(tpv_tile_find(&(struct tpv_team){ r, size, seats }, &tiles[r], &err),
                             0);
        for (int r = 0; r < size; r++) {
            const int *members = tiles[r].members, last = tiles[r].size - 1;

            ck_assert_int_ge(tiles[r].size, TPV_MIN(size, TPV_TILE_RANKS));
            ck_assert_int_le(tiles[r].size, TPV_TILE_MOST);
            ck_assert_int_eq(members[tiles[r].place], r);
            ck_assert(size == 1 || seats[members[0]].node != seats[members[last]].node);
            for (int i = 0; i <= last; i++)
                ck_assert_mem_eq(tiles[members[i]].members, members, sizeof tiles->members);
        }
    }
}
END_TEST

/* A bit for each place that the tile has on a node. */
static unsigned places_on(const struct tpv_tile *tile, int node, int per_node)
{
    unsigned places = 0;

    for (int i = 0; i < tile->size; i++)
        if (tile->members[i] / per_node == node)
            places |= 1U << tile->members[i] % per_node;
    return places;
}

START_TEST(a_tile_has_the_same_gpus_on_each_of_its_nodes)
{
    enum { PER_NODE = 8, MOST_NODES = 20 };
    const int size = _i * PER_NODE;
    struct tpv_seat seats[MOST_NODES * PER_NODE];
    struct tpv_tile tile;
    struct tpv_error err;

    for (int r = 0; r < size; r++)
        seats[r] = (struct tpv_seat){ r, r / PER_NODE };
    for (int r = 0; r < size; r++) {
        ck_assert_int_eq(tpv_tile_find(&(struct tpv_team){ r, size, seats }, &tile, &err), 0);
        ck_assert_uint_eq(places_on(&tile, r / PER_NODE, PER_NODE),
                          places_on(&tile, tile.members[0] / PER_NODE, PER_NODE));
    }
}
END_TEST

static void as_retest(struct tpv_run *run, void *arg)
{
    (void)arg;
    run->retest = true;
}

/* Only sends and receives are damaged, which only a pipeline has. */
START_TEST(a_retest_of_groups_reaches_send_and_receive)
{
    struct harness harness = { _i, 1, { .tp = 8, .pp = 4 }, as_retest };
    struct tpv_result results[MOST_RANKS];
    struct tpv_error err;

    harness.settings.drills[0] = (struct tpv_drill){ TPV_DRILL_CORRUPT, 0, .peer = TPV_DRILL_NONE,
                                                     .collective = "sendrecv" };
    for (int drills = 0; drills <= 1; drills++) {
        unsigned wrong = 0;

        harness.settings.ndrills = drills;
        ck_assert_msg(harness_run(&harness, &tpv_check_groups, results, &err) == 0, "%s",
                      err.message);
        for (int r = 0; r < harness.ranks; r++) {
            wrong += results[r].wrong;
            ck_assert_int_eq(results[r].findings.count, 0);
            tpv_result_clear(&results[r]);
        }
        ck_assert_uint_eq(wrong, drills);
    }
}
END_TEST

/* Twelve ranks on two nodes. */
START_TEST(a_tensor_parallel_group_across_nodes_is_warned_of)
{
    const struct harness harness = { 12, 6, { .tp = _i } };
    struct tpv_result results[MOST_RANKS];
    struct tpv_error err;

    ck_assert_msg(harness_run(&harness, &tpv_check_groups, results, &err) == 0, "%s", err.message);

    const struct tpv_finding *finding = results[0].findings.at;
    if (harness.settings.tp == 4)
        ck_assert_str_eq(
            finding->message,
            "1 of 3 tensor-parallel groups straddle nodes, first that of ranks 4 to 7");
    else
        ck_assert_ptr_null(finding);
    for (int r = 0; r < harness.ranks; r++) {
        ck_assert_uint_eq(results[r].wrong, 0);
        tpv_result_clear(&results[r]);
    }
}
END_TEST

static struct tpv_device_ops full_device;
static const struct tpv_device_ops *real_device;

static int alloc_little(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    if (bytes > TPV_MIB)
        return tpv_fail(err, TPV_ID_GPU_MEMORY_SHORT, "no memory");
    return real_device->alloc(dev, bytes, out, err);
}

static void fill_memory(struct tpv_run *run, void *arg)
{
    (void)arg;
    if (run->rank != 1)
        return;
    real_device = run->dev->ops;
    full_device = *real_device;
    full_device.alloc = alloc_little;
    run->dev->ops = &full_device;
}

START_TEST(too_little_memory_is_no_pass)
{
    const struct harness harness = { 2, .prepare = fill_memory };
    struct tpv_result results[2];
    struct tpv_error err;

    ck_assert_int_eq(harness_run(&harness, &tpv_check_embedding, results, &err), 0);

    const struct tpv_finding *finding = results[1].findings.at;
    ck_assert_ptr_nonnull(strstr(finding->message, "wanted"));
    for (int r = 0; r < harness.ranks; r++) {
        ck_assert_uint_eq(results[r].cases, 0);
        tpv_result_clear(&results[r]);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, passes_in_any_world, 0, TPV_COUNT(checks));
    tcase_add_loop_test(tests, fails_whichever_rank_corrupts, 0, TPV_COUNT(checks));
    tcase_add_loop_test(tests, tiles_cover_the_world_and_cross_nodes, 0, 2);
    tcase_add_loop_test(tests, a_tile_has_the_same_gpus_on_each_of_its_nodes, 1, 20);
    tcase_add_loop_test(tests, a_retest_of_groups_reaches_send_and_receive, 1, 4);
    tcase_add_loop_test(tests, a_tensor_parallel_group_across_nodes_is_warned_of, 2, 5);
    tcase_add_test(tests, too_little_memory_is_no_pass);
}

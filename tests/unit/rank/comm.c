/* Teams, groups and the host's transport, against values worked out by hand. */
#include "tests/support/harness.h"
#include "tests/support/suite.h"

#define RANKS 5

static int outcome_of(int (*body)(struct tpv_run *, struct tpv_result *, struct tpv_error *),
                      struct tpv_error *err)
{
    static const struct harness harness = { .ranks = RANKS, .per_node = 2, .settings.timeout = 60 };
    const struct tpv_check check = { .run = body };
    struct tpv_result results[RANKS];
    const int rc = harness_run(&harness, &check, results, err);

    for (int r = 0; r < RANKS; r++) {
        ck_assert_msg(!results[r].wrong, "rank %d: %s", r, results[r].symptom);
        tpv_result_clear(&results[r]);
    }
    return rc;
}

#define EXPECT(condition) ((condition) ? (void)0 : tpv_result_wrong(res, #condition))

static int use_teams(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    int64_t extremes[] = { run->rank, -run->rank - 1 };
    int all[RANKS], word = run->rank * 10;

    if (tpv_team_gather(&run->node_team, &run->rank, all, sizeof *all, err) < 0 ||
        tpv_team_broadcast(&run->team, 3, &word, sizeof word, err) < 0 ||
        tpv_team_max(&run->team, extremes, 2, err) < 0)
        return -1;
    EXPECT(run->nodes == 3 && run->node_team.size == (run->rank == 4 ? 1 : 2));
    EXPECT(all[0] == run->rank / 2 * 2 && all[run->node_team.rank] == run->rank);
    EXPECT(word == 30 && extremes[0] == 4 && extremes[1] == -1);
    return 0;
}

static int disagree(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    int64_t values[2] = { 0, 0 };

    (void)res;
    return tpv_team_max(&run->team, values, run->rank == 2 ? 2 : 1, err);
}

static int use_groups(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    static const int even[] = { 4, 2, 0 }, odd[] = { 1, 3 }, all[] = { 0, 1, 2, 3, 4 };
    const bool is_odd = run->rank % 2;
    struct tpv_comm *world, *whole, *group, *again;
    int32_t mine = run->rank, gathered[3] = { -1, -1, -1 };

    if (tpv_run_world(run, &world, err) < 0 || tpv_run_group(run, all, RANKS, &whole, err) < 0 ||
        tpv_run_group(run, is_odd ? odd : even, is_odd ? 2 : 3, &group, err) < 0 ||
        tpv_run_group(run, odd, is_odd ? 2 : 0, &again, err) < 0 ||
        tpv_comm_allgather(group, &mine, gathered, 1, TPV_I32, err) < 0)
        return -1;
    EXPECT(whole == world && again == (is_odd ? group : NULL));
    EXPECT(memcmp(gathered, is_odd ? odd : even, is_odd ? sizeof odd : sizeof even) == 0);
    return 0;
}

static int pass_messages(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const int next = (run->rank + 1) % RANKS, previous = (run->rank + RANKS - 1) % RANKS;
    int32_t out[] = { run->rank, 100 + run->rank, 200 + run->rank }, in[3] = { 0 };
    const struct tpv_op ops[] = {
        { TPV_RECV, TPV_I32, .peer = previous, .recv = &in[0], .count = 1 },
        { TPV_RECV, TPV_I32, .peer = run->rank, .recv = &in[2], .count = 1 },
        { TPV_SEND, TPV_I32, .peer = next, .send = &out[0], .count = 1 },
        { TPV_SEND, TPV_I32, .peer = next, .count = 0 },
        { TPV_SEND, TPV_I32, .peer = next, .send = &out[1], .count = 1 },
        { TPV_SEND, TPV_I32, .peer = run->rank, .send = &out[2], .count = 1 },
        { TPV_RECV, TPV_I32, .peer = previous, .recv = &in[1], .count = 1 },
    };
    struct tpv_comm *world;

    if (tpv_run_world(run, &world, err) < 0 || tpv_comm_submit(world, ops, TPV_COUNT(ops), err) < 0)
        return -1;
    EXPECT(in[0] == previous && in[1] == 100 + previous && in[2] == 200 + run->rank);
    return 0;
}

static int replay_a_sum(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_graph *graph = NULL;
    struct tpv_comm *world;
    float value = 1;

    if (tpv_run_world(run, &world, err) < 0 || tpv_device_capture_begin(run->dev, err) < 0 ||
        tpv_comm_sum(world, &value, &value, 1, TPV_F32, err) < 0 ||
        tpv_device_capture_end(run->dev, &graph, err) < 0)
        return -1;
    EXPECT(value == 1);

    int rc = 0;
    for (int i = 0; rc == 0 && i < 2; i++)
        rc = tpv_device_replay(run->dev, graph, err);
    EXPECT(value == RANKS * RANKS);
    tpv_device_free_graph(run->dev, graph);
    return rc;
}

static int (*const bodies[])(struct tpv_run *, struct tpv_result *,
                             struct tpv_error *) = { use_teams, use_groups, pass_messages,
                                                     replay_a_sum };

START_TEST(ranks_get_what_was_sent)
{
    struct tpv_error err = { 0 };

    ck_assert_msg(outcome_of(bodies[_i], &err) == 0, "%s", err.message);
}
END_TEST

START_TEST(ranks_that_part_ways_get_an_error_that_blames_no_hardware)
{
    struct tpv_error err;

    ck_assert_int_eq(outcome_of(disagree, &err), -1);
    ck_assert_int_eq(err.verdict, TPV_UNTESTED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ranks_get_what_was_sent, 0, TPV_COUNT(bodies));
    tcase_add_test(tests, ranks_that_part_ways_get_an_error_that_blames_no_hardware);
}

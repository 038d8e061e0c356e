/* The custom all-reduce's choices, and what it refuses. tests/ranks/allreduce.sh tests its sums. */
#include "rank/comm/peer/peer_private.h"
#include "tests/support/rig.h"
#include "tests/support/suite.h"

#define BYTES 4096

static void run_on(int ranks, int (*body)(struct rig *rig, void *arg, struct tpv_error *err),
                   const void *arg)
{
    const struct rig_options options = { .backend = TPV_BACKEND_HOST, .ranks = ranks };

    ck_assert_int_eq(rig_run(&options, body, (void *)arg), 0);
}

static int expect_refusal(int rc, const char *text, struct tpv_error *err)
{
    return rc < 0 && strstr(err->message, text) ? 0 : tpv_fail(err, TPV_ID_ERROR, "not: %s", text);
}

static const struct refusal {
    struct tpv_op op;
    size_t recv_offset;
    const char *text;
} refusals[] = {
    { { .kind = TPV_ALLGATHER }, 0, "only sums" },
    { { .reduction = TPV_MAXIMUM }, 0, "only sums" },
    { { .type = TPV_I32 }, 0, "only sums" },
    { { .type = TPV_F32 }, 1026, "inside an element" },
    { { .type = TPV_F32 }, 60, "overlap in part" },
};

static int submit_unfit(struct rig *rig, void *arg, struct tpv_error *err)
{
    const struct refusal *refusal = arg;
    struct tpv_op op = refusal->op;
    char *data;

    if (rig_alloc(rig, BYTES, &data, err) < 0)
        return -1;
    op.send = data;
    op.recv = data + refusal->recv_offset;
    op.count = 16;
    if (expect_refusal(tpv_comm_submit(rig->comm, &op, 1, err), refusal->text, err) < 0)
        return -1;
    return tpv_comm_sum(rig->comm, data, data + 64, 16, TPV_F32, err);
}

START_TEST(an_unfit_call_is_refused_and_harms_nothing)
{
    run_on(2, submit_unfit, &refusals[_i]);
}
END_TEST

static int replay_unregistered(struct rig *rig, void *registered_once, struct tpv_error *err)
{
    struct tpv_graph *graph;
    char *data;

    tpv_peer_force(rig->comm, TPV_AR_TWO_SHOT);
    if (rig_alloc(rig, BYTES, &data, err) < 0 || tpv_device_capture_begin(rig->dev, err) < 0 ||
        tpv_comm_sum(rig->comm, data, data, 16, TPV_F32, err) < 0 ||
        tpv_device_capture_end(rig->dev, &graph, err) < 0 ||
        (*(bool *)registered_once && (tpv_peer_register_captured(rig->comm, err) < 0 ||
                                      tpv_peer_unregister_all(rig->comm, err) < 0)) ||
        tpv_device_replay(rig->dev, graph, err) < 0 ||
        expect_refusal(tpv_device_wait(rig->dev, err), "were not registered", err) < 0)
        return -1;
    tpv_device_free_graph(rig->dev, graph);
    tpv_comm_close(rig->comm);
    rig->comm = NULL;
    return rig_reconnect(rig, err);
}

START_TEST(a_graph_without_its_registration_fails_cleanly)
{
    run_on(2, replay_unregistered, &(bool){ _i });
}
END_TEST

static bool is_sound(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm, size_t bytes)
{
    const unsigned ranks = (unsigned)comm->team.size;
    struct tpv_ar_args args = { .bytes = bytes, .ranks = ranks };
    const struct tpv_grid grid = tpv_peer_divide(comm, algorithm, &args);
    const size_t depth = tpv_ar_depth(algorithm, tpv_ar_width(ranks), args.packet_bytes);

    return grid.blocks <= tpv_peer_of(comm)->blocks && grid.threads <= TPV_AR_MAX_THREADS &&
           (grid.blocks - 1) * grid.threads < args.shard &&
           grid.blocks * grid.threads * depth >= args.shard &&
           (size_t)args.shard * args.packet_bytes * (algorithm == TPV_AR_PUSH ? 1 : ranks) >= bytes;
}

/* The host's kernels ignore the grid, so nothing else would notice a wrong one without a GPU. */
START_TEST(a_push_grid_covers_the_message_and_has_no_idle_block)
{
    struct tpv_peer peer = { 0 };
    const struct tpv_comm comm = { .team.size = _i, .state = &peer };

    for (peer.blocks = 1; peer.blocks <= TPV_AR_MAX_BLOCKS; peer.blocks++) {
        for (enum tpv_ar_algorithm a = TPV_AR_PUSH; a <= TPV_AR_TWO_SHOT_PUSH; a++) {
            const size_t capacity = tpv_peer_capacity(&comm, a);
            size_t bytes = 2;

            while (bytes < capacity && is_sound(&comm, a, bytes))
                bytes += 2 + bytes / 200 * 2;
            ck_assert_msg(bytes >= capacity && is_sound(&comm, a, capacity), "%zu bytes", bytes);
        }
    }
}
END_TEST

START_TEST(the_table_changes_algorithm_at_its_thresholds)
{
    struct tpv_peer peer = { .blocks = 16 };
    struct tpv_comm comm = { .team.size = 8, .state = &peer };
    const size_t first = tpv_peer_threshold(&comm, TPV_AR_PUSH);
    const size_t second = tpv_peer_threshold(&comm, TPV_AR_TWO_SHOT_PUSH);

    ck_assert_int_eq(tpv_peer_choose(&comm, first, false), TPV_AR_PUSH);
    ck_assert_int_eq(tpv_peer_choose(&comm, first + 2, false), TPV_AR_TWO_SHOT_PUSH);
    ck_assert_int_eq(tpv_peer_choose(&comm, second, false), TPV_AR_TWO_SHOT_PUSH);
    ck_assert_int_eq(tpv_peer_choose(&comm, second + 2, true), TPV_AR_TWO_SHOT);
    comm.team.size = 2;
    ck_assert_int_eq(tpv_peer_choose(&comm, TPV_GIB, false), TPV_AR_TWO_SHOT);
    ck_assert_int_eq(tpv_peer_choose(&comm, TPV_GIB, true), TPV_AR_ONE_SHOT);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_unfit_call_is_refused_and_harms_nothing, 0, TPV_COUNT(refusals));
    tcase_add_loop_test(tests, a_graph_without_its_registration_fails_cleanly, 0, 2);
    tcase_add_loop_test(tests, a_push_grid_covers_the_message_and_has_no_idle_block, 2,
                        TPV_AR_MAX_RANKS + 1);
    tcase_add_test(tests, the_table_changes_algorithm_at_its_thresholds);
}

/* Opening, registering, losing a peer and closing. */
#include "tests/gpu/allreduce/tests.h"

#include "common/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

#define SMALL_COUNT 1000
#define SMALL_BYTES (SMALL_COUNT * sizeof(float))
#define LARGE_BYTES (TPV_PEER_STAGING_BYTES + 1004)
#define SHORT_PATIENCE_SECONDS 0.02

struct sum {
    struct rig *rig;
    char *in, *out;
    size_t count;
    uint64_t stream;
};

static int sum_and_match(void *arg, struct tpv_error *err)
{
    struct sum *s = arg;
    const struct tpv_awkward_args data = rig_data(s->rig, TPV_F32, s->count, s->stream++);

    if (rig_fill(s->rig, data, s->in, err) < 0 ||
        tpv_comm_sum(s->rig->comm, s->in, s->out, s->count, TPV_F32, err) < 0)
        return -1;
    return rig_match(s->rig, data, s->out, err);
}

static int open_sum(struct sum *s, struct rig *rig, struct tpv_error *err)
{
    *s = (struct sum){ .rig = rig, .count = SMALL_COUNT };
    if (rig_alloc(rig, SMALL_BYTES, &s->in, err) < 0)
        return -1;
    return rig_alloc(rig, SMALL_BYTES, &s->out, err);
}

/* A rank that readied its flags late would wipe out a fast peer's first signal. */
int test_reopening(struct rig *rig, void *unused, struct tpv_error *err)
{
    struct sum s;

    (void)unused;
    if (open_sum(&s, rig, err) < 0)
        return -1;
    for (int i = 0; i < 3 * TPV_AR_ALGORITHMS; i++) {
        const bool slow = i % rig->team->size == rig->team->rank;

        if (tpv_peer_disconnect(rig->comm, err) < 0)
            return -1;
        tpv_comm_close(rig->comm);
        rig->comm = NULL;
        tpv_sleep(slow ? 2e-3 : 0);
        if (rig_reconnect(rig, err) < 0)
            return -1;
        tpv_sleep(slow && i % 3 ? 2e-3 : 0);
        tpv_peer_force(rig->comm, i % TPV_AR_ALGORITHMS);
        if (sum_and_match(&s, err) < 0)
            return -1;
    }
    return 0;
}

static int sum_eagerly_and_in_a_graph(struct sum *s, struct tpv_error *err)
{
    struct tpv_graph *graph = NULL;
    int rc = sum_and_match(s, err) < 0 ? -1 : rig_capture(s->rig, sum_and_match, s, &graph, err);

    if (rc == 0 && (tpv_device_replay(s->rig->dev, graph, err) < 0 || rig_settle(s->rig, err) < 0 ||
                    rig_quiesce(s->rig, err) < 0))
        rc = -1;
    tpv_device_free_graph(s->rig->dev, graph);
    return rc;
}

/* Registers the buffer, which must give the stated result, and sums in and out of it. */
static int use_buffer(struct rig *rig, char *buffer, size_t bytes, int registers,
                      struct tpv_error *err)
{
    struct sum s = { rig, buffer, buffer + bytes, bytes / sizeof(float), bytes };
    const int registered = tpv_peer_register(rig->comm, buffer, 2 * bytes, err);

    if (registered < 0)
        return -1;
    if (registered != registers)
        return tpv_fail(err, TPV_ID_ERROR, "registering gave %d, not %d", registered, registers);
    for (enum tpv_ar_algorithm a = TPV_AR_ONE_SHOT; a <= TPV_AR_TWO_SHOT; a++) {
        tpv_peer_force(rig->comm, a);
        if (sum_eagerly_and_in_a_graph(&s, err) < 0)
            return -1;
    }
    return tpv_peer_unregister_all(rig->comm, err);
}

/* Pointers into an allocation, each rank's at another offset; memory that cannot be shared, in
 * more than staging holds; and such memory in one rank only. */
int test_registration(struct rig *rig, void *unused, struct tpv_error *err)
{
    const int rank = rig->team->rank;
    char *heap = NULL, *shareable, *unshareable;

    (void)unused;
    if (rig_alloc(rig, 3 * SMALL_BYTES, &shareable, err) < 0)
        return -1;
    if (!rig->dev->stream)
        unshareable = heap = malloc(2 * LARGE_BYTES);
    else if (vmm_alloc(2 * LARGE_BYTES, &unshareable, err) < 0)
        return -1;

    const bool passed = use_buffer(rig, shareable + 4 * (rank + 1), SMALL_BYTES, 1, err) == 0 &&
                        use_buffer(rig, unshareable, LARGE_BYTES, 0, err) == 0 &&
                        use_buffer(rig, rank ? shareable : unshareable, SMALL_BYTES, 0, err) == 0;
    free(heap);
    return passed ? 0 : -1;
}

/* The sum must fail for want of that rank, and so must the next. */
static int expect_to_miss(struct sum *s, int rank, const char *phase, struct tpv_error *err)
{
    struct rig *rig = s->rig;
    struct tpv_error got = { 0 };
    char wanted[128];

    snprintf(wanted, sizeof wanted, "waiting for rank %d %s", rank, phase);
    tpv_peer_set_patience(rig->comm, SHORT_PATIENCE_SECONDS);
    if (tpv_comm_sum(rig->comm, s->in, s->out, s->count, TPV_F32, err) < 0)
        return -1;
    if (tpv_device_wait(rig->dev, &got) == 0 || !strstr(got.message, wanted))
        return tpv_fail(err, TPV_ID_ERROR, "expected '%s', not '%s'", wanted, got.message);
    if (tpv_comm_sum(rig->comm, s->in, s->out, s->count, TPV_F32, &got) == 0)
        return tpv_fail(err, TPV_ID_ERROR, "a failed all-reduce took another call");
    return 0;
}

/* The device must still work, with a new all-reduce. */
static int start_afresh(struct sum *s, struct tpv_error *err)
{
    struct rig *rig = s->rig;

    if (tpv_team_barrier(rig->team, err) < 0)
        return -1;
    tpv_comm_close(rig->comm);
    rig->comm = NULL;
    if (rig_reconnect(rig, err) < 0 || sum_and_match(s, err) < 0 || rig_settle(rig, err) < 0)
        return -1;
    return rig_quiesce(rig, err);
}

/* Rank 0 misses rank 1, which comes only once it has given up. Each names the other. */
static int come_late(struct sum *s, enum tpv_ar_algorithm algorithm, struct tpv_error *err)
{
    static const char *const phases[][2] = {
        [TPV_AR_PUSH] = { "to send its input", "to send its input" },
        [TPV_AR_TWO_SHOT_PUSH] = { "to send its input", "to send its part of the sum" },
        [TPV_AR_ONE_SHOT] = { "at the opening barrier", "at the closing barrier" },
        [TPV_AR_TWO_SHOT] = { "at the opening barrier", "at the closing barrier" },
    };
    struct rig *rig = s->rig;
    const int rank = rig->team->rank;

    tpv_peer_force(rig->comm, algorithm);
    if ((rank == 0 && expect_to_miss(s, 1, phases[algorithm][0], err) < 0) ||
        tpv_team_barrier(rig->team, err) < 0)
        return -1;
    if (rank == 0)
        return 0;
    /* A single push finds rank 0's input waiting, and only the next one fails. */
    if (algorithm == TPV_AR_PUSH &&
        tpv_comm_sum(rig->comm, s->in, s->out, s->count, TPV_F32, err) < 0)
        return -1;
    return expect_to_miss(s, 0, phases[algorithm][1], err);
}

int test_late_peer(struct rig *rig, void *unused, struct tpv_error *err)
{
    struct sum s;

    (void)unused;
    if (rig->team->size != 2)
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "this test takes 2 ranks");
    if (open_sum(&s, rig, err) < 0)
        return -1;
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++)
        if (come_late(&s, a, err) < 0 || start_afresh(&s, err) < 0)
            return -1;
    return 0;
}

static int sum_only(void *arg, struct tpv_error *err)
{
    const struct sum *s = arg;

    return tpv_comm_sum(s->rig->comm, s->in, s->out, s->count, TPV_F32, err);
}

/* The last rank never replays the graph, and the others close while their kernels wait for it. On a
 * GPU they would wait an hour; the host back end finishes each call before it returns. */
int test_closing(struct rig *rig, void *unused, struct tpv_error *err)
{
    const bool host = !rig->dev->stream;
    const bool lost = rig->team->rank == rig->team->size - 1;
    struct tpv_graph *graph = NULL;
    struct sum s;

    (void)unused;
    tpv_peer_force(rig->comm, TPV_AR_TWO_SHOT);
    tpv_peer_set_patience(rig->comm, host ? SHORT_PATIENCE_SECONDS : 3600);
    if (open_sum(&s, rig, err) < 0 || rig_capture(rig, sum_only, &s, &graph, err) < 0 ||
        (!lost && tpv_device_replay(rig->dev, graph, err) < 0) ||
        tpv_team_barrier(rig->team, err) < 0)
        return -1;
    tpv_comm_close(rig->comm);
    rig->comm = NULL;
    if (rig_quiesce(rig, err) < 0)
        return -1;
    tpv_device_free_graph(rig->dev, graph);
    return start_afresh(&s, err);
}

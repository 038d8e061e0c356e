/* Random calls in rounds: some eager, then a graph that is replayed with new data. All ranks draw
 * the same numbers, and every element of every result is verified on the device. */
#include "tests/gpu/allreduce/tests.h"

#include "common/base/clock.h"
#include "rank/checks/verify.h"

#include <inttypes.h>
#include <stdio.h>

#define LONGEST_BURST 3
#define GRAPH_BURSTS 24
#define SLACK 256 /* for offsets */
#define BALLAST_COUNT (256 * TPV_KIB)

struct soak {
    struct rig *rig;
    const struct mix *mix;
    size_t slot_bytes;
    char *arenas[2]; /* the second is registered */
    char *ballast;
    uint64_t *salt;
    uint64_t draws, calls, recorded;
};

struct call {
    struct tpv_awkward_args data;
    enum tpv_ar_algorithm algorithm;
    char *in, *out;
};

static uint64_t draw(struct soak *s, uint64_t below)
{
    return tpv_hash(s->rig->options->seed, 0, s->draws++) % below;
}

/* Even over the powers of two, except that the costly sizes are rarer. */
static size_t draw_bytes(struct soak *s)
{
    const uint64_t kind = draw(s, 200);
    const uint64_t power = kind == 0 ? 24 : kind < 30 ? 18 + draw(s, 4) : 2 + draw(s, 16);
    const size_t bytes = draw(s, TPV_MIN((size_t)1 << power, s->mix->largest) + 1);

    return draw(s, 2) ? bytes : bytes / TPV_AR_VECTOR * TPV_AR_VECTOR;
}

/* Only in a registered buffer must the ranks agree on the offset. */
static char *draw_buffer(struct soak *s, unsigned slot, enum tpv_dtype type)
{
    const uint64_t registered = draw(s, 2), skewed = draw(s, 4) == 0;
    const uint64_t shift = draw(s, 8) * (registered ? 1 : (uint64_t)s->rig->team->rank);

    return s->arenas[registered] + slot * s->slot_bytes +
           shift % 8 * (skewed ? tpv_dtype_size(type) : TPV_AR_VECTOR);
}

static struct call draw_call(struct soak *s, unsigned place)
{
    const enum tpv_dtype type = draw(s, TPV_BF16 + 1);
    const size_t count = draw_bytes(s) / tpv_dtype_size(type);
    struct call call = { .data = rig_data(s->rig, type, count, s->draws) };

    call.data.salt = s->salt;
    call.data.repeats = s->mix->longest_burst > 1 && draw(s, 4) == 0;
    call.algorithm = s->mix->lowest + draw(s, s->mix->highest - s->mix->lowest + 1);
    call.in = draw_buffer(s, 2 * place, type);
    call.out = draw(s, 4) == 0 ? call.in : draw_buffer(s, 2 * place + 1, type);
    return call;
}

/* Work for the stream of one rank, which also holds that rank back in a graph. */
static int delay_one_rank(struct soak *s, struct tpv_error *err)
{
    const bool late = draw(s, 100) < s->mix->late_percent;
    const bool mine = draw(s, (uint64_t)s->rig->team->size) == (uint64_t)s->rig->team->rank;
    const size_t count = BALLAST_COUNT >> draw(s, 12);

    if (!late || !mine)
        return 0;
    if (!tpv_device_capturing(s->rig->dev))
        tpv_sleep(100e-6);
    return rig_fill(s->rig, rig_data(s->rig, TPV_F32, TPV_MIN(count, s->mix->largest), 0),
                    s->ballast, err);
}

/* A repeat takes the sum that the kernel before it has just written. */
static int make_call(struct soak *s, const struct call *call, struct tpv_error *err)
{
    tpv_peer_force(s->rig->comm, call->algorithm);
    for (int i = 0; i <= call->data.repeats; i++) {
        if (tpv_comm_sum(s->rig->comm, i ? call->out : call->in, call->out, call->data.count,
                         call->data.type, err) < 0)
            return -1;
        s->recorded += call->data.count > 0;
    }
    return 0;
}

/* The first call follows its producer directly, and the last one's input is overwritten at once. */
static int burst(struct soak *s, struct tpv_error *err)
{
    const unsigned count = 1 + (unsigned)draw(s, s->mix->longest_burst);
    struct call calls[LONGEST_BURST] = { 0 };
    const struct call *last = &calls[count - 1];

    if (delay_one_rank(s, err) < 0)
        return -1;
    for (unsigned i = count; i-- > 0;) {
        calls[i] = draw_call(s, i);
        if (rig_fill(s->rig, calls[i].data, calls[i].in, err) < 0)
            return -1;
    }
    for (unsigned i = 0; i < count; i++)
        if (make_call(s, &calls[i], err) < 0)
            return -1;
    if (draw(s, 2) && last->in != last->out &&
        rig_fill(s->rig, rig_data(s->rig, last->data.type, last->data.count, 0), last->in, err) < 0)
        return -1;
    for (unsigned i = count; i-- > 0;)
        if (rig_match(s->rig, calls[i].data, calls[i].out, err) < 0)
            return -1;
    return 0;
}

static int bursts(struct soak *s, unsigned count, struct tpv_error *err)
{
    s->recorded = 0;
    for (unsigned i = 0; i < count; i++)
        if (burst(s, err) < 0)
            return -1;
    return 0;
}

static int record_graph(void *soak, struct tpv_error *err)
{
    return bursts(soak, GRAPH_BURSTS, err);
}

static int renew_salt(struct soak *s, struct tpv_error *err)
{
    const struct tpv_pattern bits = { .type = TPV_I64, .seed = draw(s, UINT64_MAX) };

    return tpv_pattern_fill(s->rig->dev, &bits, s->salt, 1, err);
}

/* The waits keep the driver's queues from filling, which could stop a peer's thread too. */
static int replay_graph(struct soak *s, struct tpv_error *err)
{
    struct tpv_graph *graph;
    int rc = rig_capture(s->rig, record_graph, s, &graph, err);

    for (unsigned i = 0; rc == 0 && i < s->mix->replays; i++) {
        if (renew_salt(s, err) < 0 || tpv_device_replay(s->rig->dev, graph, err) < 0 ||
            (i % 4 == 3 && tpv_device_wait(s->rig->dev, err) < 0))
            rc = -1;
        s->calls += s->recorded;
    }
    if (rc == 0)
        rc = rig_quiesce(s->rig, err);
    tpv_device_free_graph(s->rig->dev, graph);
    return rc;
}

static int soak_round(struct soak *s, size_t arena_bytes, struct tpv_error *err)
{
    if (tpv_peer_register(s->rig->comm, s->arenas[1], arena_bytes, err) <= 0 ||
        renew_salt(s, err) < 0 || bursts(s, s->mix->eager_bursts, err) < 0)
        return -1;
    s->calls += s->recorded;
    if ((s->mix->replays > 0 && replay_graph(s, err) < 0) || rig_settle(s->rig, err) < 0)
        return -1;
    return tpv_peer_unregister_all(s->rig->comm, err);
}

static int summarise(const struct soak *s, struct tpv_error *err)
{
    uint32_t runs[TPV_AR_ALGORITHMS];

    if (tpv_peer_count_runs(s->rig->comm, runs, err) < 0)
        return -1;
    if (s->rig->team->rank != 0)
        return 0;
    printf("%d ranks, %" PRIu64 " calls; kernels run:", s->rig->team->size, s->calls);
    for (enum tpv_ar_algorithm a = 0; a < TPV_AR_ALGORITHMS; a++)
        printf(" %s %u", tpv_peer_algorithm_name(a), runs[a]);
    putchar('\n');
    return 0;
}

int test_soak(struct rig *rig, void *mix, struct tpv_error *err)
{
    struct soak s = { .rig = rig, .mix = mix };
    char *salt;

    s.slot_bytes = tpv_round_up(s.mix->largest, SLACK) + SLACK;

    const size_t arena_bytes = s.slot_bytes * 2 * LONGEST_BURST;
    if (rig_alloc(rig, arena_bytes, &s.arenas[0], err) < 0 ||
        rig_alloc(rig, arena_bytes, &s.arenas[1], err) < 0 ||
        rig_alloc(rig, BALLAST_COUNT * sizeof(float), &s.ballast, err) < 0 ||
        rig_alloc(rig, sizeof *s.salt, &salt, err) < 0)
        return -1;
    s.salt = (void *)salt;
    while (s.calls < s.mix->calls)
        if (soak_round(&s, arena_bytes, err) < 0)
            return -1;
    return summarise(&s, err);
}

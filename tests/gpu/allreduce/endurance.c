/* As many calls as the GPU can make. An array is cut into pieces at random, and a graph sums them
 * back to back, between one kernel that fills all with new data and one that verifies all. */
#include "tests/gpu/allreduce/tests.h"

#include "rank/checks/verify.h"

#include <inttypes.h>
#include <stdio.h>

#define PIECES 500

/* The algorithms with barriers take several times as long, and get one call in this many each. */
#define SHARES 16

struct endurance {
    struct rig *rig;
    size_t largest; /* of a piece */
    char *arena;    /* the inputs, and then the outputs */
    uint64_t *salt;
    uint64_t draws;
};

static uint64_t draw(struct endurance *e, uint64_t below)
{
    return tpv_hash(e->rig->options->seed, 1, e->draws++) % below;
}

static size_t arena_bytes(const struct endurance *e)
{
    return 2 * PIECES * e->largest;
}

static enum tpv_ar_algorithm draw_algorithm(struct endurance *e)
{
    const uint64_t share = draw(e, SHARES);

    return share < TPV_AR_ALGORITHMS ? share : share % 4 ? TPV_AR_PUSH : TPV_AR_TWO_SHOT_PUSH;
}

/* A piece of odd length leaves those after it unaligned, so such pieces come last. */
static size_t cut(struct endurance *e, size_t element, size_t counts[static PIECES])
{
    size_t total = 0;

    for (int i = 0; i < PIECES; i++) {
        const size_t grain = i < PIECES * 3 / 4 ? TPV_AR_VECTOR : element;
        const size_t grains = (e->largest >> draw(e, 10)) / grain;

        counts[i] = (1 + draw(e, TPV_MAX(grains, 1))) * grain / element;
        total += counts[i];
    }
    return total;
}

static int record(void *endurance, struct tpv_error *err)
{
    struct endurance *e = endurance;
    const enum tpv_dtype type = draw(e, TPV_BF16 + 1);
    const size_t element = tpv_dtype_size(type);
    char *const outputs = draw(e, 4) ? e->arena + arena_bytes(e) / 2 : e->arena;
    size_t counts[PIECES], at = 0;
    struct tpv_awkward_args data = rig_data(e->rig, type, cut(e, element, counts), e->draws);

    data.salt = e->salt;
    if (rig_fill(e->rig, data, e->arena, err) < 0)
        return -1;
    for (int i = 0; i < PIECES; at += counts[i++] * element) {
        tpv_peer_force(e->rig->comm, draw_algorithm(e));
        if (tpv_comm_sum(e->rig->comm, e->arena + at, outputs + at, counts[i], type, err) < 0)
            return -1;
    }
    return rig_match(e->rig, data, outputs, err);
}

/* The waits keep the driver's queues from filling, which could stop a peer's thread too. */
static int replay(struct endurance *e, struct tpv_graph *graph, unsigned replays,
                  struct tpv_error *err)
{
    struct tpv_device *dev = e->rig->dev;

    for (unsigned i = 0; i < replays; i++) {
        const struct tpv_pattern bits = { .type = TPV_I64, .seed = draw(e, UINT64_MAX) };

        if (tpv_pattern_fill(dev, &bits, e->salt, 1, err) < 0 ||
            tpv_device_replay(dev, graph, err) < 0 || (i % 4 == 3 && tpv_device_wait(dev, err) < 0))
            return -1;
    }
    return rig_quiesce(e->rig, err);
}

static int run_graph(struct endurance *e, unsigned replays, struct tpv_error *err)
{
    struct tpv_graph *graph = NULL;

    if (tpv_peer_register(e->rig->comm, e->arena, arena_bytes(e), err) <= 0)
        return -1;

    const int rc =
        rig_capture(e->rig, record, e, &graph, err) < 0 ? -1 : replay(e, graph, replays, err);
    tpv_device_free_graph(e->rig->dev, graph);
    if (rc < 0 || rig_settle(e->rig, err) < 0)
        return -1;
    return tpv_peer_unregister_all(e->rig->comm, err);
}

int test_endurance(struct rig *rig, void *untyped_mix, struct tpv_error *err)
{
    const struct mix *mix = untyped_mix;
    const unsigned replays = (unsigned)TPV_MIN(mix->replays, mix->calls / PIECES + 1);
    struct endurance e = { rig, tpv_round_up(mix->largest, TPV_AR_VECTOR) };
    uint64_t calls = 0;
    char *salt;

    if (rig_alloc(rig, arena_bytes(&e), &e.arena, err) < 0 ||
        rig_alloc(rig, sizeof *e.salt, &salt, err) < 0)
        return -1;
    e.salt = (void *)salt;
    for (; calls < mix->calls; calls += (uint64_t)replays * PIECES)
        if (run_graph(&e, replays, err) < 0)
            return -1;
    if (rig->team->rank == 0)
        printf("%d ranks, %" PRIu64 " calls\n", rig->team->size, calls);
    return 0;
}

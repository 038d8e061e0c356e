/* Times verified round trips with a bounded number of partners. The leader compares them. */
#include "common/model/pairs.h"

#include "common/base/round_robin.h"
#include "common/base/sysfs.h"
#include "rank/checks/check.h"
#include "rank/checks/network/layout.h"
#include "rank/checks/verify.h"
#include "rank/health/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TRIPS 8

/* Up to this many ranks, in a node or in all, every pair is timed. */
#define FEW_RANKS 8

#define FEW_NODES 4
#define FOREIGN_PARTNERS 2

/* Ranks that share a GPU pay for every call, and their times say nothing about links. */
#define SHARED_BYTES (4 * TPV_KIB)

struct exchange {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *comm;
    void *mine, *theirs;
    size_t count;
};

/* What the two ends tell each other afterwards. */
struct account {
    double queued; /* seconds spent waiting for a CPU */
    struct tpv_gpu gpu;
};

static double seconds_queued(void)
{
    char text[96];
    const char *second = NULL;

    if (tpv_file_text(text, sizeof text, "/proc/thread-self/schedstat"))
        second = strchr(text, ' ');
    return second ? strtod(second, NULL) / 1e9 : 0;
}

static struct tpv_pattern pattern_of(const struct tpv_run *run, int rank)
{
    return (struct tpv_pattern){
        .kind = TPV_PATTERN_BITS,
        .type = TPV_I32,
        .ranks = run->size,
        .owner = rank,
        .seed = run->seed,
    };
}

/* The lower rank sends first, so that its time holds both directions in full. */
static int round_trip(const struct exchange *x, int peer, struct tpv_error *err)
{
    const struct tpv_op ops[] = {
        { TPV_SEND, TPV_I32, .peer = peer, .send = x->mine, .count = x->count },
        { TPV_RECV, TPV_I32, .peer = peer, .recv = x->theirs, .count = x->count },
    };
    const bool leads = x->run->rank < peer;

    if (peer == x->run->rank || x->run->any_shared)
        return tpv_comm_submit(x->comm, ops, 2, err);
    if (tpv_comm_submit(x->comm, &ops[!leads], 1, err) < 0)
        return -1;
    return tpv_comm_submit(x->comm, &ops[leads], 1, err);
}

static int verified_trip(const struct exchange *x, int peer, struct tpv_error *err)
{
    const struct tpv_pattern expected = pattern_of(x->run, peer);

    x->res->cases++;
    if (tpv_poison(x->run->dev, TPV_I32, x->theirs, x->count, err) < 0 ||
        round_trip(x, peer, err) < 0 ||
        tpv_expect_pattern(x->run, &expected, x->theirs, x->count, err, "message from rank %d",
                           x->run->team.seats[peer].job_rank) < 0)
        return -1;
    return tpv_verify_collect(x->run, x->res, err) < 0 ? -1 : 0;
}

static int time_trips(const struct exchange *x, int peer, double *best, double *total,
                      struct tpv_error *err)
{
    struct tpv_device *dev = x->run->dev;

    for (int trip = 0; trip < TRIPS; trip++)
        if (tpv_device_mark(dev, trip, err) < 0 || round_trip(x, peer, err) < 0)
            return -1;
    if (tpv_device_mark(dev, TRIPS, err) < 0)
        return -1;
    for (int trip = 0; trip < TRIPS; trip++) {
        double seconds;

        if (tpv_device_elapsed(dev, trip, trip + 1, &seconds, err) < 0)
            return -1;
        *best = fmin(*best, seconds);
        *total += seconds;
    }
    return 0;
}

static int swap_accounts(const struct tpv_run *run, int peer, struct account *accounts,
                         struct tpv_error *err)
{
    const int members[] = { TPV_MIN(run->rank, peer), TPV_MAX(run->rank, peer) };
    const struct account mine = accounts[0];
    struct tpv_team pair;

    if (peer == run->rank)
        return 0;
    if (tpv_team_subset(&pair, &run->team, members, 2, err) < 0)
        return -1;

    const int rc = tpv_team_gather(&pair, &mine, accounts, sizeof mine, err);
    tpv_team_close(&pair);
    return rc;
}

static bool is_over_pcie(const struct tpv_run *run, int peer, const struct tpv_gpu *gpu)
{
    return run->gpu.uuid[0] && peer != run->rank &&
           run->team.seats[peer].node == run->team.seats[run->rank].node &&
           tpv_survey_nvlink_gbps(run->settings, &run->gpu, gpu) <= 0;
}

/* The verified trip comes first, and also sets up the connection. */
static int measure(const struct exchange *x, int peer, struct tpv_error *err)
{
    const struct tpv_run *run = x->run;
    struct account accounts[2] = { { .gpu = run->gpu } };
    double best = INFINITY, total = 0;

    if (peer < 0)
        return 0;
    if (verified_trip(x, peer, err) < 0)
        return -1;

    const double queued = seconds_queued();
    if (time_trips(x, peer, &best, &total, err) < 0)
        return -1;
    accounts[0].queued = seconds_queued() - queued;
    if (swap_accounts(run, peer, accounts, err) < 0)
        return -1;

    const double unqueued = (total - accounts[0].queued - accounts[1].queued) / TRIPS;
    if (run->rank > peer || best <= 0)
        return 0;
    if (best > tpv_pair_margin(run->dev->small_work) && unqueued < best / 2)
        tpv_result_note(x->res, "some links were not rated, since their hosts were busy");
    else
        tpv_result_link_rate(
            x->res, run->team.seats[peer].job_rank,
            is_over_pcie(run, peer, &accounts[1].gpu) ? TPV_PCIE_PAIR_RATE : TPV_PAIR_RATE,
            2.0 * (double)tpv_pair_bytes(run->settings->level, run->dev->small_work) / best / 1e9);
    return 0;
}

static int measure_all_pairs(const struct exchange *x, struct tpv_error *err)
{
    for (int round = 0; round < tpv_tournament_rounds(x->run->size); round++)
        if (measure(x, tpv_tournament_partner(x->run->size, round, x->run->rank), err) < 0)
            return -1;
    return 0;
}

/* Where there are too many partners to meet all, the seed decides, so that runs differ. */
static int measure_some_pairs(const struct exchange *x, const struct tpv_layout *layout,
                              struct tpv_error *err)
{
    const int first = (int)(x->run->seed % TPV_MAX_RANKS);
    const int neighbours = TPV_MIN(tpv_tournament_rounds(layout->node_size), FEW_RANKS - 1);
    const int foreigners =
        layout->nodes <= FEW_NODES ? tpv_tournament_rounds(layout->nodes) : FOREIGN_PARTNERS;

    for (int round = first; round < first + neighbours; round++) {
        const int place = tpv_tournament_partner(layout->node_size, round, layout->place);

        if (measure(x, tpv_layout_rank(layout, layout->node, place), err) < 0)
            return -1;
    }
    for (int round = first; round < first + foreigners; round++) {
        const int node = tpv_tournament_partner(layout->nodes, round, layout->node);

        if (measure(x, tpv_layout_rank(layout, node, layout->place), err) < 0)
            return -1;
    }
    return 0;
}

static int run_shared(const struct exchange *x, struct tpv_error *err)
{
    const int peer = tpv_tournament_partner(x->run->size, 0, x->run->rank);

    tpv_result_note(x->res, "ranks share a GPU, so nothing was timed");
    return verified_trip(x, peer < 0 ? x->run->rank : peer, err);
}

static size_t message_bytes(const struct tpv_run *run)
{
    return run->any_shared ? SHARED_BYTES
                           : tpv_pair_bytes(run->settings->level, run->dev->small_work);
}

static int run(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_pattern pattern = pattern_of(run, run->rank);
    struct exchange x = { run, res, .count = message_bytes(run) / sizeof(int32_t) };
    struct tpv_layout layout;

    if (run->job_size == 1) {
        tpv_result_note(res, "it needs two ranks");
        return 0;
    }
    if (tpv_run_world(run, &x.comm, err) < 0 ||
        tpv_scratch(run, message_bytes(run), &x.mine, err) < 0 ||
        tpv_output(run, TPV_I32, x.count, &x.theirs, err) < 0 ||
        tpv_pattern_fill(run->dev, &pattern, x.mine, x.count, err) < 0)
        return -1;
    if (run->any_shared)
        return run_shared(&x, err);
    if (run->short_of_cpus)
        tpv_result_note(res, TPV_SHORT_OF_CPUS);
    if (measure(&x, run->rank, err) < 0)
        return -1;
    if (run->size <= FEW_RANKS)
        return measure_all_pairs(&x, err);
    if (tpv_layout_open(&layout, &run->team, err) < 0)
        return -1;

    const int rc = measure_some_pairs(&x, &layout, err);
    tpv_layout_close(&layout);
    return rc;
}

static size_t scratch(const struct tpv_run *run)
{
    return 2 * message_bytes(run) + TPV_OUTPUT_OVERHEAD;
}

const struct tpv_check tpv_check_pairs = { .scratch = scratch, .run = run };

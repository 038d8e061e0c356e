/* Times verified round trips with some partners or with all. The leader compares them. */
#include "common/model/pairs.h"

#include "common/base/round_robin.h"
#include "common/base/sysfs.h"
#include "common/model/expected.h"
#include "rank/checks/check.h"
#include "rank/checks/network/adapters.h"
#include "rank/checks/network/layout.h"
#include "rank/checks/verify.h"
#include "rank/health/survey.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With each partner; fewer, where even the fastest link would take longer for them. */
#define MOST_TRIPS 8
#define TRIPS_SECONDS 0.02

/* Up to this many ranks, in a node or in all, every pair is timed. */
#define FEW_RANKS 8

/* The leader hears of twice this many links between nodes, at most. */
#define MOST_LINKS 65536

#define FEW_NODES 4
#define FOREIGN_PARTNERS 2

/* Ranks that share a GPU pay for every call, and their times say nothing about links. */
#define SHARED_BYTES (4 * TPV_KIB)

struct exchange {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *comm;
    void *mine, *theirs;
    size_t count;        /* of the message at hand */
    double network_gbps; /* that this GPU's adapters should reach, or 0 */
    struct tpv_layout layout;
    int inner_links; /* those of the result that stay in the node, which come first */
    int node_pairs;  /* that this rank has rated */
    int trips;
};

/* What the two ends tell each other afterwards. */
struct account {
    double queued; /* seconds spent waiting for a CPU */
    double network_gbps;
    bool first; /* of its node */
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

    for (int trip = 0; trip < x->trips; trip++)
        if (tpv_device_mark(dev, trip, err) < 0 || round_trip(x, peer, err) < 0)
            return -1;
    if (tpv_device_mark(dev, x->trips, err) < 0)
        return -1;
    for (int trip = 0; trip < x->trips; trip++) {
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

static size_t message_bytes(const struct tpv_run *run, bool between_nodes)
{
    return run->any_shared
               ? SHARED_BYTES
               : tpv_pair_bytes(run->settings->level, run->dev->small_work, between_nodes);
}

static bool is_foreign(const struct tpv_run *run, int peer)
{
    return run->team.seats[peer].node != run->team.seats[run->rank].node;
}

static void rate(const struct exchange *x, int peer, const struct account *theirs, double seconds)
{
    const struct tpv_run *run = x->run;
    const size_t bytes = x->count * sizeof(int32_t);
    const bool neighbour = run->gpu.uuid[0] && peer != run->rank && !is_foreign(run, peer);
    const double nvlink =
        neighbour ? tpv_survey_nvlink_gbps(run->settings, &run->gpu, &theirs->gpu) : 0;
    const double peak = is_foreign(run, peer) ? TPV_MIN(x->network_gbps, theirs->network_gbps)
                                              : TPV_NVLINK_SHARE * nvlink;

    tpv_result_link_rate(x->res, run->team.seats[peer].job_rank,
                         neighbour && nvlink <= 0 ? TPV_PCIE_PAIR_RATE : TPV_PAIR_RATE,
                         2.0 * (double)bytes / seconds / 1e9, tpv_expected_trip(peak, bytes));
}

/* Collective in the team. */
static int choose_trips(struct exchange *x, const struct tpv_team *team, int peer,
                        struct tpv_error *err)
{
    double seconds = TRIPS_SECONDS, total = 0;

    x->trips = 1;
    if (peer >= 0 && time_trips(x, peer, &seconds, &total, err) < 0)
        return -1;

    int64_t fitting = (int64_t)fmin(TRIPS_SECONDS / seconds, MOST_TRIPS);
    if (tpv_team_max(team, &fitting, 1, err) < 0)
        return -1;
    x->trips = (int)fitting;
    return 0;
}

/* The verified trip comes first, and also sets up the connection. In the first round of a series,
 * choosers is the team that plays it. */
static int measure(struct exchange *x, int peer, const struct tpv_team *choosers,
                   struct tpv_error *err)
{
    const struct tpv_run *run = x->run;
    struct account accounts[2] = { { 0, x->network_gbps, x->layout.place == 0, run->gpu } };
    double best = INFINITY, total = 0;

    x->count = message_bytes(run, peer >= 0 && is_foreign(run, peer)) / sizeof(int32_t);
    if ((peer >= 0 && verified_trip(x, peer, err) < 0) ||
        (choosers && !run->dev->small_work && !run->retest &&
         choose_trips(x, choosers, peer, err) < 0))
        return -1;
    if (peer < 0)
        return 0;

    const double queued = seconds_queued();
    if (time_trips(x, peer, &best, &total, err) < 0)
        return -1;
    accounts[0].queued = seconds_queued() - queued;
    if (swap_accounts(run, peer, accounts, err) < 0)
        return -1;

    const double unqueued = (total - accounts[0].queued - accounts[1].queued) / x->trips;
    if (run->rank > peer || best <= 0)
        return 0;
    if (best > tpv_pair_margin(run->dev->small_work) && unqueued < best / 2) {
        tpv_result_note(x->res, "some links were not rated, since their hosts were busy");
        return 0;
    }
    rate(x, peer, &accounts[1], best);

    /* The first ranks of two nodes stand for the pair. */
    x->node_pairs += is_foreign(run, peer) && accounts[0].first && accounts[1].first;
    return 0;
}

static int measure_all_ranks(struct exchange *x, struct tpv_error *err)
{
    const struct tpv_team *team = &x->run->team;

    for (int round = 0; round < tpv_tournament_rounds(team->size); round++)
        if (measure(x, tpv_tournament_partner(team->size, round, team->rank), round ? NULL : team,
                    err) < 0)
            return -1;
    return 0;
}

/* A GPU meets its neighbours, and those in its own place on other nodes. Where that is only a
 * sample, the seed decides, so that runs differ. */
static int measure_by_node(struct exchange *x, struct tpv_error *err)
{
    const struct tpv_layout *layout = &x->layout;
    const bool all = x->run->settings->pairs == TPV_PAIRS_ALL;
    const int first = (int)(x->run->seed % TPV_MAX_RANKS);
    const int neighbours = TPV_MIN(tpv_tournament_rounds(layout->node_size),
                                   all ? TPV_MAX_LOCAL_RANKS : FEW_RANKS - 1);
    const int foreigners =
        all || layout->nodes <= FEW_NODES ? tpv_tournament_rounds(layout->nodes) : FOREIGN_PARTNERS;

    for (int round = first; round < first + neighbours; round++) {
        const int place = tpv_tournament_partner(layout->node_size, round, layout->place);

        if (measure(x, tpv_layout_rank(layout, layout->node, place),
                    round == first ? &x->run->node_team : NULL, err) < 0)
            return -1;
    }
    x->inner_links = x->res->links.count;
    for (int round = first; round < first + foreigners; round++) {
        const int node = tpv_tournament_partner(layout->nodes, round, layout->node);

        if (measure(x, tpv_layout_rank(layout, node, layout->place),
                    round == first ? &x->run->team : NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int compare_links(const void *untyped_a, const void *untyped_b)
{
    const struct tpv_link_rate *a = untyped_a, *b = untyped_b;

    return (a->value > b->value) - (a->value < b->value);
}

/* All pairs of a large job are millions. So of its links to other nodes, each rank keeps the
 * slowest, and as many again from all over the rest. */
static void thin_links(const struct exchange *x)
{
    struct tpv_link_rate *links = x->res->links.at + x->inner_links;
    const int count = x->res->links.count - x->inner_links;
    const int half = TPV_MAX(MOST_LINKS / x->run->size, FOREIGN_PARTNERS);

    if (count <= 2 * half)
        return;
    qsort(links, (size_t)count, sizeof *links, compare_links);
    for (int i = 1; i <= half; i++)
        links[half + i - 1] = links[half - 1 + i * (count - half) / half];
    x->res->links.count = x->inner_links + 2 * half;
    tpv_result_note(x->res, "only each GPU's slowest links, and a sample of the rest, are listed");
}

static int run_shared(struct exchange *x, struct tpv_error *err)
{
    const int peer = tpv_tournament_partner(x->run->size, 0, x->run->rank);

    tpv_result_note(x->res, "ranks share a GPU, so nothing was timed");
    return verified_trip(x, peer < 0 ? x->run->rank : peer, err);
}

/* One connection uses one adapter. */
static int find_network_rate(struct exchange *x, struct tpv_error *err)
{
    const struct tpv_adapters *adapters;

    if (x->run->nodes == 1 || !tpv_gpu_exists(&x->run->gpu))
        return 0;
    if (tpv_run_adapters(x->run, &adapters, err) < 0)
        return -1;
    x->network_gbps = adapters->one_gbps;
    return 0;
}

static int run(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_pattern pattern = pattern_of(run, run->rank);
    const size_t largest = message_bytes(run, run->nodes > 1);
    struct exchange x = { run, res, .count = largest / sizeof(int32_t), .trips = MOST_TRIPS };

    if (run->job_size == 1) {
        tpv_result_note(res, "it needs two ranks");
        return 0;
    }
    if (tpv_run_world(run, &x.comm, err) < 0 || tpv_scratch(run, largest, &x.mine, err) < 0 ||
        tpv_output(run, TPV_I32, x.count, &x.theirs, err) < 0 ||
        tpv_pattern_fill(run->dev, &pattern, x.mine, x.count, err) < 0)
        return -1;
    if (run->any_shared)
        return run_shared(&x, err);
    if (run->short_of_cpus)
        tpv_result_note(res, TPV_SHORT_OF_CPUS);
    if (find_network_rate(&x, err) < 0 || tpv_layout_open(&x.layout, &run->team, err) < 0)
        return -1;

    int rc = measure(&x, run->rank, NULL, err);
    if (rc == 0)
        rc = run->size <= FEW_RANKS ? measure_all_ranks(&x, err) : measure_by_node(&x, err);
    tpv_layout_close(&x.layout);
    thin_links(&x);
    if (run->nodes > 1)
        tpv_result_metric(res, TPV_TIMED_PAIRS, x.node_pairs, TPV_FOLD_SUM);
    return rc;
}

static size_t scratch(const struct tpv_run *run)
{
    return 2 * message_bytes(run, run->nodes > 1) + TPV_OUTPUT_OVERHEAD;
}

const struct tpv_check tpv_check_pairs = { .scratch = scratch, .run = run };

/* custom-ar-graph: the custom all-reduce in a graph, with NCCL summing the same input in place
 * straight after it. That exposes a kernel that returns while a peer still reads, and replays with
 * new data expose flags that the capture has frozen. */
#include "common/base/clock.h"
#include "rank/checks/check.h"
#include "rank/checks/p2p/group.h"
#include "rank/checks/p2p/launch_count.h"
#include "rank/checks/verify.h"

#define TENSORS 2
#define REPLAYS 3
#define DEEP_REPLAYS 10
#define LATE_SECONDS 500e-6
#define LARGEST 1556168
#define SMALLEST 53472
#define FORCED_COUNT 4096 /* fits the least mailbox */

/* A CPU takes seconds for the full sizes. */
#define HOST_DIVISOR 8

static const size_t counts[] = {
    1341992, 234496, SMALLEST, LARGEST, 577800, 514592, 469128, 293656
};

struct graph_check {
    struct tpv_run *run;
    struct tpv_result *res;
    struct tpv_comm *custom, *nccl;
    struct tpv_ledger ledger;
    unsigned launches;
};

struct graph_case {
    enum tpv_dtype type;
    size_t count;
    int tensors;
    unsigned replays;
    void *in[TENSORS], *out[TENSORS];
    const char *algorithm;
};

static size_t scaled(const struct tpv_run *run, size_t count)
{
    return run->dev->small_work ? count / HOST_DIVISOR : count;
}

/* Ranks that share a card take turns on it, at milliseconds for each wait. With more than two,
 * only the small graphs of run_each_algorithm are replayed. */
static unsigned replays_of(const struct tpv_run *run)
{
    if (run->settings->level == TPV_DEEP)
        return run->any_shared ? REPLAYS : DEEP_REPLAYS;
    return run->any_shared && run->size > 2 ? 1 : REPLAYS;
}

static int record_calls(struct graph_check *g, struct graph_case *c, struct tpv_error *err)
{
    for (int t = 0; t < c->tensors; t++) {
        if (tpv_comm_sum(g->custom, c->in[t], c->out[t], c->count, c->type, err) < 0 ||
            tpv_comm_sum(g->nccl, c->in[t], c->in[t], c->count, c->type, err) < 0)
            return -1;
        c->algorithm = tpv_ledger_enter(&g->ledger, c->replays);
    }
    return 0;
}

static int capture(struct graph_check *g, struct graph_case *c, struct tpv_graph **graph,
                   struct tpv_error *err)
{
    struct tpv_error ignored;

    if (tpv_device_capture_begin(g->run->dev, err) < 0)
        return -1;
    if (record_calls(g, c, err) < 0) {
        tpv_device_capture_end(g->run->dev, graph, &ignored);
        return -1;
    }
    if (tpv_device_capture_end(g->run->dev, graph, err) < 0)
        return -1;
    return tpv_peer_register_captured(g->custom, err);
}

static struct tpv_pattern pattern_of(const struct graph_check *g, const struct graph_case *c,
                                     int tensor, int owner)
{
    return (struct tpv_pattern){
        .kind = TPV_PATTERN_SMALL,
        .type = c->type,
        .ranks = g->custom->team.size,
        .owner = owner,
        .stream = (g->launches * TENSORS + (uint32_t)tensor) * TPV_AR_MAX_RANKS,
        .seed = g->run->seed,
    };
}

static int expect_sums(struct graph_check *g, const struct graph_case *c, unsigned replay,
                       struct tpv_error *err)
{
    for (int t = 0; t < c->tensors; t++) {
        const struct tpv_pattern total = pattern_of(g, c, t, TPV_REDUCED);

        if (tpv_expect_pattern(g->run, &total, c->out[t], c->count, err,
                               "custom all-reduce (%s) of %zu %s in a graph, launch %u",
                               c->algorithm, c->count, tpv_dtype_name(c->type), replay + 1) < 0 ||
            tpv_expect_pattern(g->run, &total, c->in[t], c->count, err,
                               "%s all-reduce of %zu %s in place after the custom one, launch %u",
                               g->nccl->transport->name, c->count, tpv_dtype_name(c->type),
                               replay + 1) < 0)
            return -1;
    }
    return 0;
}

/* One rank, another each time, comes late. */
static int launch(struct graph_check *g, const struct graph_case *c, struct tpv_graph *graph,
                  unsigned replay, struct tpv_error *err)
{
    const struct tpv_team *team = &g->custom->team;
    struct tpv_device *dev = g->run->dev;

    if ((int)g->launches % team->size == team->rank)
        tpv_sleep(LATE_SECONDS);
    for (int t = 0; t < c->tensors; t++) {
        const struct tpv_pattern mine = pattern_of(g, c, t, team->rank);

        if (tpv_poison(dev, c->type, c->out[t], c->count, err) < 0 ||
            tpv_pattern_fill(dev, &mine, c->in[t], c->count, err) < 0)
            return -1;
    }
    if (tpv_device_replay(dev, graph, err) < 0 || expect_sums(g, c, replay, err) < 0)
        return -1;
    g->launches++;
    return 0;
}

static int run_case(struct graph_check *g, struct graph_case *c, struct tpv_error *err)
{
    const size_t mark = tpv_scratch_mark(g->run);
    struct tpv_graph *graph = NULL;

    for (int t = 0; t < c->tensors; t++)
        if (tpv_output(g->run, c->type, c->count, &c->in[t], err) < 0 ||
            tpv_output(g->run, c->type, c->count, &c->out[t], err) < 0)
            return -1;

    int rc = capture(g, c, &graph, err);
    for (unsigned replay = 0; rc == 0 && replay < c->replays; replay++)
        rc = launch(g, c, graph, replay, err);
    if (rc == 0 && tpv_verify_collect(g->run, g->res, err) < 0)
        rc = -1;
    tpv_device_free_graph(g->run->dev, graph);
    tpv_scratch_rewind(g->run, mark);
    return rc;
}

/* NCCL connects an algorithm at its first use, which is kept out of the captures. */
static int warm_up(struct graph_check *g, struct tpv_error *err)
{
    const size_t mark = tpv_scratch_mark(g->run), large = scaled(g->run, counts[0]);
    void *data;

    if (tpv_scratch(g->run, large * sizeof(float), &data, err) < 0 ||
        tpv_device_set(g->run->dev, data, 0, large * sizeof(float), err) < 0 ||
        tpv_comm_sum(g->nccl, data, data, scaled(g->run, SMALLEST), TPV_BF16, err) < 0 ||
        tpv_comm_sum(g->nccl, data, data, large, TPV_F32, err) < 0)
        return -1;
    tpv_scratch_rewind(g->run, mark);
    return 0;
}

static int run_cases(struct graph_check *g, struct tpv_error *err)
{
    for (size_t i = 0; i < TPV_COUNT(counts); i++) {
        for (enum tpv_dtype type = TPV_F32; type <= TPV_BF16; type++) {
            struct graph_case c = { .type = type,
                                    .count = scaled(g->run, counts[i]),
                                    .tensors = TENSORS,
                                    .replays = replays_of(g->run) };

            if (run_case(g, &c, err) < 0)
                return -1;
            g->res->cases++;
        }
    }
    return 0;
}

/* The table picks only some of the algorithms for the sizes above. */
static int run_each_algorithm(struct graph_check *g, struct tpv_error *err)
{
    int rc = 0;

    for (enum tpv_ar_algorithm a = 0; rc == 0 && a < TPV_AR_ALGORITHMS; a++) {
        struct graph_case c = {
            .type = TPV_BF16, .count = FORCED_COUNT, .tensors = 1, .replays = REPLAYS
        };

        tpv_peer_force(g->custom, a);
        rc = run_case(g, &c, err);
    }
    tpv_peer_force(g->custom, TPV_AR_AUTOMATIC);
    return rc;
}

static int run_graph(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct graph_check g = { .run = run, .res = res };
    struct tpv_peer_group *group;

    if (tpv_peer_group_of(run, &group, err) < 0)
        return -1;

    const bool ready = tpv_peer_group_ready(group, res);
    const int any_ready = tpv_team_any(&run->team, ready, err);
    if (any_ready <= 0)
        return any_ready;
    if (tpv_run_group(run, group->run_ranks, ready ? group->size : 0, &g.nccl, err) < 0)
        return -1;
    if (!ready)
        return 0;

    g.custom = group->comm;
    if (warm_up(&g, err) < 0 || tpv_ledger_open(&g.ledger, g.custom, err) < 0 ||
        run_cases(&g, err) < 0 || run_each_algorithm(&g, err) < 0 ||
        tpv_ledger_close(&g.ledger, res, err) < 0)
        return -1;
    if (scaled(run, LARGEST) != LARGEST)
        tpv_result_note(res, "sizes divided by %d on the host", HOST_DIVISOR);
    if (replays_of(run) < REPLAYS)
        tpv_result_note(res, "ranks share a GPU, so only small graphs were replayed");
    return tpv_peer_unregister_all(g.custom, err);
}

static size_t scratch(const struct tpv_run *run)
{
    return 2 * TENSORS * (scaled(run, LARGEST) * sizeof(float) + TPV_OUTPUT_OVERHEAD);
}

const struct tpv_check tpv_check_custom_ar_graph = { .scratch = scratch, .run = run_graph };

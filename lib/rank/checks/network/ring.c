/* Transfers along the rails, in a ring of the run's nodes. */
#include "rank/checks/network/lanes.h"
#include "rank/checks/network/layout.h"

#include <stdlib.h>
#include <string.h>

/* The ends that two nodes bring to an edge of the ring, width of them for each rank. */
struct edge {
    struct tpv_team team;
    int width;
    struct tpv_lane_end *ends;
};

static int node_of(const struct edge *edge, int end)
{
    return edge->team.seats[end / edge->width].node;
}

static bool has_same_name(const struct tpv_lane_end *a, const struct tpv_lane_end *b)
{
    return strcmp(a->adapter, b->adapter) == 0 && a->port == b->port;
}

/* Adapters of one name are on one rail. Nodes that have no name in common, as where a job has other
 * GPUs on each, are joined in their order, as NCCL must join them. NULL for no partner. */
static const struct tpv_lane_end *partner_of(const struct edge *edge, int own)
{
    const int total = edge->team.size * edge->width;
    const struct tpv_lane_end *ends = edge->ends, *in_order = NULL;
    int place = 0, ours = 0, theirs = 0;
    bool in_common = false;

    for (int i = 0; i < total; i++) {
        const bool counts = *ends[i].adapter && node_of(edge, i) == node_of(edge, own);

        place += counts && i < own;
        ours += counts;
    }
    for (int i = 0; i < total; i++) {
        if (!*ends[i].adapter || node_of(edge, i) == node_of(edge, own))
            continue;
        if (has_same_name(&ends[i], &ends[own]))
            return &ends[i];
        if (theirs++ == place)
            in_order = &ends[i];
        for (int k = 0; k < total; k++)
            in_common |=
                node_of(edge, k) == node_of(edge, own) && has_same_name(&ends[i], &ends[k]);
    }
    return !in_common && ours == theirs ? in_order : NULL;
}

static int open_edge(const struct tpv_run *run, int other_node, struct edge *edge,
                     struct tpv_error *err)
{
    const struct tpv_seat *seats = run->team.seats;
    int members[2 * TPV_MAX_LOCAL_RANKS], count = 0;

    for (int rank = 0; rank < run->size && count < (int)TPV_COUNT(members); rank++)
        if (seats[rank].node == other_node || seats[rank].node == seats[run->rank].node)
            members[count++] = rank;
    if (tpv_team_subset(&edge->team, &run->team, members, count, err) < 0)
        return -1;
    edge->ends = calloc((size_t)edge->team.size * (size_t)edge->width, sizeof *edge->ends);
    return edge->ends ? 0 : tpv_fail_memory(err);
}

/* If the receiving end cannot connect, the sender's transfer stalls, and tells of it. */
static int join(struct tpv_lanes *lanes, int width, int other_node, bool sends,
                struct tpv_error *err)
{
    struct tpv_lane_end mine[TPV_MAX_ADAPTERS] = { 0 };
    struct tpv_verbs_queue *queues[TPV_MAX_ADAPTERS] = { 0 };
    struct edge edge = { .width = width };
    struct tpv_error why;

    for (int i = 0; i < lanes->count; i++) {
        struct tpv_port_lane *lane = &lanes->each[i];

        if (tpv_lane_offer(lanes, lane, lane->reaches_gpu, &queues[i], &mine[i], &why) < 0 &&
            !lane->queue)
            tpv_lane_refuse(lanes, lane, TPV_ROUTE_HOST, &why);
    }

    int rc = open_edge(lanes->run, other_node, &edge, err);
    if (rc == 0)
        rc = tpv_team_gather(&edge.team, mine, edge.ends, (size_t)width * sizeof *mine, err);
    for (int i = 0; rc == 0 && i < lanes->count; i++) {
        struct tpv_port_lane *lane = &lanes->each[i];
        const struct tpv_lane_end *other =
            queues[i] ? partner_of(&edge, edge.team.rank * width + i) : NULL;

        if (!other || other->infiniband != mine[i].infiniband)
            tpv_result_note(lanes->res, "some adapters have no counterpart on a neighbouring node");
        else if (sends)
            tpv_lane_begin(lanes, lane, TPV_ROUTE_RAIL, lane->reaches_gpu, queues[i], other);
        else
            tpv_verbs_connect(queues[i], &other->address, &why);
    }
    tpv_team_close(&edge.team);
    free(edge.ends);
    return rc;
}

static int common_divisor(int a, int b)
{
    while (b) {
        const int rest = a % b;

        a = b;
        b = rest;
    }
    return a;
}

int tpv_lanes_send_round_ring(struct tpv_lanes *lanes, int width, int turn, struct tpv_error *err)
{
    struct tpv_layout layout;
    int stride = 1 + turn, position = 0, rc = 0;

    if (tpv_layout_open(&layout, &lanes->run->team, err) < 0)
        return -1;
    while (common_divisor(stride, layout.nodes) != 1)
        stride++;
    while (position * stride % layout.nodes != layout.node)
        position++;

    /* Neighbours meet two by two, so every other node begins with the one before it. */
    for (int side = 0; rc == 0 && side < 2; side++) {
        const bool sends = side == position % 2;
        const int other = (position + (sends ? 1 : layout.nodes - 1)) * stride % layout.nodes;

        rc = join(lanes, width, layout.node_ids[other], sends, err);
    }
    tpv_layout_close(&layout);
    if (rc < 0 || tpv_team_barrier(&lanes->run->team, err) < 0)
        return -1;
    tpv_lanes_transfer(lanes);
    return 0;
}

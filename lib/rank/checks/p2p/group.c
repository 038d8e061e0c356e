#include "rank/checks/p2p/group.h"

#include "common/base/text.h"
#include "rank/checks/p2p/peers.h"
#include "rank/health/peer_path.h"

#include <stdlib.h>

static const char group_key;

static void close_group(void *object)
{
    struct tpv_peer_group *group = object;

    tpv_comm_close(group->comm);
    free(group->gpus);
    free(group->reach);
    free(group);
}

static int survey(struct tpv_run *run, struct tpv_peer_group *group, struct tpv_error *err)
{
    const size_t locals = (size_t)run->node_team.size;
    uint8_t *mine = calloc(locals, 1);
    int rc = -1;

    group->locals = run->node_team.size;
    group->gpus = calloc(locals, sizeof *group->gpus);
    group->reach = calloc(locals, locals);
    if (!mine || !group->gpus || !group->reach) {
        rc = tpv_fail_memory(err);
    } else if (tpv_team_gather(&run->node_team, &run->gpu, group->gpus, sizeof run->gpu, err) ==
               0) {
        for (size_t to = 0; to < locals; to++) {
            const struct tpv_gpu *peer = &group->gpus[to];
            const bool declined = tpv_peers_declined(run->settings, run->nccl, &run->gpu, peer);

            group->declined |= declined;
            mine[to] = (uint8_t)(declined ? TPV_REACH_NO : tpv_device_reach(run->dev, peer));
        }
        rc = tpv_team_gather(&run->node_team, mine, group->reach, locals, err);
    }
    free(mine);
    return rc;
}

static enum tpv_reach reach(const struct tpv_peer_group *group, int from, int to)
{
    return group->reach[from * group->locals + to];
}

bool tpv_peer_group_linked(const struct tpv_peer_group *group, int a, int b)
{
    return a != b && reach(group, a, b) == TPV_REACH_YES && reach(group, b, a) == TPV_REACH_YES;
}

static bool may_join(const struct tpv_peer_group *group, const int *island, int founder, int rank)
{
    for (int other = founder; other < rank; other++)
        if (island[other] == founder && !tpv_peer_group_linked(group, other, rank))
            return false;
    return true;
}

/* An island is ranks that all reach each other, and is named by its lowest. */
static void find_islands(const struct tpv_peer_group *group, int *island)
{
    for (int rank = 0; rank < group->locals; rank++) {
        island[rank] = rank;
        for (int founder = 0; founder < rank && island[rank] == rank; founder++)
            if (island[founder] == founder && may_join(group, island, founder, rank))
                island[rank] = founder;
    }
}

/* A large island is cut into even parts, so that no rank is left over. */
static void pick_members(struct tpv_peer_group *group, const int *island, int me)
{
    int size = 0, my_place = 0;

    for (int rank = 0; rank < group->locals; rank++) {
        my_place += island[rank] == island[me] && rank < me;
        size += island[rank] == island[me];
    }

    const int parts = (size + TPV_AR_MAX_RANKS - 1) / TPV_AR_MAX_RANKS;
    for (int rank = 0, place = 0; rank < group->locals; rank++)
        if (island[rank] == island[me] && place++ * parts / size == my_place * parts / size)
            group->local_ranks[group->size++] = rank;
}

static int form(struct tpv_run *run, struct tpv_peer_group *group, struct tpv_error *err)
{
    const struct tpv_seat *seats = run->team.seats;
    int *island = calloc((size_t)group->locals, sizeof *island);

    if (!island)
        return tpv_fail_memory(err);
    find_islands(group, island);
    pick_members(group, island, run->node_team.rank);
    free(island);

    for (int r = 0, member = 0; r < run->size && member < group->size; r++)
        if (seats[r].job_rank == run->node_team.seats[group->local_ranks[member]].job_rank)
            group->run_ranks[member++] = r;
    return 0;
}

static const char *why_alone(const struct tpv_peer_group *group, int me)
{
    bool hidden = false, linked = false;

    for (int other = 0; other < group->locals; other++) {
        hidden |= reach(group, me, other) == TPV_REACH_HIDDEN ||
                  reach(group, other, me) == TPV_REACH_HIDDEN;
        linked |= tpv_peer_group_linked(group, me, other);
    }
    if (group->locals == 1)
        return "the node has only one rank";
    if (strncmp(group->gpus[me].uuid, "MIG-", 4) == 0)
        return "MIG instances have no peer access";
    if (group->declined)
        return TPV_PEERS_DECLINED;
    if (linked)
        return "the peers of a GPU belong to a group that it cannot reach in full";
    return hidden ? "the ranks' GPUs are hidden from each other"
                  : "the driver offers no peer access between the GPUs";
}

static int connect_group(struct tpv_run *run, struct tpv_peer_group *group, struct tpv_error *err)
{
    struct tpv_team team;

    if (tpv_team_subset(&team, &run->node_team, group->local_ranks, group->size, err) < 0)
        return -1;

    const int rc =
        tpv_comm_open(&tpv_transport_peer, &team, run->dev, run->faults, &group->comm, err);
    tpv_team_close(&team);
    if (rc < 0)
        return -1;
    group->usable = tpv_comm_connect(group->comm, &group->reason) == 0;
    group->unconnected = !group->usable;
    if (group->usable || group->reason.verdict == TPV_UNTESTED)
        return 0;
    *err = group->reason;
    return -1;
}

int tpv_peer_group_of(struct tpv_run *run, struct tpv_peer_group **out, struct tpv_error *err)
{
    struct tpv_peer_group *group = tpv_run_kept(run, &group_key);

    *out = group;
    if (group)
        return 0;
    *out = group = calloc(1, sizeof *group);
    if (!group)
        return tpv_fail_memory(err);
    if (tpv_run_defer(run, &group_key, group, close_group, err) < 0 ||
        survey(run, group, err) < 0 || form(run, group, err) < 0)
        return -1;
    if (group->size > 1)
        return connect_group(run, group, err);
    tpv_text_copy(group->reason.message, sizeof group->reason.message,
                  why_alone(group, run->node_team.rank));
    return 0;
}

bool tpv_peer_group_ready(const struct tpv_peer_group *group, struct tpv_result *res)
{
    if (group->declined)
        tpv_result_note(res, TPV_PEERS_DECLINED);
    if (!group->usable)
        tpv_result_note(res, "%s", group->reason.message);
    if (group->unconnected)
        tpv_result_add(res, TPV_ERROR_FINDING(&group->reason), "%s", group->reason.message);
    return group->usable;
}

int tpv_run_peers(struct tpv_run *run, struct tpv_comm **out, const char **why_not,
                  struct tpv_error *err)
{
    struct tpv_peer_group *group;

    if (tpv_peer_group_of(run, &group, err) < 0)
        return -1;
    *out = group->usable ? group->comm : NULL;
    *why_not = group->usable ? NULL : group->reason.message;
    return 0;
}

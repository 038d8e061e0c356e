#include "rank/comm/team.h"

#include "common/base/trace.h"
#include "kernels/element.h"

#include <stdlib.h>

static int build(struct tpv_team *team, struct tpv_team_link *link, const struct tpv_seat *seats,
                 const int *members, int size, struct tpv_error *err)
{
    *team = (struct tpv_team){ .rank = -1, .size = size, .link = link };
    team->seats = calloc((size_t)size, sizeof *team->seats);
    if (!team->seats)
        return tpv_fail_memory(err);

    /* Members block until all have called, so the membership alone can name a meeting. */
    for (int i = 0; i < size; i++) {
        team->seats[i] = seats[members ? members[i] : i];
        team->id = tpv_hash(team->id, 0, (uint64_t)team->seats[i].job_rank);
    }
    return 0;
}

int tpv_team_open(struct tpv_team *team, struct tpv_team_link *link, const struct tpv_seat *seats,
                  int size, int rank, struct tpv_error *err)
{
    if (build(team, link, seats, NULL, size, err) < 0)
        return -1;
    team->rank = rank;
    return 0;
}

int tpv_team_subset(struct tpv_team *team, const struct tpv_team *parent, const int *members,
                    int size, struct tpv_error *err)
{
    if (build(team, parent->link, parent->seats, members, size, err) < 0)
        return -1;
    for (int i = 0; i < size; i++)
        if (members[i] == parent->rank)
            team->rank = i;
    if (team->rank >= 0)
        return 0;
    tpv_team_close(team);
    return tpv_fail_bug(err, "rank %d is not in the team that it asked for", parent->rank);
}

void tpv_team_close(struct tpv_team *team)
{
    free(team->seats);
    team->seats = NULL;
}

static int meet(const struct tpv_team *team, enum tpv_meeting_kind kind, int root, size_t bytes,
                const void *mine, void *result, struct tpv_error *err)
{
    const struct tpv_meeting_call call = {
        .team = team->id,
        .kind = kind,
        .rank = (uint32_t)team->rank,
        .size = (uint32_t)team->size,
        .root = (uint32_t)root,
        .bytes = (uint32_t)bytes,
        .anchor = (uint32_t)team->seats[0].job_rank,
    };

    if (team->size > 1 && team->link->meet(team->link, &call, mine, result, err) < 0)
        return -1;
    if (team->size == 1 && bytes > 0)
        memmove(result, mine, bytes);
    tpv_trace_tick();
    return 0;
}

int tpv_team_gather(const struct tpv_team *team, const void *mine, void *all, size_t bytes,
                    struct tpv_error *err)
{
    return meet(team, TPV_MEET_GATHER, 0, bytes, mine, all, err);
}

int tpv_team_broadcast(const struct tpv_team *team, int root, void *data, size_t bytes,
                       struct tpv_error *err)
{
    return meet(team, TPV_MEET_BROADCAST, root, bytes, data, data, err);
}

int tpv_team_max(const struct tpv_team *team, int64_t *values, size_t count, struct tpv_error *err)
{
    return meet(team, TPV_MEET_MAX, 0, count * sizeof *values, values, values, err);
}

int tpv_team_any(const struct tpv_team *team, int flag, struct tpv_error *err)
{
    int64_t value = flag != 0;

    return tpv_team_max(team, &value, 1, err) < 0 ? -1 : (int)value;
}

int tpv_team_barrier(const struct tpv_team *team, struct tpv_error *err)
{
    return tpv_team_any(team, 0, err) < 0 ? -1 : 0;
}

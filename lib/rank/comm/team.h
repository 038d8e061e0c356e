/* Small exchanges among ranks, outside the path under test: ids, handles and agreement.
 * Every member makes the same calls in the same order, from the rank's main thread, and each call
 * is also a barrier. Gather only in small teams: its traffic grows with the square of the size. */
#ifndef TPV_RANK_COMM_TEAM_H
#define TPV_RANK_COMM_TEAM_H

#include "common/net/meeting.h"

/* Carries a rank's calls to wherever they meet. */
struct tpv_team_link {
    int (*meet)(struct tpv_team_link *link, const struct tpv_meeting_call *call, const void *mine,
                void *result, struct tpv_error *err);
};

struct tpv_team {
    int rank, size;
    struct tpv_seat *seats;
    uint64_t id;
    struct tpv_team_link *link;
};

int tpv_team_open(struct tpv_team *team, struct tpv_team_link *link, const struct tpv_seat *seats,
                  int size, int rank, struct tpv_error *err);

/* members are ranks of parent, the caller among them, in their new order. No rank is contacted. */
int tpv_team_subset(struct tpv_team *team, const struct tpv_team *parent, const int *members,
                    int size, struct tpv_error *err);

void tpv_team_close(struct tpv_team *team);

int tpv_team_gather(const struct tpv_team *team, const void *mine, void *all, size_t bytes,
                    struct tpv_error *err);
int tpv_team_broadcast(const struct tpv_team *team, int root, void *data, size_t bytes,
                       struct tpv_error *err);

/* Replaces each value with its maximum over the team. */
int tpv_team_max(const struct tpv_team *team, int64_t *values, size_t count, struct tpv_error *err);

/* 1 if any member's flag is set, 0 if none is, or -1. */
int tpv_team_any(const struct tpv_team *team, int flag, struct tpv_error *err);
int tpv_team_barrier(const struct tpv_team *team, struct tpv_error *err);

#endif

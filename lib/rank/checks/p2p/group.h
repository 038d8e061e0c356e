/* Which ranks of a node reach each other, and the group that this rank falls into. */
#ifndef TPV_RANK_CHECKS_P2P_GROUP_H
#define TPV_RANK_CHECKS_P2P_GROUP_H

#include "rank/checks/run.h"
#include "rank/comm/peer/peer.h"

/* "Local" ranks are those of run->node_team. */
struct tpv_peer_group {
    int locals;
    struct tpv_gpu *gpus; /* of each local rank */
    uint8_t *reach;       /* [from][to]: an enum tpv_reach */
    bool declined;        /* NCCL's settings keep this rank from some peer */

    int size; /* 1: this rank is alone */
    int local_ranks[TPV_AR_MAX_RANKS], run_ranks[TPV_AR_MAX_RANKS];

    struct tpv_comm *comm;
    bool usable;
    bool unconnected;        /* the group should have a communicator, but could not open it */
    struct tpv_error reason; /* why it is not usable */
};

/* Every rank of the run calls this. The first call forms the group and connects it. */
int tpv_peer_group_of(struct tpv_run *run, struct tpv_peer_group **out, struct tpv_error *err);

/* Whether the driver advertises access both ways between two local ranks. */
bool tpv_peer_group_linked(const struct tpv_peer_group *group, int a, int b);

/* False where a check cannot use the group; the result then says why. */
bool tpv_peer_group_ready(const struct tpv_peer_group *group, struct tpv_result *res);

#endif

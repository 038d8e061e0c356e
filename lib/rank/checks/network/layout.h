/* A team's ranks by node, and by place within the node. */
#ifndef TPV_RANK_CHECKS_NETWORK_LAYOUT_H
#define TPV_RANK_CHECKS_NETWORK_LAYOUT_H

#include "rank/comm/team.h"

struct tpv_layout {
    const struct tpv_team *team;
    int *node_ids; /* as in the seats, in order of appearance */
    int nodes;
    int node, place, node_size; /* this rank's */
};

int tpv_layout_open(struct tpv_layout *layout, const struct tpv_team *team, struct tpv_error *err);
void tpv_layout_close(struct tpv_layout *layout);

/* -1 where there is no such rank, or either number is -1. */
int tpv_layout_rank(const struct tpv_layout *layout, int node, int place);

#endif

/* The agents and ranks of a large, healthy job, simulated in one process. */
#ifndef TPV_BENCH_CROWD_H
#define TPV_BENCH_CROWD_H

#include "common/net/tcp.h"

#define CROWD_NODE_RANKS 8

/* Lasts until the next call. */
const char *crowd_node_of(int rank);

/* Each rank has its own connection to the leader, and sends it the messages of a quick run. */
int crowd_play(const struct tpv_endpoint *leader, int size, struct tpv_error *err);

#endif

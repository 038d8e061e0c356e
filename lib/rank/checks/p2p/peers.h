/* The custom all-reduce as checks see it. */
#ifndef TPV_RANK_CHECKS_P2P_PEERS_H
#define TPV_RANK_CHECKS_P2P_PEERS_H

#include "rank/checks/run.h"

/* The communicator of the 2 to 8 ranks of this node that reach each other and this rank, opened
 * once. It sums fp32, fp16 and bf16. Every rank of the run calls this; where the rank has no such
 * peers, *out is NULL and *why_not says why. */
int tpv_run_peers(struct tpv_run *run, struct tpv_comm **out, const char **why_not,
                  struct tpv_error *err);

#endif

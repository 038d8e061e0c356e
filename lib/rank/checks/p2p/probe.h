/* Tries a node's advertised peer access with kernels. The ranks meet on the host between the
 * steps, so no kernel waits, and a link that swallows writes cannot hang the probe. */
#ifndef TPV_RANK_CHECKS_P2P_PROBE_H
#define TPV_RANK_CHECKS_P2P_PROBE_H

#include "rank/checks/p2p/group.h"

enum tpv_probe_step { TPV_PROBE_READ, TPV_PROBE_WRITE, TPV_PROBE_FLAG, TPV_PROBE_STEPS };

/* What one rank has learnt of another. */
struct tpv_probe_link {
    bool probed;                  /* it read, wrote and signalled there */
    bool broken[TPV_PROBE_STEPS]; /* its own reads; the other's writes and flags */
};

size_t tpv_probe_scratch(const struct tpv_run *run);

/* All local ranks call it, and get all that was learnt, as links[rank][other]. */
int tpv_probe_links(struct tpv_run *run, const struct tpv_peer_group *group,
                    struct tpv_probe_link *links, struct tpv_result *res, struct tpv_error *err);

#endif

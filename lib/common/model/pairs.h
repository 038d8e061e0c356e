/* What the pairs check and the search for slow links agree on. */
#ifndef TPV_MODEL_PAIRS_H
#define TPV_MODEL_PAIRS_H

#include "common/config/settings.h"

/* Neighbours without NVLink differ among themselves by design, so their rate has its own name. */
#define TPV_PAIR_RATE "pair_gbps"
#define TPV_PCIE_PAIR_RATE "pcie_pair_gbps"

#define TPV_TIMED_PAIRS "timed_node_pairs" /* a metric of the check */

/* Of one message. A round trip is two. small_work is the device's. Between nodes, half the rate of
 * an 800 Gb/s port must add more than the margin. */
static inline size_t tpv_pair_bytes(enum tpv_level level, bool small_work, bool between_nodes)
{
    if (small_work)
        return 4 * TPV_KIB;
    return (between_nodes ? 32 : level == TPV_QUICK ? 4 : 16) * TPV_MIB;
}

/* A smaller delay in a round trip may be the scheduler's, and means nothing. */
static inline double tpv_pair_margin(bool small_work)
{
    return small_work ? 8e-3 : 250e-6;
}

#endif

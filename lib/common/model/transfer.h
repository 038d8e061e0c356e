/* What the rdma check reads, and the leader judges: verified data through one adapter's port. */
#ifndef TPV_MODEL_TRANSFER_H
#define TPV_MODEL_TRANSFER_H

#include "common/base/pool.h"
#include "common/config/settings.h"

#define TPV_TESTED_PORTS "ports" /* a metric of the check */

enum tpv_route {
    TPV_ROUTE_HOST, /* from the adapter to itself, in the host's memory */
    TPV_ROUTE_GPU,  /* the same in its GPU's */
    TPV_ROUTE_RAIL, /* to its like on another node */
};

enum tpv_transfer_end {
    TPV_TRANSFER_PASSED,
    TPV_TRANSFER_STALLED, /* or failed on its way */
    TPV_TRANSFER_WRONG,
    TPV_TRANSFER_REFUSED, /* by the verbs library or the kernel, before anything was sent */
};

/* Each is a tpv_vocabulary. */
const char *tpv_route_word(size_t route);
const char *tpv_transfer_end_word(size_t end);

struct tpv_transfer {
    int rank; /* of the job; a rank leaves it to the leader */
    const char *adapter;
    int port;
    const char *board;      /* equal on adapters of one model */
    const char *addressing; /* both ends need the same, such as "IPv4, RoCE v2" */
    int mtu;
    bool incidental; /* a slow Ethernet port that nobody has asked for */

    enum tpv_route route;
    int peer; /* the other end's rank of the job, adapter and port; in a loop its own */
    const char *peer_adapter;
    int peer_port;

    enum tpv_transfer_end end;
    const char *why;            /* it did not pass, or "" */
    int passed_bytes, at_bytes; /* the largest message that arrived, and the last that was sent */
    double gbps, expected_gbps; /* GB/s; 0 where not known */
};

struct tpv_transfers {
    struct tpv_transfer *at;
    int count;
};

/* Adds a copy whose text is the pool's. */
void tpv_transfers_add(struct tpv_pool *pool, struct tpv_transfers *list,
                       struct tpv_transfer transfer);

/* A job of one node runs well without its adapters, as in a container that was not given them. */
static inline bool tpv_needs_adapters(const struct tpv_settings *settings, int nodes)
{
    return nodes > 1 || (settings->when != TPV_WHEN_BEFORE && settings->when != TPV_WHEN_AFTER);
}

static inline bool tpv_transfer_is_slow(const struct tpv_transfer *transfer, double percent)
{
    return transfer->end == TPV_TRANSFER_PASSED &&
           100 * transfer->gbps < percent * transfer->expected_gbps;
}

#endif

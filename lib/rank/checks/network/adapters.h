/* The RDMA ports by which a rank's GPU reaches other nodes. */
#ifndef TPV_RANK_CHECKS_NETWORK_ADAPTERS_H
#define TPV_RANK_CHECKS_NETWORK_ADAPTERS_H

#include "rank/checks/run.h"
#include "rank/health/peer_path.h"
#include "rank/health/ports.h"

#define TPV_MAX_ADAPTERS 32

struct tpv_adapter {
    struct tpv_port port;
    enum tpv_distance distance; /* from the GPU */
    double peak_gbps;           /* that long writes should reach; 0 for an adapter in software */
    bool incidental;            /* see struct tpv_transfer */
};

struct tpv_adapters {
    int count;
    struct tpv_adapter each[TPV_MAX_ADAPTERS]; /* no other rank of the run has these */
    double one_gbps; /* of the first that NCCL would choose for this GPU, be it another rank's */
    bool any;        /* some rank of the run has one */
    bool port_down;  /* one of the node's that is in service */
};

/* Collective the first time. They last as long as the run. */
int tpv_run_adapters(struct tpv_run *run, const struct tpv_adapters **out, struct tpv_error *err);

#endif

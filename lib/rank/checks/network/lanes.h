/* A lane is one adapter's port with its buffers. A rank sends through all of its lanes at once. */
#ifndef TPV_RANK_CHECKS_NETWORK_LANES_H
#define TPV_RANK_CHECKS_NETWORK_LANES_H

#include "rank/checks/network/adapters.h"
#include "rank/comm/verbs.h"

/* One end of a transfer, as the other sees it. Plain data. */
struct tpv_lane_end {
    struct tpv_verbs_address address;
    struct tpv_verbs_region target;
    uint32_t room;    /* in the target */
    char adapter[64]; /* empty where there is none */
    int port, job_rank;
    bool infiniband;
    double peak_gbps;
};

/* Either memory has a source and a target. The host's also has a place to read back to. */
enum tpv_lane_memory { TPV_IN_HOST, TPV_IN_GPU };

struct tpv_port_lane {
    const struct tpv_adapter *adapter;
    struct tpv_verbs_port *port;
    char addressing[64];
    size_t largest; /* message */
    char *host;
    struct tpv_verbs_region regions[TPV_IN_GPU + 1];
    bool reaches_gpu;
    unsigned messages;

    /* The transfer at hand, if queue is not NULL. */
    struct tpv_verbs_queue *queue;
    enum tpv_lane_memory memory;
    struct tpv_lane_end other;
    struct tpv_transfer transfer;
    struct tpv_error error;
};

struct tpv_lanes {
    struct tpv_run *run;
    struct tpv_result *res;
    int count;
    struct tpv_port_lane each[TPV_MAX_ADAPTERS];
};

/* Adds a lane with the host's memory, unless it fails. */
int tpv_lane_open(struct tpv_lanes *lanes, const struct tpv_adapter *adapter,
                  struct tpv_error *err);

/* Adds the GPU's. The error is TPV_ID_UNSUPPORTED where NCCL would not use that either. */
int tpv_lane_add_gpu(struct tpv_lanes *lanes, struct tpv_port_lane *lane, struct tpv_error *err);

void tpv_lanes_close(struct tpv_lanes *lanes);

/* A fresh queue, and the end that it makes with that memory. Failure leaves out empty. */
int tpv_lane_offer(const struct tpv_lanes *lanes, struct tpv_port_lane *lane,
                   enum tpv_lane_memory memory, struct tpv_verbs_queue **queue,
                   struct tpv_lane_end *out, struct tpv_error *err);

/* Makes a transfer the lane's one at hand, and connects the queue for it. */
void tpv_lane_begin(struct tpv_lanes *lanes, struct tpv_port_lane *lane, enum tpv_route route,
                    enum tpv_lane_memory memory, struct tpv_verbs_queue *queue,
                    const struct tpv_lane_end *other);

/* Records a transfer that could not begin. */
void tpv_lane_refuse(struct tpv_lanes *lanes, struct tpv_port_lane *lane, enum tpv_route route,
                     const struct tpv_error *why);

/* Carries out the transfers at hand, and adds them to the result. */
void tpv_lanes_transfer(struct tpv_lanes *lanes);

/* Collective. Each lane sends to its like on the next node of a ring, and is sent to from the one
 * before. Another turn gives other neighbours. width is the most lanes that any rank has. */
int tpv_lanes_send_round_ring(struct tpv_lanes *lanes, int width, int turn, struct tpv_error *err);

#endif

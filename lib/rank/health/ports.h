/* RDMA ports, InfiniBand or Ethernet, as sysfs shows them. */
#ifndef TPV_RANK_HEALTH_PORTS_H
#define TPV_RANK_HEALTH_PORTS_H

#include "common/model/nccl_settings.h"
#include "rank/health/judge.h"

#define TPV_MAX_PORTS 256

enum { TPV_PORT_DOWN = 1, TPV_PORT_INIT, TPV_PORT_ARMED, TPV_PORT_ACTIVE };
enum { TPV_PORT_LINK_DOWNED, TPV_PORT_COUNTERS = 5 };

struct tpv_port {
    char device[64];
    unsigned number, state;
    char physical[32]; /* "LinkUp", "Polling", ... */
    bool infiniband;   /* and not Ethernet */
    double gbps;
    struct tpv_reading counters[TPV_PORT_COUNTERS];
};

struct tpv_ports {
    int count;
    struct tpv_port ports[TPV_MAX_PORTS];
};

/* Who relies on which ports. */
struct tpv_port_use {
    const char *declared; /* the site's "DEVICE:GBPS,..." */
    const char *selected; /* NCCL_IB_HCA, or "" */
    bool rdma;            /* the job spans nodes, and has not turned RDMA off */
};

struct tpv_port_use tpv_port_use(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                                 int nodes);

/* Whether NCCL would find an active port to take. */
bool tpv_ports_usable(const struct tpv_port_use *use, const struct tpv_ports *now);

void tpv_ports_collect(const char *sysroot, struct tpv_ports *out);

/* Adds the counters of the ports that are active. Each costs a call to the adapter's firmware. */
void tpv_ports_count(const char *sysroot, struct tpv_ports *ports);

/* The same ports, and the counters of those that had them before. */
void tpv_ports_recount(const char *sysroot, const struct tpv_ports *before, struct tpv_ports *out);

void tpv_judge_ports(struct tpv_judge *judge, const struct tpv_port_use *use,
                     const struct tpv_ports *now);
void tpv_judge_port_growth(struct tpv_judge *judge, const struct tpv_port_use *use,
                           const struct tpv_ports *before, const struct tpv_ports *after);

extern const char *const tpv_port_counter_names[TPV_PORT_COUNTERS];

#endif

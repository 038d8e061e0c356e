/* RDMA ports, InfiniBand or Ethernet, as sysfs shows them. */
#ifndef TPV_RANK_HEALTH_PORTS_H
#define TPV_RANK_HEALTH_PORTS_H

#include "common/model/nccl_settings.h"
#include "rank/health/judge.h"

#define TPV_MAX_PORTS 256

/* Formats for a file of an adapter, from the sysroot and its name; and of a port, with its number.
 */
#define TPV_ADAPTER_FILE "%s/sys/class/infiniband/%s/"
#define TPV_PORT_FILE TPV_ADAPTER_FILE "ports/%u/"

enum { TPV_PORT_DOWN = 1, TPV_PORT_INIT, TPV_PORT_ARMED, TPV_PORT_ACTIVE };
enum { TPV_PORT_LINK_DOWNED, TPV_PORT_CARRIER_CHANGES, TPV_PORT_COUNTERS = 11 };

enum tpv_counter_place { TPV_IN_COUNTERS, TPV_IN_HW_COUNTERS, TPV_IN_INTERFACE };

struct tpv_port_counter {
    const char *name;
    enum tpv_counter_place place;
    uint64_t ceiling;   /* at which it stops counting, or 0 */
    uint64_t tolerated; /* growth in a run */
};
extern const struct tpv_port_counter tpv_port_counters[TPV_PORT_COUNTERS];

struct tpv_port {
    char device[64];
    unsigned number, state;
    char physical[32]; /* "LinkUp", "Polling", ... */
    bool infiniband;   /* and not Ethernet */
    bool efa;          /* Amazon's, which NCCL reaches only through a plugin */
    bool management;   /* it only manages switches, and carries no job's data */
    bool gone;         /* its adapter is no longer there */
    char board[32];    /* equal on adapters of one model; may be empty */
    double gbps;
    struct tpv_reading
        carrier; /* of its interface, unless it is InfiniBand; read with the counters */
    struct tpv_reading counters[TPV_PORT_COUNTERS];

    /* From tpv_ports_describe. Empty or 0 where not known. */
    char pci[20], firmware[32];
    char pkey[8];      /* InfiniBand: the first of its table */
    int mtu;           /* Ethernet: of its interface */
    char gid_type[24]; /* Ethernet: of the chosen entry, or else the best that has an IP address */
    int gid_index;     /* Ethernet: that entry, or 0 */
    bool gid_empty;    /* the chosen entry is all zeros */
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

/* Whether NCCL_IB_HCA lets NCCL take the port. */
bool tpv_port_selected(const struct tpv_port_use *use, const struct tpv_port *port);

/* Whether a job on this node would send over the port, if it were active. */
bool tpv_port_in_service(const struct tpv_port_use *use, const struct tpv_port *port);

/* Whether NCCL would find an active port to take. */
bool tpv_ports_usable(const struct tpv_port_use *use, const struct tpv_ports *now);

void tpv_ports_collect(const char *sysroot, struct tpv_ports *out);

/* The PCI address of the port's adapter, and the name of its interface. False leaves them empty. */
bool tpv_port_pci(const char *sysroot, const struct tpv_port *port, char *out, size_t size);
bool tpv_port_interface(const char *sysroot, const struct tpv_port *port, char *out, size_t size);

/* Adds what like nodes should have in common. gid_index is NCCL_IB_GID_INDEX, or negative. */
void tpv_ports_describe(const char *sysroot, struct tpv_ports *ports, long gid_index);

/* Adds the counters of the ports that are active, and of the others whether they ever had a link.
 * Each costs a call to the adapter's firmware. */
void tpv_ports_count(const char *sysroot, struct tpv_ports *ports);

/* The same ports, and the counters of those that had them before. */
void tpv_ports_recount(const char *sysroot, const struct tpv_ports *before, struct tpv_ports *out);

void tpv_judge_ports(struct tpv_judge *judge, const struct tpv_port_use *use,
                     const struct tpv_ports *now);
void tpv_judge_port_growth(struct tpv_judge *judge, const struct tpv_port_use *use,
                           const struct tpv_ports *before, const struct tpv_ports *after);

#endif

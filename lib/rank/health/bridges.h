/* The PCIe links and bridges between the CPU and the GPUs and adapters. */
#ifndef TPV_RANK_HEALTH_BRIDGES_H
#define TPV_RANK_HEALTH_BRIDGES_H

#include "rank/health/judge.h"

#define TPV_MAX_HOPS 256

/* A bridge or an adapter. */
struct tpv_hop {
    char pci[20], folder[512];
    char user[96]; /* the first GPU or adapter that was found to depend on it */
    bool is_user;  /* it is that adapter */
    /* Of the link above it, and the most that both ends can do; 0 where it has none. */
    unsigned width, max_width, generation, max_generation;
    struct tpv_pcie_errors errors;
};

struct tpv_bridges {
    double taken;
    int count;
    struct tpv_hop hops[TPV_MAX_HOPS];
};

/* Adds what lies above a device. A GPU's own link is left to gpu-state, which knows when it idles.
 */
void tpv_bridges_add_gpu(struct tpv_bridges *bridges, const char *sysroot, const char *pci);
void tpv_bridges_add_adapter(struct tpv_bridges *bridges, const char *sysroot, const char *pci,
                             const char *name);

void tpv_judge_bridges(struct tpv_judge *judge, const struct tpv_bridges *bridges);

/* Reads the error counters again, and judges their growth. */
void tpv_bridges_review(struct tpv_judge *judge, const struct tpv_bridges *before);

#endif

/* GPUs that the node has, and that NVML does not list or cannot reach. */
#ifndef TPV_RANK_HEALTH_MISSING_H
#define TPV_RANK_HEALTH_MISSING_H

#include "rank/health/kernel_log.h"
#include "rank/health/snapshot.h"

struct tpv_missing_gpus {
    int count;
    struct tpv_missing_gpu {
        char pci[20];
        const char *proof; /* a clause that tells of its failure; NULL if nothing does */
    } each[TPV_MAX_NODE_GPUS];
};

/* Those that the kernel module or its log knows. A cgroup may be what keeps them from NVML. */
void tpv_missing_find(const char *sysroot, const struct tpv_inventory *inventory,
                      const struct tpv_kernel_log *log, struct tpv_missing_gpus *out);

/* As tpv_trouble_explain, but the bus may show that an unknown error means a lost GPU. */
int tpv_missing_explain(const char *sysroot, const struct tpv_inventory *inventory,
                        const struct tpv_card *card, const struct tpv_trouble *trouble,
                        struct tpv_error *err);

#endif

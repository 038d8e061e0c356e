/* The host's settings that collectives depend on. They only warn: whether one really breaks a
 * transfer is for the active checks to show. */
#ifndef TPV_RANK_HEALTH_HOST_H
#define TPV_RANK_HEALTH_HOST_H

#include "common/model/nccl_settings.h"
#include "rank/health/judge.h"

struct tpv_host_state {
    bool rdma;                       /* the job will use it */
    bool peer_memory, open_driver;   /* a module for GPUDirect; a driver that has dma-buf */
    struct tpv_reading dma_buf;      /* known once there is a context */
    struct tpv_reading locked_bytes; /* UINT64_MAX: no limit binds this process */
    struct tpv_reading shared_bytes; /* free */
    bool cumem_host;                 /* NCCL will prefer it to /dev/shm */
};

/* nccl_version is 0 where NCCL is not loaded. */
void tpv_host_collect(const struct tpv_settings *settings, struct tpv_nccl_settings nccl, int nodes,
                      int nccl_version, struct tpv_host_state *out);

bool tpv_host_uses_rdma(const struct tpv_settings *settings, struct tpv_nccl_settings nccl,
                        int nodes);

/* Only x86 and Xen tell. NVML knows of other guests. */
bool tpv_host_is_virtual(const char *sysroot);

/* Whether this process is in the cgroup of a Slurm step, which may hide GPUs from it. */
bool tpv_host_in_step(const char *sysroot);

void tpv_judge_host(struct tpv_judge *judge, const struct tpv_host_state *host);
void tpv_judge_gpudirect(struct tpv_judge *judge, const struct tpv_host_state *host);

/* Whether a kernel module lets adapters register a GPU's memory. */
bool tpv_has_peer_memory(const char *sysroot);

#endif

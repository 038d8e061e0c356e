#ifndef TPV_MODEL_GPU_H
#define TPV_MODEL_GPU_H

#include <stdbool.h>

/* Slurm, CUDA and NVML each number GPUs differently, so the UUID is a GPU's only name. */
struct tpv_gpu {
    char uuid[64]; /* "GPU-..." or "MIG-..."; empty where there is no GPU */
    char pci[20];  /* "0000:9b:00.0" */
    char name[96];
};

/* What like GPUs should have in common, and what a vendor asks for. Empty or 0 where not known. */
struct tpv_gpu_details {
    char serial[32], vbios[32];
    char domain[64]; /* equal for GPUs that NVLink joins across nodes: cluster UUID and clique */
    int nvlinks;     /* that are up */
    int pcie_width;
};

static inline bool tpv_gpu_exists(const struct tpv_gpu *gpu)
{
    return gpu->uuid[0] || gpu->pci[0];
}

#endif

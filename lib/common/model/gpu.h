#ifndef TPV_MODEL_GPU_H
#define TPV_MODEL_GPU_H

#include <stdbool.h>

/* Slurm, CUDA and NVML each number GPUs differently, so the UUID is a GPU's only name. */
struct tpv_gpu {
    char uuid[64]; /* "GPU-..." or "MIG-..."; empty where there is no GPU */
    char pci[20];  /* "0000:9b:00.0" */
    char name[96];
};

static inline bool tpv_gpu_exists(const struct tpv_gpu *gpu)
{
    return gpu->uuid[0] || gpu->pci[0];
}

#endif

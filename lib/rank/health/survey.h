/* What NVML tells a rank before it touches its GPU, and the ceilings that active tests use.
 * Each call loads NVML if need be, and is safe from any thread. */
#ifndef TPV_RANK_HEALTH_SURVEY_H
#define TPV_RANK_HEALTH_SURVEY_H

#include "common/config/settings.h"
#include "common/model/gpu.h"

#define TPV_MAX_NODE_GPUS 128

struct tpv_gpu_list {
    int count;
    struct tpv_gpu gpus[TPV_MAX_NODE_GPUS];
    char doubt[256]; /* why these may not be the job's GPUs; empty where that is certain */
};

/* Only loads NVML, so that a thread can do it while CUDA starts. */
void tpv_survey_prepare(const struct tpv_settings *settings);

/* The job's GPUs on this node, from Slurm's and CUDA's variables and without libcuda. */
int tpv_survey_job_gpus(const struct tpv_settings *settings, struct tpv_gpu_list *list,
                        struct tpv_error *err);

/* -1 where the GPU must get passive checks only, since it is busy or shared with another job.
 * Called before any rank has a context. Without NVML only the job's variables decide. */
int tpv_survey_may_load(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                        struct tpv_error *why_not);

/* -1 where a foreign process stays on the GPU, unless the call above has already looked. */
int tpv_survey_leftovers(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                         struct tpv_error *why);

/* It waits for nothing, and what cannot be read stays empty. So do the links and the domain,
 * unless they are asked for. */
void tpv_survey_details(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                        bool with_links, struct tpv_gpu_details *out);

/* Given why CUDA did not start, adds the cause and the remedy if the machine's state shows them. */
void tpv_survey_explain_cuda(const struct tpv_settings *settings, struct tpv_error *err);

/* Whether NVML says that a hypervisor hands the GPU to this machine. */
bool tpv_survey_is_guest(const struct tpv_settings *settings, const struct tpv_gpu *gpu);

/* A figure that cannot be read is 0. */
struct tpv_ceilings {
    double memory_gbps;
    double pcie_gbps;   /* one way, at the link's maximum */
    double nvlink_gbps; /* one way, over all active links */
    int pcie_generation, pcie_max_generation, pcie_width, pcie_max_width; /* now, and at most */
    char handicap[160]; /* a set-up cause of slowness: MIG, a lowered power limit, pinned clocks */
    double c2c_gbps;    /* one way, where NVLink and not PCIe leads to the CPU */
};
void tpv_survey_ceilings(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                         struct tpv_ceilings *out);

/* One way over the NVLinks that lead from gpu to peer; 0 where none does. */
double tpv_survey_nvlink_gbps(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                              const struct tpv_gpu *peer);

struct tpv_load_sample {
    unsigned sm_mhz, max_sm_mhz, celsius, watts;
    uint64_t clock_reasons; /* NVML's bits */
};
bool tpv_survey_sample(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                       struct tpv_load_sample *out);

/* Describes ACS redirection and IOMMU translation above a GPU, which can swallow peer writes over
 * PCIe. False, with empty text, where there is neither or it cannot be read. */
bool tpv_survey_pcie_obstacles(const struct tpv_settings *settings, const struct tpv_gpu *gpu,
                               char *text, size_t size);

#endif

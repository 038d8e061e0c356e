/* Which of the node's cards are the job's. A GPU has up to four numbers:
 *
 *   NVML          by PCI address, among the GPUs that the process may open
 *   CUDA          fastest first, or by PCI address under CUDA_DEVICE_ORDER=PCI_BUS_ID
 *   /dev/nvidiaN  the minor number, which can change at a reboot
 *   Slurm         gres.conf sorted by device file, and then by the place of the -1 in Links, which
 *                 AutoDetect=nvml fills in NVML's order (_merge_system_gres_conf in gres_gpu.c)
 *
 * SLURM_JOB_GPUS and SLURM_STEP_GPUS always hold Slurm's. So does CUDA_VISIBLE_DEVICES, unless it
 * has UUIDs, as for MIG, or a task under ConstrainDevices=yes, where it counts those in view. A
 * prolog sees all GPUs, except under RunInJob with ConstrainDevices=yes. A job with shards or MPS
 * gets the index of the whole GPU, and only its tasks learn of shards. */
#ifndef TPV_RANK_HEALTH_IDENTITY_H
#define TPV_RANK_HEALTH_IDENTITY_H

#include "rank/health/gres.h"
#include "rank/health/snapshot.h"

/* What the job was told. A variable that is not set is NULL. */
struct tpv_grant {
    const char *visible; /* CUDA_VISIBLE_DEVICES */
    const char *slurm;   /* SLURM_STEP_GPUS, or else SLURM_JOB_GPUS */
    bool bus_order;      /* CUDA_DEVICE_ORDER=PCI_BUS_ID */
    bool prolog;
    bool in_step; /* in a step's cgroup, as even a prolog is with PrologFlags=RunInJob */
    struct tpv_gres gres;
};

/* One GPU of the job. */
struct tpv_choice {
    const struct tpv_card *card;         /* NULL: it has vanished from the node */
    const struct tpv_instance *instance; /* NULL: the whole card */
    char label[64];                      /* as the job's variable names it */
};

struct tpv_choices {
    int count;
    struct tpv_choice gpus[TPV_MAX_NODE_GPUS];
    char doubt[256];
};

/* A pure function. On success there is at least one choice, and none twice. */
int tpv_identity_choose(const struct tpv_inventory *inventory, const struct tpv_grant *grant,
                        struct tpv_choices *out, struct tpv_error *err);

/* The same, from this process's environment. */
int tpv_identity_of_job(const struct tpv_settings *settings, const struct tpv_inventory *inventory,
                        struct tpv_choices *out, struct tpv_error *err);

/* Whether the job has the card at that address for certain, told without NVML. */
bool tpv_identity_job_has(const struct tpv_settings *settings, const char *address);

#endif

/* Which of the node's cards are the job's. docs/gpu-identity.md gives the reasoning. */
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

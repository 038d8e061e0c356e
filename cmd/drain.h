/* Takes a node out of service, within the site's limit. */
#ifndef TPV_CMD_DRAIN_H
#define TPV_CMD_DRAIN_H

#include "common/slurmctl/slurm.h"

#define TPV_OUR_REASON "tp-validate:"

enum tpv_drained {
    TPV_DRAINED_NOW,
    TPV_DRAINED_BEFORE, /* the node already had a reason, which stays */
    TPV_DRAINED_TOO_MANY,
    TPV_DRAINED_NEEDLESS, /* it gets no jobs, or none with GPUs where only those would suffer */
};

struct tpv_drain {
    const char *node, *reason;
    int most; /* nodes that we may have drained in the last hour, and that are not powered down */
    bool only_with_gpus; /* in Slurm's eyes */
};

int tpv_drain(const struct tpv_slurm *slurm, const struct tpv_drain *drain,
              enum tpv_drained *outcome, struct tpv_error *err);

#endif

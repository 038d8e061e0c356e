/* What --prolog does about a hardware fault. */
#ifndef TPV_CLI_DRAIN_H
#define TPV_CLI_DRAIN_H

#include "cli/slurm.h"

enum tpv_drained {
    TPV_DRAINED_NOW,
    TPV_DRAINED_BEFORE, /* the node already had a reason, which stays */
    TPV_DRAINED_NOT,    /* too many nodes hold our reason */
};

/* Drains the node, unless that makes more than most nodes hold a reason of ours. */
int tpv_drain(const struct tpv_slurm *slurm, const char *node, const char *fault, int most,
              enum tpv_drained *outcome, struct tpv_error *err);

enum tpv_evicted {
    TPV_EVICTED_REQUEUED,
    TPV_EVICTED_CANCELLED,
    TPV_EVICTED_BARRED, /* cancelled, and none of it can start even if the prolog succeeds */
};

/* Takes the job off its nodes: requeues it if it can be, and cancels it otherwise. */
int tpv_evict(const struct tpv_slurm *slurm, const char *job_id, const char *why,
              enum tpv_evicted *outcome, struct tpv_error *err);

#endif

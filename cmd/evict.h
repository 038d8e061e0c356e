/* What root does to the job whose prolog has found a fault. */
#ifndef TPV_CMD_EVICT_H
#define TPV_CMD_EVICT_H

#include "common/slurmctl/slurm.h"

/* No field here is a user's text, and none is asked of Slurm together with one. */
struct tpv_running_job {
    unsigned id;
    char name[32]; /* as commands take it: a plain id can also mean a whole array */
    bool on_node;  /* false once it has ended or been requeued, as by another node's prolog */
    bool batch, requeueable, timed_out;
};

int tpv_running_job_load(const struct tpv_slurm *slurm, unsigned id, const char *node,
                         struct tpv_running_job *job, struct tpv_error *err);

/* Adds to the job's AdminComment, which its owner can read and cannot write. */
int tpv_running_job_annotate(const struct tpv_slurm *slurm, const struct tpv_running_job *job,
                             const char *note, struct tpv_error *err);

enum tpv_evicted {
    TPV_EVICTED_REQUEUED,
    TPV_EVICTED_CANCELLED,
    TPV_EVICTED_BARRED, /* cancelled, and none of it can start even if the prolog succeeds */
};

/* Takes the job off the node: requeues it if it can be, and cancels it otherwise. A node that stays
 * in service is added to those that the job excludes. */
int tpv_evict(const struct tpv_slurm *slurm, const struct tpv_running_job *job, const char *node,
              bool in_service, const char *why, enum tpv_evicted *outcome, struct tpv_error *err);

#endif

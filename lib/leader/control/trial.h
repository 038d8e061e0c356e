#ifndef TPV_CONTROL_TRIAL_H
#define TPV_CONTROL_TRIAL_H

#include "common/model/job.h"

/* A job's run_trials, through its hub. Trials that end badly after the job was suspended run again,
 * since GPUs and NCCL count that time. */
int tpv_trials_run(struct tpv_job *job, struct tpv_trial *trials, int count, double patience,
                   struct tpv_error *err);

#endif

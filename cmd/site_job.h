/* A validation of whole nodes, as a job that this command waits for. */
#ifndef TPV_CMD_SITE_JOB_H
#define TPV_CMD_SITE_JOB_H

#include "cmd/subcommand.h"
#include "common/slurmctl/slurm.h"

/* It runs at level deep unless the call's options say otherwise, and shows srun's standard error.
 * placing holds srun's options for where it runs. Returns the report, or NULL. */
json_t *tpv_site_job_run(const struct tpv_call *call, const struct tpv_slurm *slurm,
                         const struct tpv_strings *placing, struct tpv_error *err);

#endif

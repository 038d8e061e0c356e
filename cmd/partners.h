/* A fault between nodes shows in no test of one node. So root sends a job of its own there. */
#ifndef TPV_CMD_PARTNERS_H
#define TPV_CMD_PARTNERS_H

#include "common/config/settings.h"
#include "common/slurmctl/slurm.h"

/* With fewer, a node cannot be told from its link. */
#define TPV_NODES_TO_CONVICT 3

/* The node's partition that has most nodes with GPUs in service. Returns how many, or -1. */
int tpv_partition_of(const struct tpv_slurm *slurm, const char *node,
                     char name[static TPV_MAX_NAME], struct tpv_error *err);

/* Leaves only the variables that such a job needs. culprit is the value for TPV_ENV_SITE_JOB. */
void tpv_site_job_variables(const char *culprit);

/* In an epilog. The job drains this node if it finds it at fault. */
void tpv_partners_ask(const struct tpv_settings *settings, double deadline);

#endif

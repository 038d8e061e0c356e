/* Keeps a job off the nodes that its gate has dropped: in its variables, and in each srun. */
#ifndef TPV_PLUGIN_STEER_H
#define TPV_PLUGIN_STEER_H

#include "plugin/gate.h"

/* JOB NODES, since a job's variables also reach the jobs that it submits. */
#define TPV_ENV_DROPPED "SLURM_TP_VALIDATE_DROPPED"

void tpv_steer_variables(const struct tpv_task_variables *variables,
                         const struct tpv_passage *passage);

/* The dropped nodes that Slurm still counts as those of the job around this process, or NULL. */
const char *tpv_steer_dropped(void);

/* In srun, whose program starts at that word: starts it afresh with those nodes excluded. */
void tpv_steer_srun(const struct tpv_strings *line, int program);

#endif

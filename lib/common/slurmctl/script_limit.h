/* How long Slurm lets a prolog or an epilog run. */
#ifndef TPV_SLURMCTL_SCRIPT_LIMIT_H
#define TPV_SLURMCTL_SCRIPT_LIMIT_H

#include "common/config/settings.h"

/* Seconds until slurmd drains the node; INFINITY without a limit. It comes from the file that
 * SLURM_CONF names, since slurmctld may not be answering. */
double tpv_script_limit(enum tpv_when when);

/* Seconds until an srun whose launch waits for the prolog gives up; INFINITY where none waits. */
double tpv_launch_limit(void);

/* How much of either the script which started this process has used. */
double tpv_script_age(void);

#endif

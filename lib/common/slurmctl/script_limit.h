/* How long slurmd lets a prolog or an epilog run before it drains the node. */
#ifndef TPV_SLURMCTL_SCRIPT_LIMIT_H
#define TPV_SLURMCTL_SCRIPT_LIMIT_H

#include "common/config/settings.h"

/* In seconds; INFINITY without a limit. It comes from the file that SLURM_CONF names, since
 * slurmctld may not be answering. */
double tpv_script_limit(enum tpv_when when);

/* How much of that the script which started this process has used. */
double tpv_script_age(void);

#endif

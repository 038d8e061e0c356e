/* --after for a batch script. The job lives until slurmstepd's hook for the script's end returns.
 */
#ifndef TPV_PLUGIN_BATCH_AFTER_H
#define TPV_PLUGIN_BATCH_AFTER_H

#include "plugin/cgroups.h"
#include "plugin/gate.h"

#include <slurm/spank.h>

/* As the batch step's slurmstepd starts. */
void tpv_batch_after_open(void);

/* In the task's standby, as root, with the task's cgroups. */
void tpv_batch_after_confine(const struct tpv_cgroups *cgroups);

/* Then in the task, once a verdict has let the script start. */
void tpv_batch_after_prepare(const struct tpv_passage *passage);

/* In slurmstepd, as root, with the script's wait status. */
void tpv_batch_after_run(spank_t spank, const struct tpv_site *site, int ending);

#endif

/* A plugin that is listed before ours, as pyxis may be, can move a batch job's task into a
 * container before our hook runs in it. There the gate would find neither Slurm nor its own files.
 * So a copy of the task stands by outside. */
#ifndef TPV_PLUGIN_STANDBY_H
#define TPV_PLUGIN_STANDBY_H

#include <slurm/spank.h>

/* In the task, while it is still root. The copy becomes the job's user before any work. */
void tpv_standby_start(spank_t spank, int (*work)(spank_t spank));

/* In the same task, as the user: has the work done here, or by the copy if the task has been moved.
 * Returns its status. */
int tpv_standby_run(spank_t spank, int (*work)(spank_t spank));

#endif

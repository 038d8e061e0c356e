/* How a validation's lines reach this node's slurmd log: from the validating step's tasks, else in
 * a note that a later step carries, else from the job's epilog. */
#ifndef TPV_PLUGIN_STEP_LOG_H
#define TPV_PLUGIN_STEP_LOG_H

#include "common/handoff/site.h"

#include <slurm/spank.h>

/* Before any step's tasks start: logs the note that it carries for this node, if any. */
void tpv_step_log_note(spank_t spank);

/* As the validating step's slurmstepd starts, and then in each of its tasks. */
void tpv_step_log_open(spank_t spank, const struct tpv_site *site);
void tpv_step_log_lend(spank_t spank);

/* After each task of any step, as root. */
void tpv_step_log_task_ended(spank_t spank, const struct tpv_site *site);

#endif

/* A task of the user's, on its node, while it waits for the verdict. */
#ifndef TPV_PLUGIN_HELD_TASK_H
#define TPV_PLUGIN_HELD_TASK_H

#include "common/handoff/hold.h"

#include <slurm/spank.h>

struct tpv_task_variables tpv_variables_of_task(spank_t spank);

/* Before any plugin can have moved the task into a container. */
void tpv_held_task_prepare(spank_t spank);

/* Returns once the program may start. A task that is to wait in its container returns at once, and
 * runs tpv-enter in place of the program. */
void tpv_held_task_wait(spank_t spank);

#endif

/* The command as a task of the plugin's validating step. */
#ifndef TPV_CMD_GATE_TASK_H
#define TPV_CMD_GATE_TASK_H

#include "tpvalidate.h"

/* Validates, and tells the plugin. The verdict travels as text, so the exit status stays 0 and srun
 * has nothing to complain of. */
int tpv_gate_task_run(tpv_config *config, int argc, const char *const argv[]);

#endif

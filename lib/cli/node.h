/* The command as it acts for a node: --prolog. */
#ifndef TPV_CLI_NODE_H
#define TPV_CLI_NODE_H

#include "tpvalidate.h"

#include <stdbool.h>

/* Whether slurmd started this for a job that has no GPU on the node. */
bool tpv_node_job_lacks_gpus(void);

/* Before a job's GPUs are tested: waits for a health check that is using them. */
void tpv_node_await_health_check(void);

/* Acts on the verdict, says what it did on standard error, and returns the exit status. */
int tpv_node_act(tpv_config *config, tpv_report *report);

#endif

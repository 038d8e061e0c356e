/* The command as it tests a node for the site: --prolog. */
#ifndef TPV_CLI_NODE_H
#define TPV_CLI_NODE_H

#include "config/config.h"

/* What slurmd, or our script, says that this run is. */
enum tpv_when tpv_node_occasion(void);

/* Tests the node, has show print the report, acts on it, and returns the exit status: all before
 * slurmd's limit. */
int tpv_node_run(tpv_config *config, void (*show)(tpv_config *config, const tpv_report *report));

#endif

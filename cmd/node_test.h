/* The command as it tests a node for the site: --prolog. */
#ifndef TPV_CMD_NODE_TEST_H
#define TPV_CMD_NODE_TEST_H

#include "common/config/settings.h"
#include "tpvalidate.h"

/* What slurmd, or our script, says that this run is. */
enum tpv_when tpv_node_occasion(void);

/* Tests the node, has show print the report, acts on it, and returns the exit status: all before
 * slurmd's limit. */
int tpv_node_test_run(tpv_config *config,
                      void (*show)(tpv_config *config, const tpv_report *report));

/* In place of that, for a configuration that has been refused. */
void tpv_node_test_refused(tpv_config *config);

#endif

/* Brings a gate's decision to the nodes. */
#ifndef TPV_PLUGIN_OUTCOME_H
#define TPV_PLUGIN_OUTCOME_H

#include "plugin/gate.h"

/* Has the user's tasks start the program, for status 0, or exit with the status. Gets the summary
 * into the slurmd logs that lack it, and a bad verdict into the job's accounting. */
void tpv_outcome_deliver(struct tpv_gate *gate, int status);

#endif

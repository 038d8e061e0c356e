/* --spares: the gate chooses the job's nodes from among those that it was given. */
#ifndef TPV_PLUGIN_SPARES_H
#define TPV_PLUGIN_SPARES_H

#include "plugin/gate.h"

#define TPV_TOO_MANY_SPARES                                                                        \
    TPV_LOG_PREFIX "--spares=%d leaves none of the job's %ld nodes. Ask for the nodes that it "    \
                   "needs, and for the spares as well.\n"

/* Validates just the nodes that the job will use, and again with spares in place of any culprits.
 * -1, after telling the user, where the job has too few nodes. */
int tpv_spares_validate(struct tpv_gate *gate);

/* Once the gate's steps have ended: gives the other nodes back, where that is safe. */
void tpv_spares_release(struct tpv_gate *gate);

#endif

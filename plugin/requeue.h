/* --on-fail=requeue */
#ifndef TPV_PLUGIN_REQUEUE_H
#define TPV_PLUGIN_REQUEUE_H

#include "plugin/gate.h"

/* Sends a batch job back to the queue with the culprits excluded, or tells the user why not. */
void tpv_requeue(struct tpv_gate *gate);

#endif

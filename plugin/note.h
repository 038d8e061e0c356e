/* Every node logs a summary, also where no task of ours lived to write one. */
#ifndef TPV_PLUGIN_NOTE_H
#define TPV_PLUGIN_NOTE_H

#include "plugin/gate.h"

/* Gets the listener's lines into the slurmd logs that lack them. */
void tpv_note_spread(const struct tpv_gate *gate);

#endif

/* A task's end of common/handoff/protocol.h. */
#ifndef TPV_CMD_PLUGIN_LINK_H
#define TPV_CMD_PLUGIN_LINK_H

#include "tpvalidate.h"

/* Sends each line of the text to the plugin. */
void tpv_say(const char *kind, const char *text);

/* Returns the text of the plugin's next line of that kind, which lasts until the next call. NULL at
 * the deadline, or once the plugin has nothing more to say. */
const char *tpv_await(const char *kind, double deadline);

/* For a Slurm without PMIx: the leader's address goes through srun's output and input. */
const tpv_bootstrap *tpv_srun_bootstrap(void);

#endif

/* The gate before a batch script. It runs in the task that is about to become the script. */
#ifndef TPV_PLUGIN_BATCH_H
#define TPV_PLUGIN_BATCH_H

#include "plugin/request.h"

#include <slurm/spank.h>

/* While the task is still root, and no plugin has moved it. */
void tpv_batch_prepare(spank_t spank, const struct tpv_site *site, struct tpv_user_options *user);

/* As the user. Exits where the script may not start. */
void tpv_batch_start(spank_t spank);

#endif

/* How long the plugin's prolog may take, and who has to wait for it. */
#ifndef TPV_PLUGIN_PROLOG_TIME_H
#define TPV_PLUGIN_PROLOG_TIME_H

#include "common/config/settings.h"
#include "common/handoff/site.h"

/* The command may test three times over, and wait for a health check and for Slurm. */
double tpv_prolog_limit(const struct tpv_settings *settings);

/* By the site's file as this host has it; 0 without prolog=on. */
double tpv_prolog_seconds(const struct tpv_site *site);

/* In srun, before the launch. Without PrologFlags=Alloc,DeferBatch a launch may reach a node during
 * its prolog. slurmd then answers only afterwards, and srun would by default give up after 20 s. */
void tpv_prolog_make_srun_wait(const struct tpv_site *site);

#endif

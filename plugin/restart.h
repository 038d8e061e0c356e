/* A plugin cannot change the options of srun or salloc, but it can start them afresh. */
#ifndef TPV_PLUGIN_RESTART_H
#define TPV_PLUGIN_RESTART_H

#include "common/base/strings.h"

/* Keeps the variables as they are before the command or the plugin changes them. */
void tpv_restart_prepare(void);

/* Puts those back in force. */
void tpv_restart_variables(void);

/* With those, one more, and this command line. Returns only if it fails. */
void tpv_restart(const struct tpv_strings *line, const char *variable);

#endif

#ifndef TPV_CONFIG_HELP_H
#define TPV_CONFIG_HELP_H

#include <stdio.h>

/* Writes the whole of --help. */
void tpv_config_help(FILE *out);

#endif

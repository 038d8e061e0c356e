/* Lists of nodes. Slurm itself reads the bracketed form. */
#ifndef TPV_PLUGIN_HOSTS_H
#define TPV_PLUGIN_HOSTS_H

#include "common/base/strings.h"

/* Adds each name of "n[1-3],login", and none for NULL. */
void tpv_hosts_expand(struct tpv_strings *names, const char *list);

/* The index of that name, or -1. */
int tpv_hosts_find(const struct tpv_strings *names, const char *name);

/* Whether any node of the list is among the names. */
bool tpv_hosts_overlap(const struct tpv_strings *names, const char *list);

bool tpv_hosts_include(const char *list, const char *name);

#endif

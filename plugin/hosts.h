/* Lists of nodes. Slurm itself reads the bracketed form. */
#ifndef TPV_PLUGIN_HOSTS_H
#define TPV_PLUGIN_HOSTS_H

#include "cli/fields.h"
#include "plugin/words.h"

/* Adds each name of "n[1-3],login". */
void tpv_hosts_expand(struct tpv_words *names, struct tpv_field list);

/* The index of that name, or -1. */
int tpv_hosts_find(const struct tpv_words *names, const char *name);

/* Whether any node of the list is among the names. */
bool tpv_hosts_overlap(const struct tpv_words *names, struct tpv_field list);

#endif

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

/* Adds those of from that are not among less; takes these out; and does so with a list's. */
void tpv_hosts_add_missing(struct tpv_strings *to, const struct tpv_strings *from,
                           const struct tpv_strings *less);
void tpv_hosts_remove(struct tpv_strings *from, const struct tpv_strings *these);
void tpv_hosts_drop(struct tpv_strings *from, const char *list);

/* Appends the bracketed form. A list that does not fit keeps its first names whole. */
void tpv_hosts_append(char *out, size_t size, const struct tpv_strings *names);

/* A number for each node, from text such as "2(x3),1" or NULL. One that it does not cover gets 1.
 */
void tpv_counts_read(const char *text, int *counts, int nodes);

#endif

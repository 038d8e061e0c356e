#include "plugin/hosts.h"

#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>

/* The lists are held as void *, since the name of their type changed in Slurm 23.11. */

void tpv_hosts_expand(struct tpv_strings *names, const char *list)
{
    void *hosts = slurm_hostlist_create(list ? list : "");

    for (char *name; hosts && (name = slurm_hostlist_shift(hosts)); free(name))
        tpv_strings_add(names, "%s", name);
    if (hosts)
        slurm_hostlist_destroy(hosts);
    else
        names->incomplete = true;
}

int tpv_hosts_find(const struct tpv_strings *names, const char *name)
{
    for (int i = 0; i < names->count; i++)
        if (strcmp(names->list[i], name) == 0)
            return i;
    return -1;
}

bool tpv_hosts_overlap(const struct tpv_strings *names, const char *list)
{
    struct tpv_strings others = { 0 };
    bool found = false;

    tpv_hosts_expand(&others, list);
    for (int i = 0; i < others.count && !found; i++)
        found = tpv_hosts_find(names, others.list[i]) >= 0;
    tpv_strings_clear(&others);
    return found;
}

bool tpv_hosts_include(const char *list, const char *name)
{
    const struct tpv_strings one = { &name, .count = 1 };

    return tpv_hosts_overlap(&one, list);
}

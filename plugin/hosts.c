#include "plugin/hosts.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"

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

void tpv_hosts_add_missing(struct tpv_strings *to, const struct tpv_strings *from,
                           const struct tpv_strings *less)
{
    for (int i = 0; i < from->count; i++)
        if (tpv_hosts_find(less, from->list[i]) < 0)
            tpv_strings_add(to, "%s", from->list[i]);
}

void tpv_hosts_remove(struct tpv_strings *from, const struct tpv_strings *these)
{
    struct tpv_strings rest = { .incomplete = from->incomplete || these->incomplete };

    tpv_hosts_add_missing(&rest, from, these);
    tpv_strings_clear(from);
    *from = rest;
}

void tpv_hosts_drop(struct tpv_strings *from, const char *list)
{
    struct tpv_strings these = { 0 };

    tpv_hosts_expand(&these, list);
    tpv_hosts_remove(from, &these);
    tpv_strings_clear(&these);
}

void tpv_hosts_append(char *out, size_t size, const struct tpv_strings *names)
{
    for (size_t count = (size_t)names->count; count > 0; count /= 2) {
        char *list = tpv_hostlist(names->list, count);
        const bool fits = list && strlen(out) + strlen(list) < size;

        if (fits)
            tpv_text_append(out, size, "%s", list);
        free(list);
        if (fits)
            return;
    }
}

void tpv_counts_read(const char *text, int *counts, int nodes)
{
    long count = 1, repeats = 0;

    for (int node = 0; node < nodes; node++, repeats--) {
        if (repeats <= 0 && text) {
            char *end;

            count = strtol(text, &end, 10);
            repeats = strncmp(end, "(x", 2) == 0 ? strtol(end + 2, &end, 10) : 1;
            text = end + strspn(end, "),");
        }
        counts[node] = (int)TPV_MAX(1, TPV_MIN(count, UINT16_MAX));
    }
}

#include "plugin/tres.h"

#include "common/base/util.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COUNT 100000000L

static bool skip(const char **text, const char *start)
{
    const bool found = strncmp(*text, start, strlen(start)) == 0;

    *text += found ? strlen(start) : 0;
    return found;
}

/* Commas within brackets separate no items. */
static const char *next_item(const char *item)
{
    for (int depth = 0; *item; item++) {
        depth += (*item == '(') - (*item == ')');
        if (*item == ',' && depth <= 0)
            return item + 1;
    }
    return NULL;
}

/* The count stands last, before any brackets; without device files it is "(CNT:2)". */
static long item_gpus(const char *item)
{
    long count = 1;

    if (!skip(&item, "gres:"))
        skip(&item, "gres/");
    if (!skip(&item, "gpu") || !strchr(":=(,", *item))
        return 0;
    while (*item == ':' || *item == '=') {
        const size_t length = strcspn(++item, ":=(,");

        count = strspn(item, "0123456789") >= length ? strtol(item, NULL, 10) : 1;
        item += length;
    }
    if (skip(&item, "(CNT:"))
        count = strtol(item, NULL, 10);
    return TPV_MIN(TPV_MAX(count, 0), MAX_COUNT);
}

int tpv_tres_gpus(const char *list)
{
    long gpus = 0;

    for (; list; list = next_item(list))
        gpus = TPV_MIN(gpus + item_gpus(list), MAX_COUNT);
    return (int)gpus;
}

double tpv_tres_memory(const char *list)
{
    static const char units[] = "MGTP";
    char *unit;

    while (list && !skip(&list, "mem="))
        list = next_item(list);
    if (!list)
        return 0;

    const double amount = strtod(list, &unit);
    const char *known = *unit ? strchr(units, *unit) : NULL;
    return known ? amount * (double)(1L << 10 * (known - units)) : amount;
}

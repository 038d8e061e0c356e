#include "common/catalog/checks.h"

#include <string.h>

const struct tpv_catalog_entry tpv_catalog[TPV_CHECK_COUNT] = {
#define TPV_CHECK(symbol, name, level, kind, role, summary) { name, level, kind, role, summary },
#include "common/catalog/checks.def"
#undef TPV_CHECK
};

_Static_assert(TPV_CHECK_COUNT < 8 * sizeof(tpv_check_set), "too many checks for a set");

int tpv_catalog_find(const char *name)
{
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if (strcmp(name, tpv_catalog[i].name) == 0)
            return i;
    return -1;
}

int tpv_catalog_with_role(enum tpv_check_role role)
{
    int index = 0;

    while (index < TPV_CHECK_COUNT - 1 && tpv_catalog[index].role != role)
        index++;
    return index;
}

const char *tpv_catalog_name(int index)
{
    return index < 0 ? "launch" : tpv_catalog[index].name;
}

tpv_check_set tpv_catalog_of_level(enum tpv_level level)
{
    tpv_check_set set = 0;

    if (level == TPV_READ_ONLY)
        return tpv_catalog_of_kind(TPV_PASSIVE);
    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if (tpv_catalog[i].level <= level)
            set |= TPV_CHECK_BIT(i);
    return set;
}

tpv_check_set tpv_catalog_of_kind(enum tpv_check_kind kind)
{
    tpv_check_set set = 0;

    for (int i = 0; i < TPV_CHECK_COUNT; i++)
        if (tpv_catalog[i].kind == kind)
            set |= TPV_CHECK_BIT(i);
    return set;
}

const char *tpv_level_name(enum tpv_level level)
{
    static const char *const names[] = { "quick", "standard", "deep", "passive" };

    return names[level];
}

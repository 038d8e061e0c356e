#include "common/catalog/checks.h"

#include "common/base/util.h"

#include <string.h>

const struct tpv_catalog_entry tpv_catalog[] = {
#define TPV_CHECK(symbol, name, level, kind, summary) { name, level, kind, summary },
#include "common/catalog/checks.def"
#undef TPV_CHECK
};

const int tpv_catalog_size = TPV_COUNT(tpv_catalog);

_Static_assert(TPV_COUNT(tpv_catalog) < 8 * sizeof(tpv_check_set), "too many checks for a set");

int tpv_catalog_find(const char *name)
{
    for (int i = 0; i < tpv_catalog_size; i++)
        if (strcmp(name, tpv_catalog[i].name) == 0)
            return i;
    return -1;
}

tpv_check_set tpv_catalog_of_level(enum tpv_level level)
{
    tpv_check_set set = 0;

    for (int i = 0; i < tpv_catalog_size; i++)
        if (tpv_catalog[i].level <= level)
            set |= TPV_CHECK_BIT(i);
    return set;
}

tpv_check_set tpv_catalog_of_kind(enum tpv_check_kind kind)
{
    tpv_check_set set = 0;

    for (int i = 0; i < tpv_catalog_size; i++)
        if (tpv_catalog[i].kind == kind)
            set |= TPV_CHECK_BIT(i);
    return set;
}

const char *tpv_level_name(enum tpv_level level)
{
    static const char *const names[] = { "quick", "standard", "deep" };

    return names[level];
}

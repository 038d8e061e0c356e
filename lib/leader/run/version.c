/* What the library says of itself. */
#include "common/catalog/checks.h"
#include "tpvalidate.h"

const char *tpv_version(void)
{
    return PACKAGE_VERSION;
}

const char *tpv_check_name(size_t index)
{
    return index < (size_t)TPV_CHECK_COUNT ? tpv_catalog[index].name : NULL;
}

const char *tpv_check_level(size_t index)
{
    return index < (size_t)TPV_CHECK_COUNT ? tpv_level_name(tpv_catalog[index].level) : NULL;
}

const char *tpv_check_summary(size_t index)
{
    return index < (size_t)TPV_CHECK_COUNT ? tpv_catalog[index].summary : NULL;
}

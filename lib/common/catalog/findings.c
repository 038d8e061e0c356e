#include "common/catalog/findings.h"

#include "common/base/util.h"

#include <string.h>

static const struct {
    const char *name;
    unsigned traits;
} findings[] = {
    { "", 0 },
#define TPV_FINDING(symbol, id, traits) { id, traits },
#include "common/catalog/findings.def"
#undef TPV_FINDING
};

const char *tpv_id_name(enum tpv_id id)
{
    return findings[id].name;
}

enum tpv_id tpv_id_from_name(const char *name)
{
    for (size_t id = 0; name && id < TPV_COUNT(findings); id++)
        if (strcmp(name, findings[id].name) == 0)
            return (enum tpv_id)id;
    return TPV_ID_NONE;
}

unsigned tpv_id_traits(enum tpv_id id)
{
    return findings[id].traits;
}

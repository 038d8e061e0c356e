#include "common/catalog/findings.h"

#include <string.h>

#define BOOTING TPV_TRAIT_BOOTING
#define UNDER_WAY TPV_TRAIT_UNDER_WAY
#define JOBS_OWN TPV_TRAIT_JOBS_OWN
#define COMPARES TPV_TRAIT_COMPARES
#define RETRIED TPV_TRAIT_RETRIED

const struct tpv_id_entry tpv_ids[TPV_ID_COUNT] = {
    { "", TPV_FAIL, TPV_DRAINS_NEVER, 0, "", "" },
#define FINDING(symbol, id, verdict, drains, traits, meaning, remedy)                              \
    { id, TPV_##verdict, TPV_DRAINS_##drains, traits, meaning, remedy },
#include "common/catalog/findings.def"
#undef FINDING
};

enum tpv_id tpv_id_from_name(const char *name)
{
    for (enum tpv_id id = 0; name && id < TPV_ID_COUNT; id++)
        if (strcmp(name, tpv_ids[id].name) == 0)
            return id;
    return TPV_ID_NONE;
}

bool tpv_id_proves_fault(enum tpv_id id, enum tpv_verdict verdict)
{
    return tpv_ids[id].drains == TPV_DRAINS_ALWAYS ||
           (tpv_ids[id].drains == TPV_DRAINS_IF_HARDWARE && verdict == TPV_HARDWARE);
}

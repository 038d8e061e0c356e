#include "common/model/nccl_settings.h"

#include "common/base/pool.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const struct tpv_nccl_setting *tpv_nccl_setting(struct tpv_nccl_settings settings, const char *name)
{
    TPV_FOR (setting, settings)
        if (strcmp(setting->name, name) == 0)
            return setting;
    return NULL;
}

const char *tpv_nccl_value(struct tpv_nccl_settings settings, const char *name)
{
    const struct tpv_nccl_setting *setting = tpv_nccl_setting(settings, name);

    return setting ? setting->value : "";
}

long tpv_nccl_number(struct tpv_nccl_settings settings, const char *name, long unset)
{
    const char *value = tpv_nccl_value(settings, name);

    return *value ? strtol(value, NULL, 0) : unset;
}

bool tpv_nccl_avoids_rdma(struct tpv_nccl_settings settings)
{
    return tpv_nccl_number(settings, "NCCL_IB_DISABLE", 0) != 0 ||
           strcasecmp(tpv_nccl_value(settings, "NCCL_NET"), "Socket") == 0;
}

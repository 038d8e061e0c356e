/* NCCL's settings, as it would read them. */
#ifndef TPV_RANK_HEALTH_NCCL_CONF_H
#define TPV_RANK_HEALTH_NCCL_CONF_H

#include "common/config/settings.h"
#include "common/model/json.h"

/* {name: value} from the user's nccl.conf and then the system's. The caller owns it. */
json_t *tpv_nccl_conf_read(const struct tpv_settings *settings);

/* The environment's value, else the files', else "". It lasts as long as conf. */
const char *tpv_nccl_setting(const json_t *conf, const char *name);

#endif

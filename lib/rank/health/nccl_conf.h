/* Reads NCCL's settings as NCCL would. Nothing else in a rank looks them up. */
#ifndef TPV_RANK_HEALTH_NCCL_CONF_H
#define TPV_RANK_HEALTH_NCCL_CONF_H

#include "common/base/pool.h"
#include "common/model/nccl_settings.h"

/* From the environment, then the user's nccl.conf, then the system's. It leaves out what only
 * steers NCCL's log, and what the rank itself always sets. */
struct tpv_nccl_settings tpv_nccl_settings_read(struct tpv_pool *pool, const char *sysroot);

/* Those that it leaves out. */
struct tpv_nccl_settings tpv_nccl_remarks_read(struct tpv_pool *pool, const char *sysroot);

#endif

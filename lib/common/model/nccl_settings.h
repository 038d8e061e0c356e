/* NCCL's settings in one rank's process, from every source. */
#ifndef TPV_MODEL_NCCL_SETTINGS_H
#define TPV_MODEL_NCCL_SETTINGS_H

#include <stdbool.h>

struct tpv_nccl_setting {
    const char *name, *value;
    bool in_file; /* from nccl.conf, which the environment would beat */
};

struct tpv_nccl_settings {
    struct tpv_nccl_setting *at;
    int count;
};

/* NULL where it is unset. */
const struct tpv_nccl_setting *tpv_nccl_setting(struct tpv_nccl_settings settings,
                                                const char *name);

/* "" where it is unset. */
const char *tpv_nccl_value(struct tpv_nccl_settings settings, const char *name);

/* As NCCL reads a number. */
long tpv_nccl_number(struct tpv_nccl_settings settings, const char *name, long unset);

/* Whether they tell NCCL to use sockets between nodes. */
bool tpv_nccl_avoids_rdma(struct tpv_nccl_settings settings);

#endif

/* A rank's first step: finding its GPU and its libraries, without creating a context. */
#ifndef TPV_RANK_STARTUP_H
#define TPV_RANK_STARTUP_H

#include "common/net/messages.h"

struct tpv_found_gpu {
    struct tpv_gpu gpu;
    int ordinal; /* for tpv_device_open */
};

/* Returns the facts of struct tpv_member. Beyond those, `restricted` holds the error that leaves
 * the rank passive checks only, and `no_nccl` the one that rules out collectives. */
json_t *tpv_startup(const struct tpv_start *start, struct tpv_found_gpu *out);

#endif

/* A rank's first step: finding its GPU and its libraries, without creating a context. */
#ifndef TPV_RANK_STARTUP_H
#define TPV_RANK_STARTUP_H

#include "common/net/messages.h"

struct tpv_startup {
    struct tpv_facts facts;
    int ordinal; /* for tpv_device_open */

    /* What the facts point to. */
    struct tpv_pool pool;
    struct tpv_error restricted, no_nccl;
};

void tpv_rank_start_up(const struct tpv_start *start, struct tpv_startup *out);

#endif

/* Which path a failure needs, and so which setting works round it. */
#ifndef TPV_DIAGNOSE_DETOUR_H
#define TPV_DIAGNOSE_DETOUR_H

#include "diagnose/inquiry.h"

struct tpv_detour {
    enum {
        TPV_DETOUR_UNTRIED,
        TPV_DETOUR_NONE,
        TPV_DETOUR_DEFAULTS, /* the job's own NCCL settings are at fault */
        TPV_DETOUR_NO_PEER_ACCESS,
        TPV_DETOUR_NO_NVLS,
        TPV_DETOUR_NO_INFINIBAND,
    } kind;
    char setting[300]; /* "with NCCL_P2P_DISABLE=1", or "without NCCL_ALGO" */
};

/* Retests each failing group, all at once where they are disjoint. Fills one detour for each. */
void tpv_detours_find(struct tpv_inquiry *inquiry, const struct tpv_group *const *groups, int count,
                      struct tpv_detour *out);

#endif

/* Which path a failure needs, and so which setting works round it. */
#ifndef TPV_DIAGNOSE_WORKAROUND_H
#define TPV_DIAGNOSE_WORKAROUND_H

#include "leader/diagnose/retest.h"

struct tpv_workaround {
    enum {
        TPV_WORKAROUND_UNTRIED,
        TPV_WORKAROUND_NONE,
        TPV_WORKAROUND_DEFAULTS, /* the job's own NCCL settings are at fault */
        TPV_WORKAROUND_NO_PEER_ACCESS,
        TPV_WORKAROUND_NO_NVLS,
        TPV_WORKAROUND_NO_INFINIBAND,
    } kind;
    char setting[300]; /* "with NCCL_P2P_DISABLE=1", or "without NCCL_ALGO" */
};

/* Retests each failing group, all at once where they are disjoint. Fills one workaround for each.
 */
void tpv_workarounds_find(struct tpv_retests *retests, const struct tpv_group *const *groups,
                          int count, struct tpv_workaround *out);

#endif

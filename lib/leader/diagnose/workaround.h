/* Which setting or path a failure needs, and so what works round it. */
#ifndef TPV_DIAGNOSE_WORKAROUND_H
#define TPV_DIAGNOSE_WORKAROUND_H

#include "leader/diagnose/retest.h"

struct tpv_workaround {
    enum {
        TPV_WORKAROUND_UNTRIED,    /* time ran out */
        TPV_WORKAROUND_NONE,       /* it fails whatever is changed, and with the whole patience */
        TPV_WORKAROUND_UNREPEATED, /* with that patience it passes unchanged */
        TPV_WORKAROUND_SETTINGS,   /* the job's own are at fault */
        TPV_WORKAROUND_PATH,
    } kind;
    enum tpv_id cause; /* see struct tpv_change */
    bool peer_access;  /* that is the path */
    char setting[300]; /* "with NCCL_P2P_DISABLE=1", or "without NCCL_ALGO" */
};

/* Retests each failing group, all at once where they are disjoint. Fills one workaround for each.
 */
void tpv_workarounds_find(struct tpv_retests *retests, const struct tpv_group *const *groups,
                          int count, struct tpv_workaround *out);

#endif

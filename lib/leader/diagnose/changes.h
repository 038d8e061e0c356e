/* The changes that a retest can make to NCCL: one of the job's settings less, or one path off. */
#ifndef TPV_DIAGNOSE_CHANGES_H
#define TPV_DIAGNOSE_CHANGES_H

#include "leader/diagnose/retest.h"

#define TPV_MAX_CHANGES 64
#define TPV_NO_PEER_ACCESS "NCCL_P2P_DISABLE=1"

struct tpv_change {
    char text[96]; /* as a trial's environment takes it */

    /* For a path: the service or software that is at fault where turning it off helps. It is
     * TPV_ID_NONE where that could as well lead round broken hardware. */
    enum tpv_id cause;
};

struct tpv_changes {
    struct tpv_change at[TPV_MAX_CHANGES];
    int count;
};

/* Each of the group's own settings undone, be it from the environment or from nccl.conf. */
void tpv_changes_undo_settings(const struct tpv_retests *retests, const struct tpv_group *group,
                               struct tpv_changes *out);

/* Each path that the group could use turned off, the least drastic first. */
void tpv_changes_close_paths(const struct tpv_retests *retests, const struct tpv_group *group,
                             struct tpv_changes *out);

#endif

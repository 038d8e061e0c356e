/* How the tasks of a job step find their leader.
 *
 * Only the leader's endpoint travels, and each task fetches it by itself: a fence would never end
 * if one task were missing, and so could not say which. */
#ifndef TPV_CONTROL_LAUNCHER_H
#define TPV_CONTROL_LAUNCHER_H

#include "common/net/tcp.h"

struct tpv_place {
    int rank, size, local_rank;
};

struct tpv_launcher {
    const char *name; /* the report's bootstrap */
    int (*join)(struct tpv_place *out, double deadline, struct tpv_error *err);

    /* The launcher's name for a rank's node; "" where it has none. */
    void (*node_of)(int rank, char *out, size_t size);

    /* An endpoint without a port says that the leader has given up, and tells the user why itself.
     */
    int (*publish)(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err);
    int (*lookup)(struct tpv_endpoint *leader, double deadline, struct tpv_error *err);

    /* As early as possible: Slurm kills the whole step when a task dies while it is inside PMIx. */
    void (*leave)(void);
};

/* Its library is loaded by join. */
extern const struct tpv_launcher tpv_launcher_pmix;

/* Stands for the caller's own way, on this thread. */
struct tpv_bootstrap;
const struct tpv_launcher *tpv_launcher_of_caller(const struct tpv_bootstrap *bootstrap);

#endif

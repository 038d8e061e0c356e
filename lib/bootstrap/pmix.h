/* How the tasks of a job step find their leader.
 *
 * Only the leader's endpoint travels, and each task fetches it directly: a fence would never end
 * if one task were missing, and so could not say which. */
#ifndef TPV_BOOTSTRAP_PMIX_H
#define TPV_BOOTSTRAP_PMIX_H

#include "bootstrap/net.h"
#include "config/settings.h"

struct tpv_pmix_place {
    int rank, size, local_rank;
};

/* Whether a PMIx launcher started this process. */
bool tpv_pmix_offered(void);

int tpv_pmix_join(struct tpv_pmix_place *out, double deadline, struct tpv_error *err);

/* The launcher's name for a rank's node; "" where it has none. */
void tpv_pmix_node_of(int rank, char *out, size_t size);

/* An endpoint without a port says that the leader has given up, and tells the user why itself. */
int tpv_pmix_publish(const struct tpv_endpoint *leader, double deadline, struct tpv_error *err);
int tpv_pmix_lookup(struct tpv_endpoint *leader, double deadline, struct tpv_error *err);

/* As early as possible: Slurm kills the whole step when a task dies while it is still joined. */
void tpv_pmix_leave(void);

#endif

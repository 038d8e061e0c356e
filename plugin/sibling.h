/* Steps of our own beside the user's. A sibling has its own PMIx namespace, which leaves the user's
 * untouched for MPI, and any shape. */
#ifndef TPV_PLUGIN_SIBLING_H
#define TPV_PLUGIN_SIBLING_H

#include "common/base/command.h"
#include "common/slurmctl/slurm.h"
#include "plugin/shape.h"

struct tpv_sibling {
    const struct tpv_slurm *slurm;
    const struct tpv_subject *subject;
    const struct tpv_shape *shape;
    const struct tpv_strings *variables; /* NAME=VALUE, beyond those of the user's tasks */
    const struct tpv_strings *program;
    const char *name;
    bool pmix, overcommit;
    bool validates; /* it starts as the user's tasks would, and hears srun's input */
};

int tpv_sibling_start(const struct tpv_sibling *sibling, struct tpv_child *srun,
                      struct tpv_error *err);

/* The cluster that srun has turned to, as with -M; NULL for this host's own. */
const char *tpv_sibling_cluster(void);

#endif

/* The bus bandwidth to expect of the run's ranks, and the floors under a large all-reduce. */
#ifndef TPV_RANK_CHECKS_COLLECTIVES_FLOOR_H
#define TPV_RANK_CHECKS_COLLECTIVES_FLOOR_H

#include "rank/checks/run.h"

/* In GB/s, and equal in all ranks. 0 stands for "not known". */
struct tpv_sweep_limits {
    double nvlink;      /* the least that any GPU's links to the others of its node give */
    double peak;        /* that the slowest hop of a ring should reach */
    double floor;       /* the site's, for the share of each node's GPUs that the run has */
    bool short_of_cpus; /* on any node */
};

/* Collective. */
int tpv_sweep_find_limits(struct tpv_run *run, struct tpv_sweep_limits *out, struct tpv_error *err);

/* Judges the largest all-reduce. Every rank is slowed alike, so this names no culprit. */
void tpv_sweep_apply_floors(const struct tpv_run *run, const struct tpv_sweep_limits *limits,
                            const struct tpv_timing *largest, struct tpv_result *res);

#endif

/* Which cases the sweep runs. Every rank of a run gets the same. */
#ifndef TPV_RANK_CHECKS_COLLECTIVES_GRID_H
#define TPV_RANK_CHECKS_COLLECTIVES_GRID_H

#include "rank/checks/collectives/case.h"

#define TPV_SWEEP_CASES 224

struct tpv_sweep_grid {
    /* The first `mixed` cases are small and cover types and operators. The rest grow in size for
     * each collective in turn, and are timed. */
    int count, mixed;
    struct tpv_sweep_case cases[TPV_SWEEP_CASES];
};

/* fp8 counts only beyond quick. */
void tpv_sweep_plan(const struct tpv_run *run, bool fp8, struct tpv_sweep_grid *grid);

/* Whether the ranks have GPUs to themselves, so that timings mean something and calls are cheap. */
bool tpv_sweep_at_full_speed(const struct tpv_run *run);

#endif

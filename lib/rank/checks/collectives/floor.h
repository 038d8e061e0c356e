#ifndef TPV_RANK_CHECKS_COLLECTIVES_FLOOR_H
#define TPV_RANK_CHECKS_COLLECTIVES_FLOOR_H

#include "rank/checks/run.h"

/* Warns where a large all-reduce within one node falls far short of the NVLinks between its GPUs.
 * Collective. Every rank is slowed alike, so this names no culprit. */
int tpv_sweep_apply_floor(struct tpv_run *run, size_t bytes, double bus_gbps,
                          struct tpv_result *res, struct tpv_error *err);

#endif

#ifndef TPV_RANK_CHECKS_DEVICE_NUMA_H
#define TPV_RANK_CHECKS_DEVICE_NUMA_H

#include "rank/checks/run.h"

/* Pinned memory, on the GPU's NUMA node if the job may use it. *remote says that it is known to
 * lie elsewhere. */
int tpv_numa_alloc_pinned(struct tpv_run *run, size_t bytes, void **out, bool *remote,
                          struct tpv_error *err);

#endif

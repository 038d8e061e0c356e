/* The part of host-setup that looks for faults, once for each node: on the PCIe paths, in the
 * host's memory, in the kernel log and in the job's folders. */
#ifndef TPV_RANK_CHECKS_PASSIVE_HOST_FAULTS_H
#define TPV_RANK_CHECKS_PASSIVE_HOST_FAULTS_H

#include "rank/checks/run.h"

/* held has the GPU of each rank of the node. */
int tpv_host_faults_begin(struct tpv_run *run, const struct tpv_gpu *held, bool is_virtual,
                          struct tpv_result *res, struct tpv_error *err);
int tpv_host_faults_finish(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err);

#endif

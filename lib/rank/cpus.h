/* The CPUs that a rank runs on. */
#ifndef TPV_RANK_CPUS_H
#define TPV_RANK_CPUS_H

#include "common/model/facts.h"

/* Where the rank may use only some of the machine's CPUs, sets cpus (how many) and first_cpu. */
void tpv_cpus_describe(struct tpv_facts *facts);

/* Keeps the rank to those of its CPUs that are near its GPU, if they would do for all of the job's
 * GPUs on the node. */
void tpv_cpus_narrow(const char *sysroot, const struct tpv_gpu *gpu, int node_gpus);

#endif

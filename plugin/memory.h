/* Validation has a process for each GPU, within the memory that the job asked for. */
#ifndef TPV_PLUGIN_MEMORY_H
#define TPV_PLUGIN_MEMORY_H

#include "plugin/gate.h"

/* Fails where the ranks would not fit a limit that Slurm enforces: it might end the whole job. */
int tpv_memory_check(const struct tpv_gate *gate, struct tpv_error *err);

#endif

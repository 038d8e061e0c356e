#ifndef TPV_BASE_OOM_H
#define TPV_BASE_OOM_H

#include <stddef.h>
#include <stdint.h>

/* How many processes of this one's cgroup the kernel has killed for memory; 0 where it does not
 * say. */
uint64_t tpv_oom_kills(const char *sysroot);

/* The same for all steps of the Slurm job around this process. Only cgroup v2 adds them up. */
uint64_t tpv_job_oom_kills(const char *sysroot);

/* The nearest limit on its memory, in bytes, or 0. */
size_t tpv_memory_limit(const char *sysroot);

#endif

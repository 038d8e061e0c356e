/* What /proc says of a process that may be the job's. */
#ifndef TPV_RANK_HEALTH_JOB_PROCESS_H
#define TPV_RANK_HEALTH_JOB_PROCESS_H

#include <stdbool.h>
#include <stddef.h>

/* The value with which it started. False leaves out empty. */
bool tpv_process_variable(const char *sysroot, unsigned pid, const char *name, char *out,
                          size_t size);

bool tpv_process_in_job(const char *sysroot, unsigned pid);

#endif

/* The kernel log of a run, which its passive checks share. */
#ifndef TPV_RANK_CHECKS_PASSIVE_LOG_H
#define TPV_RANK_CHECKS_PASSIVE_LOG_H

#include "rank/checks/run.h"
#include "rank/health/kernel_log.h"

struct tpv_run_log {
    int fd;      /* -1 where it cannot be read, */
    int problem; /* and then why not, as an error number */
    struct tpv_kernel_log read;
};

/* The log, read up to now. NULL only for lack of memory. */
struct tpv_run_log *tpv_run_log(struct tpv_run *run, struct tpv_error *err);

/* Notes why it is skipped, if it is. */
bool tpv_run_log_readable(const struct tpv_run_log *log, struct tpv_result *res);

#endif

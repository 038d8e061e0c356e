/* The kernel log, read once for all that look into it. */
#ifndef TPV_RANK_HEALTH_KERNEL_LOG_H
#define TPV_RANK_HEALTH_KERNEL_LOG_H

#include "rank/health/incidents.h"
#include "rank/health/xid.h"

struct tpv_kernel_log {
    double since, until; /* times in the log between which a record is fresh */
    struct tpv_xid_log xids;
    struct tpv_incident_log incidents;
};

/* A log that counts as fresh what was written since that value of tpv_now(). */
void tpv_kernel_log_begin(struct tpv_kernel_log *log, double since);

/* A descriptor, or -1 with errno. */
int tpv_kernel_log_open(const char *sysroot);

/* Takes in what it has gained since the last call. */
void tpv_kernel_log_read(struct tpv_kernel_log *log, int fd);

/* Takes in a record of /dev/kmsg, or a line of dmesg, which without a time counts as fresh. */
void tpv_kernel_log_parse(struct tpv_kernel_log *log, const char *line);

#endif

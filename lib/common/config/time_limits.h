/* How the time limits grow with the job. */
#ifndef TPV_CONFIG_TIME_LIMITS_H
#define TPV_CONFIG_TIME_LIMITS_H

#include "common/config/settings.h"

struct tpv_time_limits {
    double timeout;        /* of the whole run; one that was given does not grow */
    double patience;       /* without progress on any rank, until the first trial is hung */
    double start_patience; /* the same, while a rank is starting CUDA or NCCL */
};

struct tpv_time_limits tpv_time_limits(const struct tpv_settings *settings, int ranks);

/* When the last trial must end, so that the verdict is there when it is due. */
double tpv_trials_deadline(double started, double due);

#endif

/* Errors of the host's memory, as its controllers count them. */
#ifndef TPV_RANK_HEALTH_EDAC_H
#define TPV_RANK_HEALTH_EDAC_H

#include "rank/health/judge.h"

/* Totals since the boot, or since the counters were reset. */
struct tpv_edac {
    struct tpv_reading corrected, uncorrected, seconds;
    char worst[96]; /* the module or else the controller with the gravest errors */
};

void tpv_edac_collect(const char *sysroot, struct tpv_edac *out);

/* before may be now itself. */
void tpv_judge_edac(struct tpv_judge *judge, const struct tpv_edac *before,
                    const struct tpv_edac *now);

#endif

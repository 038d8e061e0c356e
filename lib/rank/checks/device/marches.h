/* The memory tests of burn-in. Each begins, leaves a pattern behind while other work runs, and
 * then ends by verifying it, which also finds bits that fade. */
#ifndef TPV_RANK_CHECKS_DEVICE_MARCHES_H
#define TPV_RANK_CHECKS_DEVICE_MARCHES_H

#include "rank/checks/device/region.h"

/* Round r runs test r modulo this. */
#define TPV_MARCHES 8

struct tpv_march {
    const char *name;
    struct tpv_memory_pattern left;
};

int tpv_march_begin(struct tpv_march *march, struct tpv_region *region, uint64_t seed,
                    unsigned round, struct tpv_error *err);

/* Returns as tpv_region_report_damage does. */
int tpv_march_end(const struct tpv_march *march, struct tpv_region *region, struct tpv_result *res,
                  struct tpv_error *err);

#endif

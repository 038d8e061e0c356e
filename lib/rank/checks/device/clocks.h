/* What a GPU's clocks do under load. Starts as zeros. */
#ifndef TPV_RANK_CHECKS_DEVICE_CLOCKS_H
#define TPV_RANK_CHECKS_DEVICE_CLOCKS_H

#include "rank/checks/run.h"
#include "rank/health/survey.h"

struct tpv_clocks {
    unsigned samples;
    struct tpv_load_sample latest;
    unsigned most_celsius, most_watts;
    uint64_t reasons; /* all that were seen */

    unsigned slowed_in_a_row; /* the latest samples that showed a hardware slowdown */
    double slowed_since;
    struct tpv_load_sample held; /* a sample from a slowdown that lasted; no reasons if none did */
};

void tpv_clocks_add(struct tpv_clocks *clocks, const struct tpv_load_sample *sample, double now);

/* Adds a sample from NVML, if it gives one. Call it while the GPU has work. */
void tpv_clocks_sample(struct tpv_clocks *clocks, const struct tpv_run *run);

/* A slowdown is under way, but has not lasted long enough to judge. */
bool tpv_clocks_in_doubt(const struct tpv_clocks *clocks);

void tpv_clocks_report(const struct tpv_clocks *clocks, const struct tpv_settings *settings,
                       struct tpv_result *res);

#endif

#include "rank/checks/collectives/floor.h"

#include "common/config/settings.h"
#include "rank/health/survey.h"

#include <stdlib.h>

#define LARGE_BYTES (256 * TPV_MIB)

/* NCCL lays rings over all links that lead to the job's GPUs. Behind a switch each link leads to
 * all of them, so the GPU's total is the limit. */
static double own_ceiling(const struct tpv_run *run, const struct tpv_gpu *gpus)
{
    const double hop =
        tpv_survey_nvlink_gbps(run->settings, &run->gpu, &gpus[(run->rank + 1) % run->size]);
    struct tpv_ceilings all;
    double sum = 0;

    if (hop == 0 || run->any_shared)
        return hop;
    tpv_survey_ceilings(run->settings, &run->gpu, &all);
    for (int r = 0; r < run->size && sum < all.nvlink_gbps; r++)
        if (r != run->rank)
            sum += tpv_survey_nvlink_gbps(run->settings, &run->gpu, &gpus[r]);
    return TPV_MIN(sum, all.nvlink_gbps);
}

/* The least of any GPU; 0 where a ring through them in their order would need PCIe. */
static int ring_ceiling(struct tpv_run *run, double *gbps, struct tpv_error *err)
{
    struct tpv_gpu *gpus = calloc((size_t)run->size, sizeof *gpus);
    int rc = gpus ? tpv_team_gather(&run->team, &run->gpu, gpus, sizeof *gpus, err)
                  : tpv_fail_memory(err);

    if (rc == 0) {
        int64_t negated = -(int64_t)own_ceiling(run, gpus);

        rc = tpv_team_max(&run->team, &negated, 1, err);
        *gbps = (double)-negated;
    }
    free(gpus);
    return rc;
}

int tpv_sweep_apply_floor(struct tpv_run *run, size_t bytes, double bus_gbps,
                          struct tpv_result *res, struct tpv_error *err)
{
    const double percent = tpv_threshold(run->settings, TPV_THRESHOLD_BUS_BANDWIDTH);
    double ceiling = 0;

    if (run->size < 2 || run->nodes > 1 || run->retest || bytes < LARGE_BYTES)
        return 0;
    if (ring_ceiling(run, &ceiling, err) < 0)
        return -1;
    if (bus_gbps >= ceiling * percent / 100)
        return 0;
    if (run->short_of_cpus)
        tpv_result_note(res, TPV_SHORT_OF_CPUS);
    else if (tpv_is_waived(&run->settings->waivers, TPV_ID_BUS_BANDWIDTH))
        tpv_result_note(res, "waived: %s", tpv_ids[TPV_ID_BUS_BANDWIDTH].name);
    else
        tpv_result_add(res,
                       TPV_FINDING(TPV_ID_BUS_BANDWIDTH, .scope = TPV_SCOPE_NODE,
                                   .evidence = { TPV_FIGURE("busbw_gbps", bus_gbps),
                                                 TPV_FIGURE("ceiling_gbps", ceiling),
                                                 TPV_FIGURE("floor_percent", percent) }),
                       "a large all-reduce reaches a bus bandwidth of %.0f GB/s, under %.0f%% "
                       "of its NVLinks' %.0f GB/s",
                       bus_gbps, percent, ceiling);
    return 0;
}

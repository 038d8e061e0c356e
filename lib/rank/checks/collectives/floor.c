#include "rank/checks/collectives/floor.h"

#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/model/expected.h"
#include "rank/checks/network/adapters.h"
#include "rank/health/bus.h"

#include <math.h>
#include <stdlib.h>

#define LARGE_BYTES (256 * TPV_MIB)

/* Beyond this, latency and the fabric's design decide, and no published figure backs a floor. */
#define MOST_JUDGED_NODES 32

#define MEGABYTES 1000.0 /* in a gigabyte: ranks agree on whole numbers */

struct gpu_links {
    struct tpv_gpu gpu;
    double network_gbps;
};

/* NCCL lays rings over all links that lead to the job's GPUs. Behind a switch each link leads to
 * all of them, so the GPU's total is the limit. It is 0 where the ring would need PCIe. */
static double own_ceiling(const struct tpv_run *run, const struct gpu_links *gpus)
{
    const struct tpv_team *node = &run->node_team;
    const double hop =
        tpv_survey_nvlink_gbps(run->settings, &run->gpu, &gpus[(node->rank + 1) % node->size].gpu);
    struct tpv_ceilings all;
    double sum = 0;

    if (hop == 0 || run->any_shared)
        return hop;
    tpv_survey_ceilings(run->settings, &run->gpu, &all);
    for (int r = 0; r < node->size && sum < all.nvlink_gbps; r++)
        if (r != node->rank)
            sum += tpv_survey_nvlink_gbps(run->settings, &run->gpu, &gpus[r].gpu);
    return TPV_MIN(sum, all.nvlink_gbps);
}

/* A GPU cannot feed more adapters than its own link allows. */
static int find_network_rate(struct tpv_run *run, double *gbps, struct tpv_error *err)
{
    const struct tpv_adapters *adapters;

    if (tpv_run_adapters(run, &adapters, err) < 0)
        return -1;
    for (int i = 0; i < adapters->count && tpv_gpu_exists(&run->gpu); i++)
        *gbps += adapters->each[i].peak_gbps;

    const double own =
        *gbps ? tpv_bus_gbps(tpv_bus_folder(run->settings->sysroot, run->gpu.pci).text) : 0;
    if (own > 0)
        *gbps = TPV_MIN(*gbps, TPV_MAX(TPV_PCIE_SHARE * own, adapters->one_gbps));
    return 0;
}

/* The driver lists all of the node's GPUs there, whichever the job may open. */
static double share_of_node(const struct tpv_run *run)
{
    glob_t found;

    tpv_file_list(&found, run->settings->sysroot, "/proc/driver/nvidia/gpus/*");

    const double all = tpv_gpu_exists(&run->gpu) ? (double)found.gl_pathc : 0;
    globfree(&found);
    return run->node_team.size / TPV_MAX(all, run->node_team.size);
}

int tpv_sweep_find_limits(struct tpv_run *run, struct tpv_sweep_limits *out, struct tpv_error *err)
{
    const struct tpv_team *node = &run->node_team;
    struct gpu_links mine = { run->gpu };
    double network = 0;

    *out = (struct tpv_sweep_limits){ 0 };
    if (run->size < 2 || run->retest)
        return 0;
    if (run->nodes > 1 && find_network_rate(run, &mine.network_gbps, err) < 0)
        return -1;

    struct gpu_links *gpus = calloc((size_t)node->size, sizeof *gpus);
    if (!gpus || tpv_team_gather(node, &mine, gpus, sizeof mine, err) < 0) {
        free(gpus);
        return gpus ? -1 : tpv_fail_memory(err);
    }
    for (int r = 0; r < node->size; r++)
        network += gpus[r].network_gbps;

    const double nvlink = node->size > 1 ? own_ceiling(run, gpus) : 0;
    const double peak = fmin(node->size > 1 ? TPV_NVLINK_SHARE * nvlink : INFINITY,
                             run->nodes > 1 ? network : INFINITY);
    const double floor = run->nodes > 1 && run->settings->expect_busbw > 0
                             ? run->settings->expect_busbw * share_of_node(run)
                             : 0;
    int64_t negated[] = { -(int64_t)(MEGABYTES * nvlink), -(int64_t)(MEGABYTES * peak),
                          -(int64_t)(MEGABYTES * floor), run->short_of_cpus };

    free(gpus);
    if (tpv_team_max(&run->team, negated, TPV_COUNT(negated), err) < 0)
        return -1;
    *out =
        (struct tpv_sweep_limits){ (double)-negated[0] / MEGABYTES, (double)-negated[1] / MEGABYTES,
                                   (double)-negated[2] / MEGABYTES, negated[3] };
    return 0;
}

static void apply_sites_floor(const struct tpv_run *run, double floor,
                              const struct tpv_timing *largest, struct tpv_result *res)
{
    tpv_result_add(res,
                   TPV_FINDING(TPV_ID_BUSBW_FLOOR, .scope = TPV_SCOPE_JOB,
                               .evidence = { TPV_FIGURE("busbw_gbps", largest->busbw_gbps),
                                             TPV_FIGURE("floor_gbps", floor) }),
                   "an all-reduce of %s across %d nodes reaches a bus bandwidth of %.4g GB/s, but "
                   "the site expects %.4g%s",
                   TPV_SIZE(largest->bytes), run->nodes, largest->busbw_gbps, floor,
                   floor + 1 / MEGABYTES < run->settings->expect_busbw
                       ? " of this share of the nodes' GPUs"
                       : "");
}

void tpv_sweep_apply_floors(const struct tpv_run *run, const struct tpv_sweep_limits *limits,
                            const struct tpv_timing *largest, struct tpv_result *res)
{
    const double percent = tpv_threshold(run->settings, TPV_THRESHOLD_BUS_BANDWIDTH);
    const bool across = run->nodes > 1;
    const double ceiling = across ? largest->expected_gbps : limits->nvlink;
    const bool under_floor = largest->busbw_gbps < limits->floor && !run->any_shared;

    if (!under_floor && (largest->bytes < LARGE_BYTES || run->nodes > MOST_JUDGED_NODES ||
                         largest->busbw_gbps >= ceiling * percent / 100))
        return;
    if (limits->short_of_cpus)
        tpv_result_note(res, TPV_SHORT_OF_CPUS);
    else if (under_floor)
        apply_sites_floor(run, limits->floor, largest, res);
    else
        tpv_result_add(res,
                       TPV_FINDING(TPV_ID_BUS_BANDWIDTH,
                                   .scope = across ? TPV_SCOPE_JOB : TPV_SCOPE_NODE,
                                   .evidence = { TPV_FIGURE("busbw_gbps", largest->busbw_gbps),
                                                 TPV_FIGURE("ceiling_gbps", ceiling),
                                                 TPV_FIGURE("floor_percent", percent) }),
                       "a large all-reduce reaches a bus bandwidth of %.0f GB/s, under %.0f%% of "
                       "%s %.0f GB/s%s",
                       largest->busbw_gbps, percent, across ? "the" : "its NVLinks'", ceiling,
                       across ? " that the nodes' links and adapters should give" : "");
}

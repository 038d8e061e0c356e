/* Settings of the host that slow or break collectives. */
#include "rank/checks/passive/passive.h"
#include "rank/comm/nccl_setup.h"
#include "rank/health/host.h"

#include <string.h>
#include <unistd.h>

static bool has_pcie_peer(const struct tpv_run *run, const struct tpv_gpu *held)
{
    for (int r = 0; r < run->node_team.size; r++)
        if (*held[r].pci && strcmp(held[r].pci, run->gpu.pci) != 0 &&
            tpv_survey_nvlink_gbps(run->settings, &run->gpu, &held[r]) == 0)
            return true;
    return false;
}

static void judge_obstacles(const struct tpv_run *run, const struct tpv_gpu *held,
                            struct tpv_result *res)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_GPU);
    char obstacles[512];

    if (!judge.peers || tpv_nccl_number(run->nccl, "NCCL_P2P_DISABLE", 0))
        return;
    if (tpv_host_is_virtual(run->settings->sysroot)) {
        tpv_result_note(res, "acs-iommu skipped (a virtual machine needs both)");
        return;
    }
    tpv_judge_count(&judge, TPV_ID_ACS);
    if (geteuid() != 0)
        tpv_result_note(res, "part of acs-iommu skipped (only root can read ACS)");
    if (tpv_survey_pcie_obstacles(run->settings, &run->gpu, obstacles, sizeof obstacles) &&
        has_pcie_peer(run, held))
        tpv_judge_find(&judge, TPV_FINDING(TPV_ID_ACS), "peer traffic over PCIe meets %s",
                       obstacles);
}

/* As NCCL counts, 22800 for 2.28.9; 0 in a run that does not load it. */
static int nccl_version(const struct tpv_settings *settings)
{
    struct tpv_nccl_identity nccl;
    struct tpv_error ignored;
    char *rest;

    if (!(settings->checks & tpv_catalog_of_kind(TPV_COLLECTIVE)) ||
        tpv_nccl_load(settings->nccl_library, &nccl, &ignored) < 0)
        return 0;

    const long major = strtol(nccl.version, &rest, 10);
    return (int)(10000 * major + 100 * strtol(rest + (*rest == '.'), NULL, 10));
}

static int run_host_setup(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);
    struct tpv_gpu held[TPV_MAX_LOCAL_RANKS];

    if (tpv_gather_gpus(run, held, err) < 0)
        return -1;
    if (tpv_speaks_for_card(run))
        judge_obstacles(run, held, res);
    if (run->node_team.rank != 0)
        return 0;

    struct tpv_host_state *host = tpv_keep(run, &tpv_check_host_setup, sizeof *host, free, err);
    if (!host)
        return -1;
    tpv_host_collect(run->settings, run->nccl, run->nodes, nccl_version(run->settings), host);
    tpv_judge_host(&judge, host);
    return 0;
}

/* Only CUDA knows of dma-buf for certain, and passive checks run before it has a context. */
static int finish_host_setup(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_host_state *host = tpv_run_kept(run, &tpv_check_host_setup);
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);

    (void)err;
    if (!host)
        return 0;
    if (run->dev)
        host->dma_buf = (struct tpv_reading){ TPV_KNOWN, run->dev->dma_buf };
    tpv_judge_gpudirect(&judge, host);
    return 0;
}

const struct tpv_check tpv_check_host_setup = {
    .machine = true,
    .run = run_host_setup,
    .finish = finish_host_setup,
};

/* Settings of the host that slow or break collectives, and its faults. */
#include "rank/checks/passive/host_faults.h"
#include "rank/checks/passive/passive.h"
#include "rank/comm/nccl_setup.h"
#include "rank/health/host.h"
#include "rank/health/peer_path.h"
#include "rank/software/libraries.h"

#include <string.h>
#include <unistd.h>

static bool has_pcie_peer(const struct tpv_run *run, const struct tpv_gpu *held)
{
    for (int r = 0; r < run->node_team.size; r++)
        if (*held[r].pci && strcmp(held[r].pci, run->gpu.pci) != 0 &&
            tpv_survey_nvlink_gbps(run->settings, &run->gpu, &held[r]) == 0 &&
            !tpv_peers_declined(run->settings, run->nccl, &run->gpu, &held[r]))
            return true;
    return false;
}

static bool is_virtual(const struct tpv_run *run)
{
    return tpv_survey_is_guest(run->settings, &run->gpu) ||
           tpv_host_is_virtual(run->settings->sysroot);
}

/* Beside a Grace CPU, the way to the adapter leads through the IOMMU by design. */
static bool sends_straight_to_adapter(const struct tpv_run *run)
{
    const char *level = tpv_nccl_value(run->nccl, "NCCL_NET_GDR_LEVEL");
    struct tpv_ceilings ceilings;

    if (strcmp(level, "0") == 0 || strcmp(level, "LOC") == 0 ||
        !tpv_host_uses_rdma(run->settings, run->nccl, run->nodes))
        return false;
    tpv_survey_ceilings(run->settings, &run->gpu, &ceilings);
    return ceilings.c2c_gbps == 0;
}

static void judge_obstacles(const struct tpv_run *run, const struct tpv_gpu *held,
                            struct tpv_result *res)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_GPU);
    char obstacles[512];

    if (!judge.peers && run->nodes == 1)
        return;
    if (is_virtual(run)) {
        tpv_result_note(res, "acs-iommu skipped (a virtual machine needs both)");
        return;
    }
    tpv_judge_count(&judge, TPV_ID_ACS);
    if (geteuid() != 0)
        tpv_result_note(res, "part of acs-iommu skipped (only root can read ACS)");
    if (!tpv_survey_pcie_obstacles(run->settings, &run->gpu, obstacles, sizeof obstacles))
        return;
    if (has_pcie_peer(run, held))
        tpv_judge_find(&judge, TPV_FINDING(TPV_ID_ACS), "peer traffic over PCIe meets %s",
                       obstacles);
    else if (sends_straight_to_adapter(run))
        tpv_judge_find(
            &judge,
            TPV_FINDING(TPV_ID_ACS, .remedy = "If traffic between nodes hangs or is slow, turn ACS "
                                              "off on those bridges or boot with iommu=pt."),
            "GPUDirect RDMA meets %s", obstacles);
}

/* As NCCL counts, 22800 for 2.28.9; 0 in a run that does not load it. */
static int nccl_version(const struct tpv_settings *settings)
{
    struct tpv_nccl_identity nccl;
    struct tpv_error ignored;
    char *rest;

    if (!(settings->checks & tpv_catalog_of_kind(TPV_COLLECTIVE)) ||
        tpv_nccl_load(tpv_job_libraries(settings)->nccl, &nccl, &ignored) < 0)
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
    return tpv_host_faults_begin(run, held, is_virtual(run), res, err);
}

/* Only CUDA knows of dma-buf for certain, and passive checks run before it has a context. */
static int finish_host_setup(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_host_state *host = tpv_run_kept(run, &tpv_check_host_setup);
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);

    if (!host)
        return 0;
    if (run->dev)
        host->dma_buf = (struct tpv_reading){ TPV_KNOWN, run->dev->dma_buf };
    tpv_judge_gpudirect(&judge, host);
    return tpv_host_faults_finish(run, res, err);
}

const struct tpv_check tpv_check_host_setup = {
    .machine = true,
    .run = run_host_setup,
    .finish = finish_host_setup,
};

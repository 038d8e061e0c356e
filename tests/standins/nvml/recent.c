/* The calls that the stand-in for an old driver lacks, as far as this nvml.h knows them. */
#include "tests/standins/nvml/device.h"

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *clocksEventReasons)
{
    return (nvmlReturn_t)scenario_number(device->card, "reasons", clocksEventReasons);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_t *infos)
{
    return nvmlDeviceGetComputeRunningProcesses_v2(device, infoCount, (void *)infos);
}

#ifdef nvmlGpuFabricInfo_v2
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *gpuFabricInfo)
{
    nvmlGpuFabricInfo_v2_t *info = (void *)gpuFabricInfo;
    unsigned long long version = nvmlGpuFabricInfo_v2;
    unsigned state = 0, cluster = 0;

    scenario_number(device->card, "fabric-version", &version);
    if (info->version != version)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    give(device, "fabric-status", (unsigned *)&info->status);
    give(device, "fabric-health", &info->healthMask);
    give(device, "clique", &info->cliqueId);
    give(device, "cluster", &cluster);
    for (int i = 0; i < 4; i++)
        info->clusterUuid[15 - i] = (unsigned char)(cluster >> 8 * i);

#ifdef nvmlGpuFabricInfo_v3
    unsigned summary = 0;

    if (version == nvmlGpuFabricInfo_v3 && give(device, "fabric-summary", &summary) == NVML_SUCCESS)
        ((nvmlGpuFabricInfo_v3_t *)info)->healthSummary = (unsigned char)summary;
#endif

    const nvmlReturn_t code = give(device, "fabric", &state);
    info->state = (nvmlGpuFabricState_t)state;
    return code;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *gpuFabricInfo)
{
    unsigned state = 0;
    const nvmlReturn_t code = give(device, "old-fabric", &state);

    *gpuFabricInfo = (nvmlGpuFabricInfo_t){ .state = (nvmlGpuFabricState_t)state };
    return code;
}
#endif

#ifdef nvmlEccSramErrorStatus_v1
nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *status)
{
    if (status->version != nvmlEccSramErrorStatus_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    scenario_number(device->card, "sram-errors", &status->aggregateUncParity);
    return give(device, "sram", &status->bThresholdExceeded);
}
#endif

#ifdef nvmlRepairStatus_v1
nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t *repairStatus)
{
    if (repairStatus->version != nvmlRepairStatus_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    give(device, "tpc-repair", &repairStatus->bTpcRepairPending);
    return give(device, "channel-repair", &repairStatus->bChannelRepairPending);
}
#endif

/* No macro tells whether the header has this one, so it gets its name from the assembler. */
nvmlReturn_t unrepairable(nvmlDevice_t device,
                          unsigned *flag) __asm__("nvmlDeviceGetUnrepairableMemoryFlag_v1");
nvmlReturn_t unrepairable(nvmlDevice_t device, unsigned *flag)
{
    return give(device, "unrepairable", flag);
}

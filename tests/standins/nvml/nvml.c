/* A stand-in for libnvidia-ml.so.1, with the calls of a driver from about 2021. recent.c adds the
 * later ones. Both take their types from the vendor's header, not from ours. */
#include "tests/standins/nvml/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_CARDS 16
#define MAX_INSTANCES 7

static struct nvmlDevice_st devices[MAX_CARDS][1 + MAX_INSTANCES];

nvmlReturn_t give(nvmlDevice_t device, const char *key, unsigned *out)
{
    unsigned long long value = 0;
    const int code = scenario_number(device->card, key, &value);

    if (code == 0)
        *out = (unsigned)value;
    return (nvmlReturn_t)code;
}

struct key {
    char text[48];
};

static struct key key_of(const char *name, unsigned scope)
{
    struct key key;

    snprintf(key.text, sizeof key.text, "%s.%u", name, scope);
    return key;
}
#define KEY(name, scope) (key_of(name, scope).text)

static nvmlReturn_t handle_of(unsigned card, unsigned instance, nvmlDevice_t *out)
{
    if (card >= MAX_CARDS || instance > MAX_INSTANCES)
        return NVML_ERROR_INVALID_ARGUMENT;
    devices[card][instance] = (struct nvmlDevice_st){ (int)card, instance };
    *out = &devices[card][instance];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void)
{
    unsigned ignored;

    scenario_load();
    return give(devices[0], "init", &ignored);
}

nvmlReturn_t nvmlSystemGetDriverVersion(char *version, unsigned length)
{
    return (nvmlReturn_t)scenario_text(0, "driver", version, length);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *deviceCount)
{
    return give(devices[0], "count", deviceCount);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    unsigned long long ignored;
    const int code = scenario_number((int)index, "handle", &ignored);

    return code ? (nvmlReturn_t)code : handle_of(index, 0, device);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned length)
{
    const int code = device->instance ? SCENARIO_NOT_SUPPORTED
                                      : scenario_text(device->card, "uuid", uuid, length);

    if (code != SCENARIO_NOT_SUPPORTED)
        return (nvmlReturn_t)code;
    snprintf(uuid, length, "%s-%08x-%04x-0000-0000-000000000000", device->instance ? "MIG" : "GPU",
             (unsigned)device->card, device->instance);
    return NVML_SUCCESS;
}

/* Only the older name of an instance, MIG-GPU-UUID/N/0, which nothing else resolves. */
nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device)
{
    const char *slash = strchr(uuid, '/');

    if (strncmp(uuid, "MIG-GPU-", 8) != 0 || !slash)
        return NVML_ERROR_NOT_FOUND;
    return handle_of((unsigned)strtoul(uuid + 8, NULL, 16), (unsigned)strtoul(slash + 1, NULL, 10),
                     device);
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned length)
{
    const int code = scenario_text(device->card, "name", name, length);

    for (char *gap; code == 0 && (gap = strchr(name, '_'));)
        *gap = ' ';
    return (nvmlReturn_t)code;
}

nvmlReturn_t nvmlDeviceGetSerial(nvmlDevice_t device, char *serial, unsigned length)
{
    return (nvmlReturn_t)scenario_text(device->card, "serial", serial, length);
}

nvmlReturn_t nvmlDeviceGetVbiosVersion(nvmlDevice_t device, char *version, unsigned length)
{
    return (nvmlReturn_t)scenario_text(device->card, "vbios", version, length);
}

static nvmlReturn_t give_address(nvmlDevice_t device, const char *key, nvmlPciInfo_t *pci)
{
    const int code = scenario_text(device->card, key, pci->busId, sizeof pci->busId);
    char *rest = pci->busId;

    if (code == SCENARIO_NOT_SUPPORTED && strcmp(key, "pci") == 0)
        snprintf(pci->busId, sizeof pci->busId, "00000000:%X:00.0", 0x1aU + 0x10U * device->card);
    else if (code)
        return (nvmlReturn_t)code;
    pci->domain = (unsigned)strtoul(rest, &rest, 16);
    pci->bus = (unsigned)strtoul(rest + 1, &rest, 16);
    pci->device = (unsigned)strtoul(rest + 1, &rest, 16);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
    return give_address(device, "pci", pci);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                 nvmlPciInfo_t *pci)
{
    return give_address(device, KEY("remote", link), pci);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned *minorNumber)
{
    *minorNumber = (unsigned)device->card;
    give(device, "minor", minorNumber);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetVirtualizationMode(nvmlDevice_t device,
                                             nvmlGpuVirtualizationMode_t *pVirtualMode)
{
    return give(device, "virtualization", (unsigned *)pVirtualMode);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *currentMode, unsigned *pendingMode)
{
    unsigned instances = 0;
    const nvmlReturn_t code = give(device, "mig", &instances);

    *currentMode = *pendingMode = instances > 0;
    return code;
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index,
                                                 nvmlDevice_t *migDevice)
{
    return handle_of((unsigned)device->card, index + 1, migDevice);
}

nvmlReturn_t nvmlDeviceGetDeviceHandleFromMigDeviceHandle(nvmlDevice_t migDevice,
                                                          nvmlDevice_t *device)
{
    return handle_of((unsigned)migDevice->card, 0, device);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
#define GIVES(call, key)                                                                           \
    nvmlReturn_t nvmlDevice##call(nvmlDevice_t device, unsigned *out)                              \
    {                                                                                              \
        return give(device, key, out);                                                             \
    }
#define GIVES_EACH(call, key, scope_type, type)                                                    \
    nvmlReturn_t nvmlDevice##call(nvmlDevice_t device, scope_type scope, type *out)                \
    {                                                                                              \
        return give(device, KEY(key, scope), (unsigned *)out);                                     \
    }

GIVES(GetMaxMigDeviceCount, "mig")
GIVES(GetCurrPcieLinkGeneration, "generation")
GIVES(GetMaxPcieLinkGeneration, "max-generation")
GIVES(GetCurrPcieLinkWidth, "width")
GIVES(GetMaxPcieLinkWidth, "max-width")
GIVES(GetPcieReplayCounter, "replays")
GIVES(GetMemoryBusWidth, "bus-width")
GIVES(GetEnforcedPowerLimit, "power-limit")
GIVES(GetPowerManagementDefaultLimit, "default-power-limit")
GIVES(GetPowerUsage, "power")
GIVES_EACH(GetNvLinkState, "link", unsigned, nvmlEnableState_t)
GIVES_EACH(GetNvLinkRemoteDeviceType, "remote-type", unsigned, nvmlIntNvLinkDeviceType_t)
GIVES_EACH(GetClockInfo, "clock", nvmlClockType_t, unsigned)
GIVES_EACH(GetMaxClockInfo, "max-clock", nvmlClockType_t, unsigned)
GIVES_EACH(GetTemperature, "temperature", nvmlTemperatureSensors_t, unsigned)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
                                      nvmlFieldValue_t *values)
{
    for (nvmlFieldValue_t *v = values; v < values + valuesCount; v++) {
        v->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
        v->value.ullVal = ~0ULL; /* a caller that ignores the code must not get away with it */
        v->nvmlReturn = (nvmlReturn_t)scenario_number(
            device->card, KEY(KEY("field", v->fieldId), v->scopeId), &v->value.ullVal);
    }
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t errorType,
                                         nvmlEccCounterType_t counterType,
                                         unsigned long long *eccCounts)
{
    const char *key = errorType == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "corrected-ecc"
                      : counterType == NVML_AGGREGATE_ECC           ? "lifetime-ecc"
                                                                    : "ecc";

    return (nvmlReturn_t)scenario_number(device->card, key, eccCounts);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrRows, unsigned *uncRows,
                                       unsigned *isPending, unsigned *failureOccurred)
{
    give(device, "corrected-rows", corrRows);
    give(device, "remap-pending", isPending);
    give(device, "remap-failure", failureOccurred);
    return give(device, "rows", uncRows);
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, nvmlPageRetirementCause_t cause,
                                       unsigned *pageCount, unsigned long long *addresses)
{
    (void)addresses;
    return give(device, KEY("pages", cause), pageCount);
}

nvmlReturn_t nvmlDeviceGetRetiredPagesPendingStatus(nvmlDevice_t device,
                                                    nvmlEnableState_t *isPending)
{
    return give(device, "pages-pending", (unsigned *)isPending);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
                                                       unsigned long long *clocksThrottleReasons)
{
    return (nvmlReturn_t)scenario_number(device->card, "reasons", clocksThrottleReasons);
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link,
                                             nvmlNvLinkErrorCounter_t counter,
                                             unsigned long long *counterValue)
{
    return (nvmlReturn_t)scenario_number(device->card, KEY(KEY("link-errors", counter), link),
                                         counterValue);
}

/* A value is a list of pids with commas, or "-". processes.N is for instance N, from 1. */
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *infoCount,
                                                     nvmlProcessInfo_v2_t *infos)
{
    char list[128], *rest = list;
    const int code =
        scenario_text(device->card, KEY("processes", device->instance), list, sizeof list);
    unsigned count = 0;

    for (; code == 0 && *rest > '-' && count < *infoCount; rest += *rest == ',')
        infos[count++] = (nvmlProcessInfo_v2_t){ .pid = (unsigned)strtoul(rest, &rest, 10),
                                                 .usedGpuMemory = 2ULL << 30 };
    *infoCount = count;
    return (nvmlReturn_t)code;
}

struct nvmlEventSet_st {
    nvmlDevice_t device;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
    *set = calloc(1, sizeof **set);
    return *set ? NVML_SUCCESS : NVML_ERROR_MEMORY;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
                                      nvmlEventSet_t set)
{
    unsigned ignored;

    set->device = device;
    return eventTypes == nvmlEventTypeXidCriticalError ? give(device, "events", &ignored)
                                                       : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned timeoutms)
{
    (void)timeoutms;
    *data = (nvmlEventData_t){ set->device, nvmlEventTypeXidCriticalError };
    return (nvmlReturn_t)scenario_number(data->device->card, "xid", &data->eventData);
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set)
{
    free(set);
    return NVML_SUCCESS;
}

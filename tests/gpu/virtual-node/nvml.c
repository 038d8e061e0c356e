/* libnvidia-ml.so.1. Identity and NVLinks are made up, and every other reading is the real card's.
 */
#include "tests/gpu/virtual-node/node.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define LINKS 18
#define LINK_MBPS 1000 /* low enough for ranks that take turns */
#define SWITCHES 4
#define FIRST_SWITCH_BUS 0xf0
#define FIRST_HANDLE 0x1000

enum { FIELD_LINK_SPEED = 90, FIELD_LINKS = 91, FIELD_SWITCH_LINKS = 147 };
enum { FIELD_REPLAYS = 161, FIELD_CRC_ERRORS = 163, FIELD_GET_SPEED, FIELD_GET_STATE };

/* Calls about a device take at most five integers or pointers. */
typedef nvmlReturn_t any_call(void *, intptr_t, intptr_t, intptr_t, intptr_t);

nvmlReturn_t virtual_forward(const char *name, intptr_t a, intptr_t b, intptr_t c, intptr_t d);

nvmlReturn_t virtual_forward(const char *name, intptr_t a, intptr_t b, intptr_t c, intptr_t d)
{
    any_call *call = real_symbol(name), *by_index = real_symbol("nvmlDeviceGetHandleByIndex_v2");
    void *card = NULL;

    by_index(NULL, (intptr_t)&card, 0, 0, 0);
    return call ? call(card, a, b, c, d) : NVML_ERROR_FUNCTION_NOT_FOUND;
}

/* FORWARDED has one of these for each of the real library's other calls about a device. */
#define FORWARD(name)                                                                              \
    nvmlReturn_t to_##name(void *, intptr_t, intptr_t, intptr_t, intptr_t) __asm__(#name);         \
    nvmlReturn_t to_##name(void *device, intptr_t a, intptr_t b, intptr_t c, intptr_t d)           \
    {                                                                                              \
        return virtual_forward(#name, a, b, c, d);                                                 \
    }
#ifdef FORWARDED
#include FORWARDED
#endif

/* Defines a call that succeeds. */
#define ANSWER(name, parameters, statement)                                                        \
    nvmlReturn_t own_##name parameters __asm__(#name);                                             \
    nvmlReturn_t own_##name parameters                                                             \
    {                                                                                              \
        statement;                                                                                 \
        return NVML_SUCCESS;                                                                       \
    }
#define UNUSED __attribute__((unused))

static nvmlDevice_t handle_of(long gpu)
{
    return (nvmlDevice_t)(FIRST_HANDLE + gpu);
}

static int gpu_of(nvmlDevice_t device)
{
    return (int)((intptr_t)device - FIRST_HANDLE);
}

static void address(nvmlPciInfo_t *out, unsigned bus)
{
    *out = (nvmlPciInfo_t){ .bus = bus, .pciDeviceId = 0x233010de };
    snprintf(out->busId, sizeof out->busId, "00000000:%02X:00.0", bus);
    snprintf(out->busIdLegacy, sizeof out->busIdLegacy, "0000:%02X:00.0", bus);
}

ANSWER(nvmlDeviceGetCount_v2, (int *out), *out = virtual_gpus())
ANSWER(nvmlDeviceGetCount, (int *out), *out = virtual_gpus())
ANSWER(nvmlDeviceGetHandleByIndex_v2, (unsigned index, nvmlDevice_t *out), *out = handle_of(index))
ANSWER(nvmlDeviceGetHandleByIndex, (unsigned index, nvmlDevice_t *out), *out = handle_of(index))
ANSWER(nvmlDeviceGetHandleByUUID, (const char *uuid, nvmlDevice_t *out),
       *out = handle_of(gpu_of_uuid(uuid)))
ANSWER(nvmlDeviceGetHandleByPciBusId, (const char *id, nvmlDevice_t *out),
       *out = handle_of((strtol(id + strcspn(id, ":") + 1, NULL, 16) - bus_of(0)) /
                        (bus_of(1) - bus_of(0))))
ANSWER(nvmlDeviceGetIndex, (nvmlDevice_t device, int *out), *out = gpu_of(device))
ANSWER(nvmlDeviceGetMinorNumber, (nvmlDevice_t device, int *out), *out = gpu_of(device))
ANSWER(nvmlDeviceGetUUID, (nvmlDevice_t device, char *out, unsigned size),
       snprintf(out, size, "GPU-%08x-0000-0000-0000-000000000000", gpu_of(device)))
ANSWER(nvmlDeviceGetPciInfo_v3, (nvmlDevice_t device, nvmlPciInfo_t *out),
       address(out, (unsigned)bus_of(gpu_of(device))))
ANSWER(nvmlDeviceGetComputeRunningProcesses_v3, (UNUSED void *device, unsigned *count), *count = 0)
ANSWER(nvmlDeviceGetP2PStatus,
       (UNUSED void *a, UNUSED void *b, UNUSED int what, nvmlGpuP2PStatus_t *out),
       *out = NVML_P2P_STATUS_OK)
ANSWER(nvmlDeviceGetTopologyCommonAncestor,
       (UNUSED void *a, UNUSED void *b, nvmlGpuTopologyLevel_t *out), *out = NVML_TOPOLOGY_SYSTEM)
ANSWER(nvmlDeviceGetNvLinkState,
       (UNUSED void *device, UNUSED unsigned link, nvmlEnableState_t *out),
       *out = NVML_FEATURE_ENABLED)
ANSWER(nvmlDeviceGetNvLinkCapability,
       (UNUSED void *device, UNUSED unsigned link, UNUSED int what, unsigned *out), *out = 1)
ANSWER(nvmlDeviceGetNvLinkRemoteDeviceType,
       (UNUSED void *device, UNUSED unsigned link, nvmlIntNvLinkDeviceType_t *out),
       *out = NVML_NVLINK_DEVICE_TYPE_SWITCH)
ANSWER(nvmlDeviceGetNvLinkRemotePciInfo_v2,
       (UNUSED void *device, unsigned link, nvmlPciInfo_t *out),
       address(out, FIRST_SWITCH_BUS + link % SWITCHES))

/* The first version of the struct is shorter, and begins with the same text. */
ANSWER(nvmlDeviceGetNvLinkRemotePciInfo, (UNUSED void *device, unsigned link, char *out),
       snprintf(out, NVML_DEVICE_PCI_BUS_ID_BUFFER_V2_SIZE, "0000:%02X:00.0",
                FIRST_SWITCH_BUS + link % SWITCHES))

/* -1 for a field that is the real card's. */
static int made_up(unsigned field)
{
    if (field == FIELD_LINKS || field == FIELD_SWITCH_LINKS)
        return LINKS;
    if (field == FIELD_LINK_SPEED || field == FIELD_GET_SPEED)
        return LINK_MBPS;
    return field == FIELD_GET_STATE                              ? 1
           : field >= FIELD_REPLAYS && field <= FIELD_CRC_ERRORS ? 0
                                                                 : -1;
}

static void read_fields(int count, nvmlFieldValue_t *values)
{
    virtual_forward("nvmlDeviceGetFieldValues", count, (intptr_t)values, 0, 0);
    for (nvmlFieldValue_t *field = values; field < values + count; field++) {
        if (made_up(field->fieldId) < 0)
            continue;
        field->nvmlReturn = NVML_SUCCESS;
        field->valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
        field->value.ullVal = (unsigned long long)made_up(field->fieldId);
    }
}

ANSWER(nvmlDeviceGetFieldValues, (UNUSED void *device, int count, nvmlFieldValue_t *values),
       read_fields(count, values))

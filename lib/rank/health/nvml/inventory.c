#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "rank/health/nvml/query.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static int explain(const char *call, nvmlReturn_t result, struct tpv_error *err)
{
    const struct tpv_trouble trouble = { tpv_nvml_answer(result), call, (int)result };

    if (result == NVML_ERROR_DRIVER_NOT_LOADED)
        return tpv_fail(err, TPV_ID_DRIVER_ABSENT, "the NVIDIA driver is not loaded");
    if (result == NVML_ERROR_LIB_RM_VERSION_MISMATCH)
        return tpv_fail(err, TPV_ID_DRIVER_MISMATCH,
                        "driver/library version mismatch between NVML and the kernel module");
    return tpv_trouble_explain(&trouble, err);
}

static void add_instance(struct tpv_inventory *inventory, int card, const char *uuid,
                         nvmlDevice_t handle)
{
    if (inventory->ninstances == TPV_MAX_INSTANCES || tpv_inventory_instance(inventory, uuid))
        return;

    struct tpv_instance *instance = &inventory->instances[inventory->ninstances++];
    *instance = (struct tpv_instance){ .card = card, .handle = handle };
    tpv_text_copy(instance->uuid, sizeof instance->uuid, uuid);
}

static void list_instances(struct tpv_inventory *inventory, int card, struct tpv_probe *probe)
{
    struct tpv_reading slots;

    TPV_READ(slots, unsigned, probe, GetMaxMigDeviceCount, &value);
    for (unsigned i = 0; i < TPV_MIN(slots.value, TPV_MAX_INSTANCES); i++) {
        char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
        nvmlDevice_t handle;

        /* Not through the probe: that another job's instance is blocked is no trouble. */
        if (TPV_NVML(GetMigDeviceHandleByIndex, probe->device, i, &handle) == NVML_SUCCESS &&
            TPV_NVML(GetUUID, handle, uuid, sizeof uuid) == NVML_SUCCESS)
            add_instance(inventory, card, uuid, handle);
    }
}

static void add_named_instance(struct tpv_inventory *inventory, const char *uuid)
{
    nvmlDevice_t handle, parent;

    if (TPV_NVML(ByUuid, uuid, &handle) != NVML_SUCCESS ||
        TPV_NVML(GetDeviceHandleFromMigDeviceHandle, handle, &parent) != NVML_SUCCESS)
        return;
    for (int i = 0; i < inventory->count; i++)
        if (inventory->cards[i].handle == parent)
            add_instance(inventory, i, uuid, handle);
}

/* An instance may be named in the older form MIG-GPU-.../1/0, which no listing gives. */
static void add_named_instances(struct tpv_inventory *inventory)
{
    char names[8192], *rest;

    tpv_text_copy(names, sizeof names, getenv("CUDA_VISIBLE_DEVICES"));
    for (char *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest))
        if (strncmp(name, "MIG-", 4) == 0 && !tpv_inventory_instance(inventory, name))
            add_named_instance(inventory, name);
}

/* A lost card fails at once, and the library may still remember its names. */
static void recall_names(const struct tpv_probe *probe, struct tpv_card *card)
{
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    unsigned minor;

    if (TPV_NVML(GetUUID, probe->device, text, sizeof text) == NVML_SUCCESS)
        tpv_text_copy(card->gpu.uuid, sizeof card->gpu.uuid, text);
    if (TPV_NVML(GetMinorNumber, probe->device, &minor) == NVML_SUCCESS)
        card->minor = (int)minor;
}

static void identify(struct tpv_probe *probe, struct tpv_card *card)
{
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    unsigned minor = 0, mig = 0, pending = 0;
    nvmlPciInfo_t pci = { 0 };
    struct tpv_reading mode;

    if (TPV_ASK(probe, GetPciInfo_v3, &pci) == TPV_KNOWN)
        tpv_nvml_pci_text(&pci, card->gpu.pci, sizeof card->gpu.pci);
    if (TPV_ASK(probe, GetUUID, text, sizeof text) == TPV_KNOWN)
        tpv_text_copy(card->gpu.uuid, sizeof card->gpu.uuid, text);
    if (TPV_ASK(probe, GetName, text, sizeof text) == TPV_KNOWN)
        tpv_text_copy(card->gpu.name, sizeof card->gpu.name, text);
    if (TPV_ASK(probe, GetMinorNumber, &minor) == TPV_KNOWN)
        card->minor = (int)minor;
    card->mig = TPV_ASK(probe, GetMigMode, &mig, &pending) == TPV_KNOWN && mig;
    TPV_READ(mode, nvmlGpuVirtualizationMode_t, probe, GetVirtualizationMode, &value);
    card->guest = mode.value == NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH ||
                  mode.value == NVML_GPU_VIRTUALIZATION_MODE_VGPU;
}

static void add_card(struct tpv_inventory *inventory)
{
    const int index = inventory->count++;
    struct tpv_card *card = &inventory->cards[index];
    struct tpv_probe probe = { 0 };
    const nvmlReturn_t result = TPV_NVML(ByIndex, (unsigned)index, &probe.device);

    if (result != NVML_SUCCESS)
        probe.trouble = (struct tpv_trouble){ tpv_nvml_answer(result), tpv_nvml.ByIndex.symbol_name,
                                              (int)result };
    *card = (struct tpv_card){ .minor = -1, .handle = probe.device };
    identify(&probe, card);
    if (result == NVML_SUCCESS && probe.trouble.answer >= TPV_LOST)
        recall_names(&probe, card);
    if (card->mig)
        list_instances(inventory, index, &probe);
    card->trouble = probe.trouble;
}

static int driver_branch(const char *sysroot)
{
    char text[NVML_SYSTEM_DRIVER_VERSION_BUFFER_SIZE];

    if (TPV_NVML(SystemGetDriverVersion, text, sizeof text) != NVML_SUCCESS)
        tpv_file_text(text, sizeof text, "%s/sys/module/nvidia/version", sysroot);
    return (int)strtol(text, NULL, 10);
}

static int take(const struct tpv_settings *settings, struct tpv_inventory *inventory,
                struct tpv_error *err)
{
    nvmlReturn_t result;
    unsigned count;
    bool silent = false;

    if (tpv_nvml_load(settings->nvml_library, err) < 0)
        return -1;
    if ((result = TPV_NVML(Start, )) != NVML_SUCCESS)
        return explain(tpv_nvml.Start.symbol_name, result, err);
    if ((result = TPV_NVML(Count, &count)) != NVML_SUCCESS)
        return explain(tpv_nvml.Count.symbol_name, result, err);
    for (unsigned i = 0; i < TPV_MIN(count, TPV_MAX_NODE_GPUS); i++) {
        add_card(inventory);
        silent |= !*inventory->cards[i].gpu.pci;
    }
    inventory->driver = driver_branch(settings->sysroot);
    add_named_instances(inventory);
    if (silent)
        tpv_inventory_name_silent(inventory, settings->sysroot);
    return 0;
}

const struct tpv_inventory *tpv_inventory(const struct tpv_settings *settings,
                                          struct tpv_error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct tpv_inventory inventory;
    static struct tpv_error failure;
    static bool tried, usable;

    pthread_mutex_lock(&lock);
    if (!tried) {
        /* Without persistence mode the driver wakes each card first, which takes seconds. */
        tpv_trace_starting(1);
        usable = take(settings, &inventory, &failure) == 0;
        tpv_trace_starting(-1);
        tried = true;
    }
    pthread_mutex_unlock(&lock);
    if (!usable)
        *err = failure;
    return usable ? &inventory : NULL;
}

#include "rank/device/cuda_list.h"

#include "common/base/text.h"

#include <stdio.h>

#define OLDEST_MAJOR 7 /* tensor cores, and loads and stores with system scope */

/* 0 for one that this driver does not know. */
static int attribute(CUdevice device, CUdevice_attribute which)
{
    struct tpv_error ignored;
    int value = 0;

    return TPV_CU(&ignored, DeviceGetAttribute, &value, which, device) < 0 ? 0 : value;
}

static int identify(CUdevice device, struct tpv_gpu *gpu, struct tpv_error *err)
{
    CUuuid uuid;

    *gpu = (struct tpv_gpu){ 0 };
    if (TPV_CU(err, DeviceGetUuid, &uuid, device) < 0 ||
        TPV_CU(err, DeviceGetName, gpu->name, (int)sizeof gpu->name - 1, device) < 0)
        return -1;

    /* The driver names a MIG device after its card and its profile, and gives it its own UUID. */
    tpv_text_copy(gpu->uuid, sizeof gpu->uuid, strstr(gpu->name, " MIG ") ? "MIG" : "GPU");
    for (size_t i = 0; i < sizeof uuid.bytes; i++) {
        const bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;

        tpv_text_append(gpu->uuid, sizeof gpu->uuid, "%s%02x", dash ? "-" : "",
                        (unsigned char)uuid.bytes[i]);
    }
    snprintf(gpu->pci, sizeof gpu->pci, "%04x:%02x:%02x.0",
             (unsigned)attribute(device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
             (unsigned)attribute(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
             (unsigned)attribute(device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
    return 0;
}

static int count_devices(int *count, struct tpv_error *err)
{
    if (tpv_cuda_load(err) < 0 || TPV_CU(err, DeviceGetCount, count) < 0)
        return -1;
    return *count > 0 ? 0 : tpv_cuda_result("cuDeviceGetCount", CUDA_ERROR_NO_DEVICE, err);
}

int tpv_cuda_device(int ordinal, CUdevice *out, struct tpv_error *err)
{
    int count;

    if (count_devices(&count, err) < 0 || count <= 0)
        return -1;
    return TPV_CU(err, DeviceGet, out, ordinal % count);
}

int tpv_cuda_list(int ordinal, struct tpv_device_list *out, struct tpv_error *err)
{
    CUdevice device;

    *out = (struct tpv_device_list){ 0 };
    if (count_devices(&out->count, err) < 0 || tpv_cuda_device(ordinal, &device, err) < 0 ||
        TPV_CU(err, DriverGetVersion, &out->driver_version) < 0)
        return -1;

    const int major = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    out->too_old = major < OLDEST_MAJOR;
    return identify(device, &out->gpu, err);
}

int tpv_cuda_describe(CUdevice device, struct tpv_device *dev, struct tpv_error *err)
{
    const double memory_khz = attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
    const double bus_bits = attribute(device, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);

    dev->sm_count = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    dev->capability = 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                      attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    dev->memory_gbps = 2 * memory_khz * 1e3 * bus_bits / 8 / 1e9;
    dev->dma_buf = attribute(device, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED);
    dev->vmm = attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) &&
               attribute(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED);
#if CUDA_VERSION >= TPV_CUDA_MULTICAST
    dev->multicast = dev->vmm && attribute(device, CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
#endif
    dev->integrated = attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED);
    return identify(device, &dev->gpu, err);
}

enum tpv_reach tpv_cuda_reach(CUdevice device, const struct tpv_gpu *peer)
{
    struct tpv_error ignored;
    int count = 0, can = 0;

    count_devices(&count, &ignored);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        struct tpv_gpu gpu;
        CUdevice other;

        if (tpv_cuda_device(ordinal, &other, &ignored) < 0 || identify(other, &gpu, &ignored) < 0 ||
            strcmp(gpu.uuid, peer->uuid) != 0)
            continue;
        if (other == device)
            return TPV_REACH_YES;
        TPV_CU(&ignored, DeviceCanAccessPeer, &can, device, other);
        return can ? TPV_REACH_YES : TPV_REACH_NO;
    }
    return TPV_REACH_HIDDEN;
}

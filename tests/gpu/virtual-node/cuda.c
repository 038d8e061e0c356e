/* libcuda.so.1. The rank's own code sees several devices. NCCL, whose runtime is linked into it,
 * sees one, at the PCI address of the rank's GPU, and so connects the ranks through its peer
 * transport. */
#include "tests/gpu/virtual-node/node.h"

#include <cuda.h>
#include <stdio.h>
#include <string.h>

#define REAL(name, ...) ((__typeof__(name) *)real_symbol(#name))(__VA_ARGS__)

static int visible[MOST_GPUS], count, own;

/* The real driver must not see the variable, which names GPUs that it does not have. */
static CUresult init(unsigned flags)
{
    const char *variable = getenv("CUDA_VISIBLE_DEVICES");
    char *list = variable ? strdup(variable) : NULL;

    unsetenv("CUDA_VISIBLE_DEVICES");
    count = 0;
    for (const char *word = list; word && *word && count < MOST_GPUS;
         word += strcspn(word, ","), word += *word == ',')
        visible[count++] = *word == 'G' ? gpu_of_uuid(word) : (int)strtol(word, NULL, 10);
    for (; !list && count < virtual_gpus(); count++)
        visible[count] = count;

    const CUresult result = REAL(cuInit, flags);
    if (list)
        setenv("CUDA_VISIBLE_DEVICES", list, 1);
    free(list);
    return result;
}

static CUresult get_count(int *out)
{
    *out = count;
    return CUDA_SUCCESS;
}

static CUresult get(CUdevice *out, int ordinal)
{
    *out = visible[ordinal];
    return CUDA_SUCCESS;
}

static CUresult get_name(char *out, int size)
{
    return REAL(cuDeviceGetName, out, size, 0);
}

static CUresult can_access(int *out, CUdevice a, CUdevice b)
{
    *out = a != b;
    return CUDA_SUCCESS;
}

static CUresult retain(CUcontext *out, CUdevice gpu)
{
    own = gpu;
    return REAL(cuDevicePrimaryCtxRetain, out, 0);
}

static CUresult get_uuid(CUuuid *out, CUdevice gpu)
{
    *out = (CUuuid){ { 0, 0, 0, (char)gpu } };
    return CUDA_SUCCESS;
}

static CUresult get_bus_id(char *out, int size)
{
    const char *other_program = getenv("LOCAL_RANK"); /* as torchrun sets it */

    snprintf(out, (size_t)size, "0000:%02X:00.0",
             bus_of(other_program ? (int)strtol(other_program, NULL, 10) : own));
    return CUDA_SUCCESS;
}

/* The GPUs take turns on the card, so each has its share of the memory and of its speed. */
static CUresult get_attribute(int *out, CUdevice_attribute which, CUdevice gpu)
{
    const CUresult result = REAL(cuDeviceGetAttribute, out, which, 0);

    if (which == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
        *out = bus_of(gpu);
    if (which == CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID || which == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
        *out = 0;
    if (which == CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)
        *out /= virtual_gpus();
    return result;
}

static CUresult get_memory(size_t *free_bytes, size_t *total)
{
    const CUresult result = REAL(cuMemGetInfo_v2, free_bytes, total);

    *free_bytes = *total = *total / (size_t)virtual_gpus() / 2;
    return result;
}

CUresult cuGetProcAddress_v2(const char *symbol, void **pfn, int cudaVersion, cuuint64_t flags,
                             CUdriverProcAddressQueryResult *symbolStatus)
{
    static const struct {
        const char *name;
        void *address;
    } for_the_rank[] = {
        { "cuInit", (void *)init },
        { "cuDeviceGetCount", (void *)get_count },
        { "cuDeviceGet", (void *)get },
        { "cuDeviceGetName", (void *)get_name },
        { "cuDeviceCanAccessPeer", (void *)can_access },
        { "cuDevicePrimaryCtxRetain", (void *)retain },
        { "cuDeviceGetUuid", (void *)get_uuid },
        { "cuDeviceGetAttribute", (void *)get_attribute },
        { "cuMemGetInfo", (void *)get_memory },
    };
    const CUresult result =
        REAL(cuGetProcAddress_v2, symbol, pfn, cudaVersion, flags, symbolStatus);
    Dl_info caller;
    const int is_rank =
        dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "tpv-rank");

    if (strcmp(symbol, "cuGetProcAddress") == 0 && cudaVersion >= 12000)
        *pfn = (void *)cuGetProcAddress_v2;
    if (strcmp(symbol, "cuDeviceGetPCIBusId") == 0)
        *pfn = (void *)get_bus_id;
    for (size_t i = 0; is_rank && i < sizeof for_the_rank / sizeof *for_the_rank; i++)
        if (strcmp(symbol, for_the_rank[i].name) == 0)
            *pfn = for_the_rank[i].address;
    return result;
}

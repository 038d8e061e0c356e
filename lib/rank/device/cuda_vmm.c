#include "rank/device/cuda_vmm.h"

#define BY_DESCRIPTOR CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

/* For calls that release something: nobody could act on their failure. */
static _Thread_local struct tpv_error ignored;

static int locate(CUmemLocation *out, struct tpv_error *err)
{
    *out = (CUmemLocation){ .type = CU_MEM_LOCATION_TYPE_DEVICE };
    return TPV_CU(err, CtxGetDevice, &out->id);
}

int tpv_cuda_memory_create(size_t *bytes, CUmemGenericAllocationHandle *out, struct tpv_error *err)
{
    CUmemAllocationProp kind = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .requestedHandleTypes = BY_DESCRIPTOR };
    size_t granule;

    if (locate(&kind.location, err) < 0 || TPV_CU(err, MemGetAllocationGranularity, &granule, &kind,
                                                  CU_MEM_ALLOC_GRANULARITY_RECOMMENDED) < 0)
        return -1;
    *bytes = tpv_round_up(*bytes, granule);
    return TPV_CU(err, MemCreate, out, *bytes, &kind, 0);
}

int tpv_cuda_handle_export(CUmemGenericAllocationHandle handle, struct tpv_error *err)
{
    int fd = -1;

    return TPV_CU(err, MemExportToShareableHandle, &fd, handle, BY_DESCRIPTOR, 0) < 0 ? -1 : fd;
}

int tpv_cuda_handle_import(int fd, CUmemGenericAllocationHandle *out, struct tpv_error *err)
{
    return TPV_CU(err, MemImportFromShareableHandle, out, (void *)(uintptr_t)fd, BY_DESCRIPTOR);
}

int tpv_cuda_handle_map(CUmemGenericAllocationHandle handle, size_t bytes, size_t alignment,
                        void **out, struct tpv_error *err)
{
    CUmemAccessDesc access = { .flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    CUdeviceptr base;

    if (locate(&access.location, err) < 0 ||
        TPV_CU(err, MemAddressReserve, &base, bytes, alignment, 0, 0) < 0)
        return -1;
    *out = (void *)(uintptr_t)base;
    if (TPV_CU(err, MemMap, base, bytes, 0, handle, 0) == 0 &&
        TPV_CU(err, MemSetAccess, base, bytes, &access, 1) == 0)
        return 0;
    tpv_cuda_vmm_unmap(NULL, *out, bytes);
    return -1;
}

/* The descriptor and each mapping keep the memory, so no handle has to be kept. */
int tpv_cuda_vmm_create(struct tpv_device *dev, size_t *bytes, struct tpv_error *err)
{
    CUmemGenericAllocationHandle handle;

    (void)dev;
    if (tpv_cuda_memory_create(bytes, &handle, err) < 0)
        return -1;

    const int fd = tpv_cuda_handle_export(handle, err);
    TPV_CU(&ignored, MemRelease, handle);
    return fd;
}

int tpv_cuda_vmm_map(struct tpv_device *dev, int fd, size_t bytes, void **out,
                     struct tpv_error *err)
{
    CUmemGenericAllocationHandle handle;

    (void)dev;
    if (tpv_cuda_handle_import(fd, &handle, err) < 0)
        return -1;

    const int rc = tpv_cuda_handle_map(handle, bytes, 0, out, err);
    TPV_CU(&ignored, MemRelease, handle);
    return rc;
}

void tpv_cuda_vmm_unmap(struct tpv_device *dev, void *base, size_t bytes)
{
    (void)dev;
    TPV_CU(&ignored, MemUnmap, (CUdeviceptr)(uintptr_t)base, bytes);
    TPV_CU(&ignored, MemAddressFree, (CUdeviceptr)(uintptr_t)base, bytes);
}

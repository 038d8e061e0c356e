#include "tests/gpu/allreduce/tests.h"

#include "rank/vendor/cuda.h"

#define ENTRY(name, abi) ((PFN_cu##name##_v##abi)tpv_cuda_symbol("cu" #name, abi))
#define CALL(err, name, abi, ...) tpv_cuda_result("cu" #name, ENTRY(name, abi)(__VA_ARGS__), err)

#define GRANULE (2 * TPV_MIB)

int vmm_alloc(size_t bytes, char **out, struct tpv_error *err)
{
    CUmemAllocationProp place = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                  .location.type = CU_MEM_LOCATION_TYPE_DEVICE };
    CUmemGenericAllocationHandle memory;
    CUdeviceptr address;

    bytes = tpv_round_up(bytes, GRANULE);
    if (CALL(err, CtxGetDevice, 2000, &place.location.id) < 0)
        return -1;

    const CUmemAccessDesc access = { place.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    if (CALL(err, MemCreate, 10020, &memory, bytes, &place, 0) < 0 ||
        CALL(err, MemAddressReserve, 10020, &address, bytes, 0, 0, 0) < 0 ||
        CALL(err, MemMap, 10020, address, bytes, 0, memory, 0) < 0 ||
        CALL(err, MemSetAccess, 10020, address, bytes, &access, 1) < 0)
        return -1;
    *out = (char *)(uintptr_t)address;
    return 0;
}

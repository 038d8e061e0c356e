/* The least that any check of NCCL must do: one context, one communicator and one all-reduce.
 * bench/verdict.sh compares the whole `quick` process with this one. */
#include "rank/comm/nccl_setup.h"
#include "rank/vendor/cuda.h"
#include "rank/vendor/nccl.h"

#include <stdio.h>
#include <unistd.h>

#define COUNT 1024

static int all_reduce(struct tpv_error *err)
{
    CUdevice device;
    CUcontext context;
    CUstream stream;
    CUdeviceptr memory;
    CUresult state;
    ncclUniqueId id;
    ncclComm_t comm;

    if (tpv_cuda_load(err) < 0 || TPV_CU(err, DeviceGet, &device, 0) < 0 ||
        TPV_CU(err, DevicePrimaryCtxRetain, &context, device) < 0 ||
        TPV_CU(err, CtxSetCurrent, context) < 0 ||
        TPV_CU(err, StreamCreate, &stream, CU_STREAM_NON_BLOCKING) < 0 ||
        TPV_CU(err, MemAlloc, &memory, COUNT * sizeof(float)) < 0)
        return -1;

    void *data = (void *)(uintptr_t)memory;
    if (tpv_nccl_load("", NULL, err) < 0 || TPV_NCCL(err, GetUniqueId, &id) < 0 ||
        TPV_NCCL(err, CommInitRank, &comm, 1, id, 0) < 0 ||
        TPV_NCCL(err, AllReduce, data, data, COUNT, ncclFloat32, ncclSum, comm, stream) < 0)
        return -1;
    while ((state = tpv_cuda.StreamQuery(stream)) == CUDA_ERROR_NOT_READY)
        continue;
    return tpv_cuda_result("cuStreamQuery", state, err);
}

int main(void)
{
    struct tpv_error err;

    alarm(60);
    if (all_reduce(&err) < 0) {
        fprintf(stderr, "bare: %s. %s\n", err.message, err.remedy);
        return 1;
    }
    _exit(0); /* no teardown, as in tpv-rank */
}

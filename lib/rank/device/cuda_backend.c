/* The CUDA back end, on the driver API. It uses the primary context, which NCCL and cuBLAS share.
 */
#include "rank/device/ops.h"

#include "rank/device/cuda_list.h"
#include "rank/device/cuda_module.h"
#include "rank/device/cuda_vmm.h"

#include <stdlib.h>

#define DEFAULT_SHARED_BYTES (48 * TPV_KIB)

struct cuda {
    struct tpv_device dev;
    CUdevice device;
    CUcontext context;
    CUevent marks[TPV_DEVICE_MARKS];
};

_Static_assert(sizeof(CUipcMemHandle) == sizeof((struct tpv_ipc_handle *)0)->vendor, "IPC handle");

/* For calls that release something: nobody could act on their failure. */
static _Thread_local struct tpv_error ignored;

static struct cuda *cuda_of(struct tpv_device *dev)
{
    return (struct cuda *)dev;
}

static CUdeviceptr address(const void *memory)
{
    return (CUdeviceptr)(uintptr_t)memory;
}

static void *pointer(CUdeviceptr memory)
{
    return (void *)(uintptr_t)memory;
}

static int cuda_bind(struct tpv_device *dev, struct tpv_error *err)
{
    return TPV_CU(err, CtxSetCurrent, cuda_of(dev)->context);
}

/* The context stays, as the loaded kernels belong to it. */
static void cuda_close(struct tpv_device *dev)
{
    for (int i = 0; i < TPV_DEVICE_MARKS; i++)
        if (cuda_of(dev)->marks[i])
            TPV_CU(&ignored, EventDestroy, cuda_of(dev)->marks[i]);
    if (dev->stream)
        TPV_CU(&ignored, StreamDestroy, dev->stream);
    free(dev);
}

static int cuda_alloc(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    CUdeviceptr memory;

    (void)dev;
    if (TPV_CU(err, MemAlloc, &memory, bytes) < 0)
        return -1;
    *out = pointer(memory);
    return 0;
}

static void cuda_free(struct tpv_device *dev, void *memory)
{
    (void)dev;
    TPV_CU(&ignored, MemFree, address(memory));
}

static int cuda_memory(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                       struct tpv_error *err)
{
    (void)dev;
    return TPV_CU(err, MemGetInfo, free_bytes, total_bytes);
}

static int cuda_alloc_pinned(struct tpv_device *dev, size_t bytes, void **out,
                             struct tpv_error *err)
{
    (void)dev;
    return TPV_CU(err, MemHostAlloc, out, bytes,
                  CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

static void cuda_free_pinned(struct tpv_device *dev, void *memory)
{
    (void)dev;
    TPV_CU(&ignored, MemFreeHost, memory);
}

static int cuda_copy(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                     struct tpv_error *err)
{
    return TPV_CU(err, MemcpyAsync, address(to), address(from), bytes, dev->stream);
}

static int cuda_set(struct tpv_device *dev, void *memory, int byte, size_t bytes,
                    struct tpv_error *err)
{
    return TPV_CU(err, MemsetD8Async, address(memory), (unsigned char)byte, bytes, dev->stream);
}

static int cuda_load(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_error *err)
{
    CUfunction function;

    return tpv_cuda_function(cuda_of(dev)->context, kernel, &function, err);
}

/* Older drivers cannot capture such a launch, and code built for older GPUs lacks the wait. */
static bool may_overlap(CUfunction function)
{
    int driver = 0, built_for = 0;

    tpv_cuda.DriverGetVersion(&driver);
    tpv_cuda.FuncGetAttribute(&built_for, CU_FUNC_ATTRIBUTE_PTX_VERSION, function);
    return driver >= 12030 && built_for >= 90;
}

static int launch_overlapping(struct tpv_device *dev, CUfunction function, struct tpv_grid grid,
                              void **params, struct tpv_error *err)
{
    CUlaunchAttribute overlap = {
        .id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
        .value.programmaticStreamSerializationAllowed = 1,
    };
    const CUlaunchConfig config = {
        grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, dev->stream, &overlap, 1,
    };

    return TPV_CU(err, LaunchKernelEx, &config, function, params, NULL);
}

static int cuda_launch(struct tpv_device *dev, const struct tpv_kernel *kernel,
                       struct tpv_grid grid, const void *args, struct tpv_error *err)
{
    void *params[] = { (void *)args };
    CUfunction function;

    if (tpv_cuda_function(cuda_of(dev)->context, kernel, &function, err) < 0)
        return -1;
    if (grid.shared_bytes > DEFAULT_SHARED_BYTES &&
        TPV_CU(err, FuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
               (int)grid.shared_bytes) < 0)
        return -1;
    if (grid.overlap && may_overlap(function))
        return launch_overlapping(dev, function, grid, params, err);
    return TPV_CU(err, LaunchKernel, function, grid.blocks, 1, 1, grid.threads, 1, 1,
                  grid.shared_bytes, dev->stream, params, NULL);
}

/* Not traced: a rank that polls is waiting for its GPU or its peers, not stuck in the driver. */
static int cuda_idle(struct tpv_device *dev, struct tpv_error *err)
{
    const CUresult result = tpv_cuda.StreamQuery(dev->stream);

    if (result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY)
        return result == CUDA_SUCCESS;
    return tpv_cuda_result("work on the GPU", result, err);
}

static int cuda_mark(struct tpv_device *dev, int mark, struct tpv_error *err)
{
    CUevent *event = &cuda_of(dev)->marks[mark];

    if (!*event && TPV_CU(err, EventCreate, event, CU_EVENT_DEFAULT) < 0)
        return -1;
    return TPV_CU(err, EventRecord, *event, dev->stream);
}

static int cuda_elapsed(struct tpv_device *dev, int from, int to, double *seconds,
                        struct tpv_error *err)
{
    float ms;

    if (TPV_CU(err, EventElapsedTime, &ms, cuda_of(dev)->marks[from], cuda_of(dev)->marks[to]) < 0)
        return -1;
    *seconds = ms * 1e-3;
    return 0;
}

static int cuda_capture_begin(struct tpv_device *dev, struct tpv_error *err)
{
    /* Relaxed, since NCCL's threads and other ranks' threads make calls of their own meanwhile. */
    return TPV_CU(err, StreamBeginCapture, dev->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}

static int cuda_capture_end(struct tpv_device *dev, struct tpv_graph **out, struct tpv_error *err)
{
    CUgraph graph;
    CUgraphExec runnable = NULL;

    if (TPV_CU(err, StreamEndCapture, dev->stream, &graph) < 0)
        return -1;
    const int rc = TPV_CU(err, GraphInstantiateWithFlags, &runnable, graph, 0);
    TPV_CU(&ignored, GraphDestroy, graph);
    *out = (struct tpv_graph *)runnable;
    return rc;
}

static int cuda_replay(struct tpv_device *dev, struct tpv_graph *graph, struct tpv_error *err)
{
    return TPV_CU(err, GraphLaunch, (CUgraphExec)graph, dev->stream);
}

static void cuda_free_graph(struct tpv_device *dev, struct tpv_graph *graph)
{
    (void)dev;
    TPV_CU(&ignored, GraphExecDestroy, (CUgraphExec)graph);
}

static int cuda_describe(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out,
                         struct tpv_error *err)
{
    CUipcMemHandle handle;
    CUdeviceptr base;
    size_t bytes;

    (void)dev;
    if (TPV_CU(err, MemGetAddressRange, &base, &bytes, address(memory)) < 0 ||
        TPV_CU(err, IpcGetMemHandle, &handle, base) < 0)
        return -1;
    memcpy(out->vendor, &handle, sizeof handle);
    out->base = base;
    out->bytes = bytes;
    return 0;
}

/* Opening an IPC handle enables peer access by itself; within a process we have to. */
static int enable_peer_access(struct tpv_device *dev, CUdeviceptr memory, struct tpv_error *err)
{
    CUcontext owner;

    if (TPV_CU(err, PointerGetAttribute, &owner, CU_POINTER_ATTRIBUTE_CONTEXT, memory) < 0)
        return -1;
    if (owner == cuda_of(dev)->context)
        return 0;

    const CUresult result = tpv_cuda.CtxEnablePeerAccess(owner, 0);
    if (result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED)
        return 0;
    return tpv_cuda_result("cuCtxEnablePeerAccess", result, err);
}

static int cuda_map(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                    struct tpv_error *err)
{
    CUdeviceptr base = handle->base;
    CUipcMemHandle vendor;

    memcpy(&vendor, handle->vendor, sizeof vendor);
    const int rc = tpv_ipc_is_local(handle) ? enable_peer_access(dev, base, err)
                                            : TPV_CU(err, IpcOpenMemHandle, &base, vendor,
                                                     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    *out = pointer(base);
    return rc;
}

static void cuda_unmap(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void *base)
{
    (void)dev;
    if (!tpv_ipc_is_local(handle))
        TPV_CU(&ignored, IpcCloseMemHandle, address(base));
}

static enum tpv_reach cuda_reach(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    return tpv_cuda_reach(cuda_of(dev)->device, peer);
}

static int cuda_dma_buf(struct tpv_device *dev, void *memory, size_t bytes, struct tpv_error *err)
{
    static const char name[] = "cuMemGetHandleForAddressRange";
    const PFN_cuMemGetHandleForAddressRange_v11070 call = tpv_cuda_symbol(name, 11070);
    int fd = -1;

    (void)dev;
    if (!call)
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "the driver lacks %s", name);
    tpv_trace_enter(TPV_CALL_DRIVER, name);

    const CUresult result =
        call(&fd, address(memory), bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return tpv_cuda_result(name, result, err) < 0 ? -1 : fd;
}

static const struct tpv_device_ops cuda_ops = {
    .bind = cuda_bind,
    .close = cuda_close,
    .alloc = cuda_alloc,
    .free = cuda_free,
    .memory = cuda_memory,
    .alloc_pinned = cuda_alloc_pinned,
    .free_pinned = cuda_free_pinned,
    .copy = cuda_copy,
    .set = cuda_set,
    .load = cuda_load,
    .launch = cuda_launch,
    .idle = cuda_idle,
    .mark = cuda_mark,
    .elapsed = cuda_elapsed,
    .capture_begin = cuda_capture_begin,
    .capture_end = cuda_capture_end,
    .replay = cuda_replay,
    .free_graph = cuda_free_graph,
    .describe = cuda_describe,
    .map = cuda_map,
    .unmap = cuda_unmap,
    .reach = cuda_reach,
    .dma_buf = cuda_dma_buf,
    .vmm_create = tpv_cuda_vmm_create,
    .vmm_map = tpv_cuda_vmm_map,
    .vmm_unmap = tpv_cuda_vmm_unmap,
};

static int start(struct cuda *cuda, int ordinal, struct tpv_error *err)
{
    CUstream stream;

    if (tpv_cuda_device(ordinal, &cuda->device, err) < 0 ||
        TPV_CU(err, DevicePrimaryCtxRetain, &cuda->context, cuda->device) < 0 ||
        cuda_bind(&cuda->dev, err) < 0 ||
        TPV_CU(err, StreamCreate, &stream, CU_STREAM_NON_BLOCKING) < 0)
        return -1;
    cuda->dev.stream = stream;
    return tpv_cuda_describe(cuda->device, &cuda->dev, err);
}

int tpv_cuda_open(int ordinal, struct tpv_device **out, struct tpv_error *err)
{
    struct cuda *cuda = calloc(1, sizeof *cuda);

    if (!cuda)
        return tpv_fail_memory(err);
    cuda->dev.ops = &cuda_ops;
    tpv_trace_starting(1);
    const int rc = start(cuda, ordinal, err);
    tpv_trace_starting(-1);
    if (rc < 0)
        cuda_close(&cuda->dev);
    else
        *out = &cuda->dev;
    return rc;
}

/* One device and one ordered stream of work on it. Calls only enqueue, unless they say otherwise;
 * the host back end does the work at once. Device pointers are never read on the host. */
#ifndef TPV_RANK_DEVICE_DEVICE_H
#define TPV_RANK_DEVICE_DEVICE_H

#include "common/config/settings.h"
#include "common/model/gpu.h"
#include "kernels/element.h"

struct tpv_device_ops;
struct tpv_graph;
struct tpv_mapping;
struct tpv_vmm_block;
struct tpv_watcher;

struct tpv_device {
    const struct tpv_device_ops *ops;
    struct tpv_gpu gpu;
    int sm_count;
    int capability;     /* 90 for sm_90; 0 on the host */
    double memory_gbps; /* from the peak memory clock and the bus width; 0 if unknown */
    bool dma_buf;
    bool vmm;              /* it has virtual memory that processes can share by descriptor */
    bool multicast;        /* the driver offers it */
    bool integrated;       /* its memory is the host's */
    bool small_work;       /* a GPU's workloads would take it far too long */
    size_t testable_bytes; /* its memory as a test should see it; 0 to ask tpv_device_memory */
    bool any_peers;        /* it has no limit on its connections to peers over PCIe */
    double deadline;       /* of every wait */
    void *stream;          /* a CUstream, for vendor libraries; NULL on the host */

    /* The memory drill: a bit of the large allocations will not hold its value. */
    bool weak_bit;

    /* The compute drill: for each unit, 1 more than the SM on which a bit flips; or 0. */
    uint16_t weak_sms[TPV_DRILL_UNITS];

    bool capturing;
    struct tpv_watcher *watchers;
    struct tpv_mapping *mappings;
    struct tpv_vmm_block *vmm_blocks;
};

/* What the driver sees, without creating a context. ordinal wraps round the count. */
struct tpv_device_list {
    int count;
    int driver_version;
    bool too_old; /* for our kernels */
    struct tpv_gpu gpu;
};
int tpv_cuda_list(int ordinal, struct tpv_device_list *out, struct tpv_error *err);

/* A process may open a device several times: each has a stream, and all share one context. The
 * opening thread may use it; another calls tpv_device_bind first. */
int tpv_device_open(enum tpv_backend backend, int ordinal, double deadline, struct tpv_device **out,
                    struct tpv_error *err);
int tpv_device_bind(struct tpv_device *dev, struct tpv_error *err);
void tpv_device_close(struct tpv_device *dev);

/* Aligned to 256 bytes. Lack of memory is TPV_UNTESTED, with what was wanted and what is free. */
int tpv_device_alloc(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err);

/* The same through the driver's virtual memory management, as NCCL and newer serving stacks have
 * their buffers. Peers import it by a descriptor in place of an IPC handle. */
int tpv_device_alloc_vmm(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err);

void tpv_device_free(struct tpv_device *dev, void *memory);
int tpv_device_memory(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                      struct tpv_error *err);

/* Pinned host memory that kernels reach by the same pointer. */
int tpv_device_alloc_pinned(struct tpv_device *dev, size_t bytes, void **out,
                            struct tpv_error *err);
void tpv_device_free_pinned(struct tpv_device *dev, void *memory);

/* Between any of device, pinned and imported memory. */
int tpv_device_copy(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                    struct tpv_error *err);
int tpv_device_set(struct tpv_device *dev, void *memory, int byte, size_t bytes,
                   struct tpv_error *err);

/* From and to any host memory, in stream order. The host side is done with on return, so both may
 * wait for the stream, and neither can be captured. */
int tpv_device_write(struct tpv_device *dev, void *to, const void *host, size_t bytes,
                     struct tpv_error *err);
int tpv_device_read(struct tpv_device *dev, void *host, const void *from, size_t bytes,
                    struct tpv_error *err);

int tpv_device_wait(struct tpv_device *dev, struct tpv_error *err);

/* Has every wait call poll, also once when the stream is idle; its -1 fails the wait. This is how
 * a communicator's asynchronous errors surface. */
int tpv_device_watch(struct tpv_device *dev, int (*poll)(void *arg, struct tpv_error *err),
                     void *arg, struct tpv_error *err);
void tpv_device_unwatch(struct tpv_device *dev, void *arg);

/* A kernel takes one struct by value. On CUDA it is the extern "C" function `name` of
 * kernels/`module`.cu; on the host, `host` does the whole grid's work. */
struct tpv_kernel {
    const char *module;
    const char *name;
    size_t args_size;
    void (*host)(const void *args); /* NULL: CUDA only */
};

struct tpv_grid {
    unsigned blocks, threads, shared_bytes;

    /* The kernel orders itself behind the one before it with griddepcontrol.wait, and so may start
     * early where the GPU allows that. */
    bool overlap;
};

/* Loads a kernel ahead of its first launch, which could otherwise wait for the GPU to go idle. */
int tpv_device_load(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_error *err);
int tpv_device_launch(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_grid grid,
                      const void *args, struct tpv_error *err);

/* The C side of TPV_EACH: defines name_kernel, and name(dev, &args, err), which launches it. */
#define TPV_KERNEL_EACH(module, name, args_type)                                                   \
    static void name##_host(const void *untyped)                                                   \
    {                                                                                              \
        const args_type args = *(const args_type *)untyped;                                        \
        for (uint64_t i = 0; i < args.count; i++)                                                  \
            name##_at(&args, i);                                                                   \
    }                                                                                              \
    static const struct tpv_kernel name##_kernel = { module, #name, sizeof(args_type),             \
                                                     name##_host };                                \
    static inline int name(struct tpv_device *dev, const args_type *args, struct tpv_error *err)   \
    {                                                                                              \
        return tpv_device_launch(dev, &name##_kernel, tpv_grid_for(dev, args->count), args, err);  \
    }

/* A grid that covers count elements with a grid-stride loop. */
struct tpv_grid tpv_grid_for(const struct tpv_device *dev, uint64_t count);

/* Time as the device sees it. tpv_device_elapsed waits for the stream. */
#define TPV_DEVICE_MARKS 128
int tpv_device_mark(struct tpv_device *dev, int mark, struct tpv_error *err);
int tpv_device_elapsed(struct tpv_device *dev, int from, int to, double *seconds,
                       struct tpv_error *err);

/* Between begin and end, launches, copies, sets and collectives are recorded instead of run. */
int tpv_device_capture_begin(struct tpv_device *dev, struct tpv_error *err);
int tpv_device_capture_end(struct tpv_device *dev, struct tpv_graph **out, struct tpv_error *err);
bool tpv_device_capturing(const struct tpv_device *dev);
int tpv_device_replay(struct tpv_device *dev, struct tpv_graph *graph, struct tpv_error *err);
void tpv_device_free_graph(struct tpv_device *dev, struct tpv_graph *graph);

/* Host back end only: runs fn in stream order, which during capture means at each replay, on a
 * copy of args. */
int tpv_device_host_call(struct tpv_device *dev, int (*fn)(const void *args, struct tpv_error *err),
                         const void *args, size_t args_size, struct tpv_error *err);

/* Names memory of this device, at any offset, for another rank of the node. Plain data. */
struct tpv_ipc_handle {
    unsigned char vendor[64];
    uint64_t process; /* a rank in the same process gets the pointer itself */
    uint64_t base, bytes, offset;
    uint64_t vmm; /* vendor is then the name of a loan */
};

/* Export fails for memory that somebody else has allocated by VMM, and import where there is no
 * peer access; both leave the device usable. An allocation is mapped once however often it is
 * imported, until the last release. Importers release before the owner frees. */
int tpv_device_export(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out,
                      struct tpv_error *err);
int tpv_device_import(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                      struct tpv_error *err);
void tpv_device_release(struct tpv_device *dev, const struct tpv_ipc_handle *handle);

/* A descriptor by which an adapter can register whole pages of device memory, or -1. Only for a
 * device with dma_buf. */
int tpv_device_dma_buf(struct tpv_device *dev, void *memory, size_t bytes, struct tpv_error *err);

/* What the driver advertises, which only a probe can confirm. */
enum tpv_reach { TPV_REACH_HIDDEN, TPV_REACH_NO, TPV_REACH_YES };
enum tpv_reach tpv_device_reach(struct tpv_device *dev, const struct tpv_gpu *peer);

#endif

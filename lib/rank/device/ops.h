/* What a back end supplies. device.h has the contracts, and device.c what both have in common. */
#ifndef TPV_RANK_DEVICE_OPS_H
#define TPV_RANK_DEVICE_OPS_H

#include "rank/device/device.h"

struct tpv_device_ops {
    int (*bind)(struct tpv_device *dev, struct tpv_error *err);
    void (*close)(struct tpv_device *dev);

    int (*alloc)(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err);
    void (*free)(struct tpv_device *dev, void *memory);
    int (*memory)(struct tpv_device *dev, size_t *free_bytes, size_t *total_bytes,
                  struct tpv_error *err);
    int (*alloc_pinned)(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err);
    void (*free_pinned)(struct tpv_device *dev, void *memory);

    int (*copy)(struct tpv_device *dev, void *to, const void *from, size_t bytes,
                struct tpv_error *err);
    int (*set)(struct tpv_device *dev, void *memory, int byte, size_t bytes, struct tpv_error *err);
    int (*load)(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_error *err);
    int (*launch)(struct tpv_device *dev, const struct tpv_kernel *kernel, struct tpv_grid grid,
                  const void *args, struct tpv_error *err);
    int (*host_call)(struct tpv_device *dev, int (*fn)(const void *args, struct tpv_error *err),
                     const void *args, size_t args_size, struct tpv_error *err);

    /* 1 when the stream is idle, 0 while it works, or -1. */
    int (*idle)(struct tpv_device *dev, struct tpv_error *err);

    int (*mark)(struct tpv_device *dev, int mark, struct tpv_error *err);
    int (*elapsed)(struct tpv_device *dev, int from, int to, double *seconds,
                   struct tpv_error *err);

    int (*capture_begin)(struct tpv_device *dev, struct tpv_error *err);
    int (*capture_end)(struct tpv_device *dev, struct tpv_graph **out, struct tpv_error *err);
    int (*replay)(struct tpv_device *dev, struct tpv_graph *graph, struct tpv_error *err);
    void (*free_graph)(struct tpv_device *dev, struct tpv_graph *graph);

    /* describe fills vendor, base and bytes; map gives the base of another rank's allocation. */
    int (*describe)(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out,
                    struct tpv_error *err);
    int (*map)(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
               struct tpv_error *err);
    void (*unmap)(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void *base);
    enum tpv_reach (*reach)(struct tpv_device *dev, const struct tpv_gpu *peer);
    int (*dma_buf)(struct tpv_device *dev, void *memory, size_t bytes, struct tpv_error *err);

    /* vmm_create rounds bytes up, and returns a descriptor or -1. vmm_map leaves that open. */
    int (*vmm_create)(struct tpv_device *dev, size_t *bytes, struct tpv_error *err);
    int (*vmm_map)(struct tpv_device *dev, int fd, size_t bytes, void **out, struct tpv_error *err);
    void (*vmm_unmap)(struct tpv_device *dev, void *base, size_t bytes);
};

/* vmm.c. The first two return false for memory that is not of tpv_device_alloc_vmm. */
bool tpv_vmm_free(struct tpv_device *dev, void *memory);
bool tpv_vmm_describe(struct tpv_device *dev, const void *memory, struct tpv_ipc_handle *out);
int tpv_vmm_import(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                   struct tpv_error *err);
void tpv_vmm_free_all(struct tpv_device *dev);

bool tpv_ipc_is_local(const struct tpv_ipc_handle *handle);

int tpv_host_open(struct tpv_device **out, struct tpv_error *err);
int tpv_cuda_open(int ordinal, struct tpv_device **out, struct tpv_error *err);

#endif

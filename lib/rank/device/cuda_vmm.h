/* The driver's virtual memory management, on the thread's current device. */
#ifndef TPV_RANK_DEVICE_CUDA_VMM_H
#define TPV_RANK_DEVICE_CUDA_VMM_H

#include "rank/device/device.h"
#include "rank/vendor/cuda.h"

/* As rank/device/ops.h has them. */
int tpv_cuda_vmm_create(struct tpv_device *dev, size_t *bytes, struct tpv_error *err);
int tpv_cuda_vmm_map(struct tpv_device *dev, int fd, size_t bytes, void **out,
                     struct tpv_error *err);
void tpv_cuda_vmm_unmap(struct tpv_device *dev, void *base, size_t bytes);

/* Their parts, which serve multicast objects too. The first rounds bytes up. */
int tpv_cuda_memory_create(size_t *bytes, CUmemGenericAllocationHandle *out, struct tpv_error *err);
int tpv_cuda_handle_export(CUmemGenericAllocationHandle handle, struct tpv_error *err);
int tpv_cuda_handle_import(int fd, CUmemGenericAllocationHandle *out, struct tpv_error *err);
int tpv_cuda_handle_map(CUmemGenericAllocationHandle handle, size_t bytes, size_t alignment,
                        void **out, struct tpv_error *err);

#endif

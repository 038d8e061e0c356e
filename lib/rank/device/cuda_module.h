/* The embedded kernels, loaded when first asked for. */
#ifndef TPV_RANK_DEVICE_CUDA_MODULE_H
#define TPV_RANK_DEVICE_CUDA_MODULE_H

#include "rank/device/device.h"
#include "rank/vendor/cuda.h"

/* context is current. Safe from any thread. */
int tpv_cuda_function(CUcontext context, const struct tpv_kernel *kernel, CUfunction *out,
                      struct tpv_error *err);

#endif

/* Which GPUs the driver shows, and what they are. None of it needs a context. */
#ifndef TPV_RANK_DEVICE_CUDA_LIST_H
#define TPV_RANK_DEVICE_CUDA_LIST_H

#include "rank/device/device.h"
#include "rank/vendor/cuda.h"

/* ordinal wraps round the count. */
int tpv_cuda_device(int ordinal, CUdevice *out, struct tpv_error *err);

/* Fills the members of dev that describe the card. */
int tpv_cuda_describe(CUdevice device, struct tpv_device *dev, struct tpv_error *err);

enum tpv_reach tpv_cuda_reach(CUdevice device, const struct tpv_gpu *peer);

#endif

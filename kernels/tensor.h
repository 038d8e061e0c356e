/* A small array on the device. Arithmetic is in fp32, whatever type stores it. */
#ifndef TPV_KERNELS_TENSOR_H
#define TPV_KERNELS_TENSOR_H

#include "kernels/element.h"

struct tpv_tensor {
    void *data;
    enum tpv_dtype type;
    uint32_t count;
};

TPV_FN float tpv_get(struct tpv_tensor tensor, int index)
{
    return tpv_load(tensor.data, tensor.type, (uint64_t)index);
}

TPV_FN void tpv_put(struct tpv_tensor tensor, int index, float value)
{
    tpv_store(tensor.data, tensor.type, (uint64_t)index, value);
}

struct tpv_divide_args {
    uint64_t count;
    struct tpv_tensor to, from;
    float divisor;
};

TPV_FN void tpv_divide_at(const struct tpv_divide_args *a, uint64_t i)
{
    tpv_put(a->to, (int)i, tpv_get(a->from, (int)i) / a->divisor);
}

#endif

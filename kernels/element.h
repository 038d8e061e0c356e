/* Element types and the data generator, in the plain C that both nvcc and the C compiler take. */
#ifndef TPV_KERNELS_ELEMENT_H
#define TPV_KERNELS_ELEMENT_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#define TPV_FN static __device__ __forceinline__

/* Defines the kernel that calls name_at(&args, i) for each i below args.count. The host back end
 * runs the same function in a loop: see TPV_KERNEL_EACH. */
#define TPV_EACH(name, args_type)                                                                  \
    extern "C" __global__ void name(const args_type args)                                          \
    {                                                                                              \
        const uint64_t stride = (uint64_t)gridDim.x * blockDim.x;                                  \
        for (uint64_t i = (uint64_t)blockIdx.x * blockDim.x + threadIdx.x; i < args.count;         \
             i += stride)                                                                          \
            name##_at(&args, i);                                                                   \
    }
#else
#define TPV_FN static inline
#endif

enum tpv_dtype { TPV_F32, TPV_F16, TPV_BF16, TPV_I32, TPV_I64, TPV_U8, TPV_E4M3, TPV_E5M2 };
enum tpv_reduction { TPV_SUM, TPV_PROD, TPV_MINIMUM, TPV_MAXIMUM };

/* These switches have no default, so that a new type fails to compile until each knows it. */
TPV_FN size_t tpv_dtype_size(enum tpv_dtype type)
{
    switch (type) {
    case TPV_U8:
    case TPV_E4M3:
    case TPV_E5M2:
        return 1;
    case TPV_F16:
    case TPV_BF16:
        return 2;
    case TPV_F32:
    case TPV_I32:
        return 4;
    case TPV_I64:
        break;
    }
    return 8;
}

TPV_FN int tpv_dtype_is_float(enum tpv_dtype type)
{
    switch (type) {
    case TPV_F32:
    case TPV_F16:
    case TPV_BF16:
    case TPV_E4M3:
    case TPV_E5M2:
        return 1;
    case TPV_I32:
    case TPV_I64:
    case TPV_U8:
        break;
    }
    return 0;
}

/* SplitMix64 as a counter hash, so that any rank can compute any other rank's data. */
TPV_FN uint64_t tpv_hash(uint64_t seed, uint64_t stream, uint64_t index)
{
    uint64_t z = seed + 0x9E3779B97F4A7C15ULL * ((stream << 40) + index + 1);

    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    return z ^ z >> 31;
}

TPV_FN uint32_t tpv_f32_bits(float value)
{
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TPV_FN float tpv_f32_value(uint32_t bits)
{
    float value;

    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Narrowing rounds to nearest, ties to even; a NaN becomes 0x7fff, as on the GPU. */
#ifdef __CUDACC__
TPV_FN uint16_t tpv_bf16_bits(float value)
{
    return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
}

TPV_FN uint16_t tpv_f16_bits(float value)
{
    return __half_as_ushort(__float2half_rn(value));
}

TPV_FN float tpv_f16_value(uint16_t bits)
{
    return __half2float(__ushort_as_half(bits));
}

TPV_FN uint8_t tpv_fp8_bits(enum tpv_dtype type, float value)
{
    return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, type == TPV_E4M3 ? __NV_E4M3 : __NV_E5M2);
}
#else
TPV_FN uint16_t tpv_bf16_bits(float value)
{
    const uint32_t bits = tpv_f32_bits(value);

    if ((bits & 0x7fffffff) > 0x7f800000)
        return 0x7fff;
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

TPV_FN uint16_t tpv_f16_bits(float value)
{
    const uint32_t sign = tpv_f32_bits(value) >> 16 & 0x8000;
    const uint32_t size = tpv_f32_bits(value) & 0x7fffffff;

    if (size > 0x7f800000)
        return 0x7fff;
    if (size >= 0x477ff000) /* 65520, half-way to the next power of two */
        return (uint16_t)(sign | 0x7c00);
    if (size < 0x38800000) /* floats near 0.5 are spaced as fp16 subnormals are */
        return (uint16_t)(sign | (tpv_f32_bits(tpv_f32_value(size) + 0.5F) - 0x3f000000));
    return (uint16_t)(sign | (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13);
}

TPV_FN float tpv_f16_value(uint16_t bits)
{
    const uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    const uint32_t size = bits & 0x7fffU;

    if (size >= 0x7c00)
        return tpv_f32_value(sign | 0x7f800000 | size << 13);
    if (size < 0x400)
        return tpv_f32_value(sign | tpv_f32_bits((float)size * 0x1p-24F));
    return tpv_f32_value(sign | ((size << 13) + 0x38000000));
}

/* What is too large, an infinity too, becomes the largest finite value. */
TPV_FN uint8_t tpv_fp8_bits(enum tpv_dtype type, float value)
{
    const uint32_t digits = type == TPV_E4M3 ? 3 : 2, bias = type == TPV_E4M3 ? 7 : 15;
    const uint32_t largest = type == TPV_E4M3 ? 0x7e : 0x7b, lost = 23 - digits;
    const uint32_t sign = tpv_f32_bits(value) >> 24 & 0x80, size = tpv_f32_bits(value) & 0x7fffffff;
    const uint32_t spaced = (128 - bias + lost) << 23; /* floats near it, as the subnormals are */

    if (size > 0x7f800000)
        return 0x7f;
    if (size < (128 - bias) << 23)
        return (uint8_t)(sign |
                         (tpv_f32_bits(tpv_f32_value(size) + tpv_f32_value(spaced)) - spaced));

    const uint32_t rounded =
        (size - ((127 - bias) << 23) + (1U << (lost - 1)) - 1 + (size >> lost & 1)) >> lost;
    return (uint8_t)(sign | (rounded < largest ? rounded : largest));
}
#endif

/* e5m2 is the upper half of fp16. e4m3 fits into it too, with a bias that is less by 8. */
TPV_FN float tpv_fp8_value(enum tpv_dtype type, uint8_t bits)
{
    if (type == TPV_E5M2 || (bits & 0x7f) == 0x7f)
        return tpv_f16_value((uint16_t)(bits << 8));
    return 256 * tpv_f16_value((uint16_t)((bits & 0x80) << 8 | (bits & 0x7f) << 7));
}

/* The bits of a floating-point type for a value, and back. */
TPV_FN uint64_t tpv_encode(enum tpv_dtype type, float value)
{
    switch (type) {
    case TPV_F32:
        return tpv_f32_bits(value);
    case TPV_F16:
        return tpv_f16_bits(value);
    case TPV_BF16:
        return tpv_bf16_bits(value);
    case TPV_E4M3:
    case TPV_E5M2:
        return tpv_fp8_bits(type, value);
    case TPV_I32:
    case TPV_I64:
    case TPV_U8:
        break;
    }
    return 0;
}

TPV_FN float tpv_decode(enum tpv_dtype type, uint64_t bits)
{
    switch (type) {
    case TPV_F32:
        return tpv_f32_value((uint32_t)bits);
    case TPV_F16:
        return tpv_f16_value((uint16_t)bits);
    case TPV_BF16:
        return tpv_f32_value((uint32_t)(bits << 16));
    case TPV_E4M3:
    case TPV_E5M2:
        return tpv_fp8_value(type, (uint8_t)bits);
    case TPV_I32:
    case TPV_I64:
    case TPV_U8:
        break;
    }
    return 0;
}

TPV_FN uint64_t tpv_load_bits(const void *data, enum tpv_dtype type, uint64_t index)
{
    switch (tpv_dtype_size(type)) {
    case 1:
        return ((const uint8_t *)data)[index];
    case 2:
        return ((const uint16_t *)data)[index];
    case 4:
        return ((const uint32_t *)data)[index];
    default:
        return ((const uint64_t *)data)[index];
    }
}

TPV_FN void tpv_store_bits(void *data, enum tpv_dtype type, uint64_t index, uint64_t bits)
{
    switch (tpv_dtype_size(type)) {
    case 1:
        ((uint8_t *)data)[index] = (uint8_t)bits;
        break;
    case 2:
        ((uint16_t *)data)[index] = (uint16_t)bits;
        break;
    case 4:
        ((uint32_t *)data)[index] = (uint32_t)bits;
        break;
    default:
        ((uint64_t *)data)[index] = bits;
    }
}

TPV_FN float tpv_load(const void *data, enum tpv_dtype type, uint64_t index)
{
    return tpv_decode(type, tpv_load_bits(data, type, index));
}

TPV_FN void tpv_store(void *data, enum tpv_dtype type, uint64_t index, float value)
{
    tpv_store_bits(data, type, index, tpv_encode(type, value));
}

#endif

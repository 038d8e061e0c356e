#include "kernels/sm_test.h"

#include <mma.h>

constexpr unsigned sm_threads = 32 * TPV_SM_WARPS;
constexpr unsigned sm_elements = TPV_SM_SIDE * TPV_SM_SIDE;
constexpr unsigned sm_operands = TPV_SM_SIDE * TPV_SM_DEPTH;

struct __align__(32) sm_stage
{
    uint16_t a[sm_operands], b[sm_operands];
    float c[TPV_SM_WARPS][sm_elements];
    unsigned long long digests[TPV_SM_UNITS];
};

TPV_FN void multiply_fp32(const tpv_sm_problem &problem, float *c)
{
    for (unsigned i = threadIdx.x % 32; i < sm_elements; i += 32) {
        const float *row = problem.a + i / TPV_SM_SIDE * TPV_SM_DEPTH;
        const float *column = problem.b + i % TPV_SM_SIDE;
        float sum = 0;

#pragma unroll 16
        for (unsigned k = 0; k < TPV_SM_DEPTH; k++)
            sum = __fmaf_rn(row[k], column[k * TPV_SM_SIDE], sum);
        c[i] = sum;
    }
}

template <typename T>
TPV_FN void multiply_tensor(const tpv_sm_problem &problem, sm_stage &stage, float *c)
{
    using namespace nvcuda::wmma;
    constexpr int side = TPV_SM_SIDE;
    T *const a = reinterpret_cast<T *>(stage.a);
    T *const b = reinterpret_cast<T *>(stage.b);
    fragment<matrix_a, side, side, side, T, row_major> left;
    fragment<matrix_b, side, side, side, T, row_major> right;
    fragment<accumulator, side, side, side, float> sum;

    for (unsigned i = threadIdx.x; i < sm_operands; i += sm_threads) {
        a[i] = T(problem.a[i]);
        b[i] = T(problem.b[i]);
    }
    __syncthreads();
    fill_fragment(sum, 0.0F);
    for (unsigned k = 0; k < TPV_SM_DEPTH; k += side) {
        load_matrix_sync(left, a + k, TPV_SM_DEPTH);
        load_matrix_sync(right, b + k * side, side);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c, sum, side, mem_row_major);
}

TPV_FN void add_digest(const float *c, unsigned long long *digest)
{
    uint64_t sum = 0;

    __syncthreads();
    for (unsigned i = threadIdx.x % 32; i < sm_elements; i += 32)
        sum += tpv_sm_digest(i, c[i]);
    for (int lanes = 16; lanes > 0; lanes /= 2)
        sum += __shfl_xor_sync(~0U, sum, lanes);
    if (threadIdx.x % 32 == 0)
        atomicAdd(digest, sum);
    __syncthreads();
}

extern "C" __global__ void __launch_bounds__(sm_threads) tpv_sm_test(const tpv_sm_args args)
{
    __shared__ sm_stage stage;
    float *const c = stage.c[threadIdx.x / 32];
    tpv_sm_record record = { 0, TPV_SM_BF16 };

    if (threadIdx.x < TPV_SM_UNITS)
        stage.digests[threadIdx.x] = 0;
    multiply_fp32(args.problems[TPV_SM_FP32], c);
    add_digest(c, &stage.digests[TPV_SM_FP32]);
    multiply_tensor<__half>(args.problems[TPV_SM_FP16], stage, c);
    add_digest(c, &stage.digests[TPV_SM_FP16]);
#if __CUDA_ARCH__ >= 800
    multiply_tensor<__nv_bfloat16>(args.problems[TPV_SM_BF16], stage, c);
    add_digest(c, &stage.digests[TPV_SM_BF16]);
    record.units = TPV_SM_UNITS;
#endif
    if (threadIdx.x != 0)
        return;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(record.sm));
    for (int unit = 0; unit < TPV_SM_UNITS; unit++)
        record.digests[unit] = stage.digests[unit];
    args.records[blockIdx.x] = record;
}

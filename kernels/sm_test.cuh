#include "kernels/sm_test.h"
#include "kernels/voted.cuh"

#include <mma.h>

constexpr unsigned sm_elements = TPV_SM_SIDE * TPV_SM_SIDE;
constexpr unsigned sm_operands = TPV_SM_SIDE * TPV_SM_DEPTH;

struct __align__(128) sm_stage
{
    uint16_t a[sm_operands], b[sm_operands];
    float c[TPV_SM_WARPS][sm_elements];
    unsigned long long digests[TPV_SM_UNITS];
    tpv_cells cells;
    uint32_t units;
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

    for (unsigned i = threadIdx.x; i < sm_operands; i += TPV_SM_THREADS) {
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

TPV_FN void hand_in(const tpv_lane &lane, int unit, sm_stage &stage)
{
    uint64_t sum = lane.digest;

    for (int lanes = 16; lanes > 0; lanes /= 2)
        sum += __shfl_xor_sync(~0U, sum, lanes);
    if (threadIdx.x % 32 == 0)
        atomicAdd(&stage.digests[unit], sum);
    if (threadIdx.x == 0)
        stage.units |= 1U << unit;
    __syncthreads();
}

TPV_FN void hand_in_product(tpv_lane lane, const float *c, int unit, sm_stage &stage)
{
    __syncthreads();
    for (unsigned i = threadIdx.x % 32; i < sm_elements; i += 32) {
        lane.digest += tpv_sm_digest(i, tpv_f32_value(tpv_f32_bits(c[i]) ^ (uint32_t)lane.flip));
        lane.flip = 0;
    }
    hand_in(lane, unit, stage);
}

template <typename Work> TPV_FN tpv_lane take_steps(tpv_lane lane, Work work)
{
#pragma unroll 1
    for (unsigned step = 0; step < TPV_UNIT_STEPS; step++)
        work(&lane, step);
    return lane;
}

TPV_FN tpv_lane meet_in_cells(tpv_lane lane, tpv_cells *shared, tpv_cells *global)
{
    for (unsigned step = 0; step < TPV_UNIT_STEPS; step++)
        tpv_work_atomics(&lane, step, step < TPV_GLOBAL_STEPS ? global : shared);
    __threadfence();
    __syncthreads();
    tpv_note_cell(&lane, shared);
    tpv_note_cell(&lane, global);
    return lane;
}

#define LANE(unit) tpv_sm_lane(&args, TPV_SM_##unit, sm, threadIdx.x)
#define STEPS(unit, ...) take_steps(LANE(unit), [&](tpv_lane *lane, unsigned step) { __VA_ARGS__; })
#define RUN(unit, work) hand_in(STEPS(unit, work(lane, step)), TPV_SM_##unit, stage)

extern "C" __global__ void __launch_bounds__(TPV_SM_THREADS)
    tpv_sm_test(const __grid_constant__ tpv_sm_args args)
{
    __shared__ sm_stage stage;
    float *const c = stage.c[threadIdx.x / 32];
    tpv_sm_record *const record = &args.records[blockIdx.x];
    unsigned sm;

    asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
    if (threadIdx.x == 0) {
        memset(stage.digests, 0, sizeof stage.digests);
        stage.cells = {};
        stage.units = 0;
    }
    multiply_fp32(args.problems[TPV_SM_FP32], c);
    hand_in_product(STEPS(FP32, tpv_work_fp32(lane, step)), c, TPV_SM_FP32, stage);
    multiply_tensor<__half>(args.problems[TPV_SM_FP16], stage, c);
    hand_in_product(LANE(FP16), c, TPV_SM_FP16, stage);
    RUN(FP64, tpv_work_fp64);
    RUN(CONVERSIONS, tpv_work_conversions);
    RUN(SHUFFLES, tpv_work_shuffles);
    RUN(SPECIAL, work_special);
    hand_in(meet_in_cells(LANE(ATOMICS), &stage.cells, &record->cells), TPV_SM_ATOMICS, stage);
#if __CUDA_ARCH__ >= 750
    RUN(INT8, tpv_work_int8);
#endif
#if __CUDA_ARCH__ >= 800
    multiply_tensor<__nv_bfloat16>(args.problems[TPV_SM_BF16], stage, c);
    hand_in_product(LANE(BF16), c, TPV_SM_BF16, stage);
    RUN(FP16_ROUNDED, work_fp16_rounded);
    RUN(BF16_ROUNDED, work_bf16_rounded);
    RUN(TF32, work_tf32);
    RUN(FP64_TENSOR, work_fp64_tensor);
#endif
#ifdef HAS_FP8_PRODUCT
    RUN(FP8, work_fp8);
#endif
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    hand_in(STEPS(WARP_GROUP, work_warp_group(lane, step, reinterpret_cast<uint32_t *>(stage.a))),
            TPV_SM_WARP_GROUP, stage);
#endif
    if (threadIdx.x != 0)
        return;
    record->sm = sm;
    record->units = stage.units;
    for (int unit = 0; unit < TPV_SM_UNITS; unit++)
        record->digests[unit] = stage.digests[unit];
}

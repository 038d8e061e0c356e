#include "kernels/allreduce_pull.cuh"
#include "kernels/allreduce_push.cuh"

/* resident blocks must fit a multiprocessor. Two push blocks do: a call's, and the next call's. */
#define KERNEL(name, resident, body, algorithm, width)                                             \
    extern "C" __global__ __launch_bounds__(TPV_AR_MAX_THREADS, resident) void name##_##width(     \
        const __grid_constant__ tpv_ar_args a)                                                     \
    {                                                                                              \
        body<algorithm, width>(a);                                                                 \
    }

#define KERNELS(width)                                                                             \
    KERNEL(tpv_ar_push, 2, push_kernel, TPV_AR_PUSH, width)                                        \
    KERNEL(tpv_ar_two_shot_push, 2, push_kernel, TPV_AR_TWO_SHOT_PUSH, width)                      \
    KERNEL(tpv_ar_one_shot, 1, pull_kernel, TPV_AR_ONE_SHOT, width)                                \
    KERNEL(tpv_ar_two_shot, 1, pull_kernel, TPV_AR_TWO_SHOT, width)

KERNELS(2)
KERNELS(4)
KERNELS(8)

template <class Piece>
TPV_FN void copy_pieces(const tpv_ar_copy_args &a, uint64_t begin, uint64_t end)
{
    for (uint64_t at = begin + (blockIdx.x * blockDim.x + threadIdx.x) * sizeof(Piece); at < end;
         at += gridDim.x * blockDim.x * sizeof(Piece))
        *(Piece *)(a.to + at) = *(const Piece *)(a.from + at);
}

/* Staging. A copy engine serves many streams, so its work can queue behind a waiting kernel. */
extern "C" __global__ void tpv_ar_copy(const tpv_ar_copy_args a)
{
    const bool aligned = ((uintptr_t)a.to | (uintptr_t)a.from) % TPV_AR_VECTOR == 0;
    const uint64_t whole = aligned ? a.bytes - a.bytes % TPV_AR_VECTOR : 0;

    copy_pieces<uint4>(a, 0, whole);
    copy_pieces<uint16_t>(a, whole, a.bytes);
}

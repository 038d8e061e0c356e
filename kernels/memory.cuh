#include "kernels/memory.h"

/* A block for each small tile is some 5% faster than a grid that strides over the memory. */
template <tpv_memory_action action> TPV_FN void pass(const tpv_memory_args &args)
{
    const uint64_t start =
        (uint64_t)blockIdx.x * TPV_MEMORY_THREADS * TPV_MEMORY_DEPTH + threadIdx.x;
    tpv_cell got[TPV_MEMORY_DEPTH] = {};

#pragma unroll
    for (int d = 0; d < TPV_MEMORY_DEPTH; d++)
        if (action != TPV_MEMORY_WRITE && start + d * TPV_MEMORY_THREADS < args.count)
            got[d] = args.cells[start + d * TPV_MEMORY_THREADS];
#pragma unroll
    for (int d = 0; d < TPV_MEMORY_DEPTH; d++)
        if (start + d * TPV_MEMORY_THREADS < args.count)
            tpv_memory_visit(&args, action, start + d * TPV_MEMORY_THREADS, got[d]);
}

#define TPV_MEMORY_KERNEL(name, action)                                                            \
    extern "C" __global__ void __launch_bounds__(TPV_MEMORY_THREADS)                               \
        name(const tpv_memory_args args)                                                           \
    {                                                                                              \
        pass<action>(args);                                                                        \
    }

TPV_MEMORY_KERNEL(tpv_memory_write, TPV_MEMORY_WRITE)
TPV_MEMORY_KERNEL(tpv_memory_verify, TPV_MEMORY_VERIFY)
TPV_MEMORY_KERNEL(tpv_memory_invert, TPV_MEMORY_INVERT)

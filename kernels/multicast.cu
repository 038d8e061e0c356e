#include "kernels/element.h"
#include "kernels/multicast.h"

/* No driver offers multicast to an older GPU, and no older toolkit can ask for it. */
#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201
#define ON_HOPPER(...) asm volatile(__VA_ARGS__)
#else
#define ON_HOPPER(...)
#endif

/* The fences order the multicast address with the unicast one, which is of the same memory. */
TPV_FN void tpv_multicast_store_at(const tpv_multicast_args *a, uint64_t i)
{
    ON_HOPPER("multimem.st.relaxed.sys.global.u32 [%0], %1; fence.proxy.alias;" ::"l"(a->to + i),
              "r"(a->from[i])
              : "memory");
}

TPV_FN void tpv_multicast_sum_at(const tpv_multicast_args *a, uint64_t i)
{
    ON_HOPPER("fence.proxy.alias; multimem.ld_reduce.relaxed.sys.global.add.u32 %0, [%1];"
              : "=r"(a->to[i])
              : "l"(a->from + i)
              : "memory");
}

TPV_EACH(tpv_multicast_store, tpv_multicast_args)
TPV_EACH(tpv_multicast_sum, tpv_multicast_args)

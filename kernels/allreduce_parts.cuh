/* What the all-reduce kernels share: their start, their bounded waits and their arithmetic. */
#ifndef TPV_KERNELS_ALLREDUCE_PARTS_CUH
#define TPV_KERNELS_ALLREDUCE_PARTS_CUH

#include "kernels/allreduce.h"
#include "kernels/peer_memory.cuh"

#define METHOD __device__ __forceinline__

/* A launch may overlap the kernel before it, so nothing that the stream writes is touched before
 * this returns. */
TPV_FN void await_stream()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/* Lets the next kernel get as far as its own await_stream. Called after ours, so that no more than
 * two are resident. */
TPV_FN void admit_next_kernel()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

TPV_FN void record_failure(tpv_ar_control *control, uint32_t failure)
{
    if (atomicCAS(&control->failed, 0, failure) == 0)
        *(volatile uint32_t *)&control->status->failure = failure;
}

/* Bounds one wait. The clock and the host's memory are slow to read, so few turns look at them. */
class Patience
{
    static constexpr uint32_t TURNS = 4096;
    uint32_t turns = 0;
    uint64_t began = 0;

  public:
    METHOD bool exhausted(const tpv_ar_control *control)
    {
        if (__builtin_expect(++turns % TURNS != 0, 1))
            return false;

        const volatile tpv_ar_status *status = control->status;
        uint64_t now;

        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
        if (began == 0 || now < began)
            began = now;
        return status->abort || status->failure || now - began > status->patience_ns;
    }
};

template <tpv_dtype TYPE> TPV_FN float2 widen(uint32_t word)
{
    if (TYPE == TPV_BF16)
        return make_float2(__uint_as_float(word << 16), __uint_as_float(word & 0xffff0000));
    if (TYPE == TPV_F16)
        return __half22float2(reinterpret_cast<const __half2 &>(word));
    return make_float2(__uint_as_float(word), 0);
}

template <tpv_dtype TYPE> TPV_FN uint32_t narrow(float2 pair)
{
    if (TYPE == TPV_BF16) {
        const __nv_bfloat162 both = __floats2bfloat162_rn(pair.x, pair.y);
        return reinterpret_cast<const uint32_t &>(both);
    }
    if (TYPE == TPV_F16) {
        const __half2 both = __float22half2_rn(pair);
        return reinterpret_cast<const uint32_t &>(both);
    }
    return __float_as_uint(pair.x);
}

/* Starts from rank 0's term, not from zero, which would lose the sign of -0. */
template <tpv_dtype TYPE, unsigned WORDS, unsigned WIDTH>
TPV_FN Packet<WORDS> sum_as(const Packet<WORDS> (&terms)[WIDTH], unsigned ranks)
{
    Packet<WORDS> result;

#pragma unroll
    for (unsigned i = 0; i < WORDS; i++) {
        float2 total = widen<TYPE>(terms[0].word[i]);

#pragma unroll
        for (unsigned r = 1; r < WIDTH; r++) {
            const float2 term = widen<TYPE>(terms[r].word[i]);

            if (r < ranks)
                total = make_float2(total.x + term.x, total.y + term.y);
        }
        result.word[i] = narrow<TYPE>(total);
    }
    return result;
}

/* a.ranks, with what the width implies made plain to the compiler. */
template <unsigned WIDTH> TPV_FN unsigned ranks_of(const tpv_ar_args &a)
{
    __builtin_assume(a.ranks > WIDTH / 2);
    return WIDTH == 2 ? 2 : a.ranks;
}

template <unsigned WORDS, unsigned WIDTH>
TPV_FN Packet<WORDS> sum(const Packet<WORDS> (&terms)[WIDTH], const tpv_ar_args &a)
{
    const unsigned ranks = ranks_of<WIDTH>(a);

    if (a.type == TPV_BF16)
        return sum_as<TPV_BF16>(terms, ranks);
    return a.type == TPV_F16 ? sum_as<TPV_F16>(terms, ranks) : sum_as<TPV_F32>(terms, ranks);
}

#endif

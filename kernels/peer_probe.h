/* A flag that is published and consumed as the all-reduce's barriers do it. */
#ifndef TPV_KERNELS_PEER_PROBE_H
#define TPV_KERNELS_PEER_PROBE_H

#include "kernels/tally.h"

#ifdef __CUDACC__
#include "kernels/peer_memory.cuh"
#else
TPV_FN void store_release(uint32_t *flag, uint32_t value)
{
    __atomic_store_n(flag, value, __ATOMIC_RELEASE);
}

TPV_FN uint32_t load_acquire(const uint32_t *flag)
{
    return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
}
#endif

struct tpv_flag_args {
    uint64_t count;
    uint32_t *flags;
    uint32_t value;
    struct tpv_tally *tally; /* for tpv_flag_match */
};

TPV_FN void tpv_flag_raise_at(const struct tpv_flag_args *a, uint64_t i)
{
    store_release(&a->flags[i], a->value);
}

TPV_FN void tpv_flag_match_at(const struct tpv_flag_args *a, uint64_t i)
{
    const uint32_t got = load_acquire(&a->flags[i]);

    if (got != a->value)
        tpv_tally_wrong(a->tally, i, got, a->value);
}

#endif

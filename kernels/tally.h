/* Where a verifying kernel counts wrong elements, so that no result has to leave the device. */
#ifndef TPV_KERNELS_TALLY_H
#define TPV_KERNELS_TALLY_H

#include "kernels/element.h"

/* Starts as zeros. */
struct tpv_tally {
    unsigned long long wrong;
    unsigned long long first_inverted; /* ~index of the first wrong element */
    uint64_t index, got, expected;     /* of one wrong element; got and expected are bits */
};

TPV_FN void tpv_tally_wrong(struct tpv_tally *tally, uint64_t index, uint64_t got,
                            uint64_t expected)
{
#ifdef __CUDACC__
    const unsigned long long before = atomicAdd(&tally->wrong, 1ULL);

    atomicMax(&tally->first_inverted, (unsigned long long)~index);
#else
    const unsigned long long before = tally->wrong++;

    if (~index > tally->first_inverted)
        tally->first_inverted = ~index;
#endif
    if (before == 0) {
        tally->index = index;
        tally->got = got;
        tally->expected = expected;
    }
}

#endif

/* Turns what an all-gather delivers, each rank's tensor in turn, into the tensors joined along one
 * dimension. */
#ifndef TPV_KERNELS_JOIN_H
#define TPV_KERNELS_JOIN_H

#include "kernels/element.h"

struct tpv_join_args {
    uint64_t count;
    const float *gathered;
    float *joined;
    uint64_t ranks;
    uint64_t share; /* elements of one rank's tensor */
    uint64_t run;   /* those that stay together: the dimension and all after it */
};

TPV_FN void tpv_join_at(const struct tpv_join_args *a, uint64_t p)
{
    const uint64_t rank = p / a->run % a->ranks;

    a->joined[p] = a->gathered[rank * a->share + p / (a->ranks * a->run) * a->run + p % a->run];
}

#endif

#include "kernels/allreduce_data.h"

TPV_EACH(tpv_awkward_fill, struct tpv_awkward_args)
TPV_EACH(tpv_awkward_match, struct tpv_awkward_args)

/* The floor under any all-reduce, for bench/allreduce. */
extern "C" __global__ void tpv_empty(const uint64_t)
{
}

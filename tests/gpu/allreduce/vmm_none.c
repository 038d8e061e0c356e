#include "tests/gpu/allreduce/tests.h"

int vmm_alloc(size_t bytes, char **out, struct tpv_error *err)
{
    (void)bytes, (void)out;
    return tpv_fail(err, TPV_ID_CUDA_MISSING, "this build has no CUDA back end");
}

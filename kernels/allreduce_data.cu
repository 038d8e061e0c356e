#include "kernels/allreduce_data.h"

TPV_EACH(tpv_awkward_fill, struct tpv_awkward_args)
TPV_EACH(tpv_awkward_match, struct tpv_awkward_args)

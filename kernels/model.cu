#include "kernels/join.h"

TPV_EACH(tpv_join, struct tpv_join_args)

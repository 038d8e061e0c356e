#include "kernels/pattern.h"

TPV_EACH(tpv_fill, struct tpv_fill_args)
TPV_EACH(tpv_match, struct tpv_match_args)
TPV_EACH(tpv_guard, struct tpv_guard_args)
TPV_EACH(tpv_flip, struct tpv_flip_args)

#include "kernels/peer_probe.h"

TPV_EACH(tpv_flag_raise, struct tpv_flag_args)
TPV_EACH(tpv_flag_match, struct tpv_flag_args)

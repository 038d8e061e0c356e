#include "kernels/embedding.h"
#include "kernels/exchange.h"
#include "kernels/join.h"
#include "kernels/layer.h"
#include "kernels/router.h"

TPV_EACH(tpv_join, struct tpv_join_args)

TPV_EACH(tpv_shard, struct tpv_shard_args)
TPV_EACH(tpv_lookup, struct tpv_lookup_args)
TPV_EACH(tpv_embedded, struct tpv_embedded_args)

TPV_EACH(tpv_divide, struct tpv_divide_args)
TPV_EACH(tpv_layer_forward, struct tpv_layer)
TPV_EACH(tpv_layer_backward, struct tpv_layer)
TPV_EACH(tpv_layer_gradient, struct tpv_layer)

TPV_EACH(tpv_router_choose, struct tpv_router)
TPV_EACH(tpv_router_count, struct tpv_router)
TPV_EACH(tpv_router_dispatch, struct tpv_router)
TPV_EACH(tpv_router_combine, struct tpv_router)
TPV_EACH(tpv_router_spread, struct tpv_router)
TPV_EACH(tpv_router_dlogits, struct tpv_router)
TPV_EACH(tpv_router_collect, struct tpv_router)

TPV_EACH(tpv_exchange_send, struct tpv_exchange_args)
TPV_EACH(tpv_exchange_expert, struct tpv_exchange_args)
TPV_EACH(tpv_exchange_match, struct tpv_exchange_args)

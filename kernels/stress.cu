/* The kernels of the device checks, as one module, since each module costs a load. */
#include "kernels/memory.cuh"
#include "kernels/product.h"
#include "kernels/sm_test.cuh"

TPV_EACH(tpv_product_operands, struct tpv_product_args)
TPV_EACH(tpv_product_answers, struct tpv_product_args)
TPV_EACH(tpv_product_match, struct tpv_product_args)

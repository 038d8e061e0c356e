/* A large matrix product, repeated, timed and verified element by element. */
#ifndef TPV_RANK_CHECKS_DEVICE_PRODUCT_H
#define TPV_RANK_CHECKS_DEVICE_PRODUCT_H

#include "kernels/product.h"
#include "rank/checks/device/clocks.h"

struct tpv_product {
    struct tpv_run *run;
    struct tpv_product_args args;
    struct tpv_cublas *cublas; /* NULL on the host back end */
    unsigned done;             /* products */
    double tflops;             /* the median of the latest batch */
};

size_t tpv_product_scratch(const struct tpv_run *run);

/* Returns 1 when ready; 0, with the reason in err, where cuBLASLt cannot be used; or -1. */
int tpv_product_open(struct tpv_product *product, struct tpv_run *run, struct tpv_error *err);
void tpv_product_close(struct tpv_product *product);

/* Multiplies operands drawn from the seed for about that long, and samples the clocks meanwhile.
 * Returns 1 if a product was wrong, which is then a finding; 0 if none was; or -1. */
int tpv_product_sustain(struct tpv_product *product, uint64_t seed, double seconds,
                        struct tpv_clocks *clocks, struct tpv_result *res, struct tpv_error *err);

#endif

/* The products that every SM computes. A block sends back digests of its results and no verdict,
 * since a faulty SM cannot be trusted to judge itself. */
#ifndef TPV_KERNELS_SM_TEST_H
#define TPV_KERNELS_SM_TEST_H

#include "kernels/element.h"

enum tpv_sm_unit { TPV_SM_FP32, TPV_SM_FP16, TPV_SM_BF16, TPV_SM_UNITS };

#define TPV_SM_SIDE 16
#define TPV_SM_DEPTH 256

/* Each warp computes the whole product. Eight reach all four quarters of an SM. */
#define TPV_SM_WARPS 8

struct tpv_sm_problem {
    float a[TPV_SM_SIDE * TPV_SM_DEPTH]; /* both by rows */
    float b[TPV_SM_DEPTH * TPV_SM_SIDE];
};

struct tpv_sm_record {
    uint32_t sm;
    uint32_t units; /* how many the block ran: bf16 needs sm_80 */
    uint64_t digests[TPV_SM_UNITS];
};

struct tpv_sm_args {
    const struct tpv_sm_problem *problems; /* one for each unit */
    struct tpv_sm_record *records;         /* one for each block */
    uint32_t blocks, sms;
};

/* A digest is the sum of these. Adding zero gives -0 the bits of 0. */
TPV_FN uint64_t tpv_sm_digest(unsigned element, float value)
{
    return tpv_hash(tpv_f32_bits(value + 0.0F), 0, element);
}

#endif

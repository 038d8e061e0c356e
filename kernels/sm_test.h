/* The work that every SM does. A block sends back digests of its results and no verdict,
 * since a faulty SM cannot be trusted to judge itself. */
#ifndef TPV_KERNELS_SM_TEST_H
#define TPV_KERNELS_SM_TEST_H

#include "kernels/arithmetic.h"

enum tpv_sm_unit {
#define UNIT(symbol, name, gives) TPV_SM_##symbol,
#include "common/catalog/units.def"
#undef UNIT
    TPV_SM_UNITS,
    TPV_SM_PRODUCTS = TPV_SM_BF16 + 1,
    TPV_SM_FIRST_VOTED = TPV_SM_SPECIAL,
};

#define TPV_SM_SIDE 16
#define TPV_SM_DEPTH 256

/* Each warp computes the whole product. Eight reach all four quarters of an SM. */
#define TPV_SM_WARPS 8
#define TPV_SM_THREADS (32 * TPV_SM_WARPS)

struct tpv_sm_problem {
    float a[TPV_SM_SIDE * TPV_SM_DEPTH]; /* both by rows */
    float b[TPV_SM_DEPTH * TPV_SM_SIDE];
};

struct tpv_sm_record {
    uint32_t sm;
    uint32_t units; /* a bit for each that the block ran */
    uint64_t digests[TPV_SM_UNITS];
    struct tpv_cells cells; /* for its atomics in the GPU's memory */
};

struct tpv_sm_args {
    const struct tpv_sm_problem *problems; /* one for each product */
    struct tpv_sm_record *records;         /* one for each block */
    uint32_t blocks, sms;
    uint64_t seed;
    uint16_t drilled[TPV_SM_UNITS]; /* 1 more than the SM on which a bit is to flip, or 0 */
};

/* The drill flips the lowest bit of one result of this thread. */
#define TPV_SM_DRILLED_THREAD 77

TPV_FN struct tpv_lane tpv_sm_lane(const struct tpv_sm_args *args, int unit, unsigned sm,
                                   unsigned thread)
{
    const struct tpv_lane lane = { tpv_hash(args->seed, 0x5e, (uint64_t)unit), thread,
                                   thread == TPV_SM_DRILLED_THREAD && args->drilled[unit] == sm + 1,
                                   0 };

    return lane;
}

/* A digest is the sum of these and of the lanes' own. Adding zero gives -0 the bits of 0. */
TPV_FN uint64_t tpv_sm_digest(unsigned element, float value)
{
    return tpv_hash(tpv_f32_bits(value + 0.0F), 0, element);
}

#endif

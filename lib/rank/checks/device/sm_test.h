/* Has every SM do the same work, and compares each one's results with the host's or the others'. */
#ifndef TPV_RANK_CHECKS_DEVICE_SM_TEST_H
#define TPV_RANK_CHECKS_DEVICE_SM_TEST_H

#include "rank/checks/run.h"

#define TPV_SM_MOST_WAVES 64

struct tpv_sm_outcome {
    int reached;    /* SMs that ran a block */
    unsigned units; /* a bit for each that they have */
    bool wrong;     /* which is then a finding */
};

size_t tpv_sm_test_scratch(const struct tpv_run *run);

/* Runs `waves` blocks for each SM, on operands drawn from the seed, and waits for them. */
int tpv_sm_test(struct tpv_run *run, uint64_t seed, int waves, struct tpv_sm_outcome *out,
                struct tpv_result *res, struct tpv_error *err);

#endif

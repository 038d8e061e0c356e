/* Runs checks on the host back end, with ranks as threads of the test. */
#ifndef TPV_TESTS_SUPPORT_HARNESS_H
#define TPV_TESTS_SUPPORT_HARNESS_H

#include "rank/checks/check.h"

struct harness {
    int ranks;
    int per_node;                 /* 0: one node */
    struct tpv_settings settings; /* level, seed, tp, pp and drills; the back end is the host */

    /* Optional: runs in each rank before the check, to swap run->transport or dev->ops. */
    void (*prepare)(struct tpv_run *run, void *arg);
    void *arg;
};

/* Fills one result for each rank, which the caller clears. Returns what the check did. */
int harness_run(const struct harness *harness, const struct tpv_check *check,
                struct tpv_result *results, struct tpv_error *err);

#endif

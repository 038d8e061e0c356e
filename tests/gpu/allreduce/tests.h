/* The tests of the custom all-reduce. Each runs in every rank of a rig. */
#ifndef TPV_TESTS_GPU_ALLREDUCE_TESTS_H
#define TPV_TESTS_GPU_ALLREDUCE_TESTS_H

#include "tests/support/rig.h"

/* What a soak draws its calls from. */
struct mix {
    uint64_t calls;
    size_t largest;               /* bytes */
    unsigned eager_bursts;        /* in each round */
    unsigned replays;             /* of each round's graph */
    unsigned longest_burst;       /* calls with no other kernel between them */
    unsigned late_percent;        /* of the bursts, to which one rank comes late */
    enum tpv_ar_algorithm lowest; /* of those that are forced; the table's choice comes last */
    enum tpv_ar_algorithm highest;
};

int test_soak(struct rig *rig, void *mix, struct tpv_error *err);
int test_endurance(struct rig *rig, void *mix, struct tpv_error *err);
int test_values(struct rig *rig, void *unused, struct tpv_error *err);
int test_reopening(struct rig *rig, void *unused, struct tpv_error *err);
int test_registration(struct rig *rig, void *unused, struct tpv_error *err);
int test_late_peer(struct rig *rig, void *unused, struct tpv_error *err);
int test_closing(struct rig *rig, void *unused, struct tpv_error *err);

/* GPU memory that has no IPC handle. It lasts to the end of the process. */
int vmm_alloc(size_t bytes, char **out, struct tpv_error *err);

#endif

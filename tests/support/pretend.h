/* Makes the host back end pass for a GPU with a chosen speed, state or fault. The program is linked
 * so that the survey's answers come from here too. Each test has its own process, and so a fresh
 * copy of `pretend`. */
#ifndef TPV_TESTS_SUPPORT_PRETEND_H
#define TPV_TESTS_SUPPORT_PRETEND_H

#include "rank/health/survey.h"
#include "tests/support/harness.h"

#define PRETEND_RANKS 4

/* The hooks are optional, and run in the rank's thread. */
struct pretend {
    struct harness harness; /* one rank, unless it says otherwise */
    bool one_card;          /* all ranks share it */
    void (*prepare)(struct tpv_run *run);

    void (*launched)(int rank, const char *kernel, const void *args);
    bool (*drops_copy)(int rank, void *to, const void *from, size_t bytes);
    bool (*refuses_alloc)(size_t bytes);
    double (*seconds)(int rank); /* between any two marks */
    size_t free_bytes, total_bytes;
    bool no_peer_access;

    struct tpv_ceilings ceilings;
    struct tpv_load_sample sample; /* without max_sm_mhz, NVML is absent */
    const char *obstacles;

    struct tpv_result results[PRETEND_RANKS];
    struct tpv_error err;
};

extern struct pretend pretend;

int pretend_run(const struct tpv_check *check);

double pretend_metric(int rank, const char *name);

/* The rank saw no wrong data, and has no finding, or just one with that verdict and text. */
void expect_no_finding(int rank);
const struct tpv_finding *expect_finding(int rank, enum tpv_verdict verdict, const char *text);

#endif

/* Ranks as threads of one process, for tests and benchmarks. */
#ifndef TPV_TESTS_SUPPORT_THREADS_H
#define TPV_TESTS_SUPPORT_THREADS_H

#include "rank/comm/team.h"

/* Runs body once for each rank, all at once, and returns the first failure. When one fails, the
 * others' team calls do too. per_node ranks in a row count as one node; 0 means all. */
int tpv_threads_run(int size, int per_node, double deadline,
                    int (*body)(const struct tpv_team *team, void *arg, struct tpv_error *err),
                    void *arg, struct tpv_error *err);

#endif

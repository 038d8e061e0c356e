/* Runs a trial's checks in one rank. */
#ifndef TPV_RANK_RUNNER_H
#define TPV_RANK_RUNNER_H

#include "rank/checks/run.h"

/* Opens the device where a check needs it. Hands deliver each record as soon as there is one, and
 * again if the check's finish changes it. Returns once every rank has done all. */
int tpv_runner_run(struct tpv_run *run, int ordinal,
                   void (*deliver)(void *arg, const struct tpv_result *result), void *arg,
                   struct tpv_error *err);

#endif

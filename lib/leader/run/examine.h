/* The leader's work once every rank has arrived. */
#ifndef TPV_RUN_EXAMINE_H
#define TPV_RUN_EXAMINE_H

#include "common/model/job.h"
#include "common/model/report.h"

/* The first, check-less trial of all ranks, in which each finds its GPU. The caller clears it with
 * tpv_ranks_start_clear. */
int tpv_ranks_start(struct tpv_job *job, struct tpv_trial *startup, struct tpv_error *err);
void tpv_ranks_start_clear(struct tpv_trial *startup);

/* Runs the checks that the startup allows, and the diagnosis, and reports it all. */
int tpv_examine(struct tpv_job *job, const struct tpv_trial *startup, struct tpv_report *report,
                struct tpv_error *err);

#endif

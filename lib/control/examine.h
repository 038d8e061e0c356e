/* The leader's work once every rank has arrived. */
#ifndef TPV_CONTROL_EXAMINE_H
#define TPV_CONTROL_EXAMINE_H

#include "control/job.h"
#include "report/report.h"

/* The first, check-less trial of all ranks, in which each finds its GPU. The caller clears it with
 * tpv_census_clear. */
int tpv_census_run(struct tpv_job *job, struct tpv_trial *census, struct tpv_error *err);
void tpv_census_clear(struct tpv_trial *census);

/* Runs the checks that the census allows, and the diagnosis, and reports it all. */
int tpv_examine(struct tpv_job *job, const struct tpv_trial *census, struct tpv_report *report,
                struct tpv_error *err);

#endif

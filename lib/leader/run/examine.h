/* The leader's work once every rank has arrived. */
#ifndef TPV_RUN_EXAMINE_H
#define TPV_RUN_EXAMINE_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Runs the checks that the ranks' start-up allows, and the diagnosis, and reports it all. */
int tpv_examine(struct tpv_job *job, const struct tpv_trial *startup, struct tpv_report *report,
                struct tpv_error *err);

#endif

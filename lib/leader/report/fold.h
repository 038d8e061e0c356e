/* From the ranks' records to the report. */
#ifndef TPV_REPORT_FOLD_H
#define TPV_REPORT_FOLD_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Lists the job's checks, with the statuses, metrics and rates that these trials gave. A check that
 * no trial held is listed as skipped for that reason. */
void tpv_fold_checks(struct tpv_report *report, const struct tpv_job *job,
                     const struct tpv_trial *trials, int count, const char *why_not_run);

/* Adds what the ranks of a trial found by themselves; wrong data is left to the diagnosis. */
void tpv_fold_findings(struct tpv_report *report, const struct tpv_trial *trial);

/* Collects findings so that what many ranks say alike becomes one. said is as in struct tpv_result,
 * and its scope may be missing: it is then the rank's GPU. */
void tpv_chorus_add(json_t *chorus, const char *check, const json_t *said, int rank);
void tpv_chorus_report(json_t *chorus, struct tpv_report *report);

#endif

/* From the ranks' results to the report's checks. */
#ifndef TPV_REPORT_FOLD_H
#define TPV_REPORT_FOLD_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Lists the job's checks, with the statuses, metrics and rates that these trials gave. A check that
 * no trial held is listed as skipped for that reason. */
void tpv_fold_checks(struct tpv_report *report, const struct tpv_job *job,
                     const struct tpv_trial *trials, int count, const char *why_not_run);

#endif

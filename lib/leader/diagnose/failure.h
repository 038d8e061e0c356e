/* Traces wrong data, a hang, a lost rank or an error to its culprits. */
#ifndef TPV_DIAGNOSE_FAILURE_H
#define TPV_DIAGNOSE_FAILURE_H

#include "leader/diagnose/symptom.h"

/* Adds at least one finding. Of the first trial's two symptoms, one may be TPV_SYMPTOM_NONE. */
void tpv_failure_explain(struct tpv_job *job, const struct tpv_trial *first,
                         const struct tpv_symptom *ending, const struct tpv_symptom *data,
                         struct tpv_report *report);

/* Runs the job's quick checks of these kinds again on each rank alone, and reports what they find,
 * such as an Xid that the failure left. */
void tpv_failure_recheck(struct tpv_job *job, const struct tpv_trial *first, const int *ranks,
                         int count, tpv_check_set kinds, struct tpv_report *report);

#endif

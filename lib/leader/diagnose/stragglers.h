/* Parts that work, but far more slowly than their like. */
#ifndef TPV_DIAGNOSE_STRAGGLERS_H
#define TPV_DIAGNOSE_STRAGGLERS_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Each takes a first trial that finished, and retests only where something stands out in it. */
void tpv_find_slow_gpus(struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report);
void tpv_find_slow_links(struct tpv_job *job, const struct tpv_trial *first,
                         struct tpv_report *report);

/* Where a large all-reduce was found too slow: which setting or path makes it so. */
void tpv_explain_slow_collective(struct tpv_job *job, const struct tpv_trial *first,
                                 struct tpv_report *report);

#endif

/* The paths that NCCL took, by its own account. It takes a slow one without a word. */
#ifndef TPV_DIAGNOSE_NCCL_PATHS_H
#define TPV_DIAGNOSE_NCCL_PATHS_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Returns whether it has found why the first trial hung or broke off, if it did. */
bool tpv_review_paths(struct tpv_job *job, const struct tpv_trial *first,
                      struct tpv_report *report);

#endif

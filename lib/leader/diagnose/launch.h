/* Mistakes in how a job was launched, or in the site's settings. */
#ifndef TPV_DIAGNOSE_LAUNCH_H
#define TPV_DIAGNOSE_LAUNCH_H

#include "common/model/merge.h"

/* nccl_tuning.c: NCCL's settings. False where collectives cannot work with them. */
bool tpv_review_tuning(const struct tpv_job *job, struct tpv_report *report);

/* nccl_tuning.c: whether ranks that differ in this setting cannot work together. */
bool tpv_must_be_uniform(const char *setting);

/* user_step.c: the user's own step, as the plugin describes it. */
void tpv_review_step(const struct tpv_job *job, struct tpv_report *report);
void tpv_try_binding(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report);

/* user_step.c: whether the validation's own ranks cannot see their neighbours' GPUs. */
bool tpv_binding_hides_peers(const struct tpv_job *job);

#endif

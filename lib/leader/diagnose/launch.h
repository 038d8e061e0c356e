/* Mistakes in how a job was launched, or in the site's settings. */
#ifndef TPV_DIAGNOSE_LAUNCH_H
#define TPV_DIAGNOSE_LAUNCH_H

#include "common/model/merge.h"

/* Reports a value that must be the same on all ranks and is not, with who has which. value_of
 * gives "" for a rank that has no say; describe adds to it in the message, or is NULL. */
struct tpv_uniform {
    const char *what, *remedy;
    void (*value_of)(const struct tpv_facts *facts, const char *what, char *out, size_t size);
    const char *(*describe)(const struct tpv_facts *facts);
};
bool tpv_launch_is_uniform(const struct tpv_job *job, const struct tpv_uniform *rule,
                           struct tpv_report *report);

/* nccl_tuning.c: NCCL's settings. False where collectives cannot work with them. */
bool tpv_review_tuning(const struct tpv_job *job, struct tpv_report *report);

/* nccl_tuning.c: a silent fall-back from InfiniBand to sockets. */
void tpv_review_network(const struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report);

/* user_step.c: the user's own step, as the plugin describes it. */
void tpv_review_step(const struct tpv_job *job, struct tpv_report *report);
void tpv_try_binding(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report);

/* user_step.c: whether the validation's own ranks cannot see their neighbours' GPUs. */
bool tpv_binding_hides_peers(const struct tpv_job *job);

#endif

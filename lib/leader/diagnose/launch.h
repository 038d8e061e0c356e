/* Mistakes in how a job was launched, or in the site's settings. */
#ifndef TPV_DIAGNOSE_LAUNCH_H
#define TPV_DIAGNOSE_LAUNCH_H

#include "common/model/job.h"
#include "common/model/report.h"
#include "common/model/result.h"

#define TPV_UNBIND_REMEDY "Request GPUs with --gpus-per-node, or add --gpu-bind=none."

/* Adds a rank's finding to a chorus of leader/report/fold.h. */
void tpv_launch_say(json_t *chorus, const char *check, int rank, enum tpv_verdict verdict,
                    enum tpv_scope scope, const char *remedy, const char *format, ...)
    TPV_PRINTF(7);

/* The same, for an error. */
void tpv_launch_say_error(json_t *chorus, const char *check, int rank, enum tpv_scope scope,
                          const struct tpv_error *error);

/* Reports a value that must be the same on all ranks and is not, with who has which. value_of
 * gives "" for a rank that has no say; describe adds to it in the message, or is NULL. */
struct tpv_uniform {
    const char *what, *remedy;
    const char *key; /* for the two functions */
    void (*value_of)(const json_t *facts, const char *key, char *out, size_t size);
    const char *(*describe)(const json_t *facts);
};
bool tpv_launch_is_uniform(const struct tpv_job *job, const struct tpv_uniform *rule,
                           struct tpv_report *report);

/* tuning.c: NCCL's settings. False where collectives cannot work with them. */
bool tpv_review_tuning(const struct tpv_job *job, struct tpv_report *report);

/* tuning.c: a silent fall-back from InfiniBand to sockets. */
void tpv_review_network(const struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report);

/* tuning.c: gives an error of unknown cause its verdict and remedy, where its text tells them. */
void tpv_recognise_error(const struct tpv_job *job, int rank, struct tpv_error *error);

/* step.c: the user's own step, as the plugin describes it. */
void tpv_review_step(const struct tpv_job *job, struct tpv_report *report);
void tpv_try_binding(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report);

/* step.c: whether the validation's own ranks cannot see their neighbours' GPUs. */
bool tpv_binding_hides_peers(const struct tpv_job *job);

#endif
